"""Making a patch look like another phase, dose or reconstruction."""

import numpy as np
from numpy.random import Generator

from ...core.volume import Array
from ...imaging.resample import overlap_weights
from ...organs import organ_named
from ...synthetic.patch import Patch, blurred, grain, smooth_field
from ..recipe import Recipe

_MUSCLE_HU = 50


def vary_appearance(patch: Patch, recipe: Recipe, rng: Generator) -> None:
    chance, image = recipe.augmentation, patch.image
    look = organ_named(recipe.organ).appearance
    # Fat and air were clipped before training saw them; in a real scan they stay below the window.
    tissue = np.clip((image - patch.floor) / 15, 0, 1)
    if rng.random() < chance.enhancement:
        image = (
            _other_breath(patch, look.level_hu, rng)
            if look.aerated
            else _other_enhancement(patch, recipe, tissue, rng)
        )
    if rng.random() < chance.contrast:
        image += tissue * (image - look.level_hu) * (look.most_contrast ** rng.uniform(-1, 1) - 1)
    if rng.random() < chance.brightness:
        image += tissue * rng.normal(0, 7 if recipe.input.organ_level_hu is not None else 14)
    if rng.random() < chance.blur:
        image = blurred(image, rng.uniform(0.4, 1.1))
    if rng.random() < chance.noise:
        strength = look.most_noise_hu * rng.random() ** 1.5
        image += tissue * grain(image.shape, rng) * strength
    if rng.random() < chance.sharpen:
        image += rng.uniform(0.2, 0.9) * (image - blurred(image, 1.0))
    if recipe.architecture.is_3d and rng.random() < chance.thick_slices:
        image = _in_thick_slices(image, rng.uniform(1.3, look.most_thickening), rng)
    patch.image = image


def _in_thick_slices(image: Array, thickness: float, rng: Generator) -> Array:
    """Averaged into slices that many times as thick, and interpolated back."""
    centres = np.arange(-rng.uniform(0, thickness), len(image) + thickness, thickness)
    thick = overlap_weights(centres.clip(0, len(image) - 1), thickness, len(image))
    back = overlap_weights((np.arange(len(image)) - centres[0]) / thickness, 1, len(centres))
    return np.tensordot(back @ thick, image, 1)


def _other_breath(patch: Patch, lung_hu: float, rng: Generator) -> Array:
    """Lungs with less or more air, unevenly, as in expiration and emphysema."""
    air = np.clip(patch.image / np.float32(lung_hu), 0, 1) * patch.organ
    uneven = smooth_field(rng, (2, 4, 4), air.shape) * rng.uniform(0, 45)
    return np.asarray(patch.image + air * (uneven + rng.uniform(-70, 150)))


def _other_enhancement(patch: Patch, recipe: Recipe, tissue: Array, rng: Generator) -> Array:
    """Less contrast medium, or a liver that is fattier or brighter than what surrounds it."""
    image = patch.image
    if recipe.input.organ_level_hu is not None:
        # The organ stays at its level, so its surroundings and its vessels move instead.
        vessels = np.maximum(blurred(image, 1.0) - recipe.input.organ_level_hu - 10, 0)
        image = image - patch.organ * vessels * rng.uniform(-0.3, 1.0)
        return np.asarray(image + tissue * (1 - patch.organ) * rng.uniform(-20, 45))
    draw = rng.random()
    if draw < 0.6:
        bone = np.clip((image - recipe.input.window_hu[1] + 15) / 15, 0, 1) * (1 - patch.organ)
        soft = 1 - bone * rng.choice([0.0, 1.0]).item()
        image = image - soft * np.maximum(image - _MUSCLE_HU, 0) * rng.uniform(0.2, 0.95)
    if draw > 0.4:  # A fatty liver can be darker than water, with or without contrast medium.
        image = image + patch.organ * rng.uniform(-55 if draw < 0.6 else -95, 35)
    return image
