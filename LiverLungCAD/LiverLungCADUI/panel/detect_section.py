"""The Detect row, and the section that chooses the model and the processor."""

from pathlib import Path
from typing import Any

import qt
from slicer.i18n import tr as _

from LiverLungCADLib.organs import organ_names

from ..logic.module_logic import LiverLungCADLogic
from ..words import meanings, organ_name
from .commands import Command, Commands
from .processor_form import ProcessorForm
from .widgets import Guard, on_choice, set_items, show_progress, show_text

_ORGANS = organ_names()


class DetectSection:
    """While a search or an install runs, its progress takes the Detect button's place."""

    def __init__(self, ui: Any, logic: LiverLungCADLogic, commands: Commands, guard: Guard) -> None:
        self._ui, self._logic, self._review, self._models = ui, logic, logic.review, logic.models
        commands.add(
            detect=Command(
                _("Search this case. Your corrections are kept"),
                lambda: logic.installer.ensure(logic.detection_need, logic.start_detection),
                ["Shift+D"],
                lambda: logic.cases.current,
            ),
            cancel=Command(
                _("Cancel the search"), logic.detection.cancel, (), lambda: logic.detection.progress
            ),
        )
        on_choice(ui.organBox, guard(self._on_organ), [organ_name(organ) for organ in _ORGANS])
        on_choice(ui.modelBox, guard(self._on_model))
        self.processor = ProcessorForm(ui.detectionSection, logic.models, logic.installer, guard)
        logic.detection.progressed.connect(self._show_progress)
        logic.installer.progressed.connect(self._show_progress)

    def refresh(self) -> None:
        ui, device = self._ui, self._logic.detection.device
        ui.organBox.setCurrentIndex(_ORGANS.index(self._review.organ))
        offered, picked = self._offered(), self._models.picked(self._review.organ)
        titles = [
            self._models.title(folder) if folder else _("Default models") for folder in offered
        ]
        set_items(ui.modelBox, [*titles, _("Model folder...")], offered.index(picked))
        ran = _("The latest search ran on the {device}.").format(device=device)
        show_text(ui.deviceLabel, ran if device else "")
        finding = self._review.current
        show_text(ui.meaningLabel, meanings(finding) if finding else "")
        self._show_progress()

    def _show_progress(self) -> None:
        progress = self._logic.detection.progress or self._logic.installer.progress
        self._ui.detectStack.setCurrentIndex(int(progress is not None))
        if progress is not None:
            show_progress(self._ui.progressBar, *progress)

    def _offered(self) -> list[Path | None]:
        return [None, *self._models.offered(self._review.organ)]

    def _on_organ(self) -> None:
        self._review.set_organ(_ORGANS[self._ui.organBox.currentIndex])

    def _on_model(self) -> None:
        box, offered = self._ui.modelBox, self._offered()
        if box.currentIndex < len(offered):
            self._models.pick(self._review.organ, offered[box.currentIndex])
        elif name := qt.QFileDialog.getExistingDirectory(box, _("Choose a model folder")):
            self._models.pick(self._review.organ, Path(name))
        self.refresh()
