"""A patch of a scan that lesions can be added to, and the textures that they need."""

from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import torch
from numpy.random import Generator
from scipy import ndimage

from ..core.volume import Array
from ..imaging.resample import overlap_weights

_STOCK_MARGIN = 48
_GRAINS = ((0.3, 0.3), (0.45, 0.45), (0.6, 0.6), (0.8, 0.8), (0.3, 0.8), (0.4, 1.4))
"""Sigmas along y and x, in pixels. Rays across a wide patient leave streaks from side to side."""


@dataclass
class Patch:
    """Arrays of shape (z, y, x), which painting and augmentation change in place."""

    image: Array
    organ: Array
    lesion: Array
    spacing: Array
    """Millimetres along z, y and x."""
    floor: float
    """The lowest value: fat and air, after clipping."""
    veins_filled: bool = True
    """False in an unenhanced or arterial phase, real or imitated."""
    ignored: Array = field(init=False)
    """1 where nobody knows whether there is a lesion. It is left out of the loss."""

    def __post_init__(self) -> None:
        self.ignored = np.zeros_like(self.lesion)


def smooth_field(rng: Generator, knots: tuple[int, ...], shape: tuple[int, ...]) -> Array:
    """Gaussian noise on a coarse 3D grid of `knots`, interpolated linearly to `shape`."""
    through, down, across = map(_interpolation, knots, shape)
    coarse = rng.standard_normal(knots, np.float32)
    planes = (through @ coarse.reshape(knots[0], -1)).reshape(-1, *knots[1:])
    return np.asarray(down @ planes @ across.T)


@lru_cache(maxsize=8192)
def _interpolation(knots: int, voxels: int) -> Array:
    return overlap_weights(np.linspace(0, knots - 1, voxels), 1, knots)


def texture(shape: tuple[int, ...], spacing: Array, grain_mm: float, rng: Generator) -> Array:
    """A `smooth_field` whose knots lie `grain_mm` apart. `spacing` is along z, y and x."""
    knots = np.ceil((np.array(shape) - 1) * spacing / grain_mm).astype(int) + 1
    return smooth_field(rng, tuple(knots.tolist()), shape)


def blurred(image: Array, pixels: float) -> Array:
    """Blur each slice of an array (z, y, x) with a Gaussian whose sigma is about `pixels`."""
    # On a patch, two matrix products are several times as fast as a filter.
    down, across = (_gaussian(edge, round(pixels, 1)) for edge in image.shape[1:])
    return (down @ torch.from_numpy(np.ascontiguousarray(image, np.float32)) @ across.T).numpy()


@lru_cache(maxsize=1024)
def _gaussian(edge: int, sigma: float) -> torch.Tensor:
    identity = np.eye(edge, dtype=np.float32)
    return torch.from_numpy(ndimage.gaussian_filter(identity, (sigma, 0), truncate=2.5))


def grain(shape: tuple[int, ...], rng: Generator) -> Array:
    """Noise with a standard deviation of one, as a softer or sharper kernel leaves it."""
    # Planes of many sizes share a few stocks.
    plane = tuple(-(-edge // _STOCK_MARGIN) * _STOCK_MARGIN for edge in shape[1:])
    stock = _grain_stock(int(rng.integers(len(_GRAINS))), plane)
    starts = rng.integers(_STOCK_MARGIN, size=(shape[0], 3))
    return np.stack([stock[z, y : y + shape[1], x : x + shape[2]] for z, y, x in starts])


@lru_cache(maxsize=32)
def _grain_stock(kind: int, plane: tuple[int, ...]) -> Array:
    """Drawing and blurring fresh noise would take longer than all the rest of a patch."""
    shape = np.add((0, *plane), _STOCK_MARGIN)
    noise = np.random.default_rng(kind).standard_normal(shape, np.float32)
    noise = ndimage.gaussian_filter(noise, (0, *_GRAINS[kind]))
    return np.asarray(noise / noise.std())
