"""Choosing where networks run. torch is imported only for a GPU."""

import ctypes
import sys
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Literal

from ..core.errors import InputError

_TORCH_PACKAGES = ("torch", "torchvision", "safetensors")
_INSTALL_TORCH = 'run pip install ".[gpu]" in the project\'s folder'
# On Windows, pip alone brings a torch without CUDA. This chooses the build that suits the driver.
_INSTALL_CUDA = (
    "run pip install light-the-torch safetensors, "
    "then ltt install --force-reinstall torch torchvision"
)
IDLE_CARD = f"to use the NVIDIA card, {_INSTALL_CUDA}"


class MissingPackage(InputError):
    """The job needs a package that a plain install does not bring."""

    def __init__(self, message: str, name: str = "") -> None:
        super().__init__(message)
        self.name = name


@dataclass(frozen=True)
class Device:
    """A processor, and how networks run on it."""

    handle: str = "cpu"
    """As torch names it: "cpu" or "cuda:N"."""
    runtime: Literal["onnxruntime", "torch"] = "onnxruntime"
    """A model without a graph runs in torch on any device."""
    full_precision: bool = False
    may_fall_back: bool = False
    """A network for which the GPU's memory is too small moves to the CPU."""
    remarks: list[str] = field(default_factory=list, compare=False)
    """The GPU's name or why it is not used, and then each network that had to give way."""

    @property
    def is_gpu(self) -> bool:
        """Whether it is a CUDA device."""
        return self.handle != "cpu"

    @property
    def allows_half(self) -> bool:
        """Whether detectors compute in float16."""
        return self.runtime == "torch" and not self.full_precision

    @property
    def name(self) -> str:
        """Without the number format of detection, for a training chooses its own."""
        return self._with_remarks("GPU" if self.is_gpu else "CPU")

    def __str__(self) -> str:
        bits = 16 if self.allows_half else 32
        return self._with_remarks(f"GPU, float{bits}") if self.is_gpu else self.name

    def _with_remarks(self, kind: str) -> str:
        return kind + (f" ({'; '.join(self.remarks)})" if self.remarks else "")


def choose_device(name: str = "auto", *, full_precision: bool = False) -> Device:
    """Choose where networks run.

    Args:
        name: "cpu", "cuda", "cuda:N", or "auto" for CUDA if it really computes.
        full_precision: Use float32 even where a faster format exists.

    Raises:
        InputError: The name is unknown, or a GPU that it names does not work.
    """
    kind, _, number = name.strip().lower().partition(":")
    if kind not in ("auto", "cpu", "cuda") or (
        number and not (kind == "cuda" and number.isdecimal())
    ):
        raise InputError(f"Unknown device {name!r}: choose auto, cpu, cuda or cuda:N.")
    if kind == "cpu" or (kind == "auto" and not has_nvidia_card()):
        return Device(full_precision=full_precision)
    if kind == "auto" and _missing_for_torch():
        return Device(full_precision=full_precision, remarks=[IDLE_CARD])
    if missing := _missing_for_torch():
        raise MissingPackage(f"The GPU needs {missing}. To get it, {_INSTALL_CUDA}.", missing)
    handle = f"cuda:{int(number or 0)}"
    try:
        card, has_half = try_out(handle)
    except (RuntimeError, AssertionError, ImportError, OSError) as error:
        cause = str(error).strip().partition("\n")[0]
        if kind == "cuda":
            raise InputError(
                f"The GPU cannot be used ({cause}). Try the CPU.", "--device cpu"
            ) from error
        return Device(full_precision=full_precision, remarks=[f"the GPU failed: {cause}"])
    return Device(handle, "torch", full_precision or not has_half, kind == "auto", [card])


def has_nvidia_card() -> bool:
    """Whether NVIDIA's driver offers this process a card."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    failed = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    return not failed and count.value > 0


def require_torch(user: str) -> None:
    """Say what to install, unless torch is there. `user` begins the sentence."""
    if missing := _missing_for_torch():
        raise MissingPackage(f"{user} needs {missing}. To get it, {_INSTALL_TORCH}.", missing)


def _missing_for_torch() -> str | None:
    return next((name for name in _TORCH_PACKAGES if find_spec(name) is None), None)


def try_out(handle: str) -> tuple[str, bool]:
    """The card's name, and whether float16 is fast on it.

    A driver can be present while torch or torchvision has no kernels for the card.
    """
    import torch
    from torchvision.ops import nms

    if not torch.backends.cuda.is_built():
        raise RuntimeError(f"this torch was built without CUDA; {_INSTALL_CUDA}")
    ones = torch.ones(1, 1, 4, 4, device=handle)
    torch.nn.functional.conv2d(ones, ones).cpu()
    nms(ones[0, 0], ones[0, 0, 0], 0.5).cpu()
    return torch.cuda.get_device_name(handle), torch.cuda.get_device_capability(handle) >= (7, 0)
