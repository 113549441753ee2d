"""No ordinary action in another of Slicer's modules changes the labels unasked."""

import numpy as np
import pytest
import slicer
from test_placement import oblique

from LiverLungCADLib.core.outline import Outline
from LiverLungCADLib.imaging.measure import ellipsoid_in
from made_labels import CUBOIDS
from slicer_host.hands import click, drag, paint, press, settle
from slicer_host.probes import ras, rois, saved_findings, segment_boxes, transform_node

pytestmark = pytest.mark.usefixtures("outlined")
SHIFT = [[1, 0, 0, 30], *np.eye(4)[1:]]


def open_editor(window):
    """From Slicer's toolbar."""
    window.dock.selectModule("SegmentEditor")
    settle()
    return window.dock.module.self().editor


def test_segment_editor_starts_on_the_selected_finding_and_says_what_it_saved(window, logic):
    first = logic.findings[0]
    press(window, "N")
    state = open_editor(window).logic.GetSegmentEditorNode()
    paint(CUBOIDS[0].centre, 4)
    saved = saved_findings(logic)
    assert saved["liver-1"] == first and saved["liver-2"].outline.contains(CUBOIDS[0].centre)
    assert window.statusBar().currentMessage() == "Saved the outline of liver-2."
    window.dock.selectModule("LiverLungCAD")
    assert state.GetOverwriteMode() == state.OverwriteAllSegments, "The user's own setting."
    assert state.GetSegmentationNode() is None


def test_the_views_go_to_a_segment_that_is_chosen_in_the_editor(window, logic):
    editor = open_editor(window)
    paint(CUBOIDS[0].centre, 7)
    editor.setCurrentSegmentID("liver-2")
    settle()
    assert logic.review.current.id == "liver-2" and not editor.logic.CanUndo()
    assert window.views["Red"].node.GetSliceOffset() == pytest.approx(CUBOIDS[1].centre[2], abs=1.5)


def test_the_editors_undo_gives_the_model_its_outline_back(window, logic):
    before, editor = logic.review.current, open_editor(window)
    for radius_mm in (7, 9):
        paint(CUBOIDS[0].centre, radius_mm)
    for _ in range(2):
        editor.undo()
    settle(0.6)
    assert saved_findings(logic)["liver-1"] == before
    editor.redo()
    settle(0.6)
    assert saved_findings(logic)["liver-1"].readers_outline


@pytest.mark.parametrize("painted", [0, 1])
def test_saving_the_scene_between_strokes_on_an_oblique_scan_loses_no_undo(
    window, logic, tmp_path, painted
):
    from LiverLungCADUI.scene.volume import add_scan

    logic.open(add_scan(oblique(), "oblique"))
    for cuboid in CUBOIDS[:2]:
        logic.review.draw(Outline.of(ellipsoid_in(cuboid), model="test"))
    logic.review.select([logic.findings[painted].id])
    editor, states = open_editor(window), []
    for radius_mm in (7, 9):
        states.append(logic.findings)
        paint(CUBOIDS[painted].centre, radius_mm)
        assert slicer.util.saveScene(str(tmp_path / "scene.mrb"))
        settle(0.6)
    for before in reversed(states):
        assert logic.findings != before
        editor.undo()
        settle(0.6)
        assert logic.findings == before


def test_removing_a_segment_in_the_editor_leaves_the_reader_on_its_finding(window, logic):
    before, editor = logic.cases.current.labels, open_editor(window)
    logic.overlay.outlines.node.RemoveSegment("liver-1")
    editor.setCurrentSegmentID("liver-2")  # As its Remove button does.
    settle(0.6)
    assert logic.cases.current.labels is before
    assert logic.review.current.id == editor.logic.GetCurrentSegmentID() == "liver-1"


def test_overwriting_in_the_editor_cuts_no_other_finding(window, logic):
    other = logic.findings[1]
    state = open_editor(window).logic.GetSegmentEditorNode()
    state.SetOverwriteMode(state.OverwriteAllSegments)
    paint(other.cuboid.centre, 9)
    assert saved_findings(logic)["liver-2"] == other and logic.findings[0].readers_outline
    assert segment_boxes(logic)["liver-2"].iou(other.outline.cuboid) > 0.99
    assert state.GetSegmentationNode() is logic.overlay.outlines.node


def harden(node):
    node.SetAndObserveTransformNodeID(transform_node(SHIFT).GetID())
    node.HardenTransform()


@pytest.mark.parametrize(
    "tidy",
    [
        lambda node: slicer.mrmlScene.RemoveNode(node),
        lambda node: node.RemoveSegment("liver-1"),
        lambda node: node.GetSegmentation().ClearSegment("liver-1"),
        lambda node: node.SetAndObserveTransformNodeID(transform_node(SHIFT).GetID()),
        harden,
        lambda _node: [slicer.mrmlScene.RemoveNode(roi) for roi in rois().values()],
    ],
    ids=["deleted", "segment deleted", "cleared", "transformed", "hardened", "boxes deleted"],
)
def test_what_is_done_to_our_nodes_is_put_back(window, logic, tidy):
    press(window, "Shift+E")
    paint(CUBOIDS[0].centre, 7)
    window.dock.selectModule("Data")
    before, shown = logic.cases.current.labels, segment_boxes(logic)
    tidy(logic.overlay.outlines.node)
    settle(0.6)
    assert logic.cases.current.labels is before and sorted(rois()) == ["liver-1", "liver-2"]
    assert all(box.iou(shown[name]) > 0.99 for name, box in segment_boxes(logic).items())
    assert segment_boxes(logic).keys() == shown.keys()


def test_other_modules_are_offered_no_box(window):
    press(window, "C")
    tree = slicer.mrmlScene.GetSubjectHierarchyNode()
    items = slicer.util.getSubjectHierarchyItemChildren()
    assert [tree.GetItemName(item) for item in items] == ["made", "Outlines"]
    assert all(roi.GetHideFromEditors() for roi in rois().values())


def test_deleting_the_scans_transform_moves_no_box(logic, scan):
    scan.SetAndObserveTransformNodeID((transform := transform_node(SHIFT)).GetID())
    settle(0.6)
    before = logic.cases.current.labels
    slicer.mrmlScene.RemoveNode(transform)
    settle(0.6)
    assert logic.cases.current.labels is before
    np.testing.assert_allclose(rois()["liver-1"].GetCenterWorld(), ras(CUBOIDS[0].centre))


def test_handles_take_no_drag_in_another_module(window, logic):
    before, view, box = logic.cases.current.labels, window.views["Red"], CUBOIDS[0]
    window.dock.selectModule("Data")
    grip = np.add(box.centre, (box.size[0] / 2, 0, 0))
    drag(view, view.pixel_of(ras(grip)), view.pixel_of(ras(np.add(grip, (6, 0, 0)))))
    settle(0.4)
    assert logic.cases.current.labels is before


def test_slicers_place_button_goes_on_with_the_users_markup(window, logic):
    points = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode")
    for key in ("C", "D", "D"):
        press(window, key)
    logic.review.set_min_score(0)
    slicer.app.applicationLogic().GetInteractionNode().SwitchToSinglePlaceMode()
    click(window.views["Red"], (50, 50))
    assert points.GetNumberOfDefinedControlPoints() == 1


def test_a_loaded_scene_has_one_set_of_outlines_and_keeps_the_users_copy(logic, tmp_path):
    copy = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", "Outlines Copy")
    copy.CopyContent(logic.overlay.outlines.node)
    assert slicer.util.saveScene(str(tmp_path / "scene.mrb"))
    slicer.mrmlScene.Clear(0)
    slicer.util.loadScene(str(tmp_path / "scene.mrb"))
    settle()
    nodes = slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
    assert [node.GetName() for node in nodes] == ["Outlines Copy", "Outlines"]
