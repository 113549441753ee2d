"""Volumes become one case only if they show one body at one sitting."""

from dataclasses import replace

import numpy as np
import pytest

from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.core.identity import ScanIdentity
from LiverLungCADLib.core.labels import CaseVolume, Labels
from LiverLungCADLib.imaging import same_session
from LiverLungCADLib.imaging.readers.volume_files import write_volume
from LiverLungCADLib.imaging.survey import read_ct_file, survey
from LiverLungCADLib.inference.case import assemble_case
from LiverLungCADLib.inference.model_set import ModelSet
from LiverLungCADLib.synthetic.phantom import make_phantom
from LiverLungCADLib.workspace.store import write_labels
from made_ct import SHARED, dicom_images, needs_shared_data, write_dicom

LITS, MORE = SHARED / "liver-lits" / "imagesTr", SHARED / "liver-more"


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    """Two phases of one phantom, of which one has lost its position, and another phantom."""
    folder = tmp_path_factory.mktemp("scans")
    made = {
        "portal": (0, "portal", 0),
        "arterial": (0, "arterial", 90),
        "other": (2, "portal", 0),
    }
    for name, (seed, phase, shift) in made.items():
        volume = make_phantom(seed, phase, (2.5, 2.5, 4)).volume
        write_volume(volume.moved((shift,) * 3), folder / f"{name}.nii")
    return {name: folder / f"{name}.nii" for name in made}


@pytest.fixture(scope="module")
def lung_models(models):
    return ModelSet.load("lung", models.device)


def assembled(paths, models, known=None, stated=()):
    with survey(paths) as found:
        phases = dict(zip(found.sources, stated, strict=False))
        return assemble_case(found.choose(), models, phases, known)


@pytest.mark.parametrize("organ", ["liver", "lung"])
def test_another_body_is_refused_and_nothing_is_written(tmp_path, scans, run, organ):
    command = ["detect", scans["portal"], scans["other"], "--organ", organ, "--out", tmp_path]
    output = run(*command, status=2).output
    assert "portal.nii" in output and "other.nii" in output and "a case of its own" in output
    assert not list(tmp_path.iterdir())


def test_one_body_needs_a_search_only_if_it_has_moved(scans, models, monkeypatch):
    own, moved = (assembled([scans[n]], models).reference.spine for n in ("portal", "arterial"))
    noise = np.random.default_rng(0).normal(100, 100, own.grid.voxels.shape)
    assert same_session.are_one_body(own, moved)
    assert not same_session.are_one_body(own, replace(own, grid=replace(own.grid, voxels=noise)))
    back = [-90] * 3
    in_place = replace(moved, grid=moved.grid.moved(back), region=moved.region.moved(back))
    monkeypatch.setattr(same_session, "best_match", None)
    assert same_session.are_one_body(own, in_place)


def test_one_sitting_is_known_without_its_positions(scans, models, lung_models):
    paths = [scans["portal"], scans["arterial"]]
    _, arterial = assembled(paths, models).scans
    np.testing.assert_allclose(arterial.record.shift_mm, [-90] * 3, atol=2)
    assert len(assembled(paths, lung_models).scans) == 1


def test_a_volume_that_joined_the_labels_unchecked_does_not_open_them(tmp_path, scans, run):
    merged = (
        CaseVolume(ScanIdentity.of(read_ct_file(scans[name]))) for name in ("portal", "other")
    )
    write_labels(Labels(tuple(merged)), tmp_path)
    before = (tmp_path / "labels.json").read_bytes()
    output = run("detect", scans["other"], "--organ", "liver", "--out", tmp_path, status=2).output
    assert "made on another volume" in output
    assert (tmp_path / "labels.json").read_bytes() == before


def test_a_checked_volume_opens_the_labels_alone(scans, models):
    case = assembled([scans["portal"], scans["arterial"]], models)
    known = Labels(tuple(scan.record for scan in case.scans))
    assert len(assembled([scans["arterial"]], models, known).scans) == 1
    unchecked = Labels(tuple(replace(volume, same_sitting=False) for volume in known.volumes))
    with pytest.raises(InputError, match="both volumes together"):
        assembled([scans["arterial"]], models, unchecked)


def test_lungs_scanned_in_two_parts_are_searched_whole(tmp_path, phantom, lung_models):
    for number, (low, high) in enumerate([(0, 135), (120, 240)]):
        part = phantom.volume.cropped(Cuboid((-180, -140, low), (180, 150, high)))
        write_dicom(dicom_images(part, SeriesNumber=number), tmp_path / str(number))
    case = assembled([tmp_path], lung_models)
    assert len(case.scans) == 2 and not case.notes
    assert np.abs([scan.record.shift_mm for scan in case.scans]).max() < 2


@needs_shared_data
@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        (LITS / "liver_32", LITS / "liver_33", "different patients"),
        (LITS / "liver_7", LITS / "liver_8", "dates"),
        (LITS / "liver_6", LITS / "liver_9", "dates"),
        (MORE / "hcc_009_a_arterial", MORE / "hcc_009_b_portal", "dates"),
        (MORE / "hcc_009_a_unenhanced", MORE / "hcc_009_b_portal", "dates"),
    ],
)
def test_real_scans_of_other_patients_or_dates(models, first, second, cause):
    with pytest.raises(InputError, match=cause):
        assembled([path.with_suffix(".nii.gz") for path in (first, second)], models)


@needs_shared_data
def test_stated_phases_excuse_another_posture_but_not_another_body(models):
    stated = ("portal", "delayed")
    case = assembled([LITS / f"liver_{n}.nii.gz" for n in (6, 9)], models, stated=stated)
    assert "Check the dates" in case.notes[0]
    with pytest.raises(InputError, match="different patients"):
        assembled([LITS / f"liver_{n}.nii.gz" for n in (32, 33)], models, stated=stated)


@needs_shared_data
@pytest.mark.parametrize(("study", "count"), [("hcc_002", 2), ("hcc_009_a", 3), ("hcc_009_b", 3)])
def test_real_studies_keep_all_their_phases(models, study, count):
    case = assembled(sorted(MORE.glob(f"{study}_*.nii.gz")), models)
    phases = [scan.record.phase for scan in case.scans]
    assert phases == ["portal", "arterial", "unenhanced"][:count]
