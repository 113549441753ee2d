"""Training models and scoring them. Training, and scoring a classifier, need the `train` extra."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.errors import InputError
from ..datasets.layouts import read_data_set, read_source
from ..datasets.scans import DataSet
from ..evaluation.detectors import DetectorRun, evaluate_detectors, evaluate_stored
from ..evaluation.evaluator import Evaluator, cards_under, organ_of
from ..evaluation.report import write_mistakes, write_report
from ..evaluation.reporting import record_results
from ..models.device import choose_device
from ..organs import organ_named
from ..registry.activation import active_cards
from ..registry.card import Card, ClassifierCard, ModelCard, read_card
from ..util.progress import Progress, silent
from . import Paths, StrPath, as_path, as_paths
from .reading import required_phase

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
    models: Paths = (),
    data: Paths = (),
    out: StrPath = "evaluation",
    *,
    organ: str | None = None,
    results: StrPath | None = None,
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
        models: Model folders, or folders of them: folds, seeds and organ segmenters. The default
            is the active detectors of `organ`, as `detect` runs them.
        data: Labelled data, as for `train`.
        out: The folder for report.html, the metrics and the plots.
        organ: Needed unless `models` are given.
        results: Score the findings that this workspace holds, and run no model.
        together: Score the detectors as one model set, as `detect` runs them.
        phase: Search this contrast phase alone. By default a study's phases are fused.
        pictures: Draw each miss and false positive of the detectors.
        record_in: Models of the same recipe, whose cards get the metrics.

    The other arguments are those of `train`.
    """
    only, folders, out = required_phase(phase) if phase else None, as_paths(models), as_path(out)
    if results and (folders or phase):
        raise InputError("Stored results are scored as they are, without models or a phase.")
    cards = _under_test(folders, organ)
    organ = organ_of(cards) if folders else organ_named(str(organ)).name
    if not as_paths(data):
        raise InputError("No labelled data was given.", "--data FOLDER")
    source = read_source(as_paths(data), organ, progress)
    for note in source.notes if isinstance(source, DataSet) else ():
        announce(note)

    def report(runs: list[DetectorRun], scans: DataSet) -> dict[str, Any]:
        for note in dict.fromkeys(note for run in runs for note in run.notes):
            announce(note)
        _announce_seen(((run.name, run.trained_on) for run in runs), announce)
        if pictures:
            write_mistakes(runs, scans, out, progress)
        return write_report(runs, out, scans, can_adopt=not (folders or results))

    if results:
        scans = read_data_set(source, organ)
        run = evaluate_stored(as_path(results), organ, scans, progress)
        return Evaluation(report([run], scans), None)
    evaluator = Evaluator(cards, choose_device(device, full_precision=full_precision))
    has_classifiers = any(isinstance(card, ClassifierCard) for card in cards.values())
    detected = classified = None
    if evaluator.folders("detect") or not has_classifiers:
        scans, as_one_set = read_data_set(source, organ), together or not folders
        detected = report(evaluate_detectors(evaluator, scans, as_one_set, progress, only), scans)
    if has_classifiers:
        from ..evaluation.class_report import write_class_report  # These need the extra.
        from ..evaluation.classifiers import evaluate_classifiers

        asked = evaluate_classifiers(evaluator, source, progress, announce)
        _announce_seen(((run.card.name, run.trained_on) for run in asked), announce)
        classified = write_class_report(asked, out)
    for folder in as_paths(record_in):
        metrics = classified if isinstance(read_card(folder), ClassifierCard) else detected
        record_results(metrics["runs"] if metrics else [], folder)
    return Evaluation(detected, classified)


def _under_test(folders: Sequence[Path], organ: str | None) -> dict[Path, Card]:
    if folders:
        cards = cards_under(folders)
        if organ and organ_of(cards) != organ_named(organ).name:
            raise InputError(f"These models are for the {organ_of(cards)}, not the {organ}.")
        return cards
    if organ is None:
        raise InputError("Name the organ, or the models to score.", "--organ NAME")
    active = active_cards(organ_named(organ).name).items()
    return {folder: card for folder, card in active if isinstance(card, ModelCard)}


def _announce_seen(runs: Iterable[tuple[str, set[str]]], announce: Callable[[str], None]) -> None:
    for name, patients in dict(runs).items():
        if patients:
            announce(f"{len(patients)} patient(s) are left out: {name} was trained on their scans.")
