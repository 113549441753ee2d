"""Naming, aligning, fusing and measuring phases."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.phase import PHASES
from LiverLungCADLib.imaging.phases import EnhancementStats, are_separate_passes, name_phases
from LiverLungCADLib.imaging.readers.source import Acquisition
from LiverLungCADLib.imaging.readers.volume_files import write_volume
from LiverLungCADLib.imaging.registration import find_shift
from LiverLungCADLib.imaging.survey import survey
from LiverLungCADLib.inference.case import assemble_case
from LiverLungCADLib.inference.segment import find_organ
from LiverLungCADLib.reporting.summary import FindingSummary
from LiverLungCADLib.synthetic.phantom import DEMO_LESIONS, make_phantom
from LiverLungCADLib.workspace.store import read_labels
from made_ct import SHARED, dicom_images, needs_shared_data, write_dicom

ABDOMEN = Cuboid((-180, -140, -130), (180, 150, 110))


@pytest.fixture(scope="module")
def phases():
    return {phase: make_phantom(0, phase, (2, 2, 3)).volume.cropped(ABDOMEN) for phase in PHASES}


@pytest.mark.parametrize(
    ("description", "seconds", "phase"),
    [
        ("PRE LIVER", None, "unenhanced"),
        ("Abdomen nativ 3.0 B30f", None, "unenhanced"),
        ("case_7_art.nii.gz", None, "arterial"),
        ("Late Arterial", None, "arterial"),
        ("PVP 2.5mm", 200, "portal"),
        ("3 min delay", None, "delayed"),
        ("LIVER 3 PHASE (AP)", None, None),
        ("arterial + portal", None, None),
        ("heart, upper part", None, None),
        ("CT ABD W WO CONTRAST", None, None),
        ("Abdomen w/ & w/o contrast", None, None),
        ("liver with and without IV contrast", None, None),
        ("LIVER PRE AND POST", None, None),
        ("ABD WO/W portal", None, "portal"),
        ("CT ABD WO CONTRAST", None, "unenhanced"),
        ("ABD 70 SEC DELAY", None, "portal"),
        ("liver_35s.nii.gz", None, "arterial"),
        ("1.5 min delay", None, "portal"),
        ("180s", None, "delayed"),
        ("Delay 0.75s B70s", None, "delayed"),
        ("late portal", None, "portal"),
        ("Portal VNC", None, "unenhanced"),
        ("", 32, "arterial"),
        ("", 70, "portal"),
        ("", 180, "delayed"),
        ("", 0, None),
    ],
)
def test_tags_name_a_phase_only_when_they_are_clear(description, seconds, phase):
    assert name_phases([(Acquisition(description, (), seconds), None)]) == [phase]


def test_words_for_unenhanced_give_way_to_the_image():
    enhanced, faint = EnhancementStats(110, 50, 160, False), EnhancementStats(85, 20, 100, False)
    volumes = [("pre_surgery.nii", faint), ("pre-contrast", faint), ("pre-contrast", enhanced)]
    named = [name_phases([(Acquisition(name), look)])[0] for name, look in volumes]
    assert named == ["delayed", "unenhanced", "portal"]


def test_lipiodol_does_not_pass_for_enhanced_vessels():
    assert EnhancementStats(60, 133, 46, False).phase == "unenhanced"


@needs_shared_data
def test_real_phases_under_neutral_names(models):
    folder = SHARED / "liver-more"
    for row in csv.DictReader((folder / "cases.csv").read_text().splitlines()):
        with survey([folder / f"{row['case']}.nii.gz"]) as found:
            source = replace(found.sources[0], acquisition=Acquisition("scan.nii.gz"))
            (scan,) = assemble_case([source], models).scans
        assert scan.record.phase == row["phase"], row["case"]


def assembled(paths, models):
    with survey(paths) as found:
        return assemble_case(found.choose(), models)


@pytest.mark.parametrize(
    "tags",
    [
        [{"SeriesDescription": words} for words in ("40 keV", "VNC", "70 keV")],
        [{"SeriesDescription": f"Portal {words}"} for words in ("MonoE 45", "virtual native", "")],
        [
            {"AcquisitionTime": "101512", "ImageType": [kind]}
            for kind in ("DERIVED",) * 2 + ("ORIGINAL",)
        ],
    ],
)
def test_reconstructions_of_one_moment_are_one_phase(tmp_path, phases, models, tags):
    plain, portal = (phases[phase].voxels for phase in ("unenhanced", "portal"))
    iodine = ndimage.gaussian_filter(portal - plain, 1)
    for number, (share, own) in enumerate(zip((2, -1, 0), tags, strict=True)):
        volume = replace(phases["portal"], voxels=portal + share * iodine)
        write_dicom(dicom_images(volume, SeriesNumber=number, **own), tmp_path / str(number))
    (scan,) = assembled([tmp_path], models).scans
    assert scan.record.phase == "portal"
    np.testing.assert_array_equal(scan.volume.voxels, portal)


def test_one_time_on_every_series_does_not_hide_a_phase_that_moved(tmp_path, phases, models):
    later = replace(phases["portal"], voxels=np.roll(phases["portal"].voxels, 2, axis=0))
    for number, volume in enumerate((phases["arterial"], later)):
        images = dicom_images(volume, SeriesNumber=number, AcquisitionTime="101512")
        write_dicom(images, tmp_path / str(number))
    scans = assembled([tmp_path], models).scans
    assert [scan.record.phase for scan in scans] == ["portal", "arterial"]


def test_two_arterial_phases_are_named_and_ordered_by_time(tmp_path, phases, run):
    early = replace(
        phases["arterial"],
        voxels=(0.7 * phases["arterial"].voxels + 0.3 * phases["unenhanced"].voxels).astype("i2"),
    )
    timed = {"101610": phases["portal"], "101535": phases["arterial"], "101518": early}
    for number, (time, volume) in enumerate(timed.items()):
        images = dicom_images(volume, SeriesNumber=number, AcquisitionTime=time)
        write_dicom(images, tmp_path / "ct" / time)
    listed = json.loads(run("inspect", tmp_path / "ct", "--json").stdout)["volumes"]
    expected = [("portal", 0), ("arterial", 2), ("arterial", 1)]
    assert [(volume["phase"], volume["turn"]) for volume in listed] == expected
    run("detect", tmp_path / "ct", "--organ", "liver", "--out", tmp_path)
    labels = read_labels(tmp_path / "labels.json")
    assert [(volume.phase, volume.turn) for volume in labels.volumes] == expected
    (hcc,) = (f for f in labels.of("liver").reported() if f.cuboid.contains(DEMO_LESIONS[2].centre))
    first, second, _ = hcc.measurements.enhancement
    assert first.lesion_hu < second.lesion_hu - 15
    words = "brighter than liver in early arterial and late arterial, darker in portal"
    assert FindingSummary.of(hcc, "liver").enhancement == words


def test_a_liver_scanned_in_two_parts_is_one_phase(tmp_path, phases, run):
    for number, (low, high) in enumerate([(-130, 5), (-8, 110)]):
        part = phases["portal"].cropped(Cuboid((-180, -140, low), (180, 150, high)))
        write_dicom(dicom_images(part, SeriesNumber=number), tmp_path / "ct" / str(number))
    run("detect", tmp_path / "ct", "--organ", "liver", "--out", tmp_path)
    volumes = read_labels(tmp_path / "labels.json").volumes
    assert [volume.phase for volume in volumes] == ["portal", "portal"]
    assert np.abs([volume.shift_mm for volume in volumes]).max() < 2


@pytest.mark.parametrize(
    ("one", "other", "separate"),
    [
        (Acquisition("soft", (100, 2, 0)), Acquisition("sharp", (101, 3, 0)), False),
        (Acquisition("", (100, 2, 0)), Acquisition("", (160, 3, 0)), True),
        (Acquisition("", (0, 2, 0)), Acquisition("", (0, 2, 1)), True),
        (Acquisition("portal", (0, 2, 0)), Acquisition("delayed", (0, 3, 0)), True),
    ],
)
def test_tags_tell_passes_from_reconstructions(one, other, separate):
    assert are_separate_passes(one, other) == separate


def test_of_two_venous_passes_the_later_is_delayed():
    early, late = EnhancementStats(110, 50, 160, False), EnhancementStats(95, 30, 130, False)
    volumes = [(Acquisition(order=(2,)), late), (Acquisition(order=(1,)), early)]
    assert name_phases(volumes) == ["delayed", "portal"]


def test_inspect_tells_untagged_phases_by_their_look(tmp_path, phases, run):
    for number, phase in enumerate(PHASES):
        write_dicom(dicom_images(phases[phase], SeriesNumber=number), tmp_path / str(number))
    volumes = json.loads(run("inspect", tmp_path, "--json").stdout)["volumes"]
    assert [(one["phase"], one["slices"]) for one in volumes] == [(p, 80) for p in PHASES]


@pytest.mark.parametrize(
    ("phase", "shift"),
    [("unenhanced", (3, -7, 23.5)), ("arterial", (-14, 14, -14)), ("delayed", (0, 0, 0))],
)
def test_a_known_shift_is_recovered_within_2_mm(phases, models, phase, shift):
    fixed, moving = phases["portal"], phases[phase]
    voxels = ndimage.shift(moving.voxels, (shift / moving.spacing)[::-1], order=1, cval=-1000)
    moving = replace(moving, voxels=voxels)
    organs = [find_organ(volume, models.segmenter) for volume in (fixed, moving)]
    assert np.linalg.norm(np.add(find_shift(fixed, organs[0], moving, organs[1]), shift)) < 2


def test_phases_give_one_finding_a_lesion_with_its_enhancement(tmp_path, phases, run):
    write_volume(phases["arterial"].moved((0, 0, 15)), tmp_path / "a.nrrd")
    write_volume(phases["portal"], tmp_path / "b.nrrd")
    command = [
        "detect",
        tmp_path / "a.nrrd",
        tmp_path / "b.nrrd",
        "--organ",
        "liver",
        "--out",
        tmp_path,
    ]
    assert "not validated" not in run(*command).output
    labels = read_labels(tmp_path / "labels.json")
    assert [volume.phase for volume in labels.volumes] == ["portal", "arterial"]
    found = labels.of("liver").reported()
    matches = [[f for f in found if f.cuboid.iou(one.cuboid) > 0.1] for one in DEMO_LESIONS]
    assert [len(match) for match in matches] == [1, 1, 1]
    _, (like_cyst,), (like_hcc,) = matches
    assert like_cyst.proposal.phases == ("arterial", "portal")
    words = FindingSummary.of(like_hcc, "liver").enhancement
    assert words == "brighter than liver in arterial, darker in portal"

    assert "delayed phase are not validated" in run(*command, "--phase", "1=Delayed").output
    run(*command)
    assert [one.phase for one in read_labels(tmp_path / "labels.json").volumes] == [
        "portal",
        "delayed",
    ]


def test_a_phase_that_cannot_be_aligned_is_reported_and_not_used(tmp_path, phases, run):
    other = phases["arterial"]
    stretched = replace(other, affine=np.diag([1.3, 0.75, 1.3, 1]) @ other.affine)
    for number, volume in enumerate((stretched, phases["portal"])):
        write_dicom(dicom_images(volume, SeriesNumber=number), tmp_path / "ct" / str(number))
    output = run("detect", tmp_path / "ct", "--organ", "liver", "--out", tmp_path).output
    assert "on the liver failed" in output
    assert len(read_labels(tmp_path / "labels.json").volumes) == 1


@needs_shared_data
def test_a_real_three_phase_study(tmp_path, run):
    run(
        "detect",
        SHARED / "liver-three-phase" / "HCC_007.zip",
        "--organ",
        "liver",
        "--out",
        tmp_path,
    )
    labels = read_labels(tmp_path / "labels.json")
    assert [volume.phase for volume in labels.volumes] == ["portal", "arterial", "unenhanced"]
    (mass,) = (f for f in labels.of("liver").reported() if f.cuboid.contains((-110, -10, -128)))
    assert 100 < mass.cuboid.axial_edge_mm < 190
    assert mass.id in [row["id"] for row in csv.DictReader((tmp_path / "findings.csv").open())]
    assert b"HCC_007" not in (tmp_path / "labels.json").read_bytes()


@needs_shared_data
def test_words_that_name_no_phase(run):
    listed = json.loads(run("inspect", SHARED / "formats/reported/phase-words", "--json").stdout)
    assert [volume["phase"] for volume in listed["volumes"]] == [None, "portal"]
