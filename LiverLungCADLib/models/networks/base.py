"""What the trainer and the runtimes ask of every network."""

from abc import ABC, abstractmethod
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Self, TypedDict, cast

import torch
from torch import Tensor, nn

NMS_IOU = 0.5
LOWEST_BOX_SCORE = 0.02

UNKNOWN_SHAPE = 0.75
"""In the mask of what is ignored: a lesion's box is known here, but not its outline."""


class Batch(TypedDict, total=False):
    """Training samples, stacked along the first axis. A network reads the keys that it needs."""

    images: Tensor
    """(n, slices, y, x), scaled by `scale_to_window`."""
    masks: Tensor
    """(n, 3, slices, y, x): the share of each voxel that is organ, lesion, and to be ignored."""
    lesion_numbers: Tensor
    """(n, slices, y, x): each lesion of a patch has its own, from 1."""
    boxes: Tensor
    """All images' lesions, in voxel edges: x0, y0, x1, y1 on the middle slice, or z0, y0, x0, z1,
    y1, x1."""
    box_counts: Tensor
    """(n,): how many of the `boxes` belong to each image in turn."""
    segments: Tensor
    """(n, slices, y, x): the Couinaud segment of each voxel, and 0 outside the liver."""
    classes: Tensor
    """(n,), for a classifier."""


def with_mirror_images(batch: Batch, count: int) -> Batch:
    """The batch and its mirror images within the slice, `count` times as large: 1, 2 or 4."""
    joined: Any = batch
    for axis in (-1, -2)[: count // 2]:
        mirrored = {name: own.flip(axis) if own.ndim > 2 else own for name, own in joined.items()}
        if "boxes" in joined:
            low, high = joined["boxes"].chunk(2, dim=1)
            column = 1 if axis == -2 else 2 * (low.shape[1] == 3)
            edge, corners = joined["images"].shape[axis], torch.stack([low, high], 1)
            corners[..., column] = edge - corners[..., column].flip(1)
            mirrored["boxes"] = corners.flatten(1)
        joined = {name: torch.cat([own, mirrored[name]]) for name, own in joined.items()}
    return cast(Batch, joined)


@dataclass(frozen=True)
class DetectorOutput:
    """What a detector made of one image, in that image's pixels or voxels."""

    boxes: Tensor
    """As in `Batch`."""
    scores: Tensor
    maps: Tensor | None = None
    """(2, y, x): the probability of organ and of lesion, from a network with a mask head."""


class Network(nn.Module, ABC):
    """Any segmenter, detector, outliner or classifier."""

    trains_in_bfloat16 = True
    """On a CPU. torch's gradients of a 3D convolution are garbage for maps two slices deep."""

    @property
    def pretrained_part(self) -> nn.Module | None:
        """The layers for which ImageNet weights exist, under the names that those have."""
        return None

    @abstractmethod
    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """The terms of its loss, which a recipe weighs. A classifier adds its `probabilities`."""

    def outputs(self, images: Tensor) -> list[tuple[Tensor, ...]]:
        """What a runtime gives for each image. Its graph is traced from this."""
        return [(logits,) for logits in self(images)]

    def channels_last(self) -> Self:
        """Store convolution weights in the order that processors and GPUs read fastest."""
        layouts = {4: torch.channels_last, 5: torch.channels_last_3d}
        for weight in self.parameters():
            if weight.ndim in layouts:
                weight.data = weight.data.contiguous(memory_format=layouts[weight.ndim])
        return self


class Detector(Network):
    """A network that proposes boxes with scores."""

    @abstractmethod
    def predict(self, images: Tensor) -> list[DetectorOutput]:
        """One prediction for each of `images`, of shape (n, slices, y, x)."""

    @property
    @abstractmethod
    def heads(self) -> list[nn.Module]:
        """The layers whose output becomes boxes and scores."""

    def outputs(self, images: Tensor) -> list[tuple[Tensor, ...]]:
        """The fields of `runtime.Detected`."""
        sums: list[Tensor] = []

        def add(head: nn.Module, inputs: object, raw: object) -> None:
            sums.append(_sum(raw))

        with ExitStack() as hooks:
            for head in self.heads:
                hooks.enter_context(head.register_forward_hook(add))
            found = self.predict(images)
        return [
            (own.boxes, own.scores, _sum(sums), *([] if own.maps is None else [own.maps]))
            for own in found
        ]


def _sum(tensors: Any) -> Tensor:
    """Of all values in a tensor, or in lists and dicts of them."""
    if isinstance(tensors, Tensor):
        return tensors.float().sum()
    parts = tensors.values() if isinstance(tensors, dict) else tensors
    return torch.stack([_sum(part) for part in parts]).sum()
