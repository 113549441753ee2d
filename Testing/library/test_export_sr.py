"""DICOM SR: valid, on the right pixels, and read back as it was written."""

import copy
import shutil
import subprocess
import warnings
from collections import Counter
from dataclasses import replace
from pathlib import Path

import highdicom
import numpy as np
import pydicom
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom.sr.codedict import codes
from scipy.spatial.transform import Rotation

from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.core.finding import Prediction
from LiverLungCADLib.core.identity import ScanIdentity
from LiverLungCADLib.core.labels import CaseVolume, Labels, OrganLabels
from LiverLungCADLib.core.measurements import Form, Measurements
from LiverLungCADLib.core.merge import merge_results
from LiverLungCADLib.imaging.readers.volume_files import write_volume
from LiverLungCADLib.imaging.survey import survey
from LiverLungCADLib.importers.findings import import_findings
from LiverLungCADLib.labels.export.formats import export_case
from made_cases import reviewed, save_case
from made_ct import (
    AFFINE,
    MARKERS,
    SHARED,
    dicom_images,
    needs_shared_data,
    render,
    reordered,
    write_dicom,
)
from made_labels import CUBOIDS

needs_dciodvfy = pytest.mark.skipif(not shutil.which("dciodvfy"), reason="dicom3tools is absent")
SCAN = render()
EVERYWHERE = Cuboid.centred((0, 0, 0), (5000, 5000, 5000))
SIZES = Measurements(((0.0, 0.0, 0.0), (9.0, 0.0, 0.0)), 9.0, 7.0, 0.35, True, (), "right")
NOTE = 'Zyste? 肝 <b>"x"</b> \\ €\nsecond line'


def tilted():
    affine = AFFINE.copy()
    affine[:3, :2] = Rotation.from_euler("x", 15, degrees=True).as_matrix() @ affine[:3, :2]
    affine[2, 3] -= 12
    return dicom_images(render(affine))


def multi_frame():
    def item(**values):
        dataset = pydicom.Dataset()
        dataset.update(values)
        return [dataset]

    images = dicom_images(SCAN, SOPClassUID=pydicom.uid.EnhancedCTImageStorage)[::-1]
    whole = copy.deepcopy(images[0])
    whole.NumberOfFrames, whole.PixelData = 20, b"".join(image.PixelData for image in images)
    whole.PerFrameFunctionalGroupsSequence = [
        item(PlanePositionSequence=item(ImagePositionPatient=image.ImagePositionPatient))[0]
        for image in images
    ]
    del whole.ImagePositionPatient
    return [whole]


SOURCES = {
    "no birth date, accession number or character set": lambda: dicom_images(SCAN),
    "tilted": tilted,
    "uneven": lambda: [one for k, one in enumerate(dicom_images(SCAN)) if k not in (3, 6, 12)],
    "prone": lambda: dicom_images(reordered(SCAN, flips=(True, True, True))),
    "coronal": lambda: dicom_images(reordered(SCAN, (0, 2, 1))),
    "multi-frame": multi_frame,
    "Latin-1": lambda: dicom_images(SCAN, SpecificCharacterSet="ISO_IR 100", PatientName="Mü^Ré"),
    "Japanese": lambda: dicom_images(
        SCAN, SpecificCharacterSet=["", "ISO 2022 IR 87"], PatientName="Mo^Kei=模^型"
    ),
    "badly anonymised": lambda: dicom_images(
        SCAN, PatientBirthDate="00000000", PatientSex="U", StudyDate="2020.01.02", StudyTime="99"
    ),
}


@pytest.fixture
def scan(tmp_path):
    return write_dicom(dicom_images(SCAN), tmp_path / "ct")


def exported(labels, scan, tmp_path):
    export_case(save_case(labels, tmp_path / "case", scan), "sr", tmp_path / "sr.dcm")
    return tmp_path / "sr.dcm"


def imported(path, into):
    return import_findings(path, into, "liver", EVERYWHERE, "reader")


def lesions(path):
    return highdicom.sr.srread(path).content.get_planar_roi_measurement_groups()


def complaints(path):
    done = subprocess.run(["dciodvfy", path], capture_output=True, text=True, errors="replace")
    lines = done.stderr.splitlines()
    assert "ComprehensiveSR" in lines, done.stderr
    return [line for line in lines if "Error" in line]


def cuboids(labels):
    return [finding.cuboid for finding in labels.of("liver").confirmed()]


@needs_dciodvfy
@pytest.mark.filterwarnings("ignore:Invalid value")
@pytest.mark.parametrize("kind", SOURCES)
def test_it_passes_dciodvfy_and_is_filed_under_the_patient(tmp_path, kind):
    scan = write_dicom(images := SOURCES[kind](), tmp_path / "ct")
    labels = reviewed(scan, reader="WARD\\jürgen", note=NOTE, type="HCC", measurements=SIZES)
    path = exported(labels, scan, tmp_path)
    assert complaints(path) == []
    report = pydicom.dcmread(path)
    for keyword in ("PatientName", "PatientID", "StudyInstanceUID"):
        assert str(report.get(keyword)) == str(images[0].get(keyword))


@needs_dciodvfy
def test_dciodvfy_would_notice_a_missing_tag(tmp_path, scan):
    report = pydicom.dcmread(path := exported(reviewed(scan), scan, tmp_path))
    del report.PatientBirthDate
    report.save_as(path)
    assert "PatientBirthDate" in " ".join(complaints(path))


@pytest.mark.parametrize("kind", ["tilted", "uneven", "prone", "coronal", "multi-frame"])
def test_rectangles_hold_their_lesion_on_its_middle_slice_and_come_back_as_its_cuboid(
    tmp_path, kind
):
    scan = write_dicom(images := SOURCES[kind](), tmp_path / "ct")
    boxes = [Cuboid.centred(centre, (9.2, 9.2, 9.2)) for centre in MARKERS.values()]
    path = exported(labels := reviewed(scan, boxes), scan, tmp_path)
    assert cuboids(imported(path, labels)) == boxes
    planes = {
        (image.SOPInstanceUID, number): plane - 1024
        for image in images
        for number, plane in enumerate(image.pixel_array.reshape(-1, image.Rows, image.Columns), 1)
    }
    for group, value in zip(lesions(path), MARKERS, strict=True):
        image = group.roi.ContentSequence[0].ReferencedSOPSequence[0]
        plane = planes[image.ReferencedSOPInstanceUID, image.get("ReferencedFrameNumber", 1)]
        centres = np.indices(plane.shape)[::-1].transpose(1, 2, 0) + 0.5
        within = (centres > group.roi.value.min(axis=0)) & (centres < group.roi.value.max(axis=0))
        assert (within.all(axis=-1) == (plane == value)).all() and (plane == value).any()


def test_it_has_what_viewers_need_to_draw_it(tmp_path, scan):
    beyond = Cuboid((0, 0, -30), (8, 8, 200))
    labels = reviewed(scan, [beyond, *CUBOIDS[:2]])
    labels = labels.map_findings(lambda finding: replace(finding, measurements=SIZES))
    library, measurements = pydicom.dcmread(exported(labels, scan, tmp_path)).ContentSequence[-2:]
    listed = [
        item for item in library.ContentSequence[0].ContentSequence if item.ValueType == "IMAGE"
    ]
    assert library.ConceptNameCodeSequence[0].CodeValue == "111028" and len(listed) == 20
    kinds = [
        Counter(item.ValueType for item in group.ContentSequence)
        for group in measurements.ContentSequence
    ]
    assert [(group["SCOORD"], group["NUM"]) for group in kinds] == [(1, 4), (1, 4), (0, 0), (0, 0)]


@needs_dciodvfy
def test_callipers_are_where_and_as_ohif_looks_for_them(tmp_path, scan):
    middle = np.array(CUBOIDS[0].centre)
    long, short, viable = (
        (tuple(middle - reach), tuple(middle + reach))
        for reach in ((6, 0, 0), (0, 4, 0), (2, 0, 0))
    )
    lines = {"calliper": long, "short_calliper": short, "viable_calliper": viable}
    path = exported(labels := reviewed(scan, CUBOIDS[:1], **lines), scan, tmp_path)
    images = {image.SOPInstanceUID: image for image in map(pydicom.dcmread, scan.iterdir())}
    found = {}
    for group in pydicom.dcmread(path).ContentSequence[-1].ContentSequence:
        items = {i.ConceptNameCodeSequence[0].CodeMeaning: i for i in group.ContentSequence}
        tools, _, tool = items["Tracking Identifier"].TextValue.partition(":")
        for name, item in items.items():
            if tools == "Cornerstone3DTools@^0.1.0" and item.ValueType == "NUM":
                (line,) = (part for part in item.ContentSequence if part.ValueType == "SCOORD")
                image = images[
                    line.ContentSequence[0].ReferencedSOPSequence[0].ReferencedSOPInstanceUID
                ]
                steps = (
                    np.reshape(image.ImageOrientationPatient, (2, 3))
                    * np.c_[image.PixelSpacing[::-1]]
                )
                ends = (
                    np.reshape(line.GraphicData, (2, 2)) - 0.5
                ) @ steps + image.ImagePositionPatient
                found[tool, name] = ends[:, :2]
    assert [*found] == [
        ("Bidirectional", "Long Axis"),
        ("Bidirectional", "Short Axis"),
        ("Length", "Length"),
    ]
    np.testing.assert_allclose(
        [*found.values()], np.array([long, short, viable])[..., :2], atol=0.01
    )
    assert complaints(path) == []
    assert imported(path, labels).of("liver").findings[0].viable_calliper == viable


def test_the_long_axis_is_never_the_shorter_and_a_volume_is_in_cubic_millimetres(tmp_path, scan):
    calliper = ((0.0, 0.0, 0.0), (5.0, 0.0, 0.0))
    labels = reviewed(scan, CUBOIDS[:1], measurements=SIZES, calliper=calliper)
    (group,) = lesions(exported(labels, scan, tmp_path))
    found = [(size.value, size.unit.value) for size in group.get_measurements()]
    assert found == [(5, "mm"), (5, "mm"), (350, "mm3"), (5, "mm")]


def test_all_that_a_reader_set_comes_back(tmp_path, scan):
    given = {"type": "adenoma", "chosen_segments": (8, 5), "lobe": "upper"}
    given |= {"short_calliper": (CUBOIDS[0].low, CUBOIDS[0].high), "form": Form({"rim": "yes"})}
    labels = reviewed(scan, CUBOIDS[:1], **given)
    (back,) = imported(exported(labels, scan, tmp_path), labels).of("liver").findings
    assert {name: getattr(back, name) for name in given} == given


def test_an_sr_of_release_0_3_still_imports():
    labels = Labels((CaseVolume(ScanIdentity.of(SCAN)),))
    (finding,) = (
        imported(Path(__file__).parent / "stored" / "sr-0.3.0.dcm", labels).of("liver").findings
    )
    assert (finding.cuboid, finding.type, finding.note) == (CUBOIDS[0], "HCC", "seen before")
    assert finding.calliper == (CUBOIDS[0].low, CUBOIDS[0].high)


def test_a_thin_box_takes_the_nearest_slice_and_one_beyond_the_scan_takes_none(tmp_path, scan):
    boxes = [Cuboid((0, 0, -90.5), (8, 8, -90)), Cuboid((0, 0, -30), (8, 8, -20))]
    path = exported(labels := reviewed(scan, boxes), scan, tmp_path)
    (group,) = lesions(path)
    uid = group.roi.ContentSequence[0].referenced_sop_instance_uid
    assert uid == pydicom.dcmread(scan / "0004.dcm").SOPInstanceUID
    assert cuboids(imported(path, labels)) == boxes


def test_the_readers_type_is_coded_and_a_models_is_named_as_a_models(tmp_path, scan):
    prediction = Prediction("typer", "type", "metastasis", {"metastasis": 0.9}, simulated=True)
    labels = reviewed(scan, predictions=(prediction,))
    first = lesions(path := exported(labels, scan, tmp_path))[0]
    assert first.finding_type == codes.SCT.Lesion
    assert not first.get_qualitative_evaluations(codes.DCM.Impression)
    assert b"Model's suggestion: metastasis (simulated), by the model typer" in path.read_bytes()
    assert imported(path, labels).of("liver").findings[0].type is None
    groups = lesions(exported(reviewed(scan, type="cyst"), scan, tmp_path))
    (later,) = (group for group in groups if group.tracking_uid == first.tracking_uid)
    assert (later.finding_type, later.tracking_identifier) == (codes.SCT.Cyst, "liver-1")
    assert len({group.tracking_uid for group in groups}) == 3


def test_a_lung_finding_has_its_side_and_mean_diameter(tmp_path, scan):
    labels = reviewed(scan, CUBOIDS[:1], type="malignant", measurements=SIZES)
    labels = replace(labels, organs={"lung": labels.of("liver")})
    (group,) = lesions(path := exported(labels, scan, tmp_path))
    (site,) = group.finding_sites
    assert (site.value, site.laterality) == (codes.SCT.Lung, codes.SCT.Right)
    assert group.get_measurements(codes.SCT.Diameter)[0].value == 8
    assert group.get_qualitative_evaluations(codes.DCM.Impression)[0].value == codes.SCT.Malignant
    assert imported(path, labels).of("lung").findings[0].type == "malignant"


@needs_dciodvfy
@pytest.mark.parametrize(
    ("status", "flag", "normal"),
    [(None, "PARTIAL", False), ("done", "COMPLETE", False), ("confirmed normal", "COMPLETE", True)],
)
def test_no_findings_is_coded_as_normal_only_if_confirmed(tmp_path, scan, status, flag, normal):
    report = highdicom.sr.srread(path := exported(reviewed(scan, [], status), scan, tmp_path))
    (review,) = report.content.get_image_measurement_groups()
    assert (report.CompletionFlag, review.finding_type is not None) == (flag, normal)
    assert complaints(path) == []


@settings(max_examples=10)
@given(
    st.text("ab 肝é\\\"'<\n", max_size=20).map(str.strip),
    st.tuples(*[st.floats(-12, 12)] * 3),
    st.tuples(*[st.floats(0.1, 90)] * 3),
)
def test_importing_an_sr_into_its_own_case_adds_nothing(tmp_path, scan, note, shift, size):
    box = Cuboid.centred(np.add(CUBOIDS[1].centre, shift), size)
    labels = reviewed(scan, [box], note=note, type="FNH")
    back = imported(exported(labels, scan, tmp_path), labels)
    assert cuboids(back) == [box]
    assert merge_results(labels, back).of("liver").findings == labels.of("liver").findings


def test_the_readers_calliper_comes_back_and_moves_with_its_phase(tmp_path, scan):
    labels = reviewed(scan, calliper=(CUBOIDS[0].low, CUBOIDS[0].high))
    path = exported(labels, scan, tmp_path)
    assert merge_results(labels, imported(path, labels)).organs == labels.organs
    other = CaseVolume(ScanIdentity.of(SCAN.moved(500)))
    later = Labels((other, replace(labels.volumes[0], shift_mm=(1.0, 2.0, 3.0))))
    moved, findings = CUBOIDS[0].moved((1, 2, 3)), imported(path, later).of("liver").findings
    assert [one.calliper for one in findings if one.calliper] == [(moved.low, moved.high)]


def test_an_sr_of_another_phase_is_moved_and_one_of_another_scan_is_refused(tmp_path, scan):
    labels = reviewed(scan)
    path = exported(labels, scan, tmp_path).rename(tmp_path / "IM0001")
    other = CaseVolume(ScanIdentity.of(render(body=90)))
    both = Labels((other, replace(labels.volumes[0], shift_mm=(0.0, 1.0, 3.0))))
    assert cuboids(imported(path, both)) == [box.moved((0, 1, 3)) for box in CUBOIDS]
    elsewhere = CaseVolume(ScanIdentity.of(SCAN.moved((0, 0, 6))))
    for volume in (other, elsewhere):
        with pytest.raises(InputError, match="another scan"):
            imported(path, Labels((volume,)))


def test_an_sr_that_was_changed_cut_short_or_not_ours_is_refused(tmp_path, scan):
    path = exported(labels := reviewed(scan), scan, tmp_path)
    whole, report = path.read_bytes(), pydicom.dcmread(path)
    groups = report.ContentSequence[-1].ContentSequence
    region = next(item for item in groups[0].ContentSequence if item.ValueType == "SCOORD")
    region.GraphicData = [value + 3 for value in region.GraphicData]
    report.save_as(path)
    with pytest.raises(InputError, match="were changed"):
        imported(path, labels)
    del groups[-1]
    report.save_as(path)
    with pytest.raises(InputError, match="only an SR from LiverLungCAD"):
        imported(path, labels)
    with pytest.raises(InputError, match="modality is CT"):
        imported(scan / "0001.dcm", labels)
    for length in range(0, len(whole) - 20, 401):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError):
            imported(path, labels)


def test_a_scan_that_is_not_dicom_needs_its_series(tmp_path, scan):
    write_volume(SCAN, nifti := tmp_path / "ct.nii.gz")
    with pytest.raises(InputError, match="is not DICOM"):
        exported(reviewed(nifti), nifti, tmp_path)
    export_case(tmp_path / "case", "sr", tmp_path / "sr.dcm", ct=[scan])
    assert len(lesions(tmp_path / "sr.dcm")) == 3


def test_images_that_cannot_be_told_apart_are_refused(tmp_path, scan):
    labels = reviewed(scan)
    write_dicom(dicom_images(SCAN, PatientID="OTHER"), scan, "copy")
    with pytest.raises(InputError, match="several patients"):
        exported(labels, scan, tmp_path)
    careless = write_dicom(dicom_images(SCAN, SOPInstanceUID="2.25.1"), tmp_path / "careless")
    with pytest.raises(InputError, match="share a SOPInstanceUID"):
        exported(labels, careless, tmp_path)


@needs_shared_data
@needs_dciodvfy
def test_the_real_study_gets_an_sr_on_the_labelled_pass_of_its_series(tmp_path):
    study, mass = SHARED / "liver-three-phase", Cuboid.centred((-110, -10, -128), (100, 110, 90))
    with survey([study]) as found:
        portal = found.sources[-1]
        volume = CaseVolume(ScanIdentity.of(portal.read_ct()), "portal")
    made = reviewed(write_dicom(dicom_images(SCAN), tmp_path / "ct"), [mass], note=NOTE)
    labels = Labels((volume,), {"liver": OrganLabels(made.of("liver").findings)})
    path = exported(labels, study, tmp_path)
    assert complaints(path) == []
    assert (
        lesions(path)[0].roi.ContentSequence[0].referenced_sop_instance_uid in portal.instance_uids
    )
    assert cuboids(imported(path, labels)) == [mass]


@pytest.mark.filterwarnings("ignore:Invalid value for VR UI")
def test_an_anonymisers_uids_are_named_and_print_no_warning(tmp_path):
    hashed = write_dicom(dicom_images(SCAN, StudyInstanceUID="9f86d0"), tmp_path / "hashed")
    unknown = write_dicom(dicom_images(SCAN, SOPClassUID="4711081542"), tmp_path / "unknown")
    folder, path = save_case(reviewed(hashed), tmp_path / "case"), tmp_path / "r.dcm"
    with warnings.catch_warnings(record=True, action="always") as printed:
        (note,) = export_case(folder, "sr", path, ct=[hashed])
        with pytest.raises(InputError, match="SOP class 4711081542"):
            export_case(folder, "sr", path, ct=[unknown])
    assert "UIDs are invalid" in note and not printed
    assert pydicom.dcmread(path).StudyInstanceUID == "9f86d0"
