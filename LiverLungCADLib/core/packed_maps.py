"""Masks and maps, packed small enough to live in the labels."""

import base64
import math
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..util.records import require_positive
from .cuboid import Cuboid, Point, as_point, require_within_reach
from .volume import Array, Volume, grid_affine

_MOST_VOXELS = 2**27


@dataclass(frozen=True)
class _PackedMap:
    """A grid along the patient's axes, whose bytes are compressed with zlib, in base 64."""

    shape: tuple[int, int, int]
    """Voxels along S, P and L."""
    spacing: Point
    """Millimetres along L, P and S."""
    first_voxel: Point
    """Its centre, in LPS millimetres."""

    def _check(self, name: str, text: str, bits_a_voxel: int) -> None:
        """When it is read, so that damage does not show in the middle of a reader's work."""
        require_positive(self, "shape", "spacing")
        require_within_reach(name, self.spacing, self.first_voxel)
        voxels, unpacker = math.prod(self.shape), zlib.decompressobj()
        with suppress(ValueError, zlib.error):
            if voxels <= _MOST_VOXELS and self.bounds:
                size = math.ceil(voxels * bits_a_voxel / 8)
                if len(unpacker.decompress(base64.b64decode(text), size + 1)) == size:
                    if unpacker.eof:
                        return
        raise ValueError(f"its {name} is damaged; set it to null there, and detect again")

    @property
    def bounds(self) -> Cuboid:
        """The cuboid around all its voxels. Nothing is unpacked."""
        return self._volume(np.broadcast_to(0, self.shape)).bounds

    def moved(self, shift_mm: Point) -> Self:
        """The same map, shifted along L, P and S."""
        return replace(self, first_voxel=as_point(np.add(self.first_voxel, shift_mm)))

    def _volume(self, values: Array) -> Volume:
        return Volume(values.reshape(self.shape), grid_affine(self.spacing, self.first_voxel))


def _packed(grid: Volume, values: Array) -> tuple[tuple[int, int, int], Point, Point, str]:
    depth, rows, columns = grid.voxels.shape
    text = base64.b64encode(zlib.compress(values.tobytes())).decode()
    return (depth, rows, columns), as_point(grid.spacing), as_point(grid.affine[:3, 3]), text


def _unpacked(text: str) -> Array:
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), np.uint8)


@dataclass(frozen=True)
class PackedMask(_PackedMap):
    """The outline of an organ or a lesion."""

    bits: str
    """One bit a voxel."""

    def __post_init__(self) -> None:
        self._check("outline or organ_mask", self.bits, 1)

    @classmethod
    def of(cls, mask: Volume) -> Self:
        """From an axis-aligned volume in which the inside is above zero."""
        return cls(*_packed(mask, np.packbits(mask.voxels > 0)))

    def unpack(self) -> Volume:
        """1 inside, and 0 elsewhere."""
        return self._volume(np.unpackbits(_unpacked(self.bits))[: math.prod(self.shape)])


@dataclass(frozen=True)
class SegmentMap(_PackedMap):
    """The suggested segments of an organ, such as Couinaud's of the liver."""

    numbers: str
    """One byte a voxel."""

    def __post_init__(self) -> None:
        self._check("segment_map", self.numbers, 8)

    @classmethod
    def of(cls, segments: Volume) -> Self:
        """From an axis-aligned volume of segment numbers, from 1."""
        return cls(*_packed(segments, segments.voxels.astype(np.uint8)))

    def unpack(self) -> Volume:
        """Each voxel's segment."""
        return self._volume(_unpacked(self.numbers))


@dataclass(frozen=True)
class HeatMap(_PackedMap):
    """Where a classifier of whole slices looked."""

    levels: str
    """One byte a voxel."""

    def __post_init__(self) -> None:
        self._check("slice_reading", self.levels, 8)

    @classmethod
    def of(cls, heat: Volume) -> Self:
        """From an axis-aligned volume with values from 0 to 1."""
        return cls(*_packed(heat, np.rint(heat.voxels * 255).astype(np.uint8)))

    def unpack(self) -> Volume:
        """The map, with values from 0 to 1."""
        return self._volume(_unpacked(self.levels) / np.float32(255))


@dataclass(frozen=True)
class PackedWarp(_PackedMap):
    """How far tissue lies from where it lay in another study."""

    shifts: str
    """Along L, then P, then S: 16 bits a voxel, little-endian, in quarters of a millimetre."""

    def __post_init__(self) -> None:
        self._check("comparison", self.shifts, 48)

    @classmethod
    def of(cls, shifts_mm: Sequence[Volume]) -> Self:
        """From the shifts along L, P and S, on one axis-aligned grid."""
        quarters = np.rint([4 * along.voxels for along in shifts_mm]).astype("<i2")
        return cls(*_packed(shifts_mm[0], quarters))

    def unpack(self) -> list[Volume]:
        """The shifts along L, P and S, in millimetres."""
        shifts_mm = _unpacked(self.shifts).view("<i2").reshape(3, -1) / 4
        return [self._volume(along) for along in shifts_mm]


@dataclass(frozen=True)
class SliceReading:
    """What a classifier of whole slices made of a scan."""

    model: str
    classes: tuple[str, ...]
    scan_class: str
    probabilities: tuple[tuple[float, ...], ...]
    """For each slice of the heat map, from the feet up."""
    heat_map: HeatMap
    """Grad-CAM: what speaks for a class other than normal, scaled by its probability."""

    def __post_init__(self) -> None:
        if not self.classes or any(len(row) != len(self.classes) for row in self.probabilities):
            raise ValueError("a slice_reading needs a probability for each of its classes")

    def slice_at(self, superior_mm: float) -> dict[str, float] | None:
        """Each class's probability in the slice at this height. None beyond the scan."""
        heat = self.heat_map
        number = round((superior_mm - heat.first_voxel[2]) / heat.spacing[2])
        if not 0 <= number < len(self.probabilities):
            return None
        return dict(zip(self.classes, self.probabilities[number], strict=True))
