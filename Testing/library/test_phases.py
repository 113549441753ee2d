"""Naming, aligning, fusing and measuring phases."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.finding import Proposal
from LiverLungCADLib.core.phase import PHASES
from LiverLungCADLib.imaging.measure import measure
from LiverLungCADLib.imaging.phases import Look, are_separate_passes, name_phases
from LiverLungCADLib.imaging.readers.source import Acquisition
from LiverLungCADLib.imaging.readers.volume_files import write_volume
from LiverLungCADLib.imaging.registration import find_shift
from LiverLungCADLib.inference.fuse import PhaseDetection, fuse_phases
from LiverLungCADLib.inference.segment import find_organ
from LiverLungCADLib.labels.store import read_labels
from LiverLungCADLib.synthetic.phantom import DEMO_LESIONS, make_phantom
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
        ("", 32, "arterial"),
        ("", 70, "portal"),
        ("", 180, "delayed"),
        ("", 0, None),
    ],
)
def test_tags_name_a_phase_only_when_they_are_clear(description, seconds, phase):
    assert name_phases([(Acquisition(description, (), seconds), None)]) == [phase]


def test_a_vague_word_gives_way_to_the_image():
    enhanced = Look(110, 50, 160, False)
    volumes = [(Acquisition(name), enhanced) for name in ("pre_surgery.nii", "pre-contrast")]
    assert name_phases(volumes) == ["portal", "unenhanced"]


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
    early, late = Look(110, 50, 160, False), Look(95, 30, 130, False)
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
    organs = [find_organ(volume, models.segmenter, models.device) for volume in (fixed, moving)]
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
    assert "arterial phase are not validated" in run(*command).output
    labels = read_labels(tmp_path / "labels.json")
    assert [volume.phase for volume in labels.volumes] == ["portal", "arterial"]
    found = labels.of("liver").reported()
    matches = [[f for f in found if f.cuboid.iou(one.cuboid) > 0.1] for one in DEMO_LESIONS]
    assert [len(match) for match in matches] == [1, 1, 1]
    _, (like_cyst,), (like_hcc,) = matches
    assert like_cyst.proposal.phases == ("arterial", "portal")
    words = like_hcc.measurements.in_words("liver")
    assert words == "brighter than liver in arterial, darker in portal"

    run(*command, "--phase", "1=Delayed")
    run(*command)
    assert [one.phase for one in read_labels(tmp_path / "labels.json").volumes] == [
        "portal",
        "delayed",
    ]


def test_a_phase_that_cannot_be_aligned_is_reported_and_not_used(tmp_path, phases, run):
    other = phases["arterial"]
    write_volume(
        replace(other, affine=np.diag([1.3, 0.75, 1.3, 1]) @ other.affine), tmp_path / "a.nii"
    )
    write_volume(phases["portal"], tmp_path / "pv.nii")
    output = run("detect", *tmp_path.iterdir(), "--organ", "liver", "--out", tmp_path).output
    assert "on the liver failed" in output
    assert len(read_labels(tmp_path / "labels.json").volumes) == 1


def test_fusing_keeps_neighbours_apart_and_doubts_what_only_an_unproven_phase_shows():
    left, right = (Cuboid.centred((x, 0, 0), (20, 20, 20)) for x in (0, 12))
    detections = [
        PhaseDetection(Proposal(left, 0.9, "", ("portal",)), 0),
        PhaseDetection(Proposal(right, 0.6, "", ("portal",)), 0),
        PhaseDetection(Proposal(right.moved(1), 0.8, "", ("arterial",)), 1),
        PhaseDetection(Proposal(left.moved(1), 1.0, "", ("unenhanced",)), 2, trust=0.45),
        PhaseDetection(Proposal(left.moved(90), 1.0, "", ("unenhanced",)), 2, trust=0.45),
    ]
    fused = fuse_phases(detections, 0.5)
    assert [(one.cuboid, one.score, one.phases) for one in fused] == [
        (left, 0.9, ("unenhanced", "portal")),
        (right, 0.8, ("arterial", "portal")),
        (left.moved(90), 0.45, ("unenhanced",)),
    ]


@pytest.mark.parametrize("slack_mm", [0, 5])
@pytest.mark.parametrize("lesion", DEMO_LESIONS)
def test_sizes_come_from_the_outline_and_not_from_the_box(phantom, lesion, slack_mm):
    sizes = measure(lesion.cuboid.grown(slack_mm), [("portal", phantom.volume)], phantom.mask)
    assert sizes.outlined
    assert sizes.long_axis_mm == pytest.approx(max(lesion.size[:2]), abs=3)
    assert sizes.short_axis_mm == pytest.approx(min(lesion.size[:2]), abs=3)
    assert sizes.volume_ml == pytest.approx(np.prod(lesion.size) * np.pi / 6000, rel=0.25)
    (enhancement,) = sizes.enhancement
    assert enhancement.lesion_hu == pytest.approx(lesion.hounsfield[2], abs=6)
    assert enhancement.organ_hu == pytest.approx(108, abs=3)


def test_a_box_on_plain_tissue_says_that_it_has_no_outline(phantom):
    plain = Cuboid.centred((-85, -5, 31), (14, 14, 14))
    assert not measure(plain, [(None, phantom.volume)], phantom.mask).outlined
    assert measure(plain.moved(900), [(None, phantom.volume)], phantom.mask) is None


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
