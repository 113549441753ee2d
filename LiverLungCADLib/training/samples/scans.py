"""Training scans on the network's grid, mapped from disk so that any number of them fit."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from scipy import ndimage

from ...core.cuboid import Cuboid
from ...core.phase import Phase
from ...core.volume import Array, Volume
from ...datasets.scans import LESION, GroundTruth
from ...imaging.masks import crop_to_mask, number_lesions
from ...imaging.resample import mask_on_grid, with_spacing
from ...inference.prepare import network_input
from ...models.networks.base import UNKNOWN_SHAPE
from ...synthetic.patch import blurred
from ..recipe import Recipe

FULL = 255
"""The mask value of a voxel that is wholly organ, or wholly lesion."""
_MOST_POINTS = 5000
_FEWEST_PIXELS = 7
_MASS_MM, _CORE_SHARE, _THICKEST_MASS_SLICE_MM = 45, 0.55, 5


@dataclass(frozen=True)
class TrainingScan:
    """A scan's layers in a file, and the voxels around which patches are cut."""

    patient: str
    phase: Phase | None
    scale: float
    """Which of the network's scales it was prepared at."""
    path: Path
    spacing: Array
    """Millimetres along z, y and x."""
    floor: float
    """The lowest value: fat and air, after clipping."""
    organ_points: Array
    """Some voxels of the organ, as rows of z, y, x."""
    lesion_points: tuple[Array, ...]
    """The same for each lesion."""
    mistake_points: Array
    """The centres of what was wrongly taken for a lesion."""
    tumours: tuple[Volume, ...]
    """The inside of each large mass, without its noise, from which painted ones take texture."""

    def layers(self) -> Array:
        """(z, 4, y, x): Hounsfield units, and the masks of organ, lesions and what is ignored."""
        return _mapped(self.path)

    @property
    def organ_slices(self) -> int:
        """The number of slices that show the organ."""
        return len(np.unique(self.organ_points[:, 0]))


@lru_cache(maxsize=128)  # Mapping a file takes as long as cutting a patch from it.
def _mapped(path: Path) -> Array:
    return np.asarray(np.load(path, mmap_mode="r"))


def phases_taught(truth: GroundTruth, recipe: Recipe) -> list[Volume]:
    """Those that the recipe names. A reference of unknown phase is taken to be one of them."""
    return [
        image
        for phase, image in truth.phases
        if not recipe.phases or phase in recipe.phases or (not phase and image is truth.image)
    ]


def prepare_scan(
    truth: GroundTruth, image: Volume, patient: str, recipe: Recipe, path: Path, scale: float = 1.0
) -> TrainingScan:
    """`image` is one of the truth's phases."""
    mask, spec = truth.mask, recipe.input.at_scale(scale)
    phase = next(phase for phase, volume in truth.phases if volume is image)
    if image is not truth.image:
        mask = Volume(mask_on_grid(mask, image), image.affine)
    has_organ = bool(mask.voxels.any())
    if has_organ and not recipe.sampling.anywhere:
        reach = recipe.sampling.patch[1] * spec.pixel_mm * 0.6
        image = crop_to_mask(image, mask, (reach, reach, 60 if recipe.architecture.is_3d else 25))
        mask = mask.cropped(image.bounds)
    seen = network_input(image, spec, recipe.architecture, mask if has_organ else None)
    organ, lesion = (
        with_spacing(Volume(inside, mask.affine), seen.spacing, (0, 1)).voxels
        for inside in (mask.voxels > 0, mask.voxels == LESION)
    )
    ignored = np.zeros_like(lesion)
    guessed = [lesion.cuboid for lesion in truth.lesions if not lesion.is_outlined]
    for cuboids, level in ((guessed, UNKNOWN_SHAPE), (truth.doubtful, 1)):
        for cuboid in (cuboid for cuboid in cuboids if cuboid.overlap_mm3(seen.bounds)):
            ignored[seen.region_of(cuboid.grown(seen.spacing))] = level
    if truth.ignored:
        ignored[mask_on_grid(truth.ignored.unpack(), seen) > 0] = 1
    ignored[lesion >= 0.45] = 0
    has_finer_grid = scale > 1 or min(recipe.sizes_mm or [0]) > _FEWEST_PIXELS * spec.pixel_mm
    for cuboid in truth.cuboids if has_finer_grid else ():
        if cuboid.axial_edge_mm < _FEWEST_PIXELS * spec.pixel_mm:
            region = seen.region_of(cuboid.grown(seen.spacing))
            ignored[region], lesion[region] = 1, 0
    layers = np.stack([seen.voxels, organ * FULL, lesion * FULL, ignored * FULL], axis=1)
    np.save(path, np.rint(layers).astype(np.int16))
    groups = number_lesions(lesion >= 0.5)
    lesions = ndimage.value_indices(groups, ignore_value=0).values()
    mistakes = [cuboid.centre for cuboid in (*truth.rejected, *truth.hard_negatives)]
    return TrainingScan(
        patient,
        phase,
        scale,
        path,
        seen.spacing[::-1],
        float(seen.voxels.min()),
        _thinned(np.argwhere(organ >= 0.5)),
        tuple(_thinned(np.column_stack(indices)) for indices in lesions),
        seen.to_index(np.reshape(mistakes, (-1, 3)))[:, ::-1],
        _tumours(seen, lesion, truth.cuboids) if scale == 1 else (),
    )


def _tumours(seen: Volume, lesion: Array, cuboids: list[Cuboid]) -> tuple[Volume, ...]:
    if seen.spacing[2] > _THICKEST_MASS_SLICE_MM:
        return ()
    masses = (cuboid for cuboid in cuboids if min(cuboid.size) >= _MASS_MM)
    cores = (Cuboid.centred(mass.centre, np.multiply(mass.size, _CORE_SHARE)) for mass in masses)
    solid = (seen.cropped(core) for core in cores if lesion[seen.region_of(core)].mean() > 0.9)
    return tuple(Volume(blurred(core.voxels, 0.8), core.affine) for core in solid)


def _thinned(points: Array) -> Array:
    return points[:: len(points) // _MOST_POINTS + 1].copy()
