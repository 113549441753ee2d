"""The functions at the top of the package, and the examples of their page."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

import LiverLungCADLib as cad
from LiverLungCADLib.core.edits import Editor
from LiverLungCADLib.core.errors import explain
from LiverLungCADLib.core.identity import ScanIdentity
from LiverLungCADLib.core.volume import Volume, grid_affine
from LiverLungCADLib.imaging.readers.volume_files import write_volume
from LiverLungCADLib.inference.model_set import ModelSet
from LiverLungCADLib.synthetic.phantom import DEMO_LESIONS, make_phantom
from LiverLungCADLib.workspace.store import write_labels
from made_ct import render, reordered

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def scan(data):
    return data / "imagesTr" / "s0.nii.gz"


@pytest.fixture(scope="module")
def result(scan, models):
    return cad.detect(str(scan), " Liver", models=models)


@pytest.fixture
def file(tmp_path):
    write_volume(render(body=60), tmp_path / "scan.nii.gz")
    return tmp_path / "scan.nii.gz"


@pytest.mark.slow
def test_the_examples_of_the_manual_run(tmp_path, monkeypatch, data):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(data, "my-data")
    Path("liverlungcad-demo").mkdir()
    for phase, name in (("portal", "phantom"), ("arterial", "phantom-arterial")):
        volume = make_phantom(phase=phase, spacing=(2, 2, 4)).volume
        write_volume(volume, Path(f"liverlungcad-demo/{name}.nii.gz"))
    names = {}
    for example in re.findall(
        r"(?s)```python\n(.*?)```", (ROOT / "docs/api.md").read_text("utf-8")
    ):
        exec(example, names)
    assert any(names["marked"].cuboid.iou(lesion.cuboid) > 0.1 for lesion in DEMO_LESIONS)
    assert [volume.phase for volume in names["both"].labels.volumes] == ["portal", "arterial"]
    assert names["liver"].reported() == names["result"].findings
    assert "NOT FINISHED" in Path("report.html").read_text("utf-8")
    assert names["scores"].detectors["runs"][0]["scans"] == 2


def test_importing_the_package_loads_no_library_and_every_name_is_documented():
    code = "import sys, LiverLungCADLib; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0
    for name in cad.__all__:
        assert name in dir(cad) and not getattr(cad, name).__doc__.startswith(f"{name}(")


def test_a_call_finds_what_the_command_finds(result, scan, run, tmp_path):
    run("detect", scan, "--organ", "liver", "--out", tmp_path / "command", "--device", "cpu")
    result.save(str(tmp_path / "call"))
    by_command, by_call = (cad.load_labels(tmp_path / name) for name in ("command", "call"))
    assert by_command.of("liver").findings == by_call.of("liver").findings
    assert any(finding.cuboid.iou(DEMO_LESIONS[0].cuboid) > 0.3 for finding in result.findings)


def test_an_image_in_memory_gives_the_findings_of_its_file(result, scan, models):
    assert cad.detect(sitk.ReadImage(scan), "liver", models=models).findings == result.findings


@pytest.mark.parametrize("load", [sitk.ReadImage, nibabel.load, cad.read_ct, lambda path: [path]])
def test_every_form_of_a_scan_is_read_alike(tmp_path, load):
    write_volume(reordered(render(body=60), (2, 0, 1), (1, 0, 0)), path := tmp_path / "scan.nii.gz")
    expected, found = cad.read_ct(path), cad.read_ct(load(path))
    assert ScanIdentity.of(found).matches(ScanIdentity.of(expected))
    assert np.allclose(found.affine, expected.affine, atol=1e-4)


def test_reading_leaves_the_callers_voxels_alone():
    volume = render(body=60)
    volume.voxels[0] = -3000
    assert cad.read_ct(volume).voxels.min() == -1024 and volume.voxels.min() == -3000


def test_left_and_right_are_not_guessed_and_no_error_names_an_option(file):
    image = nibabel.Nifti1Image(np.asanyarray(nibabel.load(file).dataobj), None)
    image.header.set_zooms((2, 3, 4))
    with pytest.raises(cad.InputError, match="image 1 has no orientation") as refusal:
        cad.read_ct(image)
    assert "--" not in str(refusal.value)
    assert np.allclose(np.diag(cad.read_ct(image, orientation="RAS").affine), (-2, -3, 4, 1))


def test_bad_input_is_named(file, models, result, tmp_path):
    result.save(tmp_path / "saved")
    far = cad.Cuboid.centred((900, 0, 0), (9, 9, 9))
    refused = {
        "Unknown organ 'kidney'": lambda: cad.detect(file, "kidney"),
        "Unknown organ 'Kidney'": lambda: ModelSet.load("Kidney", models.device),
        "of type ndarray": lambda: cad.detect(np.zeros((9, 9, 9)), "liver"),
        "No CT": lambda: cad.detect([], "liver"),
        "is not a volume": lambda: cad.read_ct(sitk.Image(9, 9, sitk.sitkInt16)),
        "Unknown phase": lambda: cad.detect(file, "liver", phases="soon"),
        "from 1 to 1": lambda: cad.detect(file, "liver", phases={2: "portal"}),
        "for the liver, not the lung": lambda: cad.detect(file, "lung", models=models),
        "outside the scan": lambda: cad.classify(file, "liver", far, models=models),
        "another scan": lambda: cad.detect(
            make_phantom(7, spacing=(4, 4, 5)).volume, "liver", models=models, known=result.labels
        ),
        "where its scan": lambda: cad.export(tmp_path / "saved", tmp_path / "out", "sr"),
    }
    for cause, call in refused.items():
        with pytest.raises(cad.InputError, match=cause) as refusal:
            call()
        assert " --" not in str(refusal.value)


def test_classifying_refuses_the_known_labels_of_another_scan(result, models):
    box = cad.Cuboid.centred(render().bounds.centre, [10] * 3)
    with pytest.raises(cad.InputError, match="another scan"):
        cad.classify(render(), "liver", box, models=models, known=result.labels)


@pytest.mark.parametrize(
    ("module", "target"),
    [("onnxruntime", "."), ("torch.nn", ".[gpu]"), ("sklearn", ".[train]"), ("dask", ".[cluster]")],
)
def test_a_missing_package_is_answered_with_the_install_that_brings_it(module, target):
    assert explain(ModuleNotFoundError(name=module)).endswith(f'pip install "{target}"')


def test_classify_returns_the_sizes_that_it_saves(tmp_path, phantom, models):
    box = cad.Cuboid.centred(phantom.lesions[0].cuboid.centre, (30, 30, 30))
    labels = cad.classify(phantom.volume, "liver", box, models=models).save(tmp_path).labels
    cube = Volume(np.ones((4, 4, 4), np.uint8), grid_affine((2, 2, 2), box.centre))
    liver = Editor("liver", labels.of("liver"), "me").set_outline("liver-1", cube)
    write_labels(labels.with_organ("liver", liver), tmp_path)
    result = cad.classify(
        phantom.volume, "liver", tmp_path / "findings.csv", models=models, known=tmp_path
    )
    assert [finding.volume_ml for finding in result.findings] == [0.512]
    assert result.save(tmp_path).labels.of("liver").reported() == result.findings


def test_a_runtime_that_windows_cannot_load_is_answered_with_what_it_lacks(
    run, monkeypatch, tmp_path
):
    def load(*arguments, **options):
        raise ImportError("DLL load failed while importing onnxruntime_pybind11_state")

    monkeypatch.setattr(ModelSet, "load", load)
    write_volume(render(), scan := tmp_path / "scan.nrrd")
    assert (
        "Visual C++" in run("detect", scan, "--organ", "liver", "--out", tmp_path, status=2).output
    )
