"""The module's self-tests. They press the panel's own buttons."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import TestCase

import numpy as np
import slicer

from LiverLungCADLib.imaging.phantom import DEMO_LESIONS
from LiverLungCADLib.labels.store import LABELS_FILE, read_labels

from .frame import flipped
from .install import missing_packages
from .panel import Panel
from .worker_client import WorkerClient

_PATIENCE_SECONDS = 600


@contextmanager
def _phantom_in_a_panel() -> Iterator[Panel]:
    slicer.mrmlScene.Clear(0)
    with TemporaryDirectory(prefix="liverlungcad-") as workspace:
        panel = Panel(Path(workspace), WorkerClient(), "self-test")
        try:
            panel.scans.open_demo(["portal"])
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
    if missing := missing_packages():
        reason = f"Detection is not tested: {', '.join(missing)} not installed."
        logging.warning(reason)
        if slicer.app.testingEnabled():
            test.skipTest(reason)
        slicer.util.delayDisplay(reason, 3000)  # "Reload and Test" would show a skip as a failure.
        return
    with _phantom_in_a_panel() as panel:
        panel.detect.start.click()
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while panel.detection.progress is not None and time.monotonic() < deadline:
            slicer.app.processEvents()
            time.sleep(0.01)
        for lesion in DEMO_LESIONS:
            best = max((one.cuboid.iou(lesion.cuboid) for one in panel.review.shown), default=0)
            test.assertGreater(best, 0.4, f"Missed the lesion {lesion.name}. {panel.cases.message}")
        panel.findings.buttons["accept"].click()
        panel.findings.buttons["reject"].click()
        statuses = [finding.status for finding in panel.review.shown]
        test.assertEqual((statuses[0], statuses[-1]), ("accepted", "rejected"))
        _check_saved_and_restored(test, panel)


def _check_saved_and_restored(test: TestCase, panel: Panel) -> None:
    findings = panel.review.labels.findings
    (saved,) = panel.cases.workspace.glob(f"*/{LABELS_FILE}")
    test.assertEqual(read_labels(saved).of("liver").findings, findings)
    panel.cases.close()
    slicer.mrmlScene.Clear(0)
    fresh = Panel(panel.cases.workspace, WorkerClient(), "self-test")
    try:
        fresh.scans.open_demo(["portal"])
        test.assertEqual(fresh.review.labels.findings, findings)
        rois = slicer.util.getNodesByClass("vtkMRMLMarkupsROINode")
        test.assertEqual(len(rois), len(fresh.review.shown))
    finally:
        fresh.close()
