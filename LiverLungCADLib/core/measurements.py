"""The size, enhancement and imaging features of a lesion."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np

from .cuboid import Cuboid, Point, as_point
from .phase import Phase

# Readers call a difference of less than this "isodense".
_SAME_AS_ORGAN_HU = 10

Calliper = tuple[Point, Point]
"""The two ends of a measured line, in LPS millimetres."""
Axis = Literal["long", "short", "viable"]
"""The last is the longest line in what still enhances of a treated lesion."""
Side = Literal["left", "right"]


@dataclass(frozen=True)
class Form:
    """Answers to the fields of an organ's form, by their keys. What is unknown is absent."""

    answers: dict[str, str] = field(default_factory=dict, hash=False)
    """One of its choices, for each field that has choices."""
    numbers: dict[str, float] = field(default_factory=dict, hash=False)
    """The fields that are lengths and, in a suggestion, the values behind the answers."""


def length_mm(ends: Calliper) -> float:
    """The distance between a line's two ends, rounded to a tenth of a millimetre."""
    return round(math.dist(*ends), 1)


def shortened(ends: Calliper, most_mm: float) -> Calliper:
    """The line, cut at both ends if it is longer than that."""
    if length_mm(ends) <= most_mm:
        return ends
    middle, reach = np.mean(ends, axis=0), np.subtract(*ends) * most_mm / math.dist(*ends) / 2
    return as_point(middle + reach), as_point(middle - reach)


def volume_in_words(volume_ml: float) -> str:
    """Such as "34 mm³" below one millilitre, and "12.5 ml" from there."""
    if volume_ml < 0.9995:
        return f"{1000 * volume_ml:.0f} mm³"
    return f"{volume_ml:.1f} ml" if volume_ml < 100 else f"{volume_ml:.0f} ml"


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
    """False if they are estimated from the box, as those of the ellipsoid in it."""
    enhancement: tuple[Enhancement, ...]
    side: Side | None = None
    """In a paired organ, such as the lungs."""
    phases_aligned: bool = True
    """False if a phase was measured before a detection had made up for the patient's breathing."""
    suggested_form: Form | None = None
    """Its imaging features, as measured. They only fill in the form that a reader confirms."""
    short_axis: Calliper | None = None
    """None in labels of version 2 or older, which a threshold within the box measured."""
    segments: tuple[int, ...] = ()
    """The suggested Couinaud segments, the largest share first."""

    def moved(self, shift_mm: Point) -> Self:
        """The same measurements in another frame."""
        short_axis = self.short_axis and moved_line(self.short_axis, shift_mm)
        return replace(self, long_axis=moved_line(self.long_axis, shift_mm), short_axis=short_axis)


@dataclass(frozen=True)
class Size:
    """A lesion's size in one study. Of several pieces, it is the sum."""

    long_axis_mm: float
    short_axis_mm: float
    volume_ml: float
    estimated: bool = False
    """Its long axis comes from a box, with no outline or calliper."""
    short_axis_estimated: bool = False
    volume_estimated: bool = False
    by_reader: bool = False
    """Its long axis is a reader's calliper."""
    by_threshold: bool = False
    """Release 0.3 or older measured it, by a threshold within the box."""

    @classmethod
    def of_box(cls, cuboid: Cuboid) -> Self:
        """Estimate a size as that of the ellipsoid in a box."""
        long_mm, short_mm = (round(mm, 1) for mm in sorted(cuboid.size[:2], reverse=True))
        volume_ml = round(cuboid.ellipsoid_ml, 4)
        return cls(long_mm, short_mm, volume_ml, True, True, True)

    @property
    def method(self) -> Literal["box", "threshold", "outline"]:
        """How its long axis was found. A calliper runs from edge to edge, as in an outline."""
        if self.estimated:
            return "box"
        return "threshold" if self.by_threshold and not self.by_reader else "outline"

    @property
    def has_estimated_axis(self) -> bool:
        """Whether either axis, and so their mean, comes from a box."""
        return self.estimated or self.short_axis_estimated

    @property
    def has_estimate(self) -> bool:
        """Whether an axis or the volume comes from a box."""
        return self.has_estimated_axis or self.volume_estimated

    @property
    def mean_diameter_mm(self) -> float:
        """The mean of the two axes."""
        return round((self.long_axis_mm + self.short_axis_mm) / 2, 1)
