"""The reader's steps through the open case: what is listed, what is selected, and each edit."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from slicer.i18n import tr as _

from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.edits import Editor
from LiverLungCADLib.core.finding import Finding, most_worrying_first
from LiverLungCADLib.core.labels import FINISHED, OrganLabels, ReviewStatus
from LiverLungCADLib.core.lesion_types import OrganName
from LiverLungCADLib.core.measurements import Calliper
from LiverLungCADLib.labels.exchange import import_findings
from LiverLungCADLib.organs import organ_names

from ..scene.observers import Signal
from .cases import Cases

_TOUCHING_MM = 5


class ReviewSession:
    """One organ's findings in the open case. Edits act on the selection, and save at once."""

    def __init__(self, cases: Cases, reader: str) -> None:
        self._cases, self.reader = cases, reader
        self.organ = organ_names()[0]
        self._min_score: float | None = None
        self._selected: list[str] = []
        self.moved_on = Signal()
        """Another finding was chosen, and the views should go to it."""
        cases.opened.connect(self._reset)

    @property
    def labels(self) -> OrganLabels:
        case = self._cases.current
        return case.labels.of(self.organ) if case else OrganLabels()

    @property
    def min_score(self) -> float:
        """The slider's value, or until it is moved the detection's threshold."""
        return self.labels.threshold if self._min_score is None else self._min_score

    @property
    def shown(self) -> list[Finding]:
        """The slider hides only what nobody has looked at."""
        min_score = self.min_score
        findings = [
            finding
            for finding in self.labels.findings
            if finding.status != "deleted"
            and (finding.has_readers_work or finding.is_reported(min_score))
        ]
        return sorted(findings, key=most_worrying_first)

    @property
    def selection(self) -> list[Finding]:
        """The first is the one with handles."""
        shown = {finding.id: finding for finding in self.shown}
        return [shown[finding_id] for finding_id in self._selected if finding_id in shown]

    @property
    def current(self) -> Finding | None:
        return next(iter(self.selection), None)

    def set_organ(self, organ: OrganName) -> None:
        self.organ = organ
        self._reset()
        self._cases.changed.emit()

    def set_min_score(self, score: float) -> None:
        self._min_score = score
        self._cases.changed.emit()

    def select(self, ids: Sequence[str], *, go_there: bool = True) -> None:
        """Select findings by their ids. With `go_there` the views centre on the first."""
        self._selected = list(ids)
        if go_there and ids:
            self.moved_on.emit()
        self._cases.changed.emit()

    def step(self, rows: int) -> None:
        """Move the selection down by so many rows, or up if negative, round the list."""
        ids, current = [finding.id for finding in self.shown], self.current
        if ids:
            place = ids.index(current.id) + rows if current else min(rows, 0)
            self.select([ids[place % len(ids)]])

    def select_first_unreviewed(self) -> None:
        self.select(self._unreviewed()[:1] or [finding.id for finding in self.shown][:1])

    def accept(self) -> None:
        self._judge(Editor.accept)

    def reject(self) -> None:
        self._judge(Editor.reject)

    def delete(self) -> None:
        self._judge(Editor.delete)

    def accept_rest(self) -> None:
        self._edit(lambda editor: editor.accept(self._unreviewed()))

    def reject_rest(self) -> None:
        self._edit(lambda editor: editor.reject(self._unreviewed()))

    def set_status(self, status: ReviewStatus) -> None:
        """Set the case's review status. Raises InputError if its findings do not allow it."""
        if status in FINISHED and self.labels.obstacle_to(status):
            # Show what stands in the way, even if the slider hid it.
            self._min_score = None
            self.select_first_unreviewed()
        self._edit(lambda editor: editor.set_status(status))

    def set_type(self, kind: str | None) -> None:
        if finding := self.current:
            self._edit(lambda editor: editor.set_type(finding.id, kind))

    def set_note(self, finding_id: str, note: str) -> None:
        self._edit(lambda editor: editor.set_note(finding_id, note))

    def set_calliper(self, calliper: Calliper | None) -> None:
        if finding := self.current:
            self._edit(lambda editor: editor.set_calliper(finding.id, calliper))

    def draw(self, cuboid: Cuboid, on: str = "") -> None:
        """Add a finding, in LPS millimetres, and select it. `on` is as for `Editor.draw`."""
        self._edit(lambda editor: editor.draw(cuboid, on))
        self.select([self.labels.findings[-1].id])

    def change_boxes(
        self, reshaped: dict[str, Cuboid], deleted: Sequence[str] = (), on: str | None = None
    ) -> None:
        """Give findings new cuboids by their ids, and delete others, as one undoable step."""

        def change(editor: Editor) -> OrganLabels:
            for finding_id, cuboid in reshaped.items():
                editor = replace(editor, labels=editor.reshape(finding_id, cuboid, on))
            return editor.delete(deleted)

        self._edit(change)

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
            self._edit(lambda editor: editor.merge(first.id, [other.id for other in others]))
            self.select([first.id, *(other.id for other in others)], go_there=False)
        else:
            self._cases.tell(_("No other finding touches this one. Ctrl-click the rows to merge."))

    def undo(self) -> None:
        if case := self._cases.current:
            self._travel(case.work.undo)

    def redo(self) -> None:
        if case := self._cases.current:
            self._travel(case.work.redo)

    def import_file(self, path: Path) -> None:
        """Merge the findings of a labels.json, Markups file, CSV or DICOM SR into the case."""
        if case := self._cases.current:
            reference = case.volumes[0]
            names = (reference.name, reference.study, *map(str, reference.paths))
            found = import_findings(path, case.labels, self.organ, case.field, self.reader, names)
            case.work.merge(found)
            self.select_first_unreviewed()

    def _reset(self) -> None:
        self._min_score, self._selected = None, []

    def _unreviewed(self) -> list[str]:
        return [finding.id for finding in self.shown if finding.status == "unreviewed"]

    def _edit(self, change: Callable[[Editor], OrganLabels], *, announce: bool = True) -> None:
        if case := self._cases.current:
            case.work.edit(self.organ, change(Editor(self.organ, self.labels, self.reader)))
            if announce:
                self._cases.changed.emit()

    def _judge(self, verdict: Callable[[Editor, list[str]], OrganLabels]) -> None:
        """Give the verdict, and go on to the next finding that awaits one."""
        ids = [finding.id for finding in self.selection]
        order = [finding.id for finding in self.shown]
        if ids:
            self._edit(lambda editor: verdict(editor, ids), announce=False)
            place, waiting = order.index(ids[0]), self._unreviewed()
            following = [
                finding_id for finding_id in order[place:] + order[:place] if finding_id in waiting
            ]
            self.select(following[:1] or ids, go_there=bool(following))

    def _travel(self, step: Callable[[], None]) -> None:
        """Undo or redo, and select what that changed, so that the reader sees it happen."""
        before = {replace(finding, predictions=()) for finding in self.labels.findings}
        step()
        changed = [
            finding.id for finding in self.shown if replace(finding, predictions=()) not in before
        ]
        self.select(changed[:1] or self._selected, go_there=changed[:1] not in ([], self._selected))
