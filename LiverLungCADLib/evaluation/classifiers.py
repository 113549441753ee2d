"""Asking classifiers about examples, each with a model that never saw its patient."""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from time import perf_counter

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


@dataclass(frozen=True)
class Answer:
    """A classifier's probabilities for one example, with shape (phases, classes)."""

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
    """Detectors under test add their boxes, and their false positives, to the examples."""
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
    """None if the example has no phase that the model knows."""
    card, began = model.card, perf_counter()
    if not (parts := [part for phase, part in example.parts.items() if card.knows(phase)]):
        return None
    probabilities = phase_probabilities(model.network, card.input, parts, example.cuboid)
    return Answer(example, card, probabilities, perf_counter() - began)
