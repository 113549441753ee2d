"""What the views show while one reads, and how the module fits into Slicer."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import slicer

from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.packed_maps import PackedMask
from LiverLungCADLib.core.volume import Volume, grid_affine
from made_ct import MARKERS, dicom_images, render, write_dicom
from made_labels import CUBOIDS, results_for
from slicer_host.hands import choose, click_row, press, settle, turn_wheel, wait_until
from slicer_host.probes import captions, coloured, ras, rois, saved_findings

LIVER = Volume(np.ones((10, 20, 15), bool), grid_affine((4, 4, 5), (-20, -10, -95)))


def with_liver(results):
    liver = results.of("liver")
    detection = replace(liver.detection, organ_mask=PackedMask.of(LIVER))
    return results.with_organ("liver", replace(liver, detection=detection))


def composite(name):
    return slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLSliceCompositeNode")


def layout():
    return slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLLayoutNode")


def names_under(item):
    tree = slicer.mrmlScene.GetSubjectHierarchyNode()
    return {
        tree.GetItemName(child): child
        for child in slicer.util.getSubjectHierarchyItemChildren(item)
    }


@pytest.fixture
def phases(logic):
    from LiverLungCADUI.scene.volume import add_scan

    nodes = [add_scan(render(), "portal"), add_scan(render(body=70), "arterial")]
    logic.open(*nodes)
    logic.review.draw(CUBOIDS[0])
    return nodes


@pytest.mark.parametrize("edge_mm", [4, 9, 40, 150])
def test_a_selected_box_fills_the_view_and_its_handles_leave_a_small_lesion_free(
    window, logic, scan, edge_mm
):
    logic.review.edit(lambda editor: editor.delete(["liver-1", "liver-2"]))
    logic.review.draw(cuboid := Cuboid.centred(MARKERS[2000], [edge_mm] * 3))
    view = window.views["Red"]
    corners = np.array([view.pixel_of(ras(corner)) for corner in (cuboid.low, cuboid.high)])
    assert corners.min() > 0 and (corners < (view.width, view.height)).all()
    assert np.ptp(corners, axis=0).min() >= min(4 * edge_mm, 100)
    if edge_mm == 9:
        (left, top), (right, bottom) = np.sort(corners, axis=0)
        inside = np.s_[top + 7 : bottom - 7, left + 7 : right - 7]
        with_box = view.pixels()[inside]
        press(window, "H")
        np.testing.assert_array_equal(with_box, view.pixels()[inside])


def test_a_box_carries_its_id_on_every_slice_that_cuts_it(window, scan):
    view, box = window.views["Red"], CUBOIDS[0]
    for height in (box.low[2] + 1, box.high[2] - 1):
        view.node.SetSliceOffset(height)
        ((left, top, right, bottom),) = captions(view).values()
        assert (left, bottom) == pytest.approx(view.pixel_of(ras(box.low)), abs=3)
    assert list(captions(view)) == ["liver-1"]
    assert view.pixels()[top:bottom, left:right].min(axis=-1).max() > 240
    view.node.SetSliceOffset(CUBOIDS[1].centre[2])
    assert list(captions(view)) == ["liver-2"]


def test_the_ids_of_neighbours_do_not_overlap(window, logic, scan):
    for shift in (0, 2):
        logic.review.draw(Cuboid.centred(np.add(CUBOIDS[0].centre, (shift, 0, 0)), (3, 7.5, 9)))
    places = captions(window.views["Red"])
    assert sorted(places) == ["#1", "#2", "liver-1"]
    for one, other in combinations(np.reshape(list(places.values()), (-1, 2, 2)), 2):
        assert (one[1] <= other[0]).any() or (other[1] <= one[0]).any()


def test_the_views_show_acquired_slices_and_stay_on_them(window, logic, scan):
    logic.review.draw(Cuboid.centred(np.add(MARKERS[2000], (0.7, 0.9, 1.1)), (9, 9, 9)))
    for name, axis in (("Yellow", 0), ("Green", 1), ("Red", 2)):
        view = window.views[name]
        for _ in range(2):
            middle = slicer.util.arrayFromVTKMatrix(view.node.GetSliceToRAS())[:3, 3]
            index = render().to_index(ras(middle))[axis]
            assert index == pytest.approx(round(index), abs=0.001)
            turn_wheel(view)


def test_box_and_handles_step_back_from_an_outline(window, logic, scan, outliner):
    def ink():
        logic.overlay.outlines.node.GetDisplayNode().SetVisibility(False)
        return np.ptp(window.views["Red"].pixels(), axis=-1).sum()

    outliner.is_paused = True
    logic.review.grow(8)
    bare, outliner.is_paused = ink(), False
    wait_until(lambda: outliner.answer() or logic.review.current.outline, 10)
    assert 0 < ink() < 0.5 * bare


def test_a_long_list_has_few_rois_and_still_shows_every_box(window, panel, logic, scan):
    from LiverLungCADUI.scene.boxes import MOST_ROIS

    cuboids = [Cuboid.centred((3 * n - 40, 3 * (n % 9), -64), (2, 2, 2)) for n in range(30)]
    logic.cases.current.work.merge(results_for(render(), cuboids, np.linspace(1, 0.6, 30)))
    logic.review.select([(last := logic.findings[-1]).id])
    assert len(rois()) == MOST_ROIS + 1 and rois()[last.id].GetDisplayNode().GetHandlesInteractive()
    view, plain = window.views["Red"], logic.findings[-2]
    column, row = view.pixel_of(ras(plain.cuboid.low))
    assert plain.id not in rois()
    assert np.abs(coloured(view.pixels()) - (row, column)).sum(axis=1).min() <= 2
    press(window, "P")
    assert plain.id in rois() and last.id not in rois()
    settle(0.4)
    assert not any(finding.has_readers_work for finding in saved_findings(logic).values())


def test_the_3d_view_shows_the_organ_and_the_cuboids(window, logic, scan):
    logic.cases.current.work.merge(with_liver(results_for(render())))
    logic.navigation.show_results()
    for name, cuboid in (("Searched organ", LIVER.bounds), ("Selected finding in 3D", CUBOIDS[0])):
        slicer.util.getNode(name).GetRASBounds(bounds := [0] * 6)
        expected = np.sort(ras([cuboid.low, cuboid.high]), axis=0).T.ravel()
        np.testing.assert_allclose(bounds, expected, atol=2)
    shown = window.views["1"].pixels()
    assert (shown.min(axis=-1) > 215).any(), "The selected box is white."
    assert (shown[..., 0] - shown[..., 2].astype(int) > 120).any(), "The other is yellow."
    press(window, "H")
    assert (shown != window.views["1"].pixels()).any(axis=-1).mean() > 0.05


def test_the_slab_shows_what_lies_beside_the_slice_until_the_organ_changes(window, logic):
    from LiverLungCADUI.scene.volume import add_scan

    logic.open(add_scan(render(grid_affine((2, 2.5, 1), (-40, -20, -100)), (48, 40, 60)), "thin"))
    view = window.views["Red"]

    def shows_the_marker(above_mm):
        view.node.SetSliceOffset(MARKERS[2000][2] + 4 + above_mm)
        column, row = view.pixel_of(ras(MARKERS[2000]))
        return view.pixels()[row, column].min() > 250

    assert not shows_the_marker(2)
    press(window, "I")
    assert shows_the_marker(2) and shows_the_marker(4) and not shows_the_marker(7)
    logic.review.set_organ("lung")
    assert not view.node.GetSlabReconstructionEnabled()


def test_each_view_names_its_phase_and_says_when_it_is_a_mip(window, phases):
    assert "portal" in captions(window.views["Red"])
    composite("Green").SetBackgroundVolumeID(phases[1].GetID())
    press(window, "I")
    assert "arterial\nMIP 10 mm" in captions(window.views["Green"])
    press(window, "Q")
    assert "arterial\nMIP 10 mm" in captions(window.views["LiverLungCADPhase0"])
    assert "portal\nMIP 10 mm" in captions(window.views["Red"])


def test_the_liver_window_follows_each_phases_liver_unless_the_reader_set_one(window, logic):
    from LiverLungCADUI.scene.volume import add_scan

    nodes = [add_scan(render(body=hu), name) for hu, name in ((170, "portal"), (70, "arterial"))]
    logic.open(*nodes)
    nodes[1].GetDisplayNode().SetLevel(33)
    logic.cases.current.work.merge(with_liver(results_for(render(body=170))))
    logic.detection.arrived.emit()
    assert [node.GetDisplayNode().GetLevel() for node in nodes] == [170, 33]
    press(window, "W")
    assert [node.GetDisplayNode().GetLevel() for node in nodes] == [170, 70]


@pytest.mark.parametrize("is_maximised", [False, True])
def test_new_phase_views_stay_on_the_lesion_at_one_zoom_with_its_outline(
    window, panel, logic, outliner, is_maximised
):
    from LiverLungCADUI.scene.volume import add_scan

    # No other test has so many phases, so the last views are new.
    logic.open(*(add_scan(render(body=40 + n), "phase") for n in range(5 + is_maximised)))
    logic.review.draw(CUBOIDS[0])
    wait_until(lambda: logic.review.current.outline, 10)
    offset = window.views["Red"].node.GetSliceOffset()
    if is_maximised:
        layout().AddMaximizedViewNode(window.views["Green"].node)
    press(window, "Q")
    axial = [window.views["Red"], window.views[f"LiverLungCADPhase{4 + is_maximised}"]]
    assert all(view.node.IsMappedInLayout() for view in axial) and not panel.messages.text
    assert [view.node.GetSliceOffset() for view in axial] == [offset, offset]
    zooms = [view.node.GetFieldOfView()[1] / view.height for view in axial]
    assert zooms[1] == pytest.approx(zooms[0], rel=0.01)
    with_outline = axial[1].pixels()
    logic.overlay.outlines.node.GetDisplayNode().SetVisibility(False)
    assert (with_outline != axial[1].pixels()).any()


@pytest.mark.parametrize("way", ["key", "Slicer's menu", "another module"])
def test_leaving_side_by_side_gives_the_views_back(window, panel, logic, phases, way):
    from LiverLungCADUI.scene.volume import add_scan

    press(window, "Q")
    assert composite("Red").GetLinkedControl()
    if way == "key":
        press(window, "Q")
    elif way == "another module":
        window.open_training()
    else:
        layout().SetViewArrangement(layout().SlicerLayoutFourUpView)
    settle()
    assert layout().GetViewArrangement() == layout().SlicerLayoutFourUpView
    assert not composite("Red").GetLinkedControl() and not composite("Red").GetHotLinkedControl()
    other = add_scan(render(body=90), "another patient")
    for name in ("Red", "Yellow", "Green"):
        composite(name).SetBackgroundVolumeID(other.GetID())
    assert "another scan" in panel.ui.messageButton.text
    click_row(panel.ui.findingsTable, 0)
    window.dock.selectModule("LiverLungCAD")
    assert "another scan" not in panel.messages.text
    assert logic.navigation.phase_layout.is_shown == (way == "another module")


def test_the_phantom_is_in_sample_data_and_help_links_to_the_manual(window, logic):
    (source,) = slicer.modules.sampleDataSources["LiverLungCAD"]
    window.open_training()
    source.customDownloader(source)
    assert window.dock.module is window.module and len(logic.cases.current.volumes) == 3
    for name in ("LiverLungCAD", "LiverLungCADTraining"):
        module = slicer.util.getModule(name)
        assert "/docs/" in module.helpText and module.acknowledgementText


def test_dicom_has_its_patient_in_the_corner_and_our_outlines_under_its_study(
    window, panel, logic, tmp_path
):
    logic.open(write_dicom(dicom_images(render(), StudyDate="20260131"), tmp_path / "dicom"))
    logic.review.draw(CUBOIDS[0])
    assert captions(window.views["Green"])["Phantom^Made MADE-1, 2026-01-31"][:2] < (10, 10)
    assert panel.case.rows[0].nameLabel.text == "Series 1, 2026-01-31"
    assert [entry.date for entry in logic.worklist.entries.values()] == ["2026-01-31"]
    study = names_under(names_under(None)["Phantom^Made MADE-1"])["Study 2026-01-31"]
    assert list(names_under(study)) == ["Series 1", "Outlines"]
    slicer.util.saveScene(str(tmp_path / "scene.mrb"))
    slicer.mrmlScene.Clear(0)
    slicer.util.loadScene(str(tmp_path / "scene.mrb"))
    settle()
    study = names_under(names_under(None)["Phantom^Made MADE-1"])["Study 2026-01-31"]
    tree = slicer.mrmlScene.GetSubjectHierarchyNode()
    items = slicer.util.getSubjectHierarchyItemChildren(study)
    assert [*map(tree.GetItemDataNode, items)] == [
        *logic.cases.current.nodes,
        logic.overlay.outlines.node,
    ]
    nodes = logic.cases.current.nodes
    logic.cases.close()
    logic.cases.unload(nodes)
    assert not names_under(None)


@pytest.mark.parametrize(("frames", "opened"), [(3, 3), (9, 1)])
def test_a_sequences_frames_are_phases_and_stepping_keeps_the_case(panel, logic, frames, opened):
    from LiverLungCADUI.scene.volume import add_scan, remove_scan

    sequence = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceNode", "4D")
    for number in range(frames):
        sequence.SetDataNodeAtValue(node := add_scan(render(body=10 * number), "x"), str(number))
        remove_scan(node)
    browser = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode")
    browser.SetAndObserveMasterSequenceNodeID(sequence.GetID())
    browser.SetSelectedItemNumber(1)
    settle()
    choose(panel.ui.volumeSelector, 1)
    case = logic.cases.current
    assert [volume.volume.voxels[0, 19, 22] for volume in case.volumes] == [10, 0, 20][:opened]
    logic.review.draw(CUBOIDS[0])
    browser.SetSelectedItemNumber(2)
    settle()
    shown = slicer.mrmlScene.GetNodeByID(composite("Red").GetBackgroundVolumeID())
    assert logic.cases.current is case and list(rois()) == ["liver-1"]
    assert slicer.util.arrayFromVolume(shown)[0, 19, 22] == (20 if opened > 1 else 10)
