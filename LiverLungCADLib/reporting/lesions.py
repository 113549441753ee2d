"""A lesion as a report has it: its category, how worrying it is, and its line."""

from dataclasses import dataclass, replace
from functools import cached_property

from ..core.finding import Finding
from ..core.labels import OrganLabels
from ..core.measurements import Size
from ..followup.categories import categories_of, guideline_of
from ..followup.history import targets_of
from ..followup.lesions import TrackedLesion, lesions_in
from ..organs.organ import Organ
from ..organs.reading import Category, Concern, NoCategory, whole_mm
from .summary import axes_in_words, estimate_in_words
from .wording import counted

_GROWTH_OF_VOLUME_PERCENT = 25
"""Less may be an error of measuring, and gets no doubling time."""


@dataclass(frozen=True, eq=False)
class ReadLesions:
    """One organ's lesions. It counts only what a reader accepted or drew."""

    labels: OrganLabels
    organ: Organ

    @cached_property
    def _all(self) -> list[TrackedLesion]:
        return lesions_in(self.labels)

    @cached_property
    def _categories(self) -> dict[str, Category | NoCategory]:
        return categories_of(self.organ, self.labels, self._all)

    @cached_property
    def _targets(self) -> set[int]:
        return set(targets_of(self.labels).numbers)

    @cached_property
    def confirmed(self) -> list[TrackedLesion]:
        """The most worrying first."""
        confirmed = (
            replace(lesion, findings=findings)
            for lesion in self._all
            if (findings := tuple(f for f in lesion.findings if f.status != "unreviewed"))
        )
        return sorted(confirmed, key=self._worry, reverse=True)

    @cached_property
    def missing(self) -> list[TrackedLesion]:
        """Those that a reader confirmed earlier, and that nothing marks here."""
        return [
            lesion
            for lesion in self._all
            if not lesion.findings
            and (lesion.awaits_verdict or any(e.presence == "confirmed" for e in lesion.earlier))
        ]

    def category(self, lesion: TrackedLesion) -> Category | NoCategory | None:
        """The highest among its pieces, or why there is none. None without a guideline."""
        found = [self._categories.get(finding.id) for finding in lesion.findings]
        known = [category for category in found if isinstance(category, Category)]
        if len(known) < len(found):
            return next(reason for reason in found if not isinstance(reason, Category))
        return max(known, key=lambda category: category.rank)

    def concern(self, lesion: TrackedLesion) -> Concern:
        """That of its category, or else by what the reader said of it and by its change."""
        reading = self.organ.reading
        if isinstance(category := self.category(lesion), Category):
            return category.concern
        if all(map(reading.is_benign, lesion.findings)):
            return Concern.BENIGN
        if any(map(reading.is_alarming, lesion.findings)) or self.state(lesion) == "larger":
            return Concern.WORK_UP
        return Concern.FOLLOW_UP if lesion.change == "new" else Concern.LOW

    def _worry(self, lesion: TrackedLesion) -> tuple[Concern, int, float]:
        category = self.category(lesion)
        rank = category.rank if isinstance(category, Category) else -1
        return self.concern(lesion), rank, self.diameter_mm(lesion)

    def diameter_mm(self, lesion: TrackedLesion) -> float:
        """The one by which the organ's lesions are sized."""
        return self.organ.diameter_mm(lesion.size) if lesion.size else 0

    def is_target(self, lesion: TrackedLesion) -> bool:
        """Whether a reader picked the lesion as a RECIST target."""
        return not self._targets.isdisjoint(lesion.numbers)

    def of_finding(self, finding: Finding) -> TrackedLesion:
        """The lesion of a confirmed finding."""
        return next(its for its in self.confirmed if any(f.id == finding.id for f in its.findings))

    def state(self, lesion: TrackedLesion) -> str:
        """A word or two. "New" needs a finished review of the prior, and "gone" a verdict."""
        comparison = self.labels.comparison
        if lesion.change == "not covered":
            return "not covered by the prior" if lesion.findings else "not covered by this scan"
        if lesion.change == "new":
            was_missed = any(earlier.presence == "not marked" for earlier in lesion.earlier)
            is_sure = comparison and comparison.prior.finished and not was_missed
            return "new" if is_sure else "not marked in the prior"
        if lesion.change == "gone":
            return "not yet accounted for" if lesion.awaits_verdict else "gone"
        trend = lesion.trend(self.organ) or ""
        is_growing = trend == "stable" and any(map(self.organ.reading.is_growing, lesion.findings))
        return "growing" if is_growing else trend

    def doubling_days(self, lesion: TrackedLesion) -> int | None:
        """None unless it has grown. A nodule's volume shows that before its diameter does."""
        by_volume = (lesion.volume_percent or 0) >= _GROWTH_OF_VOLUME_PERCENT
        has_grown = self.state(lesion) == "larger" or (
            self.organ.sized_by_mean_diameter and by_volume
        )
        return lesion.doubling_days if has_grown else None

    def category_in_words(self, lesion: TrackedLesion, *, with_basis: bool = False) -> str:
        """Such as "LR-5", or why there is none. Empty if no guideline was chosen."""
        category, guideline = self.category(lesion), guideline_of(self.organ, self.labels)
        if category is None or guideline is None:
            return ""
        if isinstance(category, NoCategory):
            return f"no category, as {category}"
        if with_basis:
            rule = f"{guideline.name}: " if category.is_by_rule else ""
            return f"{category.name or category.advice} ({rule}{category.basis})"
        was = lesion.earlier[0].category if lesion.earlier else ""
        return category.name + (f", was {was}" if category.name and was else "")

    def size_in_words(self, size: Size) -> str:
        """Both axes in whole millimetres. A nodule's mean diameter follows, to a tenth."""
        mean = f"mean {size.mean_diameter_mm:g} mm" if self.organ.sized_by_mean_diameter else ""
        remarks = ", ".join(filter(None, [mean, estimate_in_words(size)]))
        return f"{axes_in_words(size)} ({remarks})" if remarks else axes_in_words(size)

    def change_in_words(self, lesion: TrackedLesion) -> str:
        """Such as "larger, was 20 x 18 mm, long axis +35%, volume doubling time 70 days"."""
        state, before = self.state(lesion), lesion.prior_size
        if before is None:
            return state
        measure = "volume" if lesion.is_regrouped else "long axis"
        percent = lesion.volume_percent if lesion.is_regrouped else lesion.percent
        remarks = [] if percent is None else [f"{measure} {round(percent):+d}%"]
        if remarks and not lesion.is_measured_alike:
            remarks[0] += " (estimated from the box, as the two were measured in different ways)"
        if days := self.doubling_days(lesion):
            remarks.append(f"volume doubling time {counted(days, 'day')}")
        was = self.size_in_words(before)
        if len(earlier := lesion.prior_findings) > 1:
            was = f"{len(earlier)} pieces, together {was}"
        if any(piece.presence == "unreviewed" for piece in earlier):
            was += ", not reviewed"
        return ", ".join([state, f"was {was}", *remarks])

    def viable_in_words(self, lesion: TrackedLesion) -> str:
        """Such as "viable part 22 mm". Empty without a calliper on it."""
        viable_mm = sum(finding.viable_mm or 0 for finding in lesion.findings)
        return f"viable part {whole_mm(viable_mm)} mm" if viable_mm else ""
