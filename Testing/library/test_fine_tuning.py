"""From corrections to a new default model. A few steps test the machinery, not accuracy."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch
from test_classifier_training import BRIEF, options, pictures

from LiverLungCADLib.cli import demo
from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.datasets.layouts import read_data_set
from LiverLungCADLib.evaluation.compare import changes
from LiverLungCADLib.evaluation.evaluator import Evaluator
from LiverLungCADLib.models.device import choose_device
from LiverLungCADLib.models.folder import load_classifier, load_model
from LiverLungCADLib.registry.activation import activate, select_models
from LiverLungCADLib.registry.card import CARD_VERSION, read_card
from LiverLungCADLib.registry.comparison import Comparison
from LiverLungCADLib.registry.store import SHIPPED
from LiverLungCADLib.training.recipe_files import read_recipe
from LiverLungCADLib.training.training_set import prepared_scan
from LiverLungCADLib.util.records import to_json
from LiverLungCADLib.workspace.store import read_labels
from made_workspace import correct

pytestmark = pytest.mark.usefixtures("store")
PARENT = read_card(SHIPPED / "liver-detector")
FEW = options(
    "optimisation.epochs=1", "optimisation.batch_size=2", "optimisation.patches_per_epoch=4"
)


@pytest.mark.slow
def test_corrections_become_a_model_that_is_compared_activated_and_rolled_back(data, tmp_path, run):
    cases, tuned, scan = tmp_path / "cases", tmp_path / "tuned", data / "imagesTr/s2.nii.gz"
    rows = (f"{data}/imagesTr/s{n}.nii.gz,{who}" for n, who in enumerate(["Zq1", "Zq1", "Zq2"]))
    (tmp_path / "list.csv").write_text("\n".join(["path,patient", *rows]))
    output = run("batch", tmp_path / "list.csv", "--organ", "liver", "--out", cases).output
    assert "liver-detector (shipped)" in output
    truths = [one.read() for one in read_data_set(data).scans[:3]]
    for truth in truths:
        correct(cases / truth.identity.short, truth.cuboids)

    first = truths[0].identity
    train = ["train", "liver-detector", "--data", cases, "--start-from", "liver-detector", *FEW]
    run(*train, "--case", first.short, "--out", tuned)
    old, new = load_model(SHIPPED / "liver-detector"), load_model(tuned)
    assert set(new.card.training.scans) == {*PARENT.training.scans, first.voxels_sha256}
    pairs = zip(old.network.parameters(), new.network.parameters(), strict=True)
    assert 0 < max((a - b).abs().max().item() for a, b in pairs) < 0.01
    for text in ((tuned / name).read_text().lower() for name in ("card.json", "run.json")):
        assert "zq1" not in text and tmp_path.name.lower() not in text

    output = run("models", "compare", tuned, "--data", cases, "--out", tmp_path).output
    result = json.loads((tmp_path / "comparison.json").read_text())
    assert (result["patients"], result["patients_left_out"], result["lesions"]) == (1, 1, 2)
    assert "Too few patients" in output and len(result["old"]) == len(result["new"])

    run("models", "activate", tuned)
    output = run("detect", scan, "--organ", "liver", "--out", tmp_path / "one").output
    used = read_labels(tmp_path / "one/labels.json").of("liver").detection.models
    assert f"liver-detector-tuned ({new.card.weights_sha256[:8]})" in output
    assert {new.card.weights_sha256, PARENT.weights_sha256} & {m.weights_sha256 for m in used} == {
        new.card.weights_sha256
    }
    run("models", "rollback")
    assert PARENT in select_models("liver").values()

    correct(cases / first.short, truths[0].cuboids[:1])
    output = run(*train, "--case", first.short, "--out", tuned, status=2).output
    assert "other labels" in output
    output = run("train", "liver-finder", "--data", cases, "--out", tmp_path / "f", status=2).output
    assert "outlines that people drew" in output


def test_rejecting_or_deleting_the_last_lesion_changes_a_runs_labels(data, tmp_path):
    scan, recipe = read_data_set(data).scans[0], read_recipe("liver-finder")
    truth = scan.read()
    fewer, last = replace(truth, lesions=truth.lesions[:-1]), (truth.cuboids[-1],)
    versions = truth, fewer, replace(fewer, rejected=last)
    labels = set()
    for version in versions:
        boxes = tuple(replace(lesion, is_outlined=False) for lesion in version.lesions)
        boxed = MagicMock(**{"read.return_value": replace(version, lesions=boxes)})
        labels.add(repr(prepared_scan(recipe, tmp_path, boxed).labels))
    assert len(labels) == len(versions)


def test_the_demo_and_evaluate_ignore_activated_models(tmp_path, run, monkeypatch):
    def detect(scans, organ, *arguments, model, **options):
        raise InputError(" ".join(card.name for card in select_models("liver", model).values()))

    segmenter = shutil.copytree(SHIPPED / "liver-finder", tmp_path / "mine")
    card = replace(read_card(segmenter), name="mine")
    (segmenter / "card.json").write_bytes(to_json(card, CARD_VERSION))
    activate(segmenter)
    evaluator = Evaluator({SHIPPED / "liver-detector": PARENT}, choose_device("cpu"))
    assert (
        evaluator.models(evaluator.folders("detect"), set()).segmenter.card.name == "liver-finder"
    )
    monkeypatch.setattr(demo, "detect", detect)
    monkeypatch.setattr("LiverLungCADLib.synthetic.phantom.make_phantom", MagicMock())
    monkeypatch.setattr(
        "LiverLungCADLib.imaging.readers.volume_files.write_volume", lambda *_: None
    )
    output = run("demo", "--out", tmp_path / "demo", status=2).output
    assert "liver-detector" in output and "mine" not in output


def test_the_schedule_is_gentle_unless_the_user_says_otherwise(tmp_path):
    start = replace(PARENT, threshold=0.3, input=replace(PARENT.input, pixel_mm=2.0))
    plain, gentle = read_recipe("paper"), read_recipe("paper", start=start)
    assert (gentle.architecture, gentle.input) == (start.architecture, start.input)
    assert gentle.threshold == 0.3 and not gentle.optimisation.pretrained
    assert gentle.optimisation.learning_rate == pytest.approx(plain.optimisation.learning_rate / 10)
    (tmp_path / "own.toml").write_text('base = "liver-detector"\noptimisation.epochs = 77')
    own = read_recipe(str(tmp_path / "own.toml"), start=start).optimisation
    assert own.epochs == 77
    assert own.learning_rate == read_recipe("liver-detector").optimisation.learning_rate * 0.1


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["liver-types"], "but liver-detector is for the liver (detect)"),
        (["lung-nodule-detector"], "it is for the lung"),
        (["liver-detector", "--set", "input.pixel_mm=2"], "keeps the architecture"),
        (["liver-detector", "--processes", 3], "a multiple of 3"),
        (["liver-detector", "--machines", 2], "--address"),
    ],
)
def test_a_run_that_cannot_work_is_refused_at_once(tmp_path, run, words, cause):
    common = ["--start-from", "liver-detector", "--data", tmp_path, "--out", tmp_path / "m"]
    assert cause in run("train", *words, *common, status=2).output


def test_a_classifier_offers_the_classes_of_its_real_data_alone(tmp_path, run):
    old, new = tmp_path / "old", tmp_path / "new"
    train = ["train", "firenet-paper", *options(*BRIEF, "refinements=['none']")]
    run(*train, "--data", pictures(tmp_path / "a", ["HCC", "Hema"], edge=72), "--out", old)
    (old / "card.json").write_bytes(to_json(replace(read_card(old), simulated=True), CARD_VERSION))
    data = pictures(tmp_path / "b", ["metastasis", "Hema"])
    run(*train, "--data", data, "--fold", 0, "--start-from", old, "--out", new)
    before, after = load_classifier(old), load_classifier(new)
    assert after.card.classes == ("metastasis", "hemangioma") and not after.card.simulated
    assert set(before.card.training.scans) < set(after.card.training.scans)
    assert torch.allclose(before.network.last_layer[1], after.network.last_layer[1], atol=2e-3)
    pairs = zip(before.network.body.parameters(), after.network.body.parameters(), strict=True)
    assert all(torch.allclose(a, b, atol=5e-3) for a, b in pairs)
    output = run("models", "compare", new, "--old", old, "--data", data).output
    assert "2 patient(s)" in output and "trained on them: 6" in output
    assert "no longer offers HCC" in output
    output = run("models", "compare", new, "--old", old, "--data", tmp_path / "a", status=2).output
    assert "Every patient" in output
    assert Path(activate(new).model).name.startswith("firenet-paper-tuned")


def verdict(gains, scans_each=1):
    patients = [str(number) for number in range(len(gains)) for _ in range(scans_each)]
    old = np.random.default_rng(0).random(len(patients))
    new = old + np.repeat(gains, scans_each)
    found = changes(patients, *(lambda i, v=v: {"AP": v[i].mean()} for v in (old, new)))
    return Comparison((), (), len(gains), len(gains), 0, len(patients), found).verdict


def test_a_verdict_needs_many_patients_that_agree():
    assert [verdict([gain] * 12) for gain in (0.02, -0.02, 0)] == ["better", "worse", "unclear"]
    assert verdict([0.5] * 9, scans_each=20) == "too few patients"
    assert verdict([0.9] + [0] * 11, scans_each=20) == "unclear"
