"""The shipped models and the `detect` command, on the phantom."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import LiverLungCADLib as cad
from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.edits import Editor
from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.imaging.readers.volume_files import write_volume
from LiverLungCADLib.importers.markups import read_markup_boxes
from LiverLungCADLib.importers.tables import read_csv_boxes
from LiverLungCADLib.inference.model_set import ModelSet
from LiverLungCADLib.inference.segment import find_organ
from LiverLungCADLib.models.device import choose_device
from LiverLungCADLib.registry.store import SHIPPED
from LiverLungCADLib.reporting.summary import FindingSummary
from LiverLungCADLib.synthetic.phantom import DEMO_NODULES
from LiverLungCADLib.workspace.store import read_labels, write_labels
from made_ct import SHARED, dicom_images, needs_shared_data, render, reordered, write_dicom
from made_files import contents_of

RESULTS = ["findings.csv", "findings.mrk.json", "labels.json", "outlines", "overview.png"]


@pytest.fixture(scope="module")
def demo(tmp_path_factory, run):
    folder = tmp_path_factory.mktemp("demo")
    assert "Ran on the" in run("demo", "--out", folder).output
    return folder


@pytest.fixture(scope="module")
def portal_alone(demo):
    return cad.detect(demo / "phantom.nii.gz", organ="liver").findings


@pytest.fixture
def detect(run, tmp_path):
    def command(scan, *options, status=0):
        if hasattr(scan, "voxels"):
            write_volume(scan, scan := tmp_path / "scan.nii")
        arguments = ("detect", scan, "--organ", "liver", "--out", tmp_path / "out", *options)
        return run(*arguments, status=status).output

    return command


def reported(folder, organ="liver"):
    return read_labels(folder / "labels.json").of(organ).reported()


def test_the_demo_finds_its_lesions_first_and_at_most_two_false_findings(demo, phantom):
    """No detector has learned from the phantom, whose gallbladder is one of the two."""
    found = [finding.cuboid for finding in reported(demo)]
    assert len(found) <= len(phantom.lesions) + 2
    best = found[: len(phantom.lesions)]
    assert all(max(map(lesion.cuboid.iou, best)) > 0.5 for lesion in phantom.lesions)


def test_the_demo_covers_the_lung_and_the_types(demo):
    for nodule, finding in zip(
        DEMO_NODULES, sorted(reported(demo, "lung")[:2], key=lambda f: f.cuboid.low), strict=True
    ):
        assert finding.cuboid.iou(nodule.cuboid) > 0.5 and finding.malignancy is not None
    assert "cyst (simulated)" in {
        FindingSummary.of(finding, "liver").type for finding in reported(demo)
    }


def test_the_four_files_agree(demo):
    found = [finding.cuboid for organ in ("lung", "liver") for finding in reported(demo, organ)]
    assert [box.cuboid for box in read_csv_boxes(demo / "findings.csv", [], [], [])] == found
    assert [box.cuboid for box in read_markup_boxes(demo / "findings.mrk.json")] == found
    picture = np.array(Image.open(demo / "overview.png"))
    assert (picture == (255, 204, 26)).all(axis=-1).sum() > 9 * 200


@pytest.mark.parametrize(
    ("order", "flips", "origin", "as_dicom"),
    [
        ((2, 0, 1), (True, False, True), (0, 0, 0), False),
        ((0, 1, 2), (True, True, False), (31.3, -207.7, -1412.9), False),
        ((0, 2, 1), (False, True, False), (0, 0, 0), True),
    ],
)
def test_storage_does_not_move_a_cuboid(
    portal_alone, phantom, detect, tmp_path, order, flips, origin, as_dicom
):
    scan = reordered(phantom.volume, order, flips).moved(origin)
    detect(write_dicom(dicom_images(scan), tmp_path / "dicom") if as_dicom else scan)
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == RESULTS
    for found, expected in zip(reported(tmp_path / "out"), portal_alone, strict=True):
        np.testing.assert_allclose(
            found.cuboid.corners, expected.cuboid.corners + origin, atol=0.01
        )
        assert found.score == pytest.approx(expected.score, abs=0.005)
    assert b"MADE-1" not in (tmp_path / "out" / "labels.json").read_bytes()


def test_corrections_and_edited_files_are_kept(demo, detect, tmp_path):
    out = shutil.copytree(demo, tmp_path / "out")
    labels = read_labels(out / "labels.json")
    editor = Editor("liver", labels.of("liver"), "reader")
    editor = replace(editor, labels=editor.reject(["liver-1"]))
    corrected = editor.reshape("liver-2", editor.labels.finding("liver-2").cuboid.grown(3))
    write_labels(labels.with_organ("liver", corrected), out)
    (out / "findings.csv").write_text("my own remarks")
    detect(demo / "phantom.nii.gz", *demo.glob("phantom-*.nii.gz"))
    after = read_labels(out / "labels.json").of("liver")
    for new, old in zip(after.findings[:2], corrected.findings, strict=False):
        by_models = ("measurements", "predictions", "outline")
        assert replace(new, **{name: getattr(old, name) for name in by_models}) == old
        assert new.measurements and new.outline
    assert {finding.id for finding in after.reported()} == {f.id for f in corrected.reported()}
    assert [path.read_text() for path in out.glob("*-edited-*")] == ["my own remarks"]


def test_a_folder_with_another_scans_labels_is_refused_untouched(demo, phantom, detect, tmp_path):
    out = shutil.copytree(demo, tmp_path / "out")
    before = contents_of(out)
    assert "another scan" in detect(phantom.volume.moved(20), status=2)
    assert contents_of(out) == before


@pytest.mark.parametrize("heights", [(90, 240), (-170, -115), None])
def test_a_scan_without_a_liver_is_refused(phantom, detect, tmp_path, heights):
    part = heights and Cuboid((-200, -200, heights[0]), (200, 200, heights[1]))
    assert "No liver was found" in detect(
        phantom.volume.cropped(part) if part else render(), status=2
    )
    assert not (tmp_path / "out").exists()


@needs_shared_data
def test_a_real_head_is_refused(detect):
    assert "No liver was found" in detect(SHARED / "formats" / "philips-tilt", status=2)


def test_a_partly_covered_liver_is_reported(demo, phantom, detect, tmp_path):
    output = detect(phantom.volume.cropped(Cuboid((-200, -200, -5), (200, 200, 240))))
    assert "only partly covered" in output and "its lower part" in output
    assert b"partly covered" in (tmp_path / "out" / "labels.json").read_bytes()
    assert b"partly covered" not in (demo / "labels.json").read_bytes()


def test_no_findings_never_reads_as_normal(demo, detect):
    assert "does not mean that the scan is normal" in detect(
        demo / "phantom.nii.gz", "--min-score", 1
    )


@pytest.mark.parametrize(
    ("file", "damage", "cause"),
    [
        ("weights.safetensors", lambda content: content[:-9], "damaged"),
        ("weights.safetensors", None, "Cannot read"),
        ("card.json", lambda content: content[:-9], "Cannot read"),
        (
            "card.json",
            lambda content: content.replace(b'"channels": 64', b'"channels": 8'),
            "not fit",
        ),
        ("card.json", None, "not a model"),
        ("graph-int8.onnx", lambda content: content[:-9], "damaged"),
    ],
)
def test_a_broken_model_gets_one_message_and_leaves_no_files(
    demo, detect, tmp_path, file, damage, cause
):
    path = shutil.copytree(SHIPPED / "liver-detector", tmp_path / "model") / file
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    output = detect(demo / "phantom.nii.gz", "--model", path.parent, status=2)
    assert cause in output and output.count("Error:") == 1
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("absent.nii", "does not exist"),
        ("empty", "no files"),
        ("[red]text", "not DICOM"),
        ("a.zip", "damaged"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_no_files(detect, tmp_path, name, cause):
    (tmp_path / "empty").mkdir()
    for text_file in ("[red]text", "a.zip"):
        (tmp_path / text_file).write_text("Dear colleague")
    output = detect(tmp_path / name, status=2)
    assert name in output and cause in output and output.count("Error:") == 1
    assert not (tmp_path / "out").exists()


def test_a_model_set_may_hold_a_detector_for_each_phase(tmp_path):
    for phase in ("arterial", "portal"):
        card = shutil.copytree(SHIPPED / "liver-detector", tmp_path / phase) / "card.json"
        card.write_text(
            json.dumps({**json.loads(card.read_text()), "name": phase, "phases": [phase]})
        )
    models = ModelSet.load("liver", choose_device("cpu"), [tmp_path])
    names = [
        models.detectors_for(phase)[0].card.name
        for phase in ("arterial", "portal", "delayed", None)
    ]
    assert names == ["arterial", "portal", "portal", "portal"]
    shutil.copytree(tmp_path / "portal", tmp_path / "second")
    with pytest.raises(InputError, match="one detector for each phase"):
        ModelSet.load("liver", models.device, [tmp_path])


def test_help_imports_no_numerical_library():
    code = "import sys, LiverLungCADLib.cli.main; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=SHIPPED.parents[2]).returncode == 0


def test_the_segmenters_threshold_decides_its_outline(phantom, models):
    def organ_ml(threshold):
        card = replace(models.segmenter.card, threshold=threshold)
        mask = find_organ(phantom.volume, replace(models.segmenter, card=card))
        return mask.voxels.sum() * mask.voxel_ml

    assert organ_ml(0.1) > organ_ml(0.5) > organ_ml(0.9)
