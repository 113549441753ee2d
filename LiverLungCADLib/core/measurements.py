"""The size and enhancement of a lesion."""

from dataclasses import dataclass
from itertools import groupby
from typing import Literal

import numpy as np

from .cuboid import Point, as_point
from .phase import Phase

# Readers call a difference of less than this "isodense".
_SAME_AS_ORGAN_HU = 10

Calliper = tuple[Point, Point]


def moved_line(ends: Calliper, shift_mm: Point) -> Calliper:
    return as_point(np.add(ends[0], shift_mm)), as_point(np.add(ends[1], shift_mm))


@dataclass(frozen=True)
class Enhancement:
    phase: Phase | None
    lesion_hu: float
    organ_hu: float | None
    """Of the organ's tissue near the lesion, if there is any."""

    @property
    def comparison(self) -> str | None:
        if self.organ_hu is None:
            return None
        if abs(self.lesion_hu - self.organ_hu) < _SAME_AS_ORGAN_HU:
            return "similar"
        return "brighter" if self.lesion_hu > self.organ_hu else "darker"


@dataclass(frozen=True)
class Measurements:
    long_axis: Calliper
    long_axis_mm: float
    short_axis_mm: float
    volume_ml: float
    outlined: bool
    """False if the lesion did not stand out, and the ellipsoid in its cuboid was measured."""
    enhancement: tuple[Enhancement, ...]
    side: Literal["left", "right"] | None = None
    """The lung that it lies in."""

    @property
    def mean_diameter_mm(self) -> float:
        return round((self.long_axis_mm + self.short_axis_mm) / 2, 1)

    def in_words(self, organ: str) -> str:
        """Such as "brighter than liver in arterial, darker in portal", or "left lung"."""
        if organ == "lung":
            return f"{self.side} lung" if self.side else ""
        compared = (enhancement for enhancement in self.enhancement if enhancement.comparison)
        parts: list[str] = []
        for comparison, group in groupby(compared, lambda enhancement: enhancement.comparison):
            *earlier, last = (enhancement.phase or "" for enhancement in group)
            phases = " and ".join(filter(None, [", ".join(filter(None, earlier)), last]))
            against = "" if parts else f" {'to' if comparison == 'similar' else 'than'} {organ}"
            parts.append(f"{comparison}{against}" + (f" in {phases}" if phases else ""))
        return ", ".join(parts)
