"""The panel's list of cases, and the row that finishes the open one."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import qt
from slicer.i18n import tr as _

from LiverLungCADLib.core.labels import CLOSED
from LiverLungCADLib.labels.workspace import STATUSES, WorklistEntry

from ..logic.cases import Cases
from ..logic.review import ReviewSession
from ..logic.worklist import Worklist
from ..words import review_names
from .widgets import Command, Guard, button, column, combo, label, row, set_cells, show_text, table

READER_SETTING = "LiverLungCAD/Reader"
_OPEN = tuple(status for status in (*STATUSES, None) if status not in CLOSED)
_FILTERS = ((), _OPEN, *((status,) for status in STATUSES))


class WorklistSection:
    """`widget` is the list with its filter, and `verdicts` the row that sets the status."""

    def __init__(
        self,
        cases: Cases,
        review: ReviewSession,
        worklist: Worklist,
        guard: Guard,
        make_room: Callable[[bool], object],
    ) -> None:
        """`make_room` is told whether the list stands in for the other ways to choose a scan."""
        self._cases, self._review, self._worklist = cases, review, worklist
        self._rows: list[WorklistEntry] = []
        self._workspace: Path | None = None
        self.steps = steps = self._steps()
        self.buttons = {
            name: button(step.caption, step.tip, guard(step.action)) for name, step in steps.items()
        }
        self.buttons["previous"].setText(steps["previous"].text)
        tip = _("Show the workspace's cases as they are now, or hide them")
        self.toggle = button("", tip, guard(self._on_toggled), checkable=True)
        names = [review_names()[status] for status in STATUSES]
        self.filter = combo(guard(self._on_filter), [_("all cases"), _("not finished"), *names])
        self.search, self.reader = qt.QLineEdit(), qt.QLineEdit()
        self.search.setPlaceholderText(_("Find case or reader"))
        self.search.textEdited.connect(guard(self._on_filter))
        self.reader.setText(review.reader)
        self.reader.setToolTip(_("Your name, which signs your changes"))
        self.reader.editingFinished.connect(guard(self._on_reader))
        for field in (self.search, self.reader):
            field.setFocusPolicy(qt.Qt.ClickFocus)  # Or it could take the keys unasked.
            field.returnPressed.connect(lambda *_, field=field: field.clearFocus())
        self.table = table([_("Case"), _("Status"), _("Found"), _("Reader")], (130, 122, 46, 60))
        self.table.setSelectionMode(qt.QAbstractItemView.SingleSelection)
        self.table.setFocusPolicy(qt.Qt.NoFocus)
        self.table.setFixedHeight(136)
        self.table.cellClicked.connect(
            lambda place, *_: guard(partial(worklist.open, self._rows[place].folder))()
        )
        me = label(_("I am"))
        me.setWordWrap(False)
        tools = row(self.filter, self.search, me, self.reader, stretch=(5, 6, 0, 4))
        self._list = column(tools, self.table)
        top = row(self.toggle, self.buttons["previous"], self.buttons["next"], stretch=(4, 3, 3))
        self.title = label(style="font-weight: bold")
        self.widget = column(top, self._list, self.title)
        self._make_room = make_room
        self.status = combo(guard(self._on_status), names)
        self.status.setToolTip(_("The case's status. Only done and confirmed normal cases train"))
        self.verdicts = row(self.status, self.buttons["done"], self.buttons["normal"])

    def refresh(self) -> None:
        worklist, case = self._worklist, self._cases.current
        entries = worklist.entries
        if self._workspace != self._cases.workspace:
            self._workspace = self._cases.workspace
            self.toggle.setChecked(len(entries) > 1)
        closed = sum(entry.status in CLOSED for entry in entries.values())
        self.toggle.setText(_("Worklist ({closed}/{all})").format(closed=closed, all=len(entries)))
        self.buttons["next"].setText(self.steps["next"].text if case else _("Resume"))
        self._list.setVisible(is_shown := self.toggle.isChecked())
        self._make_room(is_shown and worklist.loader.opened_the_case)
        if is_shown:
            self._fill()
        entry = (
            entries.get(case.work.folder) if case and len(entries) > 1 and not is_shown else None
        )
        show_text(self.title, entry.name if entry and entry.name != entry.folder.name else "")
        self.verdicts.setEnabled(case is not None)
        self.status.setCurrentIndex(STATUSES.index(self._review.labels.review_status))

    def _fill(self) -> None:
        rows, names, here = self._worklist.shown, review_names(), self._worklist.open_folder
        self.table.setRowCount(len(rows))
        for place, entry in enumerate(rows):
            if self._rows[place : place + 1] != [entry]:
                status = names[entry.status]
                if entry.conflicts:
                    status = _("CONFLICT, {status}").format(status=status)
                found = str(entry.findings) if entry.detected or entry.findings else ""
                set_cells(self.table, place, (entry.name, status, found, entry.reader))
        self._rows = rows
        place = next((place for place, entry in enumerate(rows) if entry.folder == here), -1)
        if place != self.table.currentRow():
            self.table.setCurrentCell(place, 0, qt.QItemSelectionModel.NoUpdate)
        self.table.clearSelection()
        if place >= 0:
            self.table.setRangeSelected(qt.QTableWidgetSelectionRange(place, 0, place, 3), True)

    def _on_toggled(self) -> None:
        if self.toggle.isChecked():
            self._worklist.reload()
        self.refresh()

    def _on_filter(self) -> None:
        self._worklist.statuses = _FILTERS[self.filter.currentIndex]
        self._worklist.search = self.search.text
        self.refresh()

    def _on_reader(self) -> None:
        self._review.reader = self.reader.text.strip() or self._review.reader
        self.reader.setText(self._review.reader)
        qt.QSettings().setValue(READER_SETTING, self._review.reader)

    def _on_status(self) -> None:
        self._review.set_status(STATUSES[self.status.currentIndex])

    def _steps(self) -> dict[str, Command]:
        step, finish = self._worklist.step, self._worklist.finish
        done = _("Every lesion has an accepted box. Goes on to the next case")
        normal = _("There is no lesion. Goes on to the next case")
        return {
            "previous": Command(("Shift+P",), _("Previous case"), "Shift+P", partial(step, -1)),
            "next": Command(("Shift+N",), _("Next case"), "Shift+N", partial(step, 1)),
            "done": Command(("K",), _("Done"), done, partial(finish, "done")),
            "normal": Command(("O",), _("Normal"), normal, partial(finish, "confirmed normal")),
        }
