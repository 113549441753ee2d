"""Self-tests of studies that come through Slicer's DICOM module."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import TestCase

import numpy as np
import pydicom
import slicer
from DICOMLib import DICOMUtils
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, generate_uid

from LiverLungCADLib.core.outline import Outline
from LiverLungCADLib.core.phase import PHASES
from LiverLungCADLib.core.volume import Volume
from LiverLungCADLib.imaging.measure import ellipsoid_in
from LiverLungCADLib.synthetic.phantom import DEMO_LESIONS, make_phantom
from LiverLungCADLib.workspace.store import LABELS_FILE, read_labels

from ..jobs.install import for_detection
from ..scene.frame import flipped
from ..scene.layouts import layout_node, slice_node
from .support import can_test, finding_on, keep_screenshot, open_panel, review_panel, wait_for

_EXPORTS = ("SR", "SEG")
_STUDY = {
    "StudyInstanceUID": generate_uid(),
    "FrameOfReferenceUID": generate_uid(),
    "PatientName": "Phantom",
    "PatientID": "SELF-TEST",
    "StudyDate": "20260131",
}


def read_a_three_phase_study(test: TestCase) -> None:
    if not can_test(test, for_detection()):
        return
    with review_panel(test) as panel, ExitStack() as stack:
        logic, review, workspace = panel.logic, panel.logic.review, panel.logic.cases.workspace
        for number, phase in enumerate(PHASES[:3], 1):
            write_series(make_phantom(phase=phase).volume, number, workspace / "study")
        database = stack.enter_context(_loaded_study(workspace / "study"))
        test.assertEqual(panel.ui.caseButton.text, "Phantom SELF-TEST, 2026-01-31")
        panel.ui.detectButton.click()
        wait_for(panel)
        named = [volume.phase for volume in logic.cases.required().labels.volumes]
        test.assertCountEqual(named, PHASES[:3])
        review.select([finding_on(test, panel, lesion).id for lesion in DEMO_LESIONS])
        review.grow(1)
        panel.ui.acceptButton.click()
        review.reject_rest()
        wait_for(panel)
        panel.ui.doneButton.click()
        keep_screenshot("dicom")
        saved = read_labels(logic.save() / LABELS_FILE).of("liver")
        test.assertEqual((saved.review_status, len(saved.confirmed())), ("done", 3))
        for form in ("sr", "seg"):
            logic.export(form)
        exported = _files_by_modality(database)
        for modality in _EXPORTS:
            slicer.mrmlScene.Clear(0)
            logic.cases.set_workspace(workspace / modality)
            logic.open(workspace / "study")
            review.import_file(exported[modality])
            for finding in saved.confirmed():
                box = finding.cuboid
                test.assertGreater(max(box.iou(back.cuboid) for back in logic.findings), 0.8)
            test.assertEqual(len(logic.findings), 3)


def load_the_exports_in_slicer(test: TestCase) -> None:
    """With the DICOM module's own readers of SR and SEG."""
    lesion = DEMO_LESIONS[0].cuboid
    with review_panel(test) as panel:
        logic, folder = panel.logic, panel.logic.cases.workspace / "study"
        write_series(make_phantom(spacing=(2.5, 2.5, 5)).volume, 1, folder)
        with _loaded_study(folder) as database:
            logic.review.draw(Outline.of(ellipsoid_in(lesion), model="self-test"))
            for form in ("sr", "seg"):
                logic.export(form)
            logic.cases.close()
            arrangement, files = layout_node().GetViewArrangement(), _files_by_modality(database)
            DICOMUtils.loadSeriesByUID([database.seriesForFile(str(files[m])) for m in _EXPORTS])
            keep_screenshot("exports")
            (box,) = slicer.util.getNodesByClass("vtkMRMLMarkupsROINode")
            (segments,) = slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
            (segment,) = segments.GetSegmentation().GetSegmentIDs()
            for middle in (box.GetCenterWorld(), segments.GetSegmentCenterRAS(segment)):
                np.testing.assert_allclose(middle, flipped(lesion.centre), atol=2.6)
            layout_node().SetViewArrangement(arrangement)  # The SR has brought a table along.


def open_an_irregular_series(test: TestCase) -> None:
    phantom, cuboid = make_phantom(spacing=(2.5, 2.5, 5)).volume, DEMO_LESIONS[0].cuboid
    sheared = phantom.affine.copy()
    sheared[1, 2] = 0.5
    with review_panel(test) as panel:
        logic, folder = panel.logic, panel.logic.cases.workspace / "study"
        write_series(replace(phantom, affine=sheared), 1, folder)
        (folder / "1-3.dcm").unlink()
        with _loaded_study(folder) as database:
            test.assertIsNotNone(logic.cases.required().nodes[0].GetParentTransformNode())
            logic.review.draw(cuboid)
            keep_screenshot("irregular")
            test.assertAlmostEqual(slice_node("Red").GetSliceOffset(), cuboid.centre[2], delta=2.6)
            logic.export("sr")
            test.assertIn("SR", _files_by_modality(database))
        slicer.mrmlScene.Clear(0)
        logic.open(folder)  # Our reader must see the same scan.
        test.assertEqual([finding.cuboid for finding in logic.findings], [cuboid])


@contextmanager
def _loaded_study(folder: Path) -> Iterator[Any]:
    """Import and load the study in a folder, come back to our module, and give the database."""
    with DICOMUtils.TemporaryDICOMDatabase(str(folder.with_name("database"))) as database:
        slicer.util.selectModule("Data")
        DICOMUtils.importDicom(str(folder), database)
        DICOMUtils.loadSeriesByUID(list(database.seriesForStudy(_STUDY["StudyInstanceUID"])))
        open_panel("LiverLungCAD")
        yield database


def _files_by_modality(database: Any) -> dict[str, Path]:
    series = database.seriesForStudy(_STUDY["StudyInstanceUID"])
    files = (Path(database.filesForSeries(uid)[0]) for uid in series)
    return {pydicom.dcmread(file, stop_before_pixels=True).Modality: file for file in files}


def write_series(volume: Volume, number: int, folder: Path, **tags: str) -> None:
    """Write a volume as a CT series that does not name its phase."""
    folder.mkdir(exist_ok=True)
    shared = _STUDY | {
        "SeriesInstanceUID": generate_uid(),
        "SOPClassUID": CTImageStorage,
        "Modality": "CT",
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "SeriesNumber": number,
        "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
        "PixelSpacing": volume.spacing[1::-1].tolist(),
        "SliceThickness": float(volume.affine[2, 2]),
        "RescaleSlope": 1,
        "RescaleIntercept": 0,
        **tags,
    }
    for place, pixels in enumerate(volume.voxels):
        image = pydicom.Dataset()
        for keyword, value in shared.items():
            setattr(image, keyword, value)
        image.InstanceNumber = place + 1
        image.ImagePositionPatient = volume.to_patient((0, 0, place)).round(4).tolist()
        image.set_pixel_data(pixels.astype(np.int16), "MONOCHROME2", 16)
        image.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        image.save_as(folder / f"{number}-{place}.dcm", enforce_file_format=True)
