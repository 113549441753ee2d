"""Running a recipe: prepare the scans, fit or resume, and write the model folder."""

import io
import json
import logging
import os
import warnings
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from lightning import Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins.io import TorchCheckpointIO

from ..core.card import CARD_FILE, ModelCard, TrainingRecord
from ..core.errors import InputError
from ..core.files import write_atomically
from ..core.progress import Progress, silent
from ..imaging.phantom import random_phantom
from ..labels.decathlon import DataSet, LabelledScan
from ..models.build import build_network
from ..models.device import Device
from ..models.folder import Model, save_model
from .curves import write_curves
from .loop import Loop
from .recipe import Recipe
from .scans import TrainingScan, prepare_scan
from .start import initialise

CHECKPOINT_FILE = "checkpoint.ckpt"
RUN_FILE = "run.json"


def train(
    recipe: Recipe,
    data: DataSet,
    out: Path,
    device: Device,
    fold: int | None = None,
    progress: Progress = silent,
) -> list[Path]:
    """Train without the patients of `fold`, and return the model folders: one for each repeat.

    Called again after an interruption, it goes on from the last finished epoch.
    """
    seeds = range(recipe.seed, recipe.seed + recipe.repeats)
    folders = [out / f"seed-{seed}" for seed in seeds] if len(seeds) > 1 else [out]
    with TemporaryDirectory(prefix="liverlungcad-") as cache:
        training, kept_out = (
            _prepare(scans, recipe, Path(cache) / name, progress)
            for name, scans in zip(("training", "kept-out"), data.split(fold), strict=True)
        )
        hashes = tuple(sorted(scan.voxels_sha256 for scan in training))
        if any(scan.voxels_sha256 in hashes for scan in kept_out):
            raise InputError(
                "The same scan is listed for two patients, and one of them is kept out."
            )
        patients = len({scan.patient for scan in training})
        training += _phantoms(recipe, Path(cache), progress)
        for seed, folder in zip(seeds, folders, strict=True):
            run = replace(recipe, seed=seed, repeats=1)
            record = TrainingRecord(
                _describe(data, recipe), hashes, patients, fold, seed, 0.0, _method(run)
            )
            if _claim(folder, run, record):
                _fit(run, record, (training, kept_out), folder, device, progress)
    return folders


def _prepare(
    scans: Sequence[LabelledScan], recipe: Recipe, cache: Path, progress: Progress
) -> list[TrainingScan]:
    cache.mkdir()
    prepared = []
    for number, scan in enumerate(scans, 1):
        prepared.append(prepare_scan(*scan.read(), scan.patient, recipe, cache / f"{number}.npy"))
        progress(f"Preparing {cache.name} scans", number / len(scans))
    return prepared


def _phantoms(recipe: Recipe, cache: Path, progress: Progress) -> list[TrainingScan]:
    prepared = []
    pixel_mm = max(recipe.input.pixel_mm / 2, 1.25)
    for seed in range(recipe.sampling.phantoms):
        phantom = random_phantom(seed, (pixel_mm, pixel_mm, recipe.input.slice_mm))
        path = cache / f"phantom-{seed}.npy"
        prepared.append(prepare_scan(phantom.volume, phantom.mask, "phantom", recipe, path))
        progress("Generating phantoms", (seed + 1) / recipe.sampling.phantoms)
    return prepared


def _describe(data: DataSet, recipe: Recipe) -> str:
    parts = [recipe.data_source or data.description]
    if recipe.sampling.painted:
        parts.append(f"synthetic lesions painted into {recipe.sampling.painted:.0%} of the patches")
    if recipe.sampling.phantoms:
        parts.append(f"{recipe.sampling.phantoms} random phantoms, which count as one patient")
    return "; ".join(parts)


def _method(recipe: Recipe) -> dict[str, Any]:
    """The parts of the recipe that the card has no other place for."""
    optimisation = recipe.optimisation
    if optimisation.pretrained.endswith(".safetensors"):  # A path may hold a user's name.
        optimisation = replace(optimisation, pretrained=Path(optimisation.pretrained).name)
    return {
        "sampling": asdict(recipe.sampling),
        "augmentation": asdict(recipe.augmentation),
        "optimisation": asdict(optimisation),
    }


def _claim(folder: Path, recipe: Recipe, record: TrainingRecord) -> bool:
    """Mark the folder as this run's, and say whether there is training left to do."""
    run = json.dumps([asdict(recipe.architecture), asdict(recipe.input), asdict(record)]).encode()
    marker, finished = folder / RUN_FILE, (folder / CARD_FILE).exists()
    begun = finished or (folder / CHECKPOINT_FILE).exists()
    if begun and not (marker.exists() and marker.read_bytes() == run):
        raise InputError(f"{folder} holds a run with another recipe or other data. Choose another.")
    write_atomically({marker: run})
    return not finished


class _AtomicCheckpoints(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint: Any, path: Any, storage_options: Any = None) -> None:
        content = io.BytesIO()
        torch.save(checkpoint, content)
        write_atomically({Path(path): content.getvalue()})


def _fit(
    recipe: Recipe,
    record: TrainingRecord,
    scans: tuple[list[TrainingScan], list[TrainingScan]],
    folder: Path,
    device: Device,
    progress: Progress,
) -> None:
    torch.manual_seed(recipe.seed)
    network, checkpoint = build_network(recipe.architecture), folder / CHECKPOINT_FILE
    if not checkpoint.exists():
        initialise(network, recipe.optimisation)
    on_gpu = device.handle.type == "cuda"
    workers = min(8, (os.cpu_count() or 1) - 1) if on_gpu else 0
    curves = partial(write_curves, folder=folder)
    loop = Loop(network.channels_last(), recipe, scans, workers, progress, curves)
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="lightning")  # Advice for those who write loops.
        precision: Any = {torch.bfloat16: "bf16-mixed", torch.float16: "16-mixed"}
        saver = ModelCheckpoint(
            folder, checkpoint.stem, enable_version_counter=False, save_on_train_epoch_end=True
        )
        Trainer(
            accelerator=device.handle.type,
            devices=[device.handle.index] if on_gpu else 1,
            precision=precision.get(device.dtype, "32-true"),
            max_epochs=recipe.optimisation.epochs,
            gradient_clip_val=5.0,
            reload_dataloaders_every_n_epochs=1,
            limit_val_batches=1.0 if scans[1] else 0,
            num_sanity_val_steps=0,
            callbacks=[saver],
            plugins=[_AtomicCheckpoints()],
            logger=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        ).fit(loop, ckpt_path=checkpoint if checkpoint.exists() else None, weights_only=True)
    card = ModelCard(
        name=recipe.name,
        task=recipe.architecture.task,
        organ=recipe.organ,
        architecture=recipe.architecture,
        input=recipe.input,
        classes=("lesion",) if recipe.architecture.task == "detect" else (recipe.organ,),
        threshold=recipe.threshold,
        training=replace(record, minutes=round(sum(row["minutes"] for row in loop.history), 1)),
        licence=recipe.licence,
        weights_sha256="",
        phases=recipe.phases,
    )
    save_model(Model(card, network), folder)
    checkpoint.unlink()
