"""The stream of patches, cut and warped from scans. A seed, an epoch and an index fix each one."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from scipy import ndimage
from torch.nn import functional
from torch.utils.data import Dataset

from ...core.phase import EARLY_PHASES
from ...core.volume import Array
from ...imaging.masks import number_lesions
from ...imaging.resample import overlap_weights
from ...inference.prepare import scale_to_window
from ...models.networks.base import Batch
from ...organs import organ_named
from ...synthetic.paint import paint_lesions, vary_liver
from ...synthetic.paste import Donor, paste_nodules
from ...synthetic.patch import Patch, smooth_field
from ...util.grouping import grouped
from ..recipe import Recipe
from .appearance import vary_appearance, warped
from .scans import FULL, TrainingScan

_SMALLEST_BOX_VOXELS = 6
_THICKEST_SLICE_MM = 10.0
_ENDS_EARLY = 0.08
_WARP_MM = 3.0
_WARP_KNOTS = 5
_RESHAPE_MM = 15.0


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
        self.with_tumours = _by_patient([scan for scan in scans if scan.tumours])
        self.early = _by_patient([scan for scan in scans if scan.phase in EARLY_PHASES])

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> Batch:
        return self._as_batch(self.patch(self.generator(index)))

    def generator(self, index: int) -> Generator:
        """The source of all that is random in one sample."""
        return np.random.default_rng([self.recipe.seed, self.epoch, index])

    def synthetic_sizes_mm(self, scale: float) -> tuple[float, float]:
        """A coarser scale cannot show the smallest lesions."""
        smallest, largest = self.recipe.sampling.painted_mm
        return smallest * scale**2, largest

    def patch(self, rng: Generator) -> Patch:
        """Cut from a scan, with synthetic lesions and another look."""
        scan, centre = self.place(rng)
        patch = cut_patch(scan, centre, self.recipe, rng)
        if organ_named(self.recipe.organ).has_portal_veins:
            vary_liver(patch, self.recipe.augmentation.enhancement, rng)
        if rng.random() < self.recipe.sampling.painted:
            sizes_mm = self.synthetic_sizes_mm(scan.scale)
            if self.recipe.pastes_lesions:
                paste_nodules(patch, self.donors, sizes_mm, rng)
            else:
                tumours = _any_scan(self.with_tumours, rng).tumours if self.with_tumours else ()
                paint_lesions(patch, sizes_mm, rng, tumours)
        vary_appearance(patch, self.recipe, rng)
        return patch

    def place(self, rng: Generator) -> tuple[TrainingScan, Array]:
        """The scan that a patch is cut from, and its centre there as z, y, x."""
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
            scan = _any_scan(self.with_mistakes, rng)
            return scan, rng.choice(scan.mistake_points) + rng.uniform(-0.3, 0.3, 3) * patch
        is_early = bool(self.early) and rng.random() < sampling.early_phases
        scan = _any_scan(self.early if is_early else self.patients, rng)
        size = np.array(scan.layers()[:, 0].shape)
        if draw > 1 - sampling.anywhere or not len(scan.organ_points):
            return scan, rng.uniform(0, size - 1)
        # The spread along z reaches the dome and the tip, where partial volume mimics lesions.
        spread = np.maximum(patch * 0.13, 14 / scan.spacing)
        return scan, (rng.choice(scan.organ_points) + rng.normal(0, spread)).clip(0, size - 1)

    def _as_batch(self, patch: Patch) -> Batch:
        architecture = self.recipe.architecture
        image = torch.from_numpy(patch.image.astype(np.float32))
        taught = slice(None) if architecture.is_3d else slice(1, 2)
        organ, lesion, ignored = patch.organ[taught], patch.lesion[taught], patch.ignored[taught]
        masks = torch.from_numpy(np.stack([organ, lesion, ignored * (lesion < 0.45)]).clip(0, 1))
        if architecture.is_3d:
            groups = number_lesions(patch.lesion >= 0.45)
            boxes, numbers = _boxes(groups), _without_slivers(groups)
        else:
            groups, _ = ndimage.label(patch.lesion[1] >= 0.45)
            boxes, numbers = _boxes(groups)[:, [1, 0, 3, 2]], groups[None]
            image = image if architecture.slices == 3 else image[1:2]
        images = scale_to_window(image, self.recipe.input.window_hu)[None]
        numbered = torch.from_numpy(numbers.clip(0, 255).astype(np.uint8))[None]
        return Batch(
            images=images,
            masks=masks[None],
            lesion_numbers=numbered,
            boxes=boxes,
            box_counts=torch.tensor([len(boxes)]),
        )


def _one_of(scans: Sequence[TrainingScan], rng: Generator) -> TrainingScan:
    """A coarser scale gets fewer turns: its lesions are fewer, and easier."""
    turns = np.array([1 / scan.scale for scan in scans])
    return scans[rng.choice(len(scans), p=turns / turns.sum())]


def _any_scan(patients: Sequence[Sequence[TrainingScan]], rng: Generator) -> TrainingScan:
    return _one_of(patients[int(rng.integers(len(patients)))], rng)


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


def cut_patch(scan: TrainingScan, centre: Array, recipe: Recipe, rng: Generator) -> Patch:
    """The patch around voxel `centre` (z, y, x). Beyond the scan lies its lowest value."""
    changes, is_3d = recipe.augmentation, recipe.architecture.is_3d
    depth = recipe.sampling.patch[0]
    zoom = changes.zoom_limit ** rng.uniform(-1, 1)
    step = thickness = zoom * changes.zoom_limit ** rng.uniform(-0.5, 0.5) if is_3d else 1.0
    if not is_3d and rng.random() < changes.thick_slices:
        thickest = max(1.0, min(3.0, _THICKEST_SLICE_MM / scan.spacing[0]))
        thickness = rng.uniform(min(1.5, thickest), thickest)
        step = thickness
    direction = -1 if rng.random() < changes.flip else 1
    layers = scan.layers()
    middle = round(np.clip(centre[0], 0, len(layers) - 1))
    planes = middle + (np.arange(depth) - depth // 2) * step * direction
    if recipe.architecture.task != "find_organ":
        # At the scan's ends a slice stands in for its missing neighbours, as in inference.
        planes = planes.clip(0, len(layers) - 1)
        if is_3d and rng.random() < _ENDS_EARLY:  # Few training scans end within the organ.
            kept = rng.integers(depth // 2, depth)
            planes[kept:] = planes[kept]
    weights = overlap_weights(planes, thickness, len(layers))
    used = np.flatnonzero(weights.any(axis=0))
    pixels = _pixels_in_scan(scan, centre, zoom, recipe, rng)
    size = np.array(layers.shape[:1:-1])
    start = np.floor(pixels.min(axis=(0, 1))).astype(int).clip(0, size - 1)
    stop = np.ceil(pixels.max(axis=(0, 1)) + 1).astype(int).clip(start + 1, size)
    slab = layers[used[0] : used[-1] + 1, :, start[1] : stop[1], start[0] : stop[0]]
    slab = slab[used - used[0]].astype(np.float32)
    slab[:, 0] -= scan.floor
    grid = ((2 * (pixels - start) + 1) / (stop - start) - 1).astype(np.float32)
    sampled = functional.grid_sample(
        torch.from_numpy(slab).flatten(0, 1)[None],
        torch.from_numpy(grid)[None],
        align_corners=False,
    )
    mixed = torch.from_numpy(weights[:, used]) @ sampled.reshape(len(used), -1)
    mixed = mixed.reshape(depth, layers.shape[1], *sampled.shape[2:]).transpose(0, 1)
    if recipe.architecture.task == "find_organ" and rng.random() < changes.elastic:
        # Without it a segmenter learns where a lobe usually ends, and not its look.
        mixed = warped(mixed, _RESHAPE_MM / scan.spacing, rng)
    image, (organ, lesion, ignored) = mixed[0].numpy(), mixed[1:].numpy() / FULL
    spacing = scan.spacing * (1.0 if is_3d else step, 1, 1)
    veins_filled = scan.phase not in EARLY_PHASES
    patch = Patch(image + np.float32(scan.floor), organ, lesion, spacing, scan.floor, veins_filled)
    patch.ignored = ignored
    return patch


def _pixels_in_scan(
    scan: TrainingScan, centre: Array, zoom: float, recipe: Recipe, rng: Generator
) -> Array:
    """(y, x, 2): the column and row that each pixel of the patch comes from."""
    changes = recipe.augmentation
    _, rows, columns = recipe.sampling.patch
    pixels = np.stack(np.meshgrid(np.arange(columns) - columns // 2, np.arange(rows) - rows // 2))
    offsets: Array = pixels.astype(np.float32)
    if rng.random() < changes.elastic:
        reach = _WARP_MM / scan.spacing[1]
        offsets += reach * smooth_field(rng, (2, _WARP_KNOTS, _WARP_KNOTS), offsets.shape)
    matrix = np.diag(np.where(rng.random(2) < changes.flip, -1.0, 1.0))
    # Interpolation smooths noise, so some patches keep their pixels as they are.
    if rng.random() < 0.8:
        angle = np.radians(rng.uniform(-1, 1) * changes.rotation_degrees)
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        matrix = zoom * turn @ matrix * changes.zoom_limit ** rng.uniform(-0.3, 0.3, 2)
    turned = np.einsum("ab,byx->yxa", matrix.astype(np.float32), offsets)
    return np.asarray(turned + np.rint(centre[:0:-1]))
