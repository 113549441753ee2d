"""The one index of DICOM files, and the series and volumes that it gives a survey."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

import numpy as np

from ....core.errors import InputError
from ....core.volume import Array, ImageNumbers
from ....util.grouping import grouped
from ....util.progress import Progress, silent, tracked
from ..limits import FEWEST_SLICES
from ..source import Acquisition, Source
from ..stacking import Stacking
from .frames import (
    DamagedFile,
    Frame,
    HeaderReader,
    NotDicom,
    UnusableFile,
    image_type,
    read_frames,
    seconds_of_day,
)
from .passes import TangledPasses, mixes_phases, split_into_stacks
from .pixels import decode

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
    """Add the DICOM volumes among `files` to a survey.

    `files` are paths with their names for the screen, and `named` those that the user gave.
    `skipped` gains the names of the unusable ones, by their cause.
    """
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
    for group in _parallel_groups(frames):
        try:
            _add_series(found, group, skipped, notes)
        except TangledPasses:
            found.left_out.append(
                f"{_series_name(group[0])} has several images at each position, and no number or "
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


def _parallel_groups(frames: Sequence[Frame]) -> list[list[Frame]]:
    """Frames of one series that share their size, pixel spacing and orientation."""
    uses = Counter(uid for frame in frames for uid in set(frame.series[2:]))
    series: dict[object, list[list[Frame]]] = defaultdict(list)
    for frame in frames:
        # Some anonymisers give each image its own series or frame of reference UID.
        uids = tuple(
            uid if uid and uses[uid] > 1 else _series_name(frame) for uid in frame.series[2:]
        )
        groups = series[frame.series[:2], uids, frame.shape]
        for group in groups:
            # Within a fifth of a millimetre at the image's far edge.
            if np.abs(group[0].steps - frame.steps).max() * max(frame.shape) < 0.2:
                group.append(frame)
                break
        else:
            groups.append([frame])
    return [group for groups in series.values() for group in groups]


def _series_name(frame: Frame) -> str:
    """Such as "Series 3 (Portal venous)". For the screen only."""
    number, description = frame.header.tags.get("SeriesNumber"), _description(frame)
    name = "Series" if number is None else f"Series {number}"
    return f"{name} ({description})" if description else name


def _description(frame: Frame) -> str:
    return str(frame.header.tags.get("SeriesDescription") or "")


def stack_source(stacks: list[list[Frame]], rank: int, notes: Sequence[str]) -> Source:
    """The source of one of a series' `stacks`, which are in the order of time."""
    stack = stacks[rank]
    first = stack[0]
    name = _series_name(first) + (f", pass {rank + 1}" if len(stacks) > 1 else "")
    size = (first.shape[1], first.shape[0])
    stacking = Stacking.of(np.array([frame.position for frame in stack]), first.steps, size, name)
    earliest = min(stack, key=lambda frame: (frame.time, frame.acquisition, frame.instance))
    injected = seconds_of_day(earliest.header.tags.get("ContrastBolusStartTime"))
    # One description cannot tell the passes of a series apart.
    is_shared = len(stacks) > 1 and len({_description(other[0]) for other in stacks}) == 1
    acquisition = Acquisition(
        "" if is_shared else _description(earliest),
        (earliest.time, earliest.series_number, rank),
        earliest.time - injected if earliest.time and injected else None,
        derived="DERIVED" in image_type(earliest.header),
        reconstruction=earliest.reconstruction[0],
        number=earliest.acquisition[0],
    )
    return Source(
        name,
        len(stack),
        size,
        stacking.affine,
        partial(_read, stack, stacking, name),
        acquisition,
        patient=first.series[0],
        study=first.series[1],
        study_date=str(first.header.tags.get("StudyDate") or ""),
        instance_uids=tuple(frame.uid for frame in stack),
        notes=(*notes, *stacking.notes),
        image_numbers=_image_numbers(stack),
        frames=stack,
    )


def _image_numbers(stack: list[Frame]) -> ImageNumbers | None:
    """Viewers count the frames of a multi-frame file from 1."""
    first = stack[0]
    in_one_file = first.shares_its_file and len({frame.path for frame in stack}) == 1
    numbers = [frame.index + 1 if in_one_file else int(frame.instance[0]) for frame in stack]
    series = None if first.header.tags.get("SeriesNumber") is None else int(first.series_number)
    positions = [frame.position for frame in stack]
    return ImageNumbers.of(series, np.cross(*first.steps), positions, numbers)


def _read(stack: list[Frame], stacking: Stacking, name: str) -> Array:
    images = decode(stack)
    if mixes_phases(images):
        raise InputError(
            f"{name} mixes slices of different phases, and no tag tells them apart. "
            "Export each phase as a series of its own."
        )
    return stacking.regrid(images)
