"""The panel's Detect row."""

from pathlib import Path

import qt
from slicer.i18n import tr as _

from LiverLungCADLib.core.windows import WINDOWS_HU

from .cases import Cases
from .detection import Detection
from .install import ensure_installed
from .overlay import Overlay
from .review import Review
from .widgets import Guard, button, column, combo, row, set_items
from .words import organ_name

_ORGANS = tuple(WINDOWS_HU)
_DEVICES = ("auto", "cpu")


class DetectSection:
    def __init__(
        self, cases: Cases, review: Review, overlay: Overlay, detection: Detection, guard: Guard
    ) -> None:
        self._cases, self._review, self._overlay, self._detection = (
            cases,
            review,
            overlay,
            detection,
        )
        self._model_folder: str | None = None
        self.organ = combo(guard(self._on_organ), [organ_name(organ) for organ in _ORGANS])
        self.model = combo(guard(self._on_model))
        self.device = combo(guard(lambda: None), [_("GPU or CPU"), _("CPU only")])
        self.start = button(_("Detect"), _("Your corrections are kept"), guard(self._start))
        self.start.setStyleSheet("font-weight: bold")
        self.cancel = button(_("Cancel"), "", guard(detection.cancel))
        self.bar = qt.QProgressBar()
        self._running = row(self.bar, self.cancel, stretch=(3, 1))
        choices = row(self.organ, self.model, self.device, stretch=(2, 3, 3))
        self.widget = column(choices, self.start, self._running)
        detection.progressed.connect(self.refresh)

    def refresh(self) -> None:
        progress = self._detection.progress
        self.start.setEnabled(self._cases.current is not None)
        self.start.setVisible(progress is None)
        self._running.setVisible(progress is not None)
        self.organ.setCurrentIndex(_ORGANS.index(self._review.organ))
        own = [Path(self._model_folder).name] if self._model_folder else []
        set_items(self.model, [_("Shipped model"), *own, _("Model folder...")], len(own))
        if progress is not None:
            self.bar.setFormat(progress[0])
            self.bar.setValue(round(100 * progress[1]))

    def _on_organ(self) -> None:
        organ = _ORGANS[self.organ.currentIndex]
        self._review.set_organ(organ)
        self._overlay.set_window(WINDOWS_HU[organ])

    def _on_model(self) -> None:
        if self.model.currentIndex == 0:
            self._model_folder = None
        elif self.model.currentIndex == self.model.count - 1:
            chosen = qt.QFileDialog.getExistingDirectory(self.widget, _("Choose a model folder"))
            self._model_folder = chosen or self._model_folder
        self.refresh()

    def _start(self) -> None:
        if not ensure_installed():
            self._cases.tell(_("Detection needs PyTorch. You can still draw and correct findings."))
            return
        models = [self._model_folder] if self._model_folder else []
        self._detection.start(self._review.organ, _DEVICES[self.device.currentIndex], models)
