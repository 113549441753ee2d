"""Temporary folders that do not outlive a killed program, since they hold patients' images."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

if sys.platform != "win32":
    import fcntl

_PREFIX = "liverlungcad-"
_IN_USE = ".in-use"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A private folder, removed at the end of the block, or by the next sweep after a kill."""
    sweep_scratch_folders()
    with (
        tempfile.TemporaryDirectory(prefix=_PREFIX) as folder,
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
    for marker in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/{_IN_USE}"):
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
