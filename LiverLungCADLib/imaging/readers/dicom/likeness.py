"""Telling from the pixels whether images are of one pass, where the tags leave it open."""

import numpy as np
from scipy import ndimage

from ....core.volume import Array

_FEWEST_TISSUE_PIXELS = 100
# Moving edges differ by hundreds of units, and would drown the change that contrast medium makes.
_EDGE_HU = 40
_PHASE_STEP_HU = 3.0


def _thinned(images: Array) -> Array:
    every = max(1, min(images.shape[1:]) // 64)
    return np.asarray(images[:, ::every, ::every].astype(np.float32).clip(-1000, 1000))


def _is_tissue(images: Array) -> Array:
    return np.asarray((images > 0) & (images < 400))


def _tissue_steps(differences: Array, tissue: Array) -> Array:
    """For each image that shows enough soft tissue, by how much that is brighter."""
    counts = tissue.sum(axis=(1, 2))
    sums = (differences.clip(-_EDGE_HU, _EDGE_HU) * tissue).sum(axis=(1, 2))
    enough = counts >= _FEWEST_TISSUE_PIXELS
    return np.asarray(sums[enough] / counts[enough])


def mixes_phases(images: Array) -> bool:
    """Whether, in most of a stack, an image is brighter or darker than its two neighbours."""
    images = _thinned(images)
    tissue = _is_tissue(images)
    steps = _tissue_steps(
        images[1:-1] - (images[:-2] + images[2:]) / 2, tissue[:-2] & tissue[1:-1] & tissue[2:]
    )
    # Curved anatomy gives steps of one sign, and a mixture steps of both.
    return len(steps) > 4 and bool(np.median(np.abs(np.diff(steps))) / 2 > _PHASE_STEP_HU)


def follow_each_other(images: Array) -> bool:
    """Whether each image lies between its neighbours in anatomy and in contrast."""
    thin = _thinned(images)
    off_middle = np.abs(thin[1:-1] - (thin[:-2] + thin[2:]) / 2).mean()
    return bool(off_middle <= np.abs(thin[2:] - thin[:-2]).mean() + 1) and not mixes_phases(images)


def show_the_same(first: Array, second: Array) -> bool:
    """Whether images of the same positions differ by no more than noise."""
    first, second = _thinned(first), _thinned(second)
    steps = _tissue_steps(first - second, _is_tissue(first) & _is_tissue(second))
    moved = np.abs(ndimage.uniform_filter(first - second, (1, 5, 5))).mean()
    return bool(moved < 15 and np.abs(steps).max(initial=0) <= _PHASE_STEP_HU)
