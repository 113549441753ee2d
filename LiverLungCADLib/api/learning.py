"""Training models and scoring them. Both need the `train` extra."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.errors import InputError
from ..core.phase import PHASES, phase_named
from ..datasets.layouts import read_data_set, read_source
from ..datasets.scans import DataSet
from ..evaluation.class_report import write_class_report
from ..evaluation.classifiers import evaluate_classifiers
from ..evaluation.detectors import evaluate_detectors
from ..evaluation.evaluator import Evaluator, cards_under
from ..evaluation.report import write_mistakes, write_report
from ..evaluation.reporting import record_results
from ..models.device import choose_device
from ..registry.card import ClassifierCard, read_card
from ..util.progress import Progress, silent
from . import Paths, StrPath, as_path, as_paths

if TYPE_CHECKING:
    from ..training.ranks import Ranks


def train(
    recipe: StrPath,
    data: Paths,
    out: StrPath,
    *,
    start_from: StrPath | None = None,
    cases: Sequence[str] = (),
    fold: int | None = None,
    settings: str | Sequence[str] = (),
    crops: StrPath | None = None,
    mine_with: Paths = (),
    dry_run: bool = False,
    workers: int | None = None,
    ranks: "Ranks | None" = None,
    device: str = "auto",
    full_precision: bool = False,
    progress: Progress = silent,
    announce: Callable[[str], None] = lambda line: None,
) -> list[Path]:
    """Train an organ segmenter, a detector or a classifier. An unfinished run in `out` resumes.

    Args:
        recipe: The name of a built-in recipe, such as "liver-detector", or a .toml file.
        data: A workspace of reviewed cases, or labelled data in any layout of the manual.
            Several folders of whole scans are taken together.
        out: The model folder to write.
        start_from: The folder or name of a model to fine-tune.
        cases: Train on these case folders of the workspace alone.
        fold: Hold this fold's patients out.
        settings: Changes to the recipe, as in "optimisation.epochs=5".
        crops: A folder of nodule crops, to paste into chest scans.
        mine_with: Detectors, whose false positives become hard examples.
        dry_run: Check the data, announce its summary, write labels.png, and train nothing.
        workers: Processes that prepare samples.
        ranks: The processes and machines that train together. The default is this process.
        device: "auto", "cpu", "cuda" or "cuda:N".
        full_precision: Use float32 even where a faster format exists.
        progress: Called with the name of a stage and how much of it is done, 0 to 1.
        announce: Called with each line of the data's summary, with all that is left out.

    Returns:
        The model folders: `out`, or one within it for each of the recipe's repeats.
    """
    from ..training import train as training  # Lightning is slow to import.
    from ..training.fit import Machine
    from ..training.ranks import Ranks

    config = training.TrainingConfig(
        str(as_path(recipe)),
        as_paths(data),
        start_from=as_path(start_from) if start_from else None,
        cases=[cases] if isinstance(cases, str) else cases,
        fold=fold,
        settings=[settings] if isinstance(settings, str) else settings,
        crops=as_path(crops) if crops else None,
        mine_with=as_paths(mine_with),
        progress=progress,
    )
    machine = Machine(
        choose_device(device, full_precision=full_precision), workers, ranks or Ranks()
    )
    return training.train(config, as_path(out), machine, progress, announce, dry_run)


@dataclass(frozen=True)
class Evaluation:
    """The metrics of an evaluation. Each is None if no model of its kind was given."""

    detectors: dict[str, Any] | None
    """As in metrics.json."""
    classifiers: dict[str, Any] | None
    """As in classes.json."""


def evaluate(
    models: Paths,
    data: Paths,
    out: StrPath,
    *,
    together: bool = False,
    phase: str | None = None,
    pictures: bool = False,
    record_in: Paths = (),
    device: str = "auto",
    full_precision: bool = False,
    progress: Progress = silent,
    announce: Callable[[str], None] = lambda line: None,
) -> Evaluation:
    """Score detectors and classifiers, each only on patients that it was not trained on.

    Args:
        models: Model folders, or folders of them: folds, seeds and organ segmenters.
        data: Labelled data, as for `train`.
        out: The folder for the metrics and plots.
        together: Score the detectors as one model set, as `detect` runs them.
        phase: Search this contrast phase alone. By default a study's phases are fused.
        pictures: Draw each miss and false positive of the detectors.
        record_in: Models of the same recipe, whose cards get the metrics.

    The other arguments are those of `train`.
    """
    processor = choose_device(device, full_precision=full_precision)
    evaluator = Evaluator(cards_under(as_paths(models)), processor)
    has_classifiers = any(isinstance(card, ClassifierCard) for card in evaluator.cards.values())
    source, out = read_source(as_paths(data), evaluator.organ, progress), as_path(out)
    detected = classified = None
    only = phase_named(phase) if phase else None
    if phase and not only:
        raise InputError(f"Unknown phase {phase!r}: choose from {', '.join(PHASES)}.")
    for note in source.notes if isinstance(source, DataSet) else ():
        announce(note)
    if evaluator.folders("detect") or not has_classifiers:
        scans = read_data_set(source, evaluator.organ)
        runs = evaluate_detectors(evaluator, scans, together, progress, only)
        for note in dict.fromkeys(note for run in runs for note in run.notes):
            announce(note)
        _announce_seen(((run.name, run.trained_on) for run in runs), announce)
        detected = write_report(runs, out)
        if pictures:
            write_mistakes(runs, scans, out, progress)
    if has_classifiers:
        asked = evaluate_classifiers(evaluator, source, progress, announce)
        _announce_seen(((run.card.name, run.trained_on) for run in asked), announce)
        classified = write_class_report(asked, out)
    for folder in as_paths(record_in):
        metrics = classified if isinstance(read_card(folder), ClassifierCard) else detected
        record_results(metrics["runs"] if metrics else [], folder)
    return Evaluation(detected, classified)


def _announce_seen(runs: Iterable[tuple[str, set[str]]], announce: Callable[[str], None]) -> None:
    for name, patients in dict(runs).items():
        if patients:
            announce(f"{len(patients)} patient(s) are left out: {name} was trained on their scans.")
