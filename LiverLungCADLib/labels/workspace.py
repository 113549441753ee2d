"""A workspace: a folder with one subfolder of labels for each case."""

from collections.abc import Sequence
from itertools import combinations, count
from pathlib import Path

from ..core.errors import InputError
from ..core.identity import ScanIdentity
from ..core.labels import Labels
from .store import LABELS_FILE, read_labels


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
    for one, other in combinations(found, 2):
        if not found[one].belongs_to(volume.identity for volume in found[other].volumes):
            raise InputError(
                f"These scans have labels of their own, in {one} and {other}, so they are not "
                "opened as phases of one case."
            )
    return sorted(found, key=lambda folder: _worth(found[folder]), reverse=True)


def new_case_folder(workspace: Path, scan: ScanIdentity, taken: Sequence[Path] = ()) -> Path:
    """Named by content, so that the name tells nothing about the patient. It is not made yet."""
    name = scan.short
    folders = (workspace / (f"{name}-{number}" if number > 1 else name) for number in count(1))
    return next(one for one in folders if one not in taken and not (one / LABELS_FILE).exists())


def _mentions(path: Path, hashes: list[bytes]) -> bool:
    try:
        content = path.read_bytes()
    except OSError:  # Another case's unreadable file must not keep this one shut.
        return False
    return any(digest in content for digest in hashes)


def _worth(labels: Labels) -> tuple[bool, str]:
    return any(one.review_status != "unreviewed" for one in labels.organs.values()), labels.modified
