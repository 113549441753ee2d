"""Sorting frames into stacks: one pass of the scanner each, in order along the table."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations, pairwise

import numpy as np

from ..source import Acquisition, Source
from ..stacking import Stacking
from .frames import Frame, image_types, seconds_of_day
from .pixels import decode

SAME_POSITION_MM = 0.05
_SHORTEST_PASS = 3

Placed = tuple[float, Frame]
"""A frame with its distance along the normal."""


def parallel_groups(frames: Iterable[Frame]) -> list[list[Frame]]:
    """Frames of one series that share their size, pixel spacing and orientation."""
    series: dict[object, list[list[Frame]]] = defaultdict(list)
    for frame in frames:
        groups = series[frame.series, frame.shape]
        for group in groups:
            # Within a fifth of a millimetre at the image's far edge.
            if np.abs(group[0].steps - frame.steps).max() * max(frame.shape) < 0.2:
                group.append(frame)
                break
        else:
            groups.append([frame])
    return [group for groups in series.values() for group in groups]


def split_into_stacks(frames: list[Frame]) -> tuple[list[list[Frame]], list[Frame]]:
    """The stacks of a parallel group, earliest first, and the frames that repeat others.

    Acquisition numbers alone prove nothing: a group is split only where positions overlap.
    """
    normal = np.cross(*frames[0].steps)
    normal /= np.linalg.norm(normal)
    frames = sorted(frames, key=lambda frame: (frame.acquisition, frame.instance, frame.name))
    placed, repeats = _without_copies(_snapped([(float(f.position @ normal), f) for f in frames]))
    acquisitions = defaultdict(list)
    for item in placed:
        acquisitions[item[1].acquisition].append(item)
    passes = [images for acquisition in acquisitions.values() for images in _passes(acquisition)]
    stacks = [placed]
    if _most_visits(placed) > 1 or _any_overlap(passes):
        stacks = [passes[0]]
        for later in passes[1:]:
            if _continues(stacks[-1], later):
                taken = {depth for depth, _ in stacks[-1]}
                repeats += [frame for depth, frame in later if depth in taken]
                stacks[-1] = stacks[-1] + [item for item in later if item[0] not in taken]
            else:
                stacks.append(later)
    return [[f for _, f in sorted(stack, key=lambda item: item[0])] for stack in stacks], repeats


def _snapped(placed: list[Placed]) -> list[Placed]:
    """Give frames at the same position exactly the same depth."""
    snapped, last = {}, -np.inf
    for depth in sorted(depth for depth, _ in placed):
        last = last if depth - last < SAME_POSITION_MM else depth
        snapped[depth] = last
    return [(snapped[depth], frame) for depth, frame in placed]


def _without_copies(placed: list[Placed]) -> tuple[list[Placed], list[Frame]]:
    first: dict[object, Placed] = {}
    copies = []
    for depth, frame in placed:
        # Careless anonymisers give many images one UID, so the rest must agree too.
        key = (frame.uid or frame.name, frame.acquisition, frame.instance, depth)
        if first.setdefault(key, (depth, frame))[1] is not frame:
            copies.append(frame)
    return list(first.values()), copies


def _most_visits(placed: list[Placed]) -> int:
    return max(Counter(depth for depth, _ in placed).values())


def _passes(placed: list[Placed]) -> list[list[Placed]]:
    """Split one acquisition where its instance numbers turn round or start again."""
    runs = [placed[:1]]
    for item in placed[1:]:
        run = runs[-1]
        step = item[0] - run[-1][0]
        if step == 0 or (len(run) > 1 and step * (run[1][0] - run[0][0]) < 0):
            runs.append([item])
        else:
            run.append(item)
    for run, following in pairwise(runs):
        if _starts_the_way_back(run, following):
            following.insert(0, run.pop())
    visits = _most_visits(placed)
    if len(runs) <= max(4, visits) and min(map(len, runs)) >= _SHORTEST_PASS:
        return runs
    # The numbers are shuffled or alternate between phases: deal out the visits to each position.
    dealt: list[list[Placed]] = [[] for _ in range(visits)]
    seen: Counter[float] = Counter()
    for item in placed:
        dealt[seen[item[0]]].append(item)
        seen[item[0]] += 1
    return dealt


def _starts_the_way_back(run: list[Placed], following: list[Placed]) -> bool:
    """Whether the frame at which the table turned round belongs to the later pass."""
    if min(len(run), len(following)) < _SHORTEST_PASS:
        return False
    usual, last, turn, back = np.diff([depth for depth, _ in run[-3:] + following[:2]])
    fits_later = np.isclose(turn, back, rtol=0.05)
    fits_earlier = np.isclose(last, usual, rtol=0.05)
    return bool(fits_later and (not fits_earlier or len(run) == len(following) + 2))


def _inside(stack: list[Placed], other: list[Placed]) -> int:
    """How many frames of `other` lie within the range of `stack`."""
    depths = [depth for depth, _ in stack]
    low, high = min(depths), max(depths)
    return sum(low <= depth <= high for depth, _ in other)


def _any_overlap(passes: list[list[Placed]]) -> bool:
    long = [images for images in passes if len(images) >= _SHORTEST_PASS]
    return any(max(_inside(a, b), _inside(b, a)) > 1 for a, b in combinations(long, 2))


def _continues(stack: list[Placed], first: list[Placed]) -> bool:
    """Whether a pass extends the stack, allowing for a slice or two shared at the seam."""
    shared = max(_inside(stack, first), _inside(first, stack))
    return shared <= 2 and 2 * shared < min(len(first), len(stack))


def series_name(frame: Frame) -> str:
    number, description = (
        frame.header.tags.get("SeriesNumber"),
        frame.header.tags.get("SeriesDescription"),
    )
    name = "Series" if number is None else f"Series {number}"
    return f"{name} ({description})" if description else name


def stack_source(stack: list[Frame], name: str, rank: int | None, notes: Sequence[str]) -> Source:
    """`rank` is the stack's place in time among those of its series, if there are several."""
    first = stack[0]
    size = (first.shape[1], first.shape[0])
    stacking = Stacking.of(np.array([frame.position for frame in stack]), first.steps, size, name)
    return Source(
        name,
        len(stack),
        size,
        stacking.affine,
        lambda: stacking.regrid(decode(stack)),
        _acquisition(min(stack, key=lambda frame: (frame.acquisition, frame.instance)), rank),
        patient=first.series[0],
        study=first.series[1],
        study_date=str(first.header.tags.get("StudyDate") or ""),
        instance_uids=tuple(frame.uid for frame in stack),
        notes=(*notes, *stacking.notes),
    )


def _acquisition(earliest: Frame, rank: int | None) -> Acquisition:
    header = earliest.header
    taken = seconds_of_day(header, "AcquisitionTime")
    injected = seconds_of_day(header, "ContrastBolusStartTime")
    return Acquisition(
        # One description cannot tell the passes of a series apart.
        str(header.tags.get("SeriesDescription") or "") if rank is None else "",
        (taken or 0.0, earliest.series_number, rank or 0),
        taken - injected if taken and injected else None,  # Anonymisers write midnight.
        derived="DERIVED" in image_types(header),
    )
