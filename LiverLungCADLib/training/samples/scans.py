"""Training scans on the network's grid, mapped from disk so that any number of them fit."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from ...core.volume import Array, Volume
from ...datasets.scans import LESION, GroundTruth
from ...imaging.masks import crop_to_mask
from ...imaging.resample import mask_on_grid, with_spacing
from ...inference.prepare import network_input
from ..recipe import Recipe

FULL = 255
"""The mask value of a voxel that is wholly organ, or wholly lesion."""
_MOST_POINTS = 5000


@dataclass(frozen=True)
class TrainingScan:
    patient: str
    voxels_sha256: str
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

    def layers(self) -> Array:
        """(z, 3, y, x): Hounsfield units, organ mask and lesion mask."""
        return np.asarray(np.load(self.path, mmap_mode="r"))

    @property
    def organ_slices(self) -> int:
        return len(np.unique(self.organ_points[:, 0]))


def prepare_scan(
    truth: GroundTruth, image: Volume, patient: str, recipe: Recipe, path: Path
) -> TrainingScan:
    """`image` is one of the truth's phases."""
    mask = truth.mask
    if image is not truth.image:
        mask = Volume(mask_on_grid(mask, image), image.affine)
    has_organ = bool(mask.voxels.any())
    if has_organ and not recipe.sampling.anywhere:
        reach = recipe.sampling.patch[1] * recipe.input.pixel_mm * 0.6
        image = crop_to_mask(image, mask, (reach, reach, 60 if recipe.architecture.is_3d else 25))
        mask = mask.cropped(image.bounds)
    seen = network_input(image, recipe.input, recipe.architecture, mask if has_organ else None)
    organ, lesion = (
        with_spacing(Volume(inside, mask.affine), seen.spacing, (0, 1)).voxels
        for inside in (mask.voxels > 0, mask.voxels == LESION)
    )
    layers = np.stack([seen.voxels, organ * FULL, lesion * FULL], axis=1)
    np.save(path, np.rint(layers).astype(np.int16))
    groups, _ = ndimage.label(lesion >= 0.5, np.ones((3, 3, 3)))
    lesions = ndimage.value_indices(groups, ignore_value=0).values()
    return TrainingScan(
        patient,
        truth.identity.voxels_sha256,
        path,
        seen.spacing[::-1],
        float(seen.voxels.min()),
        _thinned(np.argwhere(organ >= 0.5)),
        tuple(_thinned(np.column_stack(indices)) for indices in lesions),
        seen.to_index(np.reshape([cuboid.centre for cuboid in truth.rejected], (-1, 3)))[:, ::-1],
    )


def _thinned(points: Array) -> Array:
    return points[:: len(points) // _MOST_POINTS + 1].copy()
