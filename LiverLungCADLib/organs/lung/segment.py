"""Outlining the lungs by their air. It needs no network."""

import numpy as np
from scipy import ndimage

from ...core.cuboid import Point
from ...core.measurements import Side
from ...core.volume import Array, Volume
from ...imaging.masks import crop_to_mask, filled_in_plane
from ...imaging.resample import with_spacing

_GRID_MM = (2.5, 2.5, 4.0)
_LUNG_HU, _TISSUE_HU = -400, -200
# Room air and bowel gas lie below this; even emphysema, with its vessels, lies above.
_PURE_AIR_HU = -975
_SMALLEST_ML = 150
_SMALLEST_SHARE = 0.1
_CLOSED_MM = 14.0


def find_lungs(volume: Volume) -> Volume | None:
    """A coarse mask with vessels and pleural nodules, cut to its bounds; None without lungs."""
    grid = with_spacing(volume, _GRID_MM, (-1024, 200))
    parts, _ = ndimage.label((grid.voxels < _LUNG_HU) & _within_body(grid.voxels))
    sizes_ml = np.bincount(parts.ravel()) * grid.voxel_ml
    lungs = [
        number
        for number in np.flatnonzero(sizes_ml >= _SMALLEST_SHARE * _SMALLEST_ML)
        if number and _has_tissue(grid.voxels, parts == number)
    ]
    if sizes_ml[lungs].sum() < _SMALLEST_ML:
        return None
    kept = [n for n in lungs if sizes_ml[n] >= _SMALLEST_SHARE * sizes_ml[lungs].max()]
    inside = filled_in_plane(_closed(np.isin(parts, kept), grid.spacing[::-1]))
    mask = Volume(inside.astype(np.uint8), grid.affine)
    return crop_to_mask(mask, mask, (0, 0, 0))


def _within_body(values: Array) -> Array:
    """With body in front and behind: a tight field of view leaves the chest open at its sides."""
    solid = ndimage.binary_opening(values > _TISSUE_HU, np.ones((1, 3, 3)))  # Drops the table.
    parts, _ = ndimage.label(solid)
    sizes = np.bincount(parts.ravel())
    sizes[0] = 0
    body = (sizes > 0.02 * sizes.max())[parts]
    accumulate = np.logical_or.accumulate
    return np.asarray(accumulate(body, axis=1) & accumulate(body[:, ::-1], axis=1)[:, ::-1])


def _has_tissue(values: Array, part: Array) -> bool:
    core = ndimage.binary_erosion(part, np.ones((1, 3, 3)))
    return bool(core.any() and np.median(values[core]) > _PURE_AIR_HU)


def _closed(inside: Array, spacing: Array) -> Array:
    """Fill the dents that a ball cannot enter, and add the pleura."""
    pads = np.ceil(_CLOSED_MM / spacing).astype(int) + 1
    padded = np.pad(inside, np.column_stack([pads, pads]))
    near = ndimage.distance_transform_edt(~padded, spacing) <= _CLOSED_MM
    closed = ndimage.distance_transform_edt(near, spacing) > _CLOSED_MM - spacing[1] * 0.6
    return np.asarray(closed[tuple(slice(pad, -pad) for pad in pads)])


def side_of(point: Point, lungs: Volume) -> Side | None:
    """By the spine, which parts the lungs' back halves. None if the mask shows no such gap."""
    widths = lungs.voxels[:, lungs.voxels.shape[1] // 2 :].sum(axis=(0, 1), dtype=float)
    third = len(widths) // 3
    if not third:
        return None
    middle = ndimage.uniform_filter1d(widths, 5)[third:-third]
    if middle.min() > 0.5 * min(widths[:third].max(), widths[-third:].max()):
        return None
    gap = third + np.flatnonzero(middle <= middle.min() + 0.05 * widths.max()).mean()
    return "left" if point[0] > lungs.to_patient((gap, 0, 0))[0] else "right"
