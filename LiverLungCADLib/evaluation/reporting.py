"""What the reports of detectors and classifiers share."""

import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ..core.errors import InputError
from ..registry.card import CARD_FILE, CARD_VERSION, read_card
from ..util.files import write_atomically
from ..util.grouping import grouped
from ..util.records import to_json

_METHOD = (
    "Measured with models that had not seen the patients. If settings were chosen by these "
    "figures, as for the shipped models, they are development figures."
)
_OF_ORGAN = ("scans", "patients", "scans_seen_by_finder", "organ_dice")
_METRICS = ("figures", "intervals_95")
_IN_CARD = {
    "find_organ": _OF_ORGAN,
    "detect": (*_OF_ORGAN, "name", "threshold", "lesions", *_METRICS),
    "classify": ("simulated", "split", "examples", "patients", *_METRICS, "by_class"),
}


def plain(value: Any) -> Any:
    """Fit for JSON: rounded, and with null where there was nothing to divide by."""
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [plain(item) for item in value]
    if isinstance(value, float | np.floating):
        return round(float(value), 4) if np.isfinite(value) else None
    return value.item() if isinstance(value, np.generic) else value


def write_metrics(
    summaries: Sequence[dict[str, Any]], path: Path, beside: Mapping[str, bytes]
) -> dict[str, Any]:
    """Write the runs' metrics as JSON, and these files beside it. Returns the metrics."""
    metrics = {"runs": summaries, "repeats": _means_of_repeats(summaries)}
    files = {path.name: json.dumps(metrics, indent=1, allow_nan=False).encode(), **beside}
    write_atomically({path.with_name(name): files[name] for name in files}, beside_if_open=True)
    return metrics


def _means_of_repeats(summaries: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The mean and SD of each metric, for each recipe that ran with several seeds."""
    return {
        name: {
            figure: plain({"mean": values.mean(), "sd": values.std(ddof=1)})
            for figure in runs[0]["figures"]
            for values in [np.array([run["figures"].get(figure) for run in runs], float)]
        }
        for name, runs in grouped(summaries, lambda summary: summary["name"]).items()
        if len(runs) > 1
    }


def caveat(summary: dict[str, Any]) -> str:
    """Words to add if a run's metrics are of simulated lesions or of a leaking split."""
    leak = ", split at random (patients leak)" if summary["split"] == "random" else ""
    return (", on simulated lesions" if summary["simulated"] else "") + leak


def as_png(figure: Figure) -> bytes:
    """The content of a PNG file of a plot."""
    content = io.BytesIO()
    figure.savefig(content, format="png")
    return content.getvalue()


def _names(run: dict[str, Any]) -> list[str]:
    """Detectors that were scored together have their names joined."""
    return [run["name"], *run["name"].split(" + ")]


def record_results(runs: Sequence[dict[str, Any]], folder: Path) -> None:
    """Give a model that was trained on all patients the metrics of its recipe's folds."""
    card = read_card(folder)
    # An organ segmenter is measured in every run of detectors.
    own = (r for r in runs if card.task == "find_organ" or card.name in _names(r))
    if (run := next(own, None)) is None:
        raise InputError(f"{folder} was made by the recipe {card.name}, which was not evaluated.")
    keys = _IN_CARD.get(card.task, _IN_CARD["classify"])
    card = replace(card, results={"method": _METHOD, **{key: run[key] for key in keys}})
    write_atomically({folder / CARD_FILE: to_json(card, CARD_VERSION)})
