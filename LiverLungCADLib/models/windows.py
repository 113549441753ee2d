"""Running a 3D network on overlapping windows of a volume, so that its memory stays bounded."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.cuboid import Cuboid
from ..core.volume import Array
from .runtime import Detected

STRIDE = 16
"""Windows start and end on multiples of this, as the networks' coarsest maps do."""
LARGEST_WINDOW = (96, 256, 256)
"""What a 3D detector of boxes sees at once, in voxels along z, y and x."""
_SAME_BOX_IOU = 0.3
_SEAM_VOXELS = 4


@dataclass(frozen=True)
class Window:
    """Both are along z, y and x of the whole. The cores of all windows tile it."""

    seen: tuple[slice, ...]
    core: tuple[slice, ...]


def windows(shape: Sequence[int], most: Sequence[int], context: int) -> list[Window]:
    """As few as have no edge above `most`. Each sees `context` voxels beyond its core."""
    axes = (_spans(edge, limit, context) for edge, limit in zip(shape, most, strict=True))
    return [Window(*zip(*spans, strict=True)) for spans in itertools.product(*axes)]


def _spans(edge: int, most: int, context: int) -> Iterator[tuple[slice, slice]]:
    overlap = 2 * context
    count = 1 if edge <= most else math.ceil((edge - overlap) / (most - overlap))
    step = STRIDE * math.ceil((edge - overlap) / count / STRIDE)
    for number in range(count):
        start, is_last = number * step, number == count - 1
        stop = edge if is_last else start + step + overlap
        yield slice(start, stop), slice(number and start + context, stop - context * (not is_last))


def logits_in_windows(
    logits_of: Callable[[Array], Array], image: Array, parts: Sequence[Window]
) -> Array:
    """For a network whose last three axes are those of its input."""
    whole = None
    for window in parts:
        logits = logits_of(image[_last(window.seen)])
        if whole is None:
            whole = np.empty((*logits.shape[:-3], *image.shape[-3:]), np.float32)
        spans = zip(window.core, window.seen, strict=True)
        own = (slice(core.start - seen.start, core.stop - seen.start) for core, seen in spans)
        whole[_last(window.core)] = logits[_last(own)]
    assert whole is not None
    return whole


def _last(axes: Iterable[slice]) -> tuple[Any, ...]:
    return (..., *axes)


def boxes_in_windows(
    detect: Callable[[Array], Detected],
    image: Array,
    parts: Sequence[Window],
    report: Callable[[float], None] = lambda _: None,
) -> Detected:
    """Each window answers for its core. A lesion on a seam keeps the better of its boxes."""
    found: list[tuple[float, int, Array]] = []
    checksum = np.zeros(())
    for number, window in enumerate(parts):
        own = detect(image[window.seen])
        boxes = own.boxes + [axis.start for axis in window.seen] * 2
        middle, half = np.transpose([((c.start + c.stop), (c.stop - c.start)) for c in window.core])
        in_core = (abs(boxes[:, :3] + boxes[:, 3:] - middle) <= half + 2 * _SEAM_VOXELS).all(axis=1)
        in_core &= (boxes[:, 3:] - boxes[:, :3] > 0.1).all(axis=1)
        found += zip(own.scores[in_core], itertools.repeat(number), boxes[in_core])
        checksum = checksum + own.checksum
        report((number + 1) / len(parts))
    kept: list[tuple[int, Cuboid, float]] = []
    for score, number, box in sorted(found, key=lambda row: -row[0]):
        cuboid = Cuboid(tuple(box[:3]), tuple(box[3:]))
        if not any(n != number and cuboid.iou(other) > _SAME_BOX_IOU for n, other, _ in kept):
            kept.append((number, cuboid, score))
    rows = np.reshape([(*cuboid.low, *cuboid.high, score) for _, cuboid, score in kept], (-1, 7))
    return Detected(rows[:, :6], rows[:, 6], checksum)
