"""Loss curves, as a table and a picture."""

import csv
import io
from pathlib import Path

from matplotlib.figure import Figure

from ..core.files import write_atomically
from .loop import History


def write_curves(history: History, folder: Path) -> None:
    table = io.StringIO()
    writer = csv.DictWriter(table, list(history[0]))
    writer.writeheader()
    writer.writerows({name: f"{value:.5g}" for name, value in row.items()} for row in history)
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
            folder / "curves.csv": table.getvalue().encode(),
            folder / "curves.png": picture.getvalue(),
        }
    )
