"""Whether two volumes show one body, lying as it lay, from the spine and muscles of the back.

The back rests on the table, so breathing hardly moves it, and contrast medium hardly changes it.
Its detail differs between people, and its posture between one sitting and the next.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import fft, ndimage

from ..core.cuboid import Cuboid, Point, as_point
from ..core.volume import Array, Volume
from .resample import resample_to_box

_GRID_MM = 2.5
_DEPTH_MM, _HALF_WIDTH_MM, _BEYOND_ORGAN_MM = 70, 110, 50
_SEARCH_MM = 40
_LEAST_SHARED = 0.45
_WINDOW_HU = (-120, 400)
_ENHANCING_HU = (40, 130)
# Set between the groups that `benchmarks.sittings` measures.
_PLAIN_HU, _CONTRAST_STEP_HU = 80, 15
_SAME_PLACE_MM = 15
# The least likeness in the same place on the table, and elsewhere or where positions were lost.
# They lie between the groups that `benchmarks.sittings` measures.
_SAME_BODY = (0.42, 0.55)
_SAME_POSTURE = (0.74, 0.8)
# Patients stir between the unenhanced scan and the injection, but stay in their place.
_SAME_POSTURE_BEFORE_CONTRAST = (0.5, 0.74)


@dataclass(frozen=True)
class SpineRegion:
    """The spine and the muscles of the back in one volume, on a coarse grid."""

    grid: Volume
    """`region` and a margin to search in."""
    region: Cuboid
    slice_mm: float
    """Of the scan that it came from."""
    organs_hu: float
    """The brighter soft tissue of the whole body, which shows whether contrast medium was given."""

    @classmethod
    def of(cls, volume: Volume, organ: Cuboid) -> Self:
        """Cut it out of an axis-aligned volume, at the height of `organ`."""
        volume = volume.cropped(organ.grown((1000, 1000, _BEYOND_ORGAN_MM)))
        coarse = volume.thinned(np.rint((3, 3, 10) / volume.spacing))
        x, y = _middle_of_the_back(coarse)
        low = (x - _HALF_WIDTH_MM, y - _DEPTH_MM, volume.bounds.low[2])
        region = Cuboid(low, (x + _HALF_WIDTH_MM, y + 20, volume.bounds.high[2]))
        part = volume.cropped(region.grown(_SEARCH_MM))
        size = np.maximum(1, part.size / (_GRID_MM / part.spacing)).astype(int)
        field = Cuboid.around([part.bounds.low, part.bounds.low + size * _GRID_MM])
        grid = resample_to_box(part, field, size, (-np.inf, np.inf))
        return cls(grid, region, float(volume.spacing[2]), _organs_hu(coarse))

    def spans_injection_with(self, other: "SpineRegion") -> bool:
        """Whether just one of the two is unenhanced. A liver, where there is one, tells better."""
        plain, enhanced = sorted((self.organs_hu, other.organs_hu))
        return plain < _PLAIN_HU and enhanced > plain + _CONTRAST_STEP_HU


def _middle_of_the_back(coarse: Volume) -> tuple[float, float]:
    """L and P of the skin behind the spine."""
    # Opening removes the table, whose shell is thin.
    body = ndimage.binary_opening(coarse.voxels > -30, np.ones((1, 3, 3)))
    _, rows, columns = np.nonzero(body if body.any() else ~body)
    middle = np.quantile(columns, [0.02, 0.98]).mean()
    x, y, _ = coarse.to_patient((middle, np.quantile(rows, 0.997), 0))
    return float(x), float(y)


def _organs_hu(coarse: Volume) -> float:
    soft = ndimage.binary_erosion((coarse.voxels > 0) & (coarse.voxels < 250), np.ones((1, 3, 3)))
    smooth = ndimage.uniform_filter(coarse.voxels.astype(np.float32), (1, 3, 3))
    return float(np.quantile(smooth[soft], 0.8)) if soft.any() else 0.0


@dataclass(frozen=True)
class Match:
    """How well the backs of two volumes, or other parts of them, agree."""

    likeness: float
    """The highest correlation of their detail, over all shifts; at most 1."""
    shift_mm: Point
    """From the place in one to that in the other, where they agree best."""

    @property
    def is_same_body(self) -> bool:
        """Whether they are alike enough to be one person's, on whichever day."""
        return self._reaches(_SAME_BODY)

    def is_same_sitting(self, spans_injection: bool) -> bool:
        """Whether the patient stayed on the table between the two volumes.

        `spans_injection` says that just one is unenhanced, which allows for more movement.
        """
        return self._reaches(_SAME_POSTURE_BEFORE_CONTRAST if spans_injection else _SAME_POSTURE)

    def _reaches(self, least: tuple[float, float]) -> bool:
        in_place, elsewhere = least
        has_moved = math.hypot(*self.shift_mm[:2]) > _SAME_PLACE_MM
        return self.likeness >= (elsewhere if has_moved else in_place)


def match_spines(first: SpineRegion, second: SpineRegion) -> Match:
    """Compare two spines, by searching for the shorter one in the other, wherever that lies."""
    return best_match(*_details(first, second))


def are_one_body(first: SpineRegion, second: SpineRegion) -> bool:
    """As `match_spines(...).is_same_body`, without a search if the two agree where they lie."""
    part, whole = _details(first, second)
    shared = part.cropped(whole.bounds)
    a, b = shared.voxels, whole.cropped(shared.bounds).voxels
    if a.shape == b.shape and a.size >= _LEAST_SHARED * part.voxels.size:
        if np.vdot(a, b) > max(_SAME_BODY) * np.linalg.norm(a) * np.linalg.norm(b):
            return True
    return best_match(part, whole).is_same_body


def _details(first: SpineRegion, second: SpineRegion) -> tuple[Volume, Volume]:
    """The detail of the shorter one's region, and that of the whole other one."""
    first, second = backs = sorted((first, second), key=lambda back: back.grid.voxels.shape)
    # Both are brought to the poorer one's range of values and thickness of slices.
    low = max(_WINDOW_HU[0], *(back.grid.voxels.min() for back in backs))
    high = min(_WINDOW_HU[1], *(back.grid.voxels.max() for back in backs))
    slice_mm = max(5.0, first.slice_mm, second.slice_mm)
    one, other = (_detail(back, low, high, slice_mm) for back in backs)
    return one.cropped(first.region), other


def _detail(back: SpineRegion, low: float, high: float, slice_mm: float) -> Volume:
    blur = np.sqrt(slice_mm**2 - back.slice_mm**2 + 1) / 2.8 / _GRID_MM
    values = ndimage.gaussian_filter1d(back.grid.voxels, blur, axis=0).clip(low, high)
    values -= 0.8 * values.clip(*_ENHANCING_HU)
    fine, coarse = (ndimage.gaussian_filter(values, (0.5, sigma, sigma)) for sigma in (0.6, 2.5))
    return replace(back.grid, voxels=(fine - coarse).astype(np.float32))


def best_match(part: Volume, whole: Volume) -> Match:
    """The shift from `part` to `whole`, by the normalised correlation of the voxels they share.

    Both have one spacing, and values around zero.
    """
    a, b = part.voxels, whole.voxels
    # Shifts that would wrap round share too little to count.
    smaller = np.minimum(a.shape, b.shape)
    padded = np.maximum(a.shape, b.shape) + (1 - _LEAST_SHARED) * smaller
    shape = [fft.next_fast_len(int(edge), real=True) for edge in padded]
    (values_a, power_a, ones_a), (values_b, power_b, ones_b) = (
        [fft.rfftn(x, shape) for x in (voxels, voxels**2, np.ones_like(voxels))]
        for voxels in (a, b)
    )

    def correlated(of_a: Array, of_b: Array) -> Array:
        return np.asarray(fft.irfftn(of_a.conj() * of_b, shape))

    shared = correlated(ones_a, ones_b)
    # Air matches anything, so each side counts as having some detail.
    energy_a = np.maximum(correlated(power_a, ones_b), 0.1 * np.mean(a**2) * shared + 1)
    energy_b = np.maximum(correlated(ones_a, power_b), 0.1 * np.mean(b**2) * shared + 1)
    likeness = correlated(values_a, values_b) / np.sqrt(energy_a * energy_b)
    likeness[shared < _LEAST_SHARED * smaller.prod()] = 0
    place = np.array(np.unravel_index(likeness.argmax(), shape))
    place = np.where(place > b.shape - _LEAST_SHARED * smaller, place - shape, place)
    shift = whole.to_patient(place[::-1]) - part.to_patient((0, 0, 0))
    return Match(float(likeness.max()), as_point(shift))
