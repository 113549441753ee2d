"""One case of a batch, in whichever process does it."""

import errno
import threading
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from .. import __version__
from ..api.detection import Result, from_mask, load_models
from ..core.errors import InputError, explain, explain_in_terminal
from ..core.labels import CLOSED
from ..core.lesion_types import OrganName
from ..core.phase import Phase
from ..imaging.readers.source import Source
from ..imaging.readers.volume_files import is_volume_file
from ..imaging.survey import SeveralCases, Survey, survey
from ..registry.activation import select_models
from ..workspace.cases import CaseIndex, new_case_folder
from ..workspace.lesion_types import own_types
from ..workspace.location import Location, LostSalt, location_in, write_location
from ..workspace.store import LabelsError, labels_in
from .inputs import CaseInput, digest

if TYPE_CHECKING:
    from ..imaging.study import Study
    from ..inference.model_set import ModelSet

RECORDS = ".batch"
# A Dask worker has many threads, but one case already uses all cores and much memory.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class BatchSettings:
    """What holds for every case of a batch. Most fields are options of `batch`."""

    organ: OrganName
    out: Path
    models: tuple[Path, ...] = ()
    min_score: float | None = None
    orientation: str | None = None
    device: str = "auto"
    full_precision: bool = False
    again: bool = False
    labels: tuple[str, ...] = ()
    made_by: str = ""
    run: str = ""
    """Differs between runs, so that a cluster's workers load the models afresh."""
    method: str = ""
    """The `method_of` the machine that runs the batch. A worker that differs searches nothing."""


@dataclass(frozen=True)
class CaseOutcome:
    """What became of one case, and the name of its results folder."""

    result: Literal["detected", "already done", "left as reviewed", "failed"]
    folder: str = ""
    problem: str = ""
    """Fit for a log: it holds nothing from the tags or the paths."""
    detail: str = ""
    """The whole message, which may name files."""
    disk_is_full: bool = False
    left_out: tuple[str, ...] = ()
    """Sentences on the segments of its mask that were not taken for lesions."""


def method_of(settings: BatchSettings) -> str:
    """A digest of this machine's version and models."""
    # A card holds the hash of its weights, and a threshold or calibration that may change alone.
    cards = select_models(settings.organ, settings.models).values()
    return digest(__version__, *sorted(map(repr, cards)))


def describe_models(settings: BatchSettings) -> str:
    """The processor that runs them, in words. Raises if they cannot be used."""
    with _ONE_AT_A_TIME:
        return str(_models(settings).device)


def do_case(given: CaseInput, settings: BatchSettings) -> CaseOutcome:
    """Search one case and save its results. Any failure is returned, and not raised."""
    try:
        with _ONE_AT_A_TIME:
            return _search_and_save(given, settings)
    except Exception as error:  # Whatever one case does, the others go on.
        full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
        return CaseOutcome(
            "failed", "", _problem(error, given, settings), explain_in_terminal(error), full
        )


class _Nameless(InputError):
    """Its message names no file and no patient."""


def _search_and_save(given: CaseInput, settings: BatchSettings) -> CaseOutcome:
    from ..inference.case import assemble_case
    from ..inference.marked import study_or_crop

    if not (settings.out / RECORDS).is_dir():
        raise _Nameless("A worker does not see the folder for results. It must be on a share.")
    if not all(path.exists() for path in filter(None, [*given.paths, given.mask])):
        raise _Nameless("A file or folder does not exist.")
    models, assemble = _models(settings), study_or_crop if given.mask else assemble_case
    with survey(given.paths, settings.orientation) as found:
        sources = _own_sources(found, given)
        phases = _stated_phases(sources, given)
        study = assemble(sources, models, phases)
        masked = _sources_in(given.mask_of, sources) if given.mask_of and given.paths[1:] else []
        scans = [scan.record.identity for scan in study.scans]
        folder, *_ = _index(settings).folders(scans) or [new_case_folder(settings.out, scans[0])]
        known = labels_in(folder)
        closed = known and known.of(settings.organ).review_status in CLOSED and not settings.again
        if known and not closed and known.volumes != tuple(scan.record for scan in study.scans):
            study = assemble(sources, models, phases, known)
    result = None if closed else _result(study, given, masked, settings)
    covers_all = not known or len(known.volumes) <= len(scans)
    _locate(given, sources[0], settings, folder, covers_all)
    if result is None:
        return CaseOutcome("left as reviewed", folder.name)
    result.save(folder)
    _index(settings).add(folder)
    return CaseOutcome("detected", folder.name, left_out=result.left_out)


def _result(
    study: "Study", given: CaseInput, masked: list[Source], settings: BatchSettings
) -> Result:
    from ..inference import pipeline
    from ..inference.marked import GivenMask

    models = _models(settings)
    if given.mask is None:
        return Result.of(pipeline.detect(study, models, settings.min_score), study, models)
    types = own_types(settings.out, settings.organ)
    mask = GivenMask(given.mask, settings.labels, settings.made_by, types, masked)
    try:
        return from_mask(study, mask, models)
    except InputError as error:
        raise _Nameless(str(error).replace(str(given.mask), "Its mask"), error.option) from error


@lru_cache(maxsize=1)
def _index(settings: BatchSettings) -> CaseIndex:
    return CaseIndex(settings.out)


@lru_cache(maxsize=1)
def _models(settings: BatchSettings) -> "ModelSet":
    if method_of(settings) != settings.method:
        raise _Nameless(
            "A worker has other models, or another version, than the machine that runs the batch."
        )
    return load_models(
        settings.organ,
        settings.models,
        device=settings.device,
        full_precision=settings.full_precision,
    )


def _own_sources(found: Survey, given: CaseInput) -> list[Source]:
    if given.study:
        images = (source for source in found.sources if source.instance_uids)
        own = [image for image in images if digest(image.patient, image.study) == given.study]
        found = replace(found, sources=own, loose_files=0)
    elif given.member:
        own = [source for source in found.sources if _lies_in(source, given.member)]
        found = replace(found, sources=own, loose_files=0)
    try:
        return found.choose()
    except SeveralCases:  # Its message lists the patients.
        raise _Nameless(
            "It holds several patients, studies or volume files, which are never mixed. "
            "List each study's folder or each file in a row of its own."
        ) from None


def _lies_in(source: Source, file: str) -> bool:
    return source.name == file or source.name.startswith(f"{file}, volume ")


def _sources_in(path: Path, sources: list[Source]) -> list[Source]:
    if is_volume_file(path):
        return [source for source in sources if _lies_in(source, str(path))]
    with survey([path]) as there:
        images = {source.instance_uids for source in there.sources} - {()}
    return [source for source in sources if source.instance_uids in images]


def _stated_phases(sources: list[Source], given: CaseInput) -> dict[Source, Phase]:
    stated = {}
    for path, phase in given.phases.items():
        if len(own := _sources_in(path, sources)) != 1:
            raise _Nameless(f"The row for the {phase} phase holds {len(own)} volumes, not one.")
        stated[own[0]] = phase
    return stated


def _locate(
    given: CaseInput, source: Source, settings: BatchSettings, folder: Path, covers_all: bool
) -> None:
    """Write location.json. It keeps the patient's key, and the phases that this input lacks."""
    old = location_in(folder) or Location(())
    kept = () if covers_all else old.paths
    paths = tuple(dict.fromkeys([*kept, *map(str, given.paths)]))
    orientation = settings.orientation or old.orientation
    patient, case = given.patient or old.patient, given.case or old.case
    location = replace(
        old, paths=paths, orientation=orientation, name=given.name, patient=patient, case=case
    )
    write_location(location.with_tags_of(source, settings.out), folder)


def _problem(error: Exception, given: CaseInput, settings: BatchSettings) -> str:
    from ..imaging.study import NoOrgan

    if isinstance(error, _Nameless | LostSalt | MemoryError):
        return explain(error)
    if isinstance(error, NoOrgan):
        return f"No {settings.organ} was found in it."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}."
    if not isinstance(error, InputError):
        return f"An unexpected {type(error).__name__}."
    if isinstance(error, LabelsError):
        return "Its saved labels cannot be read, or belong to several cases."
    if not all(map(is_volume_file, given.paths)):
        return "It holds no CT volume that can be read."  # The cause names images and series.
    message = str(error)
    for path in given.paths:
        message = message.replace(str(path), "the file").replace(path.name, "the file")
    return message[:1].upper() + message[1:]
