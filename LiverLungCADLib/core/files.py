"""Reading files within a limit, and writing them so that a crash never leaves half of one."""

import glob
import os
import uuid
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from .errors import InputError

LARGEST_TEXT_MB = 20
_OPENED_IN_VIEWERS = (".csv", ".png")


def read_limited(path: Path) -> bytes:
    """A table or a JSON file, which is parsed in memory and so has a limit."""
    try:
        with path.open("rb") as file:
            content = file.read(LARGEST_TEXT_MB * 10**6 + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if len(content) > LARGEST_TEXT_MB * 10**6:
        raise InputError(f"{path} is larger than the limit of {LARGEST_TEXT_MB} MB.")
    return content


def write_atomically(contents: Mapping[Path, bytes], *, beside_if_open: bool = False) -> list[Path]:
    """Put every file safely on disk under a temporary name, then rename them in order.

    Windows cannot replace a file that a program such as Excel has open. With `beside_if_open`,
    such a table or picture is written as its `newer_version`. Returns those that were.
    """
    staged = {path: path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp") for path in contents}
    held_open = []
    try:
        for path, temporary in staged.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            remove_half_written(path.parent, glob.escape(path.name))
            with temporary.open("wb") as file:
                file.write(contents[path])
                file.flush()
                os.fsync(file.fileno())
        for path, temporary in staged.items():
            if not (beside_if_open and path.suffix in _OPENED_IN_VIEWERS):
                temporary.replace(path)
            elif not _replace_unless_open(temporary, path):
                held_open.append(path)
    finally:
        for temporary in staged.values():
            if temporary.exists():
                temporary.unlink()
    return held_open


def newer_version(path: Path) -> Path:
    """It lasts until `path` itself can be written again."""
    return path.with_stem(f"{path.stem}-while-open")


def open_elsewhere_notice(path: Path) -> str:
    """Tells the user where the `newer_version` is."""
    return f"{path.name} is open in another program, so the new one is {newer_version(path)}."


def _replace_unless_open(temporary: Path, path: Path) -> bool:
    try:
        temporary.replace(path)
    except PermissionError:
        with suppress(PermissionError):  # That one may be open too.
            temporary.replace(newer_version(path))
        return False
    with suppress(PermissionError):
        newer_version(path).unlink(missing_ok=True)
    return True


def remove_half_written(folder: Path, names: str = "*") -> None:
    """What a killed program left of the files that match `names`."""
    for temporary in folder.glob(f".{names}.{'[0-9a-f]' * 32}.tmp"):
        with suppress(OSError):
            temporary.unlink()
