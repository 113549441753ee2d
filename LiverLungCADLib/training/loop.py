"""The one training loop, for every network."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from time import monotonic
from typing import Any

import torch
from lightning import LightningModule
from torch import Tensor, nn
from torch.utils.data import DataLoader

from ..core.errors import InputError
from ..core.progress import Progress
from ..models.network import Batch, Network
from .recipe import Augmentation, Recipe
from .samples import Samples, join_batches
from .scans import TrainingScan

History = list[dict[str, float]]
"""For each epoch: its number, minutes, learning rate and mean losses."""

_WARM_UP_SHARE = 0.04


class Loop(LightningModule):
    def __init__(
        self,
        network: Network,
        recipe: Recipe,
        scans: tuple[Sequence[TrainingScan], Sequence[TrainingScan]],
        workers: int,
        progress: Progress,
        on_epoch: Callable[[History], None],
    ) -> None:
        super().__init__()
        self.network, self.recipe, self.workers = network, recipe, workers
        self.training_scans, self.kept_out_scans = scans
        self.progress, self.on_epoch = progress, on_epoch
        settings = recipe.optimisation
        patches = settings.patches_per_epoch or sum(scan.organ_slices for scan in scans[0])
        self.steps_per_epoch = math.ceil(patches / settings.batch_size)
        self.history: History = []
        self._losses: dict[str, list[float]] = defaultdict(list)
        self._epoch_began = 0.0

    def train_dataloader(self) -> DataLoader[Batch]:
        # A resumed trainer asks before it has advanced its own count of epochs.
        epoch = len(self.history)
        return self._loader(self.training_scans, self.recipe, self.steps_per_epoch, epoch)

    def val_dataloader(self) -> DataLoader[Batch]:
        """The same unchanged patches every epoch. They draw a curve, and choose nothing."""
        sampling = replace(self.recipe.sampling, painted=0.0)
        plain = replace(self.recipe, augmentation=Augmentation(), sampling=sampling)
        return self._loader(self.kept_out_scans, plain, math.ceil(self.steps_per_epoch / 20), 0)

    def _loader(
        self, scans: Sequence[TrainingScan], recipe: Recipe, steps: int, epoch: int
    ) -> DataLoader[Batch]:
        size = recipe.optimisation.batch_size
        samples = Samples(scans, recipe, steps * size, epoch)
        return DataLoader(
            samples,
            size,
            collate_fn=join_batches,
            num_workers=self.workers,
            generator=torch.Generator(),  # Or it would draw from the one that each step seeds.
        )

    def configure_optimizers(self) -> Any:
        settings = self.recipe.optimisation
        parameters = list(self.network.parameters())
        groups: list[dict[str, Any]] = [
            {"params": [p for p in parameters if p.ndim > 1]},
            {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},
        ]
        kind = torch.optim.AdamW if settings.optimiser == "adamw" else torch.optim.Adam
        optimiser = kind(groups, settings.learning_rate, weight_decay=settings.weight_decay)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, self.rate_factor)
        return [optimiser], [{"scheduler": schedule, "interval": "step"}]

    def rate_factor(self, step: int) -> float:
        settings = self.recipe.optimisation
        if settings.schedule == "steps":
            return 0.1 ** sum(step >= epoch * self.steps_per_epoch for epoch in settings.milestones)
        total = settings.epochs * self.steps_per_epoch
        warm_up = min(1.0, (step + 1) / (_WARM_UP_SHARE * total))
        return warm_up * (1 + math.cos(math.pi * step / total)) / 2

    def on_train_epoch_start(self) -> None:
        self._epoch_began = monotonic()

    def training_step(self, batch: Batch, index: int) -> Tensor:
        # Anchors and proposals are drawn at random; a resumed run must draw the same.
        torch.manual_seed(self.recipe.seed * 2**32 + self.global_step)
        total = self.recipe.optimisation.epochs * self.steps_per_epoch
        self.progress("Training", (self.global_step + 1) / total)
        return self._loss(batch, "training")

    def on_validation_model_eval(self) -> None:
        # Detectors give losses only in training mode, so just the batch statistics are held still.
        for layer in self.network.modules():
            if isinstance(layer, nn.BatchNorm2d | nn.BatchNorm3d):
                layer.eval()

    def validation_step(self, batch: Batch, index: int) -> None:
        self._loss(batch, "kept_out")

    def _loss(self, batch: Batch, name: str) -> Tensor:
        if not self.recipe.architecture.is_3d:
            batch["images"] = batch["images"].contiguous(memory_format=torch.channels_last)
        terms = self.network.losses(batch)
        loss = torch.stack(list(terms.values())).sum()
        if not loss.isfinite():
            raise InputError(
                f"Training diverged at step {self.global_step}. Try a lower "
                "optimisation.learning_rate, or --full-precision."
            )
        self._losses[name].append(loss.item())
        for term, value in terms.items():
            self._losses[f"{name}_{term.removeprefix('loss_')}"].append(value.item())
        return loss

    def on_train_epoch_end(self) -> None:
        rate = self.rate_factor(self.global_step - 1) * self.recipe.optimisation.learning_rate
        minutes = (monotonic() - self._epoch_began) / 60
        means = {name: sum(values) / len(values) for name, values in self._losses.items()}
        self._losses.clear()
        self.history.append(
            {"epoch": len(self.history) + 1, "minutes": minutes, "learning_rate": rate, **means}
        )
        self.on_epoch(self.history)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["history"] = self.history

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.history = checkpoint["history"]
