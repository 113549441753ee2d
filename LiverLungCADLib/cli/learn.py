"""`train` and `evaluate`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from .options import Data, DeviceName, FullPrecision
from .terminal import progress_bar, say, show_table

_SHOWN = {
    "ap": "Average precision",
    "recall_at_2_fp": "Recall at 2 false positives a scan",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "mean_patient_recall": "Mean recall over patients",
    "mean_iou": "Mean IoU of hits",
    "false_positives_per_scan": "False positives a scan",
}


def train(
    recipe: Annotated[
        str, Argument(help="liver-detector, liver-finder, paper, or a recipe file (.toml).")
    ],
    data: Data,
    out: Annotated[Path, Option(help="The model folder to write. An unfinished run resumes.")],
    fold: Annotated[int | None, Option(help="Keep this fold's patients out of training.")] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", help="Change the recipe, as in architecture.fpn=false. Repeatable."),
    ] = None,
    device: DeviceName = "auto",
    full_precision: FullPrecision = False,
) -> None:
    """Train a model from a recipe and labelled scans."""
    from ..labels.decathlon import read_data_set
    from ..training.recipe import read_recipe

    chosen, scans = read_recipe(recipe, settings or ()), read_data_set(data)
    training, kept_out = scans.split(fold)
    from ..models.device import choose_device
    from ..training import train as trainer

    processor = choose_device(device, full_precision=full_precision)
    split = f"{len(training)} scans, {len(kept_out)} kept out"
    say(f"Training {chosen.name} on {split}, on the {processor}.")
    with progress_bar() as progress:
        folders = trainer.train(chosen, scans, out, processor, fold, progress)
    for folder in folders:
        say(f"The model and its curves are in {folder}")


def evaluate(
    models: Annotated[
        list[Path], Argument(help="Model folders, or folders of them: folds, seeds and finders.")
    ],
    data: Data,
    out: Annotated[Path, Option(help="The folder for the figures and plots.")],
    record_in: Annotated[
        list[Path] | None,
        Option(help="Put the figures into the card of this model, made by the same recipe."),
    ] = None,
    device: DeviceName = "auto",
    full_precision: FullPrecision = False,
) -> None:
    """Score detectors, each only on patients that it was not trained on."""
    from ..labels.decathlon import read_data_set

    scans = read_data_set(data)
    from ..evaluation import evaluate as scorer
    from ..evaluation.report import record_results, write_report
    from ..models.device import choose_device

    processor = choose_device(device, full_precision=full_precision)
    with progress_bar() as progress:
        metrics = write_report(scorer.evaluate(models, scans, processor, progress), out)
    for folder in record_in or ():
        record_results(metrics, folder)
    for run in metrics["runs"]:
        _show_run(run)
    for name, means in metrics["repeats"].items():
        rows = [[text, *map(_figure, means[key].values())] for key, text in _SHOWN.items()]
        show_table([f"{name}, over its seeds", "Mean", "SD"], rows)
    say(f"Wrote metrics.json, detections.csv and curves.png to {out}")


def _show_run(run: dict[str, Any]) -> None:
    say(
        f"{run['name']}, seed {run['seed']}: {run['scans']} scans of {run['patients']} patients "
        f"kept out, threshold {run['threshold']}, organ Dice {_figure(run['organ_dice'])}.",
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
            f"The organ finder was trained on the patients of {run['scans_seen_by_finder']} of "
            "these scans, which flatters the figures. Add finders trained with the same --fold.",
            "yellow",
        )


def _cell(group: dict[str, Any], key: str) -> str:
    ends = group["intervals_95"].get(key)
    return _figure(group["figures"][key]) + (f" ({ends[0]:.2f}-{ends[1]:.2f})" if ends else "")


def _figure(value: float | None) -> str:
    return "none" if value is None else f"{value:.2f}"
