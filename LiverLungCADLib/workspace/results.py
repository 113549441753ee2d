"""A results folder: the labels, and the files that show them, which never fall behind."""

import hashlib
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..core.cuboid import Point
from ..core.errors import InputError
from ..core.finding import Finding
from ..core.identity import ScanIdentity
from ..core.labels import Labels, OrganLabels
from ..core.lesion_types import OrganName
from ..core.merge import (
    counterparts,
    merge_results,
    moved_labels,
    replaces_readers_outline,
    with_volumes_of,
)
from ..core.volume import Volume
from ..reporting.markups import findings_markups
from ..reporting.pictures import overview_png
from ..reporting.table import findings_csv, slices_csv
from ..util.files import open_elsewhere_notice, remove_half_written, write_atomically
from ..util.records import now
from .store import (
    LABELS_FILE,
    LabelsError,
    keep_copy,
    keep_labels,
    labels_files,
    labels_in,
    locked,
    missing_outline_notices,
    stored_bytes,
    write_labels,
)

TABLE_FILE, MARKUPS_FILE, OVERVIEW_FILE = "findings.csv", "findings.mrk.json", "overview.png"
SLICES_FILE = "slices.csv"
_LISTS = {TABLE_FILE: findings_csv, MARKUPS_FILE: findings_markups}

AssessFinding = Callable[[Finding], Finding]
"""Outlines, measures and classifies a finding on the scans of some results, in their frame."""


class Saved(NamedTuple):
    """What a results folder holds after a save."""

    labels: Labels
    notices: list[str]
    """For the user, on files that someone had edited or has open."""


def check_folder(folder: Path) -> Labels | None:
    """Refuse a folder that cannot take results, before any work. Returns the labels it holds."""
    nearest = next(path for path in (folder, *folder.resolve().parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"Cannot write results to {folder}: {nearest} is a file.")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"Cannot write results to {folder}: permission denied.")
    return labels_in(folder)


def check_same_case(labels: Labels | None, scans: Iterable[ScanIdentity], folder: Path) -> None:
    """Refuse a folder whose labels belong to none of these scans."""
    if labels is not None and not labels.belongs_to(scans):
        raise LabelsError(
            f"{folder / LABELS_FILE} holds the labels of another scan. Choose another folder."
        )


def write_results(
    results: Labels,
    organ: OrganName,
    reference: Volume,
    folder: Path,
    assess: AssessFinding | None = None,
) -> Saved:
    """Merge into the labels that the folder holds by now, and write all four files.

    `assess` brings the sizes and predictions of the readers' findings up to date.
    """
    while True:
        before, labels, shown = stored_bytes(folder), results, reference
        if (saved := labels_in(folder)) is not None:
            check_same_case(saved, (volume.identity for volume in results.volumes), folder)
            shift = with_volumes_of(saved, results)[1]
            labels, shown = merge_results(saved, results), reference.moved(shift)
            labels = _assessed(labels, results, organ, assess, shift) if assess else labels
        files = {name: listing(labels) for name, listing in _LISTS.items()}
        files[OVERVIEW_FILE] = overview_png(shown, organ, labels.of(organ))
        if (detection := labels.of(organ).detection) and detection.slice_reading:
            files[SLICES_FILE] = slices_csv(detection.slice_reading)
        with locked(folder):
            # Drawing takes a while, in which a reader may have saved.
            if stored_bytes(folder) == before:
                is_replaced = saved and replaces_readers_outline(saved, labels)
                kept = [keep_before_import(saved, folder)] if saved and is_replaced else []
                labels, notices = save_labels(replace(labels, modified=now()), folder, files)
                return Saved(labels, [*kept, *notices])


def as_they_are_saved(
    results: Labels, known: Labels, organ: OrganName, assess: AssessFinding
) -> Labels:
    """The marked findings of `results`, as `write_results` would merge them into `known`.

    A mark on a known lesion gives that finding, with the reader's outline and callipers.
    """
    shift = with_volumes_of(known, results)[1]
    merged, marked = merge_results(known, results), moved_labels(results.of(organ), shift)
    own = OrganLabels(tuple(counterparts(marked.findings, merged.of(organ))))
    assessed = _assessed(merged.with_organ(organ, own), results, organ, assess, shift).of(organ)
    back = moved_labels(assessed, (-shift[0], -shift[1], -shift[2]))
    last_number = merged.of(organ).last_number
    return results.with_organ(organ, replace(back, last_number=last_number))


def keep_before_import(labels: Labels, folder: Path) -> str:
    """Set labels aside in which an import replaces a reader's outline. Returns a notice."""
    copy = keep_labels(labels, folder, "older")
    return f"The import replaced a reader's outline. The earlier labels are kept as {copy}."


def is_measured_again(finding: Finding) -> bool:
    """Whether a new search or alignment renews its sizes. A mere proposal is replaced instead."""
    is_kept = finding.has_readers_work and finding.status != "deleted"
    return is_kept and not finding.lacks_outline_file


def _assessed(
    labels: Labels, results: Labels, organ: OrganName, assess: AssessFinding, shift: Point
) -> Labels:
    back = (-shift[0], -shift[1], -shift[2])
    just_measured = [
        (finding.cuboid, finding.outline, finding.measurements)
        for finding in moved_labels(results.of(organ), shift).findings
    ]

    def fresh(finding: Finding) -> Finding:
        state = (finding.cuboid, finding.outline, finding.measurements)
        if not is_measured_again(finding) or state in just_measured:
            return finding
        new = assess(finding.moved(back)).moved(shift)
        if _phases_measured(new) < max(_phases_measured(finding), 1):
            return finding  # This run was not given all of its phases.
        return replace(
            finding.offered(new.outline), measurements=new.measurements, predictions=new.predictions
        )

    return labels.map_findings(fresh, organ)


def _phases_measured(finding: Finding) -> int:
    sizes = finding.measurements
    return len(sizes.enhancement) if sizes and sizes.phases_aligned else 0


def save_labels(labels: Labels, folder: Path, files: Mapping[str, bytes] | None = None) -> Saved:
    """Write the labels, `files`, and the lists that the folder has. The caller holds the lock.

    `labels.exports` must be those of the folder. A picture that no longer fits is removed.
    """
    remove_half_written(folder)  # Whoever writes a case's files holds its lock.
    old = labels.exports
    files = {name: _LISTS[name](labels) for name in _LISTS if name in old} | dict(files or {})
    digests = {name: _digest(content) for name, content in files.items()}
    notices = missing_outline_notices(labels)
    for name, content in files.items():
        if _is_edited(folder / name, old) and (found := (folder / name).read_bytes()) != content:
            copy = keep_copy(found, folder / name, "edited")
            notices.append(f"{name} had been edited. That version is kept as {copy}.")
    labels = replace(labels, exports=old | digests)
    paths = {folder / name: content for name, content in files.items()}
    paths |= labels_files(labels, folder)
    if held_open := write_atomically(paths, beside_if_open=True):
        unchanged = {path.name: old.get(path.name, "") for path in held_open}
        write_labels(labels := replace(labels, exports=labels.exports | unchanged), folder)
        notices += map(open_elsewhere_notice, held_open)
    for name in _outdated(labels, old, digests):
        with suppress(OSError):
            if not _is_edited(folder / name, old):
                (folder / name).unlink()
    return Saved(labels, notices)


def _outdated(labels: Labels, old: Mapping[str, str], new: Mapping[str, str]) -> set[str]:
    detections = [organ.detection for organ in labels.organs.values() if organ.detection]
    is_outdated = {
        OVERVIEW_FILE: new.get(TABLE_FILE) != old.get(TABLE_FILE),
        SLICES_FILE: not any(detection.slice_reading for detection in detections),
    }
    return {name for name in old.keys() - new.keys() if is_outdated.get(name)}


def _is_edited(path: Path, digests: Mapping[str, str]) -> bool:
    try:
        return _digest(path.read_bytes()) != digests.get(path.name)
    except (FileNotFoundError, PermissionError):  # What cannot be read cannot be replaced either.
        return False


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
