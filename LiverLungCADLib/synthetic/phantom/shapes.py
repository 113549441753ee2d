"""Soft-edged shapes, painted on a grid in patient millimetres."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from ...core.cuboid import Cuboid
from ...core.volume import Array, Region, Volume

_EDGE_MM = 1.6


@dataclass(frozen=True)
class Shape:
    """A block of the grid, and how deep within the shape each of its voxels lies, in mm."""

    region: Region
    depth: Array
    """Roughly the millimetres below its surface, for each voxel of the region."""

    @property
    def cover(self) -> Array:
        """The share of each voxel that the shape fills, from 0 to 1."""
        return np.asarray(np.clip(self.depth / _EDGE_MM + 0.5, 0, 1))

    def shrunk(self, millimetres: float) -> "Shape":
        """The shape with its surface moved inwards."""
        return Shape(self.region, self.depth - np.float32(millimetres))


class Canvas:
    """An axis-aligned volume to paint on. A smooth warp keeps shapes from looking drawn."""

    def __init__(self, volume: Volume, rng: np.random.Generator, warp_mm: float) -> None:
        self.volume, self.rng, self._warp_mm = volume, rng, warp_mm
        first = volume.affine[:3, 3]
        self._axes = [
            (first[axis] + np.arange(volume.size[axis]) * volume.spacing[axis]).astype(np.float32)
            for axis in range(3)
        ]
        self._phases = _floats(rng.uniform(0, 2 * np.pi, 6))

    def region(self, centre: ArrayLike, reach: ArrayLike) -> Region:
        """The voxels within `reach` mm of `centre`, and a margin for the warp."""
        around = Cuboid.centred(centre, 2 * np.broadcast_to(reach, 3))
        return self.volume.region_of(around.grown(self._warp_mm + 4))

    def positions(self, region: Region, *, warped: bool = True) -> tuple[Array, Array, Array]:
        """x, y and z, each of a shape that broadcasts over the region."""
        x = self._axes[0][region[2]][None, None, :]
        y = self._axes[1][region[1]][None, :, None]
        z = self._axes[2][region[0]][:, None, None]
        if not warped:
            return x, y, z
        a, b, c, d, e, f = self._phases
        half = self._warp_mm / 2
        return (
            x + half * (np.sin(y / 27 + a) + np.sin(z / 37 + b)),
            y + half * (np.sin(x / 31 + c) + np.sin(z / 43 + d)),
            z + half * (np.sin(x / 23 + e) + np.sin(y / 29 + f)),
        )

    def depth_in(
        self, region: Region, centre: ArrayLike, radii: ArrayLike, turn: float = 0.0
    ) -> Array:
        """The depth below an ellipsoid's surface, turned by `turn` degrees in the axial plane."""
        x, y, z = (p - c for p, c in zip(self.positions(region), _floats(centre), strict=True))
        if turn:
            cos, sin = _floats([np.cos(np.radians(turn)), np.sin(np.radians(turn))])
            x, y = x * cos + y * sin, y * cos - x * sin
        a, b, c = _floats(np.broadcast_to(radii, 3))
        level = np.sqrt((x / a) ** 2 + (y / b) ** 2 + (z / c) ** 2) + 1e-6
        slope = np.sqrt((x / a**2) ** 2 + (y / b**2) ** 2 + (z / c**2) ** 2) + 1e-6 / min(a, b, c)
        return np.asarray((1 - level) * level / slope)

    def ellipsoid(self, centre: ArrayLike, radii: ArrayLike, turn: float = 0.0) -> Shape:
        """An ellipsoid in millimetres, turned in the axial plane."""
        reach = np.array(np.broadcast_to(radii, 3), float)
        if turn:
            reach[:2] = reach[:2].max()
        region = self.region(centre, reach)
        return Shape(region, self.depth_in(region, centre, radii, turn))

    def tube(
        self, start: Array, end: Array, radius: float, end_radius: float | None = None
    ) -> Shape:
        """A vessel between two points, in millimetres. It narrows towards `end_radius`."""
        region = self.region((start + end) / 2, np.abs(end - start) / 2 + radius)
        offsets = [p - s for p, s in zip(self.positions(region), _floats(start), strict=True)]
        direction = _floats(end - start)
        along = sum(o * c for o, c in zip(offsets, direction, strict=True)) / sum(
            c * c for c in direction
        )
        along = np.clip(along, 0, 1)
        away = np.sqrt(sum((o - along * c) ** 2 for o, c in zip(offsets, direction, strict=True)))
        narrowing = 0.0 if end_radius is None else radius - end_radius
        return Shape(region, radius - narrowing * along - away)

    def texture(self, region: Region, grain_mm: float) -> Array:
        """Smooth noise with a standard deviation of one."""
        noise = self.rng.standard_normal(self.volume.voxels[region].shape, np.float32)
        smooth = ndimage.gaussian_filter(noise, grain_mm / self.volume.spacing[::-1], truncate=2)
        return np.asarray(smooth / (smooth.std() + 1e-6))

    def paint(self, shape: Shape, hounsfield: float | Array, within: Array | None = None) -> None:
        """Blend a value into the shape's voxels, weighted by the mask `within`."""
        cover = shape.cover if within is None else shape.cover * within[shape.region]
        voxels = self.volume.voxels[shape.region]
        voxels += cover * (hounsfield - voxels)

    def mask(self, shape: Shape) -> Array:
        """The shape's cover, on the whole grid."""
        whole = np.zeros(self.volume.voxels.shape, np.float32)
        whole[shape.region] = shape.cover
        return whole


def blend(first: Array, second: Array, radius_mm: float) -> Array:
    """The union of two depths, with the crease between them filled in."""
    closeness = np.clip(1 - np.abs(first - second) / radius_mm, 0, 1)
    return np.asarray(np.maximum(first, second) + closeness**2 * (radius_mm / 4))


def _floats(values: ArrayLike) -> list[float]:
    """Plain floats keep the arrays that they meet in single precision."""
    return [float(value) for value in np.ravel(values)]
