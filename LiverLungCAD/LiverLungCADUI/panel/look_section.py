"""The form that describes the selected finding, and its category."""

from functools import partial
from typing import Any

from slicer.i18n import tr as _

from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.core.measurements import Form
from LiverLungCADLib.organs import organ_named, organ_names
from LiverLungCADLib.organs.reading import Category, FormField, NoCategory

from ..logic.module_logic import LiverLungCADLogic
from .commands import Command, Commands
from .widgets import Guard, is_in_view, load_form, on_choice, set_items, show_text, unfold


class LookSection:
    """A row for each of the organ's fields. Changing one confirms the form as it then stands."""

    def __init__(self, ui: Any, logic: LiverLungCADLogic, commands: Commands, guard: Guard) -> None:
        self._ui, self._review, self._look = ui, logic.review, logic.look
        commands.add(
            confirm=Command(
                _("Show the form, or confirm it as it is shown"),
                self._confirm,
                ["Shift+L"],
                lambda: logic.review.current,
            ),
            withdraw=Command(
                _("Return to the suggested answers"),
                logic.look.withdraw,
                enabled=lambda: logic.review.current and logic.review.current.form,
            ),
        )
        on_choice(ui.guidelineBox, guard(self._on_guideline))
        self.rows: list[Any] = []
        finish = guard(self.finish_typing)
        for place in range(max(len(organ_named(name).reading.fields) for name in organ_names())):
            widget, row = load_form("FormRow")
            ui.formRows.layout().addWidget(widget)
            on_choice(row.answerBox, guard(partial(self._on_answer, place)))
            # It also comes when an unchanged field loses the focus, which must clear no message.
            row.lengthField.editingFinished.connect(lambda *_: self._is_typing() and finish())
            row.lengthField.returnPressed.connect(lambda *_: ui.findingsTable.setFocus())
            self.rows.append(row)
        ui.lookSection.contentsCollapsed.connect(lambda *_: self.refresh())
        logic.review.moved_on.connect(self._show_if_due)
        logic.busy_checks.append(self._is_typing)

    def finish_typing(self) -> None:
        """Take the length that is being typed, before another step moves on."""
        for row, asked in zip(self.rows, self._look.reading.fields, strict=False):
            if row.lengthField.modified:
                row.lengthField.setModified(False)
                self._look.confirm(**{asked.key: _length(row.lengthField.text)})

    def refresh(self) -> None:
        ui, finding, reading = self._ui, self._review.current, self._look.reading
        has_guideline = self._look.indication in reading.guidelines
        category = self._look.category if finding else None
        state = "" if finding is None else _("confirmed") if finding.form else _("not confirmed")
        if isinstance(category, Category) and category.name:
            state = category.name
        elif isinstance(category, NoCategory) and finding and finding.form and has_guideline:
            state = _("no category yet")
        ui.lookSection.setText(_("Look: {state}").format(state=state) if state else _("Look"))
        if ui.lookSection.collapsed:
            return
        indications, chosen = ["", *reading.guidelines], self._look.indication
        names = [f"{why} ({rule.name})" for why, rule in reading.guidelines.items()]
        place = indications.index(chosen) if chosen in indications else 0
        set_items(ui.guidelineBox, [_("No guideline"), *names], place)
        ui.formRows.setVisible(finding is not None)
        form = self._look.form if finding else Form()
        for place, row in enumerate(self.rows):
            row.FormRow.setVisible(place < len(reading.fields))
            if place < len(reading.fields):
                self._fill(row, reading.fields[place], form)
        evidence = reading.evidence(self._look.suggested) if finding else ""
        show_text(ui.evidenceLabel, evidence and _("Measured: {numbers}").format(numbers=evidence))
        verdict = ""
        if isinstance(category, Category):
            rule = f"{reading.guidelines[chosen].name}: " if category.is_by_rule else ""
            verdict = f"{rule}{category.name or category.advice} ({category.basis})"
        elif category and has_guideline:
            verdict = _("No category: {cause}.").format(cause=category)
        show_text(ui.categoryLabel, verdict)

    def _is_typing(self) -> bool:
        return any(row.lengthField.modified for row in self.rows)

    def _fill(self, row: Any, asked: FormField, form: Form) -> None:
        row.captionLabel.setText(asked.caption)
        row.answerBox.setVisible(bool(asked.choices))
        row.lengthField.setVisible(not asked.choices)
        choices, answer = ["", *asked.choices], form.answers.get(asked.key, "")
        set_items(row.answerBox, choices, choices.index(answer) if answer in choices else 0)
        if not row.lengthField.modified:
            length = form.numbers.get(asked.key)
            row.lengthField.setText("" if length is None else f"{length:g}")

    def _confirm(self) -> None:
        """Nobody confirms what they cannot see."""
        if is_in_view(self._ui.lookSection, self._ui.formRows):
            self._look.confirm()
        else:
            self.show()

    def show(self) -> None:
        """Bring the form into view."""
        unfold(self._ui.sectionsArea, self._ui.lookSection)

    def _show_if_due(self) -> None:
        """With a guideline, each finding that the reader goes to needs its form."""
        finding = self._review.current
        if finding and not finding.form and self._look.indication in self._look.reading.guidelines:
            self.show()

    def _on_guideline(self) -> None:
        indications = ["", *self._look.reading.guidelines]
        self._look.set_indication(indications[self._ui.guidelineBox.currentIndex])
        self._show_if_due()

    def _on_answer(self, place: int) -> None:
        key = self._look.reading.fields[place].key
        self._look.confirm(**{key: self.rows[place].answerBox.currentText or None})


def _length(typed: str) -> float | None:
    text = typed.lower().strip().removesuffix("mm").replace(",", ".").strip()
    try:
        return float(text) if text else None
    except ValueError:
        raise InputError(_("{text} is no length in mm.").format(text=typed)) from None
