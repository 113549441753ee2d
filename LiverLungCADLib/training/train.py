"""From any recipe and any data to model folders. The terminal and Slicer both come through here."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import cast

from ..core.errors import InputError
from ..datasets.layouts import read_data_set, read_examples, read_source
from ..datasets.nodule_crops import check_patients_are_known, read_nodule_crops
from ..datasets.recognition import Recogniser
from ..datasets.reviewed import chosen_cases, read_reviewed
from ..datasets.scan_examples import Detect
from ..datasets.scans import DataSet
from ..datasets.summary import chosen_for_picture, picture_of
from ..evaluation.evaluator import Evaluator
from ..models.folder import load_classifier, load_model
from ..organs import organ_named
from ..registry.card import read_card
from ..registry.store import find_model, find_models
from ..util.files import write_atomically
from ..util.progress import Progress, silent
from .check import Summary, check_classes, check_examples, check_label_maps, check_scans
from .classifiers import train_classifier
from .couinaud import train_couinaud
from .detectors import train_detector
from .fine_tuning import check_start
from .fit import Machine
from .recipe import ClassifierRecipe, Recipe
from .recipe_files import read_recipe

PICTURE_FILE = "labels.png"
Run = Callable[[Path, Machine, int | None, Progress], list[Path]]
"""Trains into a folder, without the patients of a fold, and returns the model folders."""


class TrainingConfig:
    """A recipe, its data, and the user's choices for one training."""

    def __init__(
        self,
        recipe: str,
        data: Path | Sequence[Path],
        *,
        start_from: Path | None = None,
        cases: Sequence[str] = (),
        fold: int | None = None,
        settings: Sequence[str] = (),
        crops: Path | None = None,
        mine_with: Sequence[Path] = (),
        progress: Progress = silent,
    ) -> None:
        """The arguments are those of `api.learning.train`. It reads the recipe and the data."""
        folder, card = find_model(start_from) if start_from else (None, None)
        chosen = read_recipe(recipe, settings, card, crops is not None)
        folders = [data] if isinstance(data, Path) else data
        if cases and len(folders) > 1:
            raise InputError("Cases can be chosen from one workspace only.")
        self.data = (
            read_reviewed(chosen_cases(folders[0], cases, chosen.organ), chosen.organ)
            if cases
            else read_source(folders, chosen.organ, progress)
        )
        self.recipe, self.start_from = chosen, folder
        self.fold, self.crops, self.mine_with = fold, crops, mine_with


def train(
    config: TrainingConfig,
    out: Path,
    machine: Machine,
    progress: Progress = silent,
    announce: Callable[[str], None] = lambda line: None,
    dry_run: bool = False,
) -> list[Path]:
    """The model folders: one for each repeat. Called again, it goes on from the last epoch.

    First all the data is read, and a summary of it is announced. A `dry_run` ends there.
    """
    machine.check(config.recipe.optimisation)
    _check_options(config)
    detect = None
    if config.mine_with:
        evaluator = Evaluator(find_models(config.mine_with), machine.device)
        if evaluator.organ != config.recipe.organ:
            raise InputError(f"The models to mine with are not for the {config.recipe.organ}.")
        detect = evaluator.cuboids_in
    if isinstance(config.recipe, ClassifierRecipe):
        summary, run = _of_classifier(config, detect, progress)
    else:
        summary, run = _of_detector(config, detect, progress, announce)
    for line in (*summary.lines, *_seen_before(config, progress)):
        announce(line)
    if (shown := chosen_for_picture(summary.lesions)) and machine.ranks.writes:
        picture = picture_of(shown, organ_named(config.recipe.organ).window_hu)
        write_atomically({out / PICTURE_FILE: picture}, beside_if_open=True)
        places = "; ".join(f"{number}: {lesion.where}" for number, lesion in enumerate(shown, 1))
        announce(f"Check the labels in {out / PICTURE_FILE}. It shows {places}.")
    if dry_run:
        return []
    held_out = "" if config.fold is None else f" without fold {config.fold}"
    together = f", in {machine.ranks.count} processes" if machine.ranks.count > 1 else ""
    announce(f"Training {config.recipe.name}{held_out} on the {machine.device.name}{together}.")
    return run(out, machine, config.fold, progress)


def _seen_before(config: TrainingConfig, progress: Progress) -> list[str]:
    """Says so if the start model learned from patients that this training holds out."""
    if config.start_from is None or config.fold is None or not isinstance(config.data, DataSet):
        return []
    card = read_card(config.start_from)
    held_out = replace(config.data, scans=tuple(config.data.split(config.fold)[1]))
    hashes = Recogniser([card]).by_patient(held_out, progress)
    if not (seen := sum(not own.isdisjoint(card.training.scans) for own in hashes.values())):
        return []
    return [
        f"{card.name} has learned from {seen} of the {len(hashes)} held-out patient(s), so they "
        "cannot test the new model either."
    ]


def _check_options(config: TrainingConfig) -> None:
    recipe = config.recipe
    if config.start_from:
        check_start(recipe, find_model(config.start_from)[1])
    pastes = isinstance(recipe, Recipe) and recipe.pastes_lesions
    if config.crops and not pastes:
        raise InputError("Nodule crops serve only a detector or an outliner for the lung.")
    if isinstance(recipe, Recipe) and pastes and recipe.sampling.painted and not config.crops:
        raise InputError(
            f"{recipe.name} pastes real nodules into the scans. Give a folder of crops, "
            "or train on the scans alone with the setting sampling.painted=0.",
            "--crops FOLDER",
        )


def _of_classifier(
    config: TrainingConfig, detect: Detect | None, progress: Progress
) -> tuple[Summary, Run]:
    recipe, data = cast(ClassifierRecipe, config.recipe), config.data
    notes: list[str] = []
    examples = cache(partial(read_examples, data, recipe.wanted, detect, progress, notes.append))
    if isinstance(data, DataSet):
        summary = check_scans(data, recipe, config.fold, progress)
        if not (summary.lesions or recipe.simulated or recipe.painted):
            cause = "No lesion of the data has a class that this recipe learns."
            raise InputError("\n".join([cause, *summary.lines]))
    else:
        summary = check_examples(*examples(), notes, config.fold)
    if recipe.split == "random":
        summary.lines.append("The split is at random, so each picture counts as a patient.")
    summary.lines.extend(check_classes(recipe, summary.lesions))
    parent = load_classifier(config.start_from) if config.start_from else None

    def run(out: Path, machine: Machine, fold: int | None, progress: Progress) -> list[Path]:
        return train_classifier(recipe, examples(), out, machine, fold, progress, parent)

    return summary, run


def _of_detector(
    config: TrainingConfig,
    detect: Detect | None,
    progress: Progress,
    announce: Callable[[str], None],
) -> tuple[Summary, Run]:
    recipe, data = cast(Recipe, config.recipe), config.data
    if recipe.architecture.task == "name_segments":
        if not isinstance(data, Path) or config.start_from:
            raise InputError(f"{recipe.name} learns anew, from one folder of label maps.")
        return check_label_maps(data, config.fold), partial(train_couinaud, recipe, data)
    scans = read_data_set(data, recipe.organ)
    crops = read_nodule_crops(config.crops) if config.crops else ()
    check_patients_are_known(crops, scans.split(config.fold)[1])
    summary = check_scans(scans, recipe, config.fold, progress)
    if crops:
        patients = len({crop.patient for crop in crops})
        summary.lines.append(f"{config.crops}: {len(crops)} nodules of {patients} patients.")
    if not (
        summary.lesions or summary.rejected or crops or recipe.architecture.task == "find_organ"
    ):
        cause = f"No scan has a labelled lesion, so {recipe.name} would learn to find none."
        raise InputError("\n".join([cause, *summary.lines]))
    parent = load_model(config.start_from) if config.start_from else None
    return summary, partial(
        train_detector, recipe, scans, crops=crops, detect=detect, parent=parent, announce=announce
    )
