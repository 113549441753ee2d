"""Reading and writing `labels.json`."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from ..core.files import write_atomically
from ..core.labels import LABELS_VERSION, Labels
from ..core.records import read_json, to_json

LABELS_FILE = "labels.json"


def read_labels(path: Path) -> Labels:
    return read_json(Labels, path, LABELS_VERSION)


def labels_in(folder: Path) -> Labels | None:
    path = folder / LABELS_FILE
    return read_labels(path) if path.exists() else None


def write_labels(labels: Labels, folder: Path, beside: Mapping[str, bytes] | None = None) -> Labels:
    """Write the labels and the files `beside` them, all or none. Returns the labels as saved."""
    beside = beside or {}
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in beside.items()}
    labels = replace(labels, exports={**labels.exports, **digests})
    files = {**beside, LABELS_FILE: to_json(labels, LABELS_VERSION)}
    write_atomically({folder / name: content for name, content in files.items()})
    return labels


def keep_copy(content: bytes, path: Path, reason: str) -> Path:
    """Store `content` beside `path`, under a name that says why. The same content gets one copy."""
    stem, _, suffixes = path.name.partition(".")
    copy = path.with_name(f"{stem}-{reason}-{hashlib.sha256(content).hexdigest()[:8]}.{suffixes}")
    write_atomically({copy: content})
    return copy
