"""The list of findings."""

from typing import Any

import qt
from slicer.i18n import tr as _

from LiverLungCADLib.labels.markups import STATUS_COLOURS

from .opinion_words import type_cell
from .review import Review
from .widgets import Guard, table
from .words import status_names

_TYPE_COLUMN, _STATUS_COLUMN = 2, 4


class FindingsTable:
    def __init__(self, review: Review, guard: Guard) -> None:
        self._review = review
        self._rows: list[tuple[str, ...]] = []
        self._filling = False
        headers = [_("Id"), _("Score"), _("Type"), _("Size"), _("Status")]
        self.widget = table(headers, (58, 42, 134, 56, 78))
        self.widget.setSelectionMode(qt.QAbstractItemView.ExtendedSelection)
        self.widget.setMinimumHeight(130)
        on_selection = guard(self._on_selection)
        self.widget.itemSelectionChanged.connect(lambda *_: self._filling or on_selection())
        # A click on the row that is already selected brings the views back to it.
        self.widget.cellClicked.connect(guard(review.moved_on.emit))

    def refresh(self) -> None:
        findings, statuses = self._review.shown, status_names()
        rows = [
            (
                finding.id,
                "" if finding.score is None else f"{finding.score:.2f}",
                type_cell(finding),
                "" if finding.long_axis_mm is None else f"{finding.long_axis_mm:.0f} mm",
                statuses[finding.status],
            )
            for finding in findings
        ]
        self._filling = True
        self.widget.setRowCount(len(rows))
        for place, (finding, cells) in enumerate(zip(findings, rows, strict=True)):
            if self._rows[place : place + 1] != [cells]:
                for number, text in enumerate(cells):
                    self.widget.setItem(place, number, qt.QTableWidgetItem(text))
                if finding.type is None:
                    grey = qt.QBrush(qt.QColor(128, 128, 128))
                    self.widget.item(place, _TYPE_COLUMN).setForeground(grey)
                tint = qt.QColor(
                    *(round(255 * part) for part in STATUS_COLOURS[finding.status]), 90
                )
                self.widget.item(place, _STATUS_COLUMN).setBackground(qt.QBrush(tint))
        self._rows = list(rows)
        self._show_selection([finding.id for finding in self._review.selection])
        self._filling = False

    def _show_selection(self, ids: list[str]) -> None:
        if set(ids) == set(self._selected_ids()):
            return
        places = [place for one in ids for place, row in enumerate(self._rows) if row[0] == one]
        self.widget.clearSelection()
        if places:
            # Not `selectRow`, whose effect depends on the modifier keys that are held.
            self.widget.setCurrentCell(places[0], 0, qt.QItemSelectionModel.NoUpdate)
        for place in places:
            self.widget.setRangeSelected(qt.QTableWidgetSelectionRange(place, 0, place, 4), True)

    def _selected_ids(self) -> list[str]:
        items: list[Any] = self.widget.selectedItems()
        return [self._rows[place][0] for place in sorted({item.row() for item in items})]

    def _on_selection(self) -> None:
        before, now = [finding.id for finding in self._review.selection], self._selected_ids()
        kept = [one for one in before if one in now]
        self._review.select(kept + [one for one in now if one not in kept], go_there=not kept)
