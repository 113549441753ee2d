"""A saved case and its prior: reading both for a comparison, and finding the prior again."""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from operator import attrgetter
from pathlib import Path
from typing import TypeVar

from ..core.comparison import EarlierLesion, EarlierStudy
from ..core.cuboid import Cuboid
from ..core.errors import InputError
from ..core.labels import CaseVolume, Labels
from ..core.lesion_types import OrganName
from ..core.phase import Phase
from ..followup.compare import Timepoint, check_two_studies
from ..followup.history import refreshed, studies_up_to
from ..imaging.readers.source import Source
from ..imaging.study import Scan
from ..util.files import write_atomically
from ..util.records import read_json, to_json
from .cases import case_folders, case_folders_in
from .location import LOCATION_FILE, Location, location_in, pseudonym_of
from .saved_case import SavedCase
from .store import LABELS_FILE, OUTLINES_FOLDER

PRIORS_FILE = "priors.json"
PRIORS_VERSION = 1
_NEARLY_AS_MUCH = 0.85
_LONGEST_SERIES = 100

Case = TypeVar("Case", bound=SavedCase)


@dataclass(frozen=True)
class _PriorPlace:
    folder: str
    relative: str
    """From the case's folder, for a workspace that has moved."""
    ct: tuple[str, ...] = ()
    """Its scans, if its own folder does not say where they are."""


@dataclass(frozen=True)
class _Priors:
    """`priors.json`. Paths may name the patient, so they are kept apart from the labels."""

    places: dict[str, _PriorPlace] = field(default_factory=dict)
    """By the short identity of the prior's scan."""


def earlier_cases(
    workspace: Path, folder: Path, source: Source | None = None
) -> list[tuple[Path, Location]]:
    """The workspace's other cases of a case's patient, latest first, less those known to be later.

    `source` tells whose case it is, if it has not been saved yet.
    """
    own = location_in(folder) or Location(())
    pseudonym = own.pseudonym or (pseudonym_of(source, workspace) if source else "")
    date = own.study_date or (source.date if source else "")

    def is_earlier(other: Location) -> bool:
        keys = (own.patient, other.patient)
        now, then = keys if all(keys) else (pseudonym, other.pseudonym)
        is_later = bool(date) and other.study_date > date
        return bool(now) and now.casefold() == then.casefold() and not is_later

    others = (other for other in case_folders_in(workspace) if other.resolve() != folder.resolve())
    found = [(other, its) for other in others if (its := location_in(other)) and is_earlier(its)]
    return sorted(found, key=lambda case: case[1].study_date, reverse=True)


def read_pair(case: SavedCase, prior: SavedCase, organ: OrganName) -> tuple[Timepoint, Timepoint]:
    """One volume of each that shows the organ, of the same phase if they share one."""
    check_two_studies(case.labels, prior.labels)
    if organ not in prior.labels.organs:
        raise InputError(f"The {organ} has been neither searched nor reviewed in {prior.folder}.")
    if not prior.location.paths:
        raise InputError(f"{prior.folder} does not say where its scan is.", "--prior-ct PATH")
    now = read_volume_showing(case, organ, [v.phase for v in _showing(prior.labels, organ)])
    then = read_volume_showing(prior, organ, [now.record.phase])
    return _timepoint(case, organ, now), _timepoint(prior, organ, then)


def _timepoint(case: SavedCase, organ: OrganName, scan: Scan) -> Timepoint:
    date = scan.source.date or case.location.study_date
    return Timepoint(organ, case.labels, scan, case.location.patient, date)


def read_volume_showing(
    case: SavedCase, organ: OrganName, phases: Collection[Phase | None]
) -> Scan:
    """A volume at hand that shows the organ, and if possible is of one of these phases."""

    def read(volume: CaseVolume) -> Scan:
        return replace(case, labels=replace(case.labels, volumes=(volume,))).read_study().reference

    *better, last = sorted(_showing(case.labels, organ), key=lambda v: v.phase not in phases)
    for volume in better:
        with suppress(InputError):
            return read(volume)
    return read(last)


def _showing(labels: Labels, organ: OrganName) -> list[CaseVolume]:
    """A case's reference may be a liver phase, which shows only the bases of the lungs."""
    detection = labels.of(organ).detection
    if not (detection and detection.organ_mask and labels.volumes[1:]):
        return list(labels.volumes)
    bounds = detection.organ_mask.bounds
    spans = (Cuboid.around(v.identity.corners).moved(v.shift_mm) for v in labels.volumes)
    shares = [bounds.share_inside(span) for span in spans]
    least = _NEARLY_AS_MUCH * max(shares)
    return [volume for volume, share in zip(labels.volumes, shares, strict=True) if share >= least]


def remember_prior(folder: Path, prior: SavedCase) -> None:
    """Note in a case's folder where its prior lies, for its pictures and its later changes."""
    place = relative = str(prior.folder.resolve())
    with suppress(ValueError):  # No path leads from one Windows drive to another.
        relative = Path(os.path.relpath(place, folder.resolve())).as_posix()
    own = location_in(prior.folder)
    ct = () if own and own.paths == prior.location.paths else prior.location.paths
    priors = _Priors(_places(folder) | {prior.scan.short: _PriorPlace(place, relative, ct)})
    write_atomically({folder / PRIORS_FILE: to_json(priors, PRIORS_VERSION)})


def _places(folder: Path) -> dict[str, _PriorPlace]:
    try:
        return read_json(_Priors, folder / PRIORS_FILE, PRIORS_VERSION).places
    except InputError:  # It only speeds up a search, and the next comparison writes it anew.
        return {}


def find_prior(folder: Path, study: EarlierStudy, organ: OrganName) -> SavedCase | None:
    """The saved case of an earlier study: where it was, or else beside the case's folder.

    Another folder of that scan may be another reader's, so it counts only if it holds the very
    findings that were compared.
    """
    place = _places(folder).get(study.scan.short)
    ct = tuple(Path(path) for path in place.ct) if place else ()
    for candidate in (folder / place.relative, Path(place.folder)) if place else ():
        with suppress(InputError, ValueError, OSError):
            prior = _read_prior(candidate, ct)
            if prior.scan.matches(study.scan):
                return prior
    with suppress(InputError):
        for candidate in case_folders(folder.resolve().parent, [study.scan]):
            prior = SavedCase.read(candidate)
            if prior.scan.matches(study.scan) and _holds_the_findings_of(
                study, prior.labels, organ
            ):
                return prior
    return None


def _read_prior(folder: Path, ct: tuple[Path, ...]) -> SavedCase:
    """Each study of a series asks for all before it, so what has not changed is parsed once."""
    folder = folder.resolve()
    texts = (folder / name for name in (LABELS_FILE, LOCATION_FILE))
    outlines = frozenset((f.name, f.stat().st_size) for f in folder.glob(f"{OUTLINES_FOLDER}/*"))
    return _parsed(folder, ct, (tuple(f.read_bytes() for f in texts if f.exists()), outlines))


@lru_cache(maxsize=_LONGEST_SERIES)
def _parsed(folder: Path, ct: tuple[Path, ...], content: object) -> SavedCase:
    return SavedCase.read(folder, ct=ct)


def _holds_the_findings_of(study: EarlierStudy, labels: Labels, organ: OrganName) -> bool:
    def marked(its: EarlierStudy) -> dict[str, EarlierLesion]:
        return {lesion.finding_id: lesion for lesion in its.lesions if lesion.size}

    def is_same(then: EarlierLesion, now: EarlierLesion) -> bool:
        measures = attrgetter("cuboid", "presence", "size.long_axis_mm")
        # A record of release 0.4 holds neither a UID nor a reader's words.
        same_words = not then.tracking_uid or (then.type, then.form) == (now.type, now.form)
        return measures(then) == measures(now) and same_words

    recorded, found = marked(study), marked(studies_up_to(study, labels.of(organ), organ)[-1])
    return recorded.keys() == found.keys() and all(is_same(recorded[k], found[k]) for k in found)


def last_changed_ns(case: SavedCase, *, with_priors: bool, later: tuple[str, ...] = ()) -> int:
    """When its labels were saved, or `with_priors` those of any study on which its report rests."""
    times, later = [(case.folder / LABELS_FILE).stat().st_mtime_ns], (*later, case.scan.short)
    for _, prior in _priors_of(case, later) if with_priors else ():
        times.append(last_changed_ns(prior, with_priors=True, later=later))
    return max(times)


def cases_after(folders: Collection[Path]) -> list[Path]:
    """The other cases of their workspaces that rest on one of these, through any comparisons."""
    reached = [folder.resolve() for folder in folders]
    later: dict[Path, list[Path]] = {}
    workspaces = {folder.parent for folder in reached}
    for file in sorted(file for own in workspaces for file in own.glob(f"*/{PRIORS_FILE}")):
        for place in _places(file.parent).values():
            with suppress(OSError, ValueError):
                later.setdefault((file.parent / place.relative).resolve(), []).append(file.parent)
    seen = set(reached)
    for folder in reached:  # It grows as it is walked.
        reached += (new := [own for own in later.get(folder, ()) if own not in seen])
        seen.update(new)
    return reached[len(folders) :]


def _priors_of(case: SavedCase, later: tuple[str, ...]) -> Iterator[tuple[OrganName, SavedCase]]:
    for organ, its in case.labels.organs.items():
        prior = find_prior(case.folder, its.comparison.prior, organ) if its.comparison else None
        if prior and prior.scan.short not in later:
            yield organ, prior.only(organ)


def up_to_date(case: Case, later: tuple[str, ...] = ()) -> Case:
    """Bring a case's comparisons up to date with what readers have since changed in its priors.

    A prior that is not found stays as it was recorded. `later` are the scans that led here.
    """
    labels, later = case.labels, (*later, case.scan.short)
    for organ, prior in _priors_of(case, later):
        earlier = up_to_date(prior, later).labels.of(organ)
        labels = labels.with_organ(organ, refreshed(labels.of(organ), earlier, organ))
    return replace(case, labels=labels)
