"""Telling from the pixels whether images are of one pass, where the tags leave it open."""

import numpy as np
from scipy import ndimage

from ....core.volume import Array

_SOFT_TISSUE_HU = (-100, 300)
RUN_SLICES = 14
_LEAST_STEP_HU = 2
# Real scans reach 0.08, with very thick slices, and real phases put in turn at least 0.25.
_MOST_ALTERNATING = 0.15
_MOST_NOISE_HU = 5


def _smoothed(images: Array) -> Array:
    """Coarse enough to be quick, and for noise to count little."""
    every = max(1, min(images.shape[1:]) // 96)
    sample = images[:, ::every, ::every].clip(*_SOFT_TISSUE_HU).astype(np.float32)
    return np.asarray(ndimage.uniform_filter(sample, (1, 5, 5)))


def _alternating_share(images: Array) -> float:
    """The share of the body that is bright and dark by turns, in the worst run of slices."""
    smooth, shares = _smoothed(images), [0.0]
    for start in range(0, len(smooth) - RUN_SLICES + 1, RUN_SLICES // 2):
        run = smooth[start : start + RUN_SLICES]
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
