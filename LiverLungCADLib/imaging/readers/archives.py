"""Listing the files under folders and inside zip archives."""

import errno
import os
import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import mkdtemp

from ...core.errors import InputError
from . import limits

_DEEPEST_ARCHIVE = 3


def walk(
    top: Path, on_error: Callable[[OSError], None], hidden: str = "._", skip: Path | None = None
) -> Iterator[tuple[Path, list[Path], bool]]:
    """Each folder once, also through links: its path, its files, and whether it has no folders.

    Names that start with `hidden` are left out, and so is the folder `skip`.
    """
    visited = {skip} - {top.resolve()}
    for name, folders, files in os.walk(top, onerror=on_error, followlinks=True):
        if (real := Path(os.path.realpath(name))) in visited:
            folders.clear()
            continue
        visited.add(real)
        is_leaf = not folders
        folders[:] = sorted(own for own in folders if not own.startswith((hidden, "__MACOSX")))
        shown = (Path(name, file) for file in sorted(files) if not file.startswith(hidden))
        yield Path(name), list(shown), is_leaf


@dataclass
class FileLister:
    """Unpacks archives into `scratch`, and holds all that it lists to one set of limits."""

    scratch: Path
    unreadable: list[tuple[str, str]] = field(default_factory=list)
    """The name of each folder or archive that could not be opened, and why."""
    _files: int = 0
    _unpacked_bytes: int = 0

    def files(self, path: Path, name: str, depth: int = 0) -> Iterator[tuple[Path, str]]:
        """Each file, with the name by which the user knows it."""
        for file in self._walk(path) if path.is_dir() else [path]:
            shown = name if file == path else str(name / file.relative_to(path))
            self._files += 1
            self._check_count(self._files)
            if file.suffix.lower() != ".zip":
                yield file, shown
            elif depth == _DEEPEST_ARCHIVE:
                self.unreadable.append((shown, "an archive nested too deeply"))
            elif folder := self._unpack(file, shown):
                yield from self.files(folder, shown, depth + 1)

    def _walk(self, top: Path) -> Iterator[Path]:
        def note(error: OSError) -> None:
            self.unreadable.append((str(error.filename), str(error.strerror)))

        return (file for _, files, _ in walk(top, note) for file in files if file.is_file())

    def _unpack(self, path: Path, name: str) -> Path | None:
        folder = Path(mkdtemp(dir=self.scratch))
        no_room = InputError(f"There is no room to unpack {name} in {self.scratch.parent}.")
        try:
            with zipfile.ZipFile(path) as archive:
                size = sum(member.file_size for member in archive.infolist())
                self._check_count(self._files + len(archive.infolist()))
                self._unpacked_bytes += size
                if self._unpacked_bytes > limits.MOST_UNPACKED_BYTES:
                    limit = limits.MOST_UNPACKED_BYTES / 2**30
                    raise InputError(f"{name} unpacks to more than the limit of {limit:.3g} GB.")
                if size > shutil.disk_usage(folder).free:
                    raise no_room
                archive.extractall(folder)
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError) as error:
            if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise no_room from error
            self.unreadable.append((name, "a damaged zip archive"))
        except RuntimeError:
            self.unreadable.append((name, "a zip with a password or rare compression; unpack it"))
        else:
            return folder
        return None

    @staticmethod
    def _check_count(files: int) -> None:
        if files > limits.MOST_FILES:
            raise InputError(f"More than {limits.MOST_FILES:,} files: choose one study's folder.")
