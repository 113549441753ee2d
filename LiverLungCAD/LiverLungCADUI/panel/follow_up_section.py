"""The prior, the lesions of both studies with their links, and the RECIST response."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import qt
from slicer.i18n import tr as _

from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.core.finding import Progression
from LiverLungCADLib.followup.history import targets_of
from LiverLungCADLib.followup.lesions import TrackedLesion, sizes_over_time
from LiverLungCADLib.organs import organ_named
from LiverLungCADLib.organs.reading import whole_mm
from LiverLungCADLib.reporting.report import responses_in_words

from ..logic.module_logic import LiverLungCADLogic
from ..words import change_cell, describe_change, diameter_cell, short_name, study_name
from .commands import Command, Commands
from .widgets import (
    GREY,
    Action,
    Guard,
    ask_numbers,
    guarded,
    is_sure,
    on_choice,
    select_rows,
    set_cells,
    set_columns,
    set_items,
    show_text,
    unfold,
)

_MOST_ROWS = 4
_BLUE = (61, 143, 214)
_SIDE, _DOT = 30, 3


class FollowUpSection:
    """Only its title is kept up while it is folded."""

    def __init__(self, ui: Any, logic: LiverLungCADLogic, commands: Commands, guard: Guard) -> None:
        self._ui, self._logic, self._review = ui, logic, logic.review
        self._follow_up = follow_up = logic.follow_up
        self._rows: list[tuple[str, ...]] = []
        self._steps: dict[str, list[Action]] = {}
        """By the name of a combo box, what each of its items does."""
        commands.add(
            prior=Command(
                _("Prior side by side"),
                self._toggle_prior,
                ["Shift+Q"],
                lambda: logic.cases.current,
                lambda: logic.prior_view.is_shown,
            ),
            target=Command(
                _("The selected lesion is a RECIST target"),
                follow_up.toggle_target,
                enabled=lambda: self._is_open and follow_up.lesion,
                checked=lambda: self._is_open and self._is_target(follow_up.lesion),
            ),
        )
        for box in (ui.priorBox, ui.linkBox, ui.progressionBox, ui.baselineBox):
            on_choice(box, guard(partial(self._on_choice, box)))
        set_columns(ui.lesionsTable, ("88+88 T", "~888 mm", "~888 mm", None))
        ui.lesionsTable.cellClicked.connect(
            lambda place, *_: guard(lambda: follow_up.select(follow_up.lesions[place]))()
        )
        ui.followUpSection.contentsCollapsed.connect(lambda *_: self._on_folded(commands))

    def _on_folded(self, commands: Commands) -> None:
        self.refresh()
        commands.refresh()

    def refresh(self) -> None:
        ui, follow_up = self._ui, self._follow_up
        ui.followUpSection.setText(self._title())
        if not self._is_open:
            return
        lesion, is_compared = follow_up.lesion, follow_up.comparison is not None
        self._offer_priors()
        self._fill_table(lesion)
        self._offer_links()
        self._offer_judgements(lesion)
        self._offer_baselines()
        organ = organ_named(self._review.organ)
        show_text(ui.changeLabel, describe_change(lesion) if lesion and is_compared else "")
        ui.plotLabel.setVisible(bool(lesion and is_compared))
        if lesion and is_compared:
            sizes = sizes_over_time(self._review.labels, lesion)
            ui.plotLabel.parentWidget().layout().activate()  # So that it has its width.
            points = [(days, organ.diameter_mm(size) if size else None) for days, size in sizes]
            plot_sizes(ui.plotLabel, points)
        case = self._logic.cases.current
        show_text(ui.responseLabel, "\n".join(responses_in_words(case.labels)) if case else "")

    def compare(
        self, folder: Path | None, days: int | None = None, same_patient: bool = False
    ) -> None:
        """Returns at once. The prior, or for None the demo's, then appears beside the case."""
        on_end = partial(self._on_compared, folder, days, same_patient)
        self._logic.comparer.start(
            folder, days, same_patient, guarded(self._logic.cases.tell, on_end)
        )

    @property
    def _is_open(self) -> bool:
        return not self._ui.followUpSection.collapsed

    def _is_target(self, lesion: TrackedLesion | None) -> bool:
        return lesion is not None and not set(lesion.numbers).isdisjoint(self._follow_up.targets)

    def _title(self) -> str:
        follow_up = self._follow_up
        if self._logic.comparer.is_running:
            return str(_("Follow-up: comparing..."))
        if follow_up.comparison and (lesion := follow_up.lesion):
            change = change_cell(lesion, organ_named(self._review.organ))
            return str(_("Follow-up: #{name}, {change}").format(name=lesion.name, change=change))
        if follow_up.earlier and not follow_up.comparison:
            return str(_("Follow-up: {count} earlier case(s)").format(count=len(follow_up.earlier)))
        return str(_("Follow-up"))

    def _offer(self, box: Any, items: list[tuple[str, Action]], current: int) -> None:
        self._steps[box.objectName] = [step for _text, step in items]
        set_items(box, [text for text, _step in items], current)

    def _on_choice(self, box: Any) -> None:
        self._steps[box.objectName][box.currentIndex]()
        self.refresh()

    def _offer_priors(self) -> None:
        follow_up, case = self._follow_up, self._logic.cases.current
        comparison, prior = follow_up.comparison, follow_up.prior
        items: list[tuple[str, Action]] = [(_("No prior"), self._remove)]
        if comparison:
            name = prior and short_name(prior.location.name or prior.folder.name)
            when = (prior and prior.location.study_date) or study_name(comparison.prior.days_before)
            items.append((f"{when}, {name or _('folder not found')}", lambda: None))
        for folder, its in follow_up.earlier:
            if not (prior and prior.folder.resolve() == folder.resolve()):
                parts = filter(None, [its.study_date, short_name(its.name or folder.name)])
                items.append((", ".join(parts), partial(self.compare, folder)))
        if case and case.volumes[0].is_phantom and not comparison:
            items.append((_("Demo: the phantom, earlier"), partial(self.compare, None)))
        items.append((_("Other folder..."), self._ask_folder))
        if prior:
            items.append(
                (_("Give the days between them..."), partial(self._ask_days, prior.folder))
            )
        self._offer(self._ui.priorBox, items, int(comparison is not None))
        self._ui.priorBox.setEnabled(case is not None)

    def _fill_table(self, selected: TrackedLesion | None) -> None:
        table, organ = self._ui.lesionsTable, organ_named(self._review.organ)
        lesions = self._follow_up.lesions if self._follow_up.comparison else []
        table.setVisible(bool(lesions))
        rows = [
            (
                lesion.name + (" T" if self._is_target(lesion) else ""),
                diameter_cell(lesion.prior_size, organ),
                diameter_cell(lesion.size, organ),
                change_cell(lesion, organ),
            )
            for lesion in lesions
        ]
        table.setRowCount(len(rows))
        heights = min(len(rows), _MOST_ROWS) * table.verticalHeader().defaultSectionSize
        table.setFixedHeight(heights + table.horizontalHeader().sizeHint.height() + 4)
        for place, row in enumerate(rows):
            if self._rows[place : place + 1] != [row]:
                set_cells(table, place, row)
        self._rows = list(rows)
        select_rows(table, [place for place, lesion in enumerate(lesions) if lesion is selected])

    def _offer_links(self) -> None:
        follow_up, finding, box = self._follow_up, self._review.current, self._ui.linkBox
        comparison, organ = follow_up.comparison, organ_named(self._review.organ)
        box.setEnabled(bool(comparison and finding))
        given = comparison.corrections.get(finding.id) if comparison and finding else None
        links: dict[tuple[int, ...] | None, str] = {None: _("Linked automatically")}
        links[()] = _("It is a new lesion")
        for earlier in comparison.prior.lesions if comparison else ():
            size = diameter_cell(earlier.size, organ) or _("not marked")
            name = "+".join(map(str, earlier.numbers))
            links[earlier.numbers] = _("It is #{name} (was {size})").format(name=name, size=size)
        links.setdefault(given, _("It is #{name}").format(name="+".join(map(str, given or ()))))
        items: list[tuple[str, Action]] = [
            (text, partial(follow_up.link, numbers)) for numbers, text in links.items()
        ]
        self._offer(box, [*items, (_("Several merged..."), self._ask_link)], [*links].index(given))

    def _offer_judgements(self, lesion: TrackedLesion | None) -> None:
        finding, box = self._review.current, self._ui.progressionBox
        box.setVisible(bool(finding and self._follow_up.comparison and not self._is_target(lesion)))
        names: dict[Progression | None, str] = {
            None: _("Progression: not judged"),
            "equivocal": _("Equivocal for progression"),
            "unequivocal": _("Unequivocal progression"),
        }
        items: list[tuple[str, Action]] = [
            (text, partial(self._review.set_progression, answer)) for answer, text in names.items()
        ]
        self._offer(box, items, [*names].index(finding.progression if finding else None))

    def _offer_baselines(self) -> None:
        follow_up, case, box = self._follow_up, self._logic.cases.current, self._ui.baselineBox
        box.setVisible(bool(follow_up.comparison and follow_up.targets))
        if case and follow_up.comparison:
            studies = {s.scan.short: s.days_before for s in follow_up.comparison.studies}
            studies[case.labels.volumes[0].identity.short] = 0
            items: list[tuple[str, Action]] = [
                (
                    _("Baseline: {study}").format(study=study_name(days)),
                    partial(follow_up.set_targets, follow_up.targets, scan),
                )
                for scan, days in studies.items()
            ]
            baseline = targets_of(self._review.labels).baseline
            self._offer(box, items, [*studies].index(baseline) if baseline in studies else 0)

    def _toggle_prior(self) -> None:
        if not self._logic.prior_view.is_shown:
            unfold(self._ui.sectionsArea, self._ui.followUpSection)
        self._logic.prior_view.toggle()

    def _remove(self) -> None:
        self._logic.comparer.cancel()
        self._follow_up.remove()

    def _on_compared(self, folder: Path | None, days: int | None, same_patient: bool) -> None:
        """What only the reader can know is asked, and the comparison tried again."""
        error = self._logic.comparer.error
        if error is None:
            unfold(self._ui.sectionsArea, self._ui.followUpSection)
            # The reader may have turned to another module, or to another organ.
            if self._ui.sectionsArea.isVisible() and self._follow_up.comparison:
                self._logic.prior_view.show()
        elif error.option == "--same-patient" and self._is_same_patient(str(error)):
            self.compare(folder, days, True)
        elif not (error.option == "--days N" and self._ask_days(folder, str(error), same_patient)):
            raise error

    def _is_same_patient(self, cause: str) -> bool:
        question = f"{cause}\n\n" + _("Are both studies of the same patient?")
        return is_sure(self._ui.priorBox, _("Follow-up"), question)

    def _ask_days(self, folder: Path | None, cause: str = "", same_patient: bool = False) -> bool:
        question = f"{cause}\n\n" + _("Days between the studies:")
        days = ask_numbers(self._ui.priorBox, _("Follow-up"), question.strip())
        if len(days) > 1:
            raise InputError(_("Give the days as one whole number."))
        if days:
            self.compare(folder, days[0], same_patient)
        return bool(days)

    def _ask_folder(self) -> None:
        title, start = _("Choose the prior's folder of labels"), str(self._logic.cases.workspace)
        if name := qt.QFileDialog.getExistingDirectory(self._ui.priorBox, title, start):
            self.compare(Path(name))

    def _ask_link(self) -> None:
        question = _("The numbers of the lesions that merged, such as 1+4:")
        if numbers := ask_numbers(self._ui.linkBox, _("Follow-up"), question):
            self._follow_up.link(numbers)


def plot_sizes(label: Any, sizes: Sequence[tuple[int | None, float | None]]) -> None:
    """Each study's days before this one and the diameter in mm, the oldest first.

    The axis of sizes starts at zero. If a date is unknown, the studies are evenly spaced.
    """
    width, height, line = label.width, label.height, label.fontMetrics().height()
    days = [before for before, _mm in sizes if before is not None]
    times = np.negative(days) if len(days) == len(sizes) else np.arange(len(sizes))
    across = np.interp(times, (times[0], times[-1]), (_SIDE, width - _SIDE)).astype(int).tolist()
    floor, largest = height - line - 2, max((mm or 0 for _before, mm in sizes), default=0) or 1
    scale = label.devicePixelRatioF()
    picture = qt.QPixmap(round(scale * width), round(scale * height))
    picture.setDevicePixelRatio(scale)
    picture.fill(qt.QColor(0, 0, 0, 0))
    painter = qt.QPainter()
    painter.begin(picture)
    painter.setRenderHint(qt.QPainter.Antialiasing)
    painter.setFont(label.font)
    painter.setBrush(qt.QBrush(qt.QColor(*_BLUE)))

    def write(x: int, y: int, text: str) -> None:
        painter.drawText(x - label.fontMetrics().horizontalAdvance(text) // 2, y, text)

    painter.setPen(qt.QColor(*GREY))
    painter.drawLine(_SIDE, floor, width - _SIDE, floor)
    for x, (before, _mm) in zip(across, sizes, strict=True):
        when = _("{days} d").format(days=-before) if before else _("earlier")
        write(x, height - 3, _("now") if before == 0 else when)
    painter.setPen(qt.QColor(*_BLUE))
    last = None
    for x, (_before, mm) in zip(across, sizes, strict=True):
        point = None if mm is None else (x, round(floor - mm / largest * (floor - line - _DOT)))
        if point and mm is not None:
            painter.drawEllipse(x - _DOT, point[1] - _DOT, 2 * _DOT, 2 * _DOT)
            write(x, point[1] - 2 * _DOT, _("{size} mm").format(size=whole_mm(mm)))
        if point and last:
            painter.drawLine(*last, *point)
        last = point
    painter.end()
    label.setPixmap(picture)
