"""Lesions under their lasting numbers, worked out from an organ's labels as they are now."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ..core.comparison import EarlierLesion, PriorComparison
from ..core.cuboid import Cuboid
from ..core.finding import Finding
from ..core.labels import OrganLabels
from ..core.lesion_types import BENIGN_TYPES
from ..core.measurements import Size
from ..core.packed_maps import PackedWarp
from ..core.volume import Array
from ..organs.organ import Organ
from ..util.grouping import grouped
from .matching import from_prior, match, to_prior
from .sizes import (
    are_measured_alike,
    comparable_sizes,
    comparable_volumes,
    have_like_volumes,
    size_of,
)

LinkState = Literal["matched", "new", "gone", "not covered"]
Trend = Literal["larger", "smaller", "stable"]
_BENIGN_GAIN_MM, _BENIGN_GAIN = 1.5, 0.1


@dataclass(frozen=True)
class TrackedLesion:
    """One lesion in this study and in the prior. Lesions that merged or split count as one."""

    numbers: tuple[int, ...]
    """Its lasting number within the organ; several if lesions have merged."""
    change: LinkState | None
    """None without a comparison. "not covered": one of the two scans does not reach it."""
    findings: tuple[Finding, ...]
    """In this study, the largest first. Several if it has split, and none if it is not marked.
    A confirmed one has the type and place of the prior, until a reader gives it its own."""
    earlier: tuple[EarlierLesion, ...]
    """What the prior's record holds of it, the largest first."""
    place: Cuboid
    """In this study. Without a finding, it is where the lesion should lie."""
    prior_place: Cuboid | None = None
    """The same in the prior's frame."""
    days: int | None = None
    """Since the prior study."""
    is_said_gone: bool = False
    """A reader has looked at its place in this study, and found nothing."""

    @property
    def name(self) -> str:
        """Such as "3", or "1+4" for two that merged."""
        return "+".join(map(str, self.numbers))

    @property
    def prior_findings(self) -> list[EarlierLesion]:
        """Those of `earlier` that were marked in the prior."""
        return [lesion for lesion in self.earlier if lesion.size]

    @property
    def is_long_gone(self) -> bool:
        """The prior no longer showed it either. It keeps its number, in case it comes back."""
        return not self.findings and all(lesion.presence == "gone" for lesion in self.earlier)

    @property
    def awaits_verdict(self) -> bool:
        """A reader confirmed it once, and has neither marked it here nor said that it has gone."""
        was_there = any(lesion.presence not in ("gone", "unreviewed") for lesion in self.earlier)
        return self.change == "gone" and was_there and not self.is_said_gone

    @property
    def is_measured_alike(self) -> bool:
        """If not, its change goes by its boxes, and is only an estimate."""
        return are_measured_alike(self.findings, self.earlier)

    @property
    def comparable_sizes(self) -> tuple[Size, Size] | None:
        """Now and in the prior, by one method. None unless it is matched."""
        now, before = comparable_sizes(self.findings, self.earlier)
        return (now, before) if now and before else None

    @property
    def is_regrouped(self) -> bool:
        """It has just merged or split, so its volume tells its change better than its axes."""
        return self.change == "matched" and len(self.findings) != len(self.prior_findings)

    @property
    def size(self) -> Size | None:
        """None if it is not marked in this study."""
        return size_of(self.findings)

    @property
    def prior_size(self) -> Size | None:
        """None if it is not marked in the prior."""
        return size_of(self.earlier)

    @property
    def percent(self) -> float | None:
        """The change of its long axis."""
        sizes = self.comparable_sizes
        return _percent(*(size.long_axis_mm for size in sizes)) if sizes else None

    @property
    def volume_percent(self) -> float | None:
        """The change of its volume."""
        return _percent(*comparable_volumes(self.findings, self.earlier)) if self.findings else None

    @property
    def doubling_days(self) -> int | None:
        """The time in which its volume doubles. None unless it grew, by one method of measuring."""
        now, before = comparable_volumes(self.findings, self.earlier)
        if not (self.days and now > before > 0 and have_like_volumes(self.findings, self.earlier)):
            return None
        return round(self.days / math.log2(now / before))

    def trend(self, organ: Organ) -> Trend | None:
        """By the diameter by which the organ's lesions are sized. None unless it is matched."""
        if (sizes := self.comparable_sizes) is None:
            return None
        now, before = map(organ.diameter_mm, sizes)
        if self.is_regrouped and self.volume_percent is not None:
            now = before * math.cbrt(1 + self.volume_percent / 100)
        most_mm, least_percent = organ.reading.stable_within
        step = round(abs(now - before), 1)
        if step <= most_mm or round(100 * step - least_percent * before, 3) < 0:
            return "stable"
        return "larger" if now > before else "smaller"


def lesions_in(labels: OrganLabels) -> list[TrackedLesion]:
    """List the lesions of an organ's reported findings and of its prior, by number.

    In a patient's first study the confirmed ones are numbered from 1, and proposals follow.
    """
    findings, numbers, comparison = labels.reported(), id_numbers(labels), labels.comparison
    if comparison is None:
        if not labels.numbered_by_id:
            findings.sort(key=lambda f: (f.status == "unreviewed", numbers[f.id]))
            numbers = {finding.id: number for number, finding in enumerate(findings, 1)}
        lesions = [TrackedLesion((numbers[f.id],), None, (f,), (), f.cuboid) for f in findings]
    else:
        lesions = _compared(findings, comparison, _numbers_if_new(numbers, comparison))
    return sorted(lesions, key=lambda lesion: lesion.numbers)


def changes_in(labels: OrganLabels) -> list[TrackedLesion]:
    """The lesions of this study and of its prior."""
    return [lesion for lesion in lesions_in(labels) if not lesion.is_long_gone]


def sizes_over_time(
    labels: OrganLabels, lesion: TrackedLesion
) -> list[tuple[int | None, Size | None]]:
    """For each study, this one last: its days before this one, and the lesion's size there."""
    studies = labels.comparison.studies if labels.comparison else ()
    earlier = ((study.days_before, size_of(study.lesions_of(lesion.numbers))) for study in studies)
    return [*earlier, (0, lesion.size)]


def extent_of(finding: Finding) -> Cuboid:
    """Its outline's box, since its own may be loose."""
    return finding.outline.cuboid if finding.outline else finding.cuboid


def _percent(now: float, before: float) -> float | None:
    return round(100 * (now - before) / before, 1) if before else None


def id_numbers(labels: OrganLabels) -> dict[str, int]:
    """The number in each id. A finding with an id of another form gets a free one."""
    numbers: dict[str, int] = {}
    taken = {0}
    for finding in labels.findings:
        digits = finding.id.rpartition("-")[2]
        number = int(digits) if digits.isdecimal() and len(digits) < 10 else 0
        numbers[finding.id] = max(*taken, labels.last_number) + 1 if number in taken else number
        taken.add(numbers[finding.id])
    return numbers


def _numbers_if_new(own: dict[str, int], comparison: PriorComparison) -> dict[str, int]:
    """They do not depend on other findings, so that no edit renumbers a lesion."""
    highest = comparison.prior.highest_number
    given = {key: number for key, number in comparison.new_numbers.items() if number > highest}
    beyond = max([highest, *given.values()])
    return {key: given.get(key, beyond + number) for key, number in own.items()}


def _compared(
    findings: Sequence[Finding], comparison: PriorComparison, new_numbers: dict[str, int]
) -> list[TrackedLesion]:
    earlier, warp = comparison.prior.lesions, comparison.warp
    extents = [extent_of(finding) for finding in findings]
    places = _carried([lesion.cuboid for lesion in earlier], warp, forwards=True)
    prior_places = _carried(extents, warp, forwards=False)
    fixed = {
        column: [row for row, lesion in enumerate(earlier) if set(lesion.numbers) & set(numbers)]
        for column, finding in enumerate(findings)
        if (numbers := comparison.corrections.get(finding.id)) is not None
    }
    lesions = []
    for rows, columns in _groups(earlier, match(places, extents, fixed)):
        rows.sort(key=lambda row: (not earlier[row].size, -earlier[row].cuboid.volume_mm3))
        columns.sort(key=lambda column: -findings[column].size.long_axis_mm)
        before, now = tuple(earlier[row] for row in rows), tuple(findings[c] for c in columns)
        numbers = tuple(sorted({number for lesion in before for number in lesion.numbers}))
        place = extents[columns[0]] if now else places[rows[0]]
        prior_place = before[0].cuboid if before else prior_places[columns[0]]
        change: LinkState
        if not now:
            change = "gone" if comparison.covered.contains(place.centre) else "not covered"
        elif before and before[0].size:
            change = "matched"
        else:
            change = (
                "new" if comparison.prior.covered.contains(prior_place.centre) else "not covered"
            )
        numbers, days = numbers or (new_numbers[now[0].id],), comparison.prior.days_before
        now = tuple(_inheriting(finding, before) for finding in now)
        gone = not now and set(numbers) <= set(comparison.gone)
        lesions.append(TrackedLesion(numbers, change, now, before, place, prior_place, days, gone))
    return lesions


def _inheriting(finding: Finding, earlier: Sequence[EarlierLesion]) -> Finding:
    """Lesions of different types that merged hand on no type, and growth ends a benign one."""
    if finding.status == "unreviewed" or not earlier:
        return finding
    kind = earlier[0].type if len({lesion.type for lesion in earlier}) == 1 else None
    now, before = comparable_sizes([finding], earlier)
    if kind in BENIGN_TYPES and now and before:
        gain_mm = now.long_axis_mm - before.long_axis_mm
        kind = kind if gain_mm <= max(_BENIGN_GAIN_MM, _BENIGN_GAIN * before.long_axis_mm) else None
    return replace(
        finding,
        type=finding.type or kind,
        chosen_segments=finding.chosen_segments or earlier[0].segments,
        lobe=finding.lobe or earlier[0].lobe,
    )


def _carried(cuboids: Sequence[Cuboid], warp: PackedWarp, *, forwards: bool) -> list[Cuboid]:
    """Into the other study. Sizes stay: the warp would swell a box whose lesion has grown."""
    centres = np.reshape([np.add(c.low, c.high) / 2 for c in cuboids], (-1, 3))
    shifts = (from_prior if forwards else to_prior)(warp, centres) - centres
    return [cuboid.moved(shift.round(1)) for cuboid, shift in zip(cuboids, shifts, strict=True)]


def _groups(earlier: Sequence[EarlierLesion], links: Array) -> list[tuple[list[int], list[int]]]:
    """The rows and columns that hang together, by links or by sharing a number."""
    from scipy.sparse.csgraph import connected_components  # Slow to import.

    rows, count = len(earlier), sum(links.shape)
    joined = np.zeros((count, count), bool)
    joined[:rows, rows:] = links
    first_with: dict[int, int] = {}
    for row, lesion in enumerate(earlier):
        joined[row, [first_with.setdefault(number, row) for number in lesion.numbers]] = True
    group_of = connected_components(joined, directed=False)[1]
    return [
        ([n for n in members if n < rows], [n - rows for n in members if n >= rows])
        for members in grouped(range(count), lambda member: group_of[member]).values()
    ]
