"""Whole scans in the layouts of the public sets, made small."""

import json
import shutil
import tarfile
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.core.volume import Volume
from LiverLungCADLib.datasets.layouts import read_data_set
from LiverLungCADLib.datasets.nodule_crops import NoduleCrop, check_patients_are_known
from LiverLungCADLib.datasets.scans import LESION, ORGAN, DataSet, LabelledScan, combined
from LiverLungCADLib.imaging.readers.volume_files import write_volume
from LiverLungCADLib.registry.card import read_card
from LiverLungCADLib.synthetic.phantom import DEMO_LESIONS, make_phantom
from made_ct import MARKERS, SHARED, needs_shared_data, render, reordered

SCAN = render()
TYPES = {"240504e10": "CRLM", "230218c1": "HH", "240722e100": "BCLM", "230218c3": "HH"}
BREATH_MM = (3, -4, 9)
BRIEF = ("optimisation.epochs=1", "optimisation.batch_size=2", "optimisation.patches_per_epoch=4")


def written(volume, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix != ".mhd":
        write_volume(volume, path)
        return
    whole = path.with_suffix(".mha")
    write_volume(volume, whole)
    sitk.WriteImage(sitk.ReadImage(whole), path)
    whole.unlink()


@pytest.mark.parametrize("name", ["ct.mhd", "ct.NHDR", "ct.hdr"])
def test_a_header_is_never_written_without_its_voxels(tmp_path, name):
    with pytest.raises(InputError, match="must end in one of"):
        write_volume(SCAN, tmp_path / name)
    assert not list(tmp_path.iterdir())


def mask_of(volume, inside):
    return Volume(inside.astype(np.uint8), volume.affine)


def hu_at(volume, point):
    return volume.voxels[tuple(np.rint(volume.to_index(point)).astype(int)[::-1])]


@pytest.fixture(scope="module")
def mct(tmp_path_factory):
    """As Dataverse hands it out. The first patient's phases lie on other grids."""
    folder, unpacked = tmp_path_factory.mktemp("mct"), tmp_path_factory.mktemp("unpacked")
    phantom = make_phantom(spacing=(3, 3, 6), lesions=DEMO_LESIONS[:2], nodules=())
    scan, labels = phantom.volume, phantom.mask.voxels
    for number, name in enumerate(TYPES):
        portal = Volume(scan.voxels + np.int16(number), scan.affine)
        arterial = Volume(portal.voxels + np.int16(20), scan.affine)
        volumes = {
            "NIFTI/pvp": portal,
            "mask_pvp": mask_of(scan, labels == LESION),
            "liver_mask_pvp": mask_of(scan, labels == ORGAN),
        }
        if number < 2:
            volumes["NIFTI/art"] = arterial
        if number == 0:
            shorter = Volume(arterial.voxels[:-2, :-3], scan.affine).moved(BREATH_MM)
            volumes["NIFTI/art"] = reordered(shorter, (1, 0, 2), (False, True, True))
            volumes |= {"NIFTI/nc": portal, "NIFTI/delay": portal.moved((0, 0, 900))}
        for file, volume in volumes.items():
            written(volume, unpacked / name / f"{file}.nii.gz")
        with tarfile.open(folder / f"{name}.tar", "w") as tar:
            tar.add(unpacked / name, ".")
    (folder / "._230218c1.tar").touch()
    rows = [f'"{name}"\t"{kind}"\t"062Y"' for name, kind in TYPES.items()]
    (folder / "meta_info_patient.tab").write_text("\n".join(["ID\ttype\tpatient_age", *rows]))
    return folder, unpacked, phantom


def test_mct_phases_are_aligned_and_lesions_outside_the_liver_mask_count(mct):
    folder, _, phantom = mct
    scans = {scan.name: scan for scan in read_data_set(folder).scans}
    assert scans.keys() == TYPES.keys()
    truth = scans["240504e10"].read()
    assert [lesion.type for lesion in truth.lesions] == ["metastasis"] * 2
    np.testing.assert_array_equal(truth.mask.voxels, phantom.mask.voxels)
    phases = dict(truth.phases)
    assert list(phases) == ["portal", "unenhanced", "arterial"]  # The delayed one misses the liver.
    np.testing.assert_allclose(phases["arterial"].bounds.low, truth.image.bounds.low, atol=1.5)


def test_mct_reads_unpacked_and_in_part_without_moving_a_fold(mct, tmp_path):
    folder, unpacked, _ = mct
    shutil.copytree(unpacked / "240722e100", tmp_path / "patients" / "240722e100")
    table = "id;Type\n" + "\n".join(f"{name.upper()};{kind}" for name, kind in TYPES.items())
    (tmp_path / "meta_info_patient.csv").write_text(table)
    (scan,) = read_data_set(tmp_path).scans
    (packed,) = (one for one in read_data_set(folder).scans if one.name == scan.name)
    assert (scan.fold, scan.read().lesions) == (packed.fold, packed.read().lesions)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("2.41E+15,CRLM", "no ID 240504e10. A spreadsheet"),
        ("240504e10,sarcoma", "line 2: the type 'sarcoma'"),
        ("240504e10,HCC\n240504e10,HH", "line 3: ID 240504e10 has two types"),
        ("240504e10,HCC", r"240504e10\.tar: the archive is damaged"),
    ],
)
def test_mct_faults_name_the_patient(mct, tmp_path, rows, cause):
    (tmp_path / "240504e10.tar").write_bytes((mct[0] / "240504e10.tar").read_bytes()[:30_000])
    (tmp_path / "meta_info_patient.csv").write_text(f"ID,type\n{rows}\n")
    with pytest.raises(InputError, match=cause):
        read_data_set(tmp_path).scans[0].read()


def train(run, recipe, data, out, *settings, status=0):
    options = [part for setting in (*BRIEF, *settings) for part in ("--set", setting)]
    return run("train", recipe, "--data", data, "--out", out, *options, status=status)


def test_one_command_trains_the_lesion_types_of_mct(mct, tmp_path, run):
    train(run, "liver-types", mct[0], tmp_path, "architecture.channels=2", "input.size=[32,32,32]")
    card = read_card(tmp_path)
    assert card.classes == ("metastasis", "hemangioma") and not card.simulated
    assert {"arterial", "portal"} <= set(card.phases)


def test_mct_trains_a_detector_for_one_phase(mct, tmp_path, run):
    tiny = ("optimisation.pretrained=''", "input.pixel_mm=4", "sampling.patch=[3, 64, 64]")
    train(run, "liver-detector", mct[0], tmp_path, *tiny, 'phases=["arterial"]')
    card = read_card(tmp_path)
    assert (card.phases, card.training.patients) == (("arterial",), 2)


@pytest.mark.parametrize("tables", [".", "CSVFILES"])
def test_luna16_nodules_lie_on_their_voxels_in_flipped_scans_too(tmp_path, tables):
    uids = [f"1.3.6.1.4.1.99.{number}" for number in range(3)]
    for number, uid in enumerate(uids):
        stored = reordered(SCAN, flips=(number == 1, number == 1, False))
        written(stored, tmp_path / f"subset{number}" / f"subset{number}" / f"{uid}.mhd")
    written(mask_of(SCAN, SCAN.voxels > 0), tmp_path / "seg-lungs-LUNA16" / f"{uids[0]}.mhd")
    assert "TransformMatrix = -1" in next(tmp_path.glob("subset1/*/*.mhd")).read_text()

    def table(path, rows):
        path.parent.mkdir(parents=True, exist_ok=True)
        lines = [",".join(map(str, (uid, *MARKERS[hu], size))) for uid, hu, size in rows]
        path.write_text("\n".join(["seriesuid,coordX,coordY,coordZ,diameter_mm", *lines]))

    table(tmp_path / tables / "annotations.csv", [(u, 1500, 9.125) for u in (*uids[:2], "1.2.9")])
    table(tmp_path / "evaluationScript/annotations/annotations_excluded.csv", [(uids[1], 1000, -1)])
    plain, flipped, healthy = (scan.read() for scan in read_data_set(tmp_path, "lung").scans)
    for truth in (plain, flipped):
        (cuboid,) = truth.cuboids
        np.testing.assert_allclose(cuboid.size, 9.125)
        assert hu_at(truth.image, cuboid.centre) == 1500
        assert hu_at(truth.mask, cuboid.centre) == LESION
    assert [one.centre for one in flipped.doubtful] == [MARKERS[1000]]
    assert hu_at(flipped.mask, MARKERS[1000]) != LESION and not healthy.lesions


def test_luna16_is_not_split_beside_lidc_crops_until_its_patients_are_named(tmp_path):
    uids = [f"1.3.6.1.4.1.99.{number}" for number in range(2)]
    for uid in uids:
        written(SCAN, tmp_path / "subset0" / f"{uid}.mhd")
    table = f"seriesuid,coordX,coordY,coordZ,diameter_mm\n{uids[0]},20,25,-73,8"
    (tmp_path / "annotations.csv").write_text(table)
    crop = NoduleCrop("lidc-idri-0001", 3, "", SCAN, mask_of(SCAN, SCAN.voxels > 999), None)
    data = read_data_set(tmp_path, "lung")
    with pytest.raises(InputError, match=r"patient in cases\.csv"):
        check_patients_are_known([crop], data.scans)

    check_patients_are_known([replace(crop, patient="our own")], data.scans)
    rows = "".join(f"{uid},LIDC-IDRI-000{number}\n" for number, uid in enumerate(uids))
    (tmp_path / "cases.csv").write_text(f"case,patient\n{rows}")
    check_patients_are_known([crop], read_data_set(tmp_path, "lung").scans)


@pytest.fixture
def task06(tmp_path):
    stored = reordered(SCAN, flips=(False, True, False))
    written(stored, tmp_path / "imagesTr/lung_001.nii.gz")
    tumour = replace(stored, voxels=(stored.voxels == 2000).astype(np.float32))
    written(tumour, tmp_path / "labelsTr/lung_001.nii.gz")
    pair = {"image": "./imagesTr/lung_001.nii.gz", "label": "./labelsTr/lung_001.nii.gz"}
    index = {"name": "Lung", "labels": {"0": "background", "1": "cancer"}, "training": [pair]}
    (tmp_path / "dataset.json").write_text(json.dumps(index | {"test": ["./imagesTs/x.nii.gz"]}))
    return tmp_path


def test_label_1_of_task06_is_the_tumour(task06):
    (scan,) = read_data_set(task06, "lung").scans
    (cuboid,) = scan.read().cuboids
    np.testing.assert_allclose(cuboid.centre, MARKERS[2000], atol=0.01)
    with pytest.raises(InputError, match="of the lung, not the liver"):
        read_data_set(task06, "liver")


def test_a_mask_on_another_grid_is_refused(task06):
    mask = mask_of(SCAN, SCAN.voxels == 2000)
    finer = Volume(mask.voxels.repeat(2, 0), mask.affine @ np.diag([1, 1, 0.5, 1]))
    for wrong in (mask.moved((0, 0, 6)), finer.moved((0, 0, -0.75))):
        written(wrong, task06 / "labelsTr/lung_001.nii.gz")
        with pytest.raises(InputError, match="grid of its scan"):
            read_data_set(task06, "lung").scans[0].read()


def test_a_nodule_table_counts_what_three_readers_marked_and_names_its_faults(tmp_path):
    def read(*rows):
        header = "case,min_l,min_p,min_s,max_l,max_p,max_s,readers"
        (tmp_path / "nodules.csv").write_text("\n".join([header, *rows]))
        return read_data_set(tmp_path, "lung").scans[0].read()

    with pytest.raises(InputError, match="no NIfTI"):
        read()
    written(SCAN, tmp_path / "Chest.nii.gz")
    (tmp_path / "._Chest.nii.gz").touch()
    with pytest.raises(InputError, match="no rows"):
        read()
    box = "15,20,-78,25,30,-68"
    truth = read(f"chest,{box},3", f"CHEST.NII.GZ,{box},", f"Chest,{box},2")
    assert (len(truth.lesions), len(truth.doubtful)) == (2, 1)
    with pytest.raises(InputError, match=r"line 2: .* no scan named 'other'"):
        read(f"other,{box},4")
    with pytest.raises(InputError, match="LPS"):
        read("chest,15,20,68,25,30,78,4")
    written(SCAN, tmp_path / "chest.nrrd")
    with pytest.raises(InputError, match="have one name"):
        read()


@needs_shared_data
def test_the_shared_chest_scans_count_eight_lesions():
    scans = read_data_set(SHARED / "lung-scans", "lung").scans
    cases = [scan.read.args[0] for scan in scans]  # Reading them all would take a minute.
    counts = [(len(case.lesions), len(case.disputed)) for case in cases]
    assert len(scans) == 7 and np.sum(counts, 0).tolist() == [8, 8]


@pytest.fixture
def boxed(tmp_path):
    """Reads three scans, of which `whole` is in neither table, with these rows."""
    for name in ("art", "pv", "whole"):
        written(SCAN, tmp_path / f"{name}.nii.gz")

    def read(cases, *lesions):
        header = "Case,min_l,min_p,min_s,max_l,max_p,max_s,counted,kind"
        (tmp_path / "lesions.csv").write_text("\n".join([header, *lesions]))
        (tmp_path / "cases.csv").write_text(cases)
        return read_data_set(tmp_path, "lung")

    return read


BOX = "15,20,-78,25,30,-68"


def test_a_lesion_table_groups_phases_into_studies_and_says_what_it_leaves_out(boxed):
    cases = "case,patient,phase,days_after_first\nart,a,Arterial,0\npv,A,portal venous,{}"
    rows = (f"art,{BOX},1,", f"pv,{BOX},0,", f"pv,{BOX},,Ignore", f"elsewhere,{BOX},1,")
    data = boxed(cases.format(0), *rows)
    ((arterial, portal),) = ([scan.read() for scan in study] for study in data.studies)
    assert [truth.phases[0][0] for truth in (arterial, portal)] == ["arterial", "portal"]
    assert (len(arterial.lesions), len(portal.lesions), len(portal.doubtful)) == (1, 0, 2)
    assert LESION in arterial.mask.voxels and LESION not in portal.mask.voxels
    assert "'elsewhere'" in data.notes[0] and "whole.nii.gz" in data.notes[1]
    assert len(boxed(cases.format(33), *rows).studies) == 2


def test_a_lesion_table_refuses_what_may_be_a_typing_error(boxed):
    cases = "case,complete\nart,yes\npv,No"
    complete = [scan.read().complete_from_mm for scan in boxed(cases, f"art,{BOX},,").scans]
    assert complete == [0, 10]
    with pytest.raises(InputError, match="no scan named 'vp'"):
        boxed(cases, f"art,{BOX},,", f"vp,{BOX},,")
    with pytest.raises(InputError, match="line 2: kind must be"):
        boxed(cases, f"art,{BOX},,ingore")


def test_a_patient_of_two_data_sets_stays_in_one_fold():
    def data(*scans):
        return DataSet("", tuple(LabelledScan("", patient, fold, None) for patient, fold in scans))

    both = combined([data(("a", 0), ("b", 1)), data(("b", 2), ("c", 3))])
    assert [scan.fold for scan in both.scans] == [0, 1, 1, 3]
