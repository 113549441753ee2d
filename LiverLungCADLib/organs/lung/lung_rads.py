"""Lung-RADS v2022. docs/report.md names the sources."""

from math import inf

from ...core.lesion_types import BENIGN_TYPES, MALIGNANT_TYPES
from ..reading import Category, Concern, Guideline, NoCategory, Observation
from .kind import KIND, SHAPE, SOLID_PART, course_of, sizes_in_words, solid_part_of

_PREFIX = "Lung-RADS "
_ANNUAL = "Screening CT in 12 months is advised"
_WORK_UP = "Diagnostic CT, PET/CT or tissue sampling is advised"
_RISING = {
    "1": (Concern.BENIGN, _ANNUAL),
    "2": (Concern.LOW, _ANNUAL),
    "3": (Concern.FOLLOW_UP, "Low-dose CT in 6 months is advised"),
    "0": (Concern.FOLLOW_UP, "Low-dose CT in 1 to 3 months is advised"),
    "4A": (Concern.FOLLOW_UP, "Low-dose CT in 3 months is advised"),
    "4B": (Concern.WORK_UP, _WORK_UP),
    "4X": (Concern.WORK_UP, _WORK_UP),
}
_rank = list(_RISING).index
_JUXTAPLEURAL_BELOW_MM, _PET_FROM_MM = 10, 8
_GROUND_GLASS = ((30, inf, "2"), (inf, inf, "3"))
_TABLE = {
    # The first row counts under whose mean diameter and solid part the nodule stays.
    ("solid", "baseline"): ((6, inf, "2"), (8, inf, "3"), (15, inf, "4A"), (inf, inf, "4B")),
    ("solid", "new"): ((4, inf, "2"), (6, inf, "3"), (8, inf, "4A"), (inf, inf, "4B")),
    ("solid", "growing"): ((8, inf, "4A"), (inf, inf, "4B")),
    ("solid", "growing slowly"): ((inf, inf, "4B"),),
    ("part-solid", "baseline"): ((6, inf, "2"), (inf, 6, "3"), (inf, 8, "4A"), (inf, inf, "4B")),
    ("part-solid", "new"): ((6, inf, "3"), (inf, 4, "4A"), (inf, inf, "4B")),
    ("part-solid", "growing"): ((inf, 4, "4A"), (inf, inf, "4B")),
    ("part-solid", "growing slowly"): ((inf, inf, "4B"),),
    ("ground glass", "baseline"): _GROUND_GLASS,
    ("ground glass", "new"): _GROUND_GLASS,
    ("ground glass", "growing"): _GROUND_GLASS,
    ("ground glass", "growing slowly"): ((inf, inf, "2"),),
}
_STEP_DOWN = {"3": (150, "2"), "4A": (75, "3")}
"""After this many days without growth. A visit at 6 or 3 months may come a little early."""


def _categorise(seen: Observation) -> Category:
    name, basis = _without_size(seen) or _by_size(seen)
    if seen.answer(SHAPE) == "suspicious" and name in ("3", "4A", "4B"):
        name, basis = "4X", f"{basis}, suspicious features"
    concern, advice = _RISING[name]
    if name == "4A" and seen.answer(KIND) == "solid" and seen.size.mean_diameter_mm >= _PET_FROM_MM:
        advice += "; PET/CT may be considered"
    concern = Concern.BENIGN if seen.type in BENIGN_TYPES else concern
    return Category(_PREFIX + name, basis, _rank(name), concern, advice)


def _without_size(seen: Observation) -> tuple[str, str] | None:
    shape = seen.answer(SHAPE)
    if seen.type in MALIGNANT_TYPES:
        return "4X", f"typed by the reader: {seen.type}"
    if seen.answer(KIND) == "calcified" or shape == "contains fat":
        return "1", "benign calcification or fat"
    if seen.type in BENIGN_TYPES:
        return "2", f"typed by the reader: {seen.type}"
    match shape:
        case "likely infection":
            return "0", shape
        case "subsegmental airway":
            return "2", shape
        case "segmental or larger airway":
            course = course_of(seen)
            return "4A" if course in ("baseline", "new") else "4B", f"{shape}, {course}"
        case "atypical cyst" if (course := course_of(seen)) != "not growing":
            return "4A" if course in ("baseline", "new") else "4B", f"{shape}, {course}"
        case "atypical cyst":
            return _stepped_down(seen, _earlier_category(seen) or "4A"), f"{shape}, not growing"
    return None


def _by_size(seen: Observation) -> tuple[str, str]:
    kind, course = seen.required(KIND), course_of(seen)
    seen.require_measured()
    size_mm, solid_mm = seen.size.mean_diameter_mm, solid_part_of(seen)
    basis = f"{sizes_in_words(kind, size_mm, solid_mm)}, {course}"
    if (
        (kind, seen.answer(SHAPE)) == ("solid", "juxtapleural, benign shape")
        and not course.startswith("growing")
        and size_mm < _JUXTAPLEURAL_BELOW_MM
    ):
        return "2", f"{basis}, juxtapleural with a benign shape"
    if course != "not growing":
        return _looked_up(kind, course, size_mm, solid_mm), basis
    name, reason = _not_growing(seen, kind, solid_mm)
    return name, basis + reason


def _not_growing(seen: Observation, kind: str, solid_mm: float) -> tuple[str, str]:
    by_size = _looked_up(kind, "baseline", seen.size.mean_diameter_mm, solid_mm)
    earlier, change = _earlier_category(seen), seen.change
    if change and change.prior and change.earlier:
        form, then_mm = change.prior.form, change.earlier[-1][1].mean_diameter_mm
        solid_then = form.numbers.get(SOLID_PART.key, solid_mm) if form else solid_mm
        by_size_then = _looked_up(kind, "baseline", then_mm, solid_then)
        earlier = earlier or by_size_then
        if _rank(by_size) > _rank(by_size_then):
            return max(by_size, earlier, key=_rank), ", has crossed a size threshold"
    if kind == "ground glass" or (earlier is None and by_size == "2"):
        return "2", ""
    if earlier is None:
        raise NoCategory("it goes by its earlier category, so compare it with the prior")
    return _stepped_down(seen, earlier), f", was {earlier}"


def _earlier_category(seen: Observation) -> str | None:
    prior = seen.change.prior if seen.change else None
    name = prior.category.removeprefix(_PREFIX) if prior else ""
    return name if name in _RISING and name not in ("0", "1") else None


def _stepped_down(seen: Observation, earlier: str) -> str:
    days = seen.change.earlier[-1][0] if seen.change and seen.change.earlier else None
    least_days, lower = _STEP_DOWN.get(earlier, (0, earlier))
    return lower if (days or 0) >= least_days else earlier


def _looked_up(kind: str, course: str, size_mm: float, solid_mm: float) -> str:
    rows = _TABLE[kind, course]
    return next(name for size, solid, name in rows if size_mm < size and solid_mm < solid)


LUNG_RADS = Guideline(
    "Lung-RADS v2022", _categorise, Category(f"{_PREFIX}1", "no nodule", 0, *_RISING["1"])
)
