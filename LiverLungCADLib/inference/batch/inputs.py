"""The cases that a batch is asked to do, and reading a list of them."""

import hashlib
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from ...core.errors import InputError
from ...core.phase import PHASES, Phase
from ...labels.spreadsheet import Row, read_rows

_MISSING = re.compile(r"#[A-Z/0]+[!?]?|n/?a|nan|null|none|unknown|[-?.]+", re.IGNORECASE)


@dataclass(frozen=True)
class CaseInput:
    name: str
    """Like the paths, it may name the patient."""
    paths: tuple[Path, ...]
    patient: str = ""
    """The user's own key."""
    phases: dict[Path, Phase] = field(default_factory=dict)
    study: str = ""
    """If set, only the DICOM whose patient and study have this `digest`."""
    member: str = ""
    """If set, only the volume file of this name inside an archive."""

    @property
    def key(self) -> str:
        return digest(*self.paths, self.study, self.member)

    def state(self) -> str:
        """Changes when a file is added, replaced or described otherwise."""
        files = (file for path in self.paths for file in _files(path))
        return digest(self, *((file, *_size_and_time(file)) for file in files))


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:24]


def read_case_list(path: Path) -> list[CaseInput]:
    """A row for each file or folder. Rows with the same `case` are the phases of one."""
    cases: dict[str, list[Row]] = defaultdict(list)
    for row in read_rows(path, ["path"]):
        if not row.text("path"):
            raise InputError(f"{row.where} has no path.")
        cases[_key(row, "case") or row.where].append(row)
    return [_case(rows, path.resolve().parent) for rows in cases.values()]


def _case(rows: list[Row], folder: Path) -> CaseInput:
    patient, *others = dict.fromkeys(filter(None, (_key(row, "patient") for row in rows))) or [""]
    if others:
        raise InputError(f"{rows[-1].where}: one case is given to several patients.")
    paths = [_path(row.text("path"), folder) for row in rows]
    phases = {p: _phase(row) for p, row in zip(paths, rows, strict=True) if row.text("phase")}
    name = _key(rows[0], "case") or rows[0].text("path")
    return CaseInput(name, tuple(dict.fromkeys(paths)), patient, phases)


def _key(row: Row, column: str) -> str:
    """Rows that all say "n/a" are not one case, or one patient."""
    text = unicodedata.normalize("NFKC", row.text(column))
    return "" if _MISSING.fullmatch(text) else text


def _path(text: str, folder: Path) -> Path:
    # Not `resolve`: a link's target may lack the suffix that tells the format.
    return folder / os.path.expanduser(text.strip('"').replace("\\", "/"))  # noqa: PTH111


def _phase(row: Row) -> Phase:
    for phase in PHASES:
        if row.text("phase").lower() == phase:
            return phase
    raise InputError(f"{row.where}: phase must be empty or one of {', '.join(PHASES)}.")


def _files(path: Path) -> Iterable[Path]:
    return sorted(path.rglob("*")) if os.path.isdir(path) else [path]  # noqa: PTH112


def _size_and_time(file: Path) -> tuple[int, ...]:
    try:
        found = file.stat()
    except OSError:  # Reading the case will say why.
        return ()
    return found.st_size, found.st_mtime_ns
