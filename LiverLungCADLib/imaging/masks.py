"""Operations on masks that organs and lesions share."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import ndimage

from ..core.cuboid import Cuboid
from ..core.volume import Array, Volume
from .resample import mask_on_grid


def filled_in_plane(mask: Array) -> Array:
    """Fill what each axial slice encloses, even where the hole is open above or below."""
    in_plane = ndimage.generate_binary_structure(2, 1)[None]
    return np.asarray(ndimage.binary_fill_holes(mask, in_plane))


def distance_to(mask: Array, spacing: Array, reach_mm: float) -> Array:
    """Each voxel's millimetres to the mask, exact up to `reach_mm` and above it beyond.

    Over a few voxels this is several times as fast as SciPy's transform.
    """
    squares = np.where(mask, np.float32(0), np.float32(np.inf))
    for axis, step in enumerate(spacing):
        before = np.moveaxis(squares, axis, 0)
        after = np.moveaxis(squares := squares.copy(), axis, 0)
        for shift in range(1, int(reach_mm / step) + 1):
            moved = before + np.float32((shift * step) ** 2)
            np.minimum(after[shift:], moved[:-shift], out=after[shift:])
            np.minimum(after[:-shift], moved[shift:], out=after[:-shift])
    return np.sqrt(squares)


def crop_to_mask(volume: Volume, mask: Volume, margin_mm: tuple[float, float, float]) -> Volume:
    """The part of `volume` around a mask that is not empty. Margins are along L, P and S."""
    if (inside := mask.trimmed()) is None:
        raise ValueError("there is nothing to crop to in an empty mask")
    return volume.cropped(inside.bounds.grown(margin_mm))


def organ_median(volume: Volume, organ: Volume) -> float:
    """The median value inside the mask, which may lie on another grid."""
    part = volume.cropped(organ.bounds)
    sample = part.thinned(np.floor(3 / part.spacing + 0.01))
    return float(np.median(sample.voxels[mask_on_grid(organ, sample) > 0]))


def organ_median_if_shown(volume: Volume, organ: Volume) -> float | None:
    """As `organ_median`, but None for a volume that does not reach the organ."""
    shown = organ.bounds.overlap_mm3(volume.bounds) and organ.cropped(volume.bounds).voxels.any()
    return organ_median(volume, organ) if shown else None


def radii_in(grid: Volume, cuboid: Cuboid) -> Array:
    """Give each voxel of `grid` its radius in the ellipsoid that touches a cuboid's faces.

    The array [k, j, i] is 0 at the cuboid's centre, and 1 on that ellipsoid.
    """
    centre, reach = grid.to_index(cuboid.centre), np.divide(cuboid.size, 2 * grid.spacing)
    x, y, z = (
        ((np.arange(grid.size[axis]) - centre[axis]) / reach[axis]) ** 2 for axis in range(3)
    )
    return np.asarray(np.sqrt(z[:, None, None] + y[:, None] + x), np.float32)


def parts_by_value(labels: Volume) -> Iterator[tuple[int, Volume]]:
    """Each whole number above zero in a volume, with its mask, cut to it."""
    for value, region in enumerate(ndimage.find_objects(labels.voxels), 1):
        if region is not None:
            part = labels.part(region)
            yield value, replace(part, voxels=(part.voxels == value).astype(np.uint8))


def number_lesions(inside: Array) -> Array:
    """Number the lesions of a 3D mask from 1. Voxels that touch, if only at a corner, are one."""
    return np.asarray(ndimage.label(inside, np.ones((3, 3, 3)))[0])


def separate_lesions(mask: Volume) -> list[Volume]:
    """A mask of 0 and 1 for each lesion that `number_lesions` finds, cut to its bounds."""
    return [part for _, part in parts_by_value(Volume(number_lesions(mask.voxels), mask.affine))]
