"""The Slicer module: train on corrections, compare models, and choose the active ones."""

# mypy: allow-subclassing-any

import sys
from pathlib import Path
from typing import Any

import qt
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)

# As in LiverLungCAD.py: Slicer may load either file first.
_HERE = Path(__file__).resolve().parent
ROOT = _HERE if (_HERE / "LiverLungCADLib").is_dir() else _HERE.parent
if str(ROOT) not in sys.path:
    sys.path.insert(0, str(ROOT))


class LiverLungCADTraining(ScriptedLoadableModule):
    """What Slicer's module list shows of the training module."""

    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = _("LiverLungCAD Training")
        parent.categories = [translate("qSlicerAbstractCoreModule", "Quantification")]
        parent.contributors = ["The LiverLungCAD project"]
        parent.icon = qt.QIcon(str(ROOT / "Resources" / "Icons" / "LiverLungCAD.png"))
        parent.helpText = _(
            "Trains on the cases that you finished in LiverLungCAD, shows whether the new model "
            "is better, and makes it the default. For research; not a medical device."
        )


class LiverLungCADTrainingWidget(ScriptedLoadableModuleWidget):
    """Puts the training panel into Slicer, and passes the module's events on to it."""

    def setup(self) -> None:
        super().setup()
        # Not at the top, so that Slicer starts without loading SimpleITK and SciPy.
        from LiverLungCADUI.training.panel import TrainingPanel

        self.panel = TrainingPanel.with_defaults()
        self.layout.addWidget(self.panel.widget)
        # After a reload the module is already shown, and Slicer does not call `enter` again.
        if self.parent.isEntered:
            self.enter()

    def enter(self) -> None:
        self.panel.enter()

    def exit(self) -> None:
        """Training goes on while the user works in another module."""

    def cleanup(self) -> None:
        self.panel.close()


class LiverLungCADTrainingTest(ScriptedLoadableModuleTest):
    """Offline, on the phantom, with a temporary workspace and store of models."""

    def test_a_finished_case_becomes_a_model_that_is_activated_and_rolled_back(self) -> None:
        from LiverLungCADUI.selftests import training

        training.train(self)
