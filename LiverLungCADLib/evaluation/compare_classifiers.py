"""Two classifiers, asked about the same examples."""

from pathlib import Path

import numpy as np

from ..core.errors import InputError
from ..core.lesion_types import HEALTHY
from ..core.progress import Progress, tracked
from ..core.volume import Array
from ..datasets.examples import ExampleSpec
from ..datasets.layouts import read_examples, whole_scans
from ..datasets.scans import DataSet
from ..inference.model_set import ready_classifier
from ..models.device import Device
from ..organs import organ_named
from ..registry.comparison import Comparison
from ..registry.store import label_of
from .class_summary import Votes
from .classifiers import Answer, answer_of
from .evaluator import hashes_by_patient
from .intervals import NONE_LEFT, Measure, changes


def compare_classifiers(
    folders: tuple[Path, Path], data: Path | DataSet, device: Device, progress: Progress
) -> Comparison:
    """On the classes of both: one that a model does not offer counts against it."""
    models = [ready_classifier(folder, device) for folder in folders]
    cards = [model.card for model in models]
    classes = tuple(
        c for c in organ_named(cards[0].organ).classes if any(c in card.classes for card in cards)
    )
    wanted = [ExampleSpec(card.organ, card.question, card.input, classes) for card in cards]
    whole = whole_scans(data, cards[0].organ)
    examples = {spec: read_examples(whole or data, spec, None, progress)[1] for spec in set(wanted)}
    scans = {scan for card in cards for scan in card.training.scans}
    seen = {example.patient for example in examples[wanted[0]] if example.scan in scans}
    if whole is not None:  # The scan that trained may hold no example of these classes.
        seen |= {p for p, own in hashes_by_patient(whole, progress).items() if own & scans}
    answers: list[dict[object, Answer]] = [{}, {}]
    for model, wish, own in zip(models, wanted, answers, strict=True):
        for example in tracked(examples[wish], "Comparing", progress):
            if example.patient not in seen and (answer := answer_of(model, example)):
                own[example.scan, example.cuboid, example.label] = answer
    if not (both := [place for place in answers[0] if place in answers[1]]):
        raise InputError(NONE_LEFT)
    old, new = (Votes.of([own[place] for place in both], classes) for own in answers)
    lesions = [
        p for p, true in zip(old.patients, old.truth, strict=True) if classes[true] != HEALTHY
    ]
    lost = [name for name in cards[0].classes if name not in cards[1].classes]
    return Comparison(
        (label_of(folders[0], cards[0]),),
        (label_of(folders[1], cards[1]),),
        len(set(old.patients)),
        len(set(lesions)),
        len(seen),
        len(lesions),
        changes(old.patients, _accuracies(old), _accuracies(new)),
        (f"The new model no longer offers {', '.join(lost)}.",) if lost else (),
    )


def _accuracies(votes: Votes) -> Measure:
    def of(indices: Array) -> dict[str, float]:
        truth, right = votes.truth[indices], votes.is_right[indices]
        recalls = [right[truth == number].mean() for number in np.unique(truth)]
        return {"Mean recall over classes": np.mean(recalls), "Accuracy": right.mean()}

    return of
