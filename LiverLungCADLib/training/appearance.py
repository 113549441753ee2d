"""Making a patch look like another phase, dose or reconstruction."""

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from ..core.volume import Array
from .patch import Patch
from .recipe import Recipe

_MUSCLE_HU = 50
_LIVER_HU = 90


def blurred(image: Array, pixels: float) -> Array:
    return np.asarray(ndimage.gaussian_filter(image, pixels, axes=(1, 2), truncate=2.5))


def vary_appearance(patch: Patch, recipe: Recipe, rng: Generator) -> None:
    chance, image = recipe.augmentation, patch.image
    # Fat and air were clipped before training saw them; in a real scan they stay below the window.
    tissue = np.clip((image - patch.floor) / 15, 0, 1)
    if rng.random() < chance.enhancement:
        image = _other_enhancement(patch, recipe, tissue, rng)
    if rng.random() < chance.contrast:
        image += tissue * (image - _LIVER_HU) * (1.3 ** rng.uniform(-1, 1) - 1)
    if rng.random() < chance.brightness:
        image += tissue * rng.normal(0, 7 if recipe.input.organ_level_hu is not None else 14)
    if rng.random() < chance.blur:
        image = blurred(image, rng.uniform(0.4, 1.1))
    if rng.random() < chance.noise:
        grain = blurred(rng.standard_normal(image.shape, np.float32), rng.uniform(0.3, 0.9))
        image += tissue * grain * (15 * rng.random() ** 1.5 / grain.std())
    if rng.random() < chance.sharpen:
        image += rng.uniform(0.2, 0.9) * (image - blurred(image, 1.0))
    patch.image = image


def _other_enhancement(patch: Patch, recipe: Recipe, tissue: Array, rng: Generator) -> Array:
    """Less contrast medium, or a liver that is fattier or brighter than what surrounds it."""
    image = patch.image
    if recipe.input.organ_level_hu is not None:
        # The organ stays at its level, so its surroundings and its vessels move instead.
        vessels = np.maximum(blurred(image, 1.0) - recipe.input.organ_level_hu - 10, 0)
        image = image - patch.organ * vessels * rng.uniform(-0.3, 1.0)
        return np.asarray(image + tissue * (1 - patch.organ) * rng.uniform(-20, 45))
    if rng.random() < 0.6:
        bone = np.clip((image - recipe.input.window_hu[1] + 15) / 15, 0, 1) * (1 - patch.organ)
        soft = 1 - bone * rng.choice([0.0, 1.0]).item()
        return np.asarray(image - soft * np.maximum(image - _MUSCLE_HU, 0) * rng.uniform(0.2, 0.95))
    return np.asarray(image + patch.organ * rng.uniform(-60, 35))
