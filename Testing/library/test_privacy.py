"""What must not leave a workspace, or reach it through a model."""

import shutil
import tempfile
from dataclasses import replace

import onnx
import pytest

from LiverLungCADLib.api.reading import read_ct, surveyed
from LiverLungCADLib.api.saved import export
from LiverLungCADLib.core.edits import Editor
from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.imaging.resample import as_itk_image
from LiverLungCADLib.models.in_onnx import OnnxRuntime
from LiverLungCADLib.registry.card import read_card
from LiverLungCADLib.registry.store import GRAPH_FILE, SHIPPED, graph_hash
from LiverLungCADLib.workspace.location import add_paths, read_location
from LiverLungCADLib.workspace.priors import remember_prior
from LiverLungCADLib.workspace.saved_case import SavedCase
from LiverLungCADLib.workspace.store import conflict_copies, labels_in, write_labels
from made_cases import reviewed, save_case
from made_ct import dicom_images, render, write_dicom
from made_follow_up import tagged


@pytest.fixture
def case(tmp_path):
    scan = write_dicom(dicom_images(render()), tmp_path / "Phantom Made")
    return save_case(reviewed(scan), tmp_path / "workspace" / "Phantom 2024", scan, "Phantom-7")


def naming_files(folder):
    files = filter(lambda path: path.is_file(), folder.rglob("*"))
    return [f for f in files if b"Phantom" in f.read_bytes() + bytes(f.relative_to(folder))]


def test_labels_to_pass_on_name_nobody_and_open_whole(tmp_path, case):
    remember_prior(case, SavedCase.read(case))
    export(case.parent, out := tmp_path / "out", "labels")
    (copy,) = out.glob("scan-*")
    assert naming_files(case) and not naming_files(out)
    labels = labels_in(copy)
    assert labels.organs == labels_in(case).organs
    theirs = Editor("liver", labels.of("liver"), "colleague").reject(["liver-1"])
    write_labels(labels.with_organ("liver", theirs), copy)
    export(case.parent, out, "labels")
    assert len(conflict_copies(copy)) == 1


def test_an_export_without_names_leaves_no_named_report(tmp_path, case):
    (case / "location.json").write_text(
        (case / "location.json").read_text().replace("Phantom-7", "O'Key <7>")
    )
    export(case, out := tmp_path / "out", ["html", "text"], name_patient=True)
    write_labels(labels_in(case), case)
    export(case, out, "csv", name_patient=True)
    assert len([file for file in naming_files(out) if file.suffix != ".csv"]) == 4
    for _ in range(2):
        export(case, out, "text")
        assert [file.name for file in naming_files(out)] == ["cohort.csv"]  # By its folder's name.
        assert len([*out.glob("scan-*")]) == 2 and len([*(case / "named-reports").iterdir()]) == 4


@pytest.mark.parametrize("lose", [lambda salt: salt.unlink(), lambda salt: salt.write_bytes(b"")])
def test_a_lost_salt_is_not_made_anew(tmp_path, lose):
    add_paths([tmp_path / "a.nii"], tmp_path / "a", tagged("Doe 1"))
    lose(tmp_path / ".patient-salt")
    with pytest.raises(InputError, match="second pseudonym"):
        add_paths([tmp_path / "b.nii"], tmp_path / "b", tagged("Doe 1"))
    assert read_location(tmp_path / "b").paths == (str(tmp_path / "b.nii"),)


def test_an_image_in_memory_is_never_written(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (image := as_itk_image(scan := render())).SetMetaData("0010|0010", "Doe^Jane")
    with surveyed(image, None):
        assert not any(tmp_path.iterdir())
    assert (read_ct(image).voxels == scan.voxels).all()


@pytest.mark.parametrize("location", ["other.bin", "../other.bin"])
@pytest.mark.parametrize("as_constant", [False, True])
def test_a_graph_takes_data_from_its_weights_alone(tmp_path, location, as_constant):
    folder = shutil.copytree(SHIPPED / "liver-finder", tmp_path / "model")
    shutil.copy(folder / "weights.safetensors", folder / location)
    model = onnx.load(folder / GRAPH_FILE, load_external_data=False)
    tensor = model.graph.initializer[0]
    next(entry for entry in tensor.external_data if entry.key == "location").value = location
    if as_constant:
        model.graph.node.insert(
            0, onnx.helper.make_node("Constant", [], [tensor.name], value=tensor)
        )
        del model.graph.initializer[0]
    (folder / GRAPH_FILE).write_bytes(graph := model.SerializeToString())
    card = replace(card := read_card(folder), graph_sha256=graph_hash(graph, card))
    with pytest.raises(InputError, match="a file other than weights"):
        OnnxRuntime(folder, card, True)
