"""What the worker does for each kind of job. Each imports only what it needs, torch included."""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..core.card import Card, ClassifierCard
from ..core.jobs import (
    Choice,
    DetectJob,
    ExportJob,
    FramingJob,
    Grid,
    Job,
    JobVolume,
    OpinionJob,
    Reply,
)
from ..core.progress import Progress
from ..core.records import from_plain
from ..core.volume import Volume
from ..imaging.masks import organ_median
from ..imaging.source import Acquisition, Source
from ..inference.startup import import_torch
from ..inference.team import team_for
from ..labels.export import SUFFIXES

if TYPE_CHECKING:
    from ..inference.model_set import ModelSet


def detect(job: DetectJob, progress: Progress) -> Reply:
    progress("Loading the models", 0)
    import_torch()
    from ..inference import pipeline
    from ..inference.case import assemble_case

    models = _models(job.choice)
    sources = [_source(job, volume) for volume in job.volumes]
    case = assemble_case(sources, models, known=job.known, progress=progress)
    results = pipeline.detect(case, models, progress=progress)
    return Reply(results=results, device=str(models.device))


def tell_framings(job: FramingJob, progress: Progress) -> Reply:
    cards = (card for card in _team(job.choice).values() if isinstance(card, ClassifierCard))
    return Reply(framings=tuple(card.input for card in cards if card.task == "classify"))


def give_opinions(job: OpinionJob, progress: Progress) -> Reply:
    import_torch()
    from ..inference.classify import View, opinion_of
    from ..inference.organ import find_organ

    models = _models(job.choice)
    views = [View(one.phase, _volume(job, one.grid), one.organ_hu) for one in job.views]
    if job.find_organ:
        (whole,) = views
        if organ := find_organ(whole.volume, models.finder, models.device):
            views = [View(whole.phase, whole.volume, organ_median(whole.volume, organ))]
    opinions = (opinion_of(one, views, job.cuboid, job.diameter_mm) for one in models.classifiers)
    return Reply(opinions=tuple(filter(None, opinions)), organ_hu=views[0].organ_hu)


def export(job: ExportJob, progress: Progress) -> Reply:
    from ..labels.export.case import LoadedCase
    from ..labels.export.formats import write_case
    from ..labels.location import Location, location_in
    from ..labels.store import LABELS_FILE, read_labels

    folder = Path(job.case_folder)
    saved = location_in(folder) or Location(())
    case = LoadedCase(
        folder,
        read_labels(_file(job, LABELS_FILE)),
        Location(job.scan_paths or saved.paths, saved.orientation, saved.patient),
        {digest: _source(job, volume) for digest, volume in job.volumes.items()},
    )
    (form,) = (one for one in SUFFIXES if one == job.form)
    return Reply(notes=tuple(write_case(case, form, Path(job.path))))


def _team(choice: Choice) -> dict[Path, Card]:
    return team_for(choice.organ, [Path(model) for model in choice.models])


def _models(choice: Choice) -> "ModelSet":
    # A card holds the hash of its weights, and a threshold or calibration that may change alone.
    return _load(choice, repr(_team(choice)))


@lru_cache(maxsize=2)
def _load(choice: Choice, team: str) -> "ModelSet":
    """`team` only makes a model that was trained again, or activated, miss the cache."""
    from ..inference.model_set import ModelSet
    from ..models.device import choose_device

    folders = [Path(folder) for folder in choice.models]
    return ModelSet.load(choice.organ, choose_device(choice.device), folders)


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
    )
