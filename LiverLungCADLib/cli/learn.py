"""`train` and `evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .options import Data, DeviceName, FullPrecision
from .terminal import progress_bar, say


def train(
    recipe: Annotated[
        str, Argument(help="A built-in recipe, such as liver-detector, or a recipe file (.toml).")
    ],
    data: Data,
    out: Annotated[Path, Option(help="The model folder to write. An unfinished run resumes.")],
    start_from: Annotated[
        Path | None, Option(help="Fine-tune this model: a folder, or a name from `models list`.")
    ] = None,
    cases: Annotated[
        list[str] | None,
        Option("--case", help="Train on this case folder of the workspace alone. Repeatable."),
    ] = None,
    fold: Annotated[int | None, Option(help="Keep this fold's patients out of training.")] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", help="Change the recipe, as in architecture.fpn=false. Repeatable."),
    ] = None,
    crops: Annotated[
        Path | None, Option(help="A folder of nodule crops, to paste into chest scans.")
    ] = None,
    mine_with: Annotated[
        list[Path] | None,
        Option(help="Detectors, whose false positives become hard examples. Repeatable."),
    ] = None,
    workers: Annotated[
        int | None, Option(min=0, help="Processes that prepare samples; up to 8 with a GPU.")
    ] = None,
    processes: Annotated[
        int, Option(min=1, help="Training processes on each machine: one for each GPU.")
    ] = 1,
    machines: Annotated[int, Option(min=1, help="Machines that run this command together.")] = 1,
    machine_number: Annotated[int, Option(min=0, help="This machine's, from 0.")] = 0,
    address: Annotated[str, Option(help="HOST:PORT of machine 0, where the others meet it.")] = "",
    device: DeviceName = "auto",
    full_precision: FullPrecision = False,
) -> None:
    """Train a detector or a classifier from a recipe and labelled data."""
    from ..models.device import choose_device
    from ..training.fit import Machine
    from ..training.ranks import Ranks
    from ..training.train import TrainingConfig, train

    ranks = Ranks(processes, machines, machine_number, address.strip())
    config = TrainingConfig.of(
        recipe,
        data,
        start_from=start_from,
        cases=cases or (),
        fold=fold,
        settings=settings or (),
        crops=crops,
        mine_with=mine_with or (),
    )
    machine = Machine(choose_device(device, full_precision=full_precision), workers, ranks)
    held_out = "" if fold is None else f" without fold {fold}"
    together = f", in {ranks.count} processes" if ranks.count > 1 else ""
    say(f"Training {config.recipe.name}{held_out} on the {machine.device}{together}.")
    with progress_bar() as progress:
        folders = train(config, out, machine, progress)
    for folder in folders:
        say(f"The model and its curves are in {folder}")


def evaluate(
    models: Annotated[
        list[Path], Argument(help="Model folders, or folders of them: folds, seeds and finders.")
    ],
    data: Data,
    out: Annotated[Path, Option(help="The folder for the figures and plots.")],
    together: Annotated[
        bool, Option("--together", help="Score the detectors as one model set, as in detect.")
    ] = False,
    pictures: Annotated[
        bool, Option("--pictures", help="Draw each miss and false positive of the detectors.")
    ] = False,
    record_in: Annotated[
        list[Path] | None,
        Option(help="Put the figures into the card of this model, made by the same recipe."),
    ] = None,
    device: DeviceName = "auto",
    full_precision: FullPrecision = False,
) -> None:
    """Score detectors and classifiers, each only on patients that it was not trained on."""
    from ..core.card import ClassifierCard, read_card
    from ..datasets.layouts import read_data_set
    from ..evaluation.class_report import record_class_results, write_class_report
    from ..evaluation.classifiers import evaluate_classifiers
    from ..evaluation.detectors import evaluate_detectors
    from ..evaluation.evaluator import Evaluator, cards_under
    from ..evaluation.mistakes import write_mistakes
    from ..evaluation.report import record_results, write_report
    from ..models.device import choose_device
    from .metrics import show_classifiers, show_detectors

    evaluator = Evaluator(cards_under(models), choose_device(device, full_precision=full_precision))
    has_classifiers = any(isinstance(card, ClassifierCard) for card in evaluator.cards.values())
    detected: dict[str, list[object]] = {"runs": []}
    classified = detected
    if evaluator.folders("detect") or not has_classifiers:
        scans = read_data_set(data, evaluator.organ)
        with progress_bar() as progress:
            runs = evaluate_detectors(evaluator, scans, together, progress)
            detected = write_report(runs, out)
            if pictures:
                write_mistakes(runs, scans, out, progress)
        show_detectors(detected)
        say(f"Wrote metrics.json, detections.csv and curves.png to {out}")
    if has_classifiers:
        with progress_bar() as progress:
            answers = evaluate_classifiers(evaluator, data, progress)
        show_classifiers(classified := write_class_report(answers, out))
        say(f"Wrote classes.json, classes.csv and classes.png to {out}")
    for folder in record_in or ():
        if isinstance(read_card(folder), ClassifierCard):
            record_class_results(classified, folder)
        else:
            record_results(detected, folder)
