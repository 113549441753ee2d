"""How far the lesion at a click reaches, by the boxes that a detector drew on the slices near it.

A click says that there is a lesion, so here boxes count that are too faint to make a finding.
"""

from collections.abc import Sequence

import numpy as np

from ..core.cuboid import Cuboid, Point
from ..core.volume import Array
from .candidates import FADED_SHARE, track_through
from .detector import RawDetections
from .merge import AS_SURE

_OFF_CENTRE, _OFF_SLICE = 0.35, 0.3
"""How far a click tends to lie from a lesion's middle, as a share of its width."""
_LEAST_VOTES = 0.1
_SLACK = 0.06
"""Added to each face, as a share of the size: the median section is narrower than the widest."""


def cuboid_at(click: Point, seen: Sequence[RawDetections]) -> tuple[Cuboid, list[bool]] | None:
    """The lesion's cuboid, and for each phase in `seen` whether it shows it. None if none does.

    The boxes around the click vote, and the one of their median width wins.
    """
    votes = [_votes(click, raw) for raw in seen]
    totals = np.array([own.sum() for own in votes])
    if totals.sum() < _LEAST_VOTES:
        return None
    voters = [(raw, row) for raw in seen for row in range(len(raw.boxes))]
    widths = np.concatenate([_widths_mm(raw) for raw in seen])
    median = np.quantile(widths, 0.5, weights=np.concatenate(votes), method="inverted_cdf")
    raw, row = voters[int(np.argmax(np.concatenate(votes) * (widths == median)))]
    track = np.array(track_through(row, raw.boxes, raw.scores, np.ones(len(raw.boxes), bool)))
    sure = raw.boxes[track[raw.scores[track] >= FADED_SHARE * raw.scores[row]]]
    _, y0, x0, _, y1, x1 = raw.boxes[row]
    cuboid = raw.grid.cuboid_between((x0, y0, sure[0, 0]), (x1, y1, sure[-1, 3]))
    loose = cuboid.grown(np.multiply(cuboid.size, _SLACK))
    return loose, (totals >= AS_SURE * totals.max()).tolist()


def _widths_mm(raw: RawDetections) -> Array:
    sides = (raw.boxes[:, 4:] - raw.boxes[:, 1:3]) * raw.grid.spacing[1::-1]
    return np.asarray(sides.max(axis=1))


def _votes(click: Point, raw: RawDetections) -> Array:
    """Each box's score, less as the click lies off its middle, and zero if it lies beside it."""
    place = raw.grid.to_index(click)[::-1] + 0.5  # In voxel edges, as the boxes are.
    offsets = place - (raw.boxes[:, :3] + raw.boxes[:, 3:]) / 2
    across = offsets[:, 1:] / (raw.boxes[:, 4:] - raw.boxes[:, 1:3]).clip(0.1)
    along = offsets[:, 0] * raw.grid.spacing[2] / _widths_mm(raw).clip(0.1)
    distance = (across**2).sum(axis=1) / _OFF_CENTRE**2 + (along / _OFF_SLICE) ** 2
    return np.asarray(raw.scores * np.exp(-distance) * (np.abs(across) <= 0.5).all(axis=1))
