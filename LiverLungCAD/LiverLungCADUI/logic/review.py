"""The reader's edits of the open case."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from slicer.i18n import tr as _

from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.edits import Editor
from LiverLungCADLib.core.errors import InputError, explain
from LiverLungCADLib.core.finding import Progression
from LiverLungCADLib.core.labels import FINISHED, Labels, OrganLabels, ReviewStatus
from LiverLungCADLib.core.lesion_types import OrganName
from LiverLungCADLib.core.measurements import Axis, Calliper
from LiverLungCADLib.core.outline import Outline, Plane
from LiverLungCADLib.core.volume import Volume
from LiverLungCADLib.importers.findings import import_findings
from LiverLungCADLib.importers.masks import LesionChoice, mask_proposals
from LiverLungCADLib.organs import organ_named
from LiverLungCADLib.workspace.lesion_types import add_lesion_type, lesion_types_in, own_types

from ..scene.segmentations import read_segmentation, scan_node_of
from .cases import Cases
from .finding_list import FindingList
from .parameters import Parameters

_TOUCHING_MM = 5


class ReviewSession(FindingList):
    """Edits act on the selection, and save at once."""

    def __init__(self, cases: Cases, parameters: Parameters, reader: str) -> None:
        super().__init__(cases, parameters)
        self.reader = reader
        self.finishing_checks: list[Callable[[], None]] = []
        """Each raises InputError if the case is not ready to be done or normal."""
        self._types: dict[OrganName, tuple[str, ...]] = {}
        cases.opened.connect(self._types.clear)

    @property
    def lesion_types(self) -> tuple[str, ...]:
        """The organ's, and those that the team has added to the workspace."""
        if (organ := self.organ) not in self._types:
            try:
                self._types[organ] = lesion_types_in(self._cases.workspace, organ)
            except (InputError, OSError) as error:  # A damaged table must not stop the reading.
                self._types[organ] = organ_named(organ).lesion_types
                self._cases.tell(explain(error))
        return self._types[organ]

    def edit(self, change: Callable[[Editor], OrganLabels], organ: OrganName | None = None) -> None:
        """Any change to the labels of the chosen organ, or of `organ`, as one undoable step."""
        self._apply(change, organ or self.organ)
        self._cases.changed.emit()

    def accept(self) -> None:
        self._judge(Editor.accept)

    def reject(self) -> None:
        self._judge(Editor.reject)

    def delete(self) -> None:
        self._judge(Editor.delete)

    def accept_rest(self) -> None:
        self.edit(lambda editor: editor.accept(self._unreviewed()))

    def reject_rest(self) -> None:
        self.edit(lambda editor: editor.reject(self._unreviewed()))

    def set_status(self, status: ReviewStatus) -> None:
        """Set the case's review status. Raises InputError if its findings do not allow it."""
        if status in FINISHED and self.labels.obstacle_to(status):
            # Show what stands in the way, even if the slider hid it.
            self._parameters.threshold = None
            self.select_first_unreviewed()
        elif status in FINISHED and (waiting := sorted(self._pointed_at & {*self._unreviewed()})):
            # Below the model's threshold it would be left out of the report.
            self.select(waiting[:1])
            raise InputError(
                _("You clicked on {id}. Accept or reject it first.").format(id=waiting[0])
            )
        if status in FINISHED and not self.labels.unreviewed_count:
            for check in self.finishing_checks:
                check()
        self.edit(lambda editor: editor.set_status(status))

    def set_type(self, kind: str | None) -> None:
        """Of every selected finding, as one undoable step."""

        def change(editor: Editor) -> OrganLabels:
            for finding in self.selection:
                editor = replace(editor, labels=editor.set_type(finding.id, kind))
            return editor.labels

        self.edit(change)

    def set_new_type(self, name: str) -> None:
        """Add a type to the workspace, and give it to the selected findings."""
        kind = add_lesion_type(self._cases.workspace, self.organ, name)
        self._types.clear()
        self.set_type(kind)

    def set_note(self, finding_id: str, note: str) -> None:
        self.edit(lambda editor: editor.set_note(finding_id, note))

    def set_calliper(self, calliper: Calliper | None, axis: Axis = "long") -> None:
        if finding := self.current:
            self.edit(lambda editor: editor.set_calliper(finding.id, calliper, axis))

    def clear_callipers(self) -> None:
        """Return to the measured axes."""

        def change(editor: Editor) -> OrganLabels:
            for axis in ("viable", "short", "long"):
                editor = replace(editor, labels=editor.set_calliper(finding.id, None, axis))
            return editor.labels

        finding = self.required()
        self.edit(change)

    def set_segments(self, segments: Sequence[int]) -> None:
        """The Couinaud segments, the largest share first. With none, the suggested return."""
        self.edit(lambda editor: editor.set_segments(self.required().id, segments))

    def set_progression(self, progression: Progression | None) -> None:
        """For RECIST, of a new lesion or a non-target that has grown."""
        self.edit(lambda editor: editor.set_progression(self.required().id, progression))

    def set_lobe(self, lobe: str | None) -> None:
        self.edit(lambda editor: editor.set_lobe(self.required().id, lobe))

    def set_outlines(self, masks: Mapping[str, Volume | None]) -> None:
        """The reader's own, by the findings' ids. None removes one.

        A mask that takes the latest corrections back, as Segment Editor's undo does, undoes them.
        """
        work = self._cases.required().work
        for finding_id, mask in masks.items():
            if not work.undo_to_outline(self.organ, finding_id, mask):
                self._apply(
                    partial(Editor.set_outline, finding_id=finding_id, mask=mask), self.organ
                )
        self._cases.changed.emit()

    def fit_box(self) -> None:
        """Make the selected box the smallest that holds its outline."""
        self.edit(lambda editor: editor.fit_box(self.required().id))

    def draw(self, lesion: Cuboid | Outline, on: str = "", organ: OrganName | None = None) -> None:
        """Add a finding, in LPS millimetres, and select it. `on` is as for `Editor.draw`."""
        self._apply(lambda editor: editor.draw(lesion, on), organ := organ or self.organ)
        self.select([self._cases.required().labels.of(organ).findings[-1].id])

    def change_boxes(self, reshaped: dict[str, Cuboid], on: str | None = None) -> None:
        """Give findings new cuboids by their ids, as one undoable step."""

        def change(editor: Editor) -> OrganLabels:
            for finding_id, cuboid in reshaped.items():
                editor = replace(editor, labels=editor.reshape(finding_id, cuboid, on))
            return editor.labels

        self.edit(change)

    def grow(self, millimetres: float) -> None:
        """Widen the selected box on every side. It shrinks no edge below 1 mm."""
        finding = self.current
        if finding and min(finding.cuboid.size) + 2 * millimetres >= 1:
            self.change_boxes({finding.id: finding.cuboid.grown(millimetres)})

    def move_to(self, centre: Sequence[float], on: str | None = None) -> None:
        """Centre the selected box on a point in LPS millimetres."""
        if finding := self.current:
            shift = np.subtract(centre, finding.cuboid.centre)
            self.change_boxes({finding.id: finding.cuboid.moved(shift)}, on=on)

    def merge(self) -> None:
        """The selected rows, or a single one with those that touch it."""
        if (first := self.current) is None:
            return
        near = first.cuboid.grown(_TOUCHING_MM)
        others = self.selection[1:] or [
            finding
            for finding in self.shown
            if finding is not first
            and finding.status != "rejected"
            and finding.cuboid.overlap_mm3(near)
        ]
        if others:
            self.edit(lambda editor: editor.merge(first.id, [other.id for other in others]))
            self.select([first.id, *(other.id for other in others)], go_there=False)
        else:
            self._cases.tell(_("No other finding touches this one. Ctrl-click the rows to merge."))

    def cut(self, plane: Plane) -> None:
        """Cut the selected finding in two along a plane, and select the smaller, new part."""
        finding = self.required()
        self._apply(lambda editor: editor.cut(finding.id, plane), self.organ)
        part = self.labels.findings[-1]
        self._cases.tell(_("{part} was cut from {id}.").format(part=part.id, id=finding.id))
        self.select([part.id], go_there=False)

    def undo(self) -> None:
        if case := self._cases.current:
            self._travel(case.work.undo)

    def redo(self) -> None:
        if case := self._cases.current:
            self._travel(case.work.redo)

    def import_file(self, path: Path) -> None:
        """Add the findings of a labels.json, Markups file, table, mask, SR or SEG."""
        if case := self._cases.current:
            reference = case.volumes[0]
            names = (reference.name, reference.study.uid, *map(str, reference.paths))
            own = own_types(self._cases.workspace, self.organ)
            notes: list[str] = []
            about = (self.reader, names, own, notes, case.work.scans)
            case.work.merge(import_findings(path, case.labels, self.organ, case.field, *about))
            self._cases.tell(" ".join(notes))
            self.select_first_unreviewed()

    def _apply(self, change: Callable[[Editor], OrganLabels], organ: OrganName) -> None:
        if case := self._cases.current:
            case.work.edit(organ, change(Editor(organ, case.labels.of(organ), self.reader)))

    def _judge(self, verdict: Callable[[Editor, list[str]], OrganLabels]) -> None:
        """Give the verdict, and go on to the next finding that awaits one."""
        ids = [finding.id for finding in self.selection]
        order = [finding.id for finding in self.shown]
        if ids:
            self._apply(lambda editor: verdict(editor, ids), self.organ)
            place, waiting = order.index(ids[0]), set(self._unreviewed())
            following = [
                finding_id for finding_id in order[place:] + order[:place] if finding_id in waiting
            ]
            if not following:
                self._cases.tell(_("Every listed finding has its verdict."))
            self.select(following[:1] or ids, go_there=bool(following))

    def _travel(self, step: Callable[[], None]) -> None:
        """Undo or redo, and select what that changed, so that the reader sees it happen."""
        before = {finding.id: finding for finding in self.labels.findings}
        step()
        changed = [
            finding.id
            for finding in self.shown
            if (old := before.get(finding.id)) is not finding
            and (old is None or replace(old, predictions=finding.predictions) != finding)
        ]
        self.select(changed[:1] or self._selected, go_there=changed[:1] not in ([], self._selected))


def propose_from_segmentation(
    cases: Cases, review: ReviewSession, node: Any, made_by: str = ""
) -> None:
    """Its shown lesions replace the unreviewed proposals, as one undoable step."""
    case, organ = cases.required(), review.organ
    if (scan := scan_node_of(node)) and not any(scan is volume.node for volume in case.volumes):
        raise InputError(_("{name} was made on another scan.").format(name=node.GetName()))
    choice = LesionChoice(organ, own_types(cases.workspace, organ))
    found, scans = read_segmentation(node, case.frame), [case.volumes[0].as_scan()]
    proposed = mask_proposals(found, scans, case.labels, choice, made_by)
    if (old := case.labels.of(organ).detection) and (new := proposed.detection):
        # What an earlier search learned of the organ still serves the measurements.
        kept = replace(new, notes=old.notes, organ_mask=old.organ_mask, segment_map=old.segment_map)
        proposed = replace(proposed, detection=kept)
    case.work.merge(Labels(case.labels.volumes, {organ: proposed}))
    count = _("{name} has {count} lesion(s).").format(name=found.name, count=len(proposed.findings))
    cases.tell(" ".join([count, *choice.notes]))
    review.select_first_unreviewed()
