"""The labels that teams hold are read by their names, or refused with the cause."""

import shutil

import numpy as np
import pytest

import made_layouts as made
from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.core.finding import Proposal
from LiverLungCADLib.datasets.folds import patient_key
from LiverLungCADLib.datasets.layouts import read_data_set, read_examples
from LiverLungCADLib.datasets.scan_examples import mistakes_among
from LiverLungCADLib.datasets.scans import LESION, lesion_cuboids
from LiverLungCADLib.evaluation.studies import StudyLabels
from LiverLungCADLib.imaging.resample import along_patient_axes
from LiverLungCADLib.imaging.survey import read_ct_file, read_mask
from LiverLungCADLib.reporting.table import COORDINATES
from LiverLungCADLib.synthetic.phantom import DEMO_LESIONS, make_phantom
from LiverLungCADLib.training.recipe_files import read_recipe
from made_ct import SHARED, dicom_images, needs_shared_data, render, write_dicom

every_layout = pytest.mark.parametrize("layout", made.LAYOUTS, ids=lambda write: write.__name__)


def made_case(name, body):
    scan = render(body=body)
    return name, scan, made.with_values(scan, (scan.voxels > -500) * 1 + (scan.voxels >= 1000))


CASES = [made_case("a", 40), made_case("b", 50)]
_, SCAN, MASK = CASES[0]


def corners(cuboids):
    return np.array(sorted(np.round([*one.low, *one.high], 2).tolist() for one in cuboids))


def assert_gives_the_lesions(layout, cases, folder):
    layout(folder, cases)
    scans = read_data_set(folder).scans
    assert [scan.name for scan in scans] == [name for name, *_ in cases]
    for scan, (_, image, mask) in zip(scans, cases, strict=True):
        truth = scan.read()
        np.testing.assert_array_equal(truth.image.voxels, image.voxels)
        np.testing.assert_allclose(corners(truth.cuboids), corners(lesion_cuboids(mask)), atol=0.02)
        assert truth.organ_is_labelled == (layout in made.WITH_LIVER)
        if layout in made.WITH_LIVER:
            np.testing.assert_array_equal(truth.mask.voxels, mask.voxels)
        elif layout in made.WITH_OUTLINES and scan is scans[0]:
            np.testing.assert_array_equal(truth.mask.voxels == LESION, mask.voxels == LESION)


@every_layout
def test_each_layout_gives_the_same_lesions(layout, tmp_path):
    assert_gives_the_lesions(layout, CASES, tmp_path)


@pytest.fixture(scope="module")
def real_cases():
    def case(name):
        scan = read_ct_file(SHARED / f"liver-lits/imagesTr/{name}.nii.gz")
        mask = read_mask(SHARED / f"liver-lits/labelsTr/{name}.nii.gz")
        return name, along_patient_axes(scan), along_patient_axes(mask, is_mask=True)

    return [case(name) for name in ("liver_0", "liver_1", "liver_50")]


@needs_shared_data
@pytest.mark.slow
@every_layout
def test_each_layout_of_three_real_scans_gives_the_same_lesions(layout, real_cases, tmp_path):
    assert_gives_the_lesions(layout, real_cases, tmp_path)


def truth_with(folder, listing, voxels=MASK.voxels, organ="liver"):
    made.write_task(folder, [("a", SCAN, made.with_values(MASK, voxels))], listing)
    return read_data_set(folder, organ).scans[0].read()


def named(*names):
    return {"labels": dict(enumerate(("background", *names)))}


@pytest.mark.parametrize(
    ("listing", "cause"),
    [
        (named("pancreas", "cancer"), "of the pancreas, not the liver"),
        ({"name": "Colon", **named("vessel", "tumour")}, "of the colon, not the liver"),
        (named("liver", "Segment_2"), "what the label 'Segment_2' is"),
        (named("tumour"), 'value 2, which .* does not name.*"instances": true'),
        ({"labels": ["liver", "tumour"]}, "must be JSON"),
    ],
)
def test_labels_that_are_ambiguous_or_of_another_organ_are_refused(tmp_path, listing, cause):
    with pytest.raises(InputError, match=cause):
        truth_with(tmp_path, listing)


@pytest.mark.parametrize("voxels", [MASK.voxels == 2, -MASK.voxels.astype(int) % 3])
def test_unnamed_labels_are_the_decathlons_only_if_1_can_be_the_liver(tmp_path, voxels):
    assert len(truth_with(tmp_path, {}).lesions) == 3
    assert "taken to hold 1 for liver" in read_data_set(tmp_path).notes[0]
    with pytest.raises(InputError, match="too small to be the liver"):
        truth_with(tmp_path, {}, voxels)


def test_a_table_explains_names_and_adds_a_teams_own_class(tmp_path):
    (tmp_path / "segments.csv").write_text("Name;Meaning\nsegment_1;Liver\nHA;adenoma")
    (tmp_path / "lesion-types.csv").write_text("type\nAdenoma")
    truth = truth_with(tmp_path, named("Segment_1", "HA"))
    assert truth.organ_is_labelled and [one.type for one in truth.lesions] == ["Adenoma"] * 3


def test_types_doubt_and_other_organs_lesions_keep_apart(tmp_path):
    voxels = np.select([SCAN.voxels == hu for hu in (40, 1000, 1500, 2000)], (1, 2, 3, 4))
    voxels[:2, :2, -2:] = 5
    truth = truth_with(tmp_path, named("liver", "HCC", "ignore", "kidney tumour", "mass"), voxels)
    assert ([one.type for one in truth.lesions], len(truth.doubtful)) == (["HCC"], 1)
    assert "does not touch the liver" in truth.notes[0]
    assert "'kidney tumour' is left out" in read_data_set(tmp_path).notes[0]


def test_an_ignored_region_keeps_its_shape(tmp_path):
    voxels = np.select([SCAN.voxels == hu for hu in (40, 1000)], (1, 2))
    voxels[:, :6], voxels[-3:] = 3, 3  # Its box is the whole scan.
    truth = truth_with(tmp_path, named("liver", "HCC", "ignore"), voxels)
    within, beside = (SCAN.cuboid_between((20, j, 8), (24, j + 4, 11)) for j in (1, 20))
    assert not truth.doubtful and mistakes_among([within, beside], truth) == [beside]
    labels = StudyLabels("a", "a", [], [], 0, {}, truth.ignored)
    result = labels.matched([Proposal(box, 0.9, "any") for box in (within, beside)], "liver")
    assert [mistake.cuboid for mistake in result.false_positives] == [beside]


def test_instances_that_touch_stay_two_and_one_in_pieces_stays_one(tmp_path):
    voxels = np.zeros_like(MASK.voxels)
    voxels[4:8, 10:14, 10:14], voxels[4:8, 10:14, 14:18], voxels[12, 10:14, 14:18] = 1, 2, 2
    truth = truth_with(tmp_path, {"instances": True}, voxels)
    assert [one.size for one in truth.cuboids] == [(8, 10, 12), (8, 10, 27)]


def test_nnunets_channels_are_phases(tmp_path):
    channels = {"0": "CT_arterial", "1": "portal venous", "2": "PET"}
    made.write_task(tmp_path, CASES[:1], {"channel_names": channels, **named("liver", "lesion")})
    with pytest.raises(InputError, match="imagesTr"):
        read_data_set(tmp_path)
    made.write(render(body=90), tmp_path / "imagesTr/a_0001.nii")
    made.write(SCAN, tmp_path / "imagesTr/unlabelled_0000.nii")
    data = read_data_set(tmp_path)
    phases = [(phase, volume.voxels[0, 20, 20]) for phase, volume in data.scans[0].read().phases]
    assert phases == [("portal", 90), ("arterial", 40)]
    assert "'PET', is left out" in data.notes[0] and "unlabelled_0000.nii is left" in data.notes[1]


def test_a_segmentation_is_never_given_to_a_scan_by_a_guess(tmp_path):
    made.slicer(tmp_path, CASES)
    made.write(SCAN, tmp_path / "c.nii")
    assert "c.nii is left out" in read_data_set(tmp_path).notes[0]
    made.write(SCAN.moved((0, 0, 200)), tmp_path / "a.nii")
    with pytest.raises(InputError, match="made on another"):
        read_data_set(tmp_path).scans[0].read()
    (tmp_path / "a.nii").unlink()
    with pytest.raises(InputError, match=r"which scan .*a\.seg\.nrrd was made on"):
        read_data_set(tmp_path)


def test_a_seg_finds_its_phase_and_its_patient_and_a_second_outline_is_no_second_lesion(tmp_path):
    images = dicom_images(SCAN, PatientID="P7", AcquisitionNumber=2)
    tags = {"PatientID": "P7", "SeriesInstanceUID": images[0].SeriesInstanceUID}
    write_dicom([*dicom_images(render(body=90), **tags), *images], tmp_path / "ct")
    for reader in "xy":
        made.write_seg(images, MASK, tmp_path / f"{reader}.dcm", ["Liver", "Tumor"])
    data = read_data_set(tmp_path)
    (truth,) = (scan.read() for scan in data.scans)
    assert (data.scans[0].patient, data.notes, truth.image.voxels[0, 20, 20]) == ("p7", (), 40)
    assert len(truth.lesions) == len(truth.notes) == 3
    shutil.rmtree(tmp_path / "ct")
    with pytest.raises(InputError, match="was made on is missing"):
        read_data_set(tmp_path)


def test_a_box_table_gives_classes_and_serves_either_organ(tmp_path):
    made.boxes(tmp_path, CASES[:1])
    header, *rows = (tmp_path / "lesions.csv").read_text().splitlines()
    cells = [",Organ,Type", ",liver,cysts", ",Lung,benign", ",,normal"]
    (tmp_path / "lesions.csv").write_text("\n".join(map(str.__add__, [header, *rows], cells)))
    data = read_data_set(tmp_path / "lesions.csv")
    truth = data.scans[0].read()
    assert ([one.type for one in truth.lesions], len(truth.rejected)) == (["cyst"], 1)
    assert "line 3 is left out: it is of the Lung" in data.notes[0]
    assert "patient is unknown for 1 scan" in data.notes[1]
    lung = read_data_set(tmp_path, "lung").scans[0].read()
    assert ([one.type for one in lung.lesions], len(lung.rejected)) == (["benign"], 1)
    made.write_workbook([], tmp_path / "lesions.xlsx")
    with pytest.raises(InputError, match="Keep one"):
        read_data_set(tmp_path)


def test_patients_and_folds_come_from_a_workbook(tmp_path):
    made.decathlon(tmp_path, CASES)
    rows = [["case", "Patient ID", "fold"], ["a", 17, 2], ["b", "17", 2]]
    made.write_workbook(rows, tmp_path / "Cases.XLSX")
    data = read_data_set(tmp_path)
    assert {(scan.patient, scan.fold) for scan in data.scans} == {("17", 2)} and not data.notes
    assert patient_key("Mu\N{COMBINING DIAERESIS}ller") == patient_key("MÜLLER ")


@needs_shared_data
@pytest.mark.slow
def test_a_manifest_takes_the_phases_of_a_dicom_study(tmp_path):
    mass = Cuboid.centred((-110, -10, -128), (60, 60, 40))
    row = ["p1", "HCC", str(SHARED / "liver-three-phase/HCC_007.zip"), *mass.low, *mass.high]
    made.write_workbook(
        [["patient", "class", "file", *COORDINATES], row], tmp_path / "manifest.xlsx"
    )
    (example,) = read_examples(tmp_path, read_recipe("liver-types").wanted)[1]
    assert list(example.parts) == ["unenhanced", "arterial", "portal"]
    plain, _, portal = (np.median(part.cropped(mass).voxels) for part in example.parts.values())
    assert portal > plain + 20


def boxed_study(folder, volumes, box, **tags):
    """A lesions.csv with one case, whose folder holds a series for each volume."""
    for number, volume in enumerate(volumes, 1):
        own = {"SeriesNumber": number, "AcquisitionTime": f"100{number}00", **tags}
        write_dicom(dicom_images(volume, **own), folder / "study", f"{number}-")
    made.write_workbook(
        [["case", *COORDINATES], ["study", *box.low, *box.high]], folder / "lesions.xlsx"
    )


def test_a_boxed_study_is_read_with_its_phases_in_the_frame_of_its_boxes(tmp_path):
    box, breath = DEMO_LESIONS[0].cuboid, (0, 0, 10)
    arterial, portal = (make_phantom(phase=phase).volume for phase in ("arterial", "portal"))
    boxed_study(tmp_path, [arterial.moved(breath), portal], box)
    (scan,) = read_data_set(tmp_path).scans
    truth = scan.read()
    assert [phase for phase, _ in truth.phases] == ["portal", "arterial"]
    assert truth.cuboids == [box]
    for _, volume in truth.phases:
        assert volume.bounds.centre == pytest.approx(portal.bounds.centre, abs=2)
    (tmp_path / "cases.csv").write_text("case,patient,phase\nstudy,a,arterial")
    truth = read_data_set(tmp_path).scans[0].read()
    assert [phase for phase, _ in truth.phases] == ["arterial", "portal"]
    for _, volume in truth.phases:
        assert volume.bounds.centre == pytest.approx(portal.moved(breath).bounds.centre, abs=2)


def test_a_boxed_case_of_several_chests_or_patients_names_the_remedy(tmp_path):
    boxed_study(tmp_path, [SCAN, render(body=50)], lesion_cuboids(MASK)[0])
    with pytest.raises(InputError, match="Keep only that one there") as chests:
        read_data_set(tmp_path, "lung").scans[0].read()
    write_dicom(dicom_images(SCAN, PatientID="another"), tmp_path / "study", "another-")
    with pytest.raises(InputError, match="Give each a folder") as patients:
        read_data_set(tmp_path)
    assert not chests.value.option and not patients.value.option
