"""The command and the call, from scans to changes.csv, and what they refuse."""

import csv
import shutil
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

import LiverLungCADLib as cad
from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.edits import Editor
from LiverLungCADLib.core.identity import ScanIdentity
from LiverLungCADLib.core.labels import CaseVolume, Labels, OrganLabels
from LiverLungCADLib.core.volume import Volume
from LiverLungCADLib.followup.alignment import GRID_MM, align
from LiverLungCADLib.imaging.readers.volume_files import write_volume
from LiverLungCADLib.imaging.resample import along_patient_axes, with_spacing
from LiverLungCADLib.imaging.survey import read_ct_file, read_mask, survey
from LiverLungCADLib.synthetic.phantom import (
    DEMO_LESIONS,
    DEMO_NODULES,
    make_phantom,
    prior_phantom,
)
from LiverLungCADLib.workspace.cases import case_folders_in
from LiverLungCADLib.workspace.location import add_paths
from LiverLungCADLib.workspace.open_case import OpenCase
from LiverLungCADLib.workspace.priors import earlier_cases, find_prior, up_to_date
from LiverLungCADLib.workspace.saved_case import SavedCase
from LiverLungCADLib.workspace.store import write_labels
from made_cases import save_case
from made_ct import SHARED, dicom_images, needs_shared_data, write_dicom
from made_follow_up import edited, links, study, tagged, with_fields

SPACING = (2.5, 2.5, 5)


def drawn_case(folder, scan, located=True, phase=None, **cuboids):
    """As a reader leaves it who has installed nothing: boxes, and no outline of the organ."""
    labels = Labels((CaseVolume(ScanIdentity.of(read_ct_file(scan)), phase),), modified="2020")
    for organ, boxes in cuboids.items():
        its = OrganLabels()
        for box in boxes:
            its = Editor(organ, its, "reader").draw(box)
        labels = labels.with_organ(organ, Editor(organ, its, "reader").set_status("done"))
    return save_case(labels, folder, scan if located else None)


def boxes(lesions):
    return [lesion.cuboid for lesion in lesions]


@pytest.fixture(scope="module")
def phantoms():
    return prior_phantom(spacing=SPACING), make_phantom(spacing=SPACING)


@pytest.fixture
def visits(phantoms, tmp_path):
    """Saves the prior and the current liver as DICOM, with these tags."""

    def save(prior_tags=(), tags=()):
        then = {"StudyInstanceUID": "2.25.1", "StudyDate": "20260101", **dict(prior_tags)}
        now = {"StudyInstanceUID": "2.25.2", "StudyDate": "20260401", **dict(tags)}
        for name, phantom, its in zip("ab", phantoms, (then, now), strict=True):
            liver = phantom.volume.cropped(Cuboid((-999, -999, -120), (999, 999, 90)))
            scan = write_dicom(dicom_images(liver, **its), tmp_path / f"{name}-ct")
            drawn_case(tmp_path / name, scan, liver=boxes(phantom.lesions[:3]))
        return tmp_path / "a", tmp_path / "b"

    return save


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_command_follows_both_organs_and_leaves_the_prior_alone(phantoms, tmp_path, run):
    (prior, current), scans = phantoms, [tmp_path / "a.nii.gz", tmp_path / "b.nii.gz"]
    write_volume(prior.volume, scans[0])
    write_volume(current.volume.moved((300, 0, -900)), scans[1])
    a, b, out = (tmp_path / name for name in ("a", "b", "out"))
    drawn_case(a, scans[0], False, liver=boxes(prior.lesions[:3]), lung=boxes(prior.lesions[3:]))
    liver, lung = (
        [box.moved((300, 0, -900)) for box in boxes(its)[::-1]]
        for its in (DEMO_LESIONS, DEMO_NODULES)
    )
    drawn_case(b, scans[1], False, liver=liver, lung=lung)
    before, command = files_in(a), ["follow-up", a, b, "--out", out, "--days", 90]
    assert "--ct" in run(*command, status=2).output
    assert "--prior-ct" in run(*command, "--ct", scans[1], status=2).output
    run(*command, "--ct", scans[1], "--prior-ct", scans[0])
    rows = list(csv.DictReader((out / "changes.csv").read_text().splitlines()))
    assert [tuple(row.values())[:8] for row in rows] == [
        ("1", "matched", "liver-1", "liver-3", "27.4", "40.0", "46.0", "61"),
        ("2", "matched", "liver-2", "liver-2", "19.6", "20.0", "2.0", ""),
        ("3", "gone", "liver-3", "", "18.6", "", "", ""),
        ("4", "new", "", "liver-1", "", "27.0", "", ""),
        ("1", "matched", "lung-1", "lung-2", "9.2", "9.0", "-2.2", ""),
        ("2", "matched", "lung-2", "lung-1", "14.7", "22.0", "49.7", "57"),
    ]
    proposed = [float(rows[2][axis]) for axis in "lps"]
    np.testing.assert_allclose(proposed, (216, -22, -866), atol=4)
    assert files_in(a) == before and (out / "changes.png").is_file()


def test_dates_come_from_dicom_and_exports_follow_the_priors_later_edits(visits, tmp_path):
    a, b = visits()
    result = cad.follow_up(a, str(b), targets=[1])
    assert result.lesions["liver"][0].days == 90
    assert result.response.verdict == "progressive disease"
    assert b"2026" not in (b / "labels.json").read_bytes().split(b'"comparison"')[1][:2000]
    line = ((-105, 29, -21), (-75, 29, -21))
    write_labels(edited(cad.load_labels(a), lambda e: e.set_calliper("liver-1", line)), a)
    moved = tmp_path / "moved"
    for folder in (a, b):
        shutil.move(folder, moved / folder.name)
    cad.export(moved / "b", tmp_path / "out", "text, html, sr")
    text, page, sr = (next((tmp_path / "out").glob(f"*.{end}")) for end in ("txt", "html", "dcm"))
    for content in (text.read_bytes(), page.read_bytes(), sr.read_bytes()):
        assert b"larger, was 30 x" in content and b"RECIST 1.1, liver only: prog" in content
    assert "CT of 2026-04-01" in text.read_text() and "CT of 2026-01-01" in text.read_text()
    assert page.read_text().count("<figcaption>Prior") == 4


def test_a_target_that_is_not_found_again_has_gone_only_when_the_reader_says_so(
    visits, run, tmp_path
):
    a, b = visits()
    command = ("follow-up", a, b, "--out", tmp_path / "out", "--target", 3)
    labels = with_fields(cad.load_labels(b), "liver-3", type="cyst")
    write_labels(with_fields(labels, "liver-1", progression="equivocal"), b)
    assert "neither marked nor called gone" in " ".join(run(*command).output.split())
    assert "partial response" in " ".join(run(*command, "--gone", 3).output.split())


def test_a_prior_of_release_0_3_is_outlined_as_this_study_is(phantoms, tmp_path):
    volume, box = phantoms[1].volume, DEMO_LESIONS[0].cuboid
    write_volume(volume, first := tmp_path / "a.nii")
    write_volume(Volume(volume.voxels + 1, volume.affine), second := tmp_path / "b.nii")
    now = cad.classify(second, "liver", boxes=[box]).labels
    (finding,) = now.of("liver").findings
    sizes = replace(finding.measurements, long_axis_mm=29.0, volume_ml=9.0, short_axis=None)
    a = drawn_case(tmp_path / "a", first, liver=[box])
    write_labels(with_fields(cad.load_labels(a), "liver-1", measurements=sizes), a)
    before = files_in(a)
    (lesion,) = cad.follow_up(a, save_case(now, tmp_path / "b", second), days=90).lesions["liver"]
    assert lesion.is_measured_alike and abs(lesion.percent) < 3 and files_in(a) == before


def test_a_report_rests_on_its_own_prior_as_that_is_now(visits, tmp_path):
    a, b = visits()
    cad.follow_up(a, b)
    cad.export(b, out := tmp_path / "out", "text")
    (report,) = out.glob("*.txt")
    assert "larger, was 27 x" in report.read_text()
    line = ((-110, 29, -21), (-70, 29, -21))
    write_labels(edited(cad.load_labels(a), lambda e: e.set_calliper("liver-1", line)), a)
    cad.export(b, out, "csv")
    assert "stable, was 40 x" in report.read_text()
    line = ((-100, 29, -21), (-80, 29, -21))
    write_labels(edited(cad.load_labels(a), lambda e: e.set_calliper("liver-1", line)), a)
    cad.export(a, out, "csv")
    assert "larger, was 20 x" in report.read_text()

    def prior_lesion():
        return up_to_date(SavedCase.read(b)).labels.of("liver").comparison.prior.lesions[0]

    recorded = cad.follow_up(a, b).labels.of("liver").comparison.prior.lesions[0]
    other = a.rename(tmp_path / "another reader")
    assert find_prior(b, cad.load_labels(b).of("liver").comparison.prior, "liver").folder == other
    write_labels(edited(cad.load_labels(other), lambda e: e.set_type("liver-1", "cyst")), other)
    assert prior_lesion() == recorded


@pytest.mark.parametrize(
    ("prior_tags", "options", "cause"),
    [
        ({"PatientID": "MADE-2"}, {}, "another patient: Phantom.Made MADE-2"),
        ({"StudyDate": "20260402"}, {}, "wrong order: the prior is of 2026-04-02"),
        ({"StudyInstanceUID": "2.25.2", "StudyDate": "20260401"}, {}, "belong to one study"),
        ({}, {"days": -90}, "must be from 1"),
        ({}, {"organ": "lung"}, "do not share the lung"),
    ],
)
def test_refusals_name_the_cause_and_write_nothing(visits, tmp_path, prior_tags, options, cause):
    a, b = visits(prior_tags)
    before = files_in(tmp_path)
    with pytest.raises(cad.InputError, match=cause):
        cad.follow_up(a, b, tmp_path / "out", **options)
    assert files_in(tmp_path) == before


def test_the_same_study_twice_and_a_comparison_turned_round(visits, tmp_path):
    a, b = visits({"StudyDate": "", "PatientID": "OTHER-HOSPITAL"})
    with pytest.raises(cad.InputError, match="same study twice"):
        cad.follow_up(shutil.copytree(b, tmp_path / "copy"), b)
    assert "order is not checked" in cad.follow_up(a, b, same_patient=True).notes[0]
    with pytest.raises(cad.InputError, match="wrong order"):
        cad.follow_up(b, a, same_patient=True)


def test_two_phases_of_one_sitting_are_no_follow_up(phantoms, tmp_path):
    volumes = {
        "arterial": make_phantom(1, "arterial", SPACING).volume,
        "portal": phantoms[1].volume,
    }
    for phase, volume in volumes.items():
        write_volume(volume, scan := tmp_path / f"{phase}.nii")
        drawn_case(tmp_path / phase, scan, phase=phase, liver=boxes(DEMO_LESIONS))
    with pytest.raises(cad.InputError, match="two phases of the same study"):
        cad.follow_up(tmp_path / "arterial", tmp_path / "portal")


@pytest.mark.parametrize("shape", [(60, 80, 80), (2, 12, 12)])
def test_a_scan_that_does_not_fit_is_refused_also_when_vouched_for(phantoms, tmp_path, shape):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 900, shape), 2) - 20
    volumes = Volume(noise.astype(np.int16), phantoms[1].volume.affine), phantoms[1].volume
    for name, volume in zip("ab", volumes, strict=True):
        write_volume(volume, scan := tmp_path / f"{name}.nii")
        drawn_case(tmp_path / name, scan, liver=[Cuboid.centred(volume.bounds.centre, (9, 9, 9))])
    for pair in ([tmp_path / "a", tmp_path / "b"], [tmp_path / "b", tmp_path / "a"]):
        with pytest.raises(cad.InputError, match="seems to be of another patient"):
            cad.follow_up(*pair)
        with pytest.raises(cad.InputError, match="registration failed"):
            cad.follow_up(*pair, same_patient=True)


def test_a_patient_who_lies_turned_is_aligned(phantoms):
    scan, window = phantoms[1].volume, (-100, 400)
    turn = np.eye(4)
    turn[:3, :3] = Rotation.from_euler("z", 35, degrees=True).as_matrix()
    turned = along_patient_axes(Volume(scan.voxels, turn @ scan.affine))
    grids = (with_spacing(volume, [GRID_MM] * 3, window) for volume in (scan, turned))
    liver = phantoms[1].mask.trimmed()
    shifts = align(*grids, liver.bounds, liver).warp.unpack()
    centre = np.array(phantoms[1].lesions[0].centre)
    i, j, k = np.rint(shifts[0].to_index(centre)).astype(int)
    place = shifts[0].to_patient((i, j, k))
    found = place + np.array([along.voxels[k, j, i] for along in shifts])
    assert found == pytest.approx(turn[:3, :3] @ place, abs=3)


def test_the_workspace_offers_the_patients_earlier_cases(tmp_path):
    here = tagged("Doe^J 1", "20260301")
    sources = {
        "here": here,
        "older": tagged("Doe^J 1", "20250101"),
        "old": tagged("DOE^J 1", "20260101"),
        "undated": tagged("Doe^J 1", "00000000"),
        "later": tagged("Doe^J 1", "20260302"),
        "other": tagged("Doe^J 2", "20260101"),
        "nameless": tagged(""),
    }
    for name, source in sources.items():
        add_paths([Path("scan")], save_case(study("a"), tmp_path / name), source)

    def offered(name, source=None):
        return [folder.name for folder, _ in earlier_cases(tmp_path, tmp_path / name, source)]

    assert offered("here") == ["old", "older", "undated"]
    assert offered("not saved yet", here) == ["here", "old", "older", "undated"]
    assert offered("nameless") == []


def test_no_file_of_a_case_holds_the_name_or_the_id_from_the_tags(visits, tmp_path, run):
    visits()
    scans, workspace = tmp_path / "scans", tmp_path / "workspace"
    shutil.copytree(tmp_path / "a-ct", scans / "first")
    run("batch", scans, "--organ", "liver", "--out", workspace)
    run("detect", tmp_path / "b-ct", "--organ", "liver", "--out", workspace / "second")
    (first,) = (folder for folder in case_folders_in(workspace) if folder.name != "second")
    case = OpenCase(workspace / "second", cad.load_labels(workspace / "second"))
    with survey([tmp_path / "b-ct"]) as found:
        case.locate([tmp_path / "b-ct"], found.sources[0])
    case.edit("liver", edited(case.labels, lambda e: e.draw(DEMO_LESIONS[0].cuboid)).of("liver"))
    assert [folder for folder, _ in earlier_cases(workspace, case.folder)] == [first]
    run("follow-up", first, case.folder, "--out", workspace / "changes")
    run("export", case.folder, "--format", "html,text,csv", "--out", workspace / "exports")
    for path, content in files_in(workspace).items():
        assert b"Phantom^Made" not in content and b"MADE-1" not in content, path


@needs_shared_data
def test_real_masses_are_matched_and_another_patient_is_refused(tmp_path):
    masses = {
        "hcc_009_a_portal": Cuboid((-87, -134, -410), (80, 8, -270)),
        "hcc_009_b_portal": Cuboid((-93, -118, -407), (68, 20, -268)),
        "hcc_002_portal": Cuboid((-160, -14, -196), (-60, 68, -98)),
    }
    first, second, other = (
        drawn_case(tmp_path / name, SHARED / "liver-more" / f"{name}.nii.gz", liver=[mass])
        for name, mass in masses.items()
    )
    (mass,) = cad.follow_up(first, second, days=33).lesions["liver"]
    assert mass.change == "matched" and abs(mass.percent) < 5
    with pytest.raises(cad.InputError, match="another patient"):
        cad.follow_up(other, second, days=33)


@needs_shared_data
def test_real_lesions_keep_their_numbers_through_five_studies(tmp_path):
    names = [f"liver_{number}.nii.gz" for number in range(6, 11)]
    for name in names:
        mask = read_mask(SHARED / "liver-lits" / "labelsTr" / name)
        regions = ndimage.find_objects(ndimage.label(mask.voxels == 2)[0])
        scan = SHARED / "liver-lits" / "imagesTr" / name
        drawn_case(tmp_path / name, scan, liver=[mask.cuboid_of(region) for region in regions])
    for prior, name in pairwise(names):
        labels = cad.follow_up(tmp_path / prior, tmp_path / name).labels
    # Model-labelled from the pictures. Three masks join lesions 1 and 2, and one leaves 6 out.
    assert {name: (change, now) for name, (change, _, now) in links(labels).items()} == {
        "1+2": ("matched", [1]),
        "3": ("matched", [2]),
        "4": ("matched", [3]),
        "5": ("matched", [4]),
        "6": ("matched", [5]),
        "7": ("matched", [6]),
    }
