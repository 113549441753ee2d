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
from LiverLungCADLib.imaging.survey import read_ct
from LiverLungCADLib.labels.exchange import export_findings
from LiverLungCADLib.labels.markups import read_markup_boxes
from LiverLungCADLib.labels.store import write_labels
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


def assert_box_lands_on_the_brightest_marker(window, panel):
    panel.overlay.set_window((1600, 1700))
    panel.review.draw(Cuboid.centred(MARKERS[2000], (16, 16, 16)))
    panel.review.select([])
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
def test_a_box_lands_on_its_lesion_in_rendered_pixels(window, panel, tmp_path, kind):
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
        choose(panel.scans.scan, 1)
        assert panel.cases.current.labels.belongs_to([results_for(volume).volumes[0].identity])
    else:
        panel.scans.open_paths([tmp_path / "scan.nii.gz"])
    if kind == "transformed":
        panel.cases.current.nodes[0].SetAndObserveTransformNodeID(transform_node(TURN).GetID())
        settle()
    assert_box_lands_on_the_brightest_marker(window, panel)


def test_slicers_acquisition_transform_is_part_of_the_frame(window, panel, tmp_path):
    """As Slicer's DICOM module loads tilted slices: a square grid under a grid transform."""
    from LiverLungCADUI.scene.volume import add_scan

    sheared = AFFINE.copy()
    sheared[1, 2] = 0.8
    truth = read_ct(write_dicom(dicom_images(render(sheared)), tmp_path / "dicom"))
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
    panel.cases.open([node])
    assert_box_lands_on_the_brightest_marker(window, panel)
    panel.scans.open_paths([tmp_path / "dicom"])
    assert [finding.cuboid.centre for finding in panel.review.shown] == [MARKERS[2000]]


def test_a_box_edited_under_a_transform_is_right_without_it(window, panel, scan, tmp_path):
    quarter_turn = [[0, -1, 0, 40], [1, 0, 0, -25], [0, 0, 1, 300], [0, 0, 0, 1]]
    scan.SetAndObserveTransformNodeID(transform_node(quarter_turn).GetID())
    settle()
    panel.review.select(["liver-1"])
    view, box = window.views["Red"], CUBOIDS[0]
    start, end = (
        view.pixel_of((quarter_turn @ np.array([*ras(np.add(box.centre, (reach, 0, 0))), 1]))[:3])
        for reach in (5, 13)
    )
    drag(view, start, end)
    slicer.mrmlScene.Clear(0)
    write_volume(render(), tmp_path / "scan.nrrd")
    panel.scans.open_paths([tmp_path / "scan.nrrd"])
    np.testing.assert_allclose(
        rois()["liver-1"].GetCenterWorld(), ras(np.add(box.centre, (4, 0, 0))), atol=0.4
    )
    np.testing.assert_allclose(rois()["liver-1"].GetSize(), np.add(box.size, (8, 0, 0)), atol=0.4)


def test_labels_are_not_shown_on_another_scan(window, panel, scan):
    from LiverLungCADUI.scene.volume import add_scan

    other = add_scan(render(body=90), "another patient")
    window.views["Red"].logic.GetSliceCompositeNode().SetBackgroundVolumeID(other.GetID())
    assert not len(coloured(window.views["Red"].pixels()))
    assert len(coloured(window.views["Green"].pixels()))
    settle()
    choose(panel.scans.scan, 2)
    assert not rois() and not panel.review.shown


@pytest.mark.parametrize("change", ["voxels", "geometry", "removed with its boxes"])
def test_a_scan_that_changes_closes_its_case_and_loses_nothing(panel, scan, change):
    if change == "voxels":
        slicer.util.updateVolumeFromArray(scan, render(body=90).voxels)
    elif change == "geometry":
        scan.SetOrigin(0, 0, 0)
    else:
        for node in (*rois().values(), scan):
            slicer.mrmlScene.RemoveNode(node)
    settle()
    assert panel.cases.current is None and not rois()
    assert saved_statuses(panel) == ["unreviewed"] * 3


def test_results_from_a_terminal_open_on_the_same_scan(panel, tmp_path):
    folder = write_dicom(dicom_images(render()), tmp_path / "dicom")
    before = sorted(folder.iterdir())
    write_labels(results_for(read_ct(folder)), panel.cases.workspace / "any name")
    panel.scans.open_paths([folder])
    panel.review.accept()
    assert saved_statuses(panel) == ["accepted", "unreviewed", "unreviewed"]
    assert sorted(folder.iterdir()) == before


def test_slicer_reads_our_markups_and_we_read_slicers(panel, scan, tmp_path):
    export_findings(panel.cases.current.labels, tmp_path / "ours.mrk.json")
    panel.cases.close()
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


def test_several_patients_are_offered_and_one_is_opened(panel, tmp_path):
    write_dicom(
        dicom_images(render()) + dicom_images(render(body=90), PatientID="MADE-2"), tmp_path / "d"
    )
    panel.scans.open_paths([tmp_path / "d"])
    assert panel.cases.current is None and panel.scans.choices.count == 2
    panel.scans.choices.selectAll()
    panel.scans.open_chosen.click()
    assert panel.cases.current is None and "never mixed" in panel.message.text
    panel.scans.choices.clearSelection()
    panel.scans.choices.setCurrentRow(1)
    panel.scans.open_chosen.click()
    assert [volume.volume.voxels[0, 19, 22] for volume in panel.cases.current.volumes] == [90]


def test_phases_side_by_side_are_aligned_linked_and_share_one_box(window, panel, tmp_path):
    from dataclasses import replace

    early = render(body=70).moved((4, -6, 12))
    for name, volume in (("art.nii", early), ("portal.nii", render())):
        write_volume(volume, tmp_path / name)
    portal, arterial = (results_for(volume).volumes[0] for volume in (render(), early))
    volumes = (
        replace(portal, phase="portal"),
        replace(arterial, phase="arterial", shift_mm=(-4, 6, -12)),
    )
    write_labels(replace(results_for(render()), volumes=volumes), panel.cases.workspace / "case")
    panel.scans.open_paths([tmp_path / "art.nii", tmp_path / "portal.nii"])
    panel.scans.side_by_side.click()
    settle()
    left, right = window.views["LiverLungCADPhase0"], window.views["Red"]
    assert left.logic.GetBackgroundLayer().GetVolumeNode().GetName() == "art.nii"
    press(window, "N")
    panel.overlay.set_window((1200, 1300))
    for find in (coloured, lambda pixels: np.argwhere(pixels.min(axis=-1) > 250)):
        np.testing.assert_allclose(
            find(left.pixels()).mean(0), find(right.pixels()).mean(0), atol=1.5
        )
    offset = right.node.GetSliceOffset()
    right.interactor.InvokeEvent("MouseWheelForwardEvent")
    assert left.node.GetSliceOffset() == right.node.GetSliceOffset() != offset
    press(window, "=")
    assert (
        "arterial: 1" in panel.findings.details.text and "portal: 1" in panel.findings.details.text
    )
    choose(panel.scans.phases[1], 4)
    assert [one.phase for one in saved_findings(panel)["liver-2"].measurements.enhancement] == [
        "portal",
        "delayed",
    ]

    slicer.mrmlScene.Clear(0)
    panel.scans.open_paths([tmp_path / "art.nii"])
    expected = ras(np.add(CUBOIDS[0].centre, (4, -6, 12)))
    np.testing.assert_allclose(rois()["liver-1"].GetCenterWorld(), expected)


def test_a_volume_added_by_mistake_can_be_taken_out_again(panel, scan):
    from LiverLungCADUI.scene.volume import add_scan

    other = add_scan(render(body=90), "another patient")
    settle()
    choose(panel.scans.add_phase, 1)
    panel.review.accept()
    panel.scans.removers[0].click()
    assert "stays in the case" in panel.message.text
    panel.scans.removers[1].click()
    panel.review.undo()
    panel.cases.open([other])
    assert not panel.review.shown


def test_another_study_or_another_labelled_case_is_not_added_as_a_phase(panel, scan):
    from LiverLungCADUI.scene.volume import add_scan

    nodes = [add_scan(render(body=body), "other") for body in (90, 120)]
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    for number, node in enumerate(nodes):
        study = hierarchy.CreateStudyItem(hierarchy.GetSceneItemID(), "study")
        hierarchy.SetItemUID(study, "DICOM", f"2.25.{number}")
        hierarchy.CreateItem(study, node)
    panel.cases.open(nodes[:1])
    panel.review.draw(CUBOIDS[0])
    settle()
    for choice, cause in ((1, "labels of their own"), (2, "different studies")):
        choose(panel.scans.add_phase, choice)
        assert cause in panel.message.text and panel.cases.current.nodes == nodes[:1]
