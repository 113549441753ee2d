"""RECIST 1.1, of the targets in the organs at hand. It is never the patient's overall response."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ..core.comparison import EarlierLesion, Targets
from ..core.errors import InputError
from ..core.labels import Labels, OrganLabels
from ..core.lesion_types import OrganName
from ..core.phase import Phase
from ..organs import organ_named
from .history import lesions_to_keep, targets_of
from .lesions import lesions_in

MOST_TARGETS_IN_AN_ORGAN = 2
_MEASURABLE_MM, _TOO_SMALL_MM = 10, 5

Verdict = Literal[
    "baseline",
    "complete response",
    "partial response",
    "stable disease",
    "progressive disease",
    "not evaluable",
]


@dataclass(frozen=True)
class Response:
    """The verdict, and the sums of the targets' long axes that gave it."""

    verdict: Verdict
    sum_mm: float | None = None
    """None if a target is not measured in this study."""
    baseline_mm: float | None = None
    nadir_mm: float | None = None
    """The smallest sum before this study, the baseline's included."""
    remarks: tuple[str, ...] = ()
    """A new lesion, why it is not evaluable, or what makes a sum less sure."""

    @property
    def in_words(self) -> str:
        """Such as "stable disease (sum 52 mm; baseline 60 mm, -13%; nadir 50 mm, +4%)"."""
        parts = [f"sum {self.sum_mm:g} mm"] if self.sum_mm is not None else []
        for name, earlier_mm in (("baseline", self.baseline_mm), ("nadir", self.nadir_mm)):
            if earlier_mm is not None and self.verdict != "baseline":
                parts.append(f"{name} {earlier_mm:g} mm")
                if earlier_mm and self.sum_mm is not None:
                    parts[-1] += f", {self.sum_mm / earlier_mm - 1:+.1%}"
        return f"{self.verdict} ({'; '.join([*parts, *self.remarks])})"


def verdict_of(sum_mm: float, baseline_mm: float, nadir_mm: float, new_lesion: bool) -> Verdict:
    """The rule, on sums to a tenth of a millimetre."""
    now, baseline, nadir = (round(10 * mm) for mm in (sum_mm, baseline_mm, nadir_mm))
    has_returned = nadir == 0 < now
    if new_lesion or has_returned or (10 * now >= 12 * nadir and now >= nadir + 50):
        return "progressive disease"
    if now == 0:
        return "complete response"
    return "partial response" if 10 * now <= 7 * baseline else "stable disease"


@dataclass(frozen=True)
class _Visit:
    """One organ in one study, be it an earlier one or this."""

    scan: str
    lesions: Sequence[EarlierLesion]
    finished: bool
    phase: Phase | None = None
    slice_mm: float = 0

    def of(self, numbers: Collection[int]) -> list[EarlierLesion]:
        return [lesion for lesion in self.lesions if not set(numbers).isdisjoint(lesion.numbers)]

    def obstacles(self, targets: Collection[int]) -> dict[int, str]:
        """For each target that has no size here, the reason."""
        reasons = {}
        for number in targets:
            pieces = self.of([number])
            presences = {piece.presence for piece in pieces}
            if "not covered" in presences:
                reasons[number] = "lies beyond the scan"
            elif "unreviewed" in presences:
                reasons[number] = "is not accepted yet"
            elif "confirmed" not in presences and not self.finished:
                reasons[number] = "is not marked, and the review is not finished"
            elif len(pieces) > 1 and not set(targets).issuperset(pieces[0].numbers):
                reasons[number] = "merged with a non-target lesion and split again, so pick both"
        return reasons

    def sum_mm(self, numbers: Collection[int]) -> float:
        """Pieces add up, merged targets count once, and one that has gone counts nothing."""
        sizes = (lesion.size for lesion in self.of(numbers) if lesion.size)
        return sum(max(size.long_axis_mm, _TOO_SMALL_MM * size.estimated) for size in sizes)


def with_targets(
    labels: Labels, organ: OrganName, numbers: Collection[int], baseline: str = ""
) -> OrganLabels:
    """The organ's labels with these lesions as its targets, for `OpenCase.edit`.

    `baseline` is the short identity of a study's scan: this one's begins a new line of treatment.
    It is the earliest study unless given.
    """
    targets = Targets(tuple(sorted(set(numbers))), baseline)
    if len(targets.numbers) > MOST_TARGETS_IN_AN_ORGAN:
        raise InputError(f"RECIST allows {MOST_TARGETS_IN_AN_ORGAN} targets in the {organ}.")
    changed = replace(labels.of(organ), targets=targets)
    if obstacle := _unfit(_visits(labels.with_organ(organ, changed), organ), targets.numbers):
        raise InputError(f"That cannot be a target: {obstacle}.")
    return changed


def response_of(labels: Labels) -> Response | None:
    """Of all organs' targets together. None if a reader has picked none."""
    targets = {organ: targets_of(its).numbers for organ, its in labels.organs.items()}
    visits = {organ: _visits(labels, organ) for organ in targets if targets[organ]}
    if not visits:
        return None
    for organ, its in visits.items():
        if obstacle := _unfit(its, targets[organ]):
            return Response("not evaluable", remarks=(f"{organ}: {obstacle}",))
    if len({its[0].scan for its in visits.values()}) > 1:
        return Response("not evaluable", remarks=("the organs' targets have different baselines",))

    for organ, its in visits.items():  # Lesions that had merged by the baseline are one target.
        targets[organ] = tuple({n for lesion in its[0].of(targets[organ]) for n in lesion.numbers})

    def sum_at(scan: str) -> float | None:
        then = {organ: v for organ, its in visits.items() for v in its if v.scan == scan}
        if len(then) < len(visits) or any(v.obstacles(targets[o]) for o, v in then.items()):
            return None
        return round(sum(visit.sum_mm(targets[organ]) for organ, visit in then.items()), 1)

    scans = [visit.scan for visit in next(iter(visits.values()))]
    *earlier, now = map(sum_at, scans)
    doubts = [doubt for organ, its in visits.items() for doubt in _doubts(its, targets[organ])]
    remarks = tuple(dict.fromkeys(doubts))
    if not earlier:
        return Response("baseline", now, now, now, remarks)
    baseline, *_ = sums = [sum_mm for sum_mm in earlier if sum_mm is not None]
    new, unsure = _new_lesions(labels, scans[0])
    gaps, measured_mm = [], 0.0
    for organ, (*_, latest) in visits.items():
        obstacles = latest.obstacles(targets[organ])
        gaps += [f"{organ} lesion {number} {reason}" for number, reason in obstacles.items()]
        # The targets that are measured may show progression by themselves.
        measured_mm += latest.sum_mm(set(targets[organ]) - obstacles.keys())
    verdict = verdict_of(measured_mm, baseline, min(sums), bool(new))
    if verdict != "progressive disease" and (gaps or unsure):
        verdict = "not evaluable"
    return Response(verdict, now, baseline, min(sums), (*new, *unsure, *gaps, *remarks))


def _visits(labels: Labels, organ: OrganName) -> list[_Visit]:
    """From the targets' baseline on. Empty if that is not among the organ's studies."""
    visits = _all_visits(labels, organ)
    scans = [visit.scan for visit in visits]
    baseline = targets_of(labels.of(organ)).baseline or scans[0]
    return visits[scans.index(baseline) :] if baseline in scans else []


def _all_visits(labels: Labels, organ: OrganName) -> list[_Visit]:
    its = labels.of(organ)
    reference = labels.volumes[0]
    lesions, finished = lesions_to_keep(its), its.is_vouched_for
    now = _Visit(reference.identity.short, lesions, finished, slice_mm=reference.slice_mm)
    if (comparison := its.comparison) is None:
        return [now]
    earlier = (
        _Visit(study.scan.short, study.lesions, study.finished, study.phase, study.slice_mm)
        for study in comparison.studies
    )
    return [*earlier, replace(now, phase=comparison.phase, slice_mm=comparison.slice_mm)]


def _unfit(visits: Sequence[_Visit], numbers: Collection[int]) -> str | None:
    """Why the baseline does not allow these targets."""
    if not visits:
        return "the baseline is not among the compared studies"
    baseline = visits[0]
    least_mm = max(_MEASURABLE_MM, 2 * baseline.slice_mm)
    for number in numbers:
        if {lesion.presence for lesion in baseline.of([number])} != {"confirmed"}:
            return f"lesion {number} is not accepted or drawn in the baseline study"
        if (size_mm := baseline.sum_mm([number])) < least_mm:
            return f"lesion {number} measures {size_mm:g} mm at baseline, and needs {least_mm:g}"
    return None


def _doubts(visits: Sequence[_Visit], numbers: Collection[int]) -> list[str]:
    lesions = [lesion for visit in visits for lesion in visit.of(numbers)]
    sizes = [lesion.size for lesion in lesions if lesion.size]
    phases = {visit.phase for visit in visits} - {None}
    doubts = ["a size is estimated from its box"] if any(size.estimated for size in sizes) else []
    if any(not set(numbers).issuperset(lesion.numbers) for lesion in lesions):
        doubts.append("a target has merged with a non-target lesion")
    return doubts + (["the contrast phases differ"] if len(phases) > 1 else [])


def _new_lesions(labels: Labels, baseline_scan: str) -> tuple[list[str], list[str]]:
    """Confirmed lesions since the baseline, and those that its unfinished review may lack."""
    new: list[str] = []
    unsure: list[str] = []
    for organ, its in labels.organs.items():
        studies = its.comparison.studies if its.comparison else ()
        baseline = next((study for study in studies if study.scan.short == baseline_scan), None)
        if baseline is None:
            continue
        is_benign = organ_named(organ).reading.is_benign
        names = ", ".join(
            lesion.name
            for lesion in lesions_in(its)
            if any(f.status != "unreviewed" and not is_benign(f) for f in lesion.findings)
            and not any(earlier.size for earlier in baseline.lesions_of(lesion.numbers))
        )
        if names and baseline.finished:
            new.append(f"new in the {organ}: lesion {names}")
        elif names:
            unsure.append(f"the baseline's unfinished review lacks {organ} lesion {names}")
    return new, unsure
