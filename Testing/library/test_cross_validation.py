"""The stages of `train` around its last run: folds, score, threshold, mining and quantising."""

import json
import os
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit
from test_training import CPU, TINY

import LiverLungCADLib as cad
from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.volume import Volume
from LiverLungCADLib.datasets.layouts import read_data_set
from LiverLungCADLib.evaluation.metrics import FalsePositive, ScanResult, choose_threshold
from LiverLungCADLib.evaluation.outlines import OutlineTrial, best_outlines
from LiverLungCADLib.evaluation.simulated import with_hard_lesions
from LiverLungCADLib.evaluation.studies import StudyLabels, assemble_study
from LiverLungCADLib.inference.candidates import Candidate, Evidence
from LiverLungCADLib.inference.merge import Search
from LiverLungCADLib.models.folder import load_model, save_model
from LiverLungCADLib.registry.card import Scoring, read_card
from LiverLungCADLib.registry.store import INT8_GRAPH_FILE, SHIPPED, find_models
from LiverLungCADLib.training import detectors
from LiverLungCADLib.training.calibration import SearchedStudy, fit_scoring
from LiverLungCADLib.training.recipe_files import read_recipe
from LiverLungCADLib.training.training_set import with_hard_negatives

FIELD = Cuboid.centred((0, 0, 0), [1000] * 3)


def study_of(evidence, is_lesion):
    cuboids = [Cuboid.centred((30 * n - 300, 0, 0), [12] * 3) for n in range(len(evidence))]
    lesions = [cuboid for cuboid, true in zip(cuboids, is_lesion, strict=True) if true]
    candidates = [Candidate(c, Evidence(*own)) for c, own in zip(cuboids, evidence, strict=True)]
    search = Search(read_card(SHIPPED / "liver-detector"), None, FIELD, candidates)
    return SearchedStudy(StudyLabels("s", "p", lesions, (), 0, {}), [search])


def test_the_fit_finds_the_true_weights_and_never_punishes_size():
    rng, studies = np.random.default_rng(0), []
    for _ in range(600):
        evidence = rng.normal(0, 1, (20, 3))
        studies.append(
            study_of(evidence, rng.random(20) < expit(evidence @ (1.2, 0.4, -0.8) + 0.5))
        )
    fitted = fit_scoring(studies, Scoring(0, 0.5, 0.5))
    assert (fitted.bias, fitted.boxes, fitted.map) == pytest.approx((0.45, 1.05, 0.35), abs=0.12)
    assert fitted.depth == 0 and fitted.second_phase == Scoring().second_phase


@pytest.mark.parametrize(("rate", "shown"), [(0.5, 2), (1, 4), (1.9, 7)])
def test_the_threshold_gives_the_false_findings_that_were_asked_for(rate, shown):
    scores = np.linspace(0.15, 0.85, 12).reshape(4, 3)
    scans = [ScanResult("", "", (), tuple(FalsePositive(FIELD, s) for s in own)) for own in scores]
    assert (scores >= choose_threshold(scans, rate)).sum() == shown


def test_an_outline_does_not_swell_to_span_a_spicule():
    z, y, x = np.ogrid[-15:16, -15:16, -15:16]
    radii, affine = np.sqrt(z**2 + y**2 + x**2), np.eye(4)
    spiked = (radii <= 10) | ((z == 0) & (y == 0) & (abs(x) <= 12))

    class Round(OutlineTrial):
        def outline(self, prompt, threshold):
            return Volume(radii <= {0.3: 12, 0.4: 10, 0.5: 9}[threshold], affine)

    trial = Round("p", None, Volume(spiked, affine).trimmed(), None)
    assert abs(trial.long_axis_error(trial.from_box(0.3))) < 0.02
    threshold, results = best_outlines([trial], "lung")
    assert threshold == 0.4 and results["figures"]["dice_from_box"] > 0.99


def test_a_false_positive_is_mined_and_a_hit_is_not(data):
    scans = read_data_set(data)
    truth = scans.scans[0].read()
    healthy = Cuboid.centred((-70, 10, 20), [12] * 3)
    mined = with_hard_negatives(scans, lambda *_: [truth.cuboids[0].moved((2, 2, 0)), healthy])
    assert mined.scans[0].read().hard_negatives == (healthy,)


def test_a_hard_copy_has_fainter_lesions_more_noise_and_painted_masses(data, models):
    scan = read_data_set(data).scans[0]
    study = assemble_study([(scan, scan.read())], models)
    hard = with_hard_lesions(study, seed=0)
    real, painted = hard.labels.lesions[:2], hard.labels.lesions[2:]
    assert real == study.labels.lesions and painted
    assert all(14 <= box.axial_edge_mm <= 90 for box in painted)
    core = Cuboid.centred(real[0].centre, [16] * 3)
    before, after = (own.scans[0].volume.cropped(core).voxels for own in (study, hard))
    assert after.mean() > before.mean() + 10
    organ = study.scans[0].organ.bounds
    plain, noisy = (own.scans[0].volume.cropped(organ).voxels for own in (study, hard))
    assert 5 < np.median(np.abs(noisy - plain)) < 20


@pytest.mark.slow
def test_one_command_runs_every_stage_and_resumes_after_each(data, tmp_path, monkeypatch):
    """It is interrupted once in each stage, and no stage that had finished runs again."""
    monkeypatch.setattr(detectors, "FEWEST_PATIENTS", 3)
    settings, out, stages = (
        [*TINY, "quantise=true", "cross_validation.folds=2"],
        tmp_path / "model",
        [],
    )
    waiting = ["Training fold 2 of 2", "Scoring held-out patients", "Training", "Quantising"]

    def progress(stage, done):
        stages.append(stage)
        if stage in waiting[:1]:
            stages.append(waiting.pop(0) + " failed")
            raise OSError

    for _ in range(4):
        with pytest.raises(OSError):
            cad.train("liver-detector", data, out, settings=settings, progress=progress)
    cad.train("liver-detector", data, out, settings=settings, progress=progress)
    assert "Training fold 1 of 2" not in stages[stages.index("Training fold 2 of 2 failed") :]
    assert "Scoring held-out patients" not in stages[stages.index("Training failed") :]
    assert "Training" not in stages[stages.index("Quantising failed") :]
    card, stored = read_card(out), json.loads((out / "cross-validation/results.json").read_text())
    assert (card.threshold, card.results) == (stored["threshold"], stored["results"])
    assert (card.results["patients"], card.results["lesions"]) == (3, 6)
    assert card.results["simulated_lesions"]["lesions"] > 12
    assert card.training.patients == 3 and (out / INT8_GRAPH_FILE).exists()
    assert list(find_models([tmp_path])) == [out]
    folds = find_models([out / "cross-validation"]).values()
    assert sorted((own.training.fold, own.training.patients) for own in folds) == [(0, 2), (1, 1)]


@pytest.mark.slow
def test_the_last_run_goes_on_from_the_fold_and_every_scan_is_mined(data, tmp_path, monkeypatch):
    monkeypatch.setattr(detectors, "FEWEST_PATIENTS", 3)
    fold = tmp_path / "cross-validation/folds/0"

    def mark_the_fold(stage, done):
        """A weight that no fresh network has, and that two short epochs hardly move."""
        if stage == "Mining false positives":
            model = load_model(fold)
            model.network.mask_head[2].bias.data[0] = 7
            save_model(model, fold)

    settings = [*TINY, "cross_validation.folds=1"]
    cad.train("liver-detector", data, tmp_path, settings=settings, progress=mark_the_fold)
    assert load_model(tmp_path).network.mask_head[2].bias[0].item() == pytest.approx(7, abs=0.1)
    mined = json.loads((tmp_path / "cross-validation/results.json").read_text())["proposals"]
    assert set(mined) == set(read_card(tmp_path).training.scans)
    assert read_card(tmp_path).results["patients"] == 1


@pytest.mark.slow
def test_without_the_last_run_the_model_is_its_fold_with_results_of_its_own(
    data, tmp_path, monkeypatch
):
    monkeypatch.setattr(detectors, "FEWEST_PATIENTS", 3)
    settings = [*TINY, "cross_validation.folds=1", "cross_validation.last_run=false"]
    cad.train("liver-detector", data, tmp_path, settings=settings)
    card, fold = read_card(tmp_path), read_card(tmp_path / "cross-validation/folds/0")
    assert (card.weights_sha256, card.training.fold) == (fold.weights_sha256, 0)
    assert card.results["method"].startswith("Of these weights") and card.results["patients"] == 1
    assert card.threshold == card.results["threshold"]


def test_few_patients_keep_the_recipes_threshold_and_are_told_so(data, tmp_path):
    lines, settings = [], [*TINY, "threshold=0.33"]
    cad.train("liver-detector", data, tmp_path, settings=settings, announce=lines.append)
    assert read_card(tmp_path).threshold == 0.33 and not read_card(tmp_path).results
    assert "needs 10 patients" in lines[-1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("recipe", "patch", "figure"),
    [("liver-finder", [32] * 3, "organ_dice"), ("liver-outliner", [16, 32, 32], "dice_from_box")],
)
def test_segmenters_and_outliners_get_results_too(
    data, tmp_path, monkeypatch, recipe, patch, figure
):
    monkeypatch.setattr(detectors, "FEWEST_PATIENTS", 3)
    small = [*TINY, f"sampling.patch={patch}", "sampling.phantoms=0", "input.scales=[1]"]
    own = read_recipe(recipe, small)
    detectors.train_detector(own, read_data_set(data), tmp_path, CPU)
    results = read_card(tmp_path).results
    assert 0 <= results["figures"][figure] <= 1 and "Not of these weights" in results["method"]


def test_a_segmenter_never_learns_from_the_shipped_ones_outlines(data, tmp_path):
    def unlabelled(read):
        return replace(read(), mask_source=pytest.fail, organ_is_labelled=False)

    scans, lines = read_data_set(data), []
    first = replace(scans.scans[0], read=lambda read=scans.scans[0].read: unlabelled(read))
    recipe = read_recipe(
        "liver-finder", [*TINY, "sampling.patch=[32,32,32]", "sampling.phantoms=0"]
    )
    mixed = replace(scans, scans=(first, *scans.scans[1:]))
    detectors.train_detector(recipe, mixed, tmp_path, CPU, announce=lines.append)
    assert len(read_card(tmp_path).training.scans) == 3 and "1 scan(s) are left out" in lines[-1]


@pytest.mark.slow
def test_the_script_for_the_shipped_models_trains_ships_and_resumes(data, tmp_path):
    for name in ("liver-lits", "liver-more"):
        shutil.copytree(data, tmp_path / "data" / name)
    options = " ".join(
        f"--set {setting.replace(' ', '')}" for setting in TINY if "'" not in setting
    )
    options += " --set optimisation.pretrained="
    environment = os.environ | {"SHIP_INTO": str(tmp_path / "weights"), "TRAIN_OPTIONS": options}
    script = Path(__file__).parents[1] / "train-shipped-models"
    command, cards = [script, tmp_path / "data", tmp_path / "runs", "liver-detector"], []
    for _ in range(2):
        subprocess.run(command, env=environment, check=True)
        cards.append(read_card(tmp_path / "weights" / "liver-detector"))
    assert cards[0] == cards[1] and cards[0].training.data.startswith("LiTS")
    assert cad.load_models("liver", tmp_path / "weights").detectors[0].card == cards[0]
