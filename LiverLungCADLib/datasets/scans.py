"""Whole scans with all their lesions, whatever layout they came in."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy import ndimage

from ..core.cuboid import Cuboid
from ..core.identity import ScanIdentity
from ..core.packed_maps import PackedMask
from ..core.phase import Phase
from ..core.volume import Array, Volume
from ..imaging.masks import filled_in_plane, radii_in, separate_lesions
from ..imaging.resample import mask_on_grid
from ..workspace.lesion_types import TYPE_COLUMNS, TYPES_FILE
from .folds import (
    CASE_COLUMNS,
    CASES_FILE,
    patients_and_folds,
    split_by_fold,
    unknown_patients,
    unused_columns_in,
)
from .landmarks import Landmarks

ORGAN, LESION = 1, 2
_AIRY_HU, _FAT_HU = -750, -25
_MASS_MM, _CORE_RADIUS = 40, 0.75

NAMES_FILE, NAME_COLUMNS = "segments.csv", ("name", "meaning")
_SIDE_TABLES = {CASES_FILE: CASE_COLUMNS, NAMES_FILE: NAME_COLUMNS, TYPES_FILE: TYPE_COLUMNS}


@dataclass(frozen=True)
class KnownLesion:
    """A labelled lesion, and its type if the data set gives one."""

    cuboid: Cuboid
    type: str | None = None
    is_outlined: bool = True
    """False where the mask only guesses its shape, so the rest of its cuboid teaches nothing."""


@dataclass(frozen=True, eq=False)
class GroundTruth:
    """A scan's phases, and all that is known of its organ and lesions."""

    identity: ScanIdentity
    phases: tuple[tuple[Phase | None, Volume], ...]
    """The reference first. All lie along the patient's axes, in its frame."""
    mask_source: Volume | Callable[[], Volume]
    """The `mask`, or what makes it. That may need a network, and only training needs it then."""
    lesions: tuple[KnownLesion, ...]
    doubtful: tuple[Cuboid, ...] = ()
    """A hit on one of these is neither right nor wrong."""
    rejected: tuple[Cuboid, ...] = ()
    """What looks like a lesion and is none."""
    organ_is_labelled: bool = True
    """False where the organ's outline is the product's own."""
    complete_from_mm: float = 0
    """Smaller lesions may be missing from the labels, so a smaller finding is not wrong."""
    notes: tuple[str, ...] = ()
    """What the reader left out of this scan's labels."""
    hard_negatives: tuple[Cuboid, ...] = ()
    """What a detector took for a lesion, where the labels have none."""
    ignored: PackedMask | None = None
    """Where nobody labelled, as in nnU-Net's ignore label. Nothing there teaches or counts."""

    @cached_property
    def mask(self) -> Volume:
        """0, `ORGAN` or `LESION`, on the reference's grid."""
        return self.mask_source() if callable(self.mask_source) else self.mask_source

    @cached_property
    def landmarks(self) -> Landmarks:
        """The reference's, with those of the organ first."""
        organ = self.mask.trimmed()
        return Landmarks.of(self.image, organ.bounds if organ else None)

    @property
    def image(self) -> Volume:
        """The first phase, in whose frame the labels lie."""
        return self.phases[0][1]

    @property
    def cuboids(self) -> list[Cuboid]:
        """The boxes of its lesions."""
        return [lesion.cuboid for lesion in self.lesions]


@dataclass(frozen=True)
class LabelledScan:
    """A scan of a data set, which is read only when it is needed."""

    name: str
    patient: str
    fold: int
    read: Callable[[], GroundTruth]
    study: str = ""
    """Scans of one patient that share this are phases of one study, each with its own labels."""
    stands_for: str = ""
    """The voxel hash of another scan that is known to be, or may be, of this patient."""


@dataclass(frozen=True)
class DataSet:
    """Labelled scans, and their source in words."""

    description: str
    scans: tuple[LabelledScan, ...]
    notes: tuple[str, ...] = ()
    """What the reader left out, for whoever trains or tests with it."""

    @property
    def studies(self) -> list[list[LabelledScan]]:
        """The scans, in the groups that a user would give to `detect` together."""
        studies = defaultdict(list)
        for number, scan in enumerate(self.scans):
            studies[scan.patient, scan.study or number].append(scan)
        return list(studies.values())

    def split(self, fold: int | None) -> tuple[list[LabelledScan], list[LabelledScan]]:
        """The scans to train on, and those of `fold`, which are held out."""
        return split_by_fold(self.scans, fold)


def data_set_of(
    description: str,
    folder: Path,
    readers: Mapping[str, Callable[[], GroundTruth]],
    notes: Sequence[str] = (),
    tagged: Mapping[str, str] | None = None,
) -> DataSet:
    """From a reader for each case's name. `tagged` are the patients that DICOM tags give."""
    cases = patients_and_folds(folder, list(readers), tagged)
    scans = (
        LabelledScan(name, cases[name].patient, cases[name].fold, read)
        for name, read in readers.items()
    )
    unknown = sum(not case.is_known for case in cases.values())
    remedy = f"Add {folder / CASES_FILE} with the columns case and patient."
    further = [*unknown_patients(unknown, remedy)]
    for name, used in _SIDE_TABLES.items():
        further += unused_columns_in(folder, name, used)
    return DataSet(description, tuple(scans), (*notes, *further))


def combined(parts: Sequence[DataSet]) -> DataSet:
    """Join data sets. One name in two is taken for one patient, who keeps the first one's fold."""
    folds: dict[str, int] = {}
    scans = [
        replace(scan, fold=folds.setdefault(scan.patient, scan.fold))
        for part in parts
        for scan in part.scans
    ]
    notes = tuple(note for part in parts for note in part.notes)
    return DataSet("; ".join(part.description for part in parts), tuple(scans), notes)


def centred_in(mask: PackedMask | None, cuboids: Iterable[Cuboid]) -> list[Cuboid]:
    """The cuboids whose centres lie in a mask, such as a truth's `ignored`."""
    if mask is None:
        return []
    inside = mask.unpack()
    within = (cuboid for cuboid in cuboids if mask.bounds.contains(cuboid.centre))
    return [c for c in within if inside.cropped(Cuboid.centred(c.centre, (1, 1, 1))).voxels.any()]


def lesion_cuboids(mask: Volume) -> list[Cuboid]:
    """One for each of the `separate_lesions` of a truth's mask."""
    return [part.bounds for part in separate_lesions(Volume(mask.voxels == LESION, mask.affine))]


def mask_from_cuboids(image: Volume, organ: Volume | None, cuboids: Sequence[Cuboid]) -> Volume:
    """Make a mask of `ORGAN` and `LESION` on an image's grid, where lesions have only boxes.

    A lesion is the ellipsoid in its cuboid, less any lung.
    """
    voxels = np.zeros(image.voxels.shape, np.uint8) if organ is None else mask_on_grid(organ, image)
    for cuboid in cuboids:
        region = image.region_of(cuboid)
        on_edges, values = image.cuboid_of(region), image.voxels[region]
        radii = radii_in(image.cropped(on_edges), on_edges)
        inside = radii <= 1.05
        dense = inside & (values > _AIRY_HU)
        if cuboid.axial_edge_mm >= _MASS_MM:
            # A mass is seldom round: the rim of its ellipsoid also holds fat and other organs.
            dense = _mass_within(dense & ((voxels[region] > 0) | (radii < _CORE_RADIUS)), values)
        voxels[region][dense if dense.sum() > inside.sum() / 5 else inside] = LESION
    return Volume(voxels, image.affine)


def with_outlines(mask: Volume, outlines: Iterable[Volume], value: int = LESION) -> Volume:
    """The mask, changed in place to `value` within these masks, which may lie on any grid."""
    for outline in outlines:
        part = mask.cropped(outline.bounds)
        part.voxels[mask_on_grid(outline, part) > 0] = value
    return mask


def _mass_within(room: Array, values: Array) -> Array:
    """The largest piece of solid tissue."""
    tissue = room & (ndimage.uniform_filter(values, (1, 3, 3)) > _FAT_HU)
    parts, _ = ndimage.label(ndimage.grey_opening(filled_in_plane(tissue), (1, 5, 5)))
    return np.asarray(parts == np.bincount(parts.ravel(), minlength=2)[1:].argmax() + 1)
