"""What a reader can do to findings. Each edit returns new labels and signs what it changed."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .cuboid import Cuboid
from .errors import InputError
from .finding import Change, Finding, Status
from .labels import OrganLabels, Review, ReviewStatus
from .lesion_types import OrganName
from .measurements import Calliper
from .merge import new_id
from .records import now


@dataclass(frozen=True)
class Editor:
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
        labels = self.labels
        for finding in map(labels.finding, ids):
            status = "accepted" if finding.proposal else "drawn"
            labels = self._changed(labels, finding, "accepted", status=status)
        return labels

    def reject(self, ids: Collection[str]) -> OrganLabels:
        return self._with_status(ids, "rejected")

    def delete(self, ids: Collection[str]) -> OrganLabels:
        return self._with_status(ids, "deleted")

    def set_type(self, finding_id: str, kind: str | None) -> OrganLabels:
        finding = self.labels.finding(finding_id)
        if kind == finding.type:
            return self.labels
        action = f"set the type to {kind}" if kind else "cleared the type"
        return self._changed(self.labels, finding, action, type=kind, status=_affirmed(finding))

    def set_note(self, finding_id: str, note: str) -> OrganLabels:
        return self._changed(self.labels, self.labels.finding(finding_id), "noted", note=note)

    def set_calliper(self, finding_id: str, calliper: Calliper | None) -> OrganLabels:
        finding = self.labels.finding(finding_id)
        return self._changed(self.labels, finding, "measured", calliper=calliper)

    def reshape(self, finding_id: str, cuboid: Cuboid) -> OrganLabels:
        finding = self.labels.finding(finding_id)
        if np.allclose(cuboid.corners, finding.cuboid.corners, rtol=0, atol=0.01):
            return self.labels
        return self._changed(self.labels, finding, "reshaped", **_placed_at(finding, cuboid))

    def draw(self, cuboid: Cuboid) -> OrganLabels:
        """The new finding comes last."""
        finding_id, number = new_id(self.organ, self.labels)
        history = (Change("drew", self.reader, now()),)
        finding = Finding(finding_id, "drawn", correction=cuboid, history=history)
        findings = (*self.labels.findings, finding)
        return replace(self.labels, findings=findings, last_number=number).reopened_if_due()

    def merge(self, into_id: str, other_ids: Collection[str]) -> OrganLabels:
        """One cuboid around all. The others' notes, and a type that differs, join its note."""
        labels, first = self.labels, self.labels.finding(into_id)
        others = [labels.finding(other) for other in other_ids if other != into_id]
        parts = [first, *others]
        kind = next((part.type for part in parts if part.type), None)
        notes = [part.note for part in parts]
        notes += [
            f"{other.id} was {other.type}" for other in others if other.type not in (None, kind)
        ]
        for other in others:
            labels = self._changed(labels, other, f"merged into {into_id}", status="deleted")
        around = Cuboid.around(np.concatenate([part.cuboid.corners for part in parts]))
        note = "; ".join(dict.fromkeys(filter(None, notes)))
        changes = {**_placed_at(first, around), "calliper": None}
        return self._changed(labels, first, "merged", type=kind, note=note, **changes)

    def _with_status(self, ids: Collection[str], status: Status) -> OrganLabels:
        labels = self.labels
        for finding in map(labels.finding, ids):
            labels = self._changed(labels, finding, status, status=status)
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
