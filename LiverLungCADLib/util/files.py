"""Files that a crash never leaves half written, and temporary folders that it never leaves."""

import glob
import os
import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

from ..core.errors import InputError

if sys.platform != "win32":
    import fcntl

LARGEST_TEXT_MB = 20
_MOST_SEARCHED = 200
_OPENED_IN_VIEWERS = (".csv", ".png")

_SCRATCH_PREFIX = "liverlungcad-"
_IN_USE = ".in-use"


def read_limited(path: Path, largest_mb: int = LARGEST_TEXT_MB) -> bytes:
    """Read a table's or a JSON file's bytes. It is parsed in memory, so a large one is refused."""
    try:
        with path.open("rb") as file:
            content = file.read(largest_mb * 10**6 + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if len(content) > largest_mb * 10**6:
        raise InputError(f"{path} is larger than the limit of {largest_mb} MB.")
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
            if not _is_crowded(path.parent):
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


def _is_crowded(folder: Path) -> bool:
    """To search such a folder for each new file would take time in the square of their number."""
    with os.scandir(folder) as entries:
        return next(islice(entries, _MOST_SEARCHED, None), None) is not None


def newer_version(path: Path) -> Path:
    """The path under which a file is written while another program holds `path` open."""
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
    """Remove what a killed `write_atomically` left of the files that match `names`."""
    for temporary in folder.glob(f".{names}.{'[0-9a-f]' * 32}.tmp"):
        with suppress(OSError):
            temporary.unlink()


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A private folder, removed at the end of the block, or by the next sweep after a kill."""
    sweep_scratch_folders()
    with (
        tempfile.TemporaryDirectory(prefix=_SCRATCH_PREFIX) as folder,
        Path(folder, _IN_USE).open("wb") as marker,
    ):
        # A marker counts once it has a length, so an unlocked folder is never swept in use.
        with suppress(OSError):
            if sys.platform != "win32":
                fcntl.flock(marker, fcntl.LOCK_EX)
            marker.truncate(1)
        yield Path(folder)


def sweep_scratch_folders() -> None:
    """Remove those whose program has ended. The system releases a marker however that happens."""
    for marker in Path(tempfile.gettempdir()).glob(f"{_SCRATCH_PREFIX}*/{_IN_USE}"):
        with suppress(OSError):  # It is in use, or another user's.
            if marker.stat().st_size:
                _claim(marker)
                shutil.rmtree(marker.parent)


def _claim(marker: Path) -> None:
    if sys.platform == "win32":
        marker.unlink()  # Windows refuses this while the file is open.
    else:
        with marker.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
