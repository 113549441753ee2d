"""The stream of training samples. A seed, an epoch and an index fix each one."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from scipy import ndimage
from torch.utils.data import Dataset

from ...core.grouping import grouped
from ...core.volume import Array
from ...models.network import Batch, scale_to_window
from ...synthetic.paint import paint_lesions, vary_liver
from ...synthetic.paste import Donor, paste_nodules
from ...synthetic.patch import Patch
from ..recipe import Recipe
from .appearance import vary_appearance
from .patch import cut_patch
from .scans import TrainingScan

_SMALLEST_BOX_VOXELS = 6


class Samples(Dataset[Batch]):
    """Patients take equal turns, so that one with many scans or lesions cannot dominate."""

    def __init__(
        self,
        scans: Sequence[TrainingScan],
        recipe: Recipe,
        count: int,
        epoch: int,
        donors: Sequence[Donor] = (),
    ) -> None:
        self.recipe, self.count, self.epoch, self.donors = recipe, count, epoch, donors
        self.with_mistakes = _by_patient([scan for scan in scans if len(scan.mistake_points)])
        self.patients = _by_patient(scans)
        self.with_lesions = _by_patient([scan for scan in scans if scan.lesion_points])

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> Batch:
        rng = np.random.default_rng([self.recipe.seed, self.epoch, index])
        scan, centre = self._place(rng)
        patch = cut_patch(scan, centre, self.recipe, rng)
        if not self.recipe.pastes_lesions:
            vary_liver(patch, self.recipe.augmentation.enhancement, rng)
        if rng.random() < self.recipe.sampling.painted:
            if self.recipe.pastes_lesions:
                paste_nodules(patch, self.donors, self.recipe.sampling.painted_mm, rng)
            else:
                smallest, largest = self.recipe.sampling.painted_mm
                paint_lesions(patch, (smallest * scan.scale**2, largest), rng)
        vary_appearance(patch, self.recipe, rng)
        return self._as_batch(patch)

    def _place(self, rng: Generator) -> tuple[TrainingScan, Array]:
        sampling, draw = self.recipe.sampling, rng.random()
        patch = np.array(sampling.patch)
        if draw < sampling.on_lesion and self.with_lesions:
            # The root is a compromise between equal patients and equal lesions.
            counts = [
                max(len(scan.lesion_points) for scan in lesion) for lesion in self.with_lesions
            ]
            shares = np.sqrt(counts) / np.sqrt(counts).sum()
            scans = self.with_lesions[rng.choice(len(shares), p=shares)]
            scan = _one_of(scans, rng)
            sizes = np.array([len(points) for points in scan.lesion_points]) ** 0.3
            points = scan.lesion_points[rng.choice(len(sizes), p=sizes / sizes.sum())]
            return scan, rng.choice(points) + rng.uniform(-0.3, 0.3, 3) * patch
        if 0 <= draw - sampling.on_lesion < sampling.on_mistake and self.with_mistakes:
            scans = self.with_mistakes[rng.integers(len(self.with_mistakes))]
            scan = _one_of(scans, rng)
            return scan, rng.choice(scan.mistake_points) + rng.uniform(-0.3, 0.3, 3) * patch
        scans = self.patients[rng.integers(len(self.patients))]
        scan = _one_of(scans, rng)
        size = np.array(scan.layers()[:, 0].shape)
        if draw > 1 - sampling.anywhere or not len(scan.organ_points):
            return scan, rng.uniform(0, size - 1)
        # The spread along z reaches the dome and the tip, where partial volume mimics lesions.
        spread = np.maximum(patch * 0.13, 14 / scan.spacing)
        return scan, (rng.choice(scan.organ_points) + rng.normal(0, spread)).clip(0, size - 1)

    def _as_batch(self, patch: Patch) -> Batch:
        architecture = self.recipe.architecture
        image = torch.from_numpy(patch.image.astype(np.float32))
        ignored = patch.ignored * (patch.lesion < 0.45)
        masks = torch.from_numpy(np.stack([patch.organ, patch.lesion, ignored]).clip(0, 1))
        if architecture.is_3d:
            groups, _ = ndimage.label(patch.lesion >= 0.45, np.ones((3, 3, 3)))
            boxes, numbers = _boxes(groups), _without_slivers(groups)
        else:
            groups, _ = ndimage.label(patch.lesion[1] >= 0.45)
            boxes, numbers = _boxes(groups)[:, [1, 0, 3, 2]], groups[None]
            image, masks = image if architecture.slices == 3 else image[1:2], masks[:, 1:2]
        images = scale_to_window(image, self.recipe.input.window_hu)[None]
        numbered = torch.from_numpy(numbers.clip(0, 255).astype(np.uint8))[None]
        return Batch(images=images, masks=masks[None], lesion_numbers=numbered, boxes=[boxes])


def _one_of(scans: Sequence[TrainingScan], rng: Generator) -> TrainingScan:
    """A coarser scale gets fewer turns: its lesions are fewer, and easier."""
    turns = np.array([1 / scan.scale for scan in scans])
    return scans[rng.choice(len(scans), p=turns / turns.sum())]


def _by_patient(scans: Sequence[TrainingScan]) -> list[list[TrainingScan]]:
    return list(grouped(scans, lambda scan: scan.patient).values())


def _boxes(groups: Array) -> torch.Tensor:
    boxes = [
        [*(axis.start for axis in region), *(axis.stop for axis in region)]
        for region in ndimage.find_objects(groups)
        if groups[region].size >= _SMALLEST_BOX_VOXELS
    ]
    return torch.tensor(boxes, dtype=torch.float32).reshape(-1, 2 * groups.ndim)


def _without_slivers(groups: Array) -> Array:
    """Numbered anew. What the patch's edge has shaved off a lesion cannot be known for one."""
    kept = np.zeros(groups.max() + 1, np.uint8)
    for number, region in enumerate(ndimage.find_objects(groups), 1):
        is_shaved = any(
            (axis.start == 0 or axis.stop == edge) and axis.stop - axis.start < least
            for axis, edge, least in zip(region, groups.shape, (3, 5, 5), strict=True)
        )
        if not is_shaved and groups[region].size >= _SMALLEST_BOX_VOXELS:
            kept[number] = min(kept.max(), 254) + 1
    return np.asarray(kept[groups])
