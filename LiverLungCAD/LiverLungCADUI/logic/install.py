"""Installing what some steps need, with the user's consent. Annotation needs none of it."""

import importlib
from collections.abc import Iterable
from contextlib import suppress
from importlib.util import find_spec

import slicer
import slicer.packaging
from slicer.i18n import tr as _

_NEEDED = ("torch", "torchvision", "safetensors")
# By the name that is imported: the name that is installed.
_FOR_TRAINING = {
    "lightning": "lightning>=2.6",
    "matplotlib": "matplotlib>=3.8",
    "sklearn": "scikit-learn>=1.4",
    "huggingface_hub": "huggingface_hub>=0.30",
}
_FOR_NETWORKS = {"xception": {"timm": "timm>=1.0"}, "retinanet_3d": {"monai": "monai>=1.5"}}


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
        "The models need packages that will be downloaded into Slicer's Python:\n\n{sizes}\n\n"
        "No scan leaves this computer. Viewing and annotating work without them. Install now?"
    )
    if not _consents(question.format(sizes="\n".join(sizes))):
        return False
    if needs_torch and find_spec("PyTorchUtils") is not None:
        # The PyTorch extension picks the build that fits the graphics driver.
        importlib.import_module("PyTorchUtils").PyTorchUtilsLogic().installTorch(
            torchVersionRequirement=">=2.6"
        )
    slicer.packaging.pip_ensure(missing_packages(), prompt_install=False, requester="LiverLungCAD")
    return not missing_packages()


def missing_for_training(networks: Iterable[str] = ()) -> list[str]:
    """Beyond what detection needs, for networks of these kinds."""
    importlib.invalidate_caches()
    wanted = dict(_FOR_TRAINING)
    for network in networks:
        wanted |= _FOR_NETWORKS.get(network, {})
    return [package for name, package in wanted.items() if find_spec(name) is None]


def ensure_training(networks: list[str]) -> bool:
    """Whether they can be trained and compared, after offering to install what is lacking."""
    # PyTorch first, or Lightning would bring a build that does not fit the graphics driver.
    if not ensure_installed():
        return False
    question = _(
        "Training and comparing need packages that will be downloaded into Slicer's Python, "
        "with those that they depend on:\n\n{names}\n\nNo scan leaves this computer. Install now?"
    )
    missing = missing_for_training(networks)
    if missing and _consents(question.format(names="\n".join(missing))):
        slicer.packaging.pip_ensure(missing, prompt_install=False, requester="LiverLungCAD")
    return not missing_for_training(networks)


def allows_download(source: str) -> bool:
    """`source` is an address, or a repository of Hugging Face."""
    address = source if source.startswith("https://") else f"https://huggingface.co/{source}"
    question = _(
        "This recipe starts from pretrained weights, of up to 0.6 GB, from\n\n{address}\n\n"
        "No scan leaves this computer. Download them, unless an earlier download has them?"
    )
    return _consents(question.format(address=address))


def _consents(question: str) -> bool:
    """Nothing is fetched while Slicer runs its tests."""
    return not slicer.app.testingEnabled() and bool(slicer.util.confirmOkCancelDisplay(question))
