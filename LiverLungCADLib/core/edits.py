"""What a reader can do to findings. Each edit returns new labels and signs what it changed."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from ..util.records import now
from .comparison import PriorComparison
from .cuboid import Cuboid
from .errors import InputError
from .finding import READERS_FIELDS, Change, Finding, Progression, Status
from .labels import NO_GUIDELINE, OrganLabels, Review, ReviewStatus, new_ids
from .lesion_types import OrganName
from .measurements import Axis, Calliper, Form
from .outline import Outline, Plane, union
from .volume import Volume

SEGMENTS = range(1, 9)
_NUDGE_MM, _SAME_TISSUE_IOU = 2, 0.5
"""A confirmed form outlives a change of its box within these, and no other."""
_OUTLINED, _OUTLINE_REMOVED = "outlined", "removed the outline"


@dataclass(frozen=True)
class Editor:
    """One reader's edits to one organ's labels. Each method returns new labels."""

    organ: OrganName
    labels: OrganLabels
    reader: str

    def set_status(self, status: ReviewStatus) -> OrganLabels:
        """Set the review's status. "unreviewed" withdraws it, and leaves the findings alone."""
        if obstacle := self.labels.obstacle_to(status):
            raise InputError(obstacle)
        review = None if status == "unreviewed" else Review(status, self.reader, now())
        return replace(self.labels, review=review)

    def accept(self, ids: Collection[str]) -> OrganLabels:
        """Confirm these findings as lesions."""
        return self._with_status(ids, "accepted")

    def reject(self, ids: Collection[str]) -> OrganLabels:
        """Mark these findings as no lesions. They stay in the labels."""
        return self._with_status(ids, "rejected")

    def delete(self, ids: Collection[str]) -> OrganLabels:
        """Mark these findings as deleted. They stay in the labels."""
        return self._with_status(ids, "deleted")

    def set_type(self, finding_id: str, kind: str | None) -> OrganLabels:
        """Name a finding's lesion type, or with None clear it."""
        finding = self.labels.finding(finding_id)
        if kind == finding.type:
            return self.labels
        action = f"set the type to {kind}" if kind else "cleared the type"
        return self._changed(self.labels, finding, action, type=kind, status=_affirmed(finding))

    def set_note(self, finding_id: str, note: str) -> OrganLabels:
        """Replace a finding's note."""
        return self._changed(self.labels, self.labels.finding(finding_id), "noted", note=note)

    def set_calliper(
        self, finding_id: str, calliper: Calliper | None, axis: Axis = "long"
    ) -> OrganLabels:
        """Give a finding the reader's own line, or with None remove it."""
        finding = self.labels.finding(finding_id)
        if axis == "viable":
            return self._changed(self.labels, finding, "measured", viable_calliper=calliper)
        lines = {"long": finding.calliper, "short": finding.short_calliper}
        if lines["short"] and finding.long_axis == lines["short"] and lines["long"]:
            lines = {"long": lines["short"], "short": lines["long"]}  # As they are shown.
        lines[axis] = calliper
        return self._changed(
            self.labels, finding, "measured", calliper=lines["long"], short_calliper=lines["short"]
        )

    def set_segments(self, finding_id: str, segments: Sequence[int]) -> OrganLabels:
        """Name its Couinaud segments, the largest share first. With none, the suggested return."""
        if not set(segments) <= set(SEGMENTS):
            raise InputError("Couinaud segments are numbered from 1 to 8.")
        finding, chosen = self.labels.finding(finding_id), tuple(dict.fromkeys(segments))
        return self._changed(self.labels, finding, "set the segment", chosen_segments=chosen)

    def set_lobe(self, finding_id: str, lobe: str | None) -> OrganLabels:
        """Name the lobe of the lung in which it lies, or with None clear it."""
        finding = self.labels.finding(finding_id)
        return self._changed(self.labels, finding, "set the lobe", lobe=lobe or None)

    def set_outline(self, finding_id: str, mask: Volume | None) -> OrganLabels:
        """Give it the reader's own outline, from a mask along the patient's axes.

        The box stays. None or an empty mask removes the outline.
        """
        finding, lesion = self.labels.finding(finding_id), mask and mask.trimmed()
        outline = lesion and Outline.of(lesion, reader=self.reader)
        if (outline and outline.mask) == (finding.outline and finding.outline.mask):
            return self.labels
        changes = {"outline": outline, "measurements": None, "status": _affirmed(finding)}
        action = _OUTLINED if outline else _OUTLINE_REMOVED
        return self._changed(self.labels, finding, action, **changes)

    def refine_outline(self, finding_id: str, outline: Outline) -> OrganLabels:
        """Take a model's outline after a further click, and fit the box to it."""
        finding = self.labels.finding(finding_id)
        if finding.readers_outline:
            raise InputError(
                f"A reader corrected the outline of {finding.id}, so no model changes it."
            )
        changes = _placed_at(finding, outline.cuboid) | {"outline": outline}
        return self._changed(self.labels, finding, "refined the outline", **changes)

    def fit_box(self, finding_id: str) -> OrganLabels:
        """Make the box the smallest that holds the outline, which stays."""
        finding = self.labels.finding(finding_id)
        if (outline := finding.outline) is None:
            raise InputError(f"{finding.id} has no outline yet.")
        if _same_place(outline.cuboid, finding.cuboid):
            return self.labels
        kept = {"outline": outline, "measurements": finding.measurements, "form": finding.form}
        changes = _placed_at(finding, outline.cuboid) | kept
        return self._changed(self.labels, finding, "fitted the box", **changes)

    def set_form(self, finding_id: str, form: Form | None) -> OrganLabels:
        """Confirm a finding's imaging features, or with None withdraw that."""
        finding = self.labels.finding(finding_id)
        if form == finding.form:
            return self.labels
        action = "confirmed the look" if form else "cleared the look"
        return self._changed(self.labels, finding, action, form=form, status=_affirmed(finding))

    def set_indication(self, indication: str) -> OrganLabels:
        """Choose the guideline, by one of the organ's indications. Empty for none."""
        declines = not indication and self.labels.comparison is not None
        return replace(self.labels, indication=NO_GUIDELINE if declines else indication)

    def set_progression(self, finding_id: str, progression: Progression | None) -> OrganLabels:
        """Say whether a new lesion, or the growth of a non-target, is unequivocal progression."""
        finding = self.labels.finding(finding_id)
        changes = {"progression": progression, "status": _affirmed(finding)}
        return self._changed(self.labels, finding, "judged its progression", **changes)

    def set_gone(self, numbers: Collection[int], gone: bool = True) -> OrganLabels:
        """Say that these of the prior's lesions have gone, or take that back."""
        comparison = self._comparison_with(numbers)
        now_gone = {*comparison.gone, *numbers} if gone else set(comparison.gone) - set(numbers)
        return replace(self.labels, comparison=replace(comparison, gone=tuple(sorted(now_gone))))

    def link(self, finding_id: str, numbers: Collection[int] | None) -> OrganLabels:
        """Say which of the prior's lesions a finding is: none if new, and several if they merged.

        Several findings on one lesion are its pieces. None leaves it to the matching again.
        """
        finding, comparison = self.labels.finding(finding_id), self._comparison_with(numbers or ())
        links = {key: link for key, link in comparison.corrections.items() if key != finding_id}
        if numbers is not None:
            links[finding_id] = tuple(sorted(set(numbers)))
        if links == comparison.corrections:
            return self.labels
        # Signed, the finding keeps its id through a new detection, and so its link.
        history = (*finding.history, Change("linked", self.reader, now()))
        linked = replace(finding, status=_affirmed(finding), history=history)
        findings = tuple(linked if old is finding else old for old in self.labels.findings)
        comparison = replace(comparison, corrections=links)
        return replace(self.labels, findings=findings, comparison=comparison).reopened_if_due()

    def reshape(self, finding_id: str, cuboid: Cuboid, on: str | None = None) -> OrganLabels:
        """Give a finding the reader's box, in LPS millimetres.

        `on` is as for `draw`. None keeps the phase on which it was last placed.
        """
        finding = self.labels.finding(finding_id)
        if _same_place(cuboid, finding.cuboid):
            return self.labels
        changes = _placed_at(finding, cuboid) | {"drawn_on": finding.drawn_on if on is None else on}
        return self._changed(self.labels, finding, "reshaped", **changes)

    def draw(self, lesion: Cuboid | Outline, on: str = "") -> OrganLabels:
        """Add a box, or an outline with the box that fits it. The new finding comes last.

        `on` names a phase that awaits alignment.
        """
        cuboid, outline = (lesion, None) if isinstance(lesion, Cuboid) else (lesion.cuboid, lesion)
        finding_id, number = next(new_ids(self.organ, self.labels))
        history = (Change("drew", self.reader, now()),)
        finding = Finding(
            finding_id, "drawn", correction=cuboid, history=history, drawn_on=on, outline=outline
        )
        findings = (*self.labels.findings, finding)
        return replace(self.labels, findings=findings, last_number=number).reopened_if_due()

    def merge(self, into_id: str, other_ids: Collection[str]) -> OrganLabels:
        """Join findings into one box and outline. Its note gains the others' notes and types.

        It keeps the id of the first that is not rejected, so the order of clicks hides no lesion.
        """
        labels = self.labels
        parts = [labels.finding(finding_id) for finding_id in dict.fromkeys([into_id, *other_ids])]
        first, *others = sorted(parts, key=lambda part: part.status in ("rejected", "deleted"))
        for other in others:
            labels = self._changed(labels, other, f"merged into {first.id}", status="deleted")
        joined = reduce(Finding.with_words_of, others, first)
        around = Cuboid.around(np.concatenate([part.cuboid.corners for part in parts]))
        changes = {name: getattr(joined, name) for name in ("note", *READERS_FIELDS)}
        changes |= _placed_at(first, around) | {"calliper": None, "short_calliper": None}
        outlines = [part.outline for part in parts if part.outline]
        if len(outlines) == len(parts) or joined.readers_outline:
            changes["outline"] = union(outlines)
        return self._changed(labels, first, "merged", **changes)

    def cut(self, finding_id: str, plane: Plane) -> OrganLabels:
        """Cut a finding's outline in two along a plane. Each part gets a box that fits it.

        The larger part keeps the id and the reader's words; the smaller is a new finding, which
        comes last. Both outlines are then the reader's.
        """
        finding = self.labels.finding(finding_id)
        if finding.outline is None:
            raise InputError(f"{finding.id} has no outline to cut. Draw a second box instead.")
        masks = finding.outline.parts_beside(plane)
        if len(masks) < 2:
            raise InputError(f"That line does not cross the outline of {finding.id}.")
        larger, smaller = (Outline.of(mask, reader=self.reader) for mask in masks)
        labels = self.draw(smaller, finding.drawn_on)
        part = labels.findings[-1]
        history = (Change(f"cut from {finding.id}", self.reader, now()),)
        part = replace(part, status=_as_status_of(part, _affirmed(finding)), history=history)
        changes = _placed_at(finding, larger.cuboid) | {"outline": larger, "form": None}
        changes |= {"calliper": None, "short_calliper": None}
        return _with_findings(
            labels, [self._signed(finding, f"cut off {part.id}", **changes), part]
        )

    def correct(self, finding_id: str, row: Finding, values: Mapping[str, Any]) -> OrganLabels:
        """Take over these `values` of an imported row. The history keeps what they replace."""
        finding = self.labels.finding(finding_id)
        changes = {name: values[name] for name in ("type", "note") if name in values}
        if values.get("type", finding.type) != finding.type:
            changes["status"] = _affirmed(finding)
        if "cuboid" in values and not _same_place(row.cuboid, finding.cuboid):
            changes |= _placed_at(finding, row.cuboid) | {"measurements": row.measurements}
        if row.outline and "outline" in values and not row.outline.is_like(finding.outline):
            changes |= _placed_at(finding, row.cuboid) | {"outline": row.outline}
        if status := values.get("status"):
            changes["status"] = _as_status_of(finding, status)
        if (changed := replace(finding, **changes)) == finding:
            return self.labels
        replaced = (
            "replaced the outline" if name == "outline" else f"{name} was {getattr(finding, name)}"
            for name in values
            if getattr(finding, name) and getattr(finding, name) != getattr(changed, name)
        )
        action = "; ".join(["imported", *replaced])
        return self._changed(self.labels, finding, action, imported=row.imported, **changes)

    def _comparison_with(self, numbers: Collection[int]) -> PriorComparison:
        if (comparison := self.labels.comparison) is None:
            raise InputError("Compare this study with a prior one first.")
        known = {number for lesion in comparison.prior.lesions for number in lesion.numbers}
        if (number := min(set(numbers) - known, default=None)) is not None:
            raise InputError(f"The prior study has no lesion {number}.")
        return comparison

    def _with_status(self, ids: Collection[str], status: Status) -> OrganLabels:
        findings = map(self.labels.finding, ids)
        return _with_findings(
            self.labels,
            (self._signed(f, status, status=_as_status_of(f, status)) for f in findings),
        )

    def _changed(
        self, labels: OrganLabels, finding: Finding, action: str, **changes: Any
    ) -> OrganLabels:
        return _with_findings(labels, [self._signed(finding, action, **changes)])

    def _signed(self, finding: Finding, action: str, **changes: Any) -> Finding:
        if (changed := replace(finding, **changes)) == finding:
            return finding
        return replace(changed, history=(*finding.history, Change(action, self.reader, now())))


def is_outline_correction(before: Finding, after: Finding) -> bool:
    """Whether one `Editor.set_outline`, and nothing else, lies between two states of a finding."""
    actions = [change.action for change in after.history[len(before.history) :]]
    return actions in ([_OUTLINED], [_OUTLINE_REMOVED])


def _with_findings(labels: OrganLabels, findings: Iterable[Finding]) -> OrganLabels:
    changed = {new.id: new for new in findings if new is not labels.finding(new.id)}
    if not changed:
        return labels
    renewed = tuple(changed.get(old.id, old) for old in labels.findings)
    return replace(labels, findings=renewed).reopened_if_due()


def _same_place(cuboid: Cuboid, other: Cuboid) -> bool:
    return np.allclose(cuboid.corners, other.corners, rtol=0, atol=0.01)


def _as_status_of(finding: Finding, status: Status) -> Status:
    """A confirmed finding is "accepted" if a model proposed it, and otherwise "drawn"."""
    confirmed: Status = "accepted" if finding.proposal else "drawn"
    return confirmed if status in ("accepted", "drawn") else status


def _affirmed(finding: Finding) -> Status:
    """Whoever corrects a proposal takes it for a lesion."""
    return "accepted" if finding.status == "unreviewed" else finding.status


def _placed_at(finding: Finding, cuboid: Cuboid) -> dict[str, Any]:
    """What was worked out for the old box goes, and so do callipers that it has left behind."""

    def if_inside(line: Calliper | None) -> Calliper | None:
        return line if line and cuboid.contains(np.mean(line, axis=0)) else None

    has_stayed = (
        math.dist(cuboid.centre, finding.cuboid.centre) <= _NUDGE_MM
        and cuboid.iou(finding.cuboid) >= _SAME_TISSUE_IOU
    )
    return {
        "correction": cuboid,
        "form": finding.form if has_stayed else None,
        "viable_calliper": if_inside(finding.viable_calliper),
        "status": _affirmed(finding),
        "outline": finding.readers_outline,
        "measurements": None,
        "predictions": (),
        "calliper": if_inside(finding.calliper),
        "short_calliper": if_inside(finding.short_calliper),
    }
