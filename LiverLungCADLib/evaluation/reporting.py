"""What the reports of detectors and classifiers share."""

import io
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ..core.card import CARD_FILE, CARD_VERSION, read_card
from ..core.files import write_atomically
from ..core.records import to_json

_METHOD = (
    "Measured with models that had not seen the patients. If settings were chosen by these "
    "figures, as for the shipped models, they are development figures."
)


def plain(value: Any) -> Any:
    """Fit for JSON: rounded, and with null where there was nothing to divide by."""
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [plain(item) for item in value]
    if isinstance(value, float | np.floating):
        return round(float(value), 4) if np.isfinite(value) else None
    return value.item() if isinstance(value, np.generic) else value


def means_of_repeats(summaries: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The mean and SD of each metric, for each recipe that ran with several seeds."""
    repeats = defaultdict(list)
    for summary in summaries:
        repeats[summary["name"]].append(summary["figures"])
    return {
        name: {
            figure: plain({"mean": values.mean(), "sd": values.std(ddof=1)})
            for figure in runs[0]
            for values in [np.array([run.get(figure) for run in runs], float)]
        }
        for name, runs in repeats.items()
        if len(runs) > 1
    }


def as_png(figure: Figure) -> bytes:
    """The content of a PNG file of a plot."""
    content = io.BytesIO()
    figure.savefig(content, format="png")
    return content.getvalue()


def put_in_card(results: dict[str, Any], folder: Path) -> None:
    """Replace the results in a model's card."""
    card = replace(read_card(folder), results={"method": _METHOD, **results})
    write_atomically({folder / CARD_FILE: to_json(card, CARD_VERSION)})
