"""The worker's side of the training module. The whole loop is among the module's tests."""

import shutil
from dataclasses import replace

import pytest
from test_classifier_training import BRIEF, pictures

from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.registry.activation import history
from LiverLungCADLib.registry.card import CARD_VERSION, read_card
from LiverLungCADLib.registry.store import SHIPPED
from LiverLungCADLib.registry.trainings import Plan, TrainingRun, list_runs
from LiverLungCADLib.util.progress import silent
from LiverLungCADLib.util.records import to_json
from LiverLungCADLib.worker import jobs
from LiverLungCADLib.worker.protocol import ActivateJob, NeedsDownload, TrainJob
from LiverLungCADLib.workspace.location import Location, write_location
from LiverLungCADLib.workspace.store import write_labels
from made_ct import render
from made_labels import CUBOIDS, results_for
from made_workspace import correct

pytestmark = pytest.mark.usefixtures("store")


def train(plan, **options):
    return jobs.train(TrainJob(str(TrainingRun.begin(plan).folder), "cpu", **options), silent)


def test_training_that_would_download_does_not_begin_unasked(tmp_path, monkeypatch):
    begun = []
    monkeypatch.setattr("LiverLungCADLib.training.train.train", lambda *_: begun.append(1) or [])
    plan = Plan("lung-vgg16", str(tmp_path))
    assert train(plan) == NeedsDownload("timm/vgg16.tv_in1k") and not begun
    train(plan, may_download=True)
    train(replace(plan, settings=(f"optimisation.pretrained={tmp_path}",)))
    assert len(begun) == 2


def test_a_trained_classifier_lands_in_the_store_and_its_run_says_so(tmp_path, store):
    data = pictures(tmp_path / "pictures", ["HCC", "Hema"])
    settings = (*BRIEF, "refinements=['none']")
    (name,) = train(Plan("firenet-paper", str(data), fold=0, settings=settings)).models
    assert read_card(store / name).classes == ("HCC", "hemangioma") and not history()
    (damaged := TrainingRun.begin(Plan("liver-detector", "")).folder / "plan.json").write_text("{")
    (run,) = list_runs()
    assert run.plan.models == (name,) and run.curves and damaged.exists()


@pytest.mark.parametrize("patient", ["a", "d"])
def test_too_few_patients_to_keep_some_out_are_told_in_plain_words(tmp_path, patient):
    write_labels(results_for(render()), tmp_path / "case")
    write_location(Location(("scan.nrrd",), patient=patient), tmp_path / "case")
    correct(tmp_path / "case", CUBOIDS[:1])
    with pytest.raises(InputError, match="too few"):
        train(Plan("liver-detector", str(tmp_path), cases=("case",), fold=0))


def test_a_model_that_cannot_be_loaded_is_not_activated(tmp_path):
    mine = shutil.copytree(SHIPPED / "liver-finder", tmp_path / "mine")
    card = read_card(mine)
    card = replace(card, architecture=replace(card.architecture, channels=2))
    (mine / "card.json").write_bytes(to_json(card, CARD_VERSION))
    with pytest.raises(InputError):
        jobs.activate(ActivateJob(str(mine)), silent)
    assert not history()
