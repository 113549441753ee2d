"""A saved case, with the way to its scans."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from ..core.errors import InputError
from ..core.identity import ScanIdentity, instances_hash
from ..core.labels import Labels
from ..core.lesion_types import OrganName
from ..core.volume import Volume
from ..imaging.readers.source import Source
from ..imaging.resample import along_patient_axes
from ..imaging.study import Scan, Study
from ..organs import organ_named
from ..reporting.report import Subject
from .location import (
    LOCATION_FILE,
    Location,
    read_location,
    read_stored_volumes,
    read_study,
    survey_at,
)
from .store import LABELS_FILE, read_labels


class Unfinished(InputError):
    """The format would pass an unfinished review off as the truth."""


@dataclass(frozen=True)
class SavedCase:
    """A results folder's labels, and where its scans lie."""

    folder: Path
    labels: Labels
    """Of the organs to export."""
    location: Location

    @classmethod
    def read(
        cls,
        folder: Path,
        organ: OrganName | None = None,
        ct: Sequence[Path] = (),
        orientation: str | None = None,
    ) -> Self:
        """Read a results folder. `ct` and `orientation` win over what it says of its scans."""
        labels = read_labels(folder / LABELS_FILE)
        saved = read_location(folder) if (folder / LOCATION_FILE).exists() else Location(())
        location = replace(saved, orientation=orientation or saved.orientation)
        if paths := tuple(str(path.absolute()) for path in ct):  # Its tags may be anonymised.
            location = replace(location, paths=paths, study_date="")
        return cls(folder, labels, location).only(organ and organ_named(organ).name)

    @property
    def scan(self) -> ScanIdentity:
        """The identity of its reference volume."""
        return self.labels.volumes[0].identity

    @property
    def patient(self) -> str:
        """The user's key or a pseudonym, for tables and lists. Empty if there is neither."""
        return self.location.patient or self.location.pseudonym

    def only(self, organ: OrganName | None) -> Self:
        """Without the other organs. None keeps all."""
        organs = {organ: self.labels.of(organ)} if organ else self.labels.organs
        return replace(self, labels=replace(self.labels, organs=organs))

    def require_results(self) -> None:
        """Raise `Unfinished` if no organ has been searched or reviewed."""
        if not self.labels.organs:
            raise Unfinished(f"No organ has been searched or reviewed in {self.folder}.")

    def known_location(self) -> Location:
        """Where its scans lie. Raises if nothing says so."""
        if not self.location.paths:
            raise InputError(
                f"{self.folder} does not say where its scan is. Export it alone, and name it.",
                "--ct PATH",
            )
        return self.location

    def read_study(self) -> Study:
        """Read its scans, into the frame of its labels."""
        return read_study(self.labels, self.known_location(), self.folder)

    def find_tags(self) -> Source | None:
        """Its reference volume's description, if that is DICOM and at hand. It reads no pixel."""
        wanted = self.scan.instances_sha256
        if not (self.location.paths and wanted):
            return None
        with suppress(InputError), survey_at(self.location, self.folder) as found:
            same = (s for s in found.sources if instances_hash(s.instance_uids) == wanted)
            return next(same, None)
        return None

    def subject(self, *, by_name: bool) -> Subject:
        """Whose report it is: by its scan's tags and the user's own key, or else by its name.

        Without `by_name` it uses neither the tags' name and ID nor a name from the scan's path.
        """
        known, source = self.location, self.find_tags()
        names = [source.patient if source and by_name else "", known.patient]
        case = known.case or (by_name and known.name) or self.folder.resolve().name
        patient = ", ".join(filter(None, names)) or f"case {case}"
        return Subject(patient, (source.date if source else "") or known.study_date)

    def read_reference(self) -> Volume:
        """Its reference volume, on the grid on which it is stored."""
        alone = replace(self.labels, volumes=self.labels.volumes[:1])
        ((_, _, volume),) = read_stored_volumes(alone, self.known_location(), self.folder)
        return volume


@dataclass(frozen=True)
class LoadedCase(SavedCase):
    """A case that is open in Slicer, whose volumes may have come from no file."""

    sources: Mapping[str, Source]
    """By the hash of their voxels in the labels."""

    def read_study(self) -> Study:
        if self.scan.voxels_sha256 not in self.sources:
            return super().read_study()
        scans = (
            Scan(source, record, along_patient_axes(source.read_ct()))
            for record in self.labels.volumes
            if (source := self.sources.get(record.identity.voxels_sha256))
        )
        return Study.as_labelled(self.labels, scans)

    def read_reference(self) -> Volume:
        source = self.sources.get(self.scan.voxels_sha256)
        return source.read_ct() if source else super().read_reference()


def find_cases(path: Path) -> list[Path]:
    """The results folder that `path` is, or those in the workspace that it is."""
    if path.name == LABELS_FILE and path.is_file():
        return [path.parent]
    if not path.is_dir():
        raise InputError(f"{path} is not a folder." if path.exists() else f"{path} does not exist.")
    # A case that has a location and no labels has failed, which the export should say.
    patterns = (LABELS_FILE, f"*/{LABELS_FILE}", f"*/{LOCATION_FILE}")
    folders = sorted({file.parent for pattern in patterns for file in path.glob(pattern)})
    if not folders:
        raise InputError(f"There is no {LABELS_FILE} in {path} or in its subfolders.")
    return folders
