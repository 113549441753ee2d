"""Keys and mouse, as a reader uses them."""

import numpy as np
import pytest
import slicer

from made_labels import CUBOIDS
from slicer_host.hands import (
    Qt,
    choose,
    click,
    click_row,
    drag,
    hover,
    press,
    press_on_keypad,
    turn_wheel,
    type_text,
    wait_until,
)
from slicer_host.probes import coloured, ras, rois, saved_findings, saved_statuses

pytestmark = pytest.mark.usefixtures("scan")


def column(panel, number):
    table = panel.ui.findingsTable
    return [table.item(row, number).text() for row in range(table.rowCount)]


def test_accepting_and_rejecting_go_on_to_the_next_and_are_saved(window, panel, logic):
    press(window, "X")
    assert logic.review.current.id == "liver-2"
    press(window, "A")
    assert saved_statuses(logic) == ["rejected", "accepted", "unreviewed"]
    assert (column(panel, 0), column(panel, 4)) == (
        ["liver-1", "#1"],
        ["rejected", "accepted"],
    )
    colours = {node.GetDisplayNode().GetSelectedColor() for node in rois().values()}
    assert len(colours) == 2
    press(window, "Ctrl+Z")
    press(window, "Z")
    assert saved_statuses(logic) == ["unreviewed"] * 3
    press(window, "Y")
    assert saved_statuses(logic)[0] == "rejected"


def test_a_row_centres_all_three_views_and_alone_has_handles(window, panel, logic):
    click_row(panel.ui.findingsTable, 1)
    for name in ("Red", "Yellow", "Green"):
        middle = slicer.util.arrayFromVTKMatrix(window.views[name].node.GetSliceToRAS())[:3, 3]
        np.testing.assert_allclose(middle, ras(CUBOIDS[1].centre), atol=0.01)
    handles = {name: node.GetDisplayNode().GetHandlesInteractive() for name, node in rois().items()}
    assert handles == {"liver-1": False, "liver-2": True}
    press(window, "N")
    assert logic.review.current.id == "liver-1"
    press(window, "P")
    assert panel.ui.findingsTable.selectedItems()[0].text() == "liver-2"


def test_clicking_a_box_selects_its_row(window, logic):
    view, (x, y, z) = window.views["Red"], CUBOIDS[1].centre
    view.node.JumpSliceByOffsetting(*ras((x, y, z)))
    column, row = view.pixel_of(ras((CUBOIDS[1].high[0], y, z)))
    click(view, (column + 3, row))
    assert logic.review.current.id == "liver-2"
    assert not logic.review.current.has_readers_work


@pytest.mark.parametrize("handle", ["face", "centre"])
def test_one_drag_is_one_step(window, logic, handle):
    view, box = window.views["Red"], CUBOIDS[0].grown(8 * (handle == "centre"))
    logic.review.change_boxes({"liver-1": box})
    before = len(logic.review.current.history)
    grip = np.add(box.centre, (box.size[0] / 2 if handle == "face" else 0, 0, 0))
    drag(view, view.pixel_of(ras(grip)), view.pixel_of(ras(np.add(grip, (6, 0, 0)))))
    finding = saved_findings(logic)["liver-1"]
    assert finding.cuboid.high[0] == pytest.approx(box.high[0] + 6, abs=0.4)
    assert finding.cuboid.low[0] == pytest.approx(box.low[0] + 6 * (handle == "centre"), abs=0.4)
    assert (len(finding.history), finding.proposal.cuboid) == (before + 1, CUBOIDS[0])
    press(window, "Z")
    assert saved_findings(logic)["liver-1"].cuboid == box
    np.testing.assert_allclose(rois()["liver-1"].GetSize(), box.size)


def test_moving_and_resizing_by_key(window, logic):
    view, target = window.views["Red"], np.add(CUBOIDS[0].centre, (20, 15, 0))
    hover(view, view.pixel_of(ras(target)))
    for key in ("J", ".", ".", ","):
        press(window, key)
    cuboid = saved_findings(logic)["liver-1"].cuboid
    np.testing.assert_allclose(cuboid.centre, target, atol=0.4)
    np.testing.assert_allclose(cuboid.size, np.add(CUBOIDS[0].size, 2))


def test_drawing_a_missed_lesion_and_giving_up(window, logic):
    view, z = window.views["Red"], CUBOIDS[0].centre[2]
    press(window, "D")
    click(view, view.pixel_of(ras((0, 20, z))))
    click(view, view.pixel_of(ras((20, 32, z))))
    drawn = saved_findings(logic)["liver-4"]
    assert (drawn.status, logic.review.current.id) == ("drawn", "liver-4")
    np.testing.assert_allclose(
        [drawn.cuboid.low, drawn.cuboid.high], [(0, 20, z - 6), (20, 32, z + 6)], atol=0.4
    )
    press(window, "D")
    click(view, (50, 50))
    click(view, (90, 90), Qt.RightButton)
    assert sorted(rois()) == ["liver-1", "liver-2", "liver-4"]
    assert len(saved_findings(logic)) == 4


def test_a_note_takes_letters_as_text_and_stays_with_its_finding(window, panel, logic):
    press(window, "3")
    press(window, "E")
    type_text("<b>a x</b> 2")
    panel.commands.entries["next"].trigger()
    first, second, _ = saved_findings(logic).values()
    assert (first.type, first.note, first.status) == ("metastasis", "<b>a x</b> 2", "accepted")
    assert not second.has_readers_work and panel.ui.noteField.text == ""


@pytest.mark.parametrize("delete", ["Del", "Backspace"])
def test_merging_rows_and_deleting(window, panel, logic, delete):
    click_row(panel.ui.findingsTable, 1, Qt.ControlModifier)
    press(window, "M")
    assert list(rois()) == ["liver-1"]
    assert saved_findings(logic)["liver-1"].cuboid.high == CUBOIDS[1].high
    press(window, delete)
    assert not rois() and not column(panel, 0)
    press(window, "Z")
    press(window, "Z")
    assert sorted(rois()) == column(panel, 0) == ["liver-1", "liver-2"]


def test_the_slider_decides_which_rows_bulk_steps_reach(window, panel, logic):
    panel.ui.scoreSlider.setValue(80)
    panel.commands.entries["acceptRest"].trigger()
    panel.ui.scoreSlider.setValue(20)
    assert len(rois()) == 3
    panel.commands.entries["rejectRest"].trigger()
    assert saved_statuses(logic) == ["accepted", "rejected", "rejected"]
    press(window, "Z")
    assert saved_statuses(logic) == ["accepted", "unreviewed", "unreviewed"]


def test_a_scripts_change_to_our_roi_is_an_edit_and_others_are_left_alone(window, logic):
    theirs = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsROINode", "crop box")
    theirs.SetSize(5, 5, 5)
    rois()["liver-1"].SetSize(12, 12, 12)
    wait_until(lambda: saved_statuses(logic)[0] != "unreviewed", seconds=10)
    assert saved_statuses(logic) == ["accepted", "unreviewed", "unreviewed"]
    assert saved_findings(logic)["liver-1"].cuboid.size == (12, 12, 12)
    logic.cases.close()
    assert list(rois().values()) == [theirs]


def test_the_calliper_can_be_dragged(window, panel, logic):
    press(window, "C")
    view, (start, end) = window.views["Red"], logic.review.current.measurements.long_axis
    further = np.add(end, np.subtract(end, start))
    drag(view, view.pixel_of(ras(end)), view.pixel_of(ras(further)))
    finding = saved_findings(logic)["liver-1"]
    assert finding.long_axis_mm == pytest.approx(2 * finding.measurements.long_axis_mm, abs=0.6)
    assert "your calliper" in panel.ui.sizeLabel.text
    press(window, "Z")
    np.testing.assert_allclose(
        logic.overlay.callipers.long.node.GetNthControlPointPosition(1), ras(end)
    )


def test_one_key_hides_the_overlays_and_three_set_the_window(window, scan):
    view = window.views["Red"]
    press(window, "H")
    assert not len(coloured(view.pixels()))
    press(window, "H")
    assert len(coloured(view.pixels()))
    press(window, "L")
    assert scan.GetDisplayNode().GetLevel() == -600
    press(window, "W")
    assert scan.GetDisplayNode().GetLevel() == 80
    press(window, "Shift+W")
    assert (scan.GetDisplayNode().GetLevel(), scan.GetDisplayNode().GetWindow()) == (40, 400)


def test_keys_and_draw_mode_are_ours_only_while_the_module_is_shown(window, logic):
    interaction = slicer.app.applicationLogic().GetInteractionNode()
    press(window, "D")
    assert interaction.GetCurrentInteractionMode() == interaction.Place
    window.open_training()
    press(window, "A")
    assert saved_statuses(logic) == ["unreviewed"] * 3
    assert interaction.GetCurrentInteractionMode() == interaction.ViewTransform
    assert sorted(rois()) == ["liver-1", "liver-2"]


def test_the_3d_views_keys_edit_nothing(window, logic):
    before = logic.cases.current.labels
    for key in (*"0123456789+-.,", Qt.Key_Delete):
        press_on_keypad(window, key)
    for key in "+-=":
        press(window, key)
    assert logic.cases.current.labels is before


def test_a_type_goes_to_all_selected_rows_as_one_step_and_moves_none(window, panel, logic):
    logic.review.set_min_score(0)
    press(window, "6")
    press(window, "N")
    assert logic.review.current.id == "liver-2"
    click_row(panel.ui.findingsTable, 2, Qt.ControlModifier)
    press(window, "1")
    assert column(panel, 0) == ["#1", "#2", "#3"]
    assert column(panel, 2) == ["cyst", "HCC", "HCC"]
    press(window, "Z")
    assert [finding.type for finding in logic.findings] == ["cyst", None, None]


def test_a_teams_own_type_gets_the_next_key(window, panel, logic, monkeypatch):
    monkeypatch.setattr("qt.QInputDialog.getText", lambda *_: " abscess ")
    choose(panel.ui.typeBox, panel.ui.typeBox.count - 1)
    press(window, "N")
    press(window, "8")
    assert column(panel, 2) == ["abscess", "abscess"]


def test_the_wheel_scrolls_the_panel_and_sets_no_type(panel, logic):
    turn_wheel(panel.ui.typeBox)
    assert not logic.review.current.has_readers_work


@pytest.mark.parametrize(("order", "numbers"), [(0, "123"), (1, "213"), (2, "321")])
def test_next_follows_the_chosen_order(window, panel, logic, order, numbers):
    logic.review.set_min_score(0)
    logic.review.change_boxes({"liver-2": CUBOIDS[1].grown(3), "liver-3": CUBOIDS[2].grown(-2)})
    choose(panel.ui.orderBox, order)
    ids = [f"liver-{number}" for number in numbers]
    click_row(panel.ui.findingsTable, 0)
    press(window, "N")
    names = {"liver-1": "liver-1", "liver-2": "#1", "liver-3": "#2"}  # A new box confirms it.
    assert (column(panel, 0), logic.review.current.id) == ([names[own] for own in ids], ids[1])
