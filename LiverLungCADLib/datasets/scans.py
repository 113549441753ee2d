"""Whole scans with all their lesions, whatever layout they came in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..core.cuboid import Cuboid
from ..core.identity import ScanIdentity
from ..core.phase import Phase
from ..core.volume import Volume
from ..imaging.masks import radii_in
from ..imaging.resample import mask_on_grid
from .folds import split_by_fold

ORGAN, LESION = 1, 2
_AIRY_HU = -750


@dataclass(frozen=True)
class KnownLesion:
    cuboid: Cuboid
    type: str | None = None


@dataclass(frozen=True, eq=False)
class GroundTruth:
    identity: ScanIdentity
    phases: tuple[tuple[Phase | None, Volume], ...]
    """The reference first. All lie along the patient's axes, in its frame."""
    mask: Volume
    """0, `ORGAN` or `LESION`, on the reference's grid."""
    lesions: tuple[KnownLesion, ...]
    doubtful: tuple[Cuboid, ...] = ()
    """A hit on one of these is neither right nor wrong."""
    rejected: tuple[Cuboid, ...] = ()
    """What looks like a lesion and is none."""
    organ_is_labelled: bool = True
    """False where the organ's outline is the product's own."""

    @property
    def image(self) -> Volume:
        return self.phases[0][1]

    @property
    def cuboids(self) -> list[Cuboid]:
        return [lesion.cuboid for lesion in self.lesions]


@dataclass(frozen=True)
class LabelledScan:
    name: str
    patient: str
    fold: int
    read: Callable[[], GroundTruth]


@dataclass(frozen=True)
class DataSet:
    description: str
    scans: tuple[LabelledScan, ...]

    def split(self, fold: int | None) -> tuple[list[LabelledScan], list[LabelledScan]]:
        return split_by_fold(self.scans, fold)


def lesion_cuboids(mask: Volume) -> list[Cuboid]:
    """One for each group of lesion voxels that touch, if only at a corner."""
    groups, _ = ndimage.label(mask.voxels == LESION, np.ones((3, 3, 3)))
    return [mask.cuboid_of(region) for region in ndimage.find_objects(groups)]


def mask_from_cuboids(image: Volume, organ: Volume | None, cuboids: Sequence[Cuboid]) -> Volume:
    """Where only cuboids are known, a lesion is the ellipsoid in its cuboid, less any lung."""
    voxels = np.zeros(image.voxels.shape, np.uint8) if organ is None else mask_on_grid(organ, image)
    for region in map(image.region_of, cuboids):
        on_edges = image.cuboid_of(region)
        inside = radii_in(image.cropped(on_edges), on_edges) <= 1.05
        dense = inside & (image.voxels[region] > _AIRY_HU)
        voxels[region][dense if dense.sum() > inside.sum() / 5 else inside] = LESION
    return Volume(voxels, image.affine)
