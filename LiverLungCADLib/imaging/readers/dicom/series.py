"""From frames to series, and from a stack of frames to a source."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np

from ....core.errors import InputError
from ....core.image_numbers import ImageNumbers
from ....core.volume import Array
from ..acquisition import Acquisition
from ..source import Source
from ..stacking import Stacking
from .frames import Frame, image_type, seconds_of_day
from .likeness import mixes_phases
from .pixels import decode


def parallel_groups(frames: Sequence[Frame]) -> list[list[Frame]]:
    """Frames of one series that share their size, pixel spacing and orientation."""
    uses = Counter(uid for frame in frames for uid in set(frame.series[2:]))
    series: dict[object, list[list[Frame]]] = defaultdict(list)
    for frame in frames:
        # Some anonymisers give each image its own series or frame of reference UID.
        uids = tuple(
            uid if uid and uses[uid] > 1 else series_name(frame) for uid in frame.series[2:]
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


def series_name(frame: Frame) -> str:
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
    name = series_name(first) + (f", pass {rank + 1}" if len(stacks) > 1 else "")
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
