"""The stream of a classifier's samples. A seed, an epoch and an index fix each one."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch.utils.data import Dataset

from ...core.cuboid import Cuboid
from ...core.volume import Array, Volume
from ...datasets.examples import Example
from ...inference.classify import extract_patch
from ...inference.prepare import scale_to_window
from ...models.networks.base import Batch
from ..recipe import ClassifierRecipe, Variation
from .appearance import reconstructed, warped

_WARP_SHARE = 0.03


class ExampleSamples(Dataset[Batch]):
    """Each phase of an example is a sample of its own."""

    def __init__(
        self,
        examples: Sequence[Example],
        classes: Sequence[str],
        recipe: ClassifierRecipe,
        count: int,
        epoch: int,
    ) -> None:
        self.classes, self.recipe, self.epoch = classes, recipe, epoch
        self.views = [(example, part) for example in examples for part in example.parts.values()]
        rng, total = np.random.default_rng([recipe.seed, epoch]), len(self.views)
        if recipe.balanced:
            self.order = rng.choice(
                total, count, p=_sample_weights([example for example, _ in self.views])
            )
        else:
            self.order = np.resize(rng.permutation(total), count)

    def __len__(self) -> int:
        return len(self.order)

    def __getitem__(self, index: int) -> Batch:
        rng = np.random.default_rng([self.recipe.seed, self.epoch, index])
        example, part = self.views[self.order[index]]
        limits, crop_spec = self.recipe.augmentation, self.recipe.input
        values = _varied(part.voxels, limits, crop_spec.window_hu, rng)
        if limits.elastic and rng.random() < limits.elastic:
            reach = _WARP_SHARE * np.array(values.shape)
            values = warped(torch.from_numpy(values).float()[None], reach, rng)[0].numpy()
        part = Volume(values, part.affine)
        image = extract_patch(
            part, _misplaced(example.cuboid, limits, rng), crop_spec, _turn(limits, rng)
        )
        return Batch(
            images=torch.as_tensor(scale_to_window(image, crop_spec.window_hu))[None],
            classes=torch.tensor([self.classes.index(example.label)]),
        )


def _sample_weights(examples: Sequence[Example]) -> Array:
    """Classes weigh equally. Within one, a patient or an origin weighs the root of its count."""
    counts = Counter((example.label, example.patient, example.origin) for example in examples)
    weights = np.array(
        [counts[example.label, example.patient, example.origin] ** -0.5 for example in examples]
    )
    labels = np.unique([example.label for example in examples], return_inverse=True)[1]
    weights /= np.bincount(labels, weights)[labels]
    return np.asarray(weights / weights.sum())


def _misplaced(cuboid: Cuboid, limits: Variation, rng: Generator) -> Cuboid:
    """As a detector or another reader would have drawn it."""
    errors = rng.normal(0, limits.box_error, (2, 3)).clip(-0.3, 0.3) * cuboid.size
    return Cuboid.around(np.array([cuboid.low, cuboid.high]) + errors)


def _turn(limits: Variation, rng: Generator) -> Array:
    angle, shear = np.radians(
        rng.uniform(-1, 1, 2) * (limits.rotation_degrees, limits.shear_degrees)
    )
    turn = np.eye(3)
    turn[:2, :2] = [[np.cos(angle), -np.sin(angle + shear)], [np.sin(angle), np.cos(angle + shear)]]
    signs = [rng.choice([-1, 1]) if axis in limits.flip_axes else 1 for axis in "xyz"]
    return np.asarray(turn * signs * (1 + limits.zoom * rng.uniform(-1, 1, 3)))


def _varied(values: Array, limits: Variation, window: tuple[float, float], rng: Generator) -> Array:
    values = values.astype(np.float32)
    return reconstructed(
        values,
        window[0],
        rng,
        gain=rng.uniform(-1, 1) * limits.contrast,
        level_hu=float(values[::3, ::3, ::3].mean()),
        brightness_hu=limits.brightness_hu,
        blur=rng.random() < limits.blur,
        noise_hu=max(0, rng.uniform(-1, 1) * limits.noise_hu),
    )
