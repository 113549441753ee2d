"""LI-RADS v2018 for CT, without ancillary features. docs/report.md names the sources."""

from ...core.lesion_types import BENIGN_TYPES, MALIGNANT_TYPES
from ..reading import Category, Concern, FormField, Guideline, NoCategory, Observation
from .form import ARTERIAL, CAPSULE, FILLING, GROWTH, JUDGEMENT, WASHOUT, WATER

_SURVEILLANCE = "Routine surveillance in 6 months is advised"
_DISCUSSION = "Multidisciplinary discussion is advised"
_IN_3_MONTHS = "Repeat or alternative imaging within 3 months is advised"
_RISING = {
    "LR-1": (Concern.BENIGN, _SURVEILLANCE),
    "LR-2": (Concern.BENIGN, _SURVEILLANCE),
    "LR-3": (Concern.FOLLOW_UP, "Repeat or alternative imaging in 3 to 6 months is advised"),
    "LR-TR Nonviable": (Concern.FOLLOW_UP, "Imaging in 3 months is advised"),
    "LR-TR Equivocal": (Concern.FOLLOW_UP, _IN_3_MONTHS),
    "LR-TR Nonevaluable": (Concern.FOLLOW_UP, _IN_3_MONTHS),
    "LR-NC": (Concern.FOLLOW_UP, _IN_3_MONTHS),
    "LR-4": (Concern.WORK_UP, _DISCUSSION),
    **dict.fromkeys(["LR-TR Viable", "LR-M", "LR-5", "LR-TIV"], (Concern.WORK_UP, _DISCUSSION)),
}
_MALIGNANT_RANK = list(_RISING).index("LR-TR Viable")
_JUDGED = {
    "images missing or degraded": "LR-NC",
    "tumour in vein": "LR-TIV",
    "malignant, not typical of HCC": "LR-M",
    "treated, viable": "LR-TR Viable",
    "treated, equivocal": "LR-TR Equivocal",
    "treated, nonviable": "LR-TR Nonviable",
    "treated, not evaluable": "LR-TR Nonevaluable",
}
_JUDGED_BENIGN = {"definitely benign": "LR-1", "probably benign": "LR-2"}
_TABLE = (
    # Hyperenhancement, from this many mm: no further feature, capsule, washout or growth, two.
    ("non-rim", 20, ("LR-4", "LR-5", "LR-5", "LR-5")),
    ("non-rim", 10, ("LR-3", "LR-4", "LR-5", "LR-5")),
    ("non-rim", 0, ("LR-3", "LR-4", "LR-4", "LR-4")),
    ("none", 20, ("LR-3", "LR-4", "LR-4", "LR-4")),
    ("none", 0, ("LR-3", "LR-3", "LR-3", "LR-4")),
)


def _categorise(seen: Observation) -> Category:
    name, basis = _by_the_reader(seen) or _by_features(seen)
    if seen.type == "HCC" and name == "LR-3":
        raise NoCategory("it is typed HCC, which its features do not show")
    # LR-M is no milder than LR-5, so among the malignant categories the larger lesion leads.
    rank = list(_RISING).index(name)
    return Category(
        name, basis, rank if name == "LR-TIV" else min(rank, _MALIGNANT_RANK), *_RISING[name]
    )


def _by_the_reader(seen: Observation) -> tuple[str, str] | None:
    judgement = seen.answer(JUDGEMENT) or ""
    typed, judged = f"typed by the reader: {seen.type}", f"judged by the reader: {judgement}"
    if seen.type in BENIGN_TYPES:
        is_definite = seen.type in ("cyst", "hemangioma") and judgement != "probably benign"
        return "LR-1" if is_definite else "LR-2", typed
    if judgement == "treated":
        raise NoCategory("it is treated, and its response is not judged")
    if judgement in _JUDGED:
        return _JUDGED[judgement], judged
    if seen.type in ("ICC", "metastasis"):
        return "LR-M", typed
    if judgement in _JUDGED_BENIGN and seen.type not in MALIGNANT_TYPES:
        return _JUDGED_BENIGN[judgement], judged
    return None


def _by_features(seen: Observation) -> tuple[str, str]:
    if "arterial" not in seen.phases or not {"portal", "delayed"} & set(seen.phases):
        raise NoCategory("it needs an arterial and a later phase")
    is_open = seen.type not in MALIGNANT_TYPES
    if is_open and seen.answer(WATER) not in (None, "no"):
        raise NoCategory("it has water density, so say whether it is a cyst")
    if (arterial := seen.required(ARTERIAL)) == "rim":
        return "LR-M", "rim enhancement"
    if is_open and seen.answer(FILLING) == "yes":
        raise NoCategory("it fills in, so say whether it is a hemangioma or malignant")
    seen.require_measured()
    # Not rounded: in doubt, LI-RADS takes the lower category.
    size_mm = seen.size.long_axis_mm
    row = next(row for kind, from_mm, row in _TABLE if kind == arterial and size_mm >= from_mm)
    features = [asked for asked in (WASHOUT, CAPSULE, GROWTH) if seen.answer(asked) == "yes"]
    name = row[_column(features)]
    # No measurement suggests a capsule, so a blank one is one that the reader did not see.
    unanswered = [asked for asked in (WASHOUT, GROWTH) if seen.answer(asked) is None]
    if row[_column(features + unanswered)] != name:
        seen.required(unanswered[0])
    inputs = [f"{size_mm:g} mm", ARTERIAL.choices[arterial] or "no arterial hyperenhancement"]
    inputs += [asked.choices["yes"] for asked in features]
    return name, ", ".join(inputs + ([] if seen.answer(CAPSULE) else ["no capsule recorded"]))


def _column(features: list[FormField]) -> int:
    if len(features) > 1:
        return 3
    return 1 if features == [CAPSULE] else 2 * len(features)


LI_RADS = Guideline(
    "LI-RADS v2018", _categorise, Category("", "no observation", 0, Concern.BENIGN, _SURVEILLANCE)
)
