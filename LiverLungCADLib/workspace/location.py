"""Where a case's scans lie. A path may name the patient, so it is kept apart from the labels."""

import hmac
import json
import os
import secrets
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from ..core.errors import InputError
from ..core.identity import ScanIdentity, instances_hash
from ..core.labels import CaseVolume, Labels
from ..core.volume import Volume
from ..imaging.readers.source import Source, real_date
from ..imaging.resample import along_patient_axes
from ..imaging.study import Scan, Study
from ..imaging.survey import Survey, survey
from ..util.files import write_atomically
from ..util.records import MALFORMED, read_json, to_json
from .store import keep_copy, locked

LOCATION_FILE = "location.json"
LOCATION_VERSION = 2
_SALT_FILE = ".patient-salt"


class LostSalt(InputError):
    """The secret from which a workspace's pseudonyms were made is gone."""


@dataclass(frozen=True)
class Location:
    """Where a case's scans lie, as `location.json` holds it."""

    paths: tuple[str, ...]
    """Files, folders or archives: absolute, or from the case's folder."""
    orientation: str | None = None
    patient: str = ""
    """The user's own key for the patient, never a DICOM tag."""
    name: str = ""
    """What the user calls the case. For the screen only, since it may come from a path."""
    relative: tuple[str, ...] = field(default=(), compare=False)
    """The paths from the case's folder, for a share that is mounted elsewhere or was moved."""
    case: str = ""
    """The name that the user's list gave the case. Never from a path or a tag."""
    pseudonym: str = ""
    """Of the patient in the tags. The workspace's cases of one patient share it."""
    study_date: str = ""
    """ISO, from the tags."""

    def __post_init__(self) -> None:
        if any(b"\0" in os.fsencode(path) for path in (*self.paths, *self.relative)):
            raise ValueError("a path holds a null character")

    def with_tags_of(self, source: Source, workspace: Path) -> Self:
        """With the pseudonym and the date of one of the case's scans, where it has them."""
        if source.patient:
            _prepare_secret(workspace)
        pseudonym = pseudonym_of(source, workspace) or self.pseudonym
        return replace(self, pseudonym=pseudonym, study_date=source.date or self.study_date)


def write_location(location: Location, folder: Path) -> None:
    """Write a case's location.json.

    A newer version's file is left as it is, and a damaged one is kept as a copy.
    """
    with suppress(ValueError):  # No path leads from one Windows drive to another.
        start = folder.resolve()
        steps = (Path(os.path.relpath(start / path, start)).as_posix() for path in location.paths)
        location = replace(location, relative=tuple(steps))
    file = folder / LOCATION_FILE
    with locked(folder):
        if file.exists() and location_in(folder) is None:
            if _is_newer(content := file.read_bytes()):
                return
            keep_copy(content, file, "damaged")
        write_atomically({file: to_json(location, LOCATION_VERSION)})


def pseudonym_of(source: Source, workspace: Path) -> str:
    """The pseudonym of a scan's patient. Empty if it names none, or the workspace has no salt."""
    if not (source.patient and _has_secret(workspace)):
        return ""
    salt = (workspace / _SALT_FILE).read_bytes()
    digest = hmac.new(salt, ascii(source.patient.casefold()).encode(), "sha256")
    return f"patient-{digest.hexdigest()[:12]}"


def _prepare_secret(workspace: Path) -> None:
    """Make the workspace's salt, without which anyone could try IDs until a pseudonym fits."""
    if _has_secret(workspace):
        return
    with locked(workspace):
        if _has_secret(workspace):
            return
        others = (location_in(file.parent) for file in workspace.glob(f"*/{LOCATION_FILE}"))
        if any(other and other.pseudonym for other in others):
            raise LostSalt(
                f"The workspace's hidden file {_SALT_FILE} is missing or empty, so a patient would "
                "get a second pseudonym. Copy it back. If it is lost, write a long random text "
                "into it, and run the batch again on all scans, with --again."
            )
        write_atomically({workspace / _SALT_FILE: secrets.token_hex().encode()})


def _has_secret(workspace: Path) -> bool:
    return (salt := workspace / _SALT_FILE).is_file() and salt.stat().st_size > 0


def _is_newer(content: bytes) -> bool:
    with suppress(*MALFORMED):
        return bool(json.loads(content)["format_version"] > LOCATION_VERSION)
    return False


def read_location(folder: Path) -> Location:
    """A case's location. A path that is gone is looked for from the case's folder."""
    if not (folder / LOCATION_FILE).exists():
        raise InputError(f"{folder} has no {LOCATION_FILE}, which says where its scans are.")
    location = read_json(Location, folder / LOCATION_FILE, LOCATION_VERSION)
    paths = list(location.paths)
    for place, (path, relative) in enumerate(zip(paths, location.relative, strict=False)):
        if not os.path.exists(folder / path) and os.path.exists(folder / relative):  # noqa: PTH110
            paths[place] = str((folder / relative).parent.resolve() / Path(relative).name)
    return replace(location, paths=tuple(paths), study_date=real_date(location.study_date))


def add_paths(paths: Sequence[Path], folder: Path, source: Source | None = None) -> None:
    """Note further places of a case's scans. The known ones stay: they may serve other readers."""
    old = location_in(folder) or Location((), name=_name_of(paths) if paths else "")
    known = {folder / path for path in old.paths}
    further = [str(path) for path in paths if not known & {path, *path.parents}]
    new = replace(old, paths=(*further, *old.paths))
    try:
        new = new.with_tags_of(source, folder.resolve().parent) if source else new
    finally:  # The paths are worth keeping without a pseudonym too.
        if new != old:
            write_location(new, folder)


def _name_of(paths: Sequence[Path]) -> str:
    """The folders of a study's series go by the folder that holds them."""
    is_study = len(paths) > 1 and all(p.is_dir() and p.parent == paths[0].parent for p in paths)
    return (paths[0].parent if is_study else paths[0]).name


def location_in(folder: Path) -> Location | None:
    """Read a case's location. None if its folder has none, or one that cannot be read."""
    try:
        return read_location(folder)
    except InputError:
        return None


def survey_at(location: Location, folder: Path) -> AbstractContextManager[Survey]:
    """Find the volumes at a case's location. A path that is gone is an error only if all are."""
    paths = [folder / path for path in location.paths]
    # MetaImage without an orientation was once read as LPS. A wrong guess matches no identity.
    return survey(list(filter(os.path.exists, paths)) or paths, location.orientation or "LPS")


def read_study(labels: Labels, location: Location, folder: Path) -> Study:
    """Read the case's scans that lie at `location` again, into the frame of its labels."""
    return Study.as_labelled(labels, read_scans_of(labels, location, folder))


def read_scans_of(labels: Labels, location: Location, folder: Path) -> list[Scan]:
    """Read the case's scans that lie at `location`, each in its own frame, for an open case."""
    found = read_stored_volumes(labels, location, folder)
    return [Scan(source, record, along_patient_axes(stored)) for record, source, stored in found]


def read_stored_volumes(
    labels: Labels, location: Location, folder: Path
) -> list[tuple[CaseVolume, Source, Volume]]:
    """Find the case's volumes by content, and read each on its own grid, the reference first."""
    found = {}
    wanted = {volume.identity.instances_sha256 for volume in labels.volumes}
    with survey_at(location, folder) as there:
        # The likely ones first, which spares decoding a study's other series.
        order = sorted(there.sources, key=lambda s: instances_hash(s.instance_uids) not in wanted)
        for source in order:
            try:
                stored = source.read_ct()
            except InputError:  # A study may hold series of no use.
                continue
            if record := labels.volume_matching(ScanIdentity.of(stored)):
                found[labels.volumes.index(record)] = (record, source, stored)
            if len(found) == len(labels.volumes):
                break
    if 0 not in found:
        raise InputError(f"The scan on which {folder} was labelled is not in {there.where}.")
    return [found[place] for place in sorted(found)]
