"""A study that arrives through Slicer's DICOM module."""

import numpy as np
import pytest
import slicer

from LiverLungCADLib.core.cuboid import Cuboid
from made_ct import AFFINE, MARKERS, dicom_images, render, write_dicom
from slicer_host.hands import choose, settle
from slicer_host.probes import captions, ras


@pytest.fixture
def load(window, tmp_path):
    """Imports and loads images while another module is shown, and returns to ours."""
    from DICOMLib import DICOMUtils

    def load_images(*series, copy=False):
        window.dock.selectModule("Data")
        for images in series:
            folder = write_dicom(images, tmp_path / "study" / images[0].SeriesInstanceUID)
            DICOMUtils.importDicom(folder, database, copy)
        DICOMUtils.loadSeriesByUID([images[0].SeriesInstanceUID for images in series])
        window.dock.selectModule("LiverLungCAD")
        settle()

    with DICOMUtils.TemporaryDICOMDatabase(tmp_path / "database") as database:
        yield load_images


def series(body, number, description, **tags):
    tags |= {"SeriesNumber": number, "SeriesDescription": description, "StudyDate": "20260131"}
    return dicom_images(render(body=body), **tags)


def phases(logic):
    return [volume.phase for volume in logic.cases.current.labels.volumes]


def volumes():
    return slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")


def test_a_study_opens_as_one_case_with_its_phases_and_its_patient(window, panel, logic, load):
    scout = series(10, 9, "scout", ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])[:1]
    load(series(40, 1, "native"), series(70, 2, "arterial"), series(110, 3, "portal"), scout)
    assert phases(logic) == ["portal", "arterial", "unenhanced"] and len(volumes()) == 4
    assert "Phantom^Made MADE-1, 2026-01-31\nportal" in captions(window.views["Red"])
    logic.review.draw(Cuboid.centred(MARKERS[2000], (9, 9, 9)))
    assert [entry.name for entry in logic.worklist.entries.values()] == ["study"]
    assert "Left out" in panel.messages.text and not panel.ui.messageLabel.visible


def test_phases_that_slicer_loaded_as_one_volume_are_parted(logic, load):
    first, second = series(70, 4, "liver"), series(110, 4, "liver")
    for image in second:  # Half a slice on, so that the mix looks like one regular series.
        image.ImagePositionPatient[2] += AFFINE[2, 2] / 2
        image.SeriesInstanceUID = first[0].SeriesInstanceUID
        image.InstanceNumber += len(first)
    load(first + second)
    assert sorted(its.volume.voxels[0, 19, 22] for its in logic.cases.current.volumes) == [70, 110]


def test_a_sequence_of_several_series_opens_with_all_of_them(window, logic, tmp_path, load):
    from DICOMLib import DICOMUtils

    window.dock.selectModule("Data")
    first, second = series(70, 2, "arterial"), series(110, 3, "portal")
    DICOMUtils.importDicom(write_dicom(first + second, tmp_path / "study"), slicer.dicomDatabase)
    (proxy,) = DICOMUtils.loadSeriesByUID([first[0].SeriesInstanceUID])
    sequence = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceNode")
    files = ",".join(map(str, (tmp_path / "study").iterdir()))
    sequence.SetAttribute("MultiVolume.FrameFileList", files)
    browser = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode")
    browser.SetAndObserveMasterSequenceNodeID(sequence.GetID())
    browser.AddProxyNode(slicer.mrmlScene.GetNodeByID(proxy), sequence, False)
    load()
    assert phases(logic) == ["portal", "arterial"]


def test_a_later_series_joins_the_case_and_another_study_replaces_it(window, panel, logic, load):
    load(series(110, 3, "portal"))
    logic.review.draw(Cuboid.centred(MARKERS[2000], (9, 9, 9)))
    load(series(70, 2, "arterial"))
    assert phases(logic) == ["portal", "arterial"] and len(logic.findings) == 1
    load(series(90, 1, "portal", StudyInstanceUID="2.25.8", PatientID="MADE-2"))
    assert "MADE-2" in panel.ui.caseButton.text and not logic.findings
    choose(panel.ui.volumeSelector, 2)
    assert phases(logic) == ["portal", "arterial"] and len(logic.findings) == 1


def test_a_study_that_is_loaded_twice_has_each_phase_once(logic, load):
    study = (series(110, 3, "portal"), series(70, 2, "arterial"))
    load(*study)
    logic.review.draw(Cuboid.centred(MARKERS[2000], (9, 9, 9)))
    load(*study)
    assert len(logic.cases.current.nodes) == 2 and len(logic.findings) == 1


def test_the_worklist_names_the_patient_of_a_copy_in_the_database(logic, load):
    load(series(110, 3, "portal"), copy=True)
    logic.review.draw(Cuboid.centred(MARKERS[2000], (9, 9, 9)))
    for _ in range(2):
        assert [entry.name for entry in logic.worklist.shown] == ["Phantom^Made MADE-1"]
        logic.worklist.reload()
    assert not any(b"MADE-1" in file.read_bytes() for file in logic.save().glob("*.json"))


def test_a_file_that_slicer_loads_opens_unless_a_case_is_open(logic):
    from LiverLungCADUI.scene.volume import add_scan

    for body in (70, 110):
        node = add_scan(render(body=body), f"body {body}")
        slicer.app.applicationLogic().GetSelectionNode().SetActiveVolumeID(node.GetID())
        settle(0.5)
        assert logic.cases.current.title == "body 70"


def test_a_case_that_was_closed_stays_closed(window, panel, logic, load):
    load(series(110, 3, "portal"))
    choose(panel.ui.volumeSelector, 0)
    load()
    assert logic.cases.current is None


@pytest.mark.parametrize("kind", ["tilted", "uneven"])
def test_a_series_under_an_acquisition_transform_opens(window, logic, load, kind):
    affine = AFFINE.copy()
    affine[1, 2] = 0.8 * (kind == "tilted")
    images = dicom_images(render(affine))
    load(images if kind == "tilted" else images[:3] + images[4:])
    assert logic.cases.current.nodes[0].GetParentTransformNode().IsA("vtkMRMLGridTransformNode")
    logic.windows.set((1600, 1700))
    logic.review.draw(Cuboid.centred(MARKERS[2000], (16, 16, 16)))
    for name in ("Red", "Yellow", "Green"):
        view = window.views[name]
        column, row = view.pixel_of(ras(MARKERS[2000]))
        assert "#1" in captions(view) and np.all(view.pixels()[row, column] > 250)
