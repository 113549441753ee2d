"""The folds that `Testing/train-shipped-models DATA RUNS` left, with the patients they held out."""

from dataclasses import replace
from pathlib import Path

from LiverLungCADLib.datasets.layouts import read_data_set, read_source
from LiverLungCADLib.datasets.nodule_crops import read_nodule_crops
from LiverLungCADLib.inference.model_set import ModelSet
from LiverLungCADLib.models.device import Device
from LiverLungCADLib.registry.activation import active_segmenter
from LiverLungCADLib.registry.card import read_card
from LiverLungCADLib.training.cross_validation import HeldOut, read_outcome
from LiverLungCADLib.training.detectors import CROSS_VALIDATION_FOLDER, OUTCOME_FILE
from LiverLungCADLib.training.recipe_files import read_recipe
from LiverLungCADLib.util.progress import silent

FOLDERS = {"liver": ("liver-lits", "liver-more"), "lung": ("lung-scans", "lung-more")}


def held_out(data, runs, model):
    recipe = read_recipe(model)
    source = read_source([Path(data, name) for name in FOLDERS[recipe.organ]], recipe.organ)
    cards = Path(runs, model, CROSS_VALIDATION_FOLDER).glob("folds/*/card.json")
    folds = {int(card.parent.name): card.parent for card in cards}
    crops = read_nodule_crops(Path(data, "lung-nodules")) if recipe.pastes_lesions else ()
    return HeldOut(recipe, folds, read_data_set(source, recipe.organ), crops, Device(), silent)


def fitted_models(runs, fold, *names):
    """One fold of each of these models, with the score and threshold that all its folds gave."""
    models = []
    for name in names:
        home = Path(runs, name, CROSS_VALIDATION_FOLDER)
        folder, outcome = home / "folds" / str(fold), read_outcome(home / OUTCOME_FILE)
        card = replace(read_card(folder), scoring=outcome.scoring, threshold=outcome.threshold)
        models.append((folder, card))
    return ModelSet.of(card.organ, Device(), dict(models) | active_segmenter(card.organ))
