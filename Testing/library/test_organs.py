"""An organ is one folder: a toy one is trained, searched, reviewed and exported."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from LiverLungCADLib import organs
from LiverLungCADLib.core.edits import Editor
from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.datasets.scans import DataSet
from LiverLungCADLib.imaging.survey import survey
from LiverLungCADLib.inference.case import assemble_case
from LiverLungCADLib.inference.model_set import ModelSet
from LiverLungCADLib.inference.pipeline import detect
from LiverLungCADLib.labels.export.formats import export_case
from LiverLungCADLib.models.device import choose_device
from LiverLungCADLib.organs import organ_named
from LiverLungCADLib.synthetic.phantom import DEMO_LESIONS
from LiverLungCADLib.training.fit import Machine
from LiverLungCADLib.training.recipe_files import read_recipe
from LiverLungCADLib.training.train import TrainingConfig, train
from LiverLungCADLib.training.training_set import TrainingSet
from LiverLungCADLib.workspace.open_case import OpenCase
from LiverLungCADLib.workspace.store import read_labels

ROOT = Path(__file__).parents[2]
TOY = """
from dataclasses import replace

from LiverLungCADLib.imaging.masks import crop_to_mask
from LiverLungCADLib.organs.organ import Organ


def soft_tissue(volume):
    mask = replace(volume, voxels=(volume.voxels > 70).astype("uint8"))
    return crop_to_mask(mask, mask, (0, 0, 0))


ORGAN = Organ(
    name="spleen",
    words="spleen|splenic",
    snomed_code="78961009",
    window_hu=(-160, 240),
    lesion_types=("infarct", "cyst"),
    classes=("infarct", "cyst"),
    segment=soft_tissue,
    side_of=lambda point, mask, scan: "left",
)
"""
RECIPE = """
organ = "spleen"
threshold = 0.0
architecture = { kind = "lesion_unet", channels = 2 }
input = { window_hu = [-160, 240], pixel_mm = 5, slice_mm = 5 }
sampling = { patch = [16, 32, 32], on_lesion = 1.0, painted = 0.5 }
augmentation = { contrast = 1.0, noise = 1.0, enhancement = 1.0 }

[optimisation]
optimiser = "adam"
learning_rate = 0.01
schedule = "cosine"
epochs = 1
batch_size = 2
patches_per_epoch = 4
"""


@pytest.fixture
def spleen(tmp_path, monkeypatch):
    (folder := tmp_path / "organs" / "spleen").mkdir(parents=True)
    (folder / "__init__.py").write_text(TOY)
    monkeypatch.setattr(organs, "__path__", [*organs.__path__, str(folder.parent)])
    yield
    sys.modules.pop("LiverLungCADLib.organs.spleen", None)


def test_a_third_organ_is_one_new_folder(spleen, data, tmp_path):
    data = shutil.copytree(data, tmp_path / "data")
    listing = json.loads((data / "dataset.json").read_bytes())
    listing["labels"] = {"0": "background", "1": "spleen", "2": "lesion"}
    (data / "dataset.json").write_text(json.dumps(listing))
    (recipe := tmp_path / "spleen-detector.toml").write_text(RECIPE)
    device, scan = choose_device("cpu"), data / "imagesTr" / "s0.nii.gz"
    folders = train(TrainingConfig(str(recipe), data), tmp_path / "model", Machine(device))
    models = ModelSet.load("spleen", device, folders)
    with survey([scan]) as found:
        case = assemble_case(found.choose(), models)
    results = detect(case, models)
    assert [model.name for model in results.of("spleen").detection.models] == ["spleen-detector"]

    work = OpenCase(tmp_path / "case", results)
    work.scans = list(case.scans)
    work.edit(
        "spleen", Editor("spleen", work.labels.of("spleen"), "me").draw(DEMO_LESIONS[0].cuboid)
    )
    (drawn,) = read_labels(work.folder / "labels.json").of("spleen").confirmed()
    assert drawn.id.startswith("spleen-") and drawn.measurements.side == "left"
    assert drawn.long_axis_mm == pytest.approx(max(DEMO_LESIONS[0].size[:2]), abs=5)
    export_case(work.folder, "html", tmp_path / "report.html", ct=[scan])
    assert "The review of the spleen" in (tmp_path / "report.html").read_text()


def test_a_third_organs_segmenter_is_not_taught_the_phantoms_liver(spleen, tmp_path):
    (tmp_path / "organs/spleen/__init__.py").write_text(TOY.replace("segment=soft_tissue,", ""))
    for organ, phantoms in (("spleen", 0), ("liver", 1)):
        recipe = read_recipe("liver-finder", [f"organ={organ}", "sampling.phantoms=1"])
        assert len(TrainingSet.prepare(recipe, DataSet("", ()), (), tmp_path).phantoms) == phantoms


def test_names_work_in_any_case_and_an_unknown_one_is_refused():
    assert organ_named(" Liver ") is organ_named("liver")
    with pytest.raises(InputError, match="Unknown organ 'kidney': choose from liver, lung"):
        organ_named("kidney")


def test_labels_of_an_unknown_organ_are_refused(tmp_path):
    document = json.loads((Path(__file__).parent / "stored" / "labels-2.json").read_bytes())
    document["organs"]["kidney"] = {}
    (tmp_path / "labels.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match="unknown organ 'kidney'"):
        read_labels(tmp_path / "labels.json")
