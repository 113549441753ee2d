"""The selected finding: its type and note, its measurements, and what the classifiers say."""

import html
from functools import partial
from typing import Any

import qt
from slicer.i18n import tr as _

from LiverLungCADLib.core.edits import SEGMENTS
from LiverLungCADLib.core.finding import Finding
from LiverLungCADLib.organs import organ_named

from ..logic.module_logic import LiverLungCADLogic
from ..words import (
    describe_finding,
    describe_predictions,
    image_name,
    meanings,
    segment_name,
    type_names,
)
from .commands import Command, Commands
from .widgets import Guard, ask_numbers, on_choice, set_items, show_text, unfold

_TYPE_KEYS = "0123456789"
_LOBE_KEYS = ("F5", "F6", "F7", "F8", "F9")


class DetailsSection:
    """It unfolds by itself for the first finding that is selected."""

    def __init__(self, ui: Any, logic: LiverLungCADLogic, commands: Commands, guard: Guard) -> None:
        self._ui, self._logic, self._review = ui, logic, logic.review
        self._noted: str | None = None
        self._has_unfolded = False
        on_selected = partial(Command, enabled=lambda: logic.review.current)
        commands.add(
            note=on_selected(_("Write a note"), self._begin_note, ["E"]),
            **{
                f"type{key}": on_selected(_("Set the type"), partial(self._set_type, n), [key])
                for n, key in enumerate(_TYPE_KEYS)
            },
            **{
                f"lobe{key}": on_selected(_("Set the lobe"), partial(self._set_lobe, n), [key])
                for n, key in enumerate(_LOBE_KEYS)
            },
        )
        on_choice(ui.typeBox, guard(self._on_type))
        on_choice(ui.placeBox, guard(self._on_place))
        ui.noteField.editingFinished.connect(lambda *_: self.finish_note())
        ui.noteField.returnPressed.connect(lambda *_: ui.findingsTable.setFocus())
        logic.cases.closing.connect(self.finish_note)
        logic.busy_checks.append(self._is_writing)

    def finish_note(self) -> None:
        """Save the note that is being typed, on the finding for which it was begun."""
        if self._is_writing() and self._noted is not None:
            self._ui.noteField.setModified(False)
            self._review.set_note(self._noted, self._ui.noteField.text)

    def refresh(self) -> None:
        ui, review, finding = self._ui, self._review, self._reported
        nothing = ""
        if review.labels.detection and not review.shown:
            nothing = _(
                "No finding reaches this score. That does not mean that the scan is normal."
            )
        show_text(ui.sizeLabel, self._sizes(finding) if finding else nothing)
        show_text(ui.adviceLabel, self._advice(finding) if finding else "")
        meaning = html.escape(meanings(finding)) if finding else ""
        ui.adviceLabel.setToolTip(meaning and f"<p style='white-space: pre-wrap'>{meaning}</p>")
        kinds, names = self._kinds(), type_names()
        items = [
            names.get(kind, str(kind)) + (f" ({key})" if key < len(_TYPE_KEYS) else "")
            for key, kind in enumerate(kinds)
        ]
        place = kinds.index(finding.type) if finding else 0
        set_items(ui.typeBox, [*items, _("New type...")], place)
        if not self._is_writing():
            self._noted, note = (finding.id, finding.note) if finding else (None, "")
            if ui.noteField.text != note:
                ui.noteField.setText(note)
        self._show_place(finding)
        for field in (ui.typeBox, ui.noteField):
            field.setEnabled(finding is not None)
        if (finding or nothing) and not self._has_unfolded:
            self._has_unfolded, ui.detailsSection.collapsed = True, False

    def _show_place(self, finding: Finding | None) -> None:
        ui, case = self._ui, self._logic.cases.current
        ui.placeRow.setVisible(finding is not None)
        if case and finding:
            places = self._places(finding)
            several = [] if self._lobes else [_("Several segments...")]
            given = finding.lobe or finding.chosen_segments or None
            set_items(ui.placeBox, [*places.values(), *several], [*places].index(given))
            ui.imageLabel.setText(image_name(*case.labels.series_and_image(finding)))

    @property
    def _reported(self) -> Finding | None:
        finding = self._review.current
        return finding and self._logic.follow_up.as_reported(finding)

    def _set_lobe(self, number: int) -> None:
        if number < len(self._lobes):
            self._review.set_lobe(self._lobes[number])

    @property
    def _lobes(self) -> tuple[str, ...]:
        return organ_named(self._review.organ).lobes

    def _places(self, finding: Finding) -> dict[str | tuple[int, ...] | None, str]:
        """The lobes or segments on offer, with their names. None leaves it to the suggestion."""
        suggested = finding.measurements.segments if finding.measurements else ()
        unset = _("lobe not set") if self._lobes else _("segment not set")
        first = _("{place} (suggested)").format(place=segment_name(suggested))
        places: dict[str | tuple[int, ...] | None, str] = {None: first if suggested else unset}
        choices = self._lobes or [(number,) for number in SEGMENTS]
        for place in filter(None, [*choices, finding.lobe, finding.chosen_segments]):
            places[place] = place if isinstance(place, str) else segment_name(place)
        for lobe, key in zip(self._lobes, _LOBE_KEYS, strict=False):
            places[lobe] += f" ({key})"
        return places

    def _on_place(self) -> None:
        box, places = self._ui.placeBox, [*self._places(self._reported or self._review.required())]
        if box.currentIndex == len(places):
            question = _("Its segments, the largest share first, such as 7+8:")
            if segments := ask_numbers(box, _("Segments"), question):
                self._review.set_segments(segments)
        elif isinstance(place := places[box.currentIndex], tuple):
            self._review.set_segments(place)
        elif self._lobes or place:
            self._review.set_lobe(place)
        else:
            self._review.set_segments(())
        self.refresh()

    def _is_writing(self) -> bool:
        return bool(self._ui.noteField.modified)

    def _begin_note(self) -> None:
        unfold(self._ui.sectionsArea, self._ui.detailsSection)
        self._ui.noteField.setFocus()

    def _sizes(self, finding: Finding) -> str:
        text = describe_finding(finding, self._review.organ)
        if cause := self._logic.assessor.why_no_outline(finding):
            text += "\n" + _("Not outlined: {cause}").format(cause=cause)
        if same := self._review.labels.duplicates.get(finding.id):
            text += "\n" + _("It is the same lesion as {id}, and counts once.").format(id=same)
        return text

    def _advice(self, finding: Finding) -> str:
        cause = self._logic.assessor.why_no_prediction(finding)
        failure = cause and _("Not classified: {cause}").format(cause=cause)
        return "\n".join(filter(None, [describe_predictions(finding), failure]))

    def _kinds(self) -> list[str | None]:
        """None, the workspace's types, and any other that the selected finding has."""
        finding = self._reported
        kinds = self._review.lesion_types
        return list(dict.fromkeys([None, *kinds, finding.type if finding else None]))

    def _set_type(self, number: int) -> None:
        if number < len(kinds := self._kinds()):
            self._review.set_type(kinds[number])

    def _on_type(self) -> None:
        box = self._ui.typeBox
        if box.currentIndex < box.count - 1:
            self._set_type(box.currentIndex)
        elif name := qt.QInputDialog.getText(box, _("New type"), _("For this whole workspace:")):
            self._review.set_new_type(name)
        self.refresh()
