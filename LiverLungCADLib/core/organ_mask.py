"""An organ's coarse outline, packed small enough to live in the labels."""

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
