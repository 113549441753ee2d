"""The index of a folder's DICOM files, and the volumes that it gives a survey."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

from ....core.errors import InputError
from ....core.grouping import grouped
from ....core.progress import Progress, silent, tracked
from ..limits import FEWEST_SLICES
from .frames import DamagedFile, Frame, NotDicom, UnusableFile, read_frames
from .header import HeaderReader
from .passes import TangledPasses, split_into_stacks
from .series import parallel_groups, series_name, stack_source

if TYPE_CHECKING:
    from ...survey import Survey

Key = TypeVar("Key")
_OTHER_ARCHIVES = (".tar", ".tgz", ".gz", ".bz2", ".xz", ".7z", ".rar", ".iso")


@dataclass
class DicomIndex:
    """What some files hold, from one pass over their headers. All who look for DICOM use this."""

    frames: list[Frame] = field(default_factory=list)
    """The CT images."""
    unusable: dict[Path, UnusableFile] = field(default_factory=dict)
    """Each other file, with what it is instead."""

    @classmethod
    def of(cls, files: Mapping[Path, str], progress: Progress = silent) -> Self:
        """Read the headers of `files`, which are paths with their names for the screen."""
        index, reader = cls(), HeaderReader()
        for path, name in tracked(files.items(), "Reading headers", progress):
            try:
                index.frames += read_frames(path, name, reader)
            except UnusableFile as error:
                index.unusable[path] = error
        return index

    @property
    def damaged(self) -> list[Path]:
        """The files that are, or may have been, CT images and cannot be read."""
        return [path for path, error in self.unusable.items() if isinstance(error, DamagedFile)]

    def files_by(self, key: Callable[[Frame], Key]) -> dict[Key, list[Path]]:
        """The files of the CT images that share each key, such as their study."""
        groups = grouped(self.frames, key).items()
        return {own: list(dict.fromkeys(frame.path for frame in frames)) for own, frames in groups}


def add_dicom(
    found: Survey,
    files: dict[Path, str],
    skipped: dict[str, list[str]],
    named: Sequence[Path],
    progress: Progress,
) -> None:
    """`files` are paths and their names for the screen. `skipped` gains names, by their cause."""
    index = DicomIndex.of(files, progress)
    frames, damaged = index.frames, len(index.damaged)
    for path, error in index.unusable.items():
        cause = str(error)
        if isinstance(error, NotDicom) and path.name.lower().endswith(_OTHER_ARCHIVES):
            cause = "an archive other than a zip; unpack it first"
        elif isinstance(error, NotDicom) and path in named:
            cause += ", NIfTI, NRRD or MHA"
        skipped[cause].append(files[path])
    # A lost first or last slice leaves no gap to notice. File names stay out of saved notes.
    note = f"{damaged} damaged file(s) could not be read; slices may be missing."
    notes = [note] if damaged else []
    if FEWEST_SLICES <= len(frames) == len({frame.series[1] for frame in frames}):
        cause = "each has its own Study Instance UID, so nothing says that they are one scan"
        skipped[cause] += [frame.name for frame in frames]
        return
    for group in parallel_groups(frames):
        try:
            _add_series(found, group, skipped, notes)
        except TangledPasses:
            found.left_out.append(
                f"{series_name(group[0])} has several images at each position, and no number or "
                "time says which belong together. Export each phase as a series of its own."
            )
        except InputError as error:
            found.left_out.append(str(error))
    found.sources.sort(key=lambda s: (s.patient, s.study_date, s.study, s.acquisition.order[1:]))


def _add_series(
    found: Survey, frames: list[Frame], skipped: dict[str, list[str]], notes: list[str]
) -> None:
    stacks, repeats = split_into_stacks(frames)
    if repeats:
        skipped["a duplicate of another image"] += [frame.name for frame in repeats]
    whole = [stack for stack in stacks if len(stack) >= FEWEST_SLICES]
    if whole and (strays := [f.name for s in stacks if len(s) < FEWEST_SLICES for f in s]):
        skipped["a repeat of a position in its series"] += strays
    stacks = whole or stacks[:1]
    for rank, stack in enumerate(stacks):
        try:
            found.sources.append(stack_source(stacks, rank, notes))
        except InputError as error:
            found.left_out.append(f"{error} It starts with {stack[0].name}.")
