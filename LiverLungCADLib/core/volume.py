"""Voxels that know where they lie in the patient."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .cuboid import Cuboid, Point, as_point

AIR_HU = -1000

Array = NDArray[Any]
Region = tuple[slice, slice, slice]
"""A block of voxels, in the array's order: k, j, i."""

_SAME_STEP_MM = 0.05


@dataclass(frozen=True)
class ImageNumbers:
    """The series and image numbers by which a PACS shows a volume, in its own LPS millimetres."""

    series: int | None
    normal: Point
    """Across the images, with a length of 1."""
    marks: tuple[tuple[float, int, int], ...]
    """The depth along the normal, the place in the stack and the number of some images.
    Between two marks, both depths and numbers go in even steps."""

    def __post_init__(self) -> None:
        if not self.marks:
            raise ValueError("image_numbers needs marks")

    @classmethod
    def of(
        cls, series: int | None, normal: ArrayLike, positions: ArrayLike, numbers: Sequence[int]
    ) -> Self | None:
        """From each image's position and number. None unless the numbers tell them apart."""
        if not 1 < len(numbers) == len(set(numbers)):
            return None
        normal = as_point(np.divide(normal, np.linalg.norm(np.asarray(normal))))
        depths = np.asarray(positions) @ np.array(normal)
        order = np.argsort(depths)
        depths, ordered = depths[order], np.take(numbers, order)
        bends = (np.abs(np.diff(depths, 2)) > _SAME_STEP_MM) | (np.diff(ordered, 2) != 0)
        places = np.flatnonzero([True, *bends, True])
        marks = tuple((round(float(depths[n]), 3), int(n), int(ordered[n])) for n in places)
        return cls(series, normal, marks)

    def at(self, point: ArrayLike) -> int | None:
        """The number of the image nearest to a point. None beyond the series."""
        depths, places, numbers = np.transpose(self.marks)
        depth, step = np.dot(self.normal, point), np.ptp(depths) / max(places[-1], 1)
        if not depths[0] - step <= depth <= depths[-1] + step:
            return None
        return round(np.interp(round(np.interp(depth, depths, places)), places, numbers))

    def moved(self, shift_mm: ArrayLike) -> Self:
        """Those of the same images, shifted along L, P and S."""
        further = float(np.dot(self.normal, shift_mm))
        return replace(
            self, marks=tuple((at + further, place, number) for at, place, number in self.marks)
        )


@dataclass(frozen=True, eq=False)
class Volume:
    """A regular grid. This is the one place where voxel indices become millimetres."""

    voxels: Array
    """Indexed [k, j, i], as in SimpleITK and Slicer. Hounsfield units, unless it is a mask."""
    affine: Array
    """4 x 4, from (i, j, k, 1) to the voxel's centre in LPS millimetres. It may be sheared."""
    instance_uids: tuple[str, ...] = ()
    """The DICOM images that it was read from, if any."""
    notes: tuple[str, ...] = ()
    """What a reader of the results should know about the scan, such as missing slices."""
    image_numbers: ImageNumbers | None = None

    def __repr__(self) -> str:
        size, spacing = (
            " x ".join(map(str, self.size)),
            " x ".join(f"{mm:.3g}" for mm in self.spacing),
        )
        return f"Volume({size} voxels of {spacing} mm, {self.voxels.dtype})"

    @property
    def size(self) -> Array:
        """Voxels along i, j and k."""
        return np.array(self.voxels.shape[::-1])

    @property
    def spacing(self) -> Array:
        """Millimetres between voxels along i, j and k."""
        return np.asarray(np.linalg.norm(self.affine[:3, :3], axis=0))

    @property
    def voxel_ml(self) -> float:
        """The volume of one voxel, in millilitres."""
        return abs(float(np.linalg.det(self.affine[:3, :3]))) / 1000

    @property
    def filled_ml(self) -> float:
        """The volume of a mask's voxels that are not zero, in millilitres."""
        return int(np.count_nonzero(self.voxels)) * self.voxel_ml

    @property
    def is_sheared(self) -> bool:
        """Whether its axes are not at right angles, as after a gantry tilt."""
        directions = self.affine[:3, :3] / self.spacing
        return not np.allclose(directions.T @ directions, np.eye(3), rtol=0, atol=1e-4)

    @property
    def bounds(self) -> Cuboid:
        """The cuboid around all its voxels, to their outer edges."""
        return self.cuboid_between((0, 0, 0), self.size)

    def to_patient(self, ijk: ArrayLike) -> Array:
        """From indices i, j, k to LPS millimetres, both of shape (..., 3)."""
        return np.asarray(np.asarray(ijk) @ self.affine[:3, :3].T + self.affine[:3, 3])

    def to_index(self, lps: ArrayLike) -> Array:
        """From LPS millimetres to fractional indices i, j, k, both of shape (..., 3)."""
        inverse = np.linalg.inv(self.affine)
        return np.asarray(np.asarray(lps) @ inverse[:3, :3].T + inverse[:3, 3])

    def cuboid_between(self, start: ArrayLike, stop: ArrayLike) -> Cuboid:
        """The cuboid from voxel edge `start` to voxel edge `stop`; voxel 0 spans edges 0 to 1."""
        edges = np.array([start, stop]).T - 0.5
        return Cuboid.around(self.to_patient(list(itertools.product(*edges))))

    def cuboid_of(self, region: tuple[slice, ...]) -> Cuboid:
        """The cuboid around a block of voxels, whose slices are in the order k, j, i."""
        ijk = region[::-1]
        return self.cuboid_between([axis.start for axis in ijk], [axis.stop for axis in ijk])

    def region_of(self, cuboid: Cuboid) -> Region:
        """Turn a cuboid in LPS millimetres into slices of the array, in the order k, j, i.

        They end at the voxel edges nearest to the cuboid's, and are never empty or outside.
        """
        edges = np.floor(self.to_index(cuboid.corners) + 1.001).astype(int)
        start = np.clip(edges.min(axis=0), 0, self.size - 1)
        stop = np.clip(edges.max(axis=0), start + 1, self.size)
        i, j, k = map(slice, start.tolist(), stop.tolist())
        return k, j, i

    def cropped(self, cuboid: Cuboid) -> "Volume":
        """Crop to the voxels of a cuboid in LPS millimetres, as `region_of` picks them.

        The result keeps its place in the patient. Its voxels are a view, and no copy.
        """
        return self.part(self.region_of(cuboid))

    def part(self, region: tuple[slice, ...]) -> "Volume":
        """Crop to a block of voxels, whose slices are in the order k, j, i. It keeps its place."""
        affine = self.affine.copy()
        affine[:3, 3] = self.to_patient([axis.start for axis in region[::-1]])
        return Volume(self.voxels[region], affine)

    def trimmed(self) -> "Volume | None":
        """Crop a mask to its voxels above zero. None if it has none."""
        inside = self.voxels > 0
        if not inside.any():
            return None
        used = (np.flatnonzero(inside.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1)))
        return self.part(tuple(slice(indices[0], indices[-1] + 1) for indices in used))

    def padded(self, voxels: int = 1) -> "Volume":
        """A mask with so many zeros on every side. It keeps its place."""
        affine = self.affine.copy()
        affine[:3, 3] = self.to_patient([-voxels] * 3)
        return Volume(np.pad(self.voxels, voxels), affine)

    def thinned(self, every: Array) -> "Volume":
        """Keep only every so many voxels along i, j and k, as a quick sample. They are a view."""
        i, j, k = np.maximum(1, every).astype(int)
        return Volume(self.voxels[::k, ::j, ::i], self.affine @ np.diag([i, j, k, 1]))

    def moved(self, shift_mm: ArrayLike) -> "Volume":
        """The same voxels, shifted along L, P and S."""
        affine = self.affine.copy()
        affine[:3, 3] += shift_mm
        numbers = self.image_numbers and self.image_numbers.moved(np.broadcast_to(shift_mm, 3))
        return replace(self, affine=affine, image_numbers=numbers)

    def in_standard_order(self) -> "Volume":
        """The same voxels, flipped and permuted so that i, j and k run nearest to L, P and S."""
        directions = np.abs(self.affine[:3, :3]) / self.spacing
        order = max(itertools.permutations(range(3)), key=lambda o: directions[:, list(o)].trace())
        affine = self.affine[:, [*order, 3]].astype(float)
        voxels = self.voxels.T.transpose(order)
        for axis in range(3):
            if affine[axis, axis] < 0:
                voxels = np.flip(voxels, axis)
                affine[:, 3] += affine[:, axis] * (voxels.shape[axis] - 1)
                affine[:, axis] *= -1
        return replace(self, voxels=voxels.T, affine=affine)


def grid_affine(spacing: ArrayLike, first_voxel: ArrayLike) -> Array:
    """Make the 4 x 4 affine of a grid whose i, j and k run along L, P and S.

    Args:
        spacing: Millimetres between voxels along i, j and k.
        first_voxel: The centre of voxel (0, 0, 0), in LPS millimetres.
    """
    affine = np.diag([*np.asarray(spacing, float), 1.0])
    affine[:3, 3] = first_voxel
    return affine


def empty_grid(size: ArrayLike, affine: Array) -> Volume:
    """A grid of so many voxels along i, j and k. Its zeros take no memory, and are read-only."""
    return Volume(np.broadcast_to(np.uint8(0), np.asarray(size)[::-1].tolist()), affine)


def grid_over(bounds: Cuboid, spacing: Array) -> Volume:
    """The `empty_grid` along L, P and S that starts at a cuboid's low corner and covers it."""
    size = np.ceil(bounds.size / spacing - 0.01).astype(int)
    return empty_grid(size, grid_affine(spacing, bounds.low + spacing / 2))


def nearest_voxels(volume: Volume, grid: Volume) -> Array:
    """Give each voxel of `grid` the value of the nearest in `volume`, whose axes are parallel.

    Of two that are equally near, the later is taken. Beyond `volume`, its edge voxels go on.
    """
    to_volume, voxels = np.linalg.inv(volume.affine) @ grid.affine, volume.voxels
    for axis in range(3):
        indices = to_volume[axis, 3] + to_volume[axis, axis] * np.arange(grid.size[axis])
        voxels = voxels.take(np.floor(indices + 0.5 + 1e-6).astype(int), 2 - axis, mode="clip")
    return voxels
