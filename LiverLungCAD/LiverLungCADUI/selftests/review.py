"""The module's self-tests. They press the panel's own buttons."""

from heapq import nlargest
from unittest import TestCase

import numpy as np
import slicer

from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.core.finding import Finding
from LiverLungCADLib.organs.liver import PHANTOM_MODEL
from LiverLungCADLib.synthetic.phantom import (
    DEMO_LESIONS,
    DEMO_NODULES,
)
from LiverLungCADLib.workspace.store import LABELS_FILE, read_labels

from ..jobs.install import for_detection
from ..panel.panel import Panel
from ..scene.frame import flipped
from ..scene.layouts import composite_node, slice_node
from ..scene.observers import wait_until
from ..scene.segment_editor import editor_node
from .support import (
    can_test,
    finding_on,
    keep_screenshot,
    let_slicer_settle,
    open_panel,
    review_panel,
    wait_for,
)


def annotate(test: TestCase) -> None:
    with review_panel(test) as panel:
        logic, cuboid = panel.logic, DEMO_LESIONS[0].cuboid
        logic.opener.open_demo(["portal"])
        logic.review.draw(cuboid)
        node = logic.overlay.boxes.node("liver-1")
        np.testing.assert_allclose(node.GetCenterWorld(), flipped(cuboid.centre), atol=0.01)
        node.SetSize(44, 40, 42)
        logic.overlay.boxes.flush()
        test.assertEqual(logic.findings[0].cuboid, cuboid.grown(2))
        panel.ui.undoButton.click()
        np.testing.assert_allclose(node.GetSize(), cuboid.size, atol=0.01)
        logic.review.set_type("metastasis")
        keep_screenshot("annotation")
        _check_saved_and_restored(test, panel)


def save_and_reopen_a_scene(test: TestCase) -> None:
    with review_panel(test) as panel:
        logic = panel.logic
        logic.opener.open_demo(["portal", "arterial"])
        logic.review.draw(DEMO_LESIONS[2].cuboid)
        panel.commands.run("phases")
        scene = logic.cases.workspace / "scene.mrb"
        test.assertTrue(slicer.util.saveScene(str(scene)))
        panel.commands.run("phases")
        slicer.mrmlScene.Clear(0)
        slicer.util.loadScene(str(scene))
        wait_until(lambda: logic.cases.current, 30)
        test.assertEqual([finding.cuboid for finding in logic.findings], [DEMO_LESIONS[2].cuboid])
        keep_screenshot("reopened-scene")
        items = slicer.util.getSubjectHierarchyItemChildren()
        nodes = map(slicer.mrmlScene.GetSubjectHierarchyNode().GetItemDataNode, items)
        test.assertCountEqual(nodes, [*logic.cases.required().nodes, logic.overlay.outlines.node])
        test.assertTrue(slice_node("LiverLungCADPhase0").IsMappedInLayout())
        shown = composite_node("LiverLungCADPhase0").GetBackgroundVolumeID()
        test.assertIn("arterial", slicer.mrmlScene.GetNodeByID(shown).GetName())
        panel.commands.run("phases")
        test.assertFalse(composite_node("Red").GetLinkedControl())


def detect(test: TestCase) -> None:
    if not can_test(test, for_detection()):
        return
    with review_panel(test) as panel:
        review = panel.logic.review
        panel.ui.demoButton.click()
        panel.ui.detectButton.click()
        wait_for(panel)
        found = [finding_on(test, panel, lesion) for lesion in DEMO_LESIONS]
        _check_type(test, found[0], "metastasis")
        _check_type(test, found[1], "cyst")
        _check_type(test, found[2], "HCC", "FNH")  # The model gives both about 0.4.
        review.select([found[1].id])
        review.grow(1)
        test.assertFalse(review.labels.finding(found[1].id).predictions)
        wait_for(panel)
        _check_type(test, review.labels.finding(found[1].id), "cyst")
        review.undo()
        review.select_first_unreviewed()
        panel.ui.acceptButton.click()
        panel.ui.rejectButton.click()
        test.assertEqual([finding.status for finding in review.shown[:2]], ["accepted", "rejected"])
        keep_screenshot("detection")
        _check_saved_and_restored(test, panel)


def detect_nodules(test: TestCase) -> None:
    if not can_test(test, for_detection()):
        return
    with review_panel(test) as panel:
        panel.logic.opener.open_demo(["portal"])
        panel.logic.detect("lung")
        for nodule, side in zip(DEMO_NODULES, ("right", "left"), strict=True):
            finding = finding_on(test, panel, nodule)
            assert finding.measurements is not None
            test.assertEqual(finding.measurements.side, side)
            test.assertAlmostEqual(finding.mean_diameter_mm or 0, nodule.size[0], delta=3)
            test.assertIsNotNone(finding.malignancy)


def click_on_a_lesion(test: TestCase) -> None:
    if not can_test(test, for_detection()):
        return
    with review_panel(test) as panel:
        logic, nodule = panel.logic, DEMO_NODULES[0]
        logic.opener.open_demo(["portal"])
        logic.review.set_organ("lung")
        with test.assertRaisesRegex(InputError, "outside the scan"):
            logic.click((0, 0, 2000))
        finding = logic.click(nodule.centre)
        test.assertGreater(finding.cuboid.iou(nodule.cuboid), 0.4)
        test.assertFalse(finding.is_estimated)
        panel.commands.run("calliper")
        keep_screenshot("click")
        panel.commands.run("correct")
        editor = editor_node()
        test.assertIs(editor.GetSegmentationNode(), logic.overlay.outlines.node)
        test.assertEqual(editor.GetSelectedSegmentID(), finding.id)
        open_panel("LiverLungCAD")
        logic.save()
        test.assertEqual(logic.review.required().outline, finding.outline)


def compare_with_a_prior(test: TestCase) -> None:
    with review_panel(test) as panel:
        logic = panel.logic
        logic.opener.open_demo(["portal"])
        for lesion in DEMO_LESIONS:
            logic.review.draw(lesion.cuboid)
        lesions = logic.compare_with_demo()
        test.assertEqual([its.change for its in lesions], ["matched", "matched", "gone", "new"])
        logic.follow_up.select(lesions[0])
        panel.commands.run("prior")
        let_slicer_settle()
        keep_screenshot("prior")
        assert lesions[0].prior_place is not None
        offset = slice_node("LiverLungCADPrior").GetSliceOffset()
        test.assertAlmostEqual(
            offset, lesions[0].prior_place.centre[2], delta=1.26
        )  # Half a slice.
        panel.ui.targetButton.click()
        test.assertIn("progressive disease", panel.ui.responseLabel.text)
        test.assertIn("progressive disease", logic.exporter.report())


def _check_type(test: TestCase, finding: Finding, *kinds: str) -> None:
    """These are the types that the model finds likeliest, in any order."""
    prediction = finding.suggestion
    assert prediction is not None
    likeliest = nlargest(len(kinds), prediction.probabilities, prediction.probabilities.__getitem__)
    test.assertEqual(
        (prediction.model, set(likeliest), prediction.simulated), (PHANTOM_MODEL, set(kinds), True)
    )
    test.assertIsNone(finding.type)


def _check_saved_and_restored(test: TestCase, panel: Panel) -> None:
    logic = panel.logic
    findings = logic.review.labels.findings
    test.assertEqual(read_labels(logic.save() / LABELS_FILE).of("liver").findings, findings)
    slicer.mrmlScene.Clear(0)
    logic.cases.set_workspace(logic.cases.workspace)  # It forgets the cases that were open.
    logic.opener.open_demo(["portal"])
    test.assertEqual(logic.review.labels.findings, findings)
    rois = slicer.util.getNodesByClass("vtkMRMLMarkupsROINode")
    test.assertEqual(len(rois), len(logic.findings))
