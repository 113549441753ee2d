"""Two model sets of detectors, each run as `detect` runs it."""

from collections.abc import Sequence

from ..core.card import Card
from ..core.errors import InputError
from ..core.progress import Progress, tracked
from ..core.volume import Array
from ..datasets.scans import DataSet
from ..inference.model_set import ModelSet
from ..models.device import Device
from ..registry.comparison import Comparison
from ..registry.roles import ModelCards
from ..registry.store import label_of
from .evaluator import hashes_by_patient, organ_of
from .intervals import NONE_LEFT, Measure, changes
from .metrics import ScanResult, detection_metrics
from .studies import search

_OF_DETECTORS = {
    "ap": "Average precision",
    "recall": "Recall",
    "precision": "Precision",
    "false_positives_per_scan": "False positives a scan",
}


def compare_detectors(
    model_sets: tuple[ModelCards, ModelCards], data: DataSet, device: Device, progress: Progress
) -> Comparison:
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
    hashes = hashes_by_patient(data, progress)
    fresh = [study for study in data.studies if seen.isdisjoint(hashes[study[0].patient])]
    if not fresh:
        raise InputError(NONE_LEFT)
    results: tuple[list[ScanResult], ...] = ([], [])
    for study in tracked(fresh, "Comparing", progress):
        truths = [(scan, scan.read()) for scan in study]
        for side, own in zip(sides, results, strict=True):
            own += [found.result] if (found := search(truths, side)) else []

    def measure(side: ModelSet, own: list[ScanResult]) -> Measure:
        threshold = side.detectors_for("portal")[0].card.threshold

        def of(indices: Array) -> dict[str, float]:
            values = detection_metrics([own[index] for index in indices], threshold)
            return {words: values[key] for key, words in _OF_DETECTORS.items()}

        return of

    patients, notes = {study[0].patient for study in fresh}, []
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


def _labels(model_set: ModelCards, cards: Sequence[Card]) -> tuple[str, ...]:
    return tuple(label_of(folder, card) for folder, card in model_set.items() if card in cards)
