"""The cases of a workspace, and how far their review has come."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

from ..core.card import Organ
from ..core.labels import ReviewStatus
from .location import LOCATION_FILE
from .store import LABELS_FILE, conflict_copies

STATUSES: tuple[ReviewStatus, ...] = get_args(ReviewStatus)
_READERS_FIELDS = ("correction", "type", "note", "calliper", "history")
_UNREADABLE = (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError)


@dataclass(frozen=True)
class Entry:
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


def read_entry(folder: Path, organ: Organ) -> Entry:
    """From plain JSON: checking every field, as opening a case does, is ten times slower."""
    entry = Entry(folder, _name(folder))
    try:
        labels = json.loads((folder / LABELS_FILE).read_bytes())["organs"].get(organ, {})
        return _summarised(replace(entry, conflicts=len(conflict_copies(folder))), labels)
    except _UNREADABLE:
        return entry


def read_worklist(workspace: Path, organ: Organ) -> list[Entry]:
    folders = (path.parent for path in workspace.glob(f"*/{LABELS_FILE}"))
    return in_order(read_entry(folder, organ) for folder in folders)


def in_order(entries: Iterable[Entry]) -> list[Entry]:
    """By name, with case 2 before case 10."""

    def key(entry: Entry) -> tuple[str, str]:
        return re.sub(r"\d+", lambda n: n[0].zfill(20), entry.name.casefold()), entry.folder.name

    return sorted(entries, key=key)


def _name(folder: Path) -> str:
    try:
        return str(json.loads((folder / LOCATION_FILE).read_bytes())["name"] or folder.name)
    except _UNREADABLE:
        return folder.name


def _summarised(entry: Entry, labels: dict[str, Any]) -> Entry:
    findings, review = labels.get("findings", []), labels.get("review")
    detection = labels.get("detection")
    threshold = detection["threshold"] if detection else 0.0
    changes = [change for one in findings for change in one.get("history", ())]
    last = max([*changes, *([review] if review else [])], key=lambda one: one["at"], default=None)
    touched = any(
        one["status"] != "unreviewed" or any(map(one.get, _READERS_FIELDS)) for one in findings
    )
    status = review["status"] if review else "in progress" if touched else "unreviewed"
    return replace(
        entry,
        status=STATUSES[STATUSES.index(status)],
        reader=str(last["by"]) if last else "",
        findings=sum(_is_reported(one, threshold) for one in findings),
        detected=detection is not None,
    )


def _is_reported(finding: dict[str, Any], threshold: float) -> bool:
    if finding["status"] == "unreviewed":
        return not finding.get("proposal") or finding["proposal"]["score"] >= threshold
    return finding["status"] in ("accepted", "drawn")
