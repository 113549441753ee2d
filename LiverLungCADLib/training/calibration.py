"""Fitting a detector's score and threshold to what its folds found in held-out studies."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, fields, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from ..core.cuboid import HIT_IOU
from ..core.finding import Proposal
from ..evaluation.metrics import ScanResult
from ..evaluation.studies import StudyLabels
from ..inference.merge import Search, merge_searches
from ..inference.search import proposals_of
from ..registry.card import Scoring

_STIFFNESS = np.array(astuple(Scoring(0.2, 2, 2, 2, 2, second_phase=20)))
"""How hard each weight is drawn towards the recipe's, so that few studies change it little."""
_ROUNDS = 2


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
