"""Running an outlining U-Net over a volume, in slabs that overlap."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..core.volume import Array
from ..models.device import Device
from ..models.unet import UNet

_CONTEXT_SLICES = 4


def outline_in_slabs(
    image: Tensor, network: nn.Module, device: Device, slices: int, report: Callable[[float], None]
) -> Array:
    """(2, z, y, x): the probability of organ and of lesion. `slices` is a multiple of 8."""
    depth, rows, columns = image.shape
    step = slices - 2 * _CONTEXT_SLICES
    above = -depth % step + _CONTEXT_SLICES
    pads = (0, -columns % UNet.STRIDE, 0, -rows % UNet.STRIDE, _CONTEXT_SLICES, above)
    padded, maps = functional.pad(image, pads, value=-2), np.empty((2, *image.shape), np.float32)
    for start in range(0, depth, step):
        with device.autocast():
            logits = network(padded[None, start : start + slices])[0]
        kept = logits[:, _CONTEXT_SLICES:-_CONTEXT_SLICES, :rows, :columns][:, : depth - start]
        maps[:, start : start + step] = torch.sigmoid(kept).cpu().numpy()
        report(min(1.0, (start + step) / depth))
    return maps
