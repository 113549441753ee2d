"""Asking classifiers about examples, each with a model that never saw its patient; and metrics."""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from time import perf_counter

import numpy as np
from sklearn import metrics

from ..core.volume import Array
from ..datasets.examples import Example, ExampleSpec
from ..datasets.layouts import read_examples
from ..datasets.scans import DataSet
from ..inference.classify import phase_probabilities
from ..models.folder import load_classifier
from ..models.ready import ReadyClassifier, ready_classifier
from ..registry.card import ClassifierCard
from ..registry.store import WEIGHTS_FILE
from ..util.grouping import grouped
from ..util.progress import Progress, silent, tracked
from .evaluator import Evaluator, nobody_left

_CALIBRATION_BINS = 10


@dataclass(frozen=True)
class Answer:
    """A classifier's probabilities for one example."""

    example: Example
    card: ClassifierCard
    by_phase: Array
    """(phases, classes), before voting and calibration."""
    seconds: float


@dataclass
class ClassifierRun:
    """One recipe with one seed: a single model, or one for each fold."""

    card: ClassifierCard
    folds: list[Path]
    answers: list[Answer] = field(default_factory=list)
    trained_on: set[str] = field(default_factory=set)
    """The patients who are left out, since none of its folds held them out."""

    @property
    def parameters(self) -> int:
        """The number of weights in its network."""
        return sum(weight.numel() for weight in load_classifier(self.folds[0]).network.parameters())

    @property
    def megabytes(self) -> float:
        """The size of its weights file."""
        return (self.folds[0] / WEIGHTS_FILE).stat().st_size / 1e6


def evaluate_classifiers(
    evaluator: Evaluator,
    source: Path | DataSet,
    progress: Progress = silent,
    left_out: Callable[[str], None] = lambda note: None,
) -> list[ClassifierRun]:
    """Ask each classifier about the examples of the patients that it has not seen.

    Detectors under test add their boxes, and their false positives, to the examples.
    """
    cards = {f: card for f, card in evaluator.cards.items() if isinstance(card, ClassifierCard)}
    recipes = grouped(cards, lambda folder: (cards[folder].name, cards[folder].training.seed))
    runs = [ClassifierRun(cards[folds[0]], folds) for folds in recipes.values()]
    detect = evaluator.cuboids_in if evaluator.folders("detect") else None
    examples_for = cache(
        lambda wanted: read_examples(source, wanted, detect, progress, left_out)[1]
    )
    whole = evaluator.recogniser.by_patient(source, progress) if isinstance(source, DataSet) else {}
    for run in runs:
        card = run.card
        split = card.training.recipe.get("split", "patient")
        wanted = ExampleSpec(
            card.organ, card.question, card.input, card.classes, card.simulated, split
        )
        examples = examples_for(wanted)
        _ask(run, examples, whole or evaluator.recogniser.by_patient(examples), evaluator, progress)
        if not run.answers:
            raise nobody_left(card.name)
    return runs


def _ask(
    run: ClassifierRun,
    examples: Sequence[Example],
    hashes: Mapping[str, Set[str]],
    evaluator: Evaluator,
    progress: Progress,
) -> None:
    by_patient = grouped(examples, lambda example: example.patient).values()
    load = cache(lambda folder: ready_classifier(folder, evaluator.device))
    for own in tracked(by_patient, f"Testing {run.card.name}", progress):
        if folder := evaluator.unseen(run.folds, hashes[own[0].patient]):
            run.answers += filter(None, (answer_of(load(folder), example) for example in own))
        else:
            run.trained_on.add(own[0].patient)


def answer_of(model: ReadyClassifier, example: Example) -> Answer | None:
    """Classify one example. None if it has no phase that the model knows."""
    card, began = model.card, perf_counter()
    if not (parts := [part for phase, part in example.parts.items() if card.knows(phase)]):
        return None
    probabilities = phase_probabilities(model.network, card.input, parts, example.cuboid)
    return Answer(example, card, probabilities, perf_counter() - began)


def auc(is_positive: Array, scores: Array) -> float:
    """The area under the ROC curve of scores of shape (n,). NaN unless both kinds are present."""
    both = is_positive.any() and not is_positive.all()
    return float(metrics.roc_auc_score(is_positive, scores)) if both else np.nan


def per_class_metrics(probabilities: Array, truth: Array, answers: Array) -> list[dict[str, float]]:
    """For each class, against all the others. NaN where there is nothing to divide by."""
    matrix = confusion(truth, answers, probabilities.shape[1])
    right, present, given = matrix.diagonal(), matrix.sum(axis=1), matrix.sum(axis=0)
    with np.errstate(invalid="ignore"):
        columns = {
            "examples": present,
            "sensitivity": right / present,
            "specificity": 1 - (given - right) / (len(truth) - present),
            "precision": right / given,
            "f1": 2 * right / (present + given),
            "auc": [auc(truth == number, column) for number, column in enumerate(probabilities.T)],
        }
    return [{name: float(v[n]) for name, v in columns.items()} for n in range(len(matrix))]


def confusion(truth: Array, answers: Array, classes: int) -> Array:
    """Rows are the truth, and columns the answers."""
    return np.bincount(truth * classes + answers, minlength=classes**2).reshape(classes, classes)


def overall_metrics(probabilities: Array, truth: Array, answers: Array) -> dict[str, float]:
    """Precision, recall, F1 and AUC are means over the classes that are present."""
    present = [own for own in per_class_metrics(probabilities, truth, answers) if own["examples"]]
    names = {"auc": "auc", "precision": "precision", "recall": "sensitivity", "f1": "f1"}
    means = {name: np.mean([np.nan_to_num(c[key]) for c in present]) for name, key in names.items()}
    if len(present) < 2:
        means["auc"] = np.nan
    return {"accuracy": float(np.mean(answers == truth)), **{n: float(v) for n, v in means.items()}}


def epoch_metrics(probabilities: Array, truth: Array) -> dict[str, float]:
    """The metrics for training's curves, from probabilities of shape (n, classes)."""
    return overall_metrics(np.nan_to_num(probabilities), truth, probabilities.argmax(axis=1))


def reliability(confidence: Array, is_right: Array) -> Array:
    """For each bin that is used: its mean confidence, accuracy and share of the examples."""
    bins = np.minimum(confidence * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
    groups = (bins == number for number in np.unique(bins))
    return np.array([(confidence[g].mean(), is_right[g].mean(), g.mean()) for g in groups])


def calibration_error(confidence: Array, is_right: Array) -> float:
    """The expected calibration error: the mean gap between confidence and accuracy."""
    stated, found, weights = reliability(confidence, is_right).T
    return float(np.abs(stated - found) @ weights)
