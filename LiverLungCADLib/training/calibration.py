"""What is fitted on held-out patients: a detector's score, and a classifier's confidence."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, fields, replace
from itertools import combinations

import numpy as np
from scipy.cluster.vq import kmeans2, vq
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit, log_expit

from ..core.cuboid import HIT_IOU
from ..core.finding import Proposal
from ..core.volume import Array
from ..evaluation.metrics import ScanResult
from ..evaluation.studies import StudyLabels
from ..inference.classify import best_class, tempered
from ..inference.merge import Search, merge_searches
from ..inference.search import proposals_of
from ..registry.card import Calibration, OutOfDistributionGate, Scoring

_STIFFNESS = np.array(astuple(Scoring(0.2, 100, 100, 2, 2, second_phase=20)))
"""How hard each weight is drawn towards the recipe's, so that few studies change it little.

The boxes and the map nearly repeat each other, and a free fit would give all weight to one.
"""
_ROUNDS = 2
# A few examples that are all right would otherwise make a classifier certain of everything.
_TEMPERATURES, _SMOOTHING = (0.25, 10.0), 0.01
_CLUSTERS, _FEWEST_PATIENTS, _KEPT_SHARE = 24, 3, 0.97


@dataclass(frozen=True)
class SearchedStudy:
    """A study's labels, and the candidates of a detector that never saw its patient."""

    labels: StudyLabels
    searches: Sequence[Search]

    def scored_by(self, scoring: Scoring) -> list[Search]:
        """Its searches, as if their detector's card held these weights."""
        return [replace(own, card=replace(own.card, scoring=scoring)) for own in self.searches]

    def proposals(self, scoring: Scoring) -> list[Proposal]:
        """Those that `detect` would keep with these weights."""
        return proposals_of(self.scored_by(scoring))

    def result(self, scoring: Scoring, organ: str) -> ScanResult:
        """Its hits, misses and false positives with these weights."""
        return self.labels.matched(self.proposals(scoring), organ)


def fit_scoring(studies: Sequence[SearchedStudy], start: Scoring) -> Scoring:
    """The weights under which the studies' labels are likeliest. None but the bias is negative.

    Which candidates form a lesion depends on the weights, so they are fitted again on the result.
    """
    prior, scoring = np.array(astuple(start)), start
    bounds = [(None if field.name == "bias" else 0, None) for field in fields(Scoring)]
    for _ in range(_ROUNDS):
        rows = np.reshape(
            [row for own in studies for row in _examples(own, scoring)], (-1, len(prior) + 1)
        )
        values, is_lesion = rows[:, :-1], rows[:, -1]

        def loss(weights: np.ndarray, x: np.ndarray = values, y: np.ndarray = is_lesion) -> object:
            odds, drift = x @ weights, (weights - prior) * _STIFFNESS
            error = -(y * log_expit(odds) + (1 - y) * log_expit(-odds)).sum()
            slope = x.T @ (expit(odds) - y) + 2 * drift
            return error + drift @ (weights - prior), slope

        scoring = Scoring(*minimize(loss, prior, jac=True, bounds=bounds).x.round(3).tolist())
    return scoring


def _examples(own: SearchedStudy, scoring: Scoring) -> list[tuple[float, ...]]:
    """Each lesion's features in the order of `Scoring`, and last whether it is a true one."""
    labels, rows = own.labels, []
    waiting = list(labels.lesions)
    for lesion in merge_searches(own.scored_by(scoring)):
        cuboid = lesion.cuboid
        hit = max(waiting, key=cuboid.iou, default=None)
        is_hit = hit is not None and cuboid.iou(hit) >= HIT_IOU
        if hit and is_hit:
            waiting.remove(hit)
        is_unknown = cuboid.axial_edge_mm < labels.complete_from_mm or any(
            cuboid.iou(other) >= HIT_IOU for other in labels.doubtful
        )
        if is_hit or not is_unknown:
            evidence = astuple(lesion.sightings[0].candidate.evidence)
            rows.append((1, *evidence, lesion.second_phase, is_hit))
    return rows


def calibrate(
    by_phase: Sequence[Array], truth: Sequence[int], classes: Sequence[str], sure_accuracy: float
) -> Calibration:
    """`by_phase` holds each example's probabilities, of shape (phases, classes)."""
    temperatures, answers = [], []
    for count in range(1, max(map(len, by_phase)) + 1):
        votes = [
            (np.mean(phases, axis=0), true)
            for rows, true in zip(by_phase, truth, strict=True)
            for phases in combinations(rows, count)
        ]
        probabilities, right = (np.array(column) for column in zip(*votes, strict=True))
        temperatures.append(_temperature(probabilities, right))
        for row, true in zip(tempered(probabilities, temperatures[-1]), right, strict=True):
            best = best_class(row, classes)
            answers.append((row[best], best == true))
    return Calibration(tuple(temperatures), _sure_from(answers, sure_accuracy))


def _temperature(probabilities: Array, truth: Array) -> float:
    def error(temperature: float) -> float:
        logs = np.log(tempered(probabilities, temperature).clip(1e-12))
        return float(-logs[np.arange(len(truth)), truth].mean() - _SMOOTHING * logs.mean())

    return round(float(minimize_scalar(error, bounds=_TEMPERATURES, method="bounded").x), 3)


def _sure_from(answers: list[tuple[float, bool]], accuracy: float) -> float:
    """The lowest confidence, from one half, above which enough answers are right."""
    confidence, right = np.array(sorted(answers, reverse=True)).T
    enough = np.cumsum(right) >= accuracy * np.arange(1, len(right) + 1)
    return round(max(0.5, float(confidence[enough].min(initial=1.0))), 3)


def fit_ood_gate(rows: Array, patients: Sequence[str]) -> OutOfDistributionGate | None:
    """From the `ood_features` of a classifier's examples. None if no kind has enough patients."""
    count = min(_CLUSTERS, len(np.unique(rows, axis=0)) // 10 + 1)
    centres, clusters = kmeans2(rows, count, 20, minit="++", seed=0)
    sizes = [len(set(np.compress(clusters == n, patients))) for n in range(count)]
    centres = centres[np.greater_equal(sizes, _FEWEST_PATIENTS)]
    if not len(centres):
        return None
    reach = float(np.quantile(vq(rows, centres)[1], _KEPT_SHARE))
    return OutOfDistributionGate(tuple(map(tuple, centres.round(2).tolist())), round(reach, 2))
