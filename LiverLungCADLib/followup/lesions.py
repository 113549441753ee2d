"""Lesions under their lasting numbers, worked out from an organ's labels as they are now."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.sparse.csgraph import connected_components

from ..core.comparison import EarlierLesion, PriorComparison
from ..core.cuboid import Cuboid
from ..core.finding import Finding
from ..core.labels import OrganLabels
from ..core.measurements import Size
from ..core.packed_maps import PackedWarp
from ..core.volume import Array
from ..organs.organ import Organ
from ..util.grouping import grouped
from .matching import from_prior, match, to_prior

LinkState = Literal["matched", "new", "gone", "not covered"]
Trend = Literal["larger", "smaller", "stable"]


@dataclass(frozen=True)
class TrackedLesion:
    """One lesion in this study and in the prior. Lesions that merged or split count as one."""

    numbers: tuple[int, ...]
    """Its lasting number within the organ; several if lesions have merged."""
    change: LinkState | None
    """None without a comparison. "not covered": one of the two scans does not reach it."""
    findings: tuple[Finding, ...]
    """In this study, the largest first. Several if it has split, and none if it is not marked."""
    earlier: tuple[EarlierLesion, ...]
    """What the prior's record holds of it, the largest first."""
    place: Cuboid
    """In this study. Without a finding, it is where the lesion should lie."""
    prior_place: Cuboid | None = None
    """The same in the prior's frame."""
    days: int | None = None
    """Since the prior study."""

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
    def is_regrouped(self) -> bool:
        """It has just merged or split, so its volume tells its change better than its axes."""
        return self.change == "matched" and len(self.findings) != len(self.prior_findings)

    @property
    def size(self) -> Size | None:
        """None if it is not marked in this study."""
        return total([finding.size for finding in self.findings])

    @property
    def prior_size(self) -> Size | None:
        """None if it is not marked in the prior."""
        return total([lesion.size for lesion in self.earlier if lesion.size])

    @property
    def percent(self) -> float | None:
        """The change of its long axis."""
        now, before = self.size, self.prior_size
        return _percent(now.long_axis_mm, before.long_axis_mm) if now and before else None

    @property
    def volume_percent(self) -> float | None:
        """The change of its volume."""
        now, before = self.size, self.prior_size
        return _percent(now.volume_ml, before.volume_ml) if now and before else None

    @property
    def doubling_days(self) -> int | None:
        """The time in which its volume doubles. None unless it grew, over a known time."""
        now, before = self.size, self.prior_size
        if not (now and before and self.days and now.volume_ml > before.volume_ml > 0):
            return None
        return round(self.days / math.log2(now.volume_ml / before.volume_ml))

    def trend(self, organ: Organ) -> Trend | None:
        """By the diameter by which the organ's lesions are sized. None unless it is matched."""
        if self.size is None or self.prior_size is None:
            return None
        now, before = (organ.diameter_mm(size) for size in (self.size, self.prior_size))
        if self.is_regrouped and self.prior_size.volume_ml:
            now = before * math.cbrt(self.size.volume_ml / self.prior_size.volume_ml)
        most_mm, least_percent = organ.reading.stable_within
        step = round(abs(now - before), 1)
        if step <= most_mm or round(100 * step - least_percent * before, 3) < 0:
            return "stable"
        return "larger" if now > before else "smaller"


def lesions_in(labels: OrganLabels) -> list[TrackedLesion]:
    """List the lesions of an organ's reported findings and of its prior, by number.

    Without a comparison, or in a patient's first study, finding liver-3 is lesion 3.
    """
    findings, numbers, comparison = labels.reported(), _own_numbers(labels), labels.comparison
    if comparison is None:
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
    earlier = (
        (study.days_before, total([e.size for e in study.lesions_of(lesion.numbers) if e.size]))
        for study in studies
    )
    return [*earlier, (0, lesion.size)]


def total(sizes: Sequence[Size]) -> Size | None:
    """The sum of several pieces. None of none."""
    if not sizes:
        return None
    return Size(
        round(sum(size.long_axis_mm for size in sizes), 1),
        round(sum(size.short_axis_mm for size in sizes), 1),
        round(sum(size.volume_ml for size in sizes), 4),
        any(size.estimated for size in sizes),
        any(size.short_axis_estimated for size in sizes),
        any(size.volume_estimated for size in sizes),
    )


def extent_of(finding: Finding) -> Cuboid:
    """Its outline's box, since its own may be loose."""
    return finding.outline.cuboid if finding.outline else finding.cuboid


def _percent(now: float, before: float) -> float | None:
    return round(100 * (now - before) / before, 1) if before else None


def _own_numbers(labels: OrganLabels) -> dict[str, int]:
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
        lesions.append(TrackedLesion(numbers, change, now, before, place, prior_place, days))
    return lesions


def _carried(cuboids: Sequence[Cuboid], warp: PackedWarp, *, forwards: bool) -> list[Cuboid]:
    """Into the other study. Sizes stay: the warp would swell a box whose lesion has grown."""
    centres = np.reshape([np.add(c.low, c.high) / 2 for c in cuboids], (-1, 3))
    shifts = (from_prior if forwards else to_prior)(warp, centres) - centres
    return [cuboid.moved(shift.round(1)) for cuboid, shift in zip(cuboids, shifts, strict=True)]


def _groups(earlier: Sequence[EarlierLesion], links: Array) -> list[tuple[list[int], list[int]]]:
    """The rows and columns that hang together, by links or by sharing a number."""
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
