"""The report that a radiologist pastes. It needs no scan and no install."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cached_property

from ..core.comparison import PriorComparison
from ..core.finding import Finding
from ..core.labels import Dictation, Labels, OrganLabels
from ..core.lesion_types import OrganName
from ..core.phase import phase_in_words
from ..followup.categories import indication_of
from ..followup.lesions import TrackedLesion
from ..followup.recist import response_of, viable_response_of
from ..organs import organ_named
from ..organs.organ import Organ
from ..organs.reading import whole_mm
from ..util.grouping import grouped
from .impression import Impression
from .lesions import ReadLesions
from .summary import FindingSummary
from .wording import (
    DISCLAIMER,
    TITLE,
    counted,
    listed,
    named_lesions,
    one_line,
    plural,
    review_in_words,
)

_MOST_LESION_LINES = 8
"""For all organs together."""
OUTDATED = "[The findings have changed since the reader wrote this.]"


@dataclass(frozen=True)
class Subject:
    """Whose report it is."""

    patient: str = ""
    date: str = ""
    """The study's, ISO."""

    @property
    def heading(self) -> str:
        """The patient and the date."""
        study = f"CT of {self.date}" if self.date else "CT of unknown date"
        return one_line(f"{self.patient or 'unnamed patient'}, {study}")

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
    def read(self) -> ReadLesions:
        """Its lesions, with their categories and changes."""
        return ReadLesions(self.labels, self.organ)

    @cached_property
    def lesions(self) -> list[TrackedLesion]:
        """The confirmed ones: the leading one, the targets, and then the most worrying."""
        leading = Impression(self.read).leading
        return sorted(
            self.read.confirmed, key=lambda its: (its is not leading, not self.read.is_target(its))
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
        for state, members in grouped(self.read.missing, self.read.state).items():
            lines.append(f"{state.capitalize()}: {named_lesions([its.name for its in members])}.")
        general, _ = self.readers_words
        lines.append(general and f"General findings: {general}")
        # What a note says of a model belongs in the appendix.
        models = [model.name for model in labels.detection.models] if labels.detection else []
        notes = labels.detection.notes if labels.detection else ()
        limits = " ".join(note for note in notes if not any(name in note for name in models))
        return [one_line(line) for line in (*lines, limits and f"Limits: {limits}") if line]

    def _compared_with(self, comparison: PriorComparison) -> str:
        days = comparison.prior.days_before
        when = [self.subject.date_before(days), f"{counted(days, 'day')} earlier" if days else ""]
        study = ", ".join(filter(None, when)) or "an unknown earlier date"
        return " ".join([f"Compared with the CT of {study}.", *comparison.notes])

    def name(self, lesion: TrackedLesion) -> str:
        """Such as "3 (target)"."""
        return lesion.name + (" (target)" if self.read.is_target(lesion) else "")

    def line(self, lesion: TrackedLesion) -> str:
        """One lesion: its place, size, image, look, change and category."""
        finding, size, read = lesion.findings[0], lesion.size, self.read
        assert size is not None
        pieces = f"{len(lesion.findings)} pieces, together " if len(lesion.findings) > 1 else ""
        words = FindingSummary(finding, self.organ)
        where = [self.place(finding), pieces + read.size_in_words(size), self.image(finding)]
        parts = [
            ", ".join(filter(None, where)),
            finding.type,
            words.confirmed_features or words.enhancement,
            read.viable_in_words(lesion),
            read.change_in_words(lesion),
            finding.progression and f"{finding.progression} for progression",
            read.category_in_words(lesion),
            *(f'note: "{piece.note.strip()}"' for piece in lesion.findings if piece.note.strip()),
        ]
        return one_line(f"Lesion {self.name(lesion)}: {'; '.join(filter(None, parts))}.")

    def facts(self, finding: Finding) -> dict[str, str]:
        """All that is known of one confirmed finding, by captions."""
        lesion = self.read.of_finding(finding)
        lines = {
            "Lesion": self.name(lesion),
            "Image": self.image(finding),
            **FindingSummary(finding, self.organ).facts,
            "Change": self.read.change_in_words(lesion),
            "Category": self.read.category_in_words(lesion, with_basis=True),
        }
        return {caption: text for caption, text in lines.items() if text}

    def place(self, finding: Finding) -> str:
        """Its segment, lobe or side. Empty if nothing but the organ is known."""
        words = FindingSummary(finding, self.organ)
        return words.where.removeprefix("the ") if words.place else ""

    def image(self, finding: Finding) -> str:
        """Such as "series 4, image 37". Empty unless the scan came from DICOM."""
        numbers = zip(("series", "image"), self.case.series_and_image(finding), strict=True)
        return ", ".join(f"{name} {number}" for name, number in numbers if number is not None)

    @property
    def dictation(self) -> Dictation:
        """The reader's own words."""
        return self.labels.dictation or Dictation()

    @cached_property
    def proposed_impression(self) -> str:
        """The one that the findings give."""
        return " ".join(Impression(self.read).sentences())

    @cached_property
    def checksum(self) -> str:
        """Of all that the report says of the lesions. Finishing the review does not change it."""
        said = [indication_of(self.labels), *map(self.line, self.lesions)]
        said += [f"{lesion.name} {self.read.state(lesion)}" for lesion in self.read.missing]
        return hashlib.sha256(ascii(said).encode()).hexdigest()[:16]

    @property
    def is_outdated(self) -> bool:
        """Whether the findings have changed since the reader wrote on them."""
        return self.labels.dictation is not None and self.dictation.written_for != self.checksum

    @property
    def readers_words(self) -> tuple[str, str]:
        """The general findings and the impression, each on one line, and marked if outdated."""
        general, impression = (
            one_line(f"{text} {OUTDATED}" if text and self.is_outdated else text)
            for text in (self.dictation.general_findings, self.dictation.impression)
        )
        return general, impression

    def impression(self) -> str:
        """The reader's, or else the proposed one. An outdated one says so, and gives both."""
        text, (_, own) = self.proposed_impression, self.readers_words
        if own:
            # A user's words never begin a line.
            own = f"{self.organ.name.capitalize()}: {own}"
            text = f"{own} They now give: {text}" if self.is_outdated else own
        unfinished = f" The review of the {self.organ.name} is NOT FINISHED."
        return text if self.labels.is_finished else text + unfinished


def with_dictation(
    labels: Labels,
    organ: OrganName,
    *,
    impression: str | None = None,
    general_findings: str | None = None,
) -> OrganLabels:
    """The organ's labels with the reader's own words, for `OpenCase.edit`.

    None keeps a text, and an empty impression returns to the proposed one. The words count as
    written for the findings as they are now, unless an outdated impression is left as it is.
    """
    report = OrganReport(labels, organ_named(organ), Subject(), 0)
    old = report.dictation
    own = old.impression if impression is None else impression.strip()
    new = Dictation(
        (old.general_findings if general_findings is None else general_findings).strip(),
        "" if one_line(own) == report.proposed_impression else own,
        old.written_for if impression is None and old.impression else report.checksum,
    )
    return replace(report.labels, dictation=new if new.general_findings or new.impression else None)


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


def responses_in_words(labels: Labels) -> list[str]:
    """A sentence for RECIST and one for mRECIST, each if it applies."""
    responses = {"RECIST 1.1": response_of(labels), "mRECIST": viable_response_of(labels)}
    scope = f"{listed(list(labels.organs))} only"
    return [f"{rule}, {scope}: {its.in_words}." for rule, its in responses.items() if its]


def impression(labels: Labels, reports: Sequence[OrganReport]) -> list[str]:
    """A paragraph on each organ, and a sentence on each response."""
    paragraphs = [*(report.impression() for report in reports), *responses_in_words(labels)]
    return paragraphs or ["No organ has been reviewed. That does not mean that the scan is normal."]


def report_text(labels: Labels, subject: Subject | None = None) -> str:
    """The report as plain text. A user's words never begin a line of it."""
    subject = subject or Subject()
    reports = organ_reports(labels, subject)
    blocks = [
        [f"{TITLE}: {subject.heading}", technique(labels)],
        *([report.organ.name.upper(), *report.lines()] for report in reports),
        ["IMPRESSION", *impression(labels, reports)],
        [DISCLAIMER],
    ]
    return "\n\n".join("\n".join(filter(None, block)) for block in blocks) + "\n"
