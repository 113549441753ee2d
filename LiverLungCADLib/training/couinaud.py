"""Training the network that divides a liver's shape into Couinaud segments."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation
from torch.utils.data import Dataset

from ..core.errors import InputError
from ..core.identity import ScanIdentity
from ..core.volume import Volume
from ..datasets.folds import Membership, case_name, patients_and_folds
from ..evaluation.reporting import plain
from ..imaging.readers.nifti import nifti_sources
from ..imaging.resample import along_patient_axes, mask_on_grid, resample_to_box
from ..inference.couinaud import INPUT_SIZE, field_of, segment_map, shape_input
from ..models.folder import build_network
from ..models.networks.base import Batch
from ..models.networks.unet import SEGMENTS
from ..models.ready import ReadyModel, ready_model
from ..registry.card import TrainingRecord
from ..util.progress import Progress, silent, tracked
from .cross_validation import method_of
from .detectors import CROSS_VALIDATION_FOLDER, FEWEST_PATIENTS
from .fit import Machine, seeded_folders
from .loop import TrainingTask
from .recipe import Recipe
from .run import Runner

_CUT_SHORT = 0.15
"""The share of livers whose top or tip the scan leaves out."""


def train_couinaud(
    recipe: Recipe,
    folder: Path,
    out: Path,
    machine: Machine,
    fold: int | None,
    progress: Progress = silent,
) -> list[Path]:
    """`folder` holds a NIfTI label map for each liver, with the values 1 to 8."""
    files = {case_name(path.name): path for path in sorted(folder.glob("*.nii*"))}
    cases = patients_and_folds(folder, list(files))
    used = [name for name in files if cases[name].fold != fold]
    if not used:
        raise InputError(f"{folder} holds no NIfTI label map of Couinaud segments to train on.")
    read = [
        (cases[n], read_couinaud_map(files[n])) for n in tracked(used, "Reading livers", progress)
    ]
    livers, runner = _Livers(read, fold), Runner(machine, progress)
    present = sorted({case.fold for case, _ in read})
    enough = len({case.patient for case, _ in read}) >= FEWEST_PATIENTS and len(present) > 1
    folders = seeded_folders(out, recipe.seed, recipe.repeats)
    for seed, own in folders.items():
        run, shares = replace(recipe, seed=seed, repeats=1), []
        folds = present[: recipe.cross_validation.folds] if enough else []
        for held_out in folds:
            model = own / CROSS_VALIDATION_FOLDER / "folds" / str(held_out)
            runner.run(run.shortened, livers.without(held_out), model)
            if machine.ranks.writes:
                namer = ready_model(model, machine.device)
                shares += [_share_right(one, namer) for case, one in read if case.fold == held_out]
        results = None
        if shares:
            results = {
                "method": method_of(run, len(folds), anew=True),
                "livers": len(shares),
                "figures": plain({"voxels_right": np.mean(shares)}),
            }
        runner.run(run, livers, own, results)
    return list(folders.values())


@dataclass(frozen=True)
class _Livers:
    """Label maps with their patients, as `run.TrainingData`."""

    maps: Sequence[tuple[Membership, Volume]]
    fold: int | None
    labels: Sequence[object] = ()

    def without(self, fold: int) -> "_Livers":
        return _Livers([own for own in self.maps if own[0].fold != fold], fold)

    def record(self, recipe: Recipe) -> TrainingRecord:
        hashes = sorted({ScanIdentity.of(liver).voxels_sha256 for _, liver in self.maps})
        source = recipe.data_source or "Label maps of Couinaud segments"
        patients = len({case.patient for case, _ in self.maps})
        return TrainingRecord(source, tuple(hashes), patients, self.fold, 0, 0, {})

    def task(self, recipe: Recipe) -> TrainingTask:
        torch.manual_seed(recipe.seed)
        samples = partial(_Shapes, [liver for _, liver in self.maps], recipe)
        network = build_network(recipe.architecture)
        return TrainingTask(network, recipe.optimisation, recipe.seed, samples, len(self.maps))


def _share_right(liver: Volume, namer: ReadyModel) -> float:
    """The share of a liver's voxels that get their own segment."""
    inside = liver.voxels > 0
    named = segment_map(Volume(inside, liver.affine), namer.card.input, namer.network)
    return float(np.mean(mask_on_grid(named, liver)[inside] == liver.voxels[inside]))


def read_couinaud_map(path: Path) -> Volume:
    """One liver's label map, cut to its bounds."""
    labels = along_patient_axes(nifti_sources(path, path.name, None)[0].read_mask(), is_mask=True)
    if not (liver := labels.trimmed()) or not 2 < liver.voxels.max() <= len(SEGMENTS):
        raise InputError(f"{path} does not hold Couinaud segments as the values 1 to 8.")
    return liver


class _Shapes(Dataset[Batch]):
    """Livers turned, stretched, and roughened as the organ segmenter outlines them."""

    def __init__(self, livers: Sequence[Volume], recipe: Recipe, count: int, epoch: int) -> None:
        self.livers, self.recipe, self.count, self.epoch = livers, recipe, count, epoch

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> Batch:
        rng = np.random.default_rng([self.recipe.seed, self.epoch, index])
        liver, changes = self.livers[int(rng.integers(len(self.livers)))], self.recipe.augmentation
        if rng.random() < _CUT_SHORT:
            shift = liver.bounds.size[2] * rng.uniform(-0.25, 0.25)
            liver = liver.cropped(liver.bounds.moved((0, 0, shift)))
        field = field_of(Volume(liver.voxels > 0, liver.affine), self.recipe.input)
        grid = resample_to_box(liver, field, INPUT_SIZE, (0, 1))
        turn = Rotation.from_rotvec(rng.normal(0, changes.rotation_degrees / 2, 3), degrees=True)
        warp = turn.as_matrix() * changes.zoom_limit ** rng.uniform(-1, 1, 3)
        offsets = grid.to_patient(np.indices(INPUT_SIZE).T) - field.centre + rng.normal(0, 4, 3)
        sources = liver.to_index(offsets @ warp + field.centre)
        labels = ndimage.map_coordinates(liver.voxels, np.moveaxis(sources, -1, 0)[::-1], order=0)
        shape = ndimage.gaussian_filter((labels > 0).astype(np.float32), rng.uniform(0.4, 0.9))
        numbers = torch.from_numpy(labels.astype(np.uint8))
        return Batch(images=torch.from_numpy(shape_input(shape))[None], segments=numbers[None])
