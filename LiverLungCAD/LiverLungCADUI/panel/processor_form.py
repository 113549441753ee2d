"""Where the models run: the rows that both modules have."""

from typing import Any

from slicer.i18n import tr as _

from ..jobs.activity import Activity
from ..jobs.install import Installer, choose_python, for_gpu, has_nvidia_driver
from ..logic.model_choice import ModelChoice
from ..logic.settings import OTHER_PYTHON
from .widgets import Guard, load_form, on_choice


class ProcessorForm:
    """The device, the offer to install for the GPU, and the worker's Python."""

    def __init__(
        self, section: Any, choice: ModelChoice | Activity, installer: Installer, guard: Guard
    ) -> None:
        """It goes into `section`, and sets `choice.device` to a name as `--device` takes it."""
        self._choice = choice
        widget, self.ui = load_form("Processor")
        section.layout().addWidget(widget)
        on_choice(self.ui.deviceBox, guard(self._on_device), [_("GPU or CPU"), _("CPU only")])
        self.ui.gpuButton.clicked.connect(guard(lambda: installer.ensure(for_gpu(), self.refresh)))
        self.ui.pythonField.editingFinished.connect(guard(self._on_python))
        self.refresh()

    def refresh(self) -> None:
        """It looks at the disk, so it is not for every key."""
        self.ui.gpuButton.setVisible(has_nvidia_driver() and not for_gpu().is_met)
        self.ui.pythonField.setText(OTHER_PYTHON.get())

    def _on_device(self) -> None:
        self._choice.device = ("auto", "cpu")[self.ui.deviceBox.currentIndex]

    def _on_python(self) -> None:
        try:
            if self.ui.pythonField.text != OTHER_PYTHON.get():
                choose_python(self.ui.pythonField.text)
        finally:
            self.refresh()
