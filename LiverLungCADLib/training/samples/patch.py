"""Cutting a flipped, turned, zoomed and warped patch from a scan."""

import numpy as np
import torch
from numpy.random import Generator
from torch.nn import functional

from ...core.phase import EARLY_PHASES
from ...core.volume import Array
from ...imaging.resample import overlap_weights
from ...synthetic.patch import Patch, smooth_field
from ..recipe import Recipe
from .scans import FULL, TrainingScan

_THICKEST_SLICE_MM = 10.0
_ENDS_EARLY = 0.08
_WARP_MM = 3.0
_WARP_KNOTS = 5
_RESHAPE_MM = 15.0


def cut_patch(scan: TrainingScan, centre: Array, recipe: Recipe, rng: Generator) -> Patch:
    """The patch around voxel `centre` (z, y, x). Beyond the scan lies its lowest value."""
    changes, is_3d = recipe.augmentation, recipe.architecture.is_3d
    depth = recipe.sampling.patch[0]
    zoom = changes.zoom_limit ** rng.uniform(-1, 1)
    step = thickness = zoom * changes.zoom_limit ** rng.uniform(-0.5, 0.5) if is_3d else 1.0
    if not is_3d and rng.random() < changes.thick_slices:
        thickest = max(1.0, min(3.0, _THICKEST_SLICE_MM / scan.spacing[0]))
        thickness = rng.uniform(min(1.5, thickest), thickest)
        step = thickness
    direction = -1 if rng.random() < changes.flip else 1
    layers = scan.layers()
    middle = round(np.clip(centre[0], 0, len(layers) - 1))
    planes = middle + (np.arange(depth) - depth // 2) * step * direction
    if recipe.architecture.task == "detect":
        # At the scan's ends a slice stands in for its missing neighbours, as in inference.
        planes = planes.clip(0, len(layers) - 1)
        if is_3d and rng.random() < _ENDS_EARLY:  # Few training scans end within the organ.
            kept = rng.integers(depth // 2, depth)
            planes[kept:] = planes[kept]
    weights = overlap_weights(planes, thickness, len(layers))
    used = np.flatnonzero(weights.any(axis=0))
    pixels = _pixels_in_scan(scan, centre, zoom, recipe, rng)
    size = np.array(layers.shape[:1:-1])
    start = np.floor(pixels.min(axis=(0, 1))).astype(int).clip(0, size - 1)
    stop = np.ceil(pixels.max(axis=(0, 1)) + 1).astype(int).clip(start + 1, size)
    slab = layers[used[0] : used[-1] + 1, :, start[1] : stop[1], start[0] : stop[0]]
    slab = slab[used - used[0]].astype(np.float32)
    slab[:, 0] -= scan.floor
    grid = ((2 * (pixels - start) + 1) / (stop - start) - 1).astype(np.float32)
    warped = functional.grid_sample(
        torch.from_numpy(slab).flatten(0, 1)[None],
        torch.from_numpy(grid)[None],
        align_corners=False,
    )
    mixed = torch.from_numpy(weights[:, used]) @ warped.reshape(len(used), -1)
    mixed = mixed.reshape(depth, layers.shape[1], *warped.shape[2:]).transpose(0, 1)
    if recipe.architecture.task == "find_organ" and rng.random() < changes.elastic:
        mixed = _reshaped(mixed, scan.spacing, rng)
    image, (organ, lesion, ignored) = mixed[0].numpy(), mixed[1:].numpy() / FULL
    spacing = scan.spacing * (1.0 if is_3d else step, 1, 1)
    veins_filled = scan.phase not in EARLY_PHASES
    patch = Patch(image + np.float32(scan.floor), organ, lesion, spacing, scan.floor, veins_filled)
    patch.ignored = ignored
    return patch


def _reshaped(layers: torch.Tensor, spacing: Array, rng: Generator) -> torch.Tensor:
    """A broad warp in 3D. Without it a segmenter learns where a lobe usually ends, not its look."""
    shape = tuple(layers.shape[1:])
    shifts = [
        smooth_field(rng, (3, 4, 4), shape) * (2 * _RESHAPE_MM / (shape[axis] * spacing[axis]))
        for axis in (2, 1, 0)
    ]
    grid = functional.affine_grid(torch.eye(3, 4)[None], [1, *layers.shape], align_corners=False)
    grid += torch.from_numpy(np.stack(shifts, axis=-1))
    return functional.grid_sample(layers[None], grid, padding_mode="border", align_corners=False)[0]


def _pixels_in_scan(
    scan: TrainingScan, centre: Array, zoom: float, recipe: Recipe, rng: Generator
) -> Array:
    """(y, x, 2): the column and row that each pixel of the patch comes from."""
    changes = recipe.augmentation
    _, rows, columns = recipe.sampling.patch
    pixels = np.stack(np.meshgrid(np.arange(columns) - columns // 2, np.arange(rows) - rows // 2))
    offsets: Array = pixels.astype(np.float32)
    if rng.random() < changes.elastic:
        reach = _WARP_MM / scan.spacing[1]
        offsets += reach * smooth_field(rng, (2, _WARP_KNOTS, _WARP_KNOTS), offsets.shape)
    matrix = np.diag(np.where(rng.random(2) < changes.flip, -1.0, 1.0))
    # Interpolation smooths noise, so some patches keep their pixels as they are.
    if rng.random() < 0.8:
        angle = np.radians(rng.uniform(-1, 1) * changes.rotation_degrees)
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        matrix = zoom * turn @ matrix * changes.zoom_limit ** rng.uniform(-0.3, 0.3, 2)
    turned = np.einsum("ab,byx->yxa", matrix.astype(np.float32), offsets)
    return np.asarray(turned + np.rint(centre[:0:-1]))
