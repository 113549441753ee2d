"""Splitting the frames of a series into stacks: one pass of the scanner each."""

import filecmp
from collections import Counter, defaultdict
from itertools import combinations, pairwise

import numpy as np
from scipy import ndimage

from ....core.volume import Array
from ....util.grouping import grouped
from ..limits import FEWEST_SLICES
from .frames import Frame
from .pixels import decode

_SOFT_TISSUE_HU = (-100, 300)
_RUN_SLICES = 14
_LEAST_STEP_HU = 2
# Real scans reach 0.08, with very thick slices, and real phases put in turn at least 0.25.
_MOST_ALTERNATING = 0.15
_MOST_NOISE_HU = 5

_SAME_POSITION_MM = 0.05
_PAUSE_SECONDS = 3
_SEAM_SLICES = 2

Placed = tuple[float, Frame]
"""A frame with its distance along the normal."""


def _smoothed(images: Array) -> Array:
    """Coarse enough to be quick, and for noise to count little."""
    every = max(1, min(images.shape[1:]) // 96)
    sample = images[:, ::every, ::every].clip(*_SOFT_TISSUE_HU).astype(np.float32)
    return np.asarray(ndimage.uniform_filter(sample, (1, 5, 5)))


def _alternating_share(images: Array) -> float:
    """The share of the body that is bright and dark by turns, in the worst run of slices."""
    smooth, shares = _smoothed(images), [0.0]
    for start in range(0, len(smooth) - _RUN_SLICES + 1, _RUN_SLICES // 2):
        run = smooth[start : start + _RUN_SLICES]
        steps = run[1:-1] - (run[:-2] + run[2:]) / 2
        steps[::2] *= -1
        alternates = (steps.min(axis=0) > _LEAST_STEP_HU) | (steps.max(axis=0) < -_LEAST_STEP_HU)
        body = run.mean(axis=0) > 0
        shares.append(int((alternates & body).sum()) / max(int(body.sum()), 100))
    return max(shares)


def mixes_phases(images: Array) -> bool:
    """Whether the slices come from two passes in turn, as when those lie half a step apart."""
    return _alternating_share(images) > _MOST_ALTERNATING


def show_the_same(first: Array, second: Array) -> bool:
    """Whether images of the same positions differ by no more than noise within the body."""
    first, second = _smoothed(first), _smoothed(second)
    body = np.maximum(first, second) > 0
    return bool(np.abs(first - second)[body].sum() <= _MOST_NOISE_HU * body.sum())


class TangledPasses(Exception):
    """Positions repeat, and nothing says which image belongs to which pass."""


def split_into_stacks(frames: list[Frame]) -> tuple[list[list[Frame]], list[Frame]]:
    """The stacks of a parallel group, earliest first, and the frames that repeat others.

    Acquisition numbers and times alone prove nothing: a group is split only where they overlap.
    """
    normal = np.cross(*frames[0].steps)
    normal /= np.linalg.norm(normal)
    frames = sorted(frames, key=lambda frame: (frame.acquisition, frame.instance, frame.name))
    placed, repeats = _without_copies(_snapped([(float(f.position @ normal), f) for f in frames]))
    acquisitions = _acquisitions(placed)
    passes = [images for acquisition in acquisitions for images in _passes(acquisition)]
    stacks = [placed]
    one_acquisition = len(acquisitions) == 1 or len({frame.path for frame in frames}) == 1
    if _most_visits(placed) > 1 or (
        _any_overlap(passes) and not (one_acquisition and _is_smooth(placed))
    ):
        stacks = [passes[0]]
        for later in passes[1:]:
            if _continues(stacks[-1], later):
                low, high = _range(stacks[-1])
                repeats += [frame for depth, frame in later if low <= depth <= high]
                stacks[-1] = stacks[-1] + [item for item in later if not low <= item[0] <= high]
            else:
                stacks.append(later)
    return [[frame for _, frame in _by_depth(stack)] for stack in stacks], repeats


def _by_depth(placed: list[Placed]) -> list[Placed]:
    return sorted(placed, key=lambda item: item[0])


def _pixels(placed: list[Placed]) -> Array:
    return decode([frame for _, frame in placed])


def _snapped(placed: list[Placed]) -> list[Placed]:
    """Give frames at the same position exactly the same depth."""
    snapped, last = {}, -np.inf
    for depth in sorted(depth for depth, _ in placed):
        last = last if depth - last < _SAME_POSITION_MM else depth
        snapped[depth] = last
    return [(snapped[depth], frame) for depth, frame in placed]


def _without_copies(placed: list[Placed]) -> tuple[list[Placed], list[Frame]]:
    first: dict[object, list[Frame]] = defaultdict(list)
    kept, copies = [], []
    for depth, frame in placed:
        alike = first[frame.acquisition, frame.reconstruction, frame.instance, frame.time, depth]
        if any(_is_copy(frame, other) for other in alike[:2]):
            copies.append(frame)
        else:
            alike.append(frame)
            kept.append((depth, frame))
    return kept, copies


def _is_copy(frame: Frame, other: Frame) -> bool:
    """Careless anonymisers give many images one UID, or a copy a new one, so pixels decide."""
    if filecmp.cmp(frame.path, other.path, shallow=False):
        return True
    return not frame.shares_its_file and np.array_equal(*decode([frame, other]))


def _acquisitions(placed: list[Placed]) -> list[list[Placed]]:
    """The frames that share their numbers and reconstruction, and follow without a pause."""
    times = sorted({frame.time for _, frame in placed})
    bursts = dict(zip(times, np.cumsum(np.diff([0, *times]) > _PAUSE_SECONDS), strict=True))
    groups = defaultdict(list)
    for depth, frame in placed:
        file = frame.shares_its_file and frame.path
        key = (bursts[frame.time], frame.acquisition, frame.reconstruction, file)
        groups[key].append((depth, frame))
    return [groups[key] for key in sorted(groups, key=lambda key: key[:2])]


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
    if len(runs) <= max(4, _most_visits(placed)) and min(map(len, runs)) >= FEWEST_SLICES:
        return runs
    return _dealt(placed)


def _starts_the_way_back(run: list[Placed], following: list[Placed]) -> bool:
    """Whether the frame at which the table turned round belongs to the later pass."""
    if min(len(run), len(following)) < FEWEST_SLICES:
        return False
    usual, last, turn, back = np.diff([depth for depth, _ in run[-3:] + following[:2]])
    fits_later = np.isclose(turn, back, rtol=0.05)
    fits_earlier = np.isclose(last, usual, rtol=0.05)
    return bool(fits_later and (not fits_earlier or len(run) == len(following) + 2))


def _dealt(placed: list[Placed]) -> list[list[Placed]]:
    """The numbers are shuffled or alternate: deal out the visits to each position."""
    in_time = sorted(placed, key=lambda item: item[1].time)
    visits = list(grouped(in_time, lambda item: item[0]).values())
    dealt = [[own[n] for own in visits if n < len(own)] for n in range(_most_visits(placed))]
    revisited = [own for own in visits if len(own) > 1]
    if len(revisited) < FEWEST_SLICES or len(visits) < FEWEST_SLICES or _are_in_turn(dealt):
        return dealt
    if all(len(np.unique(_pixels(own), axis=0)) == 1 for own in revisited):
        return dealt
    raise TangledPasses


def _are_in_turn(dealt: list[list[Placed]]) -> bool:
    """Whether times or instance numbers put the visits to every position in the same order."""
    if len(dealt[0]) != len(dealt[-1]):
        return False
    times = np.array([[frame.time for _, frame in images] for images in dealt])
    numbers = np.array([[sum(frame.instance) for _, frame in images] for images in dealt])
    steps = np.diff(numbers, axis=0)
    alternate = (steps == steps[:, :1]).all() and len(np.unique(numbers)) == numbers.size
    in_blocks = (numbers.max(axis=1)[:-1] < numbers.min(axis=1)[1:]).all()
    return bool((np.diff(times, axis=0) > 0).all() or alternate or in_blocks)


def _range(stack: list[Placed]) -> tuple[float, float]:
    depths = [depth for depth, _ in stack]
    return min(depths), max(depths)


def _inside(stack: list[Placed], other: list[Placed]) -> list[Placed]:
    """The frames of `other` that lie within the range of `stack`."""
    low, high = _range(stack)
    return [item for item in other if low <= item[0] <= high]


def _any_overlap(passes: list[list[Placed]]) -> bool:
    long = [images for images in passes if len(images) >= FEWEST_SLICES]
    return any(max(len(_inside(a, b)), len(_inside(b, a))) > 1 for a, b in combinations(long, 2))


def _is_smooth(placed: list[Placed]) -> bool:
    """Whether interleaved passes are one scan, stored as its odd and then its even images."""
    start = len(placed) // 2 - _RUN_SLICES // 2
    if start < 0:  # Too few to tell.
        return placed[0][1].shares_its_file
    return not mixes_phases(_pixels(_by_depth(placed)[start : start + _RUN_SLICES]))


def _continues(stack: list[Placed], later: list[Placed]) -> bool:
    """Whether a pass extends the stack, with a seam of a slice or two or of matching images."""
    seam = _inside(stack, later)
    shared, shorter = max(len(seam), len(_inside(later, stack))), min(len(later), len(stack))
    if shared <= _SEAM_SLICES and 2 * shared < shorter:
        return True
    if not seam or shorter < FEWEST_SLICES:
        return False
    sample = seam[:: len(seam) // 5 + 1]
    twins = [min(stack, key=lambda item: abs(item[0] - depth)) for depth, _ in sample]
    first, second = _pixels(twins), _pixels(sample)
    if len(seam) < len(later) and np.array_equal(first, second):
        return True
    # Portal and delayed can look alike, but they cover much the same range.
    return 2 * shared < shorter and show_the_same(first, second)
