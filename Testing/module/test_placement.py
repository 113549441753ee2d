"""A box in the right place, on the right scan."""

import numpy as np
import pytest
import slicer
import vtk
from scipy.spatial.transform import Rotation
from vtk.util.numpy_support import vtk_to_numpy

from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.volume import Volume
from LiverLungCADLib.imaging.readers.volume_files import write_volume
from LiverLungCADLib.imaging.survey import read_ct_file
from LiverLungCADLib.importers.findings import export_findings
from LiverLungCADLib.importers.markups import read_markup_boxes
from LiverLungCADLib.workspace.store import write_labels
from made_ct import AFFINE, MARKERS, dicom_images, render, reordered, write_dicom
from made_labels import CUBOIDS, results_for
from slicer_host.hands import choose, drag, press, settle
from slicer_host.probes import coloured, ras, rois, saved_findings, saved_statuses, transform_node

TURN = np.eye(4)
TURN[:3, :3] = Rotation.from_euler("xyz", (20, -15, 35), degrees=True).as_matrix()
TURN[:3, 3] = (30, -45, 12)


def oblique():
    affine = TURN @ np.diag([1.6, 1.6, 1.6, 1])
    affine[:3, 3] = (5, 27, -73) - affine[:3, :3] @ np.full(3, 32)
    return render(affine, (64, 64, 64))


def assert_box_lands_on_the_brightest_marker(window, logic):
    logic.windows.set((1600, 1700))
    logic.review.draw(Cuboid.centred(MARKERS[2000], (16, 16, 16)))
    logic.review.select([])
    logic.overlay.captions.hide()  # They are as white as the marker.
    for name in ("Red", "Yellow", "Green"):
        pixels = window.views[name].pixels()
        box, marker = coloured(pixels), np.argwhere(pixels.min(axis=-1) > 250)
        assert (box.min(axis=0) < marker.min(axis=0)).all() and (
            marker.max(axis=0) < box.max(axis=0)
        ).all()
        off_centre = (box.min(axis=0) + box.max(axis=0)) / 2 - marker.mean(axis=0)
        assert np.abs(off_centre).max() < 0.1 * np.ptp(box, axis=0).max()


@pytest.mark.parametrize(
    "kind", ["flipped", "permuted", "oblique", "transformed", "read by Slicer"]
)
def test_a_box_lands_on_its_lesion_in_rendered_pixels(window, panel, logic, tmp_path, kind):
    order = (2, 0, 1) if kind == "permuted" else (0, 1, 2)
    volume = (
        oblique()
        if kind in ("oblique", "read by Slicer")
        else reordered(render(), order, (1, 0, 1))
    )
    write_volume(volume, tmp_path / "scan.nii.gz")
    if kind == "read by Slicer":
        volumes = slicer.app.applicationLogic().GetModuleLogic("Volumes")
        volumes.AddArchetypeVolume(str(tmp_path / "scan.nii.gz"), "scan", 0)
        settle()
        choose(panel.ui.volumeSelector, 1)
        assert logic.cases.current.labels.belongs_to([results_for(volume).volumes[0].identity])
    else:
        logic.opener.open_paths([tmp_path / "scan.nii.gz"])
    if kind == "transformed":
        logic.cases.current.nodes[0].SetAndObserveTransformNodeID(transform_node(TURN).GetID())
        settle()
    assert_box_lands_on_the_brightest_marker(window, logic)


def test_slicers_acquisition_transform_is_part_of_the_frame(window, panel, logic, tmp_path):
    """As Slicer's DICOM module loads tilted slices: a square grid under a grid transform."""
    from LiverLungCADUI.scene.volume import add_scan

    sheared = AFFINE.copy()
    sheared[1, 2] = 0.8
    truth = read_ct_file(write_dicom(dicom_images(render(sheared)), tmp_path / "dicom"))
    node = add_scan(Volume(truth.voxels, AFFINE, truth.instance_uids), "2: tilted")
    grid = vtk.vtkImageData()
    grid.SetDimensions(2, 2, 2)
    grid.SetOrigin(-500, -500, -400)
    grid.SetSpacing(1000, 1000, 600)
    grid.AllocateScalars(vtk.VTK_DOUBLE, 3)
    vtk_to_numpy(grid.GetPointData().GetScalars())[:] = [(0, 80, 0)] * 4 + [(0, -80, 0)] * 4
    warp = slicer.vtkOrientedGridTransform()
    warp.SetDisplacementGridData(grid)
    parent = slicer.mrmlScene.AddNewNodeByClass(
        "vtkMRMLGridTransformNode", "2: tilted acquisition transform"
    )
    parent.SetAndObserveTransformToParent(warp)
    node.SetAndObserveTransformNodeID(parent.GetID())
    logic.cases.open([node])
    assert_box_lands_on_the_brightest_marker(window, logic)
    logic.opener.open_paths([tmp_path / "dicom"])
    assert [finding.cuboid.centre for finding in logic.review.shown] == [MARKERS[2000]]


def test_a_box_edited_under_a_transform_is_right_without_it(window, logic, scan, tmp_path):
    quarter_turn = [[0, -1, 0, 40], [1, 0, 0, -25], [0, 0, 1, 300], [0, 0, 0, 1]]
    scan.SetAndObserveTransformNodeID(transform_node(quarter_turn).GetID())
    settle()
    logic.review.select(["liver-1"])
    view, box = window.views["Red"], CUBOIDS[0]
    start, end = (
        view.pixel_of((quarter_turn @ np.array([*ras(np.add(box.centre, (reach, 0, 0))), 1]))[:3])
        for reach in (5, 13)
    )
    drag(view, start, end)
    slicer.mrmlScene.Clear(0)
    write_volume(render(), tmp_path / "scan.nrrd")
    logic.opener.open_paths([tmp_path / "scan.nrrd"])
    np.testing.assert_allclose(
        rois()["liver-1"].GetCenterWorld(), ras(np.add(box.centre, (4, 0, 0))), atol=0.4
    )
    np.testing.assert_allclose(rois()["liver-1"].GetSize(), np.add(box.size, (8, 0, 0)), atol=0.4)


def test_labels_are_not_shown_on_another_scan(window, panel, logic, scan):
    from LiverLungCADUI.scene.volume import add_scan

    other = add_scan(render(body=90), "another patient")
    window.views["Red"].logic.GetSliceCompositeNode().SetBackgroundVolumeID(other.GetID())
    assert not len(coloured(window.views["Red"].pixels()))
    assert len(coloured(window.views["Green"].pixels()))
    settle()
    choose(panel.ui.volumeSelector, 2)
    assert not rois() and not logic.review.shown


@pytest.mark.parametrize("change", ["voxels", "geometry", "removed with its boxes"])
def test_a_scan_that_changes_closes_its_case_and_loses_nothing(logic, scan, change):
    if change == "voxels":
        slicer.util.updateVolumeFromArray(scan, render(body=90).voxels)
    elif change == "geometry":
        scan.SetOrigin(0, 0, 0)
    else:
        for node in (*rois().values(), scan):
            slicer.mrmlScene.RemoveNode(node)
    settle()
    assert logic.cases.current is None and not rois()
    assert saved_statuses(logic) == ["unreviewed"] * 3


def test_results_from_a_terminal_open_on_the_same_scan(logic, tmp_path):
    folder = write_dicom(dicom_images(render()), tmp_path / "dicom")
    before = sorted(folder.iterdir())
    write_labels(results_for(read_ct_file(folder)), logic.cases.workspace / "any name")
    logic.opener.open_paths([folder])
    logic.review.accept()
    assert saved_statuses(logic) == ["accepted", "unreviewed", "unreviewed"]
    assert sorted(folder.iterdir()) == before


def test_slicer_reads_our_markups_and_we_read_slicers(logic, scan, tmp_path):
    export_findings(logic.cases.current.labels, tmp_path / "ours.mrk.json")
    logic.cases.close()
    slicer.app.applicationLogic().GetModuleLogic("Markups").LoadMarkups(
        str(tmp_path / "ours.mrk.json")
    )
    nodes = list(rois().values())
    np.testing.assert_allclose(
        [n.GetCenterWorld() for n in nodes], [ras(c.centre) for c in CUBOIDS[:2]]
    )
    np.testing.assert_allclose(nodes[0].GetSize(), CUBOIDS[0].size)
    nodes[0].SetSize(4, 5, 6)
    storage = slicer.mrmlScene.AddNode(slicer.vtkMRMLMarkupsROIJsonStorageNode())
    storage.SetFileName(str(tmp_path / "theirs.mrk.json"))
    storage.WriteData(nodes[0])
    (box,) = read_markup_boxes(tmp_path / "theirs.mrk.json")
    assert box.cuboid == Cuboid.centred(CUBOIDS[0].centre, (4, 5, 6))


def test_several_patients_are_offered_and_one_is_opened(panel, logic, tmp_path):
    write_dicom(
        dicom_images(render()) + dicom_images(render(body=90), PatientID="MADE-2"), tmp_path / "d"
    )
    logic.opener.open_paths([tmp_path / "d"])
    assert logic.cases.current is None and panel.ui.choicesList.count == 2
    panel.ui.choicesList.selectAll()
    panel.ui.openChosenButton.click()
    assert logic.cases.current is None and "never mixed" in panel.messages.text
    panel.ui.choicesList.clearSelection()
    panel.ui.choicesList.setCurrentRow(1)
    panel.ui.openChosenButton.click()
    assert [volume.volume.voxels[0, 19, 22] for volume in logic.cases.current.volumes] == [90]


def test_phases_side_by_side_are_aligned_linked_and_share_one_box(window, panel, logic, tmp_path):
    from dataclasses import replace

    early = render(body=70).moved((4, -6, 12))
    for name, volume in (("art.nii", early), ("portal.nii", render())):
        write_volume(volume, tmp_path / name)
    portal, arterial = (results_for(volume).volumes[0] for volume in (render(), early))
    volumes = (
        replace(portal, phase="portal"),
        replace(arterial, phase="arterial", shift_mm=(-4, 6, -12)),
    )
    write_labels(replace(results_for(render()), volumes=volumes), logic.cases.workspace / "case")
    logic.opener.open_paths([tmp_path / "art.nii", tmp_path / "portal.nii"])
    panel.commands.run("phases")
    settle()
    left, right = window.views["LiverLungCADPhase0"], window.views["Red"]
    assert left.logic.GetBackgroundLayer().GetVolumeNode().GetName() == "art.nii"
    press(window, "N")
    logic.windows.set((1200, 1300))
    logic.overlay.captions.hide()
    for find in (coloured, lambda pixels: np.argwhere(pixels.min(axis=-1) > 250)):
        np.testing.assert_allclose(
            find(left.pixels()).mean(0), find(right.pixels()).mean(0), atol=1.5
        )
    offset = right.node.GetSliceOffset()
    right.interactor.InvokeEvent("MouseWheelForwardEvent")
    assert left.node.GetSliceOffset() == right.node.GetSliceOffset() != offset
    press(window, ".")
    assert "arterial: 1" in panel.ui.sizeLabel.text and "portal: 1" in panel.ui.sizeLabel.text
    choose(panel.case.rows[1].phaseBox, 4)
    assert [one.phase for one in saved_findings(logic)["liver-2"].measurements.enhancement] == [
        "portal",
        "delayed",
    ]

    slicer.mrmlScene.Clear(0)
    logic.opener.open_paths([tmp_path / "art.nii"])
    expected = ras(np.add(CUBOIDS[0].centre, (4, -6, 12)))
    np.testing.assert_allclose(rois()["liver-1"].GetCenterWorld(), expected)


def test_a_volume_added_by_mistake_can_be_taken_out_again(panel, logic, scan):
    from LiverLungCADUI.scene.volume import add_scan

    other = add_scan(render(body=90), "another patient")
    settle()
    choose(panel.ui.phaseSelector, 2)
    logic.review.accept()
    panel.case.rows[0].removeButton.click()
    assert "stays in the case" in panel.messages.text
    panel.case.rows[1].removeButton.click()
    logic.review.undo()
    logic.cases.open([other])
    assert not logic.review.shown


def test_another_study_or_another_labelled_case_is_not_added_as_a_phase(panel, logic, scan):
    from LiverLungCADUI.scene.volume import add_scan

    nodes = [add_scan(render(body=body), "other") for body in (90, 120)]
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    for number, node in enumerate(nodes):
        study = hierarchy.CreateStudyItem(hierarchy.GetSceneItemID(), "study")
        hierarchy.SetItemUID(study, "DICOM", f"2.25.{number}")
        hierarchy.CreateItem(study, node)
    logic.cases.open(nodes[:1])
    logic.review.draw(CUBOIDS[0])
    settle()
    for choice, cause in ((1, "labels of their own"), (3, "different studies")):
        choose(panel.ui.phaseSelector, choice)
        assert cause in panel.messages.text and logic.cases.current.nodes == nodes[:1]
