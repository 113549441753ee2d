"""Installing what some steps need, with the user's consent. Annotation needs none of it."""

import importlib
from contextlib import suppress
from importlib.util import find_spec

import slicer
import slicer.packaging
from slicer.i18n import tr as _

_NEEDED = ("torch", "torchvision", "safetensors")


def missing_packages() -> list[str]:
    """Found without importing them: Slicer's own process does not load torch."""
    importlib.invalidate_caches()
    return [name for name in _NEEDED if find_spec(name) is None]


def ensure_package(name: str) -> bool:
    """Whether it is there, after Slicer has offered to install it."""
    if find_spec(name) is None:
        with suppress(RuntimeError):  # The user declined.
            slicer.packaging.pip_ensure([name], requester="LiverLungCAD")
        importlib.invalidate_caches()
    return find_spec(name) is not None


def ensure_installed() -> bool:
    """Whether detection can run, after offering to install what it lacks."""
    missing = missing_packages()
    if not missing:
        return True
    needs_torch = missing != ["safetensors"]
    sizes = [_("safetensors: about 1 MB")] * ("safetensors" in missing)
    if needs_torch:
        sizes.append(_("PyTorch and torchvision: about 0.3 GB, or up to 3 GB with GPU support"))
    question = _(
        "Detection needs packages that will be downloaded into Slicer's Python:\n\n{sizes}\n\n"
        "No scan leaves this computer. Viewing and annotating work without them. Install now?"
    )
    if slicer.app.testingEnabled():
        return False
    if not slicer.util.confirmOkCancelDisplay(question.format(sizes="\n".join(sizes))):
        return False
    if needs_torch and find_spec("PyTorchUtils") is not None:
        # The PyTorch extension picks the build that fits the graphics driver.
        importlib.import_module("PyTorchUtils").PyTorchUtilsLogic().installTorch(
            torchVersionRequirement=">=2.6"
        )
    slicer.packaging.pip_ensure(missing_packages(), prompt_install=False, requester="LiverLungCAD")
    return not missing_packages()
