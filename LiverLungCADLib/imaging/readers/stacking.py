"""From parallel images at known positions to a regular grid on which each keeps its place."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ...core.errors import InputError
from ...core.volume import AIR_HU, Array
from .limits import FEWEST_SLICES, check_size

_ROUNDING_MM = 0.11
# Across a wider gap, interpolation would invent anatomy, so it is left as air.
WIDEST_BRIDGED_GAP_MM = 21.0


@dataclass(frozen=True)
class Stacking:
    """Where each image lies along the table, and the evenly spaced planes that will hold them."""

    positions: Array
    """Of each image's first pixel, in order, in LPS millimetres."""
    depths: Array
    """Of each image along the stack."""
    planes: Array
    """The depths of the regular grid."""
    affine: Array

    @classmethod
    def of(cls, positions: Array, steps: Array, size: tuple[int, int], name: str) -> Self:
        """`steps` lead from one column to the next and from one row to the next."""
        if len(positions) < FEWEST_SLICES:
            raise InputError(
                f"{name} is not a volume: it has images at {len(positions)} position(s)."
            )
        offsets = positions - positions[0]
        # The stack's own direction, not the images' normal: a tilted gantry shears the grid.
        direction = offsets[-1] / np.linalg.norm(offsets[-1])
        depths = offsets @ direction
        if np.abs(offsets - np.outer(depths, direction)).max() > 0.5 or np.diff(depths).min() <= 0:
            raise InputError(f"{name} is not a volume: its images do not follow one line.")
        planes = _regular_planes(depths, name)
        check_size(name, (*size, len(planes)))
        affine = np.eye(4)
        affine[:3] = np.column_stack([*steps, direction * planes[1], positions[0]])
        return cls(positions, depths, planes, affine)

    @property
    def is_regular(self) -> bool:
        """Whether each image lies on a plane of its own, so that none is interpolated."""
        return len(self.planes) == len(self.depths) and bool(
            np.abs(self.planes - self.depths).max() <= _slack(self.planes[1])
        )

    def regrid(self, images: Array) -> Array:
        """From shape (images, rows, columns) to (planes, rows, columns). Wide gaps become air."""
        if self.is_regular:
            return images
        depths = self.depths
        voxels = np.full((len(self.planes), *images.shape[1:]), AIR_HU, images.dtype)
        places = np.interp(self.planes, depths, np.arange(len(depths)))
        for plane, depth, place in zip(voxels, self.planes, places, strict=True):
            below, nearest = min(int(place), len(depths) - 2), round(place)
            if abs(depths[nearest] - depth) <= _slack(self.planes[1]):
                plane[:] = images[nearest]
            elif depths[below + 1] - depths[below] <= WIDEST_BRIDGED_GAP_MM:
                share = place - below
                plane[:] = np.rint(images[below] * (1 - share) + images[below + 1] * share)
        return voxels

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader should know of missing or uneven slices."""
        if self.is_regular:
            return ()
        gaps = np.diff(self.depths)
        wide = np.flatnonzero(gaps > 1.5 * _usual(gaps))
        if not 0 < len(wide) <= 5:
            return (
                f"Slices are missing or unevenly spaced: the gaps run from {gaps.min():.3g} to "
                f"{gaps.max():.3g} mm. Every image keeps its place.",
            )
        axis = int(np.abs(self.affine[:3, 2]).argmax())
        places = " and ".join(
            f"a gap of {gaps[n]:.4g} mm between {'LPS'[axis]} = {self.positions[n, axis]:.5g} "
            f"and {self.positions[n + 1, axis]:.5g}"
            for n in wide
        )
        return (f"Slices are missing: {places}. A lesion there may be missed.",)


def _slack(step: float) -> float:
    return max(_ROUNDING_MM, 0.02 * step)


def _usual(gaps: Array) -> float:
    return float(np.quantile(gaps, 0.5, method="lower"))


def _regular_planes(depths: Array, name: str) -> Array:
    even = np.linspace(0, depths[-1], len(depths))
    if np.abs(even - depths).max() <= _slack(even[1]):
        return even
    gaps = np.diff(depths)
    unbridged = gaps[(gaps > WIDEST_BRIDGED_GAP_MM) & (gaps > 1.5 * _usual(gaps))]
    if unbridged.sum() > depths[-1] / 2:
        raise InputError(f"{name} is not a volume: it has a gap of {gaps.max():.4g} mm.")
    # The finest step that is in regular use, so that no image is skipped.
    common = gaps[gaps >= _usual(gaps) / 8]
    finest = np.quantile(common, 0.1, method="lower")
    step = gaps[np.abs(gaps - finest) <= _slack(finest)].mean()
    return np.linspace(0, depths[-1], round(depths[-1] / step) + 1)
