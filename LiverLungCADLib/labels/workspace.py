"""The cases of a workspace, and how far their review has come."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, count
from pathlib import Path
from typing import Any, get_args

from ..core.errors import InputError
from ..core.identity import ScanIdentity
from ..core.labels import Labels, ReviewStatus
from ..core.lesion_types import Organ
from .location import LOCATION_FILE
from .store import LABELS_FILE, conflict_copies, read_labels

STATUSES: tuple[ReviewStatus, ...] = get_args(ReviewStatus)
_READERS_FIELDS = ("correction", "type", "note", "calliper", "history")
_UNREADABLE = (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError)


def case_folders_in(workspace: Path) -> list[Path]:
    return sorted(file.parent for file in _label_files(workspace))


def _label_files(workspace: Path) -> tuple[Path, ...]:
    return (*workspace.glob(LABELS_FILE), *workspace.glob(f"*/{LABELS_FILE}"))


def case_folders(workspace: Path, scans: Sequence[ScanIdentity]) -> list[Path]:
    """The folders that hold labels of these scans, the one to work in first.

    Folders may have any name, so results written there from a terminal are found too.
    """
    hashes = [h.encode() for s in scans for h in (s.voxels_sha256, s.instances_sha256) if h]
    found: dict[Path, Labels] = {}
    for path in _label_files(workspace):
        # Searching the bytes is far quicker than parsing every case.
        if path.parent.name == scans[0].short or _mentions(path, hashes):
            if (labels := read_labels(path)).belongs_to(scans):
                found[path.parent] = labels
    for first, other in combinations(found, 2):
        if not found[first].belongs_to(volume.identity for volume in found[other].volumes):
            raise InputError(
                f"These scans have labels of their own, in {first} and {other}, so they are not "
                "opened as phases of one case."
            )
    return sorted(found, key=lambda folder: _worth(found[folder]), reverse=True)


def new_case_folder(workspace: Path, scan: ScanIdentity, taken: Sequence[Path] = ()) -> Path:
    """Named by content, so that the name tells nothing about the patient. It is not made yet."""
    name = scan.short
    folders = (workspace / (f"{name}-{number}" if number > 1 else name) for number in count(1))
    return next(
        folder for folder in folders if folder not in taken and not (folder / LABELS_FILE).exists()
    )


def _mentions(path: Path, hashes: list[bytes]) -> bool:
    try:
        content = path.read_bytes()
    except OSError:  # Another case's unreadable file must not keep this one shut.
        return False
    return any(digest in content for digest in hashes)


def _worth(labels: Labels) -> tuple[bool, str]:
    return any(
        organ.review_status != "unreviewed" for organ in labels.organs.values()
    ), labels.modified


@dataclass(frozen=True)
class WorklistEntry:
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


def read_entry(folder: Path, organ: Organ) -> WorklistEntry:
    """From plain JSON: checking every field, as opening a case does, is ten times slower."""
    entry = WorklistEntry(folder, _name(folder))
    try:
        labels = json.loads((folder / LABELS_FILE).read_bytes())["organs"].get(organ, {})
        return _summarised(replace(entry, conflicts=len(conflict_copies(folder))), labels)
    except _UNREADABLE:
        return entry


def read_worklist(workspace: Path, organ: Organ) -> list[WorklistEntry]:
    folders = (path.parent for path in workspace.glob(f"*/{LABELS_FILE}"))
    return in_order(read_entry(folder, organ) for folder in folders)


def in_order(entries: Iterable[WorklistEntry]) -> list[WorklistEntry]:
    """By name, with case 2 before case 10."""

    def key(entry: WorklistEntry) -> tuple[str, str]:
        return re.sub(r"\d+", lambda n: n[0].zfill(20), entry.name.casefold()), entry.folder.name

    return sorted(entries, key=key)


def _name(folder: Path) -> str:
    try:
        return str(json.loads((folder / LOCATION_FILE).read_bytes())["name"] or folder.name)
    except _UNREADABLE:
        return folder.name


def _summarised(entry: WorklistEntry, labels: dict[str, Any]) -> WorklistEntry:
    findings, review = labels.get("findings", []), labels.get("review")
    detection = labels.get("detection")
    threshold = detection["threshold"] if detection else 0.0
    changes = [change for finding in findings for change in finding.get("history", ())]
    last = max(
        [*changes, *([review] if review else [])], key=lambda change: change["at"], default=None
    )
    touched = any(
        finding["status"] != "unreviewed" or any(map(finding.get, _READERS_FIELDS))
        for finding in findings
    )
    status = review["status"] if review else "in progress" if touched else "unreviewed"
    return replace(
        entry,
        status=STATUSES[STATUSES.index(status)],
        reader=str(last["by"]) if last else "",
        findings=sum(_is_reported(finding, threshold) for finding in findings),
        detected=detection is not None,
    )


def _is_reported(finding: dict[str, Any], threshold: float) -> bool:
    if finding["status"] == "unreviewed":
        return not finding.get("proposal") or finding["proposal"]["score"] >= threshold
    return finding["status"] in ("accepted", "drawn")
