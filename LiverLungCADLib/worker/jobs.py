"""What the worker does for each kind of job. Each imports only what it needs, torch included."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..api import detection
from ..core.errors import InputError
from ..core.progress import Progress
from ..core.records import from_plain
from ..core.volume import Array, Volume
from ..datasets.scans import DataSet
from ..imaging.masks import organ_median
from ..imaging.readers.acquisition import Acquisition
from ..imaging.readers.source import Source
from ..models.device import IDLE_CARD, choose_device
from ..registry.archive import import_model
from ..registry.training_runs import TrainingRun
from .protocol import (
    ActivateJob,
    CompareJob,
    DetectJob,
    ExportJob,
    Grid,
    HeldVolume,
    Job,
    JobVolume,
    ModelSelection,
    OutlineJob,
    PredictionJob,
    Reply,
    TrainJob,
)

if TYPE_CHECKING:
    from ..inference.assess import LesionsInView
    from ..inference.model_set import ModelSet

_MOST_HELD = 4
_held: dict[str, Array] = {}
"""The voxels of `HeldVolume`s, the last used last."""
_seen: dict[str, "LesionsInView"] = {}
"""Of the volumes that were clicked last, so that the detectors run on them only once."""


class LacksVolumes(Exception):
    """Its arguments are the keys of the volumes that the worker does not hold."""


def detect(job: DetectJob, progress: Progress) -> Reply:
    """Search the volumes that Slicer sent, and answer with new labels."""
    progress("Loading the models", 0)
    models, sources = _models(job.choice), [_source(job, volume) for volume in job.volumes]
    result = detection.detect(
        sources, job.choice.organ, models=models, known=job.known, progress=progress
    )
    # Slicer has its own offer to install what the card needs.
    return Reply(results=result.labels, device=result.device.replace(f" ({IDLE_CARD})", ""))


def predict(job: PredictionJob, progress: Progress) -> Reply:
    """Ask the classifiers about one cuboid."""
    models = _models(job.choice)
    from ..inference.classify import View, predictions_of
    from ..inference.segment import segment_organ

    views = [View(view.phase, _volume(job, view.grid), view.organ_hu) for view in job.views]
    if job.find_organ:
        (whole,) = views
        if organ := segment_organ(whole.volume, models.organ, models.segmenter):
            views = [View(whole.phase, whole.volume, organ_median(whole.volume, organ))]
    predictions = predictions_of(models.classifiers, views, job.cuboid, job.diameter_mm)
    return Reply(predictions=predictions, organ_hu=views[0].organ_hu)


def outline(job: OutlineJob, progress: Progress) -> Reply:
    """Outline the lesion at a reader's clicks, or in a box."""
    from ..inference.assess import LesionsInView, outline_at

    phases, models = _held_volumes(job, job.volumes), _models(job.choice)
    key = repr([(volume.key, volume.affine) for volume in job.volumes])
    if key not in _seen or _seen[key].models is not models:
        _seen.clear()
        _seen[key] = LesionsInView(phases, models)
    seen = _seen[key]
    return Reply(outline=outline_at(job.prompt, seen.volumes, models, seen) if job.prompt else None)


def _held_volumes(job: Job, volumes: Sequence[HeldVolume]) -> list[Volume]:
    for volume in volumes:
        if volume.key in _held:
            _held[volume.key] = _held.pop(volume.key)
        elif volume.file:
            _held[volume.key] = np.load(_file(job, volume.file))
    for key in list(_held)[: -max(_MOST_HELD, len(volumes))]:
        del _held[key]
    if lacking := [volume.key for volume in volumes if volume.key not in _held]:
        raise LacksVolumes(*lacking)
    return [Volume(_held[volume.key], np.array(volume.affine)) for volume in volumes]


def export(job: ExportJob, progress: Progress) -> Reply:
    """Write an open case in one format."""
    from ..labels.export.case import LoadedCase
    from ..labels.export.formats import write_case
    from ..labels.location import Location, location_in
    from ..labels.store import LABELS_FILE, read_labels

    folder = Path(job.case_folder)
    saved = location_in(folder) or Location(())
    case = LoadedCase(
        folder,
        read_labels(_file(job, LABELS_FILE)),
        replace(saved, paths=job.scan_paths or saved.paths),
        {digest: _source(job, volume) for digest, volume in job.volumes.items()},
    )
    return Reply(notes=tuple(write_case(case, job.form, Path(job.path), name_patient=True)))


def _models(choice: ModelSelection) -> "ModelSet":
    # A card holds the hash of its weights, and a threshold or calibration that may change alone.
    return _load(choice, repr(choice.cards()))


@lru_cache(maxsize=2)
def _load(choice: ModelSelection, model_set: str) -> "ModelSet":
    """`model_set` only makes a model that was trained again, or activated, miss the cache."""
    return detection.load_models(choice.organ, choice.models, device=choice.device)


def _file(job: Job, name: str) -> Path:
    assert job.folder is not None
    return Path(job.folder, name)


def _volume(job: Job, grid: Grid) -> Volume:
    return Volume(np.load(_file(job, grid.file)), np.array(grid.affine))


def _source(job: Job, volume: JobVolume) -> Source:
    file = _file(job, volume.grid.file)
    slices, rows, columns = np.load(file, mmap_mode="r").shape
    return Source(
        volume.name,
        slices,
        (columns, rows),
        np.array(volume.grid.affine),
        lambda: np.load(file),
        from_plain(Acquisition, volume.acquisition),
        study=volume.study,
        instance_uids=volume.instance_uids,
        notes=volume.notes,
        image_numbers=volume.image_numbers,
    )


def train(job: TrainJob, progress: Progress) -> Reply:
    """Run or resume a planned training, and put its models into the store."""
    from ..training import train as training
    from ..training.fit import CHECKPOINT_FILE, Machine

    run = TrainingRun.read(Path(job.run))
    plan, device = run.plan, choose_device(job.device)
    with _temporary_files_in_folder_of(job):
        progress("Reading the cases", 0)
        config = training.TrainingConfig(
            plan.recipe,
            Path(plan.data),
            start_from=Path(plan.start_from) if plan.start_from else None,
            cases=plan.cases,
            fold=plan.fold,
            settings=plan.settings,
            progress=progress,
        )
        if isinstance(config.data, DataSet) and plan.fold is not None:
            if len({scan.fold == plan.fold for scan in config.data.scans}) < 2:
                raise InputError(
                    "These patients are too few to train on some and keep others out. Choose "
                    "more cases, or keep none out."
                )
        source = config.recipe.optimisation.pretrained
        resumes = (run.folder / CHECKPOINT_FILE).exists() and config.recipe.repeats == 1
        if source and not Path(source).exists() and not resumes and not job.may_download:
            return Reply(download=source)
        notes: list[str] = []
        folders = training.train(config, run.folder, Machine(device), progress, notes.append)
    names = tuple(import_model(folder).name for folder in folders)
    TrainingRun(run.folder, replace(plan, models=names)).save()
    return Reply(models=names, device=str(device), notes=tuple(notes))


def compare(job: CompareJob, progress: Progress) -> Reply:
    """Score a new model against the old ones on held-out patients."""
    from ..evaluation.compare import compare

    old, device = [Path(model) for model in job.old], choose_device(job.device)
    with _temporary_files_in_folder_of(job):
        return Reply(comparison=compare([Path(job.new)], Path(job.data), device, old, progress))


def activate(job: ActivateJob, progress: Progress) -> Reply:
    """Make a model the default, if it loads."""
    progress("Checking the model", 0)
    from ..models.ready import activate_if_loadable

    return Reply(models=(activate_if_loadable(Path(job.model)).model,))


@contextmanager
def _temporary_files_in_folder_of(job: Job) -> Iterator[None]:
    """Prepared scans are cached there, and so are removed even if the job is stopped midway."""
    before, tempfile.tempdir = tempfile.tempdir, job.folder
    try:
        yield
    finally:
        tempfile.tempdir = before
