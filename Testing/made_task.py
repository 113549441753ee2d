"""A line to fit, for tests of the training loop. Run as a script, it is killed in mid-epoch."""

import os
import signal
import sys
from functools import partial
from pathlib import Path

import torch

from LiverLungCADLib.models.device import choose_device
from LiverLungCADLib.models.networks.base import Network
from LiverLungCADLib.registry.card import TrainingRecord
from LiverLungCADLib.training.fit import Machine, RunFolder, fit
from LiverLungCADLib.training.loop import TrainingTask
from LiverLungCADLib.training.ranks import Ranks
from LiverLungCADLib.training.recipe import Optimisation
from LiverLungCADLib.util.progress import silent


class Line(Network):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(3))

    def losses(self, batch):
        return {"loss": ((batch["images"] * self.weight).sum(1) - 1).square().mean()}


class Points(torch.utils.data.Dataset):
    """Each process notes the samples that it took."""

    def __init__(self, notes, count, epoch):
        self.notes, self.count, self.epoch = notes, count, epoch

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        with (self.notes / f"{os.getpid()}.txt").open("a") as file:
            print(f"{self.epoch}-{index}", file=file)
        seeded = torch.Generator().manual_seed(100 * self.epoch + index)
        return {"images": torch.rand(1, 3, generator=seeded)}


def fit_line(out, notes, ranks=None, progress=silent):
    """Three epochs of two batches of four."""
    notes.mkdir()
    settings = Optimisation("sgd", 0.1, "cosine", epochs=3, batch_size=4)
    task = TrainingTask(Line(), settings, 0, partial(Points, notes), 8)
    machine = Machine(choose_device("cpu", full_precision=True), 0, ranks or Ranks())
    folder = RunFolder.of(out, [settings], ())
    assert folder.claim(machine.ranks.writes)
    fit(task, TrainingRecord("", (), 0, None, 0, 0, {}), folder, machine, progress)
    return task.network.weight.tolist()


def _die_in_the_second_epoch(stage, done):
    if done > 0.6:
        os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    fit_line(*map(Path, sys.argv[1:]), Ranks(processes=2), _die_in_the_second_epoch)
