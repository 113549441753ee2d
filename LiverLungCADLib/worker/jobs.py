"""What the worker does for each kind of job. Each imports only what it needs, torch included."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..api import detection
from ..core.errors import InputError
from ..core.labels import Labels
from ..core.outline import Outline
from ..core.packed_maps import PackedMask
from ..core.volume import Array, Volume
from ..datasets.scans import DataSet
from ..imaging.readers.source import Source
from ..imaging.readers.volume_files import write_volume
from ..models.device import IDLE_CARD, choose_device
from ..registry.archive import import_model
from ..registry.trainings import TrainingRun
from ..util.progress import Progress
from ..workspace.location import Location, write_location
from ..workspace.store import LABELS_FILE
from .protocol import (
    Activated,
    ActivateJob,
    Assessed,
    AssessJob,
    CaseJob,
    Compared,
    CompareJob,
    Detected,
    DetectJob,
    Exported,
    ExportJob,
    JobVolume,
    ModelSelection,
    NeedsDownload,
    OutlineJob,
    PredictionJob,
    PriorJob,
    Registered,
    RemeasureJob,
    Trained,
    TrainJob,
)

if TYPE_CHECKING:
    from ..inference.assess import Assessment
    from ..inference.model_set import ModelSet
    from ..workspace.saved_case import LoadedCase

_MOST_HELD = 4
_held: dict[str, Array] = {}
"""The voxels of `JobVolume`s by their keys, the last used last."""
_DEMO_SCAN, _DEMO_READER = "portal.nrrd", "demo"


def hold(volumes: Sequence[JobVolume], folder: Path) -> bool:
    """Keep the voxels that came in a job's folder. Returns whether it has all that it needs."""
    for key in (volume.key for volume in volumes):
        if key in _held:
            _held[key] = _held.pop(key)
        elif (file := folder / f"{key}.npy").exists():
            _held[key] = np.load(file)
    for key in list(_held)[: -max(_MOST_HELD, len(volumes))]:
        del _held[key]
    return all(volume.key in _held for volume in volumes)


def search(job: DetectJob, progress: Progress) -> Detected:
    """Search the volumes that Slicer sent."""
    progress("Loading the models", 0)
    models, sources = _models(job.choice), list(map(_source, job.volumes))
    result = detection.detect(
        sources, job.choice.organ, models=models, known=job.known, progress=progress
    )
    # Slicer has its own offer to install what the card needs.
    return Detected(result.labels, result.device.replace(f" ({IDLE_CARD})", ""))


def assess(job: AssessJob, progress: Progress) -> Assessed:
    """Outline or classify one lesion, as `detect` and `classify` do."""
    assessment = _assessment(job.choice, repr(job.choice.cards()), job.volumes, job.organ_mask)
    if isinstance(job, OutlineJob):
        return Assessed(outline=assessment.outline(job.prompt, job.seen_in))
    if isinstance(job, PredictionJob):
        return Assessed(predictions=assessment.classify(job.cuboid, job.diameter_mm))
    _ = assessment.boxes_seen  # While the reader is still aiming.
    return Assessed()


def remeasure_prior(job: RemeasureJob, progress: Progress) -> Assessed:
    """Measure a prior's lesions as the open case's are measured."""
    from ..inference.remeasure import remeasure
    from ..workspace.saved_case import SavedCase

    prior = SavedCase.read(Path(job.folder), ct=[Path(job.folder, p) for p in job.scan_paths])
    return Assessed(sizes=remeasure(prior, job.lesions, _models(job.choice)))


def register_prior(job: PriorJob, progress: Progress) -> Registered:
    """Compare an open case with a saved one, as `follow_up` does."""
    from ..followup.compare import compare_studies
    from ..workspace.priors import read_pair, up_to_date
    from ..workspace.saved_case import SavedCase

    if job.is_demo:
        write_demo_prior(Path(job.prior_folder))
    case = _open_case(job, job.patient, job.study_date)
    now, then = read_pair(case, up_to_date(SavedCase.read(Path(job.prior_folder))), job.organ)
    comparison = compare_studies(now, then, job.days, same_patient=job.same_patient)
    np.save(job.voxels_file, then.volume.voxels)
    return Registered(comparison, tuple(map(tuple, then.volume.affine.tolist())))


def export(job: ExportJob, progress: Progress) -> Exported:
    """Write an open case in one format."""
    from ..labels.export.formats import write_case

    case = _open_case(job)
    if job.scan_paths:
        case = replace(case, location=replace(case.location, paths=job.scan_paths))
    return Exported(tuple(write_case(case, job.form, Path(job.path), name_patient=True)))


def _open_case(job: CaseJob, patient: str = "", date: str = "") -> "LoadedCase":
    from ..workspace.location import Location, location_in
    from ..workspace.saved_case import LoadedCase

    folder = Path(job.case_folder)
    sources = {
        its.record.identity.voxels_sha256: replace(_source(its), patient=patient, study_date=date)
        for its in job.volumes
    }
    return LoadedCase(folder, job.labels, location_in(folder) or Location(()), sources)


def _models(choice: ModelSelection) -> "ModelSet":
    # A card holds the hash of its weights, and a threshold or calibration that may change alone.
    return _load(choice, repr(choice.cards()))


@lru_cache(maxsize=2)
def _load(choice: ModelSelection, cards: str) -> "ModelSet":
    """`cards` only makes a model that was trained again, or activated, miss the cache."""
    return detection.load_models(choice.organ, choice.models, device=choice.device)


@lru_cache(maxsize=3)
def _assessment(
    choice: ModelSelection, cards: str, volumes: tuple[JobVolume, ...], packed: PackedMask | None
) -> "Assessment":
    """Kept, so that the organ is outlined and searched once for all of a reader's clicks."""
    from ..imaging.resample import along_patient_axes
    from ..imaging.study import Scan, Study
    from ..inference.assess import Assessment
    from ..inference.segment import segment_organ

    models, scans = _models(choice), []
    for volume in volumes:
        source = _source(volume)
        scan = Scan(source, volume.record, along_patient_axes(source.read_mask()))
        scans.append(scan.placed(volume.record))
    first = scans[0].volume
    mask = packed.unpack() if packed else segment_organ(first, models.organ, models.segmenter)
    return Assessment(Study(tuple(replace(scan, mask=mask) for scan in scans)), models)


def _source(volume: JobVolume) -> Source:
    voxels, numbers = _held[volume.key], volume.record.image_numbers
    stored = Volume(voxels, np.array(volume.affine), volume.instance_uids, volume.notes, numbers)
    source = replace(Source.of(stored, volume.name), read_voxels=lambda: voxels)
    return replace(source, study=volume.study, acquisition=volume.acquisition)


def train(job: TrainJob, progress: Progress) -> Trained | NeedsDownload:
    """Run or resume a planned training, and put its models into the store."""
    from ..training import train as training
    from ..training.fit import CHECKPOINT_FILE, Machine

    run = TrainingRun.read(Path(job.run))
    plan, device = run.plan, choose_device(job.device)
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
        return NeedsDownload(source)
    notes: list[str] = []
    folders = training.train(config, run.folder, Machine(device), progress, notes.append)
    names = tuple(import_model(folder).name for folder in folders)
    TrainingRun(run.folder, replace(plan, models=names)).save()
    return Trained(names, device.name, tuple(notes))


def compare(job: CompareJob, progress: Progress) -> Compared:
    """Score a new model against the old ones on held-out patients."""
    from ..evaluation.compare import compare_models

    old, device = [Path(model) for model in job.old], choose_device(job.device)
    return Compared(compare_models([Path(job.new)], Path(job.data), device, old, progress))


def activate(job: ActivateJob, progress: Progress) -> Activated:
    """Make a model the default, if it loads."""
    progress("Checking the model", 0)
    from ..models.ready import activate_if_loadable

    activate_if_loadable(Path(job.model))
    return Activated()


def write_demo_prior(folder: Path) -> None:
    """Unless it is there already. Its outlines are the phantom's true ones."""
    from ..core.edits import Editor
    from ..imaging.measure import ellipsoid_in
    from ..imaging.study import Scan
    from ..synthetic.phantom import DEMO_NODULES, prior_phantom
    from ..workspace.open_case import OpenCase

    if (folder / LABELS_FILE).exists():
        return
    phantom = prior_phantom()
    write_location(Location((_DEMO_SCAN,), name="Phantom, prior"), folder)
    write_volume(phantom.volume, folder / _DEMO_SCAN)
    scan = Scan.of(phantom.volume, "portal")
    work = OpenCase(folder, Labels((scan.record,)))
    work.scans, nodules = [scan], -len(DEMO_NODULES)
    for organ, lesions in ("liver", phantom.lesions[:nodules]), ("lung", phantom.lesions[nodules:]):
        editor = Editor(organ, work.labels.of(organ), _DEMO_READER)
        for lesion in lesions:
            outline = Outline.of(ellipsoid_in(lesion.cuboid), reader=_DEMO_READER)
            editor = replace(editor, labels=editor.draw(outline))
        work.edit(organ, editor.set_status("done"))
