"""Lung-RADS v2022 and Fleischner 2017. docs/report.md names the sources."""

from functools import partial
from math import inf

from ..reading import Category, Guideline, NoCategory, Observation, answer_to, whole_mm
from .kind import COURSE, KIND, SHAPE, SOLID_PART

_RISING = ("1", "2", "3", "4A", "4B", "4X")
_JUXTAPLEURAL_BELOW_MM = 10
_LUNG_RADS = {
    # The first row counts under whose mean diameter and solid part the nodule stays.
    ("solid", "baseline"): ((6, inf, "2"), (8, inf, "3"), (15, inf, "4A"), (inf, inf, "4B")),
    ("solid", "new"): ((4, inf, "2"), (6, inf, "3"), (8, inf, "4A"), (inf, inf, "4B")),
    ("solid", "growing"): ((8, inf, "4A"), (inf, inf, "4B")),
    ("part-solid", "baseline"): ((6, inf, "2"), (inf, 6, "3"), (inf, 8, "4A"), (inf, inf, "4B")),
    ("part-solid", "new"): ((6, inf, "3"), (inf, 4, "4A"), (inf, inf, "4B")),
    ("part-solid", "growing"): ((inf, 4, "4A"), (inf, inf, "4B")),
    ("ground glass", "baseline"): ((30, inf, "2"), (inf, inf, "3")),
    ("ground glass", "new"): ((30, inf, "2"), (inf, inf, "3")),
    ("ground glass", "growing"): ((30, inf, "2"),),
    ("ground glass", "not growing"): ((inf, inf, "2"),),
}

_LARGEST_NODULE_MM = 30
_NONE = "no routine follow-up"
_FLEISCHNER = {
    # By kind, and whether there are several. Rows as above, with the rank and the advice.
    ("solid", False): (
        (6, inf, 0, "{small}"),
        (9, inf, 2, "CT at 6 to 12 months, then {consider}CT at 18 to 24 months"),
        (inf, inf, 5, "consider CT at 3 months, PET/CT or tissue sampling"),
    ),
    ("solid", True): (
        (6, inf, 0, "{small}"),
        (inf, inf, 4, "CT at 3 to 6 months, then {consider}CT at 18 to 24 months"),
    ),
    ("ground glass", False): (
        (6, inf, 0, _NONE),
        (inf, inf, 1, "CT at 6 to 12 months; if it persists, every 2 years until 5 years"),
    ),
    ("part-solid", False): (
        (6, inf, 0, _NONE),
        (inf, 6, 3, "CT at 3 to 6 months; if it is unchanged, every year for 5 years"),
        (inf, inf, 5, "CT at 3 to 6 months; if it persists, PET/CT, biopsy or resection"),
    ),
    **dict.fromkeys(
        [("ground glass", True), ("part-solid", True)],
        (
            (6, inf, 3, "CT at 3 to 6 months; if stable, consider CT at 2 and 4 years"),
            (inf, inf, 4, "CT at 3 to 6 months, then as the most suspicious nodule requires"),
        ),
    ),
}


def _lung_rads(seen: Observation) -> Category:
    if (kind := answer_to(KIND, seen.form)) == "calcified":
        return Category("Lung-RADS 1", "benign calcification", 0)
    course, shape = _course(seen), seen.form.answers.get(SHAPE.key, "none")
    size_mm, solid_mm = seen.size.mean_diameter_mm, _solid_mm(seen, kind)
    rows = _LUNG_RADS.get((kind, course), ())
    if shape == "juxtapleural, benign shape" and kind == "solid" and course in ("baseline", "new"):
        rows = ((_JUXTAPLEURAL_BELOW_MM, inf, "2"), *rows)
    name = next((name for size, solid, name in rows if size_mm < size and solid_mm < solid), None)
    if name is None:
        raise NoCategory(f"a {kind} nodule that is {course} goes by its earlier category")
    if shape == "suspicious" and name != "2":
        name = "4X"
    inputs = [*_sizes(kind, size_mm, solid_mm), course, SHAPE.choices.get(shape, "")]
    return Category(f"Lung-RADS {name}", ", ".join(filter(None, inputs)), _RISING.index(name))


def _fleischner(seen: Observation, *, high_risk: bool) -> Category:
    kind, size_mm = answer_to(KIND, seen.form), whole_mm(seen.size.mean_diameter_mm)
    if kind == "calcified" or seen.form.answers.get(SHAPE.key) == "juxtapleural, benign shape":
        raise NoCategory("it is for indeterminate nodules")
    if size_mm > _LARGEST_NODULE_MM:
        raise NoCategory("it is for nodules, and this is a mass")
    if _course(seen) not in ("baseline", "new"):
        raise NoCategory("it is for a nodule that is seen for the first time")
    others = [form.answers.get(KIND.key) for form in seen.others]
    if None in others:
        raise NoCategory("confirm the kind of every nodule first")
    alike = ("solid",) if kind == "solid" else ("part-solid", "ground glass")
    several, solid_mm = any(other in alike for other in others), whole_mm(_solid_mm(seen, kind))
    rank, advice = next(
        (rank, advice)
        for size, solid, rank, advice in _FLEISCHNER[kind, several]
        if size_mm < size and solid_mm < solid
    )
    by_risk = ("optional CT at 12 months", "") if high_risk else (_NONE, "consider ")
    inputs = [*_sizes(kind, size_mm, solid_mm), "multiple" if several else "single"]
    basis = ", ".join([*inputs, "high risk" if high_risk else "low risk"])
    return Category(advice.format(small=by_risk[0], consider=by_risk[1]), basis, rank)


def _course(seen: Observation) -> str:
    if (course := answer_to(COURSE, seen.form)) == "baseline" and seen.has_prior:
        raise NoCategory("its course was confirmed as baseline, but there is a prior study")
    return course


def _solid_mm(seen: Observation, kind: str) -> float:
    if kind != "part-solid":
        return 0
    if not 0 < (solid_mm := seen.form.numbers.get(SOLID_PART.key, 0)) <= seen.size.long_axis_mm:
        raise NoCategory("it needs the size of the solid part, which is at most the nodule's")
    return solid_mm


def _sizes(kind: str, size_mm: float, solid_mm: float) -> list[str]:
    return [
        kind,
        f"mean {size_mm:g} mm",
        *([f"solid part {solid_mm:g} mm"] if kind == "part-solid" else []),
    ]


GUIDELINES = {
    "screening": Guideline("Lung-RADS v2022", _lung_rads),
    "incidental, low risk": Guideline("Fleischner 2017", partial(_fleischner, high_risk=False)),
    "incidental, high risk": Guideline("Fleischner 2017", partial(_fleischner, high_risk=True)),
}
