"""`train`, `evaluate` and `check-gpu`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from .options import DeviceName, FullPrecision, OrganChoice
from .terminal import SOME_FAILED, progress_bar, say

_Folders = Annotated[
    list[Path],
    Option(
        help="A workspace of reviewed cases, scans with masks or boxes, class folders or a "
        "manifest. Repeatable for whole scans."
    ),
]


def train(
    recipe: Annotated[
        str, Argument(help="A built-in recipe, such as liver-detector, or a recipe file (.toml).")
    ],
    data: _Folders,
    out: Annotated[Path, Option(help="The model folder to write. An unfinished run resumes.")],
    start_from: Annotated[
        Path | None, Option(help="Fine-tune this model: a folder, or a name from `models list`.")
    ] = None,
    cases: Annotated[
        list[str] | None,
        Option("--case", help="Train on this case folder of the workspace alone. Repeatable."),
    ] = None,
    fold: Annotated[int | None, Option(help="Hold this fold's patients out of training.")] = None,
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
    dry_run: Annotated[
        bool, Option("--dry-run", help="Check and summarise the data, and train nothing.")
    ] = False,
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
    from ..api import learning
    from ..training.ranks import Ranks

    with progress_bar() as progress:
        folders = learning.train(
            recipe,
            data,
            out,
            start_from=start_from,
            cases=cases or (),
            fold=fold,
            settings=settings or (),
            crops=crops,
            mine_with=mine_with or (),
            dry_run=dry_run,
            workers=workers,
            ranks=Ranks(processes, machines, machine_number, address.strip()),
            device=device,
            full_precision=full_precision,
            progress=progress,
            announce=say,
        )
    for folder in folders:
        say(f"The model and its curves are in {folder}")


def evaluate(
    data: _Folders,
    out: Annotated[Path, Option(help="The folder for report.html, the metrics and the plots.")],
    models: Annotated[
        list[Path] | None,
        Argument(help="Model folders, or folders of folds and seeds. Else the active models."),
    ] = None,
    organ: Annotated[
        OrganChoice | None, Option(case_sensitive=False, help="Needed unless you name models.")
    ] = None,
    results: Annotated[
        Path | None, Option(help="Score the findings in this workspace, and run no model.")
    ] = None,
    together: Annotated[
        bool, Option("--together", help="Score the detectors as one model set, as in detect.")
    ] = False,
    phase: Annotated[
        str | None, Option(help="Search this phase alone, and not all phases of a study.")
    ] = None,
    pictures: Annotated[
        bool, Option("--pictures", help="Draw each miss and false positive of the detectors.")
    ] = False,
    record_in: Annotated[
        list[Path] | None,
        Option(help="Put the metrics into the card of this model, made by the same recipe."),
    ] = None,
    device: DeviceName = "auto",
    full_precision: FullPrecision = False,
) -> None:
    """Score detectors and classifiers, each only on patients that it was not trained on."""
    from ..api import learning
    from .metrics import show_classifiers, show_detectors

    with progress_bar() as progress:
        metrics = learning.evaluate(
            models or (),
            data,
            out,
            organ=organ,
            results=results,
            together=together,
            phase=phase,
            pictures=pictures,
            record_in=record_in or (),
            device=device,
            full_precision=full_precision,
            progress=progress,
            announce=say,
        )
    if metrics.detectors:
        show_detectors(metrics.detectors)
        say(f"Open {out / 'report.html'}. metrics.json and detections.csv lie beside it.")
    if metrics.classifiers:
        show_classifiers(metrics.classifiers)
        say(f"Wrote classes.json, classes.csv and classes.png to {out}")


def check_gpu(
    device: Annotated[str, Option(help="cuda or cuda:N; or cpu, to try torch itself.")] = "cuda",
) -> None:
    """Compare the GPU with the CPU on the phantom, time both, and train a few steps."""
    from dataclasses import replace

    from ..api.gpu_check import compare_with_cpu, train_a_few_steps
    from ..models.device import choose_device

    chosen, all_agree = choose_device(device), True
    chosen = replace(chosen, full_precision=chosen.full_precision or not chosen.is_gpu)
    for trial in compare_with_cpu(replace(chosen, may_fall_back=False)):
        say(
            f"{trial.organ}: {trial.seconds:.2f} s in torch on the {trial.device}, against "
            f"{trial.cpu_seconds:.2f} s in ONNX Runtime on the CPU. Scores differ by up to "
            f"{trial.score_change:.4f}. {'They agree.' if trial.agrees else 'THEY DISAGREE.'}",
            "" if trial.agrees else "red",
        )
        all_agree &= trial.agrees
    say(f"A few steps of training took {train_a_few_steps(device):.0f} s.")
    if not all_agree:
        raise Exit(SOME_FAILED)
