"""From any recipe and any data to model folders. The terminal and Slicer both come through here."""

from dataclasses import dataclass
from pathlib import Path

from ..core.errors import InputError
from ..core.progress import Progress, silent
from ..core.shelf import cards_in
from ..datasets.layouts import read_data_set, read_examples
from ..datasets.nodule_crops import read_nodule_crops
from ..datasets.scans import DataSet
from ..evaluation.bench import Bench
from .classifier_recipe import ClassifierRecipe
from .classifiers import train_classifier
from .detectors import Extras, train_detector
from .fit import Machine
from .recipe import Recipe


@dataclass(frozen=True)
class Lesson:
    recipe: Recipe | ClassifierRecipe
    data: Path | DataSet
    fold: int | None = None
    """Its patients are kept out."""
    crops: Path | None = None
    mine_with: tuple[Path, ...] = ()
    """Detectors, whose false positives become hard examples."""


def train(lesson: Lesson, out: Path, machine: Machine, progress: Progress = silent) -> list[Path]:
    """The model folders: one for each repeat. Called again, it goes on from the last epoch."""
    recipe, data = lesson.recipe, lesson.data
    if lesson.crops and (isinstance(recipe, ClassifierRecipe) or recipe.organ != "lung"):
        raise InputError("--crops serves only a detector for the lung.")
    bench = Bench(cards_in(lesson.mine_with), machine.device) if lesson.mine_with else None
    if bench and bench.organ != recipe.organ:
        raise InputError(f"The models to mine with are not for the {recipe.organ}.")
    detect = bench.cuboids_in if bench else None
    if isinstance(recipe, ClassifierRecipe):
        examples = read_examples(data, recipe.wanted, detect, progress)
        return train_classifier(recipe, examples, out, machine, lesson.fold, progress)
    scans = read_data_set(data, recipe.organ) if isinstance(data, Path) else data
    extras = Extras(read_nodule_crops(lesson.crops) if lesson.crops else (), detect)
    return train_detector(recipe, scans, out, machine, lesson.fold, progress, extras)
