"""The panel's Detect row."""

from pathlib import Path

import qt
from slicer.i18n import tr as _

from LiverLungCADLib.organs import organ_named, organ_names
from LiverLungCADLib.registry.bundle.card import is_bundle
from LiverLungCADLib.registry.store import model_folders

from ..logic.cases import Cases
from ..logic.detection import DetectionRunner
from ..logic.install import ensure_installed, ensure_package
from ..logic.model_choice import ModelChoice
from ..logic.overlay import Overlay
from ..logic.review import ReviewSession
from ..words import organ_name
from .widgets import Guard, button, column, combo, device_combo, row, set_items

_ORGANS = organ_names()


class DetectSection:
    """The choice of organ, model and device, the Detect button, and its progress bar."""

    def __init__(
        self,
        cases: Cases,
        review: ReviewSession,
        overlay: Overlay,
        detection: DetectionRunner,
        models: ModelChoice,
        guard: Guard,
    ) -> None:
        self._cases, self._review, self._overlay = cases, review, overlay
        self._detection, self._models = detection, models
        self.organ = combo(guard(self._on_organ), [organ_name(organ) for organ in _ORGANS])
        self.model = combo(guard(self._on_model))
        self.device = device_combo(models, guard)
        self.start = button(_("Detect"), _("Your corrections are kept"), guard(self._start))
        self.start.setStyleSheet("font-weight: bold")
        self.cancel = button(_("Cancel"), "", guard(detection.cancel))
        self.bar = qt.QProgressBar()
        self._running = row(self.bar, self.cancel, stretch=(3, 1))
        choices = row(self.organ, self.model, self.device, stretch=(2, 5, 3))
        self.widget = column(choices, self.start, self._running)
        detection.progressed.connect(self.refresh)

    def refresh(self) -> None:
        progress = self._detection.progress
        self.start.setEnabled(self._cases.current is not None)
        self.start.setVisible(progress is None)
        self._running.setVisible(progress is not None)
        self.organ.setCurrentIndex(_ORGANS.index(self._review.organ))
        offered, picked = self._offered(), self._models.picked(self._review.organ)
        titles = [
            self._models.title(folder) if folder else _("Default models") for folder in offered
        ]
        set_items(self.model, [*titles, _("Model folder...")], offered.index(picked))
        if progress is not None:
            self.bar.setFormat(progress[0])
            self.bar.setValue(round(100 * progress[1]))

    def _on_organ(self) -> None:
        organ = _ORGANS[self.organ.currentIndex]
        self._review.set_organ(organ)
        self._overlay.set_window(organ_named(organ).window_hu)

    def _offered(self) -> list[Path | None]:
        return [None, *self._models.offered(self._review.organ)]

    def _on_model(self) -> None:
        offered, place = self._offered(), self.model.currentIndex
        if place < len(offered):
            self._models.pick(self._review.organ, offered[place])
        elif name := qt.QFileDialog.getExistingDirectory(self.widget, _("Choose a model folder")):
            self._models.pick(self._review.organ, Path(name))
        self.refresh()

    def _start(self) -> None:
        if not ensure_installed():
            self._cases.tell(_("Detection needs PyTorch. You can still draw and correct findings."))
            return
        picked = self._models.picked(self._review.organ)
        if picked and any(map(is_bundle, model_folders(picked))) and not ensure_package("monai"):
            self._cases.tell(_("A MONAI bundle needs the package monai."))
        elif case := self._cases.current:
            self._detection.start(self._models.for_case(case, self._review.organ))
