"""Slicer's DICOM database, which its DICOM module opens."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import ctk
import slicer
from slicer.i18n import tr as _

from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.core.volume import Array, ImageNumbers


def _database() -> Any:
    database = getattr(slicer, "dicomDatabase", None)
    return database if database is not None and database.isOpen else None


def files_of(instance_uids: Sequence[str]) -> list[Path]:
    """Of those images that the database knows."""
    database = _database()
    files = () if database is None else map(database.fileForInstance, instance_uids)
    return [Path(file) for file in files if file]


def files_of_series(series_uids: Iterable[str]) -> list[Path]:
    """Those that the database knows, and that are still there."""
    database = _database()
    series = () if database is None else map(database.filesForSeries, series_uids)
    return [Path(file) for files in series for file in files if Path(file).exists()]


def patient_in(folder: Path) -> str:
    """Whose series the database keeps in a folder of its own. Empty for any other path."""
    database = _database()
    if database is None or not folder.is_relative_to(database.databaseDirectory):
        return ""
    file = next(folder.glob("*"), None)
    tags = ("0010,0010", "0010,0020")
    return " ".join(database.fileValue(str(file), tag) for tag in tags) if file else ""


def image_numbers_of(instance_uids: Sequence[str], normal: Array) -> ImageNumbers | None:
    """Of a series in the database. None if its images lack a number or a position."""
    tag = _database().instanceValue
    try:
        series = tag(instance_uids[0], "0020,0011").strip()
        numbers = [int(tag(uid, "0020,0013")) for uid in instance_uids]
        positions = [[*map(float, tag(uid, "0020,0032").split("\\"))] for uid in instance_uids]
        return ImageNumbers.of(int(series) if series else None, normal, positions, numbers)
    except ValueError:
        return None


def require_database() -> None:
    if _database() is None:
        raise InputError(_("Slicer has no DICOM database yet. Create one in its DICOM module."))


def add_copy(file: Path) -> None:
    """Raises InputError unless the database holds a copy afterwards."""
    import pydicom  # Slow to import, and rarely needed.

    require_database()
    indexer = ctk.ctkDICOMIndexer()
    indexer.addFile(_database(), str(file), True)
    indexer.waitForImportFinished()
    if not files_of([str(pydicom.dcmread(file, stop_before_pixels=True).SOPInstanceUID)]):
        raise InputError(_("Slicer's DICOM database did not take the file."))
