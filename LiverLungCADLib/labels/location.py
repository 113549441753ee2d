"""Where a case's scans lie. A path may name the patient, so it is kept apart from the labels."""

from dataclasses import dataclass
from pathlib import Path

from ..core.errors import InputError
from ..core.files import write_atomically
from ..core.identity import ScanIdentity
from ..core.labels import CaseVolume, Labels
from ..core.records import read_json, to_json
from ..core.volume import Volume
from ..imaging.resample import along_patient_axes
from ..imaging.source import Source
from ..imaging.survey import survey

LOCATION_FILE = "location.json"
LOCATION_VERSION = 1


@dataclass(frozen=True)
class Location:
    paths: tuple[str, ...]
    """Files, folders or archives: absolute, or from the case's folder."""
    orientation: str | None = None
    patient: str = ""
    """The user's own key for the patient, never a DICOM tag."""


@dataclass(frozen=True, eq=False)
class FoundVolume:
    record: CaseVolume
    source: Source
    """Only its description can still be used."""
    volume: Volume
    """Along the patient's axes, in the frame of the labels."""


def write_location(location: Location, folder: Path) -> None:
    write_atomically({folder / LOCATION_FILE: to_json(location, LOCATION_VERSION)})


def read_location(folder: Path) -> Location:
    if not (folder / LOCATION_FILE).exists():
        raise InputError(f"{folder} has no {LOCATION_FILE}, which says where its scans are.")
    return read_json(Location, folder / LOCATION_FILE, LOCATION_VERSION)


def read_volumes(labels: Labels, location: Location, folder: Path) -> list[FoundVolume]:
    """The case's volumes that lie there, the reference first. They are known by their content."""
    found: dict[int, FoundVolume] = {}
    with survey([folder / path for path in location.paths], location.orientation) as there:
        for source in there.sources:
            try:
                stored = source.read_ct()
            except InputError:  # A study may hold series of no use.
                continue
            if record := labels.volume_matching(ScanIdentity.of(stored)):
                volume = along_patient_axes(stored).moved(record.shift_mm)
                found[labels.volumes.index(record)] = FoundVolume(record, source, volume)
            if len(found) == len(labels.volumes):
                break
    if 0 not in found:
        raise InputError(f"The scan on which {folder} was labelled is not in {there.where}.")
    return [found[place] for place in sorted(found)]
