"""The one training loop, for every network."""

import math
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from time import monotonic
from typing import Any

import numpy as np
import torch
from lightning import LightningModule
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset, Sampler

from ..core.errors import InputError
from ..core.volume import Array
from ..models.networks.base import Batch, Network, with_mirror_images
from ..util.progress import Progress
from .recipe import Optimisation

History = list[dict[str, float]]
"""For each epoch: its number, minutes, learning rate, mean losses and any metrics."""

_WARM_UP_SHARE = 0.04
_STEPS_BETWEEN_CHECKS = 50


@dataclass(frozen=True)
class TrainingTask:
    """A network, what it learns from, and how."""

    network: Network
    optimisation: Optimisation
    seed: int
    samples: Callable[[int, int], Dataset[Batch]]
    """Given how many and the epoch. Each is a batch of one."""
    natural_epoch: int
    """The samples in an epoch, unless the recipe says."""
    held_out: Dataset[Batch] | None = None
    """The same unchanged samples every epoch. They draw a curve, and choose nothing."""
    metrics: Callable[[Array, Array], dict[str, float]] | None = None
    """From an epoch's class probabilities and true classes."""


class Loop(LightningModule):
    """Lightning's view of a training task. Each step is seeded, so a resumed run is the same."""

    def __init__(
        self,
        task: TrainingTask,
        workers: int,
        progress: Progress,
        on_epoch: Callable[[History], None],
        marker: bytes = b"",
    ) -> None:
        """`marker` describes the run. Processes that train together must agree on it."""
        super().__init__()
        self.marker = marker
        self.task, self.network, self.settings = task, task.network, task.optimisation
        self.workers, self.progress, self.on_epoch = workers, progress, on_epoch
        self.samples_per_epoch = self.settings.patches_per_epoch or task.natural_epoch
        self.steps_per_epoch = math.ceil(self.samples_per_epoch / self.settings.batch_size)
        self.history: History = []
        self._losses: dict[str, list[Tensor]] = defaultdict(list)
        self._answers: dict[str, list[tuple[Tensor, Tensor]]] = defaultdict(list)
        self._epoch_began = 0.0

    def train_dataloader(self) -> DataLoader[Batch]:
        count = self.steps_per_epoch * self.settings.batch_size
        # Together the processes see the batches that one would, so their number may change.
        own = range(self.global_rank, count, self.trainer.world_size)
        return self._loader(
            _Epochs(self.task.samples, count), _EpochSampler(own, len(self.history))
        )

    def val_dataloader(self) -> DataLoader[Batch]:
        assert self.task.held_out is not None
        return self._loader(self.task.held_out)

    def _loader(
        self, samples: Dataset[Batch], order: Sampler[Any] | None = None
    ) -> DataLoader[Batch]:
        return DataLoader(
            samples,
            self.settings.batch_size // self.trainer.world_size,
            sampler=order,
            collate_fn=join_batches,
            num_workers=self.workers,
            persistent_workers=self.workers > 0,  # On Windows, starting them outlasts an epoch.
            pin_memory=self.device.type == "cuda",
            generator=torch.Generator(),  # Or it would draw from the one that each step seeds.
        )

    def configure_optimizers(self) -> Any:
        parameters = [weight for weight in self.network.parameters() if weight.requires_grad]
        groups: list[dict[str, Any]] = [
            {"params": [p for p in parameters if p.ndim > 1]},
            {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},
        ]
        kinds: dict[str, Any] = {
            "adam": torch.optim.Adam,
            "adamw": torch.optim.AdamW,
            "sgd": torch.optim.SGD,
        }
        settings = self.settings
        options = {"momentum": settings.momentum} if settings.optimiser == "sgd" else {}
        optimiser = kinds[settings.optimiser](
            groups, settings.learning_rate, weight_decay=settings.weight_decay, **options
        )
        schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, self.rate_factor)
        return [optimiser], [{"scheduler": schedule, "interval": "step"}]

    def rate_factor(self, step: int) -> float:
        """The share of the recipe's learning rate that holds at a step."""
        settings = self.settings
        if settings.schedule == "steps":
            return 0.1 ** sum(step >= epoch * self.steps_per_epoch for epoch in settings.milestones)
        total = settings.epochs * self.steps_per_epoch
        warm_up = min(1.0, (step + 1) / (_WARM_UP_SHARE * total))
        return warm_up * (1 + math.cos(math.pi * step / total)) / 2

    def on_fit_start(self) -> None:
        own = torch.tensor([[zlib.crc32(self.marker), len(self.history)]], device=self.device)
        if (self._of_all(own) != own).any():
            raise InputError(
                "The machines differ in recipe, data or finished epochs. Give each the same "
                "command and data, and an output folder that they share."
            )

    def _of_all(self, rows: Tensor) -> Tensor:
        """The rows of every process, one after another."""
        if self.trainer.world_size == 1:
            return rows
        return self.trainer.strategy.all_gather(rows).flatten(0, 1)

    def on_train_epoch_start(self) -> None:
        self._epoch_began = monotonic()

    def training_step(self, batch: Batch, index: int) -> Tensor:
        # Anchors, proposals and dropout are drawn at random; a resumed run must draw the same.
        draw = self.global_step * self.trainer.world_size + self.global_rank
        torch.manual_seed(step_seed(self.task.seed, draw))
        total = self.settings.epochs * self.steps_per_epoch
        self.progress("Training", (self.global_step + 1) / total)
        loss = self._loss(with_mirror_images(batch, self.settings.mirror_images), "training")
        # Looking at the loss makes the processor wait for a GPU.
        is_last = index == self.steps_per_epoch - 1
        if (is_last or index % _STEPS_BETWEEN_CHECKS == 0) and not self._of_all(
            loss.detach()[None]
        ).isfinite().all():
            raise InputError(
                f"Training diverged by step {self.global_step}. Try a lower "
                "optimisation.learning_rate, or full precision."
            )
        return loss

    def on_validation_model_eval(self) -> None:
        # Detectors give losses only in training mode, so just these layers are held still.
        for layer in self.network.modules():
            if isinstance(layer, nn.BatchNorm2d | nn.BatchNorm3d | nn.Dropout):
                layer.eval()

    def validation_step(self, batch: Batch, index: int) -> None:
        self._loss(batch, "kept_out")

    def _loss(self, batch: Batch, name: str) -> Tensor:
        terms = self.network.losses(batch)
        if self.task.metrics is not None:
            self._answers[name].append((terms.pop("probabilities"), batch["classes"]))
        weights: dict[Any, float] = self.settings.losses
        loss = torch.stack([weights.get(term, 1) * terms[term] for term in terms]).sum()
        self._losses[name].append(loss.detach())
        for term, value in terms.items() if len(terms) > 1 else ():
            self._losses[f"{name}_{term}"].append(value.detach())
        return loss

    def on_train_epoch_end(self) -> None:
        rate = self.rate_factor(self.global_step - 1) * self.settings.learning_rate
        row = {
            name: self._of_all(torch.stack(values)).mean().item()
            for name, values in self._losses.items()
        }
        for name, answers in self._answers.items():
            assert self.task.metrics is not None
            columns = (
                self._of_all(torch.cat(column)).cpu() for column in zip(*answers, strict=True)
            )
            metrics = self.task.metrics(*(column.numpy() for column in columns))
            row |= {f"{name}_{metric}": value for metric, value in metrics.items()}
        self._losses.clear()
        self._answers.clear()
        minutes = (monotonic() - self._epoch_began) / 60
        self.history.append(
            {"epoch": len(self.history) + 1, "minutes": minutes, "learning_rate": rate, **row}
        )
        if self.trainer.is_global_zero:
            self.on_epoch(self.history)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["history"] = self.history

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.history = checkpoint["history"]


class _Epochs(Dataset[Batch]):
    """The samples of every epoch, by the epoch and the place within it."""

    def __init__(self, samples: Callable[[int, int], Dataset[Batch]], count: int) -> None:
        self._samples, self._count = samples, count
        self._latest: dict[int, Dataset[Batch]] = {}

    def __getitem__(self, key: tuple[int, int]) -> Batch:
        epoch, index = key
        if epoch not in self._latest:
            self._latest = {epoch: self._samples(self._count, epoch)}
        return self._latest[epoch][index]


class _EpochSampler(Sampler[tuple[int, int]]):
    """The keys of one process's samples."""

    def __init__(self, indices: range, epoch: int) -> None:
        self._indices, self._epoch = indices, epoch

    def set_epoch(self, epoch: int) -> None:
        """Lightning calls this before each epoch. A resumed run is first told the one before."""
        self._epoch = max(self._epoch, epoch)

    def __len__(self) -> int:
        return len(self._indices)

    def __iter__(self) -> Iterator[tuple[int, int]]:
        return ((self._epoch, index) for index in self._indices)


def step_seed(seed: int, draw: int) -> int:
    """Both numbers mixed into 32 bits, which is all that torch's generator keeps of a seed."""
    return int(np.random.SeedSequence([seed, draw]).generate_state(1)[0])


def join_batches(batches: list[Any]) -> Any:
    """Join samples into one batch, along the first axis of each tensor."""
    return {name: torch.cat([batch[name] for batch in batches]) for name in batches[0]}
