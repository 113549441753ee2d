"""The one rule for whether two cuboids show the same lesion, and its tolerance for each use."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .cuboid import Cuboid


def overlapping(cuboids: Sequence[Cuboid], others: Sequence[Cuboid]) -> list[list[int]]:
    """For each cuboid, the places of the `others` that it overlaps, as each rule asks."""
    ours, theirs = (
        np.array([c.low + c.high for c in its]).reshape(-1, 6).T.copy() for its in (cuboids, others)
    )
    meet = np.ones((len(cuboids), len(others)), bool)
    for axis in range(3):
        meet &= (ours[axis, :, None] < theirs[axis + 3]) & (ours[axis + 3, :, None] > theirs[axis])
    places: list[list[int]] = [[] for _ in cuboids]
    for pair in np.flatnonzero(meet).tolist():
        places[pair // len(others)].append(pair % len(others))
    return places


@dataclass(frozen=True)
class SameLesion:
    """Two cuboids show one lesion if they overlap well, or if one lies mostly in the other."""

    min_iou: float
    min_share: float
    """Of the inner cuboid's volume, which must lie within the outer."""
    max_volume_ratio: float = math.inf
    """Outer to inner. Past it, a small lesion within a mass's cuboid is its own."""
    takes_pieces: bool = False
    """Past that ratio too it is a piece of the mass, unless it lies in a corner of the cuboid."""

    def covers(self, outer: Cuboid, inner: Cuboid) -> bool:
        """Whether `inner` shows the lesion of `outer`, or a piece of it."""
        alike = outer.volume_mm3 < self.max_volume_ratio * inner.volume_mm3
        is_piece = self.takes_pieces and outer.radius_of(inner.centre) < 1
        nested = (alike or is_piece) and inner.share_inside(outer) >= self.min_share
        return nested or inner.iou(outer) >= self.min_iou

    def matches(self, first: Cuboid, second: Cuboid) -> bool:
        """Whether either covers the other."""
        return self.covers(first, second) or self.covers(second, first)


IN_LABELS = SameLesion(0.2, 0.7, max_volume_ratio=10)
"""A proposal, against a finding that the labels hold."""
CORRECTED = SameLesion(0.1, 0.7, max_volume_ratio=10)
"""A row of a file that names no finding, against the finding that it may correct."""
BOXED_TWICE = SameLesion(0.5, math.inf)
"""Two boxes that a reader drew, or two proposals, which were each meant as a lesion of its own."""
ACROSS_PHASES = SameLesion(0.1, 0.7, max_volume_ratio=10, takes_pieces=True)
"""The labels of two phases, which are aligned only to a few millimetres."""
ACROSS_SEARCHES = SameLesion(0.25, math.inf)
"""Candidates of two phases or two detectors."""
PIECE_OF_MASS = SameLesion(math.inf, 0.6, max_volume_ratio=10, takes_pieces=True)
"""A candidate, against a larger one around it."""
PARTS_OF_GIANT = SameLesion(math.inf, 0.3)
"""Two candidates that are each about as wide as a lobe of the liver."""
