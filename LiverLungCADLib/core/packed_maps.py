"""What a classifier of whole slices made of a scan."""

import base64
import math
import zlib
from dataclasses import dataclass
from typing import Self

import numpy as np

from .cuboid import Point, as_point
from .records import require_positive
from .volume import Volume, grid_affine


@dataclass(frozen=True)
class PackedMask:
    shape: tuple[int, int, int]
    """Voxels along S, P and L."""
    spacing: Point
    first_voxel: Point
    bits: str
    """One bit a voxel, compressed with zlib, in base 64."""

    def __post_init__(self) -> None:
        require_positive(self, "shape", "spacing")

    @classmethod
    def of(cls, mask: Volume) -> Self:
        depth, rows, columns = mask.voxels.shape
        bits = base64.b64encode(zlib.compress(np.packbits(mask.voxels > 0).tobytes())).decode()
        origin = as_point(mask.affine[:3, 3])
        return cls((depth, rows, columns), as_point(mask.spacing), origin, bits)

    def unpack(self) -> Volume:
        packed = np.frombuffer(zlib.decompress(base64.b64decode(self.bits)), np.uint8)
        voxels = np.unpackbits(packed)[: math.prod(self.shape)].reshape(self.shape)
        return Volume(voxels, grid_affine(self.spacing, self.first_voxel))


@dataclass(frozen=True)
class HeatMap:
    shape: tuple[int, int, int]
    """Voxels along S, P and L."""
    spacing: Point
    first_voxel: Point
    levels: str
    """One byte a voxel, compressed with zlib, in base 64."""

    def __post_init__(self) -> None:
        require_positive(self, "shape", "spacing")

    @classmethod
    def of(cls, heat: Volume) -> Self:
        depth, rows, columns = heat.voxels.shape
        levels = zlib.compress(np.rint(heat.voxels * 255).astype(np.uint8).tobytes())
        spacing, origin = as_point(heat.spacing), as_point(heat.affine[:3, 3])
        return cls((depth, rows, columns), spacing, origin, base64.b64encode(levels).decode())

    def unpack(self) -> Volume:
        """From 0 to 1."""
        levels = np.frombuffer(zlib.decompress(base64.b64decode(self.levels)), np.uint8)
        voxels = levels.reshape(self.shape) / np.float32(255)
        return Volume(voxels, grid_affine(self.spacing, self.first_voxel))


@dataclass(frozen=True)
class SliceReading:
    model: str
    classes: tuple[str, ...]
    scan_class: str
    probabilities: tuple[tuple[float, ...], ...]
    """For each slice of the heat map, from the feet up."""
    heat_map: HeatMap
    """Grad-CAM: what speaks for a class other than normal, scaled by its probability."""

    def slice_at(self, superior_mm: float) -> dict[str, float] | None:
        heat = self.heat_map
        number = round((superior_mm - heat.first_voxel[2]) / heat.spacing[2])
        if not 0 <= number < len(self.probabilities):
            return None
        return dict(zip(self.classes, self.probabilities[number], strict=True))
