"""The open case's name, the list of cases, and the row that finishes the open one."""

from functools import partial
from pathlib import Path
from typing import Any

import qt
from slicer.i18n import tr as _

from LiverLungCADLib.core.labels import CLOSED
from LiverLungCADLib.workspace.cases import STATUSES, WorklistEntry

from ..logic.module_logic import LiverLungCADLogic
from ..logic.settings import READER, WORKSPACE
from ..words import review_names, short_name
from .commands import Command, Commands
from .widgets import (
    Guard,
    on_choice,
    select_rows,
    set_caption,
    set_cells,
    set_columns,
    unfold,
)

_OPEN = tuple(status for status in (*STATUSES, None) if status not in CLOSED)
_FILTERS = ((), _OPEN, *((status,) for status in STATUSES))


class WorklistSection:
    """The list is read again whenever it is unfolded."""

    def __init__(self, ui: Any, logic: LiverLungCADLogic, commands: Commands, guard: Guard) -> None:
        self._ui, self._cases, self._review = ui, logic.cases, logic.review
        self._worklist = worklist = logic.worklist
        self._rows: list[WorklistEntry] = []
        self._workspace: Path | None = None
        self._is_fresh = False
        """The list has just been read, and unfolds by itself."""
        on_case = partial(Command, enabled=lambda: logic.cases.current)
        done = _("Every lesion has an accepted box. Go to the next case")
        normal = _("There is no lesion. Go to the next case")
        commands.add(
            case=Command(_("Show the worklist"), self._show_list),
            previousCase=Command(_("Previous case"), partial(worklist.step, -1), ["Shift+P"]),
            nextCase=Command(_("Next case"), partial(worklist.step, 1), ["Shift+N"]),
            done=on_case(done, partial(worklist.finish, "done"), ["K"]),
            normal=on_case(normal, partial(worklist.finish, "confirmed normal"), ["O"]),
            workspace=Command(_("Choose the workspace..."), self._choose_workspace),
        )
        names = [review_names()[status] for status in STATUSES]
        on_choice(ui.statusBox, guard(self._on_status), names)
        on_choice(ui.filterBox, guard(self._on_filter), [_("all cases"), _("not finished"), *names])
        ui.searchField.textEdited.connect(guard(self._on_filter))
        ui.readerField.editingFinished.connect(guard(self._on_reader))
        for field in (ui.searchField, ui.readerField):
            field.returnPressed.connect(lambda *_, field=field: field.clearFocus())
        ui.worklistSection.contentsCollapsed.connect(lambda *_: self._on_folded())
        set_columns(
            ui.casesTable, (None, "8888-88-88", review_names()["second opinion"], "88", "Reader 8")
        )
        ui.casesTable.cellClicked.connect(
            lambda place, *_: guard(partial(worklist.open, self._rows[place].folder))()
        )

    def refresh(self) -> None:
        ui, case, entries = self._ui, self._cases.current, self._worklist.entries
        if self._workspace != self._cases.workspace:
            self._workspace = self._cases.workspace
            if len(entries) > 1 and case is None:
                self._is_fresh = True
                ui.worklistSection.collapsed, ui.caseSection.collapsed = False, True
                self._is_fresh = False
        closed = sum(entry.status in CLOSED for entry in entries.values())
        title = _("Worklist: {closed} of {all} finished") if entries else _("Worklist")
        ui.worklistSection.setText(title.format(closed=closed, all=len(entries)))
        set_caption(ui.caseButton, case.title if case else _("No case is open"))
        ui.nextCaseButton.setText(_("Next") if case else _("Resume"))
        for widget in (ui.statusBox, ui.finishButton):
            widget.setEnabled(case is not None)
        ui.statusBox.setCurrentIndex(STATUSES.index(self._review.labels.review_status))
        if not ui.readerField.modified:
            ui.readerField.setText(self._review.reader)
        ui.workspaceField.setText(str(self._cases.workspace))
        if not ui.worklistSection.collapsed:
            self._fill()

    def _fill(self) -> None:
        table, rows, names = self._ui.casesTable, self._worklist.shown, review_names()
        table.setRowCount(len(rows))
        for place, entry in enumerate(rows):
            if self._rows[place : place + 1] != [entry]:
                status = names[entry.status]
                if entry.conflicts:
                    status = _("{status}, CONFLICT").format(status=status)
                found = str(entry.findings) if entry.detected or entry.findings else ""
                cells = (short_name(entry.name), entry.date, status, found, entry.reader)
                set_cells(table, place, cells)
        table.setColumnHidden(1, not any(entry.date for entry in rows))
        self._rows, here = rows, self._worklist.open_folder
        select_rows(table, [place for place, entry in enumerate(rows) if entry.folder == here])

    def _show_list(self) -> None:
        unfold(self._ui.sectionsArea, self._ui.worklistSection)

    def _on_folded(self) -> None:
        if not self._ui.worklistSection.collapsed and not self._is_fresh:
            self._worklist.reload()
            self.refresh()

    def _on_filter(self) -> None:
        self._worklist.statuses = _FILTERS[self._ui.filterBox.currentIndex]
        self._worklist.search = self._ui.searchField.text
        self.refresh()

    def _on_reader(self) -> None:
        self._review.reader = self._ui.readerField.text.strip() or self._review.reader
        self._ui.readerField.setText(self._review.reader)
        READER.set(self._review.reader)

    def _on_status(self) -> None:
        self._review.set_status(STATUSES[self._ui.statusBox.currentIndex])

    def _choose_workspace(self) -> None:
        title, before = _("Choose the folder for labels"), str(self._cases.workspace)
        if name := qt.QFileDialog.getExistingDirectory(self._ui.openButton, title, before):
            WORKSPACE.set(name)
            self._cases.set_workspace(Path(name))
