"""The list of findings, and the steps that the reader takes on them and in the views."""

from functools import partial
from typing import Any

import qt
from slicer.i18n import tr as _

from LiverLungCADLib.core.finding import Finding
from LiverLungCADLib.reporting.markups import status_rgb

from ..jobs.assessing import ClickKind
from ..jobs.install import for_detection
from ..logic.module_logic import LiverLungCADLogic
from ..scene import views
from ..words import size_cell, status_names, type_cell
from .commands import Command, Commands
from .widgets import GREY, Action, Guard, on_choice, select_rows, set_cells, set_columns, silenced

_TYPE_COLUMN, _STATUS_COLUMN = 2, 4


class FindingsTable:
    """A row for each finding that is shown. Its selection is the review's."""

    def __init__(self, table: Any, logic: LiverLungCADLogic, guard: Guard) -> None:
        self._table, self._follow_up = table, logic.follow_up
        self._review = review = logic.review
        self._rows: list[tuple[Finding, str, str | None]] = []
        """Each row's finding, its name, and the id of the one that it repeats."""
        self._filling = False
        set_columns(table, ("liver-8 #8", "0.88", None, "~888 mm", status_names()["unreviewed"]))
        on_selection = guard(self._on_selection)
        table.itemSelectionChanged.connect(lambda *_: self._filling or on_selection())
        # A click on the row that is already selected brings the views back to it.
        table.cellClicked.connect(guard(review.moved_on.emit))

    def refresh(self) -> None:
        duplicates, before = self._review.labels.duplicates, self._rows
        self._rows = [
            (
                self._follow_up.as_reported(finding),
                self._follow_up.name_of(finding),
                duplicates.get(finding.id),
            )
            for finding in self._review.shown
        ]
        self._filling = True
        self._table.setRowCount(len(self._rows))
        for place, row in enumerate(self._rows):
            if place >= len(before) or before[place] != row:
                self._fill(place, *row)
        ids = [finding.id for finding in self._review.selection]
        if set(ids) != set(self._selected_ids()):
            places = {finding.id: place for place, (finding, *_rest) in enumerate(self._rows)}
            select_rows(self._table, [places[finding_id] for finding_id in ids])
        self._filling = False

    def _fill(self, place: int, finding: Finding, name: str, same_as: str | None) -> None:
        score = "" if finding.score is None else f"{finding.score:.2f}"
        status = f"= {same_as}" if same_as else status_names()[finding.status]
        cells = (name, score, type_cell(finding), size_cell(finding), status)
        set_cells(self._table, place, cells)
        self._table.item(place, 0).setToolTip(finding.id)
        if finding.type is None:
            self._table.item(place, _TYPE_COLUMN).setForeground(qt.QBrush(qt.QColor(*GREY)))
        tint = qt.QColor(*status_rgb(finding.status), 90)
        self._table.item(place, _STATUS_COLUMN).setBackground(qt.QBrush(tint))

    def _selected_ids(self) -> list[str]:
        places = sorted({item.row() for item in self._table.selectedItems()})
        return [self._rows[place][0].id for place in places]

    def _on_selection(self) -> None:
        before, now = [finding.id for finding in self._review.selection], self._selected_ids()
        kept = [finding_id for finding_id in before if finding_id in now]
        self._review.select(list(dict.fromkeys([*kept, *now])), go_there=not kept)


class FindingsSection:
    """The score slider, the order and the table, with the Edit and View menus."""

    def __init__(self, ui: Any, logic: LiverLungCADLogic, commands: Commands, guard: Guard) -> None:
        self._ui, self._logic, self._review = ui, logic, logic.review
        self.table = FindingsTable(ui.findingsTable, logic, guard)
        self._orders = {"score": _("By score"), "size": _("By size"), "position": _("Top down")}
        on_choice(ui.orderBox, guard(self._on_order), list(self._orders.values()))
        ui.scoreSlider.valueChanged.connect(
            guard(lambda: logic.review.set_min_score(ui.scoreSlider.value / 100))
        )
        self._add_edits(commands)
        self._add_views(commands)

    def refresh(self) -> None:
        ui, review, shown = self._ui, self._review, self._review.shown
        self.table.refresh()
        title = _("Findings: {count}, {waiting} to review") if shown else _("Findings")
        waiting = sum(finding.status == "unreviewed" for finding in shown)
        is_unmarked = self._logic.follow_up.unmarked is not None
        ui.acceptButton.setText(_("Here") if is_unmarked else _("Accept"))
        ui.rejectButton.setText(_("Gone") if is_unmarked else _("Reject"))
        ui.findingsSection.setText(title.format(count=len(shown), waiting=waiting))
        hidden = sum(finding.status != "deleted" for finding in review.labels.findings) - len(shown)
        text = _("Score {score:.2f}+ ({count} hidden)") if hidden else _("Score {score:.2f}+")
        ui.scoreLabel.setText(text.format(score=review.min_score, count=hidden))
        with silenced(ui.scoreSlider):
            ui.scoreSlider.setValue(round(100 * review.min_score))
        ui.scoreSlider.setEnabled(review.labels.detection is not None)
        ui.orderBox.setCurrentIndex(list(self._orders).index(review.order))

    def _on_order(self) -> None:
        self._review.set_order(list(self._orders)[self._ui.orderBox.currentIndex])

    def _add_edits(self, commands: Commands) -> None:
        review, overlay, cases = self._review, self._logic.overlay, self._logic.cases
        on_selected = partial(Command, enabled=lambda: review.current)
        on_list = partial(Command, enabled=lambda: review.shown)
        on_rest = partial(
            Command, enabled=lambda: any(row.status == "unreviewed" for row in review.shown)
        )

        follow_up = self._logic.follow_up

        def verdict(text: str, on_finding: Action, on_unmarked: Action, key: str) -> Command:
            return Command(
                text,
                lambda: on_finding() if review.current else on_unmarked(),
                [key],
                lambda: review.current or follow_up.unmarked,
            )

        def clicking(text: str, kind: ClickKind, key: str) -> Command:
            toggle = partial(self._logic.tools.toggle_clicking, kind)
            return Command(
                text,
                lambda: self._logic.installer.ensure(for_detection(), toggle),
                [key],
                lambda: cases.current if kind == "lesion" else review.current,
                lambda: self._logic.tools.clicking == kind,
            )

        commands.add(
            addLesion=clicking(_("Add a missed lesion with one click"), "lesion", "Space"),
            addPart=clicking(_("Add a part with a click"), "add", "Shift+A"),
            removePart=clicking(_("Remove a part with a click"), "remove", "Shift+X"),
            correct=on_selected(
                _("Correct the outline in Segment Editor"), overlay.correct_outline, ["Shift+E"]
            ),
            fit=on_selected(_("Fit the box to the outline"), review.fit_box, ["Shift+J"]),
            clearCallipers=Command(
                _("Return to the measured axes"),
                review.clear_callipers,
                enabled=lambda: (
                    (f := review.current) and (f.calliper or f.short_calliper or f.viable_calliper)
                ),
            ),
            accept=verdict(
                _("It is a lesion. Go to the next"), review.accept, follow_up.mark_here, "A"
            ),
            reject=verdict(
                _("It is no lesion. Go to the next"), review.reject, follow_up.mark_gone, "X"
            ),
            next=on_list(_("Next finding"), partial(review.step, 1), ["N"]),
            previous=on_list(_("Previous finding"), partial(review.step, -1), ["P"]),
            draw=Command(
                _("Draw the box of a missed lesion"),
                self._logic.tools.toggle_drawing,
                ["D"],
                lambda: cases.current,
                lambda: self._logic.tools.draw_tool.active,
            ),
            calliper=on_selected(
                _("Callipers"),
                self._logic.navigation.toggle_calliper,
                ["C"],
                checked=lambda: self._logic.navigation.calliper_shown,
            ),
            viable=on_selected(
                _("Measure the viable part of a treated lesion"),
                self._logic.tools.toggle_viable_part,
                ["Shift+I"],
                checked=lambda: self._logic.tools.viable_tool.active,
            ),
            move=on_selected(
                _("Move the box to the mouse"), self._logic.tools.move_to_cursor, ["J"]
            ),
            grow=on_selected(_("Grow the box"), partial(review.grow, 1), ["."]),
            shrink=on_selected(_("Shrink the box"), partial(review.grow, -1), [","]),
            merge=on_selected(_("Merge selected or touching boxes"), review.merge, ["M"]),
            cut=on_selected(
                _("Cut it in two along a line"),
                self._logic.tools.toggle_cutting,
                ["Shift+M"],
                checked=lambda: self._logic.tools.cut_tool.active,
            ),
            delete=on_selected(_("Delete"), review.delete, ["Del", "Backspace"]),
            acceptRest=on_rest(_("Accept the rest"), review.accept_rest),
            rejectRest=on_rest(_("Reject the rest"), review.reject_rest),
            undo=Command(
                _("Undo"),
                review.undo,
                ["Z", "Ctrl+Z"],
                lambda: cases.current and cases.current.work.can_undo,
            ),
            redo=Command(
                _("Redo"),
                review.redo,
                ["Y", "Ctrl+Y", "Ctrl+Shift+Z"],
                lambda: cases.current and cases.current.work.can_redo,
            ),
        )
        commands.add_menu(
            self._ui.editButton,
            ("undo", "redo"),
            ("next", "previous"),
            ("addPart", "removePart", "correct"),
            ("calliper", "viable", "clearCallipers"),
            ("fit", "grow", "shrink", "merge", "cut", "delete"),
            ("acceptRest", "rejectRest"),
        )

    def _add_views(self, commands: Commands) -> None:
        overlay, windows, cases = self._logic.overlay, self._logic.windows, self._logic.cases
        on_case = partial(Command, enabled=lambda: cases.current)
        commands.add(
            liverWindow=on_case(_("Liver window"), partial(windows.set_for_organ, "liver"), ["W"]),
            lungWindow=on_case(_("Lung window"), partial(windows.set_for_organ, "lung"), ["L"]),
            mediastinalWindow=on_case(
                _("Mediastinal window"),
                partial(windows.set, views.MEDIASTINAL_WINDOW_HU),
                ["Shift+W"],
            ),
            slab=on_case(
                _("Thin-slab MIP"),
                self._logic.navigation.toggle_slab,
                ["I"],
                checked=views.has_slab,
            ),
            phases=Command(
                _("Phases side by side"),
                self._logic.navigation.toggle_phases,
                ["Q"],
                lambda: cases.current and len(cases.current.volumes) > 1,
                lambda: self._logic.navigation.phase_layout.is_shown,
            ),
            wholeScan=on_case(_("Zoom out"), self._logic.navigation.show_whole_scan, ["U"]),
            hide=on_case(
                _("Hide boxes and outlines"),
                overlay.toggle_hidden,
                ["H"],
                checked=lambda: overlay.hidden,
            ),
        )
        commands.add_menu(
            self._ui.viewButton,
            ("liverWindow", "lungWindow", "mediastinalWindow", "slab"),
            ("phases", "prior", "wholeScan", "hide"),
        )
