"""One lesion: what a model proposed, and what a reader made of it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np

from ..util.records import STORED_AS, require_share
from .cuboid import Cuboid, Point, as_point, require_within_reach
from .lesion_types import BENIGN_TYPES, MALIGNANT_TYPES, Question
from .measurements import Calliper, Form, Measurements, Size, length_mm, moved_line, shortened
from .outline import MissingOutline, Outline
from .phase import Phase

UNCERTAIN = "uncertain"
MASS = "mass"
"""The answer for a finding larger than any that the classifier has seen."""

Status = Literal["unreviewed", "accepted", "rejected", "drawn", "deleted"]
"""A deleted finding stays in the record, so that detecting again does not bring it back."""
Progression = Literal["unequivocal", "equivocal"]
READERS_FIELDS = (
    *("type", "calliper", "short_calliper", "chosen_segments", "lobe", "form"),
    *("viable_calliper", "progression"),
)
"""The fields of a finding that are empty until a reader sets them."""


@dataclass(frozen=True)
class Prediction:
    """One classifier's answer to its question on one finding."""

    model: str
    question: Question
    answer: str
    """One of the model's classes, `UNCERTAIN` or `MASS`."""
    probabilities: dict[str, float] = field(default_factory=dict, hash=False)
    """Calibrated, for each class. Empty for a mass, and for what is unlike all that it learned."""
    simulated: bool = False
    """The model learned from simulated lesions alone."""
    meaning: str = ""
    """What the model's answers are, for a reader."""


@dataclass(frozen=True)
class Proposal:
    """A detector's cuboid, its score from 0 to 1, and the phases in which it was seen."""

    cuboid: Cuboid
    score: float
    model: str
    phases: tuple[Phase, ...] = ()
    """The named phases in which it was seen."""

    def __post_init__(self) -> None:
        require_share(self, "score")


@dataclass(frozen=True)
class Change:
    """What a reader did to a finding, and when, in UTC."""

    action: str
    by: str
    at: str


@dataclass(frozen=True)
class ImportedRow:
    """What a table, Markups file or report last said of a finding."""

    id: str
    """The file's own, if any."""
    revision: str
    """That of the export from which the row descends, if any."""
    checksums: dict[str, str] = field(hash=False)
    by: str


@dataclass(frozen=True)
class Finding:
    """One lesion: what a model proposed, and what a reader made of it."""

    id: str
    status: Status
    proposal: Proposal | None = None
    """Never altered by a reader."""
    correction: Cuboid | None = None
    """The reader's cuboid, which wins over the proposal's."""
    type: str | None = None
    note: str = ""
    calliper: Calliper | None = None
    """The reader's long axis, which wins over the measured one."""
    measurements: Measurements | None = None
    history: tuple[Change, ...] = ()
    predictions: tuple[Prediction, ...] = field(default=(), metadata={STORED_AS: "opinions"})
    """The classifiers', of the cuboid as it is now. The reader's type wins over them."""
    imported: ImportedRow | None = None
    drawn_on: str = ""
    """The short identity of the phase on which it was drawn, until that phase is aligned."""
    outline: Outline | None = None
    """What its measurements come from. Without one they are estimated from the box."""
    short_calliper: Calliper | None = None
    """The reader's short axis, which wins over the measured one."""
    chosen_segments: tuple[int, ...] = ()
    """The reader's Couinaud segments, which win over the suggested ones."""
    lobe: str | None = None
    """The lobe of the lung, as the reader set it."""
    form: Form | None = None
    """Its imaging features, as a reader confirmed them. Categories come from these alone."""
    viable_calliper: Calliper | None = None
    """The reader's line through what still enhances after treatment, for mRECIST."""
    progression: Progression | None = None
    """For RECIST: the reader's judgement of a new lesion, or of a non-target that has grown."""
    missing_outline: MissingOutline | None = None

    def __post_init__(self) -> None:
        if self.proposal is None and self.correction is None:
            raise ValueError(f"finding {self.id} has neither a proposal nor a correction")
        ends = (
            self.cuboid.low,
            self.cuboid.high,
            *(self.calliper or ()),
            *(self.short_calliper or ()),
            *(self.viable_calliper or ()),
        )
        require_within_reach(f"finding {self.id}", *ends)

    def __repr__(self) -> str:
        score = "" if self.score is None else f", score {self.score:.2f}"
        return f"Finding({self.id}, {self.status}{score}, {self.size.long_axis_mm:g} mm)"

    @property
    def cuboid(self) -> Cuboid:
        """The reader's box if there is one, else the model's. In LPS millimetres."""
        if self.correction is not None:
            return self.correction
        assert self.proposal is not None
        return self.proposal.cuboid

    @property
    def score(self) -> float | None:
        """The detector's, from 0 to 1. None if a reader drew it."""
        return None if self.proposal is None else self.proposal.score

    @property
    def long_axis(self) -> Calliper | None:
        """The line to show: the reader's, else the measured one. Never the shorter of the two."""
        first = self.calliper or (self.measurements.long_axis if self.measurements else None)
        return first and max(filter(None, [first, self.short_calliper]), key=length_mm)

    @property
    def short_axis(self) -> Calliper | None:
        """The line to show: the reader's, else the measured one, cut to the long axis's length."""
        if self.short_calliper:
            return min(filter(None, [self.short_calliper, self.calliper]), key=length_mm)
        line = self.measurements.short_axis if self.measurements else None
        return line and shortened(line, self.long_axis_mm or 0)

    @property
    def measured_at(self) -> Point:
        """The middle of its long axis, or else of its box. The image there shows it best."""
        return as_point(np.mean(self.long_axis, axis=0)) if self.long_axis else self.cuboid.centre

    @property
    def long_axis_mm(self) -> float | None:
        """The length of `long_axis`. None if it is not measured."""
        if self.measurements and self.long_axis == self.measurements.long_axis:
            return self.measurements.long_axis_mm
        return self.long_axis and length_mm(self.long_axis)

    @property
    def short_axis_mm(self) -> float | None:
        """The length of `short_axis`. None if it is not measured."""
        if self.short_calliper and self.short_axis:
            return length_mm(self.short_axis)
        sizes = self.measurements
        return min(sizes.short_axis_mm, self.long_axis_mm or 0) if sizes else None

    @property
    def mean_diameter_mm(self) -> float | None:
        """The mean of the two axes, by which nodules are sized."""
        long, short = self.long_axis_mm, self.short_axis_mm
        return None if long is None or short is None else round((long + short) / 2, 1)

    @property
    def volume_ml(self) -> float | None:
        """That of its outline, or else of the ellipsoid in its box."""
        return self.measurements.volume_ml if self.measurements else None

    @property
    def is_estimated(self) -> bool:
        """Whether its volume, and any axis without a calliper, is only estimated from the box."""
        return self.measurements is not None and not self.measurements.outlined

    @property
    def size(self) -> Size:
        """By its callipers or its outline, and else by its box. It says which are estimated."""
        box = Size.of_box(self.cuboid)
        long_mm = self.long_axis_mm or box.long_axis_mm
        is_boxed = self.is_estimated or not self.measurements
        return Size(
            long_mm,
            self.short_axis_mm or min(long_mm, box.short_axis_mm),
            self.volume_ml or box.volume_ml,
            estimated=is_boxed and not self.calliper,
            short_axis_estimated=is_boxed and not self.short_calliper,
            volume_estimated=is_boxed,
            by_reader=self.calliper is not None,
            by_threshold=self._has_older_sizes and not is_boxed,
        )

    @property
    def viable_mm(self) -> float | None:
        """The length of `viable_calliper`."""
        return self.viable_calliper and length_mm(self.viable_calliper)

    @property
    def _has_older_sizes(self) -> bool:
        return self.measurements is not None and self.measurements.short_axis is None

    @property
    def lacks_outline_file(self) -> bool:
        """Whether its sizes come from an outline whose file is missing. They then stay."""
        is_outlined = self.measurements is not None and self.measurements.outlined
        return self.missing_outline is not None and self.outline is None and is_outlined

    @property
    def awaits_outline(self) -> bool:
        """Whether a model should outline it unasked. Sizes from older labels stay as they are."""
        has_outline = self.outline is not None or self.lacks_outline_file
        return not has_outline and self.status != "deleted" and not self._has_older_sizes

    @property
    def segments(self) -> tuple[int, ...]:
        """Its Couinaud segments, the largest share first: the reader's, else the suggested."""
        return self.chosen_segments or (self.measurements.segments if self.measurements else ())

    @property
    def suggestion(self) -> Prediction | None:
        """The prediction that stands in for a type until the reader gives one."""
        return self.prediction_on("type") or self.prediction_on("malignancy")

    @property
    def malignancy(self) -> float | None:
        """The probability of the malignant classes, from a model that learned from patients."""
        prediction = self.prediction_on("malignancy") or self.prediction_on("type")
        if prediction is None or prediction.simulated:
            return None
        classes = prediction.probabilities.keys()
        if not (classes & MALIGNANT_TYPES and classes & BENIGN_TYPES):
            return None
        return round(sum(prediction.probabilities[name] for name in classes & MALIGNANT_TYPES), 4)

    def prediction_on(self, question: Question) -> Prediction | None:
        """A classifier's answer to this question, if one gave any."""
        return next(
            (prediction for prediction in self.predictions if prediction.question == question), None
        )

    def moved(self, shift_mm: Point) -> Self:
        """The same finding in another frame."""
        proposal, sizes = self.proposal, self.measurements
        return replace(
            self,
            proposal=proposal and replace(proposal, cuboid=proposal.cuboid.moved(shift_mm)),
            correction=self.correction and self.correction.moved(shift_mm),
            calliper=self.calliper and moved_line(self.calliper, shift_mm),
            short_calliper=self.short_calliper and moved_line(self.short_calliper, shift_mm),
            viable_calliper=self.viable_calliper and moved_line(self.viable_calliper, shift_mm),
            outline=self.outline and self.outline.moved(shift_mm),
            measurements=sizes and sizes.moved(shift_mm),
            missing_outline=None if any(shift_mm) else self.missing_outline,
        )

    def offered(self, outline: Outline | None) -> Self:
        """With a model's outline of its box, unless it has an outline. It is then unmeasured."""
        if self.outline or self.lacks_outline_file or outline is None:
            return self
        return replace(self, outline=outline, measurements=None)

    def with_words_of(self, other: "Finding") -> Self:
        """With the note of another box on its lesion, and the reader's fields that it lacks."""
        kind = self.type or other.type
        differing = f"{other.id} was {other.type}" if other.type not in (None, kind) else ""
        notes = (note for note in (other.note, differing) if note not in self.note.split("; "))
        note = "; ".join(filter(None, [self.note, *notes]))
        given = {name: getattr(self, name) or getattr(other, name) for name in READERS_FIELDS}
        if other.readers_outline and not self.readers_outline:
            given |= {"outline": other.outline, "measurements": other.measurements}
        return replace(self, note=note, **given)

    @property
    def readers_outline(self) -> Outline | None:
        """Its outline, unless a model made it."""
        return self.outline if self.outline and self.outline.is_readers else None

    @property
    def has_readers_work(self) -> bool:
        """Whether a reader has judged, changed or annotated it."""
        edits = (self.history, self.correction, self.note, self.readers_outline)
        given = (getattr(self, name) for name in READERS_FIELDS)
        return self.status != "unreviewed" or any(edits) or any(given)

    def is_reported(self, threshold: float) -> bool:
        """Whether it is confirmed, or unreviewed with a score from `threshold` up."""
        if self.status == "unreviewed":
            return self.score is None or self.score >= threshold
        return self.status in ("accepted", "drawn")


def meanings_of(predictions: Iterable[Prediction]) -> list[str]:
    """A line for each of their models whose card says what its answers mean."""
    explained = (prediction for prediction in predictions if prediction.meaning)
    return list(dict.fromkeys(f"{answer.model}: {answer.meaning}" for answer in explained))


def most_worrying_first(finding: Finding) -> tuple[bool, int, float, float]:
    """A sort key: malignant types before unknown before benign, then by score, then by size."""
    # Only the reader's type counts: rows must not move as predictions arrive.
    concern = (finding.type in MALIGNANT_TYPES) - (finding.type in BENIGN_TYPES)
    score = 1.0 if finding.score is None else finding.score
    return finding.status == "rejected", -concern, -score, -finding.cuboid.volume_mm3
