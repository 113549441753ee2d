"""The report that a radiologist pastes. It needs no scan and no install."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cached_property

from ..core.comparison import PriorComparison
from ..core.finding import Finding
from ..core.labels import Labels, OrganLabels
from ..core.lesion_types import MALIGNANT_TYPES
from ..core.measurements import Size
from ..core.phase import phase_in_words
from ..followup.categories import category_of
from ..followup.history import targets_of
from ..followup.lesions import TrackedLesion, lesions_in
from ..followup.recist import response_of
from ..organs import organ_named
from ..organs.organ import Organ
from ..organs.reading import Category, NoCategory, whole_mm
from .summary import FindingSummary, axes_in_words, estimate_in_words
from .wording import DISCLAIMER, TITLE, counted, listed, one_line, plural, review_in_words

_MOST_LESION_LINES = 8
"""For all organs together."""
_MOST_NAMED = 6


@dataclass(frozen=True)
class Subject:
    """Whose report it is."""

    patient: str = ""
    date: str = ""
    """The study's, ISO."""

    def heading(self, labels: Labels) -> str:
        """The patient, the date, and the scan's identity, which no other study shares."""
        study = f"CT of {self.date}" if self.date else "CT of unknown date"
        parts = [self.patient or "unnamed patient", f"{study} ({labels.volumes[0].identity.short})"]
        return one_line(", ".join(parts))

    def date_before(self, days: int | None) -> str:
        """Empty if it is not known."""
        with suppress(ValueError, OverflowError):
            return "" if days is None else str(date.fromisoformat(self.date) - timedelta(days))
        return ""


@dataclass(frozen=True, eq=False)
class OrganReport:
    """The part on one organ. It counts only what a reader accepted or drew."""

    case: Labels
    organ: Organ
    subject: Subject
    most_listed: int
    """How many lesions get a line of their own."""

    @property
    def labels(self) -> OrganLabels:
        """The organ's."""
        return self.case.of(self.organ.name)

    @cached_property
    def _all_lesions(self) -> list[TrackedLesion]:
        return lesions_in(self.labels)

    @cached_property
    def lesions(self) -> list[TrackedLesion]:
        """The confirmed ones: targets, then the most worrying, then the largest."""
        confirmed = (
            replace(lesion, findings=findings)
            for lesion in self._all_lesions
            if (findings := tuple(f for f in lesion.findings if f.status != "unreviewed"))
        )
        return sorted(confirmed, key=self._importance, reverse=True)

    @cached_property
    def missing(self) -> list[TrackedLesion]:
        """Those that a reader confirmed in the prior, and that nothing marks here."""
        return [
            lesion
            for lesion in self._all_lesions
            if not lesion.findings and any(e.presence == "confirmed" for e in lesion.earlier)
        ]

    def category(self, lesion: TrackedLesion) -> Category | NoCategory:
        """The highest among its pieces, or why there is none."""
        try:
            found = [category_of(self.organ, self.labels, lesion, f) for f in lesion.findings]
        except NoCategory as reason:
            return reason
        return max(found, key=lambda category: category.rank)

    def category_in_words(self, lesion: TrackedLesion) -> str:
        """With its rule and inputs. Empty if no guideline was chosen."""
        if (guideline := self.organ.reading.guidelines.get(self.labels.indication)) is None:
            return ""
        if isinstance(category := self.category(lesion), NoCategory):
            return f"{guideline.name} gives no category: {category}"
        return f"{category.name} ({guideline.name}: {category.basis})"

    def is_target(self, lesion: TrackedLesion) -> bool:
        """Whether a reader picked the lesion as a RECIST target."""
        return not set(lesion.numbers).isdisjoint(targets_of(self.labels).numbers)

    def _importance(self, lesion: TrackedLesion) -> tuple[bool, bool, int, bool, bool, float]:
        category = self.category(lesion)
        return (
            self.is_target(lesion),
            not all(map(self.organ.reading.is_benign, lesion.findings)),
            category.rank if isinstance(category, Category) else 0,
            lesion.findings[0].type in MALIGNANT_TYPES,
            lesion.change == "new" or lesion.trend(self.organ) == "larger",
            lesion.size.long_axis_mm if lesion.size else 0,
        )

    def lines(self) -> list[str]:
        """The findings, without the impression."""
        labels, shown = self.labels, self.lesions[: self.most_listed]
        is_plain = labels.is_vouched_for and shown
        lines = [] if is_plain else [review_in_words(self.organ.name, labels)]
        if labels.comparison:
            lines.append(self._compared_with(labels.comparison))
        lines += map(self.line, shown)
        if rest := self.lesions[len(shown) :]:
            largest = max(lesion.size.long_axis_mm for lesion in rest if lesion.size)
            lines.append(f"{counted(len(rest), 'more lesion')}, up to {whole_mm(largest)} mm.")
        # What a note says of a model belongs in the appendix.
        models = [model.name for model in labels.detection.models] if labels.detection else []
        notes = labels.detection.notes if labels.detection else ()
        limits = " ".join(note for note in notes if not any(name in note for name in models))
        lines += [self._missing_in_words(), limits and f"Limits: {limits}"]
        return [one_line(line) for line in lines if line]

    def _compared_with(self, comparison: PriorComparison) -> str:
        days = comparison.prior.days_before
        when = [self.subject.date_before(days), f"{counted(days, 'day')} earlier" if days else ""]
        study = ", ".join(filter(None, when)) or "an unknown earlier date"
        sentence = f"Compared with the CT of {study} ({comparison.prior.scan.short})."
        return " ".join([sentence, *comparison.notes])

    def line(self, lesion: TrackedLesion) -> str:
        """One lesion: its place, size, image, look, change and category."""
        finding, size = lesion.findings[0], lesion.size
        assert size is not None
        pieces = f"{len(lesion.findings)} pieces, together " if len(lesion.findings) > 1 else ""
        words = FindingSummary(finding, self.organ)
        where = [words.place, pieces + self.size_in_words(size), self.image(finding)]
        parts = [
            ", ".join(filter(None, where)),
            finding.type,
            words.features or words.enhancement,
            self.change_in_words(lesion),
            self.category_in_words(lesion),
            *(f'note: "{piece.note.strip()}"' for piece in lesion.findings if piece.note.strip()),
        ]
        name = f"Lesion {lesion.name}" + (" (target)" if self.is_target(lesion) else "")
        return one_line(f"{name}: {'; '.join(filter(None, parts))}.")

    def facts(self, finding: Finding) -> dict[str, str]:
        """All that is known of one confirmed finding, by captions."""
        lesion = self._lesion_of[finding.id]
        lines = {
            "Lesion": lesion.name + (" (RECIST target)" if self.is_target(lesion) else ""),
            "Image": self.image(finding),
            **FindingSummary(finding, self.organ).facts,
            "Change": self.change_in_words(lesion),
            "Category": self.category_in_words(lesion),
        }
        return {caption: text for caption, text in lines.items() if text}

    @cached_property
    def _lesion_of(self) -> dict[str, TrackedLesion]:
        return {finding.id: lesion for lesion in self.lesions for finding in lesion.findings}

    def size_in_words(self, size: Size) -> str:
        """Both axes in whole millimetres. A nodule's mean diameter follows, to a tenth."""
        mean = f"mean {size.mean_diameter_mm:g} mm" if self.organ.sized_by_mean_diameter else ""
        remarks = ", ".join(filter(None, [mean, estimate_in_words(size)]))
        return f"{axes_in_words(size)} ({remarks})" if remarks else axes_in_words(size)

    def place(self, finding: Finding) -> str:
        """Its segment, lobe or side."""
        return FindingSummary(finding, self.organ).place

    def image(self, finding: Finding) -> str:
        """Such as "series 4, image 37". Empty unless the scan came from DICOM."""
        numbers = zip(("series", "image"), self.case.series_and_image(finding), strict=True)
        return ", ".join(f"{name} {number}" for name, number in numbers if number is not None)

    def change_in_words(self, lesion: TrackedLesion) -> str:
        """Such as "larger, was 20 x 18 mm, long axis +35%, volume doubling time 70 days"."""
        state, before = self.state(lesion), lesion.prior_size
        if before is None:
            return state
        measure = "volume" if lesion.is_regrouped else "long axis"
        percent = lesion.volume_percent if lesion.is_regrouped else lesion.percent
        remarks = [] if percent is None else [f"{measure} {round(percent):+d}%"]
        if state == "larger" and lesion.doubling_days:
            remarks.append(f"volume doubling time {counted(lesion.doubling_days, 'day')}")
        was = self.size_in_words(before)
        if len(earlier := lesion.prior_findings) > 1:
            was = f"{len(earlier)} pieces, together {was}"
        if any(piece.presence == "unreviewed" for piece in earlier):
            was += ", not reviewed"
        return ", ".join([state, f"was {was}", *remarks])

    def state(self, lesion: TrackedLesion) -> str:
        """A word or two. "New" and "gone" need a finished review of the study that lacks it."""
        comparison = self.labels.comparison
        if lesion.change == "not covered":
            return "not covered by the prior" if lesion.findings else "not covered by this scan"
        if lesion.change == "new":
            return "new" if comparison and comparison.prior.finished else "not marked in the prior"
        if lesion.change == "gone":
            return "gone" if self.labels.is_vouched_for else "not marked yet"
        return lesion.trend(self.organ) or ""

    def _missing_in_words(self) -> str:
        sentences = []
        for state in dict.fromkeys(map(self.state, self.missing)):
            names = [lesion.name for lesion in self.missing if self.state(lesion) == state]
            sentences.append(f"{state.capitalize()}: {_named(names)}.")
        return " ".join(sentences)

    def impression(self) -> str:
        """One sentence."""
        name, sizes = self.organ.name, [lesion.size for lesion in self.lesions if lesion.size]
        if sizes:
            largest = f"{whole_mm(max(size.long_axis_mm for size in sizes))} mm"
            up_to = "up to " if len(sizes) > 1 else ""
            parts = [f"{counted(len(sizes), f'{name} lesion')} of {up_to}{largest}"]
        elif self.labels.is_confirmed_normal:
            parts = [f"No {name} lesion"]
        else:
            parts = [f"No {name} lesion is confirmed so far"]
        if states := Counter(filter(None, map(self.state, [*self.lesions, *self.missing]))):
            parts.append(listed([f"{count} {state}" for state, count in states.items()]))
        if guideline := self.organ.reading.guidelines.get(self.labels.indication):
            parts.append(self._highest_category(guideline.name))
        if not self.labels.is_finished:
            parts.append("the review is NOT FINISHED")
        return "; ".join(filter(None, parts)) + "."

    def _highest_category(self, rule: str) -> str:
        found = [
            (c, lesion)
            for lesion in self.lesions
            if isinstance(c := self.category(lesion), Category)
        ]
        if not found:
            return ""
        highest, lesion = max(found, key=lambda pair: pair[0].rank)
        others = len(self.lesions) - len(found)
        without = f", with {counted(others, 'lesion')} not categorised" if others else ""
        return f"lesion {lesion.name}: {highest.name} ({rule}){without}"


def _named(names: Sequence[str]) -> str:
    if len(names) > _MOST_NAMED:
        return counted(len(names), "lesion")
    return f"{plural('lesion', len(names))} {listed(names)}"


def organ_reports(labels: Labels, subject: Subject) -> list[OrganReport]:
    """One for each organ that was searched or reviewed. They share the report's lines."""
    most = _MOST_LESION_LINES // max(
        1, sum(bool(its.confirmed()) for its in labels.organs.values())
    )
    return [OrganReport(labels, organ_named(name), subject, max(2, most)) for name in labels.organs]


def technique(labels: Labels) -> str:
    """Such as "Phases: arterial and portal." Empty if none is named."""
    volumes = sorted(labels.volumes, key=lambda volume: volume.time_order)
    phases = [phase_in_words(volume.phase, volume.turn) for volume in volumes if volume.phase]
    return f"{plural('Phase', len(phases))}: {listed(phases)}." if phases else ""


def impression(labels: Labels, reports: Sequence[OrganReport]) -> list[str]:
    """A sentence on each organ, and one on the targets."""
    sentences = [report.impression() for report in reports]
    if response := response_of(labels):
        organs = [organ for organ, its in labels.organs.items() if targets_of(its).numbers]
        sentences.append(f"RECIST 1.1, {listed(organs)} targets only: {response.in_words}.")
    return sentences or ["No organ has been reviewed. That does not mean that the scan is normal."]


def report_text(labels: Labels, subject: Subject | None = None) -> str:
    """The report as plain text. A user's words never begin a line of it."""
    subject = subject or Subject()
    reports = organ_reports(labels, subject)
    blocks = [
        [f"{TITLE}: {subject.heading(labels)}", technique(labels)],
        *([report.organ.name.upper(), *report.lines()] for report in reports),
        ["IMPRESSION", *impression(labels, reports)],
        [DISCLAIMER],
    ]
    return "\n\n".join("\n".join(filter(None, block)) for block in blocks) + "\n"
