"""Models' outlines lie beside `labels.json`, so that an edit writes only those that are new.

Each file is named by its content, and is replaced only if it is damaged. It stays, as a set-aside
copy of the labels may name it. A reader's outline, which nothing could make again, is within the
labels.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..core.files import read_limited
from ..core.labels import Labels
from ..core.outline import Outline
from ..core.records import MALFORMED, once_per_record, stored_values

OUTLINES_FOLDER = "outlines"
_NAME = re.compile(r"[0-9a-f]{20}\.json")


def stored_by_name(record: Any) -> dict[str, Any]:
    """As `stored_values`, with the name of its file for the mask of a model's outline."""
    if isinstance(record, Outline) and not record.is_readers:
        return stored_values(record) | {"mask": _file(record)[0]}
    return stored_values(record)


def new_outline_files(labels: Labels, folder: Path) -> dict[Path, bytes]:
    """Those that the labels name, and that the case's folder lacks, or has only damaged."""
    outlines = (finding.outline for its in labels.organs.values() for finding in its.findings)
    files = dict(_file(outline) for outline in outlines if outline and not outline.is_readers)
    folder /= OUTLINES_FOLDER
    return {folder / name: files[name] for name in files if not _is_intact(folder, name)}


def fill_in_masks(document: dict[str, Any], folder: Path) -> None:
    """Put each mask in place of its file's name. Without that file a finding awaits an outline."""
    with suppress(*MALFORMED):  # Converting the document will name the damage.
        for finding in _findings(document):
            if isinstance(name := (finding.get("outline") or {}).get("mask"), str):
                mask = _read(folder / OUTLINES_FOLDER, name)
                finding["outline"] = mask and finding["outline"] | {"mask": mask}


def _findings(document: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for organ in document["organs"].values():
        yield from organ.get("findings", ())


def _read(folder: Path, name: str) -> Any:
    if _NAME.fullmatch(name):
        with suppress(InputError, OSError):
            if _name(content := read_limited(folder / name)) == name:
                return json.loads(content)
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
    return _read(folder, name) is not None


@once_per_record
def _file(outline: Outline) -> tuple[str, bytes]:
    content = json.dumps(stored_values(outline.mask)).encode()
    return _name(content), content


def _name(content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()[:20]}.json"
