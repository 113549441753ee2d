"""Keys and mouse, as a reader uses them."""

import numpy as np
import pytest
import slicer

from made_labels import CUBOIDS
from slicer_host.hands import Qt, click, click_row, drag, hover, press, settle, type_text
from slicer_host.probes import coloured, ras, rois, saved_findings, saved_statuses

pytestmark = pytest.mark.usefixtures("scan")


def column(panel, number):
    table = panel.findings.table.widget
    return [table.item(row, number).text() for row in range(table.rowCount)]


def test_accepting_and_rejecting_go_on_to_the_next_and_are_saved(window, panel):
    press(window, "X")
    assert panel.review.current.id == "liver-2"
    press(window, "A")
    assert saved_statuses(panel) == ["rejected", "accepted", "unreviewed"]
    assert (column(panel, 0), column(panel, 4)) == (
        ["liver-2", "liver-1"],
        ["accepted", "rejected"],
    )
    colours = {node.GetDisplayNode().GetSelectedColor() for node in rois().values()}
    assert len(colours) == 2
    press(window, "Ctrl+Z")
    press(window, "Z")
    assert saved_statuses(panel) == ["unreviewed"] * 3
    press(window, "Y")
    assert saved_statuses(panel)[0] == "rejected"


def test_a_row_centres_all_three_views_and_alone_has_handles(window, panel):
    click_row(panel.findings.table.widget, 1)
    for name in ("Red", "Yellow", "Green"):
        middle = slicer.util.arrayFromVTKMatrix(window.views[name].node.GetSliceToRAS())[:3, 3]
        np.testing.assert_allclose(middle, ras(CUBOIDS[1].centre), atol=0.01)
    handles = {name: node.GetDisplayNode().GetHandlesInteractive() for name, node in rois().items()}
    assert handles == {"liver-1": False, "liver-2": True}
    press(window, "N")
    assert panel.review.current.id == "liver-1"
    press(window, "P")
    assert panel.findings.table.widget.selectedItems()[0].text() == "liver-2"


def test_clicking_a_box_selects_its_row(window, panel):
    view, (x, y, z) = window.views["Red"], CUBOIDS[1].centre
    view.node.JumpSliceByOffsetting(*ras((x, y, z)))
    column, row = view.pixel_of(ras((CUBOIDS[1].high[0], y, z)))
    click(view, (column + 3, row))
    assert panel.review.current.id == "liver-2"
    assert not panel.review.current.has_readers_work


@pytest.mark.parametrize("handle", ["face", "centre"])
def test_one_drag_is_one_step(window, panel, handle):
    view, box = window.views["Red"], CUBOIDS[0]
    grip = np.add(box.centre, (box.size[0] / 2 if handle == "face" else 0, 0, 0))
    drag(view, view.pixel_of(ras(grip)), view.pixel_of(ras(np.add(grip, (6, 0, 0)))))
    finding = saved_findings(panel)["liver-1"]
    assert finding.cuboid.high[0] == pytest.approx(box.high[0] + 6, abs=0.4)
    assert finding.cuboid.low[0] == pytest.approx(box.low[0] + 6 * (handle == "centre"), abs=0.4)
    assert (len(finding.history), finding.proposal.cuboid) == (1, box)
    press(window, "Z")
    assert saved_findings(panel)["liver-1"].cuboid == box
    np.testing.assert_allclose(rois()["liver-1"].GetSize(), box.size)


def test_moving_and_resizing_by_key(window, panel):
    view, target = window.views["Red"], np.add(CUBOIDS[0].centre, (20, 15, 0))
    hover(view, view.pixel_of(ras(target)))
    for key in ("J", "=", "=", "-"):
        press(window, key)
    cuboid = saved_findings(panel)["liver-1"].cuboid
    np.testing.assert_allclose(cuboid.centre, target, atol=0.4)
    np.testing.assert_allclose(cuboid.size, np.add(CUBOIDS[0].size, 2))


def test_drawing_a_missed_lesion_and_giving_up(window, panel):
    view, z = window.views["Red"], CUBOIDS[0].centre[2]
    press(window, "D")
    click(view, view.pixel_of(ras((0, 20, z))))
    click(view, view.pixel_of(ras((20, 32, z))))
    drawn = saved_findings(panel)["liver-4"]
    assert (drawn.status, panel.review.current.id) == ("drawn", "liver-4")
    np.testing.assert_allclose(
        [drawn.cuboid.low, drawn.cuboid.high], [(0, 20, z - 6), (20, 32, z + 6)], atol=0.4
    )
    press(window, "D")
    click(view, (50, 50))
    click(view, (90, 90), Qt.RightButton)
    assert sorted(rois()) == ["liver-1", "liver-2", "liver-4"]
    assert len(saved_findings(panel)) == 4


def test_a_note_takes_letters_as_text_and_stays_with_its_finding(window, panel):
    press(window, "3")
    press(window, "E")
    type_text("<b>a x</b> 2")
    panel.findings.buttons["next"].click()
    first, second, _ = saved_findings(panel).values()
    assert (first.type, first.note, first.status) == ("metastasis", "<b>a x</b> 2", "accepted")
    assert not second.has_readers_work and panel.findings.note.text == ""


def test_merging_rows_and_deleting(window, panel):
    click_row(panel.findings.table.widget, 1, Qt.ControlModifier)
    press(window, "M")
    assert list(rois()) == ["liver-1"]
    assert saved_findings(panel)["liver-1"].cuboid.high == CUBOIDS[1].high
    press(window, "Del")
    assert not rois() and not column(panel, 0)
    press(window, "Z")
    press(window, "Z")
    assert sorted(rois()) == column(panel, 0) == ["liver-1", "liver-2"]


def test_the_slider_decides_which_rows_bulk_steps_reach(window, panel):
    panel.findings.slider.setValue(80)
    panel.findings.buttons["accept_rest"].click()
    panel.findings.slider.setValue(20)
    assert len(rois()) == 3
    panel.findings.buttons["reject_rest"].click()
    assert saved_statuses(panel) == ["accepted", "rejected", "rejected"]
    press(window, "Z")
    assert saved_statuses(panel) == ["accepted", "unreviewed", "unreviewed"]


def test_changes_to_our_rois_elsewhere_are_edits_and_others_are_left_alone(window, panel):
    theirs = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsROINode", "crop box")
    theirs.SetSize(5, 5, 5)
    slicer.mrmlScene.RemoveNode(rois()["liver-2"])
    settle()
    rois()["liver-1"].SetSize(12, 12, 12)
    settle(0.5)
    assert saved_statuses(panel) == ["accepted", "deleted", "unreviewed"]
    assert saved_findings(panel)["liver-1"].cuboid.size == (12, 12, 12)
    press(window, "Z")
    press(window, "Z")
    assert sorted(rois()) == ["crop box", "liver-1", "liver-2"]
    panel.cases.close()
    assert list(rois().values()) == [theirs]


def test_the_calliper_can_be_dragged(window, panel):
    press(window, "C")
    view, (start, end) = window.views["Red"], panel.review.current.measurements.long_axis
    further = np.add(end, np.subtract(end, start))
    drag(view, view.pixel_of(ras(end)), view.pixel_of(ras(further)))
    finding = saved_findings(panel)["liver-1"]
    assert finding.long_axis_mm == pytest.approx(2 * finding.measurements.long_axis_mm, abs=0.6)
    assert "your calliper" in panel.findings.details.text
    press(window, "Z")
    np.testing.assert_allclose(panel.overlay.calliper.node.GetNthControlPointPosition(1), ras(end))


def test_one_key_hides_the_overlays_and_two_set_the_window(window, scan):
    view = window.views["Red"]
    press(window, "H")
    assert not len(coloured(view.pixels()))
    press(window, "H")
    assert len(coloured(view.pixels()))
    press(window, "L")
    assert scan.GetDisplayNode().GetLevel() == -600
    press(window, "W")
    assert scan.GetDisplayNode().GetLevel() == 80


def test_keys_are_ours_only_while_the_module_is_shown(window, panel):
    window.module.exit()
    press(window, "A")
    window.module.enter()
    assert saved_statuses(panel) == ["unreviewed"] * 3


def test_the_panel_fits_400_pixels(window, panel, scan):
    scan.SetName("a long name " * 20)
    panel.cases.tell("/a/long/path" * 30)
    settle()
    assert window.module.minimumSizeHint.width() <= 400
    for button in panel.findings.buttons.values():
        assert button.fontMetrics().horizontalAdvance(button.text) + 6 <= button.width
