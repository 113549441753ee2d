"""What a detector, an outliner or an organ segmenter learns from, prepared for all its runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Self
from uuid import uuid4

import torch

from ..core.errors import InputError
from ..core.identity import ScanIdentity
from ..core.volume import Volume
from ..datasets.folds import check_no_scan_is_shared
from ..datasets.nodule_crops import NoduleCrop
from ..datasets.scan_examples import Detect, may_be_a_cyst, mistakes_among
from ..datasets.scans import LESION, DataSet, GroundTruth, LabelledScan, mask_from_cuboids
from ..inference.segment import find_organ
from ..models.folder import build_network
from ..models.ready import ReadyModel
from ..organs import organ_named
from ..registry.card import TrainingRecord
from ..synthetic.paste import Donor, as_donor
from ..synthetic.phantom import MASKED_ORGAN, random_phantom
from ..util.progress import Progress, silent, tracked
from .loop import TrainingTask
from .recipe import Augmentation, Recipe
from .samples.of_prompts import PromptedSamples
from .samples.of_scans import Samples
from .samples.scans import TrainingScan, phases_taught, prepare_scan

_MOST_CHECKS = 128


@dataclass(frozen=True)
class PreparedScan:
    """A labelled scan, with each of its phases on each of the network's grids."""

    patient: str
    fold: int
    voxels_sha256: str
    fingerprint: str
    labels: object
    """Changes whenever a reader changes a label, and with nothing that a model made."""
    grids: tuple[TrainingScan, ...]


@dataclass(frozen=True)
class TrainingSet:
    """Prepared scans and nodules. Those that are held out only draw a curve."""

    description: str
    scans: Sequence[PreparedScan]
    crops: Sequence[NoduleCrop] = ()
    donors: Sequence[Donor] = ()
    """The crops, ready to be pasted."""
    phantoms: Sequence[TrainingScan] = ()
    fold: int | None = None
    held_out: Sequence[PreparedScan] = ()

    @classmethod
    def prepare(
        cls,
        recipe: Recipe,
        data: DataSet,
        crops: Sequence[NoduleCrop],
        cache: Path,
        progress: Progress = silent,
    ) -> Self:
        """Resample the scans that have a phase of the recipe into files in the folder `cache`."""
        tracked_scans = tracked(data.scans, "Preparing the scans", progress)
        prepared = (prepared_scan(recipe, cache, scan) for scan in tracked_scans)
        return cls(
            data.description,
            [scan for scan in prepared if scan.grids],
            crops,
            [as_donor(crop) for crop in crops],
            _phantoms(recipe, cache, progress),
        )

    def without(self, fold: int | None) -> Self:
        """The same with the patients of a fold held out, and their nodules too."""
        spared = [scan for scan in self.scans if scan.fold == fold]
        patients = {scan.patient for scan in spared}
        used = [n for n, c in enumerate(self.crops) if c.fold != fold and c.patient not in patients]
        rest = replace(
            self,
            scans=[scan for scan in self.scans if scan.fold != fold],
            crops=[self.crops[n] for n in used],
            donors=[self.donors[n] for n in used],
            fold=fold,
            held_out=spared,
        )
        if not rest.scans:
            raise InputError("No scan that trains has a phase that the recipe names.")
        check_no_scan_is_shared(rest.hashes, (scan.voxels_sha256 for scan in spared))
        return rest

    @property
    def hashes(self) -> set[str]:
        """The voxel hashes of the scans and crops that train."""
        return {item.voxels_sha256 for group in (self.scans, self.crops) for item in group}

    @property
    def labels(self) -> list[object]:
        """Those of each scan that trains, in a form that can be compared."""
        return [scan.labels for scan in self.scans]

    def record(self, recipe: Recipe) -> TrainingRecord:
        """What a card says of this data."""
        parts = [recipe.data_source or self.description]
        if recipe.sampling.painted:
            added = "real nodules pasted" if recipe.pastes_lesions else "synthetic lesions painted"
            parts.append(f"{added} into {recipe.sampling.painted:.0%} of the patches")
        if self.phantoms:
            parts.append(f"{len(self.phantoms)} random phantoms, which count as one patient")
        patients = {item.patient for group in (self.scans, self.crops) for item in group}
        marks = {scan.voxels_sha256: scan.fingerprint for scan in self.scans}
        hashes = tuple(sorted(self.hashes))
        return TrainingRecord("; ".join(parts), hashes, len(patients), self.fold, 0, 0, {}, marks)

    def task(self, recipe: Recipe) -> TrainingTask:
        """A new network for a recipe, with the samples that train and check it."""
        torch.manual_seed(recipe.seed)
        training = [*(grid for scan in self.scans for grid in scan.grids), *self.phantoms]
        held_out = [grid for scan in self.held_out for grid in scan.grids]
        slices = sum(scan.organ_slices for scan in training)
        sampling = replace(recipe.sampling, painted=0.0)
        plain = replace(recipe, augmentation=Augmentation(), sampling=sampling)
        checks = min((recipe.optimisation.patches_per_epoch or slices) // 40 + 2, _MOST_CHECKS)
        outlines = recipe.architecture.task == "outline"
        samples = partial(PromptedSamples, crops=self.crops) if outlines else Samples
        checking = PromptedSamples if outlines else Samples
        return TrainingTask(
            build_network(recipe.architecture),
            recipe.optimisation,
            recipe.seed,
            partial(samples, training, recipe, donors=self.donors),
            slices,
            checking(held_out, plain, checks, 0) if held_out else None,
        )


def prepared_scan(recipe: Recipe, cache: Path, scan: LabelledScan) -> PreparedScan:
    """Read a scan, and write its grids into the folder `cache`."""
    truth = scan.read()
    grids = tuple(
        prepare_scan(truth, image, scan.patient, recipe, cache / f"{uuid4().hex}.npy", scale)
        for image, scale in product(phases_taught(truth, recipe), recipe.input.scales)
    )
    outlined = [lesion.cuboid for lesion in truth.lesions if lesion.is_outlined]
    voxels = [int((truth.mask.cropped(cuboid).voxels == LESION).sum()) for cuboid in outlined]
    kinds = truth.cuboids, truth.rejected
    labels = [[cuboid.low + cuboid.high for cuboid in kind] for kind in kinds], voxels
    digest, fingerprint = truth.identity.voxels_sha256, truth.landmarks.fingerprint
    return PreparedScan(scan.patient, scan.fold, digest, fingerprint, labels, grids)


def _phantoms(recipe: Recipe, cache: Path, progress: Progress) -> list[TrainingScan]:
    segment = organ_named(recipe.organ).segment
    if not segment and recipe.organ != MASKED_ORGAN:
        return []  # Nothing says where this organ lies in a phantom.
    prepared = []
    pixel_mm = max(recipe.input.pixel_mm / 2, 1.25)
    for seed in tracked(range(recipe.sampling.phantoms), "Generating phantoms", progress):
        phantom = random_phantom(seed, (pixel_mm, pixel_mm, recipe.input.slice_mm))
        image = phantom.volume
        mask = mask_from_cuboids(image, segment(image), ()) if segment else phantom.mask
        truth = GroundTruth(ScanIdentity.of(image), ((None, image),), mask, ())
        prepared.append(prepare_scan(truth, image, "phantom", recipe, cache / f"{uuid4().hex}.npy"))
    return prepared


def with_hard_negatives(data: DataSet, detect: Detect) -> DataSet:
    """A detector's false positives become hard negatives, unless the labels may have left them out.

    Those become doubtful, and teach nothing.
    """

    def mined(scan: LabelledScan) -> GroundTruth:
        truth = scan.read()
        proposals = detect(scan, truth)
        unlisted = (
            box
            for box in proposals
            if box.axial_edge_mm < truth.complete_from_mm or may_be_a_cyst(box, truth)
        )
        negatives = (*truth.hard_negatives, *mistakes_among(proposals, truth))
        return replace(truth, hard_negatives=negatives, doubtful=(*truth.doubtful, *unlisted))

    return _read_by(mined, data)


def with_organ_outlines(data: DataSet, segmenter: ReadyModel) -> DataSet:
    """Where no person outlined the organ, it is the segmenter's outline joined with the lesions."""

    def outlined(scan: LabelledScan) -> GroundTruth:
        truth = scan.read()

        def mask() -> Volume:
            return mask_from_cuboids(truth.image, find_organ(truth.image, segmenter), truth.cuboids)

        return truth if truth.organ_is_labelled else replace(truth, mask_source=cache(mask))

    return _read_by(outlined, data)


def _read_by(read: Callable[[LabelledScan], GroundTruth], data: DataSet) -> DataSet:
    return replace(data, scans=tuple(replace(s, read=partial(read, s)) for s in data.scans))
