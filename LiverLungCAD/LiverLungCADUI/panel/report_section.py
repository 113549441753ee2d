"""The report as it will be copied, and the reader's own words in it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import qt
from slicer.i18n import tr as _

from LiverLungCADLib.core.labels import ReviewStatus
from LiverLungCADLib.reporting.report import responses_in_words

from ..logic.module_logic import LiverLungCADLogic
from .commands import Command, Commands
from .widgets import Guard, icon, is_in_view, show_text, silenced, unfold


class _TypingFilter(qt.QObject):
    """A text of several lines has no signal for the end of typing. Enter ends it, as in a note."""

    def __init__(self, on_finished: Callable[[], None]) -> None:
        super().__init__()
        self._on_finished = on_finished

    def eventFilter(self, watched: Any, event: Any) -> bool:
        if event.type() == qt.QEvent.FocusOut:
            self._on_finished()
        elif event.type() == qt.QEvent.KeyPress and event.key() in (
            qt.Qt.Key_Return,
            qt.Qt.Key_Enter,
        ):
            watched.clearFocus()
            self._on_finished()
            return True
        return False


class ReportSection:
    """Nothing is copied unseen: the first press of a key shows the report, the second copies it."""

    def __init__(self, ui: Any, logic: LiverLungCADLogic, commands: Commands, guard: Guard) -> None:
        self._ui, self._logic, self._cases = ui, logic, logic.cases
        self._fields = {"impression": ui.impressionField, "general_findings": ui.generalField}
        self._typed: set[str] = set()
        self._organ = logic.review.organ
        """That whose words the fields show."""
        on_case = partial(Command, enabled=lambda: logic.cases.current)
        commands.add(
            copy=on_case(_("Show the report, or copy it as it is shown"), self._copy, ["Shift+C"]),
            doneAndCopy=on_case(
                _("Done, and copy the report"), partial(self._finish, "done"), ["Shift+K"]
            ),
            normalAndCopy=on_case(
                _("Normal, and copy the report"),
                partial(self._finish, "confirmed normal"),
                ["Shift+O"],
            ),
            proposed=Command(
                _("Return to the proposed impression"),
                partial(logic.report.write, impression=""),
                enabled=lambda: (own := logic.review.labels.dictation) and own.impression,
            ),
            keepWords=on_case(_("Your words still hold"), logic.report.keep),
        )
        ui.finishButton.setIcon(icon("copy"))
        commands.add_menu(ui.finishButton, ("doneAndCopy", "normalAndCopy"))
        finish = guard(self.finish_typing)
        # The focus also leaves an unchanged field, which must clear no message.
        self._filter = _TypingFilter(lambda: finish() if self._typed else None)
        for name, field in self._fields.items():
            field.textChanged.connect(lambda *_, name=name: self._typed.add(name))
            field.installEventFilter(self._filter)
        ui.reportSection.contentsCollapsed.connect(lambda *_: self.refresh())
        logic.cases.closing.connect(self._leave_case)
        logic.busy_checks.append(lambda: bool(self._typed))

    def finish_typing(self) -> None:
        """Save the words that are being typed, before another step moves on."""
        typed, self._typed = self._typed, set()
        if typed and self._cases.current:
            words = {name: self._fields[name].plainText for name in typed}
            self._logic.report.write(organ=self._organ, **words)

    def refresh(self) -> None:
        ui, case = self._ui, self._cases.current
        is_needed = case and (self._logic.review.labels.dictation or not ui.reportSection.collapsed)
        report = self._logic.report.of_organ if is_needed else None
        is_outdated = bool(report and report.is_outdated)
        ui.reportSection.setText(
            _("Report: your words are outdated") if is_outdated else _("Report")
        )
        if ui.reportSection.collapsed:
            return
        ui.keepWordsButton.setVisible(is_outdated)
        show_text(ui.reportLabel, self._logic.exporter.report() if case else "")
        show_text(ui.responsesLabel, "\n".join(responses_in_words(case.labels)) if case else "")
        texts = ("", "")
        if report:
            own = report.dictation
            texts = (own.impression or report.proposed_impression, own.general_findings)
        if not self._typed:
            self._organ = self._logic.review.organ
            for field, text in zip(self._fields.values(), texts, strict=True):
                field.setEnabled(case is not None)
                if field.plainText != text:
                    with silenced(field):
                        field.setPlainText(text)

    def _leave_case(self) -> None:
        self.finish_typing()
        self._ui.reportSection.collapsed = True

    @property
    def _is_shown(self) -> bool:
        return is_in_view(self._ui.reportSection, self._ui.impressionField)

    def _show(self) -> None:
        unfold(self._ui.sectionsArea, self._ui.reportSection)
        self._cases.tell(_("Read the report. The same key then copies it."))

    def _copy(self) -> None:
        if self._is_shown:
            self._cases.tell(self._logic.exporter.copy_report())
        else:
            self._show()

    def _finish(self, status: ReviewStatus) -> None:
        """The status comes first, as it may change the impression that the reader must see."""
        if self._is_shown and self._logic.review.labels.review_status == status:
            self._logic.finish_and_copy(status)
        else:
            self._logic.review.set_status(status)
            self._show()
