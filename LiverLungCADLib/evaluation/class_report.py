"""The tables and plots of an evaluation of classifiers."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from ..labels.spreadsheet import to_csv
from .class_metrics import auc, confusion, reliability
from .class_summary import Votes, main_votes, summarise
from .classifiers import ClassifierRun
from .reporting import as_png, plain, write_metrics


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


def caveat(summary: dict[str, Any]) -> str:
    """Words to add if a run's metrics are of simulated lesions or of a leaking split."""
    leak = ", split at random (patients leak)" if summary["split"] == "random" else ""
    return ", on simulated lesions" * bool(summary["simulated"]) + leak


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
