"""Manifests, class folders and nodule crops."""

import shutil
import zipfile
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.core.volume import Volume
from LiverLungCADLib.datasets.examples import ExampleSpec
from LiverLungCADLib.datasets.layouts import read_examples
from LiverLungCADLib.datasets.scan_examples import mistakes_among
from LiverLungCADLib.datasets.scans import GroundTruth
from LiverLungCADLib.imaging.readers.volume_files import write_volume
from LiverLungCADLib.registry.card import CropSpec
from LiverLungCADLib.synthetic.phantom import DEMO_LESIONS, make_phantom
from made_ct import SHARED, needs_shared_data, render, reordered

FLAT = CropSpec(window_hu=(-1000, 2000), size=(1, 8, 8), margin=0, margin_mm=(0, 0, 0))
LIVER, LUNG = ExampleSpec("liver", "type", FLAT), ExampleSpec("lung", "malignancy", FLAT)
HEADER = "patient,class,file,portal,arterial,min_l,min_p,min_s,max_l,max_p,max_s"
ROWS = ["p1,HCC,,ct/v.nii,ct/a.nrrd,16.5,21,-76,23.5,29,-70", "p2,cyst,roi.png,,,,,,,,"]


def picture(path, grey=100):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", (12, 12), grey).save(path)


def summary(path, wanted=LIVER):
    return [
        (one.patient, one.fold, one.label, one.cuboid, list(one.parts))
        for one in read_examples(path, wanted)[1]
    ]


@pytest.fixture
def manifest(tmp_path):
    (tmp_path / "ct").mkdir()
    write_volume(render(), tmp_path / "ct/v.nii")
    write_volume(reordered(render(body=90), (2, 0, 1), (True, False, True)), tmp_path / "ct/a.nrrd")
    picture(tmp_path / "roi.png")

    def write(*lines):
        (tmp_path / "manifest.csv").write_bytes("\r\n".join(lines).encode())
        return tmp_path / "manifest.csv"

    return write


def test_a_manifest_cuts_its_cuboid_from_each_phase(manifest):
    lesion, roi = read_examples(manifest(HEADER, *ROWS).parent, LIVER)[1]
    assert (lesion.label, roi.label, list(lesion.parts)) == ("HCC", "cyst", ["arterial", "portal"])
    for part in lesion.parts.values():
        assert np.median(part.cropped(lesion.cuboid).voxels) == 1500


@pytest.mark.parametrize(
    "header",
    [
        "Patient;Class;File;Portal;Arterial",
        "Patient ID;Type;Path;Portal venous;Arterial phase",
        "subject;LABEL;Image;PVP;art",
    ],
)
def test_a_manifest_from_a_spreadsheet_reads_like_a_clean_one(manifest, header):
    clean = summary(manifest(HEADER, *ROWS))
    saved = manifest(
        f"\ufeff{header};Min L;Min P;Min S;Max L;Max P;Max S",
        ";;;;",
        "P1 ;hcc;;ct\\v.nii;ct\\a.nrrd;16,5;21;-76;23,5;29;-70",
        "",
        "P2;Cysts;roi.png",
    )
    assert summary(saved) == clean


def test_the_phases_of_a_manifest_are_aligned_or_refused(manifest, tmp_path):
    portal, box = make_phantom(spacing=(2.5, 2.5, 5)).volume, DEMO_LESIONS[1].cuboid
    write_volume(portal, tmp_path / "ct/v.nii")
    write_volume(portal.moved((5, -7.5, 25)), tmp_path / "ct/a.nrrd")
    row = ",".join(map(str, ("p1,cyst,,ct/v.nii,ct/a.nrrd", *box.low, *box.high)))
    (example,) = read_examples(manifest(HEADER, row), LIVER)[1]
    core = box.grown(np.divide(box.size, -4))
    arterial, expected = (np.median(part.cropped(core).voxels) for part in example.parts.values())
    assert expected < 30 and arterial == pytest.approx(expected, abs=5)

    unnamed = row.replace(",,ct/v.nii,ct/a.nrrd", ",ct/v.nii,,ct/a.nrrd")
    (example,) = read_examples(manifest(HEADER, unnamed), LIVER)[1]
    assert list(example.parts) == ["arterial", None]
    assert np.median(example.parts[None].cropped(core).voxels) == expected

    write_volume(render(), tmp_path / "ct/a.nrrd")
    with pytest.raises(InputError, match="line 2: The arterial phase is missing, or cannot be al"):
        summary(manifest(HEADER, row))


def test_a_phase_column_names_the_phase_of_the_file(manifest):
    header, box = "patient,class,label,file,phase" + HEADER[34:], ",16,21,-76,23,29,-70"
    (example,) = summary(manifest(header, f"p1,HCC,7,ct/v.nii,Portal venous{box}"))
    assert (example[2], example[4]) == ("HCC", ["portal"])
    with pytest.raises(InputError, match="line 2: phase must be"):
        summary(manifest(header, f"p1,HCC,7,ct/v.nii,early{box}"))


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("p3,sarcoma,roi.png", "the class 'sarcoma'"),
        ("p3,HCC,gone.png", r"gone\.png does not exist"),
        (",HCC,roi.png", "no patient"),
        ("p3,HCC", "names no file"),
        ("p3,HCC,ct/v.nii", "needs its lesion's min_l"),
        ("p3,HCC,ct/v.nii,,,1,1,1,0,2,2", "min_l must be below"),
    ],
)
def test_a_bad_row_is_named_before_any_scan_is_read(manifest, tmp_path, row, cause):
    (tmp_path / "ct/a.nrrd").write_text("not a scan")
    with pytest.raises(InputError, match=f"line 4.*{cause}"):
        summary(manifest(HEADER, *ROWS, row))


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("p3,cyst,roi.png", "two patients"),
        ("p2,HCC,roi.png", "two classes"),
        ("p3,HCC,ct/v.nii,,,1,1,70,9,9,80", "line 4: the cuboid lies outside"),
    ],
)
def test_a_manifest_that_contradicts_its_files_is_refused(manifest, row, cause):
    with pytest.raises(InputError, match=cause):
        summary(manifest(HEADER, *ROWS, row))


def test_no_patient_of_a_manifest_is_in_two_folds(manifest, tmp_path):
    rng, rows = np.random.default_rng(0), []
    for number in range(40):
        picture(tmp_path / f"{number}.png")
        rows.append(f"{rng.choice(['p', 'P', ' p'])}{rng.integers(9)},HCC,{number}.png")
    pairs = {one[:2] for one in summary(manifest(HEADER, *rows))}
    assert len(pairs) == 9 and {fold for _, fold in pairs} == {0, 1, 2, 3}
    with pytest.raises(InputError, match="two folds"):
        summary(manifest("patient,class,file,fold", "a,HCC,0.png,0", "A,HCC,1.png,1"))


def test_the_patient_is_the_folder_within_the_innermost_class(tmp_path):
    for name in ("benign/cyst/p1/arterial", "benign/cyst/p1/portal", "malignant/HCC/p2/portal"):
        picture(tmp_path / name / "1.png")
    assert [one[:3:2] for one in summary(tmp_path)] == [("p1", "cyst")] * 2 + [("p2", "HCC")]


def test_pictures_of_one_name_keep_their_own_patients(tmp_path):
    for name in ("HCC/axial/1.png", "cyst/axial/1.png"):
        picture(tmp_path / name)
    table = tmp_path / "patients.csv"
    table.write_text("Path;Patient\nC:\\data\\HCC\\axial\\1.png;a\n./cyst/axial/1.PNG;b")
    assert {one[:3:2] for one in summary(tmp_path)} == {("a", "HCC"), ("b", "cyst")}
    table.write_text("file,patient\n1.png,a\n1.png,b")
    with pytest.raises(InputError, match="more than one patient"):
        summary(tmp_path)
    table.write_text("file,patient\nHCC/axial/1.png,a")
    with pytest.raises(InputError, match="the patient of cyst/axial"):
        summary(tmp_path)


@pytest.mark.parametrize("zipped", [False, True])
def test_iq_oth_reads_as_published_but_is_never_split_at_random_unasked(tmp_path, zipped):
    data = tmp_path / "download"
    root = data / "The IQ-OTHNCCD lung cancer dataset" / "The IQ-OTHNCCD lung cancer dataset"
    names = [f"{kind} cases/{kind} case (1).jpg" for kind in ("Bengin", "Malignant", "Normal")]
    for name in (*names, "../../Test cases/000001.png", "Normal cases/._Normal case (1).jpg"):
        picture(root / name)
    if zipped:
        data = tmp_path / "archive.zip"
        shutil.make_archive(data.with_suffix(""), "zip", tmp_path / "download")
    with pytest.raises(InputError, match="split=random"):
        summary(data, LUNG)
    at_random = summary(data, replace(LUNG, split="random"))
    assert [one[2] for one in at_random] == ["benign", "malignant", "normal"]
    table = (tmp_path if zipped else data) / "patients.csv"
    table.write_text("file,patient\n" + "\n".join(f"{name},{name[0]}" for name in names))
    assert [one[0] for one in summary(data, LUNG)] == ["b", "m", "n"]


def test_a_crop_is_rated_1_or_0_and_its_cuboid_is_its_masks(tmp_path):
    scan = reordered(render(), flips=(True, True, False))
    mask = Volume((scan.voxels == 1500).astype(np.uint8), scan.affine)
    with zipfile.ZipFile(tmp_path / "crops.zip", "w") as archive:
        for name, volume in (("image", scan), ("mask", mask)):
            write_volume(volume, tmp_path / "one.nii.gz")
            archive.write(tmp_path / "one.nii.gz", f"{name}/a.nii.gz")

    def read(*ratings):
        rows = "".join(f"a.nii.gz,p,{rating}\n" for rating in ratings)
        (tmp_path / "labels.csv").write_text(f"file,patient,malignant\n{rows}")
        return summary(tmp_path, LUNG)

    examples = read("1", "FALSE", "")
    assert [one[2] for one in examples] == ["malignant", "benign"]
    np.testing.assert_allclose(examples[0][3].centre, (20, 25, -73))
    with pytest.raises(InputError, match="line 2: malignant must be empty or one of 1, yes"):
        read("2")


@needs_shared_data
def test_no_patient_or_duplicate_of_the_shared_slices_is_in_two_folds():
    examples = read_examples(SHARED / "lung-iqoth", LUNG)[1]
    labels = Counter(one.label for one in examples)
    assert labels == {"benign": 120, "malignant": 561, "normal": 416}
    folds = defaultdict(set)
    for one in examples:
        folds[one.patient].add(one.fold)
        folds[one.scan].add(one.fold)
    assert len({one.patient for one in examples}) == 57 and max(map(len, folds.values())) == 1


def test_a_cyst_that_the_mask_leaves_out_is_not_mined_as_a_mistake(phantom):
    unlabelled = Volume((phantom.mask.voxels > 0).astype(np.uint8), phantom.mask.affine)
    truth = GroundTruth(None, ((None, phantom.volume),), unlabelled, ())
    metastasis, cyst, _ = (lesion.cuboid for lesion in DEMO_LESIONS)
    assert mistakes_among([metastasis, cyst], truth) == [metastasis]
