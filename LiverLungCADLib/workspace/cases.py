"""The cases of a workspace, and how far their review has come."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations, count
from pathlib import Path
from typing import get_args

from ..core.identity import ScanIdentity
from ..core.labels import Labels, OrganLabels, ReviewStatus
from ..core.lesion_types import OrganName
from ..util.records import MALFORMED, from_plain
from .location import LOCATION_FILE
from .store import LABELS_FILE, LabelsError, conflict_copies, read_labels

STATUSES: tuple[ReviewStatus, ...] = get_args(ReviewStatus)
_HASH = re.compile(rb'_sha256"\s*:\s*"(\w+)')
_UNREADABLE = (OSError, *MALFORMED)


def case_folders_in(workspace: Path) -> list[Path]:
    """The folders of a workspace that hold labels, by name."""
    files = (*workspace.glob(LABELS_FILE), *workspace.glob(f"*/{LABELS_FILE}"))
    return sorted(file.parent for file in files)


def case_folders(
    workspace: Path, scans: Sequence[ScanIdentity], among: Iterable[Path] | None = None
) -> list[Path]:
    """The folders that hold labels of these scans, the one to work in first.

    Folders may have any name, so results written there from a terminal are found too. Only
    those `among` are looked at, if that is given.
    """
    hashes, folders = _hashes(scans), case_folders_in(workspace) if among is None else among
    found: dict[Path, Labels] = {}
    for path in (folder / LABELS_FILE for folder in folders):
        if path.parent.name == scans[0].short or hashes & _hashes_in(path.parent):
            if (labels := read_labels(path)).belongs_to(scans):
                found[path.parent] = labels
    for first, other in combinations(found, 2):
        if not found[first].belongs_to(volume.identity for volume in found[other].volumes):
            raise LabelsError(
                f"These scans have labels of their own, in {first} and {other}, so they are not "
                "opened as phases of one case."
            )
    return sorted(found, key=lambda folder: _precedence(found[folder]), reverse=True)


class CaseIndex:
    """Which folders name which scans, read once, so that a batch need not search for each case."""

    def __init__(self, workspace: Path) -> None:
        self._workspace = workspace
        self._folders: dict[bytes, set[Path]] = defaultdict(set)
        for folder in case_folders_in(workspace):
            self.add(folder)

    def add(self, folder: Path) -> None:
        """Take note of a folder whose labels are new or have changed."""
        for digest in _hashes_in(folder):
            self._folders[digest].add(folder)

    def folders(self, scans: Sequence[ScanIdentity]) -> list[Path]:
        """As `case_folders`. What others have saved meanwhile is found by its usual name."""
        known = {folder for digest in _hashes(scans) for folder in self._folders.get(digest, ())}
        known |= {self._workspace / scan.short for scan in scans}
        among = (folder for folder in sorted(known) if (folder / LABELS_FILE).exists())
        return case_folders(self._workspace, scans, among)


def _hashes(scans: Sequence[ScanIdentity]) -> set[bytes]:
    return {h.encode() for s in scans for h in (s.voxels_sha256, s.instances_sha256) if h}


def _hashes_in(folder: Path) -> set[bytes]:
    """Those that a case's labels name. Searching the bytes is far quicker than parsing them."""
    try:
        return set(_HASH.findall((folder / LABELS_FILE).read_bytes()))
    except OSError:  # Another case's unreadable file must not keep this one shut.
        return set()


def new_case_folder(workspace: Path, scan: ScanIdentity, taken: Sequence[Path] = ()) -> Path:
    """An unused path for a scan's case. It is named by content, and so names no patient."""
    name = scan.short
    folders = (workspace / (f"{name}-{number}" if number > 1 else name) for number in count(1))
    return next(
        folder for folder in folders if folder not in taken and not (folder / LABELS_FILE).exists()
    )


def _precedence(labels: Labels) -> tuple[bool, str]:
    """Labels that a reader has worked on win, and then the latest."""
    is_touched = any(organ.review_status != "unreviewed" for organ in labels.organs.values())
    return is_touched, labels.modified


@dataclass(frozen=True)
class WorklistEntry:
    """How far one organ's review of one case has come."""

    folder: Path
    name: str
    """For the screen only: it may name the patient."""
    status: ReviewStatus | None = None
    """None if the labels cannot be read."""
    reader: str = ""
    """Who worked on it last."""
    findings: int = 0
    """The reported ones."""
    detected: bool = False
    conflicts: int = 0
    """Versions that were set aside because two readers saved at once."""
    notes: tuple[str, ...] = ()
    """The detection's, such as that slices are missing."""
    date: str = ""
    """Of the study, in ISO form, if its tags give one."""
    scan: str = ""
    """The first of the paths at which its scan was seen."""


def read_entry(folder: Path, organ: OrganName) -> WorklistEntry:
    """A case's row of the worklist. It has no status if its labels cannot be read."""
    name, date, scan = _name_date_and_scan(folder)
    try:
        stored = json.loads((folder / LABELS_FILE).read_bytes())["organs"].get(organ, {})
        for finding in stored.get("findings", ()):
            # These are most of the file. Of them, only a reader's outline bears on the count.
            finding.update(measurements=None, opinions=())
            if (finding.get("outline") or {}).get("model"):
                finding["outline"] = None
        labels = from_plain(OrganLabels, stored | {"comparison": None})
        conflicts = len(conflict_copies(folder))
    except _UNREADABLE:
        return WorklistEntry(folder, name, date=date, scan=scan)
    progress = (labels.review_status, labels.last_reader, len(labels.reported()))
    notes = labels.detection.notes if labels.detection else ()
    detected = bool(labels.detection)
    return WorklistEntry(folder, name, *progress, detected, conflicts, notes, date, scan)


def read_worklist(workspace: Path, organ: OrganName) -> list[WorklistEntry]:
    """An entry for each case of a workspace, in order."""
    folders = (path.parent for path in workspace.glob(f"*/{LABELS_FILE}"))
    return in_order(read_entry(folder, organ) for folder in folders)


def in_order(entries: Iterable[WorklistEntry]) -> list[WorklistEntry]:
    """By name, with case 2 before case 10."""

    def key(entry: WorklistEntry) -> tuple[str, str]:
        return re.sub(r"\d+", lambda n: n[0].zfill(20), entry.name.casefold()), entry.folder.name

    return sorted(entries, key=key)


def _name_date_and_scan(folder: Path) -> tuple[str, str, str]:
    try:
        location = json.loads((folder / LOCATION_FILE).read_bytes())
        name, scan = location["name"] or folder.name, next(iter(location["paths"]), "")
        return str(name), str(location.get("study_date", "")), str(scan)
    except _UNREADABLE:
        return folder.name, "", ""
