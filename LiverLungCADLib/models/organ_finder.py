"""The small 3D U-Net that outlines an organ at coarse resolution.

It is plain torch because importing MONAI would add two seconds to every `detect`.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..core.card import Architecture
from .network import Batch, Network, dice_loss


def _convolution(
    inputs: int, outputs: int, stride: tuple[int, int, int] = (1, 1, 1)
) -> nn.Sequential:
    # Batch norm: instance norm would stretch a scan without the organ until it shows one.
    return nn.Sequential(
        nn.Conv3d(inputs, outputs, 3, stride, padding=1, bias=False),
        nn.BatchNorm3d(outputs),
        nn.ReLU(inplace=True),
    )


class OrganFinder(Network):
    STRIDE = 16

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        widths = [architecture.channels * factor for factor in (1, 2, 4, 6)]
        # The last level keeps its depth: on maps two slices deep, torch's bfloat16 gradients on
        # the CPU are garbage.
        strides = [(2, 2, 2), (2, 2, 2), (2, 2, 2), (1, 2, 2)]
        self.down = nn.ModuleList(
            nn.Sequential(_convolution(above, width, stride), _convolution(width, width))
            for (above, width), stride in zip(pairwise([1, *widths]), strides, strict=True)
        )
        self.up = nn.ModuleList(
            nn.ConvTranspose3d(below, width, stride, stride)
            for (below, width), stride in zip(pairwise(widths[::-1]), strides[:0:-1], strict=True)
        )
        self.merge = nn.ModuleList(_convolution(width, width) for width in widths[-2::-1])
        self.logits = nn.Conv3d(widths[0], 1, 1)
        nn.init.constant_(self.logits.get_parameter("bias"), -2.0)

    def forward(self, images: Tensor) -> Tensor:
        """Organ logits for images of shape (n, z, y, x), each edge a multiple of `STRIDE`."""
        features = images[:, None].contiguous(memory_format=torch.channels_last_3d)
        skips = []
        for down in self.down:
            features = down(features)
            skips.append(features)
        for up, merge, skip in zip(self.up, self.merge, skips[-2::-1], strict=True):
            features = merge(up(features) + skip)
        logits = self.logits(features).float().contiguous()
        return functional.interpolate(logits, scale_factor=2, mode="trilinear")[:, 0]

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        logits, truth = self(batch["images"]), batch["masks"][:, 0]
        return {
            "cross_entropy": 2 * functional.binary_cross_entropy_with_logits(logits, truth),
            "dice": dice_loss(logits[None], truth[None], smoothing=100),
        }
