"""RECIST 1.1 and mRECIST, of the organs at hand. It is never the patient's overall response."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ..core.comparison import EarlierLesion, Targets
from ..core.errors import InputError
from ..core.labels import Labels, OrganLabels
from ..core.lesion_types import OrganName
from ..organs import organ_named
from ..organs.organ import Organ
from .history import targeting, targets_of
from .non_targets import TOO_SMALL_MM, OtherLesions, has_progressed
from .sizes import are_measured_alike, comparable_size
from .visits import Visit, visits_of

MOST_TARGETS_IN_AN_ORGAN = 2
_MEASURABLE_MM = 10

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
            is_repeated = name == "nadir" and earlier_mm == self.baseline_mm
            if earlier_mm is not None and self.verdict != "baseline" and not is_repeated:
                parts.append(f"{name} {earlier_mm:g} mm")
                if earlier_mm and self.sum_mm is not None:
                    parts[-1] += f", {self.sum_mm / earlier_mm - 1:+.1%}"
        return f"{self.verdict} ({'; '.join([*parts, *self.remarks])})"


def verdict_of(sum_mm: float, baseline_mm: float, nadir_mm: float, new_lesion: bool) -> Verdict:
    """The rule for one study's targets, on sums to a tenth of a millimetre."""
    if new_lesion or has_progressed(sum_mm, nadir_mm):
        return "progressive disease"
    now, baseline = round(10 * sum_mm), round(10 * baseline_mm)
    if now == 0:
        return "complete response"
    return "partial response" if 10 * now <= 7 * baseline else "stable disease"


@dataclass(frozen=True)
class _Course:
    """One organ from the baseline on, or from when it was first read."""

    organ: Organ
    visits: list[Visit]
    targets: tuple[int, ...]
    viable_only: bool = False
    """For mRECIST, which measures only what still enhances."""

    def up_to(self, scan: str) -> list[Visit]:
        scans = [visit.scan for visit in self.visits]
        return self.visits[: scans.index(scan) + 1] if scan in scans else []

    def gaps(self, visit: Visit) -> dict[int, str]:
        gaps = visit.obstacles(self.targets)
        for lesion in visit.of(self.targets):
            if lesion.size and self._length_mm(lesion) is None:
                reason = "is treated, and its viable part has no calliper"
                gaps = dict.fromkeys(lesion.numbers, reason) | gaps
        return gaps

    def sum_mm(self, visit: Visit, numbers: Collection[int]) -> float:
        """Pieces add up, merged targets count once, and one that has gone counts nothing."""
        return sum(self._length_mm(lesion) or 0 for lesion in visit.of(numbers))

    def treated(self, visit: Visit) -> list[EarlierLesion]:
        return list(filter(self.organ.reading.is_treated, visit.of(self.targets)))

    def unfit(self) -> str | None:
        """Why the baseline does not allow the targets."""
        if not self.visits:
            return "the baseline is not among the compared studies"
        baseline, reading = self.visits[0], self.organ.reading
        least_mm = max(_MEASURABLE_MM, 2 * baseline.slice_mm)
        for number in self.targets:
            pieces = baseline.of([number])
            if {piece.presence for piece in pieces} != {"confirmed"}:
                return f"lesion {number} is not accepted or drawn in the baseline study"
            marked = [its for visit in self.visits for its in visit.of([number]) if its.size]
            if reading.is_benign(marked[-1]):
                return f"lesion {number} is benign"
            if any(reading.is_treated(piece) and not reading.is_viable(piece) for piece in pieces):
                return f"lesion {number} was treated before the baseline, and is not called viable"
            if (size_mm := sum(its.size.long_axis_mm for its in pieces if its.size)) < least_mm:
                return (
                    f"lesion {number} measures {size_mm:g} mm at baseline, and needs {least_mm:g}"
                )
        return None

    def doubts(self) -> list[str]:
        lesions = [lesion for visit in self.visits for lesion in visit.of(self.targets)]
        phases = {visit.phase for visit in self.visits if self.targets} - {None}
        is_estimated = any(its.size and its.size.estimated for its in lesions)
        doubts = []
        if not all(map(self._is_measured_alike, lesions)):
            doubts.append("a target was measured in different ways, and goes by its boxes")
        elif is_estimated:
            doubts.append("a size is estimated from its box")
        if any(not set(self.targets).issuperset(lesion.numbers) for lesion in lesions):
            doubts.append("a target has merged with a non-target lesion")
        return doubts + (["the contrast phases differ"] if len(phases) > 1 else [])

    def _is_measured_alike(self, lesion: EarlierLesion) -> bool:
        return are_measured_alike(*(visit.of(lesion.numbers) for visit in self.visits))

    def _length_mm(self, lesion: EarlierLesion) -> float | None:
        if self.viable_only and self.organ.reading.is_viable(lesion) is False:
            return 0
        if self.viable_only and (lesion.viable_mm or self.organ.reading.is_treated(lesion)):
            return lesion.viable_mm
        size = comparable_size(lesion, by_box=not self._is_measured_alike(lesion))
        return max(size.long_axis_mm, TOO_SMALL_MM if size.estimated else 0) if size else None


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
    if obstacle := _course_of(labels, organ, targets).unfit():
        raise InputError(f"That cannot be a target: {obstacle}.")
    return targeting(labels.of(organ), targets)


def response_of(labels: Labels) -> Response | None:
    """By RECIST 1.1, of all organs' lesions together. None if a reader has picked no target."""
    return _response(labels, viable_only=False)


def viable_response_of(labels: Labels) -> Response | None:
    """By mRECIST. None unless a target was treated, or has a calliper on its viable part."""
    for organ, its in labels.organs.items():
        if not (targets := targets_of(its)).numbers:
            continue
        course = _course_of(labels, organ, targets)
        for visit in course.visits:
            if course.treated(visit) or any(its.viable_mm for its in visit.of(course.targets)):
                return _response(labels, viable_only=True)
    return None


def _course_of(labels: Labels, organ: OrganName, targets: Targets) -> _Course:
    """It has no visits if the targets' baseline is not among the organ's studies."""
    visits = visits_of(labels, organ)
    scans = [visit.scan for visit in visits]
    baseline = targets.baseline or scans[0]
    visits = visits[scans.index(baseline) :] if baseline in scans else []
    return _Course(organ_named(organ), visits, targets.numbers)


def _response(labels: Labels, *, viable_only: bool) -> Response | None:
    picked = {organ: targets_of(its) for organ, its in labels.organs.items()}
    courses = [_course_of(labels, organ, its) for organ, its in picked.items() if its.numbers]
    if not courses:
        return None
    for course in courses:
        if obstacle := course.unfit():
            return Response("not evaluable", remarks=(f"{course.organ.name}: {obstacle}",))
    if len({course.visits[0].scan for course in courses}) > 1:
        return Response("not evaluable", remarks=("the organs' targets have different baselines",))
    scans = [visit.scan for visit in courses[0].visits]
    for place, course in enumerate(courses):  # What had merged by the baseline is one target.
        targets = tuple({n for its in course.visits[0].of(course.targets) for n in its.numbers})
        courses[place] = replace(course, targets=targets, viable_only=viable_only)
    for organ in (organ for organ, its in picked.items() if not its.numbers):
        visits = [visit for visit in visits_of(labels, organ) if visit.scan in scans]
        courses.append(_Course(organ_named(organ), visits, ()))
    sum_mm, gaps = _sum_at(courses, scans[0])
    if gaps:
        return Response("not evaluable", remarks=tuple(gaps))
    responses = [Response("baseline", sum_mm, sum_mm, sum_mm)]
    for scan in scans[1:]:
        responses.append(_response_at(courses, scans[0], scan, responses))
    doubts = dict.fromkeys(doubt for course in courses for doubt in course.doubts())
    return replace(responses[-1], remarks=(*responses[-1].remarks, *doubts))


def _sum_at(courses: Sequence[_Course], scan: str) -> tuple[float, list[str]]:
    """The sum of the targets that are measured in a study, and why the others are not."""
    sum_mm, gaps = 0.0, []
    for course in (course for course in courses if course.targets):
        if not (visits := course.up_to(scan)):
            gaps.append(f"the {course.organ.name} was not read")
            continue
        missing = course.gaps(visits[-1])
        gaps += [f"{course.organ.name} lesion {n} {reason}" for n, reason in missing.items()]
        sum_mm += course.sum_mm(visits[-1], set(course.targets) - missing.keys())
    return round(sum_mm, 1), gaps


def _response_at(
    courses: Sequence[_Course], baseline: str, scan: str, before: Sequence[Response]
) -> Response:
    """`before` are the responses of the earlier studies, from the baseline on."""
    verdicts = [response.verdict for response in before]
    baseline_mm, *_ = sums = [its.sum_mm for its in before if its.sum_mm is not None]
    was_complete = "complete response" in verdicts
    others, treated = OtherLesions(), False
    for course in courses:
        if visits := course.up_to(scan):
            others.add(
                course.organ,
                visits,
                course.targets,
                has_baseline=visits[0].scan == baseline,
                after_complete_response=was_complete,
            )
            treated |= not course.viable_only and bool(course.treated(visits[-1]))
    sum_mm, gaps = _sum_at(courses, scan)
    if was_complete and sum_mm:
        others.progression.append("a target is back after a complete response")
    if treated:
        others.remarks.append("a target was treated locally, and its size includes that zone")
    # The targets that are measured may show progression by themselves.
    verdict = verdict_of(sum_mm, baseline_mm, min(sums), bool(others.progression))
    if verdict == "progressive disease":
        verdict = "not evaluable" if treated and not others.progression else verdict
    elif gaps or others.questions:
        verdict = "not evaluable"
    elif verdict == "complete response" and others.persist:
        verdict = "partial response"
        others.remarks.append("the targets have gone, but not every non-target")
    elif verdict == "stable disease" and _still_responds(verdicts):
        verdict = "partial response"
        others.remarks.append("an earlier partial response stands until progression")
    if "progressive disease" in verdicts and verdict != "progressive disease":
        others.remarks.append("an earlier study showed progressive disease")
    remarks = (*others.progression, *others.questions, *gaps, *others.remarks)
    return Response(verdict, None if gaps else sum_mm, baseline_mm, min(sums), remarks)


def _still_responds(verdicts: Sequence[Verdict]) -> bool:
    deciding = [its for its in verdicts if its in ("partial response", "progressive disease")]
    return deciding[-1:] == ["partial response"]
