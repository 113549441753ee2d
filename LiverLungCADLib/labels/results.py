"""The four files of a results folder."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from ..core.errors import InputError
from ..core.identity import ScanIdentity
from ..core.labels import Labels
from ..core.lesion_types import OrganName
from ..core.merge import merge_results, with_volumes_of
from ..core.records import now
from ..core.volume import Volume
from .markups import findings_markups
from .overview import overview_png
from .store import (
    LABELS_FILE,
    LabelsError,
    keep_copy,
    labels_in,
    locked,
    stored_bytes,
    write_labels,
)
from .table import findings_csv, slices_csv

TABLE_FILE, MARKUPS_FILE, OVERVIEW_FILE = "findings.csv", "findings.mrk.json", "overview.png"
SLICES_FILE = "slices.csv"


def check_folder(folder: Path) -> Labels | None:
    """Refuse a folder that cannot take results, before any work. Returns the labels it holds."""
    nearest = next(path for path in (folder, *folder.resolve().parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"Cannot write results to {folder}: {nearest} is a file.")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"Cannot write results to {folder}: permission denied.")
    return labels_in(folder)


def check_same_case(labels: Labels | None, scans: Iterable[ScanIdentity], folder: Path) -> None:
    if labels is not None and not labels.belongs_to(scans):
        raise LabelsError(
            f"{folder / LABELS_FILE} holds the labels of another scan. Choose another folder."
        )


def write_results(
    results: Labels, organ: OrganName, reference: Volume, folder: Path
) -> tuple[Labels, list[Path]]:
    """Merge into the labels that the folder holds by now, and write all four files.

    Also returns the copies kept of files that someone had edited.
    """
    while True:
        before = stored_bytes(folder)
        labels, files = _merged_files(results, organ, reference, folder)
        with locked(folder):
            # Drawing takes a while, in which a reader may have saved.
            if stored_bytes(folder) == before:
                copies = _keep_edited(labels, files, folder)
                return write_labels(replace(labels, modified=now()), folder, files), copies


def _merged_files(
    results: Labels, organ: OrganName, reference: Volume, folder: Path
) -> tuple[Labels, dict[str, bytes]]:
    labels, saved = results, labels_in(folder)
    check_same_case(saved, (volume.identity for volume in results.volumes), folder)
    if saved is not None:
        reference = reference.moved(with_volumes_of(saved, results)[1])
        labels = merge_results(saved, results)
    files = {
        TABLE_FILE: findings_csv(labels),
        MARKUPS_FILE: findings_markups(labels),
        OVERVIEW_FILE: overview_png(reference, organ, labels.of(organ)),
    }
    if (detection := labels.of(organ).detection) and detection.slice_reading:
        files[SLICES_FILE] = slices_csv(detection.slice_reading)
    return labels, files


def _keep_edited(labels: Labels, files: dict[str, bytes], folder: Path) -> list[Path]:
    copies = []
    for path in (folder / name for name in files if (folder / name).is_file()):
        content = path.read_bytes()
        as_written = hashlib.sha256(content).hexdigest() == labels.exports.get(path.name)
        if not as_written and content != files[path.name]:
            copies.append(keep_copy(content, path, "edited"))
    return copies
