"""Running the loop in a folder, so that an interrupted run goes on from its last epoch."""

import io
import json
import logging
import os
import warnings
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch
from lightning import Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins.io import TorchCheckpointIO

from ..core.card import CARD_FILE, Card, TrainingRecord
from ..core.errors import InputError
from ..core.files import write_atomically
from ..core.progress import Progress, silent
from ..models.device import Device
from ..models.folder import Loaded, save_model
from ..models.network import Network
from .curves import write_curves
from .loop import Course, Loop
from .optimisation import Optimisation
from .start import initialise

CHECKPOINT_FILE = "checkpoint.ckpt"
RUN_FILE = "run.json"


@dataclass(frozen=True)
class Machine:
    device: Device
    workers: int | None = None
    """Processes that prepare samples. By default up to eight with a GPU, and none without."""

    @property
    def loaders(self) -> int:
        spare = min(8, (os.cpu_count() or 1) - 1) if self.device.is_gpu else 0
        return spare if self.workers is None else self.workers


def seeded_folders(out: Path, seed: int, repeats: int) -> dict[int, Path]:
    seeds = range(seed, seed + repeats)
    return {one: out / f"seed-{one}" if repeats > 1 else out for one in seeds}


def described(optimisation: Optimisation) -> dict[str, Any]:
    """For the card. A path may hold a user's name, so only its last part is kept."""
    if Path(optimisation.pretrained).exists():
        optimisation = replace(optimisation, pretrained=Path(optimisation.pretrained).name)
    return asdict(optimisation)


def claim(folder: Path, *facts: Any) -> bool:
    """Mark the folder as the run's that these dataclasses describe. Says if work is left."""
    run = json.dumps([asdict(fact) for fact in facts]).encode()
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


def fit(
    course: Course,
    record: TrainingRecord,
    folder: Path,
    machine: Machine,
    progress: Progress = silent,
) -> TrainingRecord:
    """Train the course's network in place, and return the record with the time that it took."""
    checkpoint, device = folder / CHECKPOINT_FILE, machine.device
    if not checkpoint.exists():
        initialise(course.network, course.optimisation)
    course.network.channels_last()
    loop = Loop(course, machine.loaders, progress, lambda history: write_curves(history, folder))
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="lightning")  # Advice for those who write loops.
        saver = ModelCheckpoint(
            folder, checkpoint.stem, enable_version_counter=False, save_on_train_epoch_end=True
        )
        Trainer(
            accelerator=device.handle.type,
            devices=[device.handle.index] if device.is_gpu else 1,
            precision=_precision(device, course.network),
            max_epochs=course.optimisation.epochs,
            gradient_clip_val=5.0,
            reload_dataloaders_every_n_epochs=1,
            limit_val_batches=0 if course.kept_out is None else 1.0,
            num_sanity_val_steps=0,
            callbacks=[saver],
            plugins=[_AtomicCheckpoints()],
            logger=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        ).fit(loop, ckpt_path=checkpoint if checkpoint.exists() else None, weights_only=True)
    return replace(record, minutes=round(sum(row["minutes"] for row in loop.history), 1))


def finish(model: Loaded[Card, Network], folder: Path) -> None:
    save_model(model, folder)
    (folder / CHECKPOINT_FILE).unlink()


def _precision(device: Device, network: Network) -> Any:
    if device.dtype == torch.float32 or not (device.is_gpu or network.trains_in_bfloat16):
        return "32-true"
    # bfloat16 needs no loss scaling, which would make the processor wait for the GPU each step.
    has_bfloat16 = not device.is_gpu or torch.cuda.get_device_capability(device.handle) >= (8, 0)
    return "bf16-mixed" if has_bfloat16 else "16-mixed"
