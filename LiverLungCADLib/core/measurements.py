"""The size and enhancement of a lesion."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from .cuboid import Point, as_point
from .phase import Phase

# Readers call a difference of less than this "isodense".
_SAME_AS_ORGAN_HU = 10

Calliper = tuple[Point, Point]
"""The two ends of a measured line, in LPS millimetres."""
Side = Literal["left", "right"]


def moved_line(ends: Calliper, shift_mm: Point) -> Calliper:
    """A line's two ends, shifted along L, P and S."""
    return as_point(np.add(ends[0], shift_mm)), as_point(np.add(ends[1], shift_mm))


@dataclass(frozen=True)
class Enhancement:
    """A lesion's Hounsfield units in one phase, and those of the organ around it."""

    phase: Phase | None
    lesion_hu: float
    organ_hu: float | None
    """Of the organ's tissue near the lesion, if there is any."""
    turn: int = 0
    """The place in time among several volumes of this phase, from 1."""

    @property
    def comparison(self) -> str | None:
        """One of "brighter", "darker" or "similar". None without the organ's value."""
        if self.organ_hu is None:
            return None
        if abs(self.lesion_hu - self.organ_hu) < _SAME_AS_ORGAN_HU:
            return "similar"
        return "brighter" if self.lesion_hu > self.organ_hu else "darker"


@dataclass(frozen=True)
class Measurements:
    """A lesion's axial diameters, volume and enhancement, as the program measured them."""

    long_axis: Calliper
    long_axis_mm: float
    short_axis_mm: float
    volume_ml: float
    outlined: bool
    """False if the lesion did not stand out, and the ellipsoid in its cuboid was measured."""
    enhancement: tuple[Enhancement, ...]
    side: Side | None = None
    """In a paired organ, such as the lungs."""
    phases_aligned: bool = True
    """False if a phase was measured before a detection had made up for the patient's breathing."""

    @property
    def mean_diameter_mm(self) -> float:
        """The mean of the long and short axes, by which nodules are sized."""
        return round((self.long_axis_mm + self.short_axis_mm) / 2, 1)
