"""The module's self-tests. They press the panel's own buttons."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import TestCase

import numpy as np
import slicer

from LiverLungCADLib.core.finding import Finding
from LiverLungCADLib.core.phase import Phase
from LiverLungCADLib.labels.store import LABELS_FILE, read_labels
from LiverLungCADLib.organs.liver import PHANTOM_MODEL
from LiverLungCADLib.registry.activation import SHIPPED_ONLY
from LiverLungCADLib.synthetic.phantom import DEMO_LESIONS, DEMO_NODULES, PhantomLesion

from ..logic.install import missing_packages
from ..logic.worker_client import WorkerClient
from ..panel.panel import Panel
from ..scene.frame import flipped
from .support import can_test, wait_until


def _new_panel(workspace: Path) -> Panel:
    panel = Panel(workspace, WorkerClient(), "self-test")
    panel.models.always = (SHIPPED_ONLY,)  # A user's own models need not know the phantom.
    return panel


@contextmanager
def _phantom_in_a_panel(phases: Sequence[Phase] = ("portal",)) -> Iterator[Panel]:
    slicer.mrmlScene.Clear(0)
    with TemporaryDirectory(prefix="liverlungcad-") as workspace:
        panel = _new_panel(Path(workspace))
        try:
            panel.scans.open_demo(phases)
            yield panel
        finally:
            panel.close()
            slicer.mrmlScene.Clear(0)


def annotate(test: TestCase) -> None:
    with _phantom_in_a_panel() as panel:
        cuboid = DEMO_LESIONS[0].cuboid
        panel.review.draw(cuboid)
        node = panel.overlay.boxes.node("liver-1")
        np.testing.assert_allclose(node.GetCenterWorld(), flipped(cuboid.centre), atol=0.01)
        node.SetSize(44, 40, 42)
        panel.overlay.boxes.flush()
        test.assertEqual(panel.review.shown[0].cuboid, cuboid.grown(2))
        panel.findings.buttons["undo"].click()
        np.testing.assert_allclose(node.GetSize(), cuboid.size, atol=0.01)
        panel.review.set_type("metastasis")
        _check_saved_and_restored(test, panel)


def detect(test: TestCase) -> None:
    if not can_test(test, "Detection", missing_packages()):
        return
    with _phantom_in_a_panel(("portal", "unenhanced", "arterial")) as panel:
        panel.detect.start.click()
        _wait(panel)
        found = [_found(test, panel, lesion) for lesion in DEMO_LESIONS]
        for finding, kind in zip(found, ("metastasis", "cyst", "HCC"), strict=True):
            _check_type(test, finding, kind)
        panel.review.select([found[1].id])
        panel.review.grow(1)
        test.assertFalse(panel.review.labels.finding(found[1].id).predictions)
        _wait(panel)
        _check_type(test, panel.review.labels.finding(found[1].id), "cyst")
        panel.review.undo()
        panel.review.select_first_unreviewed()
        panel.findings.buttons["accept"].click()
        panel.findings.buttons["reject"].click()
        statuses = [finding.status for finding in panel.review.shown]
        test.assertEqual((statuses[0], statuses[-1]), ("accepted", "rejected"))
        _check_saved_and_restored(test, panel)


def detect_nodules(test: TestCase) -> None:
    if not can_test(test, "Detection", missing_packages()):
        return
    with _phantom_in_a_panel() as panel:
        panel.review.set_organ("lung")
        panel.detect.start.click()
        _wait(panel)
        for nodule, side in zip(DEMO_NODULES, ("right", "left"), strict=True):
            finding = _found(test, panel, nodule)
            assert finding.measurements is not None
            test.assertEqual(finding.measurements.side, side)
            test.assertAlmostEqual(finding.measurements.mean_diameter_mm, nodule.size[0], delta=3)
            test.assertIsNotNone(finding.malignancy)


def _wait(panel: Panel) -> None:
    wait_until(lambda: panel.detection.progress is None and panel.predictions.is_settled)


def _found(test: TestCase, panel: Panel, lesion: PhantomLesion) -> Finding:
    hits = [finding for finding in panel.review.shown if finding.cuboid.iou(lesion.cuboid) > 0.4]
    test.assertTrue(hits, f"Missed the lesion {lesion.name}. {panel.cases.message}")
    return hits[0]


def _check_type(test: TestCase, finding: Finding, kind: str) -> None:
    prediction = finding.suggestion
    assert prediction is not None
    likeliest = max(prediction.probabilities, key=prediction.probabilities.__getitem__)
    test.assertEqual(
        (prediction.model, likeliest, prediction.simulated), (PHANTOM_MODEL, kind, True)
    )
    test.assertIsNone(finding.type)


def _check_saved_and_restored(test: TestCase, panel: Panel) -> None:
    findings = panel.review.labels.findings
    (saved,) = panel.cases.workspace.glob(f"*/{LABELS_FILE}")
    test.assertEqual(read_labels(saved).of("liver").findings, findings)
    panel.cases.close()
    slicer.mrmlScene.Clear(0)
    fresh = _new_panel(panel.cases.workspace)
    try:
        fresh.scans.open_demo(["portal"])
        test.assertEqual(fresh.review.labels.findings, findings)
        rois = slicer.util.getNodesByClass("vtkMRMLMarkupsROINode")
        test.assertEqual(len(rois), len(fresh.review.shown))
    finally:
        fresh.close()
