"""Choosing the processor, and the fastest number format that it has in hardware."""

from dataclasses import dataclass

import torch

from ..core.errors import InputError


@dataclass(frozen=True)
class Device:
    """A processor, and the number format in which networks run on it."""

    handle: torch.device
    dtype: torch.dtype
    remark: str = ""
    """The GPU's name, or why it is not used."""

    @property
    def is_gpu(self) -> bool:
        """Whether it is a CUDA device."""
        return self.handle.type == "cuda"

    def autocast(self) -> torch.autocast:
        """A context in which networks compute in this device's format."""
        reduced = self.dtype != torch.float32
        return torch.autocast(self.handle.type, self.dtype if reduced else None, enabled=reduced)

    def __str__(self) -> str:
        kind = "GPU" if self.is_gpu else "CPU"
        precision = str(self.dtype).removeprefix("torch.")
        return f"{kind}, {precision}" + (f" ({self.remark})" if self.remark else "")


def choose_device(name: str = "auto", *, full_precision: bool = False) -> Device:
    """`auto` takes CUDA if it really computes, else the CPU. A GPU that is named must work."""
    kind, _, number = name.strip().lower().partition(":")
    if kind not in ("auto", "cpu", "cuda") or (
        number and not (kind == "cuda" and number.isdigit())
    ):
        raise InputError(f"Unknown device {name!r}: choose auto, cpu, cuda or cuda:N.")
    remark = ""
    if kind == "cuda" or (kind == "auto" and torch.cuda.is_available()):
        gpu = torch.device("cuda", int(number or 0))
        try:
            _try_out(gpu)
        except (RuntimeError, AssertionError) as error:
            cause = str(error).strip().partition("\n")[0]
            if kind == "cuda":
                raise InputError(
                    f"The GPU cannot be used ({cause}). Try the CPU.", "--device cpu"
                ) from error
            remark = f"the GPU failed: {cause}"
        else:
            reduced = not full_precision and torch.cuda.get_device_capability(gpu) >= (7, 0)
            dtype = torch.float16 if reduced else torch.float32
            return Device(gpu, dtype, torch.cuda.get_device_name(gpu))
    # Without these instructions bfloat16 is emulated, and far slower than float32.
    reduced = not full_precision and torch.cpu._is_avx512_bf16_supported()
    return Device(torch.device("cpu"), torch.bfloat16 if reduced else torch.float32, remark)


def _try_out(gpu: torch.device) -> None:
    """A driver can be present while torch or torchvision has no kernels for the card."""
    from torchvision.ops import nms

    ones = torch.ones(1, 1, 4, 4, device=gpu)
    torch.nn.functional.conv2d(ones, ones).cpu()
    nms(ones[0, 0], ones[0, 0, 0], 0.5).cpu()
