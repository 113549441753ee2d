"""A patch of a scan that lesions can be added to, and the textures that they need."""

from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import torch
from numpy.random import Generator
from scipy import ndimage
from torch.nn import functional

from ..core.volume import Array

_STOCK_MARGIN = 48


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
    """Gaussian noise on a coarse 3D grid of `knots`, interpolated to `shape`."""
    coarse = torch.from_numpy(rng.standard_normal(knots, np.float32))[None, None]
    return functional.interpolate(coarse, shape, mode="trilinear", align_corners=True)[0, 0].numpy()


def blurred(image: Array, pixels: float) -> Array:
    """Each slice of shape (z, y, x) under a Gaussian with a sigma of `pixels`."""
    return np.asarray(ndimage.gaussian_filter(image, pixels, axes=(1, 2), truncate=2.5))


def grain(shape: tuple[int, ...], rng: Generator) -> Array:
    """Noise with a standard deviation of one, as a softer or sharper kernel leaves it."""
    # Planes of many sizes share a few stocks.
    plane = tuple(-(-edge // _STOCK_MARGIN) * _STOCK_MARGIN for edge in shape[1:])
    stock = _grain_stock(int(rng.integers(4)), plane)
    starts = rng.integers(_STOCK_MARGIN, size=(shape[0], 3))
    return np.stack([stock[z, y : y + shape[1], x : x + shape[2]] for z, y, x in starts])


@lru_cache(maxsize=32)
def _grain_stock(softness: int, plane: tuple[int, ...]) -> Array:
    """Drawing and blurring fresh noise would take longer than all the rest of a patch."""
    shape = np.add((0, *plane), _STOCK_MARGIN)
    noise = np.random.default_rng(softness).standard_normal(shape, np.float32)
    noise = blurred(noise, 0.3 + 0.2 * softness)
    return np.asarray(noise / noise.std())
