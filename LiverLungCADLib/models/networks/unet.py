"""Small 3D U-Nets: for an organ, for all its lesions, for one lesion, and for Couinaud segments.

They are plain torch, so that running them on a GPU needs no MONAI.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...registry.card import Architecture
from .base import Batch, Network
from .losses import dice_loss, lesion_map_losses, without_ignored

Stride = tuple[int, int, int]
SEGMENTS = tuple("12345678")


def _convolution(inputs: int, outputs: int, stride: Stride = (1, 1, 1)) -> nn.Sequential:
    # Batch norm: instance norm would stretch a scan without the organ until it shows one.
    return nn.Sequential(
        nn.Conv3d(inputs, outputs, 3, stride, padding=1, bias=False),
        nn.BatchNorm3d(outputs),
        nn.ReLU(inplace=True),
    )


class UNet(Network):
    """An encoder and a decoder in 3D, with skips that are added.

    Each edge of the input must be a multiple of `windows.STRIDE`; half will do for the slices.
    """

    def __init__(self, inputs: int, widths: Sequence[int], first: Stride, outputs: int) -> None:
        super().__init__()
        # The last level keeps its depth, so that it can train in bfloat16.
        strides = [first, (2, 2, 2), (2, 2, 2), (1, 2, 2)]
        self.down = nn.ModuleList(
            nn.Sequential(_convolution(above, width, stride), _convolution(width, width))
            for (above, width), stride in zip(pairwise([inputs, *widths]), strides, strict=True)
        )
        self.up = nn.ModuleList(
            nn.ConvTranspose3d(below, width, stride, stride)
            for (below, width), stride in zip(pairwise(widths[::-1]), strides[:0:-1], strict=True)
        )
        self.merge = nn.ModuleList(_convolution(width, width) for width in widths[-2::-1])
        self.logits = nn.Conv3d(widths[0], outputs, 1)

    def first_level_logits(self, images: Tensor) -> Tensor:
        """Logits at the first level's resolution, for images of shape (n, c, z, y, x)."""
        features = images.contiguous(memory_format=torch.channels_last_3d)
        skips = []
        for down in self.down:
            features = down(features)
            skips.append(features)
        for up, merge, skip in zip(self.up, self.merge, skips[-2::-1], strict=True):
            features = merge(up(features) + skip)
        return torch.as_tensor(self.logits(features)).float().contiguous()


class OrganSegmenter(UNet):
    """Outlines one organ in a coarse volume."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(1, [architecture.channels * n for n in (1, 2, 4, 6)], (2, 2, 2), 1)
        nn.init.constant_(self.logits.get_parameter("bias"), -2.0)

    def forward(self, images: Tensor) -> Tensor:
        """Organ logits for images of shape (n, z, y, x)."""
        logits = self.first_level_logits(images[:, None])
        return functional.interpolate(logits, scale_factor=2, mode="trilinear")[:, 0]

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        logits, truth = without_ignored(self(batch["images"])[:, None], batch["masks"])
        return {
            "cross_entropy": functional.binary_cross_entropy_with_logits(logits, truth),
            "dice": dice_loss(logits[None], truth[None], smoothing=100),
        }


class PixelUnshuffleUNet(UNet):
    """Each square of four pixels enters as channels, which is as sharp and four times as fast."""

    def __init__(self, architecture: Architecture, inputs: int, outputs: int) -> None:
        widths = [architecture.channels * n for n in (2, 3, 4, 6)]
        super().__init__(inputs * 4, widths, (1, 1, 1), outputs * 4)

    def logits_of(self, images: Tensor) -> Tensor:
        """From shape (n, inputs, z, y, x) to (n, outputs, z, y, x)."""
        logits = self.first_level_logits(_by_slice(functional.pixel_unshuffle, images))
        return _by_slice(functional.pixel_shuffle, logits)


def _by_slice(shuffle: Callable[[Tensor, int], Tensor], images: Tensor) -> Tensor:
    """A graph can shuffle pixels only in four dimensions."""
    slices = shuffle(images.transpose(1, 2).flatten(0, 1), 2)
    return slices.reshape(images.shape[0], -1, *slices.shape[1:]).transpose(1, 2)


class LesionUNet(PixelUnshuffleUNet):
    """A detector that marks every lesion's voxels."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture, 1, 2)
        nn.init.constant_(self.logits.get_parameter("bias")[4:], -5.0)  # Lesion voxels are rare.

    def forward(self, images: Tensor) -> Tensor:
        """Organ and lesion logits, of shape (n, 2, z, y, x), for images of shape (n, z, y, x)."""
        return self.logits_of(images[:, None])

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        return lesion_map_losses(self(batch["images"]), batch["masks"], batch["lesion_numbers"], 20)


class Outliner(PixelUnshuffleUNet):
    """Outlines the one lesion that clicks or a box point at."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture, 5, 1)
        nn.init.constant_(self.logits.get_parameter("bias"), -2.0)

    def forward(self, images: Tensor) -> Tensor:
        """Logits of shape (n, z, y, x), for what `inference.outline.outliner_input` gives."""
        return self.logits_of(images)[:, 0]

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        logits, truth = without_ignored(self(batch["images"])[:, None], batch["masks"])
        near_click = 1 + 4 * batch["images"][:, 2:3].abs()  # A click must be obeyed.
        return {
            "cross_entropy": functional.binary_cross_entropy_with_logits(logits, truth, near_click),
            "dice": dice_loss(logits, truth, smoothing=30),
        }


class CouinaudSegmenter(UNet):
    """Divides a liver's shape into its eight segments."""

    def __init__(self, architecture: Architecture) -> None:
        widths = [architecture.channels * n for n in (1, 2, 4, 6)]
        super().__init__(4, widths, (2, 2, 2), len(SEGMENTS))

    def forward(self, images: Tensor) -> Tensor:
        """Logits of shape (n, 8, z, y, x), for what `inference.couinaud.shape_input` gives."""
        return functional.interpolate(
            self.first_level_logits(images), scale_factor=2, mode="trilinear"
        )

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        truth = batch["segments"].long() - 1
        return {
            "cross_entropy": functional.cross_entropy(self(batch["images"]), truth, ignore_index=-1)
        }
