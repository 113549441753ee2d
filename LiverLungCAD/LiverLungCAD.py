"""The Slicer module: read, correct and save lesions."""

import sys
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)

from LiverLungCADUI.resources import ICON, MANUAL
from LiverLungCADUI.scene.layouts import register_layouts
from LiverLungCADUI.scene.saved_outlines import drop_from_loaded_scenes

# A built extension has the library beside this file; a checkout has it one folder up.
_HERE = Path(__file__).resolve().parent
if not (_HERE / "LiverLungCADLib").is_dir() and str(_HERE.parent) not in sys.path:
    sys.path.insert(0, str(_HERE.parent))


def __getattr__(name: str) -> Any:
    """`from LiverLungCAD import LiverLungCADLogic` loads SimpleITK and SciPy; starting does not."""
    if name != "LiverLungCADLogic":
        raise AttributeError(name)
    from LiverLungCADUI.logic.module_logic import LiverLungCADLogic

    return LiverLungCADLogic


class LiverLungCAD(ScriptedLoadableModule):
    """What Slicer's module list shows of the review module."""

    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = _("LiverLungCAD")
        parent.categories = [translate("qSlicerAbstractCoreModule", "Quantification")]
        parent.contributors = ["The LiverLungCAD project"]
        parent.icon = qt.QIcon(str(ICON))
        parent.helpText = _(
            "Finds lesions in CT as cuboids, for you to check and correct. Every change is saved "
            "at once in the workspace folder. For research; not a medical device. "
            'See the <a href="{manual}">manual</a>.'
        ).format(manual=f"{MANUAL}/slicer.md")
        parent.acknowledgementText = _(
            "The liver models learned from scans of the Liver Tumor Segmentation Benchmark "
            "(Bilic et al.), and are for research use only."
        )
        slicer.app.connect("startupCompleted()", _join_slicer)


def _join_slicer() -> None:
    register_layouts()
    drop_from_loaded_scenes()
    import SampleData

    SampleData.SampleDataLogic.registerCustomSampleDataSource(
        category="LiverLungCAD",
        sampleName="LiverLungCADPhantom",
        uris=[],
        fileNames=[],
        nodeNames=[],
        thumbnailFileName=str(ICON),
        customDownloader=_open_phantom,
    )


def _open_phantom(_source: object) -> None:
    """It is generated, so nothing is downloaded."""
    slicer.util.selectModule("LiverLungCAD")
    slicer.util.getModuleWidget("LiverLungCAD").panel.commands.run("demo")


class LiverLungCADWidget(ScriptedLoadableModuleWidget):
    """Puts the review panel into Slicer, and passes the module's events on to it."""

    def setup(self) -> None:
        super().setup()
        # Not at the top, so that Slicer starts without loading SimpleITK and SciPy.
        from LiverLungCADUI.logic.module_logic import LiverLungCADLogic
        from LiverLungCADUI.panel.panel import Panel

        self.logic = LiverLungCADLogic()
        self.panel = Panel(self.logic)
        self.layout.addWidget(self.panel.widget)
        # After a reload the module is already shown, and Slicer does not call `enter` again.
        if self.parent.isEntered:
            self.enter()

    def enter(self) -> None:
        self.panel.enter()

    def exit(self) -> None:
        self.panel.exit()

    def cleanup(self) -> None:
        self.panel.exit()
        self.logic.close()


class LiverLungCADTest(ScriptedLoadableModuleTest):
    """Offline, on the phantom, in a temporary workspace. Each closes the scene first."""

    def test_annotation_is_saved_and_restored(self) -> None:
        from LiverLungCADUI.selftests import review

        review.annotate(self)

    def test_a_scene_reopens_with_its_views(self) -> None:
        from LiverLungCADUI.selftests import review

        review.save_and_reopen_a_scene(self)

    def test_a_three_phase_study_goes_from_dicom_to_an_sr_and_a_seg(self) -> None:
        from LiverLungCADUI.selftests import dicom

        dicom.read_a_three_phase_study(self)

    def test_slicers_dicom_module_loads_the_sr_and_the_seg(self) -> None:
        from LiverLungCADUI.selftests import dicom

        dicom.load_the_exports_in_slicer(self)

    def test_a_tilted_and_uneven_series_opens(self) -> None:
        from LiverLungCADUI.selftests import dicom

        dicom.open_an_irregular_series(self)

    def test_segment_editor_corrects_only_the_selected_finding(self) -> None:
        from LiverLungCADUI.selftests import slicer_modules

        slicer_modules.paint_in_segment_editor(self)

    def test_tidying_the_scene_changes_no_label(self) -> None:
        from LiverLungCADUI.selftests import slicer_modules

        slicer_modules.tidy_the_scene(self)

    def test_phases_side_by_side_stay_on_the_lesion(self) -> None:
        from LiverLungCADUI.selftests import slicer_modules

        slicer_modules.show_phases_from_a_maximised_view(self)

    def test_data_probe_does_not_move_the_verdicts(self) -> None:
        from LiverLungCADUI.selftests import slicer_modules

        slicer_modules.keep_the_verdicts_in_place(self)

    def test_a_click_outlines_a_lesion(self) -> None:
        from LiverLungCADUI.selftests import review

        review.click_on_a_lesion(self)

    def test_a_prior_lies_beside_the_case(self) -> None:
        from LiverLungCADUI.selftests import review

        review.compare_with_a_prior(self)

    def test_detection_finds_the_known_lesions(self) -> None:
        from LiverLungCADUI.selftests import review

        review.detect(self)

    def test_detection_finds_the_known_nodules(self) -> None:
        from LiverLungCADUI.selftests import review

        review.detect_nodules(self)
