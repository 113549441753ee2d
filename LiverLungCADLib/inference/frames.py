"""Sampling a cuboid's surroundings into a classifier's input. Training and inference share it."""

from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..core.classifier_spec import Framing
from ..core.cuboid import Cuboid
from ..core.volume import Array, Volume
from ..imaging.resample import overlap_weights
from ..imaging.surroundings import field_size, shown_size


def frame(part: Volume, cuboid: Cuboid, framing: Framing, turn: Array | None = None) -> Tensor:
    """Hounsfield units of shape `framing.size`. `turn`, 3 x 3, must keep slices level."""
    turn = np.eye(3) if turn is None else turn
    to_mm = torch.from_numpy(turn * field_size(cuboid, framing) / 2).float()
    offsets = _unit_points(framing.size) @ to_mm.T
    half = np.divide(part.bounds.size, 2)
    centre = torch.tensor(np.subtract(cuboid.centre, part.bounds.centre) / half).float()
    voxels = torch.from_numpy(part.voxels).float()[None]
    if framing.size[0] == 3:
        values = _sampled(voxels[None], offsets / torch.tensor(half).float() + centre)[0]
    else:  # Within slices and then between them is ten times as fast as in 3D.
        in_plane = offsets[0, :, :, :2] / torch.tensor(half[:2]).float() + centre[:2]
        heights = (offsets[:, 0, 0, 2].numpy() / half[2] + centre[2].item() + 1) / 2
        depth = len(part.voxels)
        weights = overlap_weights((heights * depth - 0.5).clip(0, depth - 1), 1, depth)
        values = torch.tensordot(torch.from_numpy(weights), _sampled(voxels, in_plane), 1)
    if framing.field_mm is None:
        return values
    # Training crops end close to the nodule, so a whole scan must show no more than they do.
    shown = (offsets.abs() <= torch.from_numpy(shown_size(cuboid, framing) / 2)).all(-1)
    return values.masked_fill(~shown, framing.window_hu[0])


def _sampled(voxels: Tensor, points: Tensor) -> Tensor:
    return functional.grid_sample(voxels, points[None], "bilinear", "border", False)[0]


@cache
def _unit_points(size: tuple[int, int, int]) -> Tensor:
    """(slices, y, x, 3): L, P and S of each pixel, from -1 to 1 across the field."""
    if size[0] != 3:
        return functional.affine_grid(torch.eye(3, 4)[None], [1, 1, *size], align_corners=False)[0]
    axial = _unit_points((1, *size[1:]))[0]
    return torch.stack([axial, axial[..., [0, 2, 1]], axial[..., [2, 0, 1]]])
