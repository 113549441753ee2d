"""Installing what some steps need, with the user's consent. Annotation needs none of it."""

import importlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import slicer
import slicer.packaging
from slicer.i18n import tr as _

from LiverLungCADLib.core.errors import InputError, explain
from LiverLungCADLib.registry.bundle.card import is_bundle
from LiverLungCADLib.registry.card import Card
from LiverLungCADLib.registry.store import has_graph

from ..logic.settings import OTHER_PYTHON
from ..scene.observers import Signal
from .worker_client import WorkerClient, start_python

# 1.23 is the last version for Slicer on macOS, which is an x86-64 program.
_RUNTIME = "onnxruntime>=1.23"
_TORCH = ("torch>=2.6", "torchvision>=0.21")
_WITH_TORCH = (*_TORCH, "safetensors>=0.4")
_MONAI = "monai>=1.5"
_TRAINING = (
    "huggingface_hub>=0.30",
    "lightning>=2.6",
    "matplotlib>=3.8",
    "onnx>=1.17",
    "scikit-learn>=1.4",
)
_FOR_NETWORKS = {"xception": "timm>=1.0", "retinanet_3d": _MONAI}
_BUNDLED = ("numpy", "scipy", "SimpleITK", "pydicom", "highdicom", "pillow")


@dataclass(frozen=True)
class Need:
    """What the user wants to do, and the packages for it, as pip takes them."""

    purpose: str
    requirements: tuple[str, ...]

    @property
    def missing(self) -> list[str]:
        """Found without importing them. Another Python's packages are the user's own affair."""
        return [] if OTHER_PYTHON.get() else [r for r in self.requirements if not _is_installed(r)]

    @property
    def is_met(self) -> bool:
        return not self.missing

    def require(self) -> None:
        """Raise an InputError that names what is missing."""
        if missing := self.missing:
            text = _("{purpose} needs {names}. The panel offers to install that.")
            raise InputError(text.format(purpose=self.purpose, names=", ".join(missing)))


def for_detection() -> Need:
    return Need(_("Detection"), (_RUNTIME,))


def for_models(cards: Mapping[Path, Card]) -> Need:
    """A model without a graph, and Grad-CAM, run in torch."""
    requirements = [_RUNTIME]
    for folder, card in cards.items():
        if not has_graph(folder, card) or card.task == "classify_slices":
            requirements += _WITH_TORCH
            if is_bundle(folder) or card.architecture.kind == "retinanet_3d":
                requirements.append(_MONAI)
    if len(requirements) == 1:
        return for_detection()
    return Need(_("This model"), tuple(dict.fromkeys(requirements)))


def for_training(networks: Iterable[str] = ()) -> Need:
    """For training and comparing networks of these kinds."""
    more = sorted({_FOR_NETWORKS[network] for network in networks if network in _FOR_NETWORKS})
    return Need(_("Training"), (_RUNTIME, *_WITH_TORCH, *_TRAINING, *more))


def for_gpu() -> Need:
    """A torch that was built for the processor alone does not meet it."""
    requirements = list(_WITH_TORCH)
    for place, name in enumerate(("torch", "torchvision")):
        version = _version(name)
        # A build for Windows without a label is one for the processor.
        if "+cpu" in version or (version and os.name == "nt" and "+" not in version):
            requirements[place] += f",!={version}"
    return Need(_("Using the GPU"), tuple(requirements))


def has_nvidia_driver() -> bool:
    """As light-the-torch looks for it, to choose a build of torch."""
    return shutil.which("nvidia-smi") is not None


class Installer:
    """Runs pip in the background. `progressed` signals each line of it, and its end."""

    _is_running = False
    """For both modules: two pips in one Python would corrupt it."""

    def __init__(self, tell: Callable[[str], object], worker: WorkerClient) -> None:
        self._tell, self._worker = tell, worker
        self.progress: tuple[str, float | None] | None = None
        """While it runs: what pip does, and the share of a download if that is known."""
        self.progressed = Signal()
        self._log: list[str] = []

    def ensure(self, need: Need, then: Callable[[], object] | None = None) -> None:
        """Call `then` at once if the need is met. Otherwise offer to install, and call it after."""
        if need.requirements:  # They may be half installed.
            _refuse_a_second()
        if not (missing := need.missing):
            if then:
                then()
            return
        with_torch = any(map(_is_torch, missing))
        if with_torch and sys.platform == "darwin":
            text = _(
                "{purpose} needs PyTorch, which has no version for Slicer on macOS. Install "
                "LiverLungCAD with its train extra in another Python, and enter that under Python."
            )
            raise InputError(text.format(purpose=need.purpose))
        size = _("about 20 MB") if missing == [_RUNTIME] else _("up to 0.2 GB")
        if with_torch:
            size = _("about 3 GB") if has_nvidia_driver() else _("about 0.4 GB")
        question = _(
            "{purpose} needs packages that will be downloaded into Slicer's Python ({size}):\n\n"
            "{names}\n\nNo scan leaves this computer. Install now?"
        )
        if consents(question.format(purpose=need.purpose, size=size, names="\n".join(missing))):
            self.install(need, then)
        else:
            text = _("{purpose} needs {names}. Drawing and correcting work without.")
            self._tell(text.format(purpose=need.purpose, names=", ".join(missing)))

    def install(self, need: Need, then: Callable[[], object] | None = None) -> None:
        """Without asking. It returns at once."""
        _refuse_a_second()
        steps = _steps(need.missing)
        self._worker.retire()  # Windows cannot replace a library that is loaded.
        Installer._is_running, self._log = True, []

        def go_on(status: int = 0) -> None:
            if status or not steps:
                self._end(need, status, then)
                return
            module, requirements = steps.pop(0)
            try:
                self._run(module, requirements, go_on)
            except (OSError, RuntimeError) as error:
                self._log.append(f"ERROR: {error}")
                go_on(1)

        self._tell(_("Installing. You can go on working."))
        go_on()

    def _run(self, module: str, requirements: list[str], on_exit: Callable[[int], None]) -> None:
        self._show(_("Installing"), None)
        # pip must leave alone what Slicer bundles.
        pins = [f"{name}=={version}" for name in _BUNDLED if (version := _version(name))]
        options = ["--progress-bar=raw"] if slicer.packaging.pip_check("pip>=24.1") else []
        slicer.util.executePythonModule(
            module,
            ["install", *options, *requirements, *pins],
            blocking=False,
            logCallback=self._on_line,
            completedCallback=on_exit,
        )

    def _on_line(self, line: str) -> None:
        if (share := re.match(r"Progress (\d+) of ([1-9]\d*)", line)) and self.progress:
            self._show(self.progress[0], int(share[1]) / int(share[2]))
            return
        self._log.append(line)
        if step := re.match(r"\s*(Collecting \w+|Downloading \w+|Installing)", line):
            self._show(step[1], None)

    def _show(self, stage: str, done: float | None) -> None:
        self.progress = (stage, done)
        self.progressed.emit()

    def _end(self, need: Need, status: int, then: Callable[[], object] | None) -> None:
        Installer._is_running, self.progress = False, None
        importlib.invalidate_caches()
        self._worker.retire()
        self.progressed.emit()
        if status or not need.is_met:
            self._tell(_("The installation failed. {cause}").format(cause=_cause(self._log, need)))
            return
        self._tell(_("Installed. {purpose} is ready.").format(purpose=need.purpose))
        try:
            if then:
                then()
        except (InputError, OSError) as error:
            self._tell(explain(error))


def choose_python(typed: str) -> None:
    """Let the worker run in another Python, after a look at it. Empty returns to Slicer's own."""
    path = typed.strip().strip("\"'")
    if path:
        # Not resolved: a virtual environment's Python is a link to one without its packages.
        place = Path(path).expanduser()
        inside = os.pathsep.join(str(place / folder) for folder in ("bin", "Scripts", ""))
        path = (shutil.which("python", path=inside) if place.is_dir() else None) or str(place)
        look = "from importlib.metadata import version as v; v('onnxruntime'); v('SimpleITK')"
        with start_python(path, ["-c", look], subprocess.DEVNULL) as process:
            try:
                process.communicate(timeout=30)
            except subprocess.TimeoutExpired:
                process.kill()
        if process.returncode != 0:
            text = _(
                "{python} is no Python with LiverLungCAD's packages. In LiverLungCAD's folder, "
                'run: "{python}" -m pip install ".[train]"'
            )
            raise InputError(text.format(python=path))
    OTHER_PYTHON.set(path)


def allows_download(source: str) -> bool:
    """`source` is an address, or a repository of Hugging Face."""
    address = source if source.startswith("https://") else f"https://huggingface.co/{source}"
    question = _(
        "This recipe starts from pretrained weights, of up to 0.6 GB, from\n\n{address}\n\n"
        "No scan leaves this computer. Download them, unless an earlier download has them?"
    )
    return consents(question.format(address=address))


def consents(question: str) -> bool:
    """Nothing is fetched while Slicer runs its tests."""
    return not slicer.app.testingEnabled() and bool(slicer.util.confirmOkCancelDisplay(question))


def _refuse_a_second() -> None:
    if Installer._is_running or slicer.packaging.isPipInstallInProgress():
        raise InputError(_("Packages are being installed. Try again when that has finished."))


def _version(name: str) -> str:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return ""


def _is_installed(requirement: str) -> bool:
    # Other extensions install onnxruntime's GPU builds, which ours would overwrite.
    builds = ("", "-gpu", "-directml") if requirement == _RUNTIME else ("",)
    names = (requirement.replace("onnxruntime", f"onnxruntime{build}") for build in builds)
    return any(map(slicer.packaging.pip_check, names))


def _is_torch(requirement: str) -> bool:
    return requirement.startswith(_TORCH)


def _steps(missing: list[str]) -> list[tuple[str, list[str]]]:
    """Each a Python module, and what it is to install."""
    steps = []
    # First, or another package would bring a torch that does not fit the graphics driver.
    if torch := list(filter(_is_torch, missing)):
        steps += [("pip", ["light-the-torch>=0.8"]), ("light_the_torch", torch)]
    if others := [requirement for requirement in missing if not _is_torch(requirement)]:
        steps.append(("pip", others))
    return steps


def _cause(log: list[str], need: Need) -> str:
    """What the user can do about it, and pip's own last words."""
    causes = {
        "ConnectionError|ProxyError|SSLError|[Tt]imed out|Could not fetch": _(
            "The package server cannot be reached. Check the network and any proxy."
        ),
        "No space left|not enough space": _("The disk is full."),
        "Permission denied|Access is denied|WinError 32": _(
            "Slicer's folder cannot be written to, or a file in it is in use."
        ),
        "ResolutionImpossible|No matching distribution": _(
            "No version fits this computer and the packages that Slicer bundles."
        ),
    }
    text = "\n".join(log)
    known = next((cause for sign, cause in causes.items() if re.search(sign, text)), "")
    lacking = _("Still missing: {names}.").format(names=", ".join(need.missing))
    errors = [line for line in log if line.startswith("ERROR")] or log
    return "\n".join(filter(None, [known, lacking, *errors[-2:]]))
