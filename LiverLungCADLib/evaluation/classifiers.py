"""Asking classifiers about examples, each with a model that never saw its patient."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from time import perf_counter

from ..core.card import ClassifierCard
from ..core.errors import InputError
from ..core.progress import Progress, silent
from ..core.volume import Array
from ..datasets.examples import Example, ExampleSpec
from ..datasets.layouts import read_examples
from ..datasets.scans import DataSet
from ..inference.classify import phase_probabilities
from ..inference.model_set import ready_classifier
from ..models.folder import load_classifier
from ..registry.store import WEIGHTS_FILE
from .evaluator import Evaluator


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
    folds: list[Path] = field(default_factory=list)
    answers: list[Answer] = field(default_factory=list)

    @property
    def parameters(self) -> int:
        """The number of weights in its network."""
        return sum(weight.numel() for weight in load_classifier(self.folds[0]).network.parameters())

    @property
    def megabytes(self) -> float:
        """The size of its weights file."""
        return (self.folds[0] / WEIGHTS_FILE).stat().st_size / 1e6


def evaluate_classifiers(
    evaluator: Evaluator, source: Path | DataSet, progress: Progress = silent
) -> list[ClassifierRun]:
    """Detectors under test add their boxes, and their false positives, to the examples."""
    runs: dict[tuple[str, int], ClassifierRun] = {}
    for folder, card in evaluator.cards.items():
        if isinstance(card, ClassifierCard):
            runs.setdefault((card.name, card.training.seed), ClassifierRun(card)).folds.append(
                folder
            )
    detect = evaluator.cuboids_in if evaluator.folders("detect") else None
    examples_for = cache(lambda wanted: read_examples(source, wanted, detect, progress)[1])
    for run in runs.values():
        card = run.card
        split = card.training.recipe.get("split", "patient")
        wanted = ExampleSpec(
            card.organ, card.question, card.input, card.classes, card.simulated, split
        )
        _ask(run, examples_for(wanted), evaluator, progress)
        if not run.answers:
            raise InputError(
                f"{card.name} was trained on every patient of this data, so none can test it. "
                "Hold a fold out of training, or evaluate on other data.",
                "`train --fold N`",
            )
    return list(runs.values())


def _ask(
    run: ClassifierRun, examples: Sequence[Example], evaluator: Evaluator, progress: Progress
) -> None:
    by_patient = defaultdict(list)
    for example in examples:
        by_patient[example.patient].append(example)
    load = cache(lambda folder: ready_classifier(folder, evaluator.device))
    for number, own in enumerate(by_patient.values(), 1):
        if folder := evaluator.unseen(run.folds, {example.scan for example in own}):
            card, network = load(folder).card, load(folder).network
            for example in own:
                parts = [part for phase, part in example.parts.items() if card.knows(phase)]
                if parts:
                    began = perf_counter()
                    probabilities = phase_probabilities(network, card.input, parts, example.cuboid)
                    run.answers.append(Answer(example, card, probabilities, perf_counter() - began))
        progress(f"Testing {run.card.name}", number / len(by_patient))
