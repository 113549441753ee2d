"""What the worker does for the training module, by the same functions as the commands."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ..catalogue.model_archive import import_model
from ..catalogue.training_runs import Run
from ..core.errors import InputError
from ..core.jobs import ActivateJob, CompareJob, Job, Reply, TrainJob
from ..core.progress import Progress
from ..datasets.scans import DataSet


def train(job: TrainJob, progress: Progress) -> Reply:
    from ..models.device import choose_device
    from ..training import train as training
    from ..training.fit import Machine
    from ..training.run_folder import CHECKPOINT_FILE

    run = Run.read(Path(job.run))
    plan, device = run.plan, choose_device(job.device)
    with _temporary_files_in_folder_of(job):
        progress("Reading the cases", 0)
        lesson = training.Lesson.of(
            plan.recipe,
            Path(plan.data),
            start_from=Path(plan.start_from) if plan.start_from else None,
            cases=plan.cases,
            fold=plan.fold,
            settings=plan.settings,
        )
        if isinstance(lesson.data, DataSet) and plan.fold is not None:
            if len({scan.fold == plan.fold for scan in lesson.data.scans}) < 2:
                raise InputError(
                    "These patients are too few to train on some and keep others out. Choose "
                    "more cases, or keep none out."
                )
        source = lesson.recipe.optimisation.pretrained
        resumes = (run.folder / CHECKPOINT_FILE).exists() and lesson.recipe.repeats == 1
        if source and not Path(source).exists() and not resumes and not job.may_download:
            return Reply(download=source)
        folders = training.train(lesson, run.folder, Machine(device), progress)
    names = tuple(import_model(folder).name for folder in folders)
    Run(run.folder, replace(plan, models=names)).save()
    return Reply(models=names, device=str(device))


def compare(job: CompareJob, progress: Progress) -> Reply:
    from ..evaluation.compare import compare
    from ..models.device import choose_device

    old, device = [Path(model) for model in job.old], choose_device(job.device)
    with _temporary_files_in_folder_of(job):
        return Reply(comparison=compare([Path(job.new)], Path(job.data), device, old, progress))


def activate(job: ActivateJob, progress: Progress) -> Reply:
    progress("Checking the model", 0)
    from ..models.folder import activate_if_loadable

    return Reply(models=(activate_if_loadable(Path(job.model)).model,))


@contextmanager
def _temporary_files_in_folder_of(job: Job) -> Iterator[None]:
    """Prepared scans are cached there, and so are removed even if the job is stopped midway."""
    before, tempfile.tempdir = tempfile.tempdir, job.folder
    try:
        yield
    finally:
        tempfile.tempdir = before
