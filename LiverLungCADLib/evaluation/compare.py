"""Old against new, on the patients that neither was trained on."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from ..core.lesion_types import HEALTHY
from ..core.volume import Array
from ..datasets.examples import ExampleSpec, in_order
from ..datasets.folds import UNKNOWN_PATIENTS
from ..datasets.layouts import read_data_set, read_examples, whole_scans
from ..datasets.recognition import Recogniser
from ..datasets.scans import DataSet
from ..inference.model_set import ModelSet
from ..models.device import Device
from ..models.ready import ready_classifier
from ..registry.activation import ModelCards, check_roles, role_of, select_models, with_newcomers
from ..registry.card import Card, ClassifierCard
from ..registry.comparison import Comparison, MetricChange
from ..registry.store import find_models, label_of
from ..util.progress import Progress, silent, tracked
from .class_report import Votes
from .classifiers import Answer, answer_of
from .evaluator import check_can_be_scored, organ_of
from .metrics import DRAWS, ScanResult, detection_metrics, intervals_95
from .studies import score_study

Measure = Callable[[Array], dict[str, float]]
"""The metrics of some scans or examples, given by their indices."""
NONE_LEFT = (
    "Every patient of this data trained the old or the new model, so none can compare them. "
    "Hold a fold out of training, or finish further cases."
)
_OF_DETECTORS = {
    "ap": "Average precision",
    "recall": "Recall",
    "precision": "Precision",
    "false_positives_per_scan": "False positives a scan",
}


def compare_models(
    new: Sequence[Path],
    data: Path | DataSet,
    device: Device,
    old: Sequence[Path] = (),
    progress: Progress = silent,
) -> Comparison:
    """What `detect` runs with `old`, against the same model set with `new` activated in it.

    Give the whole workspace: a patient is known to be seen only by a scan that is in the data.
    """
    newcomers = find_models(new)
    check_can_be_scored(newcomers.values())
    organ = organ_of(newcomers)
    check_roles(organ, newcomers)
    before = select_models(organ, old)
    if not any(isinstance(card, ClassifierCard) for card in newcomers.values()):
        scans = read_data_set(data, organ)
        return compare_detectors(
            (before, with_newcomers(before, newcomers)), scans, device, progress
        )
    if len(newcomers) > 1:
        raise InputError("Compare one classifier at a time, and apart from detectors.")
    ((folder, card),) = newcomers.items()
    for rival, other in before.items():
        if (other.task, role_of(other)) == (card.task, role_of(card)):
            return compare_classifiers((rival, folder), data, device, progress)
    raise InputError(
        f"No active model does the job of {card.name}. Name the old one, or evaluate it alone.",
        "--old MODEL",
    )


def compare_detectors(
    model_sets: tuple[ModelCards, ModelCards], data: DataSet, device: Device, progress: Progress
) -> Comparison:
    """Run the old and the new model set on the studies that neither learned from."""
    organ = organ_of(model_sets[1])
    sides = [ModelSet.of(organ, device, model_set) for model_set in model_sets]
    if not all(side.detectors for side in sides):
        raise InputError("Both sides need a detector. Name the old one.", "--old MODEL")
    shared = sides[0].segmenter if sides[0].cards[0] == sides[1].cards[0] else None
    working = [
        [model.card for model in (*side.detectors, None if shared else side.segmenter) if model]
        for side in sides
    ]
    seen = {scan for cards in working for card in cards for scan in card.training.scans}
    hashes = Recogniser(card for own in model_sets for card in own.values()).by_patient(
        data, progress
    )
    fresh = [study for study in data.studies if seen.isdisjoint(hashes[study[0].patient])]
    if not fresh:
        raise InputError(NONE_LEFT)
    results: tuple[list[ScanResult], ...] = ([], [])
    for study in tracked(fresh, "Comparing", progress):
        truths = [(scan, scan.read()) for scan in study]
        for side, own in zip(sides, results, strict=True):
            if found := score_study(truths, side):
                own.append(found.result)

    def measure(side: ModelSet, own: list[ScanResult]) -> Measure:
        threshold = side.threshold_for("portal")

        def of(indices: Array) -> dict[str, float]:
            values = detection_metrics([own[index] for index in indices], threshold)
            return {words: values[key] for key, words in _OF_DETECTORS.items()}

        return of

    patients, notes = {study[0].patient for study in fresh}, _caveats(data)
    if shared and (known := sum(bool(hashes[p] & {*shared.card.training.scans}) for p in patients)):
        notes.append(f"The organ segmenter of both sides was trained on {known} of these patients.")
    old, new = (
        _labels(model_set, cards) for model_set, cards in zip(model_sets, working, strict=True)
    )
    return Comparison(
        old,
        new,
        len(patients),
        len({result.patient for result in results[0] if result.lesions}),
        len(hashes) - len(patients),
        sum(len(result.lesions) for result in results[0]),
        changes([study[0].patient for study in fresh], *map(measure, sides, results)),
        tuple(notes),
    )


def _caveats(data: DataSet) -> list[str]:
    return [note for note in data.notes if note.startswith(UNKNOWN_PATIENTS)]


def _labels(model_set: ModelCards, cards: Sequence[Card]) -> tuple[str, ...]:
    return tuple(label_of(folder, card) for folder, card in model_set.items() if card in cards)


def compare_classifiers(
    folders: tuple[Path, Path], data: Path | DataSet, device: Device, progress: Progress
) -> Comparison:
    """Ask an old and a new classifier. A class that one lacks counts against it."""
    models = [ready_classifier(folder, device) for folder in folders]
    cards = [model.card for model in models]
    classes = in_order((name for card in cards for name in card.classes), cards[0].organ)
    wanted = [ExampleSpec(card.organ, card.question, card.input, classes) for card in cards]
    whole = whole_scans(data, cards[0].organ)
    examples = {spec: read_examples(whole or data, spec, None, progress)[1] for spec in set(wanted)}
    scans = {scan for card in cards for scan in card.training.scans}
    # A whole scan that trained may hold no example of these classes.
    hashes = Recogniser(cards).by_patient(whole or examples[wanted[0]], progress)
    seen = {patient for patient, own in hashes.items() if own & scans}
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
    notes = [f"The new model no longer offers {', '.join(lost)}."] if lost else []
    return Comparison(
        (label_of(folders[0], cards[0]),),
        (label_of(folders[1], cards[1]),),
        len(set(old.patients)),
        len(set(lesions)),
        len(seen),
        len(lesions),
        changes(old.patients, _accuracies(old), _accuracies(new)),
        (*notes, *(_caveats(whole) if whole else ())),
    )


def _accuracies(votes: Votes) -> Measure:
    def of(indices: Array) -> dict[str, float]:
        truth, right = votes.truth[indices], votes.is_right[indices]
        recalls = [right[truth == number].mean() for number in np.unique(truth)]
        return {"Mean recall over classes": np.mean(recalls), "Accuracy": right.mean()}

    return of


def changes(patients: Sequence[str], old: Measure, new: Measure) -> tuple[MetricChange, ...]:
    """The change in each metric. `patients` has one entry for each scan or example."""

    def gains(drawn: list[Array]) -> dict[str, float]:
        before, after = (measure(np.concatenate(drawn)) for measure in (old, new))
        return {name: after[name] - before[name] for name in before}

    intervals = intervals_95(patients, gains, DRAWS) if len(set(patients)) > 1 else {}
    before, after = (
        {name: float(v) if np.isfinite(v) else None for name, v in metrics.items()}
        for metrics in (measure(np.arange(len(patients))) for measure in (old, new))
    )
    return tuple(
        MetricChange(name, before[name], after[name], intervals.get(name)) for name in before
    )
