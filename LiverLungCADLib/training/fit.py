"""Running the loop in a folder, so that an interrupted run goes on from its last epoch."""

import hashlib
import io
import json
import logging
import os
import warnings
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import torch
from lightning import Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins.io import TorchCheckpointIO
from matplotlib.figure import Figure

from ..core.errors import InputError
from ..evaluation.reporting import as_png
from ..models.device import Device
from ..models.folder import TorchModel, save_model
from ..models.in_torch import without_tf32
from ..models.networks.base import Network
from ..registry.card import CARD_FILE, Card, TrainingRecord
from ..util.files import remove_half_written, write_atomically
from ..util.progress import Progress, silent
from ..util.tables import to_csv
from .fine_tuning import initialise
from .loop import History, Loop, TrainingTask
from .ranks import RankEnvironment, Ranks, spawn_ddp_workers
from .recipe import Optimisation

CHECKPOINT_FILE = "checkpoint.ckpt"
RUN_FILE = "run.json"
_PLOTS = {
    "": "Loss",
    "_accuracy": "Accuracy",
    "_auc": "AUC",
    "_precision": "Precision",
    "_recall": "Recall",
    "_f1": "F1",
}
_LINES = {"training": "Training", "kept_out": "Held out"}


@dataclass(frozen=True)
class RunFolder:
    """A model folder in the making, with a marker of the run that it belongs to."""

    path: Path
    marker: bytes
    """All that decides the weights."""

    @classmethod
    def of(cls, path: Path, facts: Iterable[Any], labels: Iterable[object]) -> Self:
        """`facts` are dataclasses. `labels` count too: a reader may have corrected a case since."""
        digest = hashlib.sha256(repr(list(labels)).encode()).hexdigest()
        marker = {"facts": list(map(asdict, facts)), "labels_sha256": digest}
        return cls(path, json.dumps(marker).encode())

    @property
    def checkpoint(self) -> Path:
        """The state after the last finished epoch. A finished run has none."""
        return self.path / CHECKPOINT_FILE

    def claim(self, writes: bool) -> bool:
        """Says if work is left. Of several machines, only one writes."""
        file, finished = self.path / RUN_FILE, (self.path / CARD_FILE).exists()
        found = file.read_bytes() if file.exists() else b""
        if (finished or self.checkpoint.exists()) and found != self.marker:
            raise InputError(
                f"{self.path} holds a run with another recipe, other data or other labels, or "
                "one of another release. Start a new training.",
                "--out, with another folder",
            )
        if writes:
            remove_half_written(self.path)
            if finished:
                self.checkpoint.unlink(missing_ok=True)
            write_atomically({file: self.marker})
        return not finished

    def finish(self, model: TorchModel[Card, Network]) -> None:
        """Save the model, and remove the checkpoint."""
        save_model(model, self.path)
        self.checkpoint.unlink()


def seeded_folders(out: Path, seed: int, repeats: int) -> dict[int, Path]:
    """Each repeat's folder, by its seed. A single run takes `out` itself."""
    seeds = range(seed, seed + repeats)
    return {seed: out / f"seed-{seed}" if repeats > 1 else out for seed in seeds}


@dataclass(frozen=True)
class Machine:
    """Where a training runs: its device, its sample loaders and its fellow processes."""

    device: Device
    workers: int | None = None
    """Processes that prepare samples. By default up to eight with a GPU, and none without."""
    ranks: Ranks = field(default_factory=Ranks)

    @property
    def loaders(self) -> int:
        """The processes that prepare samples. Unless the user chose, only a GPU gets any."""
        cores = (os.cpu_count() or 1) // self.ranks.processes
        spare = min(8, max(cores - 1, 0)) if self.device.is_gpu else 0
        return spare if self.workers is None else self.workers

    @property
    def devices(self) -> list[int] | int:
        """As Lightning wants them: the GPUs from the chosen one on, or a count of processes."""
        first, count = torch.device(self.device.handle).index, self.ranks.processes
        return list(range(first, first + count)) if self.device.is_gpu else count

    def check(self, optimisation: Optimisation) -> None:
        """Refuse more processes than there are GPUs, or than can share a batch evenly."""
        if optimisation.batch_size % self.ranks.count:
            raise InputError(
                f"{self.ranks.count} processes cannot share batches of {optimisation.batch_size}. "
                f"Set optimisation.batch_size to a multiple of {self.ranks.count}."
            )
        if isinstance(self.devices, list) and self.devices[-1] >= torch.cuda.device_count():
            raise InputError(f"This machine has only {torch.cuda.device_count()} GPU(s).")


def described(optimisation: Optimisation) -> dict[str, Any]:
    """For the card. A path may hold a user's name, so only its last part is kept."""
    if Path(optimisation.pretrained).exists():
        optimisation = replace(optimisation, pretrained=Path(optimisation.pretrained).name)
    return asdict(optimisation)


class _AtomicCheckpoints(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint: Any, path: Any, storage_options: Any = None) -> None:
        content = io.BytesIO()
        torch.save(checkpoint, content)
        write_atomically({Path(path): content.getvalue()})


def fit(
    task: TrainingTask,
    record: TrainingRecord,
    folder: RunFolder,
    machine: Machine,
    progress: Progress = silent,
) -> TrainingRecord:
    """Train the task's network in place, and return the record with the time that it took."""
    resumes = folder.checkpoint.exists()
    if not resumes:
        initialise(task.network, task.optimisation)
    work = partial(_run, task, folder, machine, resumes)
    with (
        spawn_ddp_workers(work, machine.ranks)
        if machine.ranks.count > 1
        else nullcontext() as place
    ):
        history = work(place, progress)
    return replace(record, minutes=round(sum(row["minutes"] for row in history), 1))


def _run(
    task: TrainingTask,
    folder: RunFolder,
    machine: Machine,
    resumes: bool,
    place: RankEnvironment | None,
    progress: Progress = silent,
) -> History:
    checkpoint, device = folder.checkpoint, machine.device
    task.network.channels_last()
    on_epoch = partial(write_curves, folder=folder.path)
    loop = Loop(task, machine.loaders, progress, on_epoch, folder.marker)
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    joining = place.connected(device.is_gpu) if place else nullcontext()
    exact = without_tf32() if device.full_precision else nullcontext()
    with warnings.catch_warnings(), exact, joining as strategy:
        warnings.filterwarnings("ignore", module="lightning")  # Advice for those who write loops.
        warnings.filterwarnings("ignore", "Grad strides do not match")  # Only for 1 x 1 kernels.
        saver = ModelCheckpoint(
            folder.path, checkpoint.stem, enable_version_counter=False, save_on_train_epoch_end=True
        )
        Trainer(
            accelerator="cuda" if device.is_gpu else "cpu",
            devices=machine.devices,
            num_nodes=machine.ranks.machines,
            strategy=strategy or "auto",
            use_distributed_sampler=False,
            precision=_precision(device, task.network),
            max_epochs=task.optimisation.epochs,
            gradient_clip_val=5.0,
            limit_val_batches=0 if task.held_out is None else 1.0,
            num_sanity_val_steps=0,
            callbacks=[saver],
            plugins=[_AtomicCheckpoints()],
            logger=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        ).fit(loop, ckpt_path=checkpoint if resumes else None, weights_only=True)
    return loop.history


def _precision(device: Device, network: Network) -> Any:
    # Without these instructions bfloat16 is emulated, and far slower than float32.
    on_cpu = network.trains_in_bfloat16 and torch.cpu._is_avx512_bf16_supported()
    if device.full_precision or not (device.is_gpu or on_cpu):
        return "32-true"
    # bfloat16 needs no loss scaling, which would make the processor wait for the GPU each step.
    has_bfloat16 = not device.is_gpu or torch.cuda.get_device_capability(device.handle) >= (8, 0)
    return "bf16-mixed" if has_bfloat16 else "16-mixed"


def write_curves(history: History, folder: Path) -> None:
    """Write curves.csv and curves.png, with a point for each finished epoch."""
    columns = list(history[0])
    table = to_csv(columns, ([f"{row[name]:.5g}" for name in columns] for row in history))
    plots = {suffix: title for suffix, title in _PLOTS.items() if f"training{suffix}" in columns}
    shape = (2, 3) if len(plots) > 1 else (1, 1)
    figure = Figure(figsize=(6 + 3 * (shape[1] - 1), 2 + 2 * shape[0]), layout="constrained")
    for number, (suffix, title) in enumerate(plots.items(), 1):
        axes = figure.add_subplot(*shape, number, xlabel="Epoch", ylabel=title)
        for name in (name for name in _LINES if name in columns):
            values = [row[name + suffix] for row in history]
            axes.plot([row["epoch"] for row in history], values, ".-", label=_LINES[name])
    figure.axes[0].legend()
    files = {folder / "curves.csv": table, folder / "curves.png": as_png(figure)}
    write_atomically(files, beside_if_open=True)
