"""The middle of the panel: the findings, and every step that a key or button takes on them."""

from functools import partial
from typing import Any

import qt
from slicer.i18n import tr as _

from LiverLungCADLib.core.finding import Finding
from LiverLungCADLib.labels.markups import status_rgb
from LiverLungCADLib.organs import organ_named

from ..logic.cases import Cases
from ..logic.overlay import Overlay
from ..logic.predictions import Predictions
from ..logic.review import ReviewSession
from ..words import (
    describe_finding,
    describe_predictions,
    meanings,
    size_cell,
    status_names,
    type_cell,
    type_names,
)
from .widgets import (
    Command,
    Guard,
    button,
    column,
    combo,
    label,
    row,
    set_cells,
    set_items,
    show_text,
    table,
)

_TYPE_COLUMN, _STATUS_COLUMN = 2, 4


class FindingsTable:
    """A row for each finding that is shown. Its selection is the review's."""

    def __init__(self, review: ReviewSession, guard: Guard) -> None:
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
        duplicates = self._review.labels.duplicates
        rows = [
            (
                finding.id,
                "" if finding.score is None else f"{finding.score:.2f}",
                type_cell(finding),
                size_cell(finding),
                _("same as {id}").format(id=duplicates[finding.id])
                if finding.id in duplicates
                else statuses[finding.status],
            )
            for finding in findings
        ]
        self._filling = True
        self.widget.setRowCount(len(rows))
        for place, (finding, cells) in enumerate(zip(findings, rows, strict=True)):
            if self._rows[place : place + 1] != [cells]:
                set_cells(self.widget, place, cells)
                if finding.type is None:
                    grey = qt.QBrush(qt.QColor(128, 128, 128))
                    self.widget.item(place, _TYPE_COLUMN).setForeground(grey)
                tint = qt.QColor(*status_rgb(finding.status), 90)
                self.widget.item(place, _STATUS_COLUMN).setBackground(qt.QBrush(tint))
        self._rows = list(rows)
        self._show_selection([finding.id for finding in self._review.selection])
        self._filling = False

    def _show_selection(self, ids: list[str]) -> None:
        if set(ids) == set(self._selected_ids()):
            return
        places = [
            place
            for finding_id in ids
            for place, row in enumerate(self._rows)
            if row[0] == finding_id
        ]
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
        kept = [finding_id for finding_id in before if finding_id in now]
        self._review.select(
            kept + [finding_id for finding_id in now if finding_id not in kept], go_there=not kept
        )


class ReviewSection:
    """The score slider, the table, the selected finding's details, and the buttons."""

    def __init__(
        self,
        cases: Cases,
        review: ReviewSession,
        overlay: Overlay,
        predictions: Predictions,
        guard: Guard,
    ) -> None:
        self._cases, self._review, self._overlay = cases, review, overlay
        self._predictions = predictions
        self._noted: str | None = None
        self.steps = self._steps()
        self.buttons = {
            name: button(
                step.caption,
                step.tip,
                guard(step.action),
                checkable=name in ("draw", "calliper", "hide"),
            )
            for name, step in self.steps.items()
            if step.text
        }
        self.slider, self._score = qt.QSlider(), label()
        self.slider.setOrientation(qt.Qt.Horizontal)
        self.slider.setRange(0, 100)
        self.slider.setFocusPolicy(qt.Qt.TabFocus)
        self.slider.setToolTip(_("Hides unreviewed findings with a lower score"))
        self.slider.valueChanged.connect(
            guard(lambda: review.set_min_score(self.slider.value / 100))
        )
        self.table, self.details = FindingsTable(review, guard), label()
        self.advice, self.meaning = label(), label(style="color: gray")
        self.type = combo(guard(lambda: self._set_type(self.type.currentIndex)))
        self.note = qt.QLineEdit()
        self.note.setPlaceholderText(_("Note (E)"))
        # Leaving the field, or any other step, ends the note: the guard calls `finish_note`.
        self.note.editingFinished.connect(guard(lambda: None))
        self.note.returnPressed.connect(lambda *_: self.table.widget.setFocus())
        self.widget = column(
            row(self._score, self.slider, stretch=(2, 3)),
            self.table.widget,
            self.details,
            self.advice,
            self.meaning,
            row(self.type, self.note, stretch=(2, 3)),
            self._row("accept", "reject", "previous", "next"),
            self._row("draw", "merge", "calliper", "delete"),
            self._row("undo", "redo", "accept_rest", "reject_rest"),
            self._row("hide", "liver_window", "lung_window"),
            growing=self.table.widget,
        )
        cases.closing.connect(self.finish_note)

    @property
    def is_writing(self) -> bool:
        return bool(self.note.modified)

    def finish_note(self) -> None:
        """Save the note that is being typed, on the finding for which it was begun."""
        if self.is_writing and self._noted is not None:
            self.note.setModified(False)
            self._review.set_note(self._noted, self.note.text)

    def refresh(self) -> None:
        review, case = self._review, self._cases.current
        finding, shown = review.current, review.shown
        self.widget.setEnabled(case is not None)
        self.table.refresh()
        hidden = sum(finding.status != "deleted" for finding in review.labels.findings) - len(shown)
        text = _("Score {score:.2f}+ ({count} hidden)") if hidden else _("Score {score:.2f}+")
        self._score.setText(text.format(score=review.min_score, count=hidden))
        self.slider.blockSignals(True)
        self.slider.setValue(round(100 * review.min_score))
        self.slider.blockSignals(False)
        nothing = _("No finding reaches this score. That does not mean that the scan is normal.")
        no_rows = nothing if review.labels.detection and not shown else ""
        show_text(self.details, describe_finding(finding, review.organ) if finding else no_rows)
        show_text(self.advice, self._advice(finding) if finding else "")
        show_text(self.meaning, meanings(finding) if finding else "")
        kinds, names = self._kinds(), type_names()
        items = [f"{names.get(kind, kind)} ({key})" for key, kind in enumerate(kinds)]
        set_items(self.type, items, kinds.index(finding.type) if finding else 0)
        if not self.is_writing:
            self._noted, note = (finding.id, finding.note) if finding else (None, "")
            if self.note.text != note:
                self.note.setText(note)
        for name in ("accept", "reject", "merge", "calliper", "delete"):
            self.buttons[name].setEnabled(finding is not None)
        for field in (self.type, self.note):
            field.setEnabled(finding is not None)
        for name in ("accept_rest", "reject_rest"):
            self.buttons[name].setEnabled(any(row.status == "unreviewed" for row in shown))
        self.buttons["undo"].setEnabled(bool(case and case.work.can_undo))
        self.buttons["redo"].setEnabled(bool(case and case.work.can_redo))
        self.buttons["draw"].setChecked(self._overlay.draw_tool.active)
        self.buttons["calliper"].setChecked(self._overlay.calliper_shown)
        self.buttons["hide"].setChecked(self._overlay.hidden)

    def _advice(self, finding: Finding) -> str:
        cause = self._predictions.failure(finding)
        failure = cause and _("Not classified: {cause}").format(cause=cause)
        return "\n".join(filter(None, [describe_predictions(finding), failure]))

    def _kinds(self) -> list[str | None]:
        finding, kinds = self._review.current, [None, *organ_named(self._review.organ).lesion_types]
        return kinds + ([finding.type] if finding and finding.type not in kinds else [])

    def _set_type(self, number: int) -> None:
        if number < len(kinds := self._kinds()):
            self._review.set_type(kinds[number])

    def _row(self, *names: str) -> object:
        return row(*(self.buttons[name] for name in names))

    def _steps(self) -> dict[str, Command]:
        """Slicer's views keep R, T, F, B, G, V, S and the arrow keys for themselves."""
        review, overlay = self._review, self._overlay
        rest = _("Every unreviewed row that is shown")
        liver, lung = (
            partial(overlay.set_window, organ_named(organ).window_hu) for organ in ("liver", "lung")
        )
        return {
            "accept": Command(("A",), _("Accept"), _("It is a lesion"), review.accept),
            "reject": Command(("X",), _("Reject"), _("It is not a lesion"), review.reject),
            "previous": Command(("P",), _("Back"), _("The row above"), partial(review.step, -1)),
            "next": Command(("N",), _("Next"), _("The row below"), partial(review.step, 1)),
            "draw": Command(("D",), _("Draw"), _("Add a missed lesion"), overlay.toggle_drawing),
            "merge": Command(
                ("M",), _("Merge"), _("Join selected or touching boxes"), review.merge
            ),
            "calliper": Command(
                ("C",), _("Calliper"), _("Edit the long axis"), overlay.toggle_calliper
            ),
            "delete": Command(("Del",), _("Delete"), _("Take it off the list"), review.delete),
            "undo": Command(("Z", "Ctrl+Z"), _("Undo"), "", review.undo),
            "redo": Command(("Y", "Ctrl+Y", "Ctrl+Shift+Z"), _("Redo"), "", review.redo),
            "accept_rest": Command((), _("Accept rest"), rest, review.accept_rest),
            "reject_rest": Command((), _("Reject rest"), rest, review.reject_rest),
            "hide": Command(
                ("H",), _("Hide"), _("See the scan without boxes"), overlay.toggle_hidden
            ),
            "liver_window": Command(("W",), _("Liver window"), "", liver),
            "lung_window": Command(("L",), _("Lung window"), "", lung),
            "note": Command(("E",), "", "", lambda: self.note.setFocus()),
            "move": Command(("J",), "", "", overlay.move_to_cursor),
            "grow": Command(("+", "="), "", "", partial(review.grow, 1)),
            "shrink": Command(("-",), "", "", partial(review.grow, -1)),
            **{
                f"type_{n}": Command((str(n),), "", "", partial(self._set_type, n))
                for n in range(8)
            },
        }
