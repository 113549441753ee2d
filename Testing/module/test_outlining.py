"""Outlines: from a click or a box, in the views, and corrected in Segment Editor."""

import numpy as np
import pytest
import slicer
from PyQt5 import QtCore

from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.synthetic.phantom import DEMO_NODULES
from LiverLungCADLib.worker.protocol import Assessed
from made_ct import render
from made_labels import CUBOIDS
from slicer_host.hands import click, drag, paint, press, settle, wait_until
from slicer_host.probes import (
    captions,
    coloured,
    ras,
    saved_findings,
    segment_boxes,
    transform_node,
)

PLACE = np.add(CUBOIDS[0].centre, (20, 10, 0))


def beside(*shift):
    return np.add(PLACE, shift)


def click_at(window, key, lps):
    press(window, key)
    click(view := window.views["Red"], view.pixel_of(ras(lps)))
    wait_until(lambda: window.logic.assessor.is_settled, 10)


def assert_same_box(box, other, within_mm=0.01):
    np.testing.assert_allclose(box.corners, other.corners, atol=within_mm)


@pytest.mark.parametrize("shift", [0, 30])
def test_a_key_and_a_click_add_a_lesion_with_a_fitted_box(window, logic, scan, outlined, shift):
    scan.SetAndObserveTransformNodeID(
        transform_node([[1, 0, 0, -shift], *np.eye(4)[1:]]).GetID() if shift else None
    )
    settle()
    logic.review.moved_on.emit()
    click_at(window, "Space", beside(shift, 0, 0))
    finding = saved_findings(logic)["liver-4"]
    assert_same_box(finding.cuboid, Cuboid.centred(PLACE, (12, 12, 12)), 0.5)
    assert finding.status == "drawn" and finding.long_axis_mm == pytest.approx(12, abs=1)
    assert logic.review.current == finding and not finding.is_estimated
    assert_same_box(segment_boxes(logic)["liver-4"], finding.cuboid.moved((shift, 0, 0)))
    press(window, "Z")
    assert "liver-4" not in saved_findings(logic) | segment_boxes(logic)


def test_a_click_on_a_known_finding_selects_it(window, logic, outlined):
    before = logic.cases.current.labels
    assert logic.click(CUBOIDS[1].centre).id == "liver-2"
    logic.review.reject()
    assert logic.click(CUBOIDS[1].centre).id == "liver-2" and "rejected" in logic.cases.message
    assert len(logic.review.labels.findings) == len(before.of("liver").findings)


def test_a_click_on_a_hidden_proposal_lists_it_and_the_case_awaits_its_verdict(
    window, logic, outlined
):
    logic.review.accept_rest()
    window.views["Red"].node.JumpSliceByCentering(*ras(CUBOIDS[2].centre))
    click_at(window, "Space", CUBOIDS[2].centre)
    assert [finding.id for finding in logic.findings] == ["liver-1", "liver-2", "liver-3"]
    assert logic.review.current.id == "liver-3" and "liver-3" in segment_boxes(logic)
    press(window, "K")
    assert "Accept or reject it first" in logic.cases.message
    for key in "AK":
        press(window, key)
    assert logic.review.labels.is_finished and len(logic.review.labels.confirmed()) == 3


@pytest.mark.parametrize(("name", "along"), [("Red", (0, 9, 0)), ("Green", (0, 0, 9))])
def test_a_line_cuts_a_finding_in_two_as_one_step(window, logic, outlined, name, along):
    before, view = logic.review.current, window.views[name]
    middle = np.add(before.cuboid.centre, (2, 0, 0))
    press(window, "Shift+M")
    for end in (middle - along, middle + along):
        click(view, view.pixel_of(ras(end)))
    kept, part = (saved_findings(logic)[f"liver-{number}"] for number in (1, 4))
    assert kept.cuboid.high[0] == part.cuboid.low[0] == pytest.approx(middle[0], abs=0.5)
    assert kept.volume_ml + part.volume_ml == pytest.approx(before.volume_ml, abs=0.01)
    assert_same_box(segment_boxes(logic)["liver-4"], part.cuboid)
    press(window, "Z")
    assert saved_findings(logic)["liver-1"] == before and "liver-4" not in saved_findings(logic)


def test_further_clicks_add_and_remove_a_part(window, logic, outlined):
    click_at(window, "Space", PLACE)
    click_at(window, "Shift+A", beside(10, 0, 0))
    assert saved_findings(logic)["liver-4"].cuboid.size[0] == pytest.approx(22, abs=1)
    click_at(window, "Shift+X", beside(12, 0, 0))
    assert saved_findings(logic)["liver-4"].cuboid.size[0] < 17
    press(window, "Z")
    assert logic.review.current.cuboid.size[0] == pytest.approx(22, abs=1)
    logic.click(PLACE, "remove")
    with pytest.raises(InputError, match="leave nothing"):
        logic.click(beside(10, 0, 0), "remove")


def test_the_click_can_be_given_up_and_ends_with_the_module(window, logic, outlined):
    press(window, "Space")
    click(window.views["Red"], (50, 50), QtCore.Qt.RightButton)
    assert not logic.tools.clicking and len(logic.review.labels.findings) == 3
    press(window, "Space")
    assert logic.tools.clicking == "lesion"
    window.open_training()
    assert not logic.tools.clicking


def test_a_click_that_is_not_answered_yet_is_kept_as_a_box(logic, outliner, outlined):
    outliner.is_paused = True
    logic.assessor.click(tuple(PLACE), "lesion")
    logic.cases.close()
    assert saved_findings(logic)["liver-4"].cuboid.contains(PLACE)


def test_a_changed_box_is_estimated_until_its_own_outline_comes(panel, logic, outliner, outlined):
    outliner.is_paused = True
    logic.review.grow(2)
    wait_until(lambda: outliner.waiting, 10)
    logic.review.grow(3)
    outliner.answer()
    assert "estimated" in panel.ui.sizeLabel.text and "liver-1" not in segment_boxes(logic)
    outliner.answer()
    finding = saved_findings(logic)["liver-1"]
    assert finding.long_axis_mm == pytest.approx(20, abs=1) and not finding.is_estimated
    logic.review.undo()
    assert logic.review.current.cuboid == CUBOIDS[0].grown(2)


def test_a_box_in_which_the_model_sees_nothing_says_so(panel, logic, outliner, scan, monkeypatch):
    monkeypatch.setattr(outliner, "reply_to", lambda job: Assessed())
    wait_until(lambda: logic.assessor.is_settled, 10)
    assert "Not outlined" in panel.ui.sizeLabel.text and len(outliner.jobs) == 2
    with pytest.raises(InputError, match="No lesion was found"):
        logic.click(PLACE)
    assert len(logic.findings) == 2


def test_outlines_are_thin_contours_and_surfaces(window, logic, outlined):
    view, node = window.views["Red"], logic.overlay.outlines.node
    assert node.GetClosedSurfaceInternalRepresentation("liver-2").GetNumberOfPoints()
    assert node.GetDisplayNode().IsDisplayableInView(window.views["1"].node.GetID())
    with_contour = len(coloured(view.pixels()))
    column, row = view.pixel_of(ras(CUBOIDS[0].centre))
    assert not len(coloured(view.pixels()[row - 5 : row + 5, column - 5 : column + 5]))
    node.GetDisplayNode().SetVisibility(False)
    assert 40 < with_contour - len(coloured(view.pixels())) < 250


def test_a_correction_is_saved_and_undoable_and_no_model_changes_it(window, logic, outlined):
    before, other = logic.findings
    press(window, "Shift+E")
    paint(np.add(before.cuboid.centre, (7, 0, 0)), 5)
    corrected, untouched = list(saved_findings(logic).values())[:2]
    assert corrected.outline.reader == logic.review.reader and corrected.status == "accepted"
    assert corrected.outline.cuboid.high[0] == pytest.approx(before.cuboid.centre[0] + 12, abs=1.5)
    assert untouched == other
    window.dock.selectModule("LiverLungCAD")
    press(window, "Shift+J")
    assert logic.review.current.cuboid == corrected.outline.cuboid
    press(window, "Shift+A")
    assert "only Segment Editor" in logic.cases.message
    logic.review.grow(2)
    wait_until(lambda: logic.assessor.is_settled, 10)
    assert logic.review.current.outline == corrected.outline
    for _ in range(3):
        press(window, "Z")
    assert saved_findings(logic)["liver-1"].outline == before.outline
    assert_same_box(segment_boxes(logic)["liver-1"], before.outline.cuboid)


def test_a_stroke_across_another_finding_leaves_that_one_alone(window, logic, outlined):
    other = logic.findings[1]
    press(window, "Shift+E")
    paint(other.cuboid.centre, 4)
    first, second = logic.findings
    assert first.outline.cuboid.contains(other.cuboid.centre) and second == other


def test_an_outline_can_be_painted_with_nothing_installed(window, logic, scan):
    press(window, "Shift+E")
    paint(CUBOIDS[0].centre, 6)
    assert saved_findings(logic)["liver-1"].long_axis_mm == pytest.approx(12, abs=2)
    slicer.util.getModuleWidget("SegmentEditor").editor.logic.Undo()
    settle(0.6)
    assert saved_findings(logic)["liver-1"].outline is None


def test_no_model_fills_a_segment_that_the_reader_has_just_emptied(window, logic, outlined):
    press(window, "Shift+E")
    paint(CUBOIDS[0].centre, 15, erase=True)
    assert logic.review.current.outline is None
    window.dock.selectModule("LiverLungCAD")
    wait_until(lambda: logic.review.current.outline, 10)


def test_a_users_own_segment_leaves_with_a_node_that_is_saved(logic, outlined):
    node, before = logic.overlay.outlines.node, logic.findings
    node.GetSegmentation().AddEmptySegment("kidney")
    settle(0.5)
    assert node.GetSegmentation().GetSegmentIDs() == ("kidney",) and node.GetSaveWithScene()
    assert logic.findings == before and len(segment_boxes(logic)) == 2
    logic.cases.close()
    assert slicer.util.getNodesByClass("vtkMRMLSegmentationNode") == [node]


def test_both_callipers_show_their_lengths_and_the_long_one_is_the_longer(window, logic, outlined):
    press(window, "C")
    first, view = logic.review.current, window.views["Red"]
    caption = captions(view)[f"liver-1: {first.long_axis_mm} x {first.short_axis_mm} mm"]
    assert caption[3] < view.pixel_of(ras(first.cuboid.low))[1], "It lies above the lesion."
    start, end = np.array(first.short_axis)
    drag(view, view.pixel_of(ras(end)), view.pixel_of(ras(3 * end - 2 * start)))
    dragged = saved_findings(logic)["liver-1"]
    assert dragged.long_axis_mm == pytest.approx(3 * first.short_axis_mm, abs=1)
    assert f"liver-1: {dragged.long_axis_mm} x {dragged.short_axis_mm} mm" in captions(view)
    window.panel.commands.run("clearCallipers")
    assert logic.review.current.long_axis == first.long_axis


@pytest.mark.parametrize("name", ["outlines.nii.gz", "outlines.seg.nrrd"])
def test_exported_outlines_come_back_as_findings(logic, outlined, tmp_path, name):
    from LiverLungCADUI.scene.volume import add_scan

    logic.review.accept_rest()
    if "seg" in name:
        storage = slicer.vtkMRMLSegmentationStorageNode()
        storage.SetFileName(str(tmp_path / name))
        assert slicer.mrmlScene.AddNode(storage).WriteData(logic.overlay.outlines.node)
    else:
        logic.export("outlines", tmp_path / name)
    slicer.mrmlScene.Clear(0)
    logic.cases.set_workspace(tmp_path / "other")
    logic.open(add_scan(render(), "made"))
    logic.review.import_file(tmp_path / name)
    boxes = segment_boxes(logic)
    assert len(boxes) == 2
    for box, cuboid in zip(sorted(boxes.values(), key=lambda b: b.low), CUBOIDS, strict=False):
        assert_same_box(box, cuboid, 2.5)


def test_the_shipped_model_invents_nothing_in_air_or_plain_lung(logic):
    logic.opener.open_demo(["portal"])
    logic.review.set_organ("lung")
    nodule = DEMO_NODULES[0].centre
    with pytest.raises(InputError, match="in air"):
        logic.click((0, logic.cases.current.field.low[1] + 3, 0))
    with pytest.raises(InputError, match="No lesion was found"):
        logic.click(np.add(nodule, (0, 25, 0)))
    assert not logic.findings
