"""The Fleischner Society's guideline of 2017. docs/report.md names the sources."""

from enum import IntEnum, auto
from functools import partial

from ...core.lesion_types import BENIGN_TYPES, MALIGNANT_TYPES
from ..reading import Category, Concern, Guideline, NoCategory, Observation, whole_mm
from .kind import (
    KIND,
    LONGEST_SOLID,
    SHAPE,
    SOLID_PART,
    course_of,
    is_mass,
    sizes_in_words,
    solid_part_of,
)

_SMALL_BELOW_MM, _LARGE_ABOVE_MM = 6, 8
_BENIGN_SHAPES = ("juxtapleural, benign shape", "contains fat")


class _Row(IntEnum):
    """The rows of its table, from the mildest advice to the most urgent."""

    BENIGN = auto()
    SMALL = auto()
    SMALL_SUSPICIOUS_GROUND_GLASS = auto()
    SMALL_AT_HIGH_RISK = auto()
    GROUND_GLASS = auto()
    SOLID = auto()
    SEVERAL_SMALL_SUBSOLID = auto()
    PART_SOLID = auto()
    SEVERAL_SOLID = auto()
    SEVERAL_SUBSOLID = auto()
    MIDDLE_SOLID_PART = auto()
    LARGE_SOLID = auto()
    SUSPICIOUS_PART_SOLID = auto()
    BEYOND_THE_TABLE = auto()


_SOON = "CT at 3 to 6 months is advised"
_ADVICE = {
    _Row.BENIGN: "No follow-up is needed",
    _Row.SMALL: "No routine follow-up is needed",
    _Row.SMALL_SUSPICIOUS_GROUND_GLASS: "Consider CT at 2 and 4 years",
    _Row.SMALL_AT_HIGH_RISK: "CT at 12 months is optional",
    _Row.GROUND_GLASS: "CT at 6 to 12 months is advised; if it persists, every 2 years until 5",
    _Row.SOLID: "CT at 6 to 12 months is advised, then {optionally}at 18 to 24 months",
    _Row.SEVERAL_SMALL_SUBSOLID: f"{_SOON}; if stable, consider CT at 2 and 4 years",
    _Row.PART_SOLID: f"{_SOON}; if it is unchanged, every year for 5 years",
    _Row.SEVERAL_SOLID: _SOON + ", then {optionally}at 18 to 24 months",
    _Row.SEVERAL_SUBSOLID: f"{_SOON}, then as the most suspicious nodule requires",
    _Row.MIDDLE_SOLID_PART: f"{_SOON}; if it persists, PET/CT, biopsy or resection",
    _Row.LARGE_SOLID: "Consider CT at 3 months, PET/CT or tissue sampling",
    _Row.SUSPICIOUS_PART_SOLID: "PET/CT, biopsy or resection is advised",
    _Row.BEYOND_THE_TABLE: "PET/CT or tissue sampling is advised",
}
_CONCERN_FROM = {
    _Row.LARGE_SOLID: Concern.WORK_UP,
    _Row.GROUND_GLASS: Concern.FOLLOW_UP,
    _Row.SMALL: Concern.LOW,
    _Row.BENIGN: Concern.BENIGN,
}


def fleischner(*, high_risk: bool) -> Guideline:
    """For a patient at low or at high risk. It takes a solid part by its long axis."""
    categorise = partial(_categorise, high_risk=high_risk)
    return Guideline("Fleischner 2017", categorise, lengths={SOLID_PART.key: LONGEST_SOLID})


def _categorise(seen: Observation, *, high_risk: bool) -> Category:
    row, basis = _before_the_table(seen) or _in_the_table(seen, high_risk)
    concern = next(concern for first, concern in _CONCERN_FROM.items() if row >= first)
    advice = _ADVICE[row].format(optionally="" if high_risk else "optionally ")
    return Category("", basis, row, concern, advice, is_by_rule=row != _Row.BEYOND_THE_TABLE)


def _before_the_table(seen: Observation) -> tuple[_Row, str] | None:
    if seen.type in MALIGNANT_TYPES | BENIGN_TYPES:
        row = _Row.BENIGN if seen.type in BENIGN_TYPES else _Row.BEYOND_THE_TABLE
        return row, f"typed by the reader: {seen.type}"
    if seen.answer(KIND) == "calcified" or seen.answer(SHAPE) == "contains fat":
        return _Row.BENIGN, "benign calcification or fat"
    if seen.answer(SHAPE) not in (None, "none", "suspicious", *_BENIGN_SHAPES):
        raise NoCategory("it is not for infection, cysts or nodules in an airway")
    return (_Row.BEYOND_THE_TABLE, "a mass") if is_mass(seen.size) else None


def _in_the_table(seen: Observation, high_risk: bool) -> tuple[_Row, str]:
    kind, course = seen.required(KIND), course_of(seen)
    if course.startswith("growing") and kind != "ground glass":
        row = _Row.BEYOND_THE_TABLE if kind == "solid" else _Row.SUSPICIOUS_PART_SOLID
        return row, f"{kind}, {course}"
    if seen.answer(SHAPE) in _BENIGN_SHAPES:
        return _Row.BENIGN, "juxtapleural with a benign shape"
    if course not in ("baseline", "new"):
        raise NoCategory("it is for a nodule that is seen for the first time")
    seen.require_measured()
    size_mm, solid_mm = whole_mm(seen.size.mean_diameter_mm), whole_mm(solid_part_of(seen))
    row = _single(kind, size_mm, solid_mm, seen.answer(SHAPE) == "suspicious", high_risk)
    # A nodule of unknown kind counts as a like one, which gives the more careful advice.
    kinds = (None, "solid") if kind == "solid" else (None, "part-solid", "ground glass")
    alike = [
        whole_mm(other.size.mean_diameter_mm)
        for other in seen.others
        if other.answer(KIND) in kinds and other.answer(SHAPE) not in _BENIGN_SHAPES
    ]
    if alike and kind != "solid":
        are_small = max(size_mm, *alike) < _SMALL_BELOW_MM
        row = max(row, _Row.SEVERAL_SMALL_SUBSOLID if are_small else _Row.SEVERAL_SUBSOLID)
    elif alike and size_mm >= _SMALL_BELOW_MM:
        row = max(row, _Row.SEVERAL_SOLID)
    inputs = [sizes_in_words(kind, size_mm, solid_mm), "multiple" if alike else "single"]
    return row, ", ".join([*inputs, "high risk" if high_risk else "low risk"])


def _single(kind: str, size_mm: int, solid_mm: int, is_suspicious: bool, high_risk: bool) -> _Row:
    if size_mm < _SMALL_BELOW_MM:
        if kind == "solid":
            return _Row.SMALL_AT_HIGH_RISK if high_risk else _Row.SMALL
        return _Row.SMALL_SUSPICIOUS_GROUND_GLASS if is_suspicious else _Row.SMALL
    if kind == "solid":
        return _Row.LARGE_SOLID if size_mm > _LARGE_ABOVE_MM else _Row.SOLID
    if kind == "ground glass":
        return _Row.GROUND_GLASS
    if solid_mm > _LARGE_ABOVE_MM or is_suspicious:
        return _Row.SUSPICIOUS_PART_SOLID
    return _Row.PART_SOLID if solid_mm < _SMALL_BELOW_MM else _Row.MIDDLE_SOLID_PART
