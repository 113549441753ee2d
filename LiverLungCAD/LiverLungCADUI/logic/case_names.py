"""What the panels' lists call a workspace's cases."""

from dataclasses import replace
from pathlib import Path

from LiverLungCADLib.core.lesion_types import OrganName
from LiverLungCADLib.workspace.cases import WorklistEntry, in_order, read_worklist

from ..scene.dicom_database import patient_in
from ..words import patient_name


def named(entry: WorklistEntry) -> WorklistEntry:
    """Slicer's DICOM database names its folders by hashes, so a case there goes by its patient."""
    return replace(entry, name=patient_name(patient_in(Path(entry.scan))) or entry.name)


def read_named_worklist(workspace: Path, organ: OrganName) -> list[WorklistEntry]:
    return in_order(map(named, read_worklist(workspace, organ)))
