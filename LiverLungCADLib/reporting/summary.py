"""One finding in words. Every table, caption and report takes its wording from here."""

from dataclasses import dataclass
from itertools import groupby
from typing import Self

from ..core.finding import Finding, Prediction
from ..core.lesion_types import OrganName
from ..core.measurements import Form, Size, volume_in_words
from ..core.phase import phase_in_words
from ..organs import organ_named
from ..organs.organ import Organ
from ..organs.reading import whole_mm
from .wording import listed, plural

NOT_ASSESSED = "not assessed"
_ESTIMATED = "estimated from the box"


@dataclass(frozen=True)
class FindingSummary:
    """What is said of a finding. A text is empty where there is nothing to say."""

    finding: Finding
    organ: Organ

    @classmethod
    def of(cls, finding: Finding, organ: OrganName) -> Self:
        """The summary of a finding in the organ of this name."""
        return cls(finding, organ_named(organ))

    @property
    def type(self) -> str:
        """The reader's type, else a model's suggestion, else "not assessed"."""
        suggested = self.finding.suggestion
        return self.finding.type or (prediction_in_words(suggested) if suggested else NOT_ASSESSED)

    @property
    def place(self) -> str:
        """Such as "segment 7 (suggested)", the reader's lobe, or else the side."""
        finding = self.finding
        if names := self._segments:
            return names if finding.chosen_segments else f"{names} (suggested)"
        return finding.lobe or (finding.measurements and finding.measurements.side) or ""

    @property
    def where(self) -> str:
        """As a report says it: "segment 7", "the right upper lobe", "the left lung"."""
        finding = self.finding
        if names := self._segments:
            return names if finding.chosen_segments else f"the region of {names}"
        side = finding.measurements.side if finding.measurements else None
        return "the " + (finding.lobe or " ".join(filter(None, [side, self.organ.name])))

    @property
    def confirmed_features(self) -> str:
        """The imaging features that a reader confirmed."""
        return self.organ.reading.in_words(self.finding.form) if self.finding.form else ""

    @property
    def size_source(self) -> str:
        """What its sizes rest on. "box" is a guess: the ellipsoid that fits the cuboid."""
        finding = self.finding
        sources = ["calliper"] if finding.calliper or finding.short_calliper else []
        if finding.measurements:
            sources.append("box" if finding.is_estimated else "outline")
        return " and ".join(sources)

    @property
    def long_axis(self) -> str:
        """In whole millimetres, such as "32 mm"."""
        mm = self.finding.long_axis_mm
        return "" if mm is None else _length(mm, self.finding.size.estimated)

    @property
    def mean_diameter(self) -> str:
        """The same for the mean of both axes, in an organ whose lesions are sized by that."""
        mm = self.finding.mean_diameter_mm if self.organ.sized_by_mean_diameter else None
        return "" if mm is None else _length(mm, self.finding.size.has_estimated_axis)

    @property
    def size(self) -> str:
        """Both axes to a tenth of a millimetre, the volume, and where each comes from."""
        finding = self.finding
        lengths = filter(None, (finding.long_axis_mm, finding.short_axis_mm))
        axes = " x ".join(f"{mm:g}" for mm in lengths)
        parts = [f"{axes} mm"] if axes else []
        if self.organ.sized_by_mean_diameter and finding.mean_diameter_mm:
            parts.append(f"mean diameter {finding.mean_diameter_mm:g} mm")
        if finding.volume_ml is not None:
            whose = "a reader's" if finding.readers_outline else "an automatic"
            source = _ESTIMATED if finding.is_estimated else f"from {whose} outline"
            parts += [volume_in_words(finding.volume_ml), source]
        callipers = {"long": finding.calliper, "short": finding.short_calliper}
        if given := [axis for axis, calliper in callipers.items() if calliper]:
            parts.append(f"{listed(given)} axis by the reader")
        if finding.viable_mm:
            parts.append(f"viable part {finding.viable_mm:g} mm")
        return ", ".join(parts)

    @property
    def enhancement(self) -> str:
        """Such as "brighter than liver in arterial, darker in portal". Empty for the lungs."""
        sizes = self.finding.measurements
        if sizes is None or not self.organ.multiphase:
            return ""
        compared = (enhancement for enhancement in sizes.enhancement if enhancement.comparison)
        parts: list[str] = []
        for comparison, group in groupby(compared, lambda enhancement: enhancement.comparison):
            phases = listed([phase_in_words(e.phase, e.turn) for e in group if e.phase])
            than = "to" if comparison == "similar" else "than"
            against = "" if parts else f" {than} {self.organ.name}"
            parts.append(f"{comparison}{against}" + (f" in {phases}" if phases else ""))
        doubt = " (phases not aligned)" if parts and not sizes.phases_aligned else ""
        return ", ".join(parts) + doubt

    @property
    def features(self) -> str:
        """The imaging features that a reader confirmed, else the measured ones."""
        if self.finding.form:
            return self.confirmed_features
        measured = self._suggested_form and self.organ.reading.in_words(self._suggested_form)
        return f"{measured} (suggested)" if measured else ""

    @property
    def opinions(self) -> str:
        """Every classifier's answer on type and malignancy, each under its model's name."""
        predictions = self.finding.predictions
        return "; ".join(_opinion(answer) for answer in predictions if answer.question != "lesion")

    @property
    def origin(self) -> str:
        """Who proposed it, and what a reader did with that."""
        if (proposal := self.finding.proposal) is None:
            return "drawn by the reader"
        verdict = "corrected" if self.finding.correction else "accepted"
        return f"proposed by {proposal.model} (score {proposal.score:.2f}), {verdict} by a reader"

    @property
    def caption(self) -> str:
        """One line above its picture."""
        finding = self.finding
        parts = [finding.id, finding.status]
        if finding.score is not None:
            parts.append(f"score {finding.score:.2f}")
        if self.long_axis:
            parts.append(f"long axis {self.long_axis}")
        if finding.malignancy is not None:
            parts.append(f"malignancy {finding.malignancy:.2f}")
        return "   ".join([*parts, f"type: {self.type}"])

    @property
    def facts(self) -> dict[str, str]:
        """All that there is to say of a confirmed finding, by captions."""
        lines = {
            "Place": self.place,
            "Size": self.size,
            "Look": self.features,
            "Enhancement": self.enhancement,
            "Measured": self._suggested_form and self.organ.reading.evidence(self._suggested_form),
            "Reader's type": self.finding.type,
            "Model's suggestion": self.opinions,
            "Origin": self.origin,
            "Note": self.finding.note.strip(),
        }
        return {caption: text for caption, text in lines.items() if text}

    @property
    def _suggested_form(self) -> Form | None:
        return self.organ.reading.suggestion_for(self.finding)

    @property
    def _segments(self) -> str:
        numbers = [str(number) for number in self.finding.segments]
        return f"{plural('segment', len(numbers))} {listed(numbers)}" if numbers else ""


def axes_in_words(size: Size) -> str:
    """Both axes in whole millimetres, such as "32 x 30 mm"."""
    return f"{whole_mm(size.long_axis_mm)} x {whole_mm(size.short_axis_mm)} mm"


def estimate_in_words(size: Size) -> str:
    """Says which axes come from the edges of a box. Empty if both were measured."""
    if size.estimated:
        return _ESTIMATED
    return f"short axis {_ESTIMATED}" if size.short_axis_estimated else ""


def prediction_in_words(prediction: Prediction) -> str:
    """A classifier's answer, marked if the model learned from simulated lesions alone."""
    return f"{prediction.answer} (simulated)" if prediction.simulated else prediction.answer


def _opinion(prediction: Prediction) -> str:
    text = f"{prediction_in_words(prediction)}, by the model {prediction.model}"
    if prediction.simulated:
        return f"{text}, which learned from simulated lesions alone"
    share = prediction.probabilities.get(prediction.answer)
    return text if share is None else f"{text}, probability {share:.2f}"


def _length(mm: float, is_estimated: bool) -> str:
    return f"{whole_mm(mm)} mm" + (f" ({_ESTIMATED})" if is_estimated else "")
