"""An evaluation's metrics in a terminal."""

from typing import Any

from ..evaluation.reporting import caveat
from .terminal import say, show_table

_SHOWN = {
    "ap": "Average precision",
    "recall_at_2_fp": "Recall at 2 false positives a scan",
    "recall_at_4_fp": "Recall at 4 false positives a scan",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "mean_patient_recall": "Mean recall over patients",
    "mean_iou": "Mean IoU of hits",
    "false_positives_per_scan": "False positives a scan",
}


def show_detectors(metrics: dict[str, Any]) -> None:
    """Print the content of metrics.json as tables."""
    for run in metrics["runs"]:
        _show_run(run)
    _show_repeats(metrics, _SHOWN)


def show_classifiers(metrics: dict[str, Any]) -> None:
    """Print the content of classes.json as tables."""
    for run in metrics["runs"]:
        people = "" if run["split"] == "random" else f" of {run['patients']} patients"
        say(
            f"{run['name']}, seed {run['seed']}{caveat(run)}: {run['examples']} examples{people} "
            f"held out. {run['parameters']:,} parameters, {run['megabytes']:.1f} MB, "
            f"{run['milliseconds']:.0f} ms each.",
            "bold",
        )
        known = (name for name, value in run["figures"].items() if value is not None)
        show_table(["(95% interval)", ""], ([_in_words(name), _cell(run, name)] for name in known))
        columns = ("sensitivity", "specificity", "precision", "f1", "auc")
        rows = (
            [name, f"{metrics['examples']:.0f}", *(_number(metrics[column]) for column in columns)]
            for name, metrics in run["by_class"].items()
        )
        show_table(["Class", "Examples", *map(_in_words, columns)], rows)
    _show_repeats(metrics, {name: _in_words(name) for name in ("accuracy", "auc", "f1")})


def _in_words(name: str) -> str:
    words = " ".join(word.upper() if word in ("auc", "f1") else word for word in name.split("_"))
    return words[0].upper() + words[1:]


def _show_repeats(metrics: dict[str, Any], shown: dict[str, str]) -> None:
    for name, means in metrics["repeats"].items():
        rows = [[text, *map(_number, means[key].values())] for key, text in shown.items()]
        show_table([f"{name}, over its seeds", "Mean", "SD"], rows)


def _show_run(run: dict[str, Any]) -> None:
    dice = "" if run["organ_dice"] is None else f", organ Dice {run['organ_dice']:.2f}"
    say(
        f"{run['name']}, seed {run['seed']}: {run['scans']} scans of {run['patients']} patients "
        f"held out, threshold {run['threshold']}{dice}.",
        "bold",
    )
    groups = {"All": run, **run["by_size"]}
    rows = [["Lesions", *(str(group["lesions"]) for group in groups.values())]]
    rows += [
        [text, *(_cell(group, key) for group in groups.values())] for key, text in _SHOWN.items()
    ]
    show_table(["(95% interval)", *groups], rows)
    if run["scans_seen_by_finder"]:
        say(
            f"The organ segmenter was trained on the patients of {run['scans_seen_by_finder']} of "
            "these scans, which flatters the metrics. Add segmenters trained with the same --fold.",
            "yellow",
        )


def _cell(group: dict[str, Any], key: str) -> str:
    ends = group["intervals_95"].get(key)
    return _number(group["figures"][key]) + (f" ({ends[0]:.2f}-{ends[1]:.2f})" if ends else "")


def _number(value: float | None) -> str:
    return "none" if value is None else f"{value:.2f}"
