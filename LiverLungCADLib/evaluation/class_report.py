"""The metrics, tables and plots of an evaluation of classifiers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from ..core.lesion_types import BENIGN_TYPES, HEALTHY, MALIGNANT_TYPES
from ..core.volume import Array
from ..inference.classify import best_class, voted
from ..util.tables import to_csv
from .classifiers import (
    Answer,
    ClassifierRun,
    auc,
    calibration_error,
    confusion,
    overall_metrics,
    per_class_metrics,
    reliability,
)
from .metrics import intervals_95
from .reporting import as_png, caveat, plain, write_metrics

_DRAWS = 400
_HEALTHY_ORIGINS = ("tissue", "vessel", "mistake")


@dataclass(frozen=True)
class Votes:
    """Calibrated answers, with a column for each of `classes`."""

    classes: tuple[str, ...]
    probabilities: Array
    truth: Array
    best: Array
    is_sure: Array
    patients: list[str]

    @classmethod
    def of(cls, answers: Sequence[Answer], classes: tuple[str, ...]) -> Self:
        """Let the phases of each answer vote, as in `detect`."""
        # A fold whose patients lacked a class gives it no probability.
        named = [dict(zip(a.card.classes, voted(a.by_phase, a.card), strict=True)) for a in answers]
        probabilities = np.array(
            [[by_name.get(name, 0.0) for name in classes] for by_name in named]
        )
        best = np.array([best_class(row, classes) for row in probabilities])
        return cls(
            classes,
            probabilities,
            np.array([classes.index(answer.example.label) for answer in answers]),
            best,
            probabilities[np.arange(len(best)), best]
            >= [a.card.calibration.sure_from for a in answers],
            [answer.example.patient for answer in answers],
        )

    @property
    def confidence(self) -> Array:
        """The probability of each example's best class."""
        return np.asarray(self.probabilities[np.arange(len(self.best)), self.best])

    @property
    def is_right(self) -> Array:
        """Whether each example's best class is the true one."""
        return np.asarray(self.best == self.truth)

    def columns(self, names: frozenset[str]) -> Array:
        """For each class, whether it is one of `names`."""
        return np.array([name in names for name in self.classes])


def main_votes(run: ClassifierRun) -> Votes:
    """A run's votes on the true boxes, without those that a detector drew."""
    return Votes.of([a for a in run.answers if a.example.origin != "detected"], run.card.classes)


def summarise(run: ClassifierRun) -> dict[str, Any]:
    """One run's entry in classes.json."""
    card, votes = run.card, main_votes(run)
    on_detected = [answer for answer in run.answers if answer.example.origin == "detected"]
    by_class = per_class_metrics(votes.probabilities, votes.truth, votes.best)
    return {
        "name": card.name,
        "seed": card.training.seed,
        "simulated": card.simulated,
        "split": card.training.recipe.get("split", "patient"),
        "training_examples": card.training.recipe.get("examples"),
        "examples": len(votes.truth),
        "patients": len(set(votes.patients)),
        "figures": {
            **overall_metrics(votes.probabilities, votes.truth, votes.best),
            "calibration_error": calibration_error(votes.confidence, votes.is_right),
            "share_uncertain": 1 - votes.is_sure.mean(),
            "accuracy_when_sure": _mean(votes.is_right[votes.is_sure]),
            "accuracy_on_detected": _accuracy(on_detected, card.classes),
            **_benign_or_malignant(votes),
            **_diameter_alone(run),
            **_against_healthy(run),
            **_by_phase_count(run),
        },
        "intervals_95": _intervals(votes),
        "by_class": dict(zip(card.classes, by_class, strict=True)),
        "confusion": confusion(votes.truth, votes.best, len(card.classes)),
        "parameters": run.parameters,
        "megabytes": run.megabytes,
        "milliseconds": 1000 * np.median([answer.seconds for answer in run.answers]),
        "refinements": list(
            {a.card.weights_sha256: a.card.refinement for a in run.answers}.values()
        ),
    }


def _mean(values: Array) -> float:
    return float(values.mean()) if values.size else np.nan


def _accuracy(answers: Sequence[Answer], classes: tuple[str, ...]) -> float:
    return _mean(Votes.of(answers, classes).is_right) if answers else np.nan


def _intervals(votes: Votes) -> dict[str, Array]:
    def measure(drawn: list[Array]) -> dict[str, float]:
        some = np.concatenate(drawn)
        return {"accuracy": votes.is_right[some].mean(), "auc": _mean_auc(votes, some)}

    found = intervals_95(votes.patients, measure, _DRAWS)
    return {name: np.array(found.get(name, (np.nan, np.nan))) for name in ("accuracy", "auc")}


def _mean_auc(votes: Votes, some: Array) -> float:
    truth = votes.truth[some]
    return _mean(
        np.array([auc(truth == n, votes.probabilities[some, n]) for n in np.unique(truth)])
    )


def _benign_or_malignant(votes: Votes) -> dict[str, float]:
    malignant, benign = votes.columns(MALIGNANT_TYPES), votes.columns(BENIGN_TYPES)
    rated = (malignant | benign)[votes.truth]
    if not (malignant.any() and benign.any() and rated.any()):
        return {}
    truth, answers = malignant[votes.truth[rated]], malignant[votes.best[rated]]
    return {
        "malignancy_accuracy": _mean(truth == answers),
        "malignancy_auc": auc(truth, votes.probabilities[rated][:, malignant].sum(axis=1)),
    }


def _diameter_alone(run: ClassifierRun) -> dict[str, float]:
    sized = [a.example for a in run.answers if a.example.diameter_mm is not None]
    if not sized:
        return {}
    truth = np.array([example.label in MALIGNANT_TYPES for example in sized])
    return {"diameter_auc": auc(truth, np.array([example.diameter_mm for example in sized]))}


def _against_healthy(run: ClassifierRun) -> dict[str, float]:
    """Lesions against each kind of healthy example. A detector's mistakes meet its own hits."""
    origins = np.array([answer.example.origin for answer in run.answers])
    if HEALTHY not in run.card.classes or not np.isin(origins, _HEALTHY_ORIGINS).any():
        return {}
    scores = (
        1
        - Votes.of(run.answers, run.card.classes).probabilities[:, run.card.classes.index(HEALTHY)]
    )
    metrics = {}
    for origin in (origin for origin in _HEALTHY_ORIGINS if origin in origins):
        lesions = "detected" if origin == "mistake" and "detected" in origins else "labelled"
        used = np.isin(origins, (origin, lesions))
        metrics[f"auc_against_{origin}"] = auc(origins[used] == lesions, scores[used])
    return metrics


def _by_phase_count(run: ClassifierRun) -> dict[str, float]:
    """The accuracy with one phase, two and so on, each over every choice of that many."""
    answers = [answer for answer in run.answers if answer.example.origin != "detected"]
    most = max(len(answer.by_phase) for answer in answers)
    if most == 1:
        return {}
    metrics = {}
    for count in range(1, most + 1):
        fewer = [
            replace(answer, by_phase=np.array(phases))
            for answer in answers
            for phases in combinations(answer.by_phase, count)
        ]
        metrics[f"accuracy_with_{count}_phases"] = _accuracy(fewer, run.card.classes)
    return metrics


def write_class_report(runs: Sequence[ClassifierRun], folder: Path) -> dict[str, Any]:
    """Write `classes.json`, `classes.csv` and `classes.png`, and return the metrics."""
    summaries = [plain(summarise(run)) for run in runs]
    facts = ["name", "seed", "simulated", "split", "examples", "parameters", "megabytes"]
    facts += ["milliseconds", "training_examples"]
    columns = list(dict.fromkeys(name for summary in summaries for name in summary["figures"]))
    rows = (
        [*map(summary.get, facts), *map(summary["figures"].get, columns)] for summary in summaries
    )
    files = {
        "classes.csv": to_csv([*facts, *columns], rows),
        "classes.png": _plots(runs, summaries),
    }
    return write_metrics(summaries, folder / "classes.json", files)


def _plots(runs: Sequence[ClassifierRun], summaries: Sequence[dict[str, Any]]) -> bytes:
    fractions = {run.card.training.recipe.get("training_share") for run in runs}
    rows = len(runs) + (len(fractions) > 1)
    figure = Figure(figsize=(14, 4.3 * rows), layout="constrained")
    panels = figure.subfigures(rows, squeeze=False)[:, 0]
    for run, summary, panel in zip(runs, summaries, panels, strict=False):
        panel.suptitle(
            f"{summary['name']}, seed {summary['seed']}{caveat(summary)}", parse_math=False
        )
        votes = main_votes(run)
        for draw, axes in zip((_confusion, _roc, _calibration), panel.subplots(1, 3), strict=True):
            draw(votes, axes)
    if len(fractions) > 1:
        points = sorted(
            (summary["training_examples"], summary["figures"]["accuracy"]) for summary in summaries
        )
        axes = panels[-1].add_subplot(
            xlabel="Training examples", ylabel="Accuracy on those held out"
        )
        axes.plot(*zip(*points, strict=True), "o-")
    return as_png(figure)


def _confusion(votes: Votes, axes: Axes) -> None:
    matrix = confusion(votes.truth, votes.best, len(votes.classes))
    fractions = matrix / matrix.sum(axis=1, keepdims=True).clip(1)
    axes.imshow(fractions, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(matrix):
        colour = "white" if fractions[row, column] > 0.6 else "black"
        axes.text(column, row, str(count), ha="center", va="center", color=colour)
    axes.set_xticks(range(len(matrix)), votes.classes, rotation=30, ha="right")
    axes.set_yticks(range(len(matrix)), votes.classes)
    axes.set(xlabel="Answer", ylabel="Truth")


def _roc(votes: Votes, axes: Axes) -> None:
    for number, name in enumerate(votes.classes):
        truth, scores = votes.truth == number, votes.probabilities[:, number]
        if np.isfinite(area := auc(truth, scores)):
            axes.plot(*roc_curve(truth, scores)[:2], label=f"{name}: AUC {area:.2f}")
    axes.set(xlabel="1 - specificity", ylabel="Sensitivity")
    if axes.lines:
        axes.legend(loc="lower right")


def _calibration(votes: Votes, axes: Axes) -> None:
    stated, found, fractions = reliability(votes.confidence, votes.is_right).T
    axes.plot((0, 1), (0, 1), ":", color="grey")
    axes.plot(stated, found)
    axes.scatter(stated, found, 10 + 400 * fractions)
    axes.set(xlabel="Confidence (area: share of the examples)", ylabel="Accuracy")
