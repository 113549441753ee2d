"""Each epoch's loss and figures, as a table and a picture."""

from pathlib import Path

from matplotlib.figure import Figure

from ..core.files import write_atomically
from ..evaluation.figures import as_png
from ..labels.spreadsheet import to_csv
from .loop import History

_PLOTS = {
    "": "Loss",
    "_accuracy": "Accuracy",
    "_auc": "AUC",
    "_precision": "Precision",
    "_recall": "Recall",
    "_f1": "F1",
}
_LINES = {"training": "Training", "kept_out": "Kept out"}


def write_curves(history: History, folder: Path) -> None:
    columns = list(history[0])
    table = to_csv(columns, ([f"{row[name]:.5g}" for name in columns] for row in history))
    plots = {suffix: title for suffix, title in _PLOTS.items() if f"training{suffix}" in columns}
    shape = (2, 3) if len(plots) > 1 else (1, 1)
    figure = Figure(figsize=(6 + 3 * (shape[1] - 1), 2 + 2 * shape[0]), layout="constrained")
    for number, (suffix, title) in enumerate(plots.items(), 1):
        axes = figure.add_subplot(*shape, number, xlabel="Epoch", ylabel=title)
        for name in (name for name in _LINES if name in columns):
            values = [row[name + suffix] for row in history]
            axes.plot([row["epoch"] for row in history], values, ".-", label=_LINES[name])
    figure.axes[0].legend()
    write_atomically({folder / "curves.csv": table, folder / "curves.png": as_png(figure)})
