"""What a reader can do to findings. Each edit returns new labels and signs what it changed."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from .cuboid import Cuboid
from .errors import InputError
from .finding import Change, Finding, Status
from .labels import OrganLabels, Review, ReviewStatus, new_id
from .lesion_types import OrganName
from .measurements import Calliper
from .records import now


@dataclass(frozen=True)
class Editor:
    """One reader's edits to one organ's labels. Each method returns new labels."""

    organ: OrganName
    labels: OrganLabels
    reader: str

    def set_status(self, status: ReviewStatus) -> OrganLabels:
        """Of the case. "unreviewed" withdraws the status, and leaves the findings as they are."""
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

    def set_calliper(self, finding_id: str, calliper: Calliper | None) -> OrganLabels:
        """Give a finding the reader's own long axis, or with None remove it."""
        finding = self.labels.finding(finding_id)
        return self._changed(self.labels, finding, "measured", calliper=calliper)

    def reshape(self, finding_id: str, cuboid: Cuboid, on: str | None = None) -> OrganLabels:
        """`on` is as for `draw`. None keeps the phase on which it was last placed."""
        finding = self.labels.finding(finding_id)
        if _same_place(cuboid, finding.cuboid):
            return self.labels
        changes = _placed_at(finding, cuboid) | {"drawn_on": finding.drawn_on if on is None else on}
        return self._changed(self.labels, finding, "reshaped", **changes)

    def draw(self, cuboid: Cuboid, on: str = "") -> OrganLabels:
        """The new finding comes last. `on` names a phase that awaits alignment."""
        finding_id, number = new_id(self.organ, self.labels)
        history = (Change("drew", self.reader, now()),)
        finding = Finding(finding_id, "drawn", correction=cuboid, history=history, drawn_on=on)
        findings = (*self.labels.findings, finding)
        return replace(self.labels, findings=findings, last_number=number).reopened_if_due()

    def merge(self, into_id: str, other_ids: Collection[str]) -> OrganLabels:
        """One cuboid around all. The others' notes, and a type that differs, join its note.

        It goes on as the first that is not rejected, so the order of clicks hides no lesion.
        """
        labels = self.labels
        parts = [labels.finding(finding_id) for finding_id in dict.fromkeys([into_id, *other_ids])]
        first, *others = sorted(parts, key=lambda part: part.status in ("rejected", "deleted"))
        for other in others:
            labels = self._changed(labels, other, f"merged into {first.id}", status="deleted")
        joined = reduce(Finding.with_words_of, others, first)
        around = Cuboid.around(np.concatenate([part.cuboid.corners for part in parts]))
        changes = {**_placed_at(first, around), "calliper": None}
        return self._changed(labels, first, "merged", type=joined.type, note=joined.note, **changes)

    def correct(self, finding_id: str, row: Finding, values: Mapping[str, Any]) -> OrganLabels:
        """Take over these `values` of an imported row. The history keeps what they replace."""
        finding = self.labels.finding(finding_id)
        changes = {name: values[name] for name in ("type", "note") if name in values}
        if values.get("type", finding.type) != finding.type:
            changes["status"] = _affirmed(finding)
        if "cuboid" in values and not _same_place(row.cuboid, finding.cuboid):
            changes |= _placed_at(finding, row.cuboid) | {"measurements": row.measurements}
        if status := values.get("status"):
            changes["status"] = _as_status_of(finding, status)
        if (changed := replace(finding, **changes)) == finding:
            return self.labels
        replaced = (
            f"{name} was {getattr(finding, name)}"
            for name in values
            if getattr(finding, name) and getattr(finding, name) != getattr(changed, name)
        )
        action = "; ".join(["imported", *replaced])
        return self._changed(self.labels, finding, action, imported=row.imported, **changes)

    def _with_status(self, ids: Collection[str], status: Status) -> OrganLabels:
        labels = self.labels
        for finding in map(labels.finding, ids):
            labels = self._changed(labels, finding, status, status=_as_status_of(finding, status))
        return labels

    def _changed(
        self, labels: OrganLabels, finding: Finding, action: str, **changes: Any
    ) -> OrganLabels:
        changed = replace(finding, **changes)
        if changed == finding:
            return labels
        changed = replace(changed, history=(*finding.history, Change(action, self.reader, now())))
        findings = tuple(changed if old.id == finding.id else old for old in labels.findings)
        return replace(labels, findings=findings).reopened_if_due()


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
    """Old measurements and opinions go, and so does a calliper that the cuboid has left behind."""
    calliper = finding.calliper
    stays = calliper is not None and cuboid.contains(np.mean(calliper, axis=0))
    return {
        "correction": cuboid,
        "status": _affirmed(finding),
        "measurements": None,
        "predictions": (),
        "calliper": calliper if stays else None,
    }
