"""What a Python call, a command, a batch and Slicer's worker all run.

None imports torch at once: each first checks its input, and refuses quickly.
"""

import os
from collections.abc import Iterable
from pathlib import Path

StrPath = str | os.PathLike[str]
Paths = StrPath | Iterable[StrPath]
"""One path, or several."""


def as_path(path: StrPath) -> Path:
    """Turn a caller's path into a `Path`. No shell has expanded its `~`, so this does."""
    return Path(os.path.expanduser(path))  # noqa: PTH111  Path's own raises on "~scan.nii".


def as_paths(paths: Paths) -> list[Path]:
    """As `as_path`, of one path or of several."""
    return [as_path(paths)] if isinstance(paths, str | os.PathLike) else list(map(as_path, paths))
