"""The workspace's finished cases, each with a tick."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import qt
from slicer.i18n import tr as _

from LiverLungCADLib.core.labels import FINISHED
from LiverLungCADLib.core.lesion_types import OrganName
from LiverLungCADLib.workspace.cases import WorklistEntry

from ..logic.case_names import read_named_worklist
from ..panel.widgets import set_cells, set_columns, silenced
from ..words import review_names, short_name


class CaseList:
    """The table in which the user ticks the cases to train on."""

    def __init__(self, ui: Any, on_tick: Callable[[], object]) -> None:
        self._on_tick = on_tick
        self._entries: list[WorklistEntry] = []
        self._unfinished = 0
        self._unticked: set[Path] = set()
        self.table, self.count = ui.casesTable, ui.countLabel
        set_columns(self.table, (None, "8888-88-88", review_names()["confirmed normal"], "88"))
        self.table.itemChanged.connect(self._on_item)
        ui.allButton.clicked.connect(partial(self._tick_all, True))
        ui.noneButton.clicked.connect(partial(self._tick_all, False))

    @property
    def chosen(self) -> tuple[str, ...]:
        """The names of their folders."""
        return tuple(
            entry.folder.name for entry in self._entries if entry.folder not in self._unticked
        )

    def read(self, workspace: Path, organ: OrganName) -> None:
        entries = read_named_worklist(workspace, organ)
        self._entries = [entry for entry in entries if entry.status in FINISHED]
        self._unfinished = len(entries) - len(self._entries)
        self._fill()

    def _fill(self) -> None:
        names = review_names()
        with silenced(self.table):
            self.table.setRowCount(len(self._entries))
            for place, entry in enumerate(self._entries):
                name, status = short_name(entry.name), names[entry.status]
                set_cells(self.table, place, (name, entry.date, status, str(entry.findings)))
                tick = qt.Qt.Unchecked if entry.folder in self._unticked else qt.Qt.Checked
                self.table.item(place, 0).setCheckState(tick)
        self.table.setColumnHidden(1, not any(entry.date for entry in self._entries))
        self._show_count()

    def _show_count(self) -> None:
        text = _("{chosen} of {finished} finished cases chosen. Not finished: {others}.")
        if not self._entries:
            text = _('Mark cases "done" or "confirmed normal" in LiverLungCAD first.')
        self.count.setText(
            text.format(
                chosen=len(self.chosen), finished=len(self._entries), others=self._unfinished
            )
        )

    def _on_item(self, item: qt.QTableWidgetItem) -> None:
        folder = self._entries[item.row()].folder
        if item.checkState() == qt.Qt.Checked:
            self._unticked.discard(folder)
        else:
            self._unticked.add(folder)
        self._show_count()
        self._on_tick()

    def _tick_all(self, ticked: bool, *_arguments: object) -> None:
        self._unticked = set() if ticked else {entry.folder for entry in self._entries}
        self._fill()
        self._on_tick()
