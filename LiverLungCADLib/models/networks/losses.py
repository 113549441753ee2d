"""The terms of the networks' losses, and those that are taken on masks."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

LossTerm = Literal[
    "cross_entropy",
    "dice",
    "organ_mask",
    "missed",
    "hard_negative",
    "objectness",
    "proposal_edges",
    "box_class",
    "box_edges",
    "class",
    "malignancy",
]
"""The terms that a recipe can weigh."""
_MOST_LESIONS = 64


def without_ignored(logits: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
    """Logits and truth that agree wherever the last of `masks` says to ignore, so it costs nothing.

    `logits` has a channel for the organ, and may have one for lesions.
    """
    ignored = masks[:, -1:] > 0.5
    return logits.masked_fill(ignored, -30), masks[:, : logits.shape[1]].masked_fill(ignored, 0)


def dice_loss(logits: Tensor, truth: Tensor, smoothing: float) -> Tensor:
    """Soft Dice, averaged over the first axis so that small lesions weigh as much as large."""
    predicted, truth = logits.sigmoid().flatten(1), truth.flatten(1)
    shared = (predicted * truth).sum(1)
    return 1 - ((2 * shared + smoothing) / (predicted.sum(1) + truth.sum(1) + smoothing)).mean()


def lesion_map_losses(
    logits: Tensor, masks: Tensor, numbers: Tensor, smoothing: float
) -> dict[str, Tensor]:
    """The terms for a detector's maps of organ and lesions.

    Args:
        logits: (n, 2, z, y, x).
        masks: (n, 3, z, y, x), as in a `Batch`.
        numbers: (n, z, y, x): each lesion that must be found has its own, from 1.
        smoothing: Of Dice, in voxels.
    """
    logits, truth = without_ignored(logits, masks)
    errors = functional.binary_cross_entropy_with_logits(logits, truth, reduction="none")
    lesion, true_lesion, count = logits[:, 1], truth[:, 1], _lesion_count(numbers)
    return {
        "organ_mask": errors[:, 0].mean(),
        "cross_entropy": errors[:, 1].mean(),
        "dice": dice_loss(lesion, true_lesion, smoothing),
        "missed": _missed_lesion_loss(lesion, numbers) / count,
        "hard_negative": _hard_negative_loss(lesion, true_lesion) / count,
    }


def _lesion_count(numbers: Tensor) -> Tensor:
    """The number of lesions in a batch, or of its patches if that is more."""
    return numbers.flatten(1).amax(1).sum().clamp(min=len(numbers))


def _missed_lesion_loss(logits: Tensor, numbers: Tensor) -> Tensor:
    """The loss at each lesion's surest voxel and over all of it, so that small ones count fully."""
    errors = functional.softplus(-logits).flatten(1)
    index = numbers.flatten(1).long().clamp(max=_MOST_LESIONS)
    # Millions of voxels adding to one slot would be slow, so the background is spread over many.
    places = torch.arange(index.shape[1], device=index.device)
    index = torch.where(index > 0, index - 1, _MOST_LESIONS + places // 16)
    slots = errors.new_zeros(len(errors), _MOST_LESIONS + len(places) // 16 + 1)
    surest, mean = (
        slots.scatter_reduce(1, index, errors, how, include_self=False)[:, :_MOST_LESIONS]
        for how in ("amin", "mean")
    )
    return (0.5 * surest + 0.25 * mean).sum()


def _hard_negative_loss(logits: Tensor, truth: Tensor) -> Tensor:
    """The loss at the worst voxel of each small cell: every step mines its false positives.

    Both are of shape (n, z, y, x).
    """
    logits, truth = (functional.max_pool2d(one, 2) for one in (logits, truth))
    near = functional.max_pool3d(truth, 3, stride=1, padding=1) > 0.1
    worst = functional.max_pool3d(logits.masked_fill(near, -30), (min(4, truth.shape[1]), 4, 4))
    return 0.5 * functional.softplus(worst).sum()
