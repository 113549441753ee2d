"""Which of the prior's lesions is which of today's, once both lie in one frame."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from ..core.cuboid import Cuboid
from ..core.packed_maps import PackedWarp
from ..core.volume import Array

_ROUNDS = 30
_unpacked = lru_cache(maxsize=4)(PackedWarp.unpack)


def to_prior(warp: PackedWarp, points: ArrayLike) -> Array:
    """Where points of this study lay in the prior. Beyond the organ they go as its edge does."""
    shifts, points = _unpacked(warp), np.asarray(points, float)
    indices = shifts[0].to_index(points.reshape(-1, 3)).T[::-1]
    found = [ndimage.map_coordinates(s.voxels, indices, order=1, mode="nearest") for s in shifts]
    return np.asarray(points + np.transpose(found).reshape(points.shape))


def from_prior(warp: PackedWarp, points: ArrayLike) -> Array:
    """Where points of the prior lie in this study."""
    guess = np.subtract(points, [along.voxels.mean() for along in _unpacked(warp)])
    for _ in range(_ROUNDS):
        guess += 0.6 * (points - to_prior(warp, guess))
    return np.asarray(guess)


_TOLERANCE_MM = 8.0
"""How far beyond the larger one's edge the smaller one's centre may lie."""


def match(
    earlier: Sequence[Cuboid], current: Sequence[Cuboid], fixed: Mapping[int, Sequence[int]]
) -> Array:
    """The links, as a table of truth values with a row for each earlier lesion.

    An assignment pairs lesions one to one. What is left over joins a pair if it is a piece of a
    lesion that split, or was swallowed by one that grew. `fixed` holds the reader's links: the
    rows of a column.
    """
    from scipy.optimize import linear_sum_assignment  # Slow to import.

    links = np.zeros((len(earlier), len(current)), bool)
    if not links.size:
        return links
    (before, was), (after, now) = _ellipsoids(earlier), _ellipsoids(current)
    apart = before[:, None] - after
    distance = np.linalg.norm(apart / (np.maximum(was[:, None], now) + _TOLERANCE_MM), axis=2)
    growth = np.log(now.mean(axis=1) / was.mean(axis=1)[:, None])
    gain = np.maximum(1 - distance, 0) * np.exp(-np.abs(growth) / 2)
    for column, rows in fixed.items():
        links[list(rows), column] = True
        gain[list(rows)] = gain[:, column] = 0
    pairs = linear_sum_assignment(gain, maximize=True)
    links[pairs] |= gain[pairs] > 0

    is_free = np.isin(np.arange(len(current)), list(fixed), invert=True)
    splits = _pieces(links, (before, was), (after, now))
    merges = _pieces(links.T, (after, now), (before, was)).T
    return np.asarray(links | ((splits | merges) & is_free))


def _ellipsoids(cuboids: Sequence[Cuboid]) -> tuple[Array, Array]:
    """Their centres and radii."""
    low, high = np.array([(cuboid.low, cuboid.high) for cuboid in cuboids]).swapaxes(0, 1)
    return (low + high) / 2, (high - low) / 2


def _pieces(links: Array, wholes: tuple[Array, Array], parts: tuple[Array, Array]) -> Array:
    """Links for the columns that have none, and lie in the box of a linked row's larger lesion.

    The box, and not its ellipsoid: two lesions that have just met fill opposite corners.
    """
    further = np.zeros_like(links)
    for part in np.flatnonzero(~links.any(axis=0)):
        in_whole, in_part = (
            np.abs((centres - parts[0][part]) / radii).max(axis=1)
            for centres, radii in (wholes, parts)
        )
        # If the box of the whole's own match holds it too, that lesion has not moved over it.
        is_beside = links.any(axis=1) & ~links[:, in_part < 1].any(axis=1)
        fits = is_beside & (in_whole < 1) & (wholes[1].mean(axis=1) > parts[1][part].mean())
        further[np.where(fits, in_whole, np.inf).argmin(), part] = fits.any()
    return further
