"""What an outliner learns from: lesions in patches, with loose boxes and off-centre clicks."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from scipy import ndimage

from ...core.cuboid import Cuboid, as_point
from ...core.outline import Prompt
from ...core.volume import Array, Volume, grid_affine
from ...datasets.nodule_crops import NoduleCrop
from ...evaluation.outlines import off_centre_click
from ...imaging.masks import number_lesions
from ...imaging.resample import resample_to_box
from ...inference.outline import (
    INPUT_SIZE,
    apply_click_correction,
    field_around,
    field_at,
    outliner_input,
)
from ...models.networks.base import Batch
from ...synthetic.paste import Donor
from ...synthetic.patch import Patch
from ..recipe import Recipe
from .appearance import vary_appearance
from .of_scans import Samples
from .scans import TrainingScan

_PROMPTS_A_PATCH = 3
_FROM_CROPS = 0.5
_WITH_BOX, _CORRECTED = 0.45, 0.1
_TISSUE_HU = -20
_WIDEST_SHARE = 0.7
"""Of a patch, for a synthetic lesion."""


class PromptedSamples(Samples):
    """A patch costs as much as the network's step, so each gives several prompts."""

    def __init__(
        self,
        scans: Sequence[TrainingScan],
        recipe: Recipe,
        count: int,
        epoch: int,
        donors: Sequence[Donor] = (),
        crops: Sequence[NoduleCrop] = (),
    ) -> None:
        super().__init__(scans, recipe, count, epoch, donors)
        self.crops = crops

    def __getitem__(self, index: int) -> Batch:
        rng = self.generator(index)
        if self.crops and rng.random() < _FROM_CROPS:
            patches = [self._of_crop(rng) for _ in range(_PROMPTS_A_PATCH)]
        else:
            drawn = (self.patch(rng) for _ in range(3))
            patches = [next(filter(_shows_a_lesion, drawn), None) or self.patch(rng)]
        examples = [
            example
            for patch in patches
            for example in self._examples(patch, _PROMPTS_A_PATCH // len(patches), rng)
        ]
        images, masks = (torch.from_numpy(np.stack(part)) for part in zip(*examples, strict=True))
        return Batch(images=images, masks=masks)

    def synthetic_sizes_mm(self, scale: float) -> tuple[float, float]:
        smallest, largest = super().synthetic_sizes_mm(scale)
        width_mm = self.recipe.sampling.patch[1] * self.recipe.input.pixel_mm * scale
        return smallest, min(largest, _WIDEST_SHARE * width_mm)

    def _of_crop(self, rng: Generator) -> Patch:
        """A nodule among its own vessels and pleura."""
        image, mask = self.crops[int(rng.integers(len(self.crops)))].with_lung_beyond()
        layers = np.stack([image.voxels, mask.voxels]).astype(np.float32)
        layers = np.flip(layers, tuple(1 + np.flatnonzero(rng.random(3) < 0.5)))
        values, lesion = (layers.swapaxes(2, 3) if rng.random() < 0.5 else layers).copy()
        spacing = image.spacing[::-1] * self.recipe.augmentation.zoom_limit ** rng.uniform(-1, 1)
        patch = Patch(values, np.ones_like(lesion), lesion, spacing, self.recipe.input.window_hu[0])
        vary_appearance(patch, self.recipe, rng)
        return patch

    def _examples(self, patch: Patch, count: int, rng: Generator) -> list[tuple[Array, Array]]:
        """Each is the network's input, and the masks of the lesion meant and of what is unknown."""
        window, affine = self.recipe.input.window_hu, grid_affine(patch.spacing[::-1], (0, 0, 0))
        groups = number_lesions(patch.lesion >= 0.45)
        lesions, regions = Volume(groups, affine), ndimage.find_objects(groups)
        unknown = Volume(patch.ignored * (groups == 0), affine)
        turns = np.array([_turns_of(region, lesions) for region in regions])
        examples = []
        for _ in range(count):
            if not regions or rng.random() < self.recipe.sampling.on_mistake:
                meant = Volume(np.zeros(groups.shape, bool), affine)
                prompt, field = _on_nothing(patch, lesions, rng)
            else:
                number = rng.choice(len(regions), p=turns / turns.sum())
                meant = Volume(groups == number + 1, affine)
                prompt, field = _on_lesion(meant, regions[number], rng)
            seen = resample_to_box(Volume(patch.image, affine), field, INPUT_SIZE, window)
            masks = [
                resample_to_box(mask, field, INPUT_SIZE, (0, 1)).voxels for mask in (meant, unknown)
            ]
            beyond = np.ones_like(masks[1])
            beyond[seen.region_of(meant.bounds)] = 0
            masks[1] = np.maximum(masks[1], beyond * (masks[0] > 0))
            if masks[0].max() > 0.5 and masks[0].mean() < 0.3 and rng.random() < _CORRECTED:
                prompt = _corrected(prompt, Volume(masks[0], seen.affine), rng)
            examples.append((outliner_input(seen, prompt, window), np.stack(masks)))
        return examples


def _shows_a_lesion(patch: Patch) -> bool:
    middle = patch.lesion[2:-2, 10:-10, 10:-10].sum()
    return bool(middle >= max(12, 0.5 * patch.lesion.sum()))


def _turns_of(region: tuple[slice, ...], patch: Volume) -> float:
    """Few for a lesion of few voxels, and for a sliver at the patch's edge."""
    width = min(axis.stop - axis.start for axis in region[1:])
    return min(width / 9, 1) ** 2 * (0.03 if _is_cut(region, patch) else 1)


def _is_cut(region: tuple[slice, ...], patch: Volume) -> bool:
    edges = zip(region[1:], patch.voxels.shape[1:], strict=True)
    return any(axis.start == 0 or axis.stop == edge for axis, edge in edges)


def _on_nothing(patch: Patch, lesions: Volume, rng: Generator) -> tuple[Prompt, Cuboid]:
    """A click that misses: in the organ, or on the heart, say. It must outline nothing."""
    places = rng.uniform(0.15, 0.85, (40, 3)) * lesions.size
    at = tuple(places.astype(int).T[::-1])
    is_near = [
        lesions.cropped(Cuboid.centred(point, (12, 12, 12))).voxels.any()
        for point in lesions.to_patient(places)
    ]
    beside_organ = (1 - patch.organ[at]) * (patch.image[at] > _TISSUE_HU)
    wanted = patch.organ[at] if rng.random() < 0.4 else beside_organ
    fitness = wanted - 2 * (is_near + patch.ignored[at])
    click = as_point(lesions.to_patient(places[fitness.argmax()]))
    return Prompt((click,)), field_at(click, lesions.bounds.size[0] * rng.uniform(0.3, 1))


def _on_lesion(meant: Volume, region: tuple[slice, ...], rng: Generator) -> tuple[Prompt, Cuboid]:
    box, width_mm = meant.cuboid_of(region), meant.bounds.size[0]
    click = off_centre_click(meant.cropped(box), rng)
    if _is_cut(region, meant):
        return Prompt((click,)), field_at(click, width_mm * rng.uniform(0.4, 0.9))
    if rng.random() < _WITH_BOX:
        loose = _shaken(box.grown(rng.uniform(0, 4.5) * (rng.random() < 0.6)), rng)
        return Prompt((click,) if rng.random() < 0.3 else (), box=loose), field_around(loose)
    # The field must not give the lesion's size away, or the network would learn only that.
    edge_mm = np.clip(box.axial_edge_mm * 1.1 * 4.5 ** rng.random(), 24, 1.2 * width_mm + 10)
    return Prompt((click,)), field_at(click, float(edge_mm))


def _shaken(box: Cuboid, rng: Generator) -> Cuboid:
    errors = rng.normal(0, rng.uniform(0.01, 0.12), (2, 3)).clip(-0.3, 0.3) * box.size
    return Cuboid.around(np.add([box.low, box.high], errors))


def _corrected(prompt: Prompt, meant: Volume, rng: Generator) -> Prompt:
    """One more click near the rim. Where it contradicts the mask, it changes the mask in place."""
    inside = meant.voxels >= 0.5
    rim = np.argwhere(
        ndimage.maximum_filter(inside, (1, 7, 7)) & ~ndimage.minimum_filter(inside, (1, 7, 7))
    )
    voxel, adds = rng.choice(rim), rng.random() < 0.5
    click = as_point(meant.to_patient(voxel[::-1]))
    apply_click_correction(meant, click, adds, prompt)
    if adds:
        return Prompt((*(prompt.inside or [prompt.anchor]), click), (), prompt.box)
    return Prompt(prompt.inside, (click,), prompt.box)
