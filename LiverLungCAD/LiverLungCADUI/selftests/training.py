"""The training module's self-test. Two steps on a phantom test the machinery, not accuracy."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import TestCase, mock

from LiverLungCADLib.core.edits import Editor
from LiverLungCADLib.core.identity import ScanIdentity
from LiverLungCADLib.core.labels import CaseVolume, Detection, Labels, OrganLabels
from LiverLungCADLib.core.packed_maps import PackedMask
from LiverLungCADLib.imaging.readers.volume_files import write_volume
from LiverLungCADLib.registry.store import STORE_VARIABLE
from LiverLungCADLib.synthetic.phantom import DEMO_LESIONS, make_phantom
from LiverLungCADLib.util.records import now
from LiverLungCADLib.workspace.location import Location, write_location
from LiverLungCADLib.workspace.store import write_labels

from ..jobs.install import for_training
from ..scene.observers import wait_until
from ..training.panel import TrainingPanel
from .support import PATIENCE_SECONDS, can_test, clean_log, keep_screenshot, open_panel


def train(test: TestCase) -> None:
    if not can_test(test, for_training()):
        return
    panel = open_panel("LiverLungCADTraining")
    test.assertTrue(panel.activity.is_idle, "A training runs, and must not be disturbed.")
    try:
        with (
            clean_log(),
            TemporaryDirectory(prefix="liverlungcad-", ignore_cleanup_errors=True) as folder,
            mock.patch.dict(os.environ, {STORE_VARIABLE: str(Path(folder, "models"))}),
            mock.patch.object(panel.plan, "workspace", Path(folder)),
        ):
            _write_finished_case(Path(folder, "case"))
            _train_activate_and_roll_back(test, panel)
    finally:
        panel.activity.end()
        _fill_in(panel, hold_out=True, epochs=0, settings="")


def _fill_in(panel: TrainingPanel, *, hold_out: bool, epochs: int, settings: str) -> None:
    panel.ui.recipeBox.setCurrentIndex(0)
    panel.ui.holdOutCheck.setChecked(hold_out)
    panel.ui.epochsBox.setValue(epochs)
    panel.ui.settingsField.setText(settings)
    panel.enter()


def _train_activate_and_roll_back(test: TestCase, panel: TrainingPanel) -> None:
    def is_active() -> bool:
        return bool(panel.models.selected and panel.models.selected.is_active)

    two_steps = "optimisation.batch_size=2; optimisation.patches_per_epoch=4"
    _fill_in(panel, hold_out=False, epochs=1, settings=two_steps)
    panel.ui.trainButton.click()
    _wait(panel)
    model = panel.models.selected
    assert model is not None, panel.activity.message
    test.assertEqual((model.card.name, model.card.training.patients), ("liver-detector-tuned", 1))
    test.assertFalse(is_active())
    panel.models.make_default(model)
    _wait(panel)
    test.assertTrue(is_active(), panel.activity.message)
    keep_screenshot("training")
    panel.ui.rollBackButton.click()
    test.assertFalse(is_active(), panel.activity.message)


def _write_finished_case(folder: Path) -> None:
    phantom, scan = make_phantom(spacing=(2.5, 2.5, 5)), folder.parent / "phantom.nrrd"
    write_volume(phantom.volume, scan)
    outline = PackedMask.of(phantom.mask)
    liver = OrganLabels(detection=Detection(now(), "self-test", (), 0.5, organ_mask=outline))
    for lesion in DEMO_LESIONS:
        liver = Editor("liver", liver, "self-test").draw(lesion.cuboid)
    liver = Editor("liver", liver, "self-test").set_status("done")
    write_labels(Labels((CaseVolume(ScanIdentity.of(phantom.volume)),), {"liver": liver}), folder)
    write_location(Location((str(scan),)), folder)


def _wait(panel: TrainingPanel) -> None:
    wait_until(lambda: panel.activity.job is None, PATIENCE_SECONDS)
