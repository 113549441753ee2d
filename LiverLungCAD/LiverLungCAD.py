"""The Slicer module: read, correct and save lesions."""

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

# A built extension has the library beside this file; a checkout has it one folder up.
_HERE = Path(__file__).resolve().parent
ROOT = _HERE if (_HERE / "LiverLungCADLib").is_dir() else _HERE.parent
if str(ROOT) not in sys.path:
    sys.path.insert(0, str(ROOT))


class LiverLungCAD(ScriptedLoadableModule):
    """What Slicer's module list shows of the review module."""

    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = _("LiverLungCAD")
        parent.categories = [translate("qSlicerAbstractCoreModule", "Quantification")]
        parent.contributors = ["The LiverLungCAD project"]
        parent.icon = qt.QIcon(str(ROOT / "Resources" / "Icons" / "LiverLungCAD.png"))
        parent.helpText = _(
            "Finds lesions in CT as cuboids, for you to check and correct. Every change is saved "
            "at once in the workspace folder. For research; not a medical device."
        )
        parent.acknowledgementText = _(
            "The liver models learned from scans of the Liver Tumor Segmentation Benchmark "
            "(Bilic et al.), and are for research use only."
        )


class LiverLungCADWidget(ScriptedLoadableModuleWidget):
    """Puts the review panel into Slicer, and passes the module's events on to it."""

    def setup(self) -> None:
        super().setup()
        # Not at the top, so that Slicer starts without loading SimpleITK and SciPy.
        from LiverLungCADUI.panel.panel import Panel

        self.panel = Panel.with_defaults()
        self.layout.addWidget(self.panel.widget)
        # After a reload the module is already shown, and Slicer does not call `enter` again.
        if self.parent.isEntered:
            self.enter()

    def enter(self) -> None:
        self.panel.enter()

    def exit(self) -> None:
        self.panel.exit()

    def cleanup(self) -> None:
        self.panel.close()


class LiverLungCADTest(ScriptedLoadableModuleTest):
    """Offline, on the phantom, in a temporary workspace. Each closes the scene first."""

    def test_annotation_is_saved_and_restored(self) -> None:
        from LiverLungCADUI.selftests import review

        review.annotate(self)

    def test_detection_finds_the_known_lesions(self) -> None:
        from LiverLungCADUI.selftests import review

        review.detect(self)

    def test_detection_finds_the_known_nodules(self) -> None:
        from LiverLungCADUI.selftests import review

        review.detect_nodules(self)
