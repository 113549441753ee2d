"""Loss curves, as a table and a picture."""

import io
from pathlib import Path

from matplotlib.figure import Figure

from ..core.files import write_atomically
from ..labels.spreadsheet import to_csv
from .loop import History


def write_curves(history: History, folder: Path) -> None:
    columns = list(history[0])
    table = to_csv(columns, ([f"{row[name]:.5g}" for name in columns] for row in history))
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.add_subplot(xlabel="Epoch", ylabel="Loss")
    for name, label in (("training", "Training patches"), ("kept_out", "Patients kept out")):
        if name in history[0]:
            axes.plot([r["epoch"] for r in history], [r[name] for r in history], ".-", label=label)
    axes.legend()
    picture = io.BytesIO()
    figure.savefig(picture, format="png")
    write_atomically(
        {
            folder / "curves.csv": table,
            folder / "curves.png": picture.getvalue(),
        }
    )
