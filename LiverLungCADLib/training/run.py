"""One run of a recipe for a detector, an outliner or a segmenter, from its data to its folder."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Protocol

from ..core.lesion_types import LESION_CLASS
from ..models.folder import Model
from ..models.networks.unet import SEGMENTS
from ..registry.card import ModelCard, TrainingRecord
from ..util.progress import Progress, silent
from .fine_tuning import fingerprinted, with_parent_provenance
from .fit import Machine, RunFolder, described, fit
from .loop import TrainingTask
from .recipe import Recipe

_RESTART_RATE = 0.75
"""The share of the recipe's learning rate at which a run goes on from an earlier one."""


class TrainingData(Protocol):
    """What a run learns from."""

    @property
    def labels(self) -> Sequence[object]:
        """A run resumes only while these stay the same."""

    def record(self, recipe: Recipe) -> TrainingRecord:
        """What a card says of this data. The run fills in its seed, its time and the recipe."""

    def task(self, recipe: Recipe) -> TrainingTask:
        """A new network, with the samples that train and check it."""


@dataclass(frozen=True)
class Runner:
    """Carries out runs on one machine. Each starts from `parent`, if there is one."""

    machine: Machine
    progress: Progress = silent
    parent: Model | None = None

    def run(
        self,
        recipe: Recipe,
        data: TrainingData,
        folder: Path,
        results: dict[str, Any] | None = None,
        earlier: Model | None = None,
    ) -> None:
        """Train into `folder`, or go on from its last epoch. A finished run is left as it is.

        `results` go into the card. It goes on from an `earlier` run of the same training.
        """
        ancestor, writes = self.parent.card if self.parent else None, self.machine.ranks.writes
        method = {
            "sampling": asdict(recipe.sampling),
            "augmentation": asdict(recipe.augmentation),
            "optimisation": described(recipe.optimisation),
        }
        of_data = data.record(recipe)
        record = replace(of_data, seed=recipe.seed, recipe=method, fingerprints={})
        record = with_parent_provenance(record, ancestor)
        own = RunFolder.of(folder, (recipe.architecture, recipe.input, record), data.labels)
        if not own.claim(writes):
            return
        task = data.task(recipe)
        if start := earlier or self.parent:
            task.network.load_state_dict(start.network.state_dict())
        if earlier:
            rate = _RESTART_RATE * task.optimisation.learning_rate
            onward = replace(task.optimisation, learning_rate=rate, pretrained="", head_std=0.0)
            task = replace(task, optimisation=onward)
        record = fit(task, record, own, self.machine, self.progress)
        if writes:
            record = fingerprinted(record, of_data.fingerprints, ancestor)
            own.finish(Model(_card(recipe, record, results or {}), task.network))


def _card(recipe: Recipe, record: TrainingRecord, results: dict[str, Any]) -> ModelCard:
    task = recipe.architecture.task
    classes = {"find_organ": (recipe.organ,), "name_segments": SEGMENTS}.get(task, (LESION_CLASS,))
    return recipe.fill(
        ModelCard, task=task, classes=classes, training=record, weights_sha256="", results=results
    )
