"""Reading and writing `labels.json`, and the models' outlines beside it.

Those lie in files of their own, so that an edit writes only the new ones. Each file is named by
its content, and is never changed. It stays, as a set-aside copy of the labels may name it. A
reader's outline, which nothing could make again, is within the labels.
"""

import hashlib
import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..core.finding import Finding
from ..core.labels import LABELS_VERSION, Labels
from ..core.outline import Outline
from ..organs import organ_names
from ..util.files import LARGEST_TEXT_MB, read_limited, write_atomically
from ..util.records import MALFORMED, once_per_record, read_json, stored_values, to_json

LABELS_FILE = "labels.json"
LOCK_FILE = ".labels.lock"
_ABANDONED_AFTER_S = 10.0

OUTLINES_FOLDER = "outlines"
_OUTLINE_FILE_NAME = re.compile(r"[0-9a-f]{20}\.json")


class LabelsError(InputError):
    """Saved labels cannot be read, or are not those of this case."""


def read_labels(path: Path) -> Labels:
    """Read a `labels.json` of any released version."""
    try:
        labels = read_json(Labels, path, LABELS_VERSION, partial(_migrate, path.parent))
    except InputError as error:
        raise LabelsError(str(error)) from error
    if (organ := min(labels.organs.keys() - organ_names(), default=None)) is not None:
        raise LabelsError(f"Cannot read {path}: it has the unknown organ {organ!r}.")
    return labels


def _migrate(folder: Path, document: dict[str, Any], version: int) -> None:
    _fill_in_masks(document, folder)
    if version < 4:
        with suppress(*MALFORMED):  # Converting the document will name the damage.
            for organ in document["organs"].values():
                statuses = {finding["status"] for finding in organ.get("findings", ())}
                organ["numbered_by_id"] = bool(statuses & {"accepted", "drawn"})


def labels_in(folder: Path) -> Labels | None:
    """The labels of a results folder. None if it has none."""
    path = folder / LABELS_FILE
    return read_labels(path) if path.exists() else None


def conflict_copies(folder: Path) -> list[str]:
    """The names of the versions that were set aside because two readers saved at once."""
    return sorted(path.name for path in folder.glob("labels-conflict-*.json"))


def stored_bytes(folder: Path) -> bytes | None:
    """The labels file as it is now, to tell later whether anyone has saved since."""
    path = folder / LABELS_FILE
    return path.read_bytes() if path.exists() else None


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other programs from saving between a look at the labels and the write that follows.

    A plain file, which works on any share and with Slicer's own packages. One that stays for
    seconds was left by a killed program; machines' clocks differ, so we time that ourselves.
    """
    folder.mkdir(parents=True, exist_ok=True)
    lock, holder, since = folder / LOCK_FILE, None, time.monotonic()
    while True:
        with suppress(FileExistsError):
            lock.touch(exist_ok=False)
            break
        with suppress(FileNotFoundError):
            if (made := lock.stat().st_mtime_ns) != holder:
                holder, since = made, time.monotonic()
            elif time.monotonic() - since > _ABANDONED_AFTER_S:
                lock.unlink()
        time.sleep(0.01)
    try:
        yield
    finally:
        lock.unlink(missing_ok=True)


def labels_files(labels: Labels, folder: Path) -> dict[Path, bytes]:
    """What must be written to store the labels, in the order in which it must arrive."""
    content = to_json(labels, LABELS_VERSION, _stored_by_name)
    files = _new_outline_files(labels, folder) | {folder / LABELS_FILE: content}
    if max(map(len, files.values())) > LARGEST_TEXT_MB * 10**6:
        raise LabelsError(
            f"The labels would pass the limit of {LARGEST_TEXT_MB} MB, above which they cannot be "
            "opened, so they were not saved. Is an outline speckled, or a note very long?"
        )
    return files


def write_labels(labels: Labels, folder: Path) -> None:
    """Write the labels alone. `results.save_labels` keeps the files beside it in step."""
    write_atomically(labels_files(labels, folder))


def keep_copy(content: bytes, path: Path, reason: str) -> Path:
    """Store `content` beside `path`, under a name that says why. The same content gets one copy."""
    stem, _, suffixes = path.name.partition(".")
    copy = path.with_name(f"{stem}-{reason}-{hashlib.sha256(content).hexdigest()[:8]}.{suffixes}")
    if not copy.exists():
        write_atomically({copy: content})
    return copy


def keep_labels(labels: Labels, folder: Path, reason: str) -> Path:
    """As `keep_copy`, of labels in memory."""
    files = labels_files(labels, folder)
    content = files.pop(folder / LABELS_FILE)
    write_atomically(files)
    return keep_copy(content, folder / LABELS_FILE, reason)


def _stored_by_name(record: Any) -> dict[str, Any]:
    """As `stored_values`, with the name of its file for the mask of a model's outline."""
    if isinstance(record, Outline) and not record.is_readers:
        return stored_values(record) | {"mask": _outline_file(record)[0]}
    values = stored_values(record)
    if isinstance(record, Finding):
        missing = values.pop("missing_outline")
        values["outline"] = missing if record.lacks_outline_file else record.outline
    return values


def missing_outline_notices(labels: Labels) -> list[str]:
    """Tells the user of the findings whose outline files are absent or damaged, if any."""
    findings = (finding for its in labels.organs.values() for finding in its.findings)
    ids = [f.id for f in findings if f.lacks_outline_file and f.status != "deleted"]
    notice = (
        f"The outline of {', '.join(ids)} is missing or damaged in the case's folder "
        f'"{OUTLINES_FOLDER}". The sizes stay. Copy that folder again, or outline anew.'
    )
    return [notice] if ids else []


def _new_outline_files(labels: Labels, folder: Path) -> dict[Path, bytes]:
    """Those that the labels name, and that the case's folder lacks, or has only damaged."""
    outlines = (finding.outline for its in labels.organs.values() for finding in its.findings)
    files = dict(
        _outline_file(outline) for outline in outlines if outline and not outline.is_readers
    )
    folder /= OUTLINES_FOLDER
    return {folder / name: files[name] for name in files if not _is_intact(folder, name)}


def _fill_in_masks(document: dict[str, Any], folder: Path) -> None:
    """Put each mask in place of its file's name. Without that file, the name is kept."""
    with suppress(*MALFORMED):  # Converting the document will name the damage.
        for finding in _findings(document):
            outline = finding.get("outline") or {}
            if isinstance(name := outline.get("mask"), str):
                if mask := _read_outline_file(folder / OUTLINES_FOLDER, name):
                    outline["mask"] = mask
                else:
                    finding.update(outline=None, missing_outline=outline)


def _findings(document: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for organ in document["organs"].values():
        yield from organ.get("findings", ())


def _read_outline_file(folder: Path, name: str) -> Any:
    if _OUTLINE_FILE_NAME.fullmatch(name):
        with suppress(InputError, OSError, *MALFORMED):
            mask = json.loads(read_limited(folder / name))
            if (
                _name_by_content(json.dumps(mask).encode()) == name
            ):  # An editor may have changed white space.
                return mask
    return None


def _is_intact(folder: Path, name: str) -> bool:
    try:
        status = os.stat(os.path.join(folder, name))  # noqa: PTH116, PTH118  Far quicker.
    except FileNotFoundError:
        return False
    return _was_intact(folder, name, status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=10_000)
def _was_intact(folder: Path, name: str, _changed_ns: int, _size: int) -> bool:
    """Every edit asks about every outline, so each version of a file is read only once."""
    return _read_outline_file(folder, name) is not None


@once_per_record
def _outline_file(outline: Outline) -> tuple[str, bytes]:
    content = json.dumps(stored_values(outline.mask)).encode()
    return _name_by_content(content), content


def _name_by_content(content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()[:20]}.json"
