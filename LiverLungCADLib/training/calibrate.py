"""Making a classifier's probabilities mean what they say, on patients that taught it nothing."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy.optimize import minimize_scalar

from ..core.classifier_spec import Calibration
from ..core.volume import Array
from ..inference.classify import best_class, tempered

# A few examples that are all right would otherwise make the model certain of everything.
_TEMPERATURES = (0.25, 10.0)
_SMOOTHING = 0.01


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
        shares, right = (np.array(column) for column in zip(*votes, strict=True))
        temperatures.append(_temperature(shares, right))
        for row, true in zip(tempered(shares, temperatures[-1]), right, strict=True):
            best = best_class(row, classes)
            answers.append((row[best], best == true))
    return Calibration(tuple(temperatures), _sure_from(answers, sure_accuracy))


def _temperature(shares: Array, truth: Array) -> float:
    def error(temperature: float) -> float:
        logs = np.log(tempered(shares, temperature).clip(1e-12))
        return float(-logs[np.arange(len(truth)), truth].mean() - _SMOOTHING * logs.mean())

    return round(float(minimize_scalar(error, bounds=_TEMPERATURES, method="bounded").x), 3)


def _sure_from(answers: list[tuple[float, bool]], accuracy: float) -> float:
    """The lowest confidence, from one half, above which enough answers are right."""
    confidence, right = np.array(sorted(answers, reverse=True)).T
    enough = np.cumsum(right) >= accuracy * np.arange(1, len(right) + 1)
    return round(max(0.5, float(confidence[enough].min(initial=1.0))), 3)
