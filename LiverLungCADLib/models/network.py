"""What the trainer and the pipeline ask of every network."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self, TypedDict

import torch
from torch import Tensor, nn

from ..core.card import InputSpec

NMS_IOU = 0.5
LOWEST_BOX_SCORE = 0.02


class Batch(TypedDict):
    images: Tensor
    """(n, slices, y, x), scaled by `scale_to_window`."""
    masks: Tensor
    """(n, 2, slices, y, x): the share of each voxel that is organ, and that is lesion."""
    boxes: list[Tensor]
    """Lesions, in voxel edges: x0, y0, x1, y1 on the middle slice, or z0, y0, x0, z1, y1, x1."""


@dataclass(frozen=True)
class Prediction:
    boxes: Tensor
    """As in `Batch`."""
    scores: Tensor
    maps: Tensor | None = None
    """(2, y, x): the probability of organ and of lesion, from a network with a mask head."""


class Network(nn.Module, ABC):
    @abstractmethod
    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """The named terms whose sum training lowers."""

    def channels_last(self) -> Self:
        """Store convolution weights in the order that processors and GPUs read fastest."""
        layouts = {4: torch.channels_last, 5: torch.channels_last_3d}
        for weight in self.parameters():
            if weight.ndim in layouts:
                weight.data = weight.data.contiguous(memory_format=layouts[weight.ndim])
        return self


class Detector(Network):
    @abstractmethod
    def predict(self, images: Tensor) -> list[Prediction]:
        """One prediction for each of `images`, of shape (n, slices, y, x)."""


def scale_to_window(hounsfield: Tensor, spec: InputSpec) -> Tensor:
    """Map the window to -2..2, about the range that ImageNet weights expect."""
    low, high = spec.window_hu
    return (hounsfield.clamp(low, high) - low) * (4 / (high - low)) - 2


def dice_loss(logits: Tensor, truth: Tensor, smoothing: float) -> Tensor:
    """Soft Dice, averaged over the first axis so that small lesions weigh as much as large."""
    predicted, truth = logits.sigmoid().flatten(1), truth.flatten(1)
    shared = (predicted * truth).sum(1)
    return 1 - ((2 * shared + smoothing) / (predicted.sum(1) + truth.sum(1) + smoothing)).mean()
