"""The stages that make a detector, an outliner or an organ segmenter.

1. Cross-validation: shorter runs that each hold a fold of patients out.
2. On those patients the score and the threshold are fitted, and the results are measured.
3. The labels gain the folds' false positives, or for a segmenter their outlines of the organ.
4. The run on all patients, which goes on from the first fold's weights.
5. Quantising.

Each stage leaves its result in the model's folder, so that the same call resumes at any point.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..datasets.nodule_crops import NoduleCrop
from ..datasets.scan_examples import Detect
from ..datasets.scans import DataSet
from ..models.folder import Model, load_model
from ..models.graph import write_quantised_graph
from ..models.ready import ready_model
from ..organs import organ_named
from ..registry.activation import active_segmenter
from ..registry.card import CARD_FILE, CARD_VERSION
from ..registry.store import ModelFiles
from ..util.files import scratch_folder, write_atomically
from ..util.progress import Progress, silent
from ..util.records import to_json
from .cross_validation import OUTCOME_VERSION, HeldOut, Outcome, read_outcome
from .fit import CHECKPOINT_FILE, Machine, seeded_folders
from .recipe import Recipe
from .run import Runner
from .training_set import TrainingSet, with_hard_negatives, with_organ_outlines

CROSS_VALIDATION_FOLDER, OUTCOME_FILE = "cross-validation", "results.json"
FEWEST_PATIENTS = 10
"""With fewer, a fitted score or threshold would be worse than the recipe's own."""
_QUANTISING_PATCHES = 128


def train_detector(
    recipe: Recipe,
    data: DataSet,
    out: Path,
    machine: Machine,
    fold: int | None = None,
    progress: Progress = silent,
    crops: Sequence[NoduleCrop] = (),
    detect: Detect | None = None,
    parent: Model | None = None,
    announce: Callable[[str], None] = lambda line: None,
) -> list[Path]:
    """Train without the patients of `fold`, and return the model folders: one for each repeat.

    Args:
        crops: Real nodules to paste into lungs.
        detect: An earlier model, whose false positives become hard examples.
        parent: The model to fine-tune.
        announce: Called with a sentence on each stage that is left out.
    """
    data.split(fold)  # A wrong fold is refused before the long work.
    data = with_hard_negatives(data, detect) if detect else data
    folders = seeded_folders(out, recipe.seed, recipe.repeats)
    for seed, folder in folders.items():
        with scratch_folder() as cache:
            run, runner = replace(recipe, seed=seed, repeats=1), Runner(machine, progress, parent)
            _Stages(run, crops, fold, folder, runner, cache, announce).train(data)
    return list(folders.values())


@dataclass(frozen=True)
class _Stages:
    recipe: Recipe
    crops: Sequence[NoduleCrop]
    fold: int | None
    folder: Path
    runner: Runner
    cache: Path
    announce: Callable[[str], None]

    def train(self, data: DataSet) -> None:
        recipe, task = self.recipe, self.recipe.architecture.task
        labelled = _with_labelled_organs(data) if task == "find_organ" else data
        training = self._prepared(labelled)
        outcome, first = Outcome(recipe.threshold, recipe.scoring), None
        if folds := self._train_folds(training):
            outcome, first = self._outcome(folds, labelled), folds[min(folds)]
            if not recipe.cross_validation.last_run:
                self._keep(first, outcome)
                self._quantise(training.without(min(folds)))
                return
            if outcome.proposals:
                training = self._prepared(with_hard_negatives(data, outcome.proposals_in))
            elif len(labelled.scans) < len(data.scans):
                teacher = ready_model(first, self.runner.machine.device)
                training = self._prepared(with_organ_outlines(data, teacher))
        elif left_out := len(data.scans) - len(labelled.scans):
            self.announce(f"{left_out} scan(s) are left out: nobody outlined their {recipe.organ}.")
        fitted = replace(recipe, threshold=outcome.threshold, scoring=outcome.scoring)
        start = load_model(first) if first else None
        self.runner.run(fitted, training, self.folder, outcome.results, start)
        self._quantise(training)

    def _keep(self, fold: Path, outcome: Outcome) -> None:
        """Make a fold's run the model, with what was fitted on its held-out patients."""
        if self.runner.machine.ranks.writes:
            own, fitted = ModelFiles.read(fold), vars(outcome)
            card = replace(own.card, **{k: fitted[k] for k in ("threshold", "scoring", "results")})
            contents = own.contents | {CARD_FILE: to_json(card, CARD_VERSION)}
            write_atomically({self.folder / name: content for name, content in contents.items()})

    def _quantise(self, training: TrainingSet) -> None:
        if self.recipe.quantise and self.runner.machine.ranks.writes:
            self.runner.progress("Quantising", 0)
            samples = training.task(self.recipe).samples(_QUANTISING_PATCHES, 0)
            images = (samples[index]["images"][0].numpy() for index in range(_QUANTISING_PATCHES))
            write_quantised_graph(self.folder, images)

    def _prepared(self, data: DataSet) -> TrainingSet:
        arguments = self.recipe, data, self.crops, self.cache, self.runner.progress
        return TrainingSet.prepare(*arguments).without(self.fold)

    def _train_folds(self, training: TrainingSet) -> dict[int, Path]:
        """The model folder of each fold that is held out in turn."""
        home = self.folder / CROSS_VALIDATION_FOLDER
        present = sorted({scan.fold for scan in training.scans})
        has_begun = any((self.folder / name).exists() for name in (CARD_FILE, CHECKPOINT_FILE))
        if not self.recipe.cross_validation.folds or (has_begun and not home.exists()):
            return {}
        if cause := self._why_no_folds(training, present):
            self.announce(f"No patient is held out to fit or measure the model, since {cause}.")
            return {}
        folds = {k: home / "folds" / str(k) for k in present[: self.recipe.cross_validation.folds]}
        for number, (fold, folder) in enumerate(folds.items(), 1):

            def report(stage: str, done: float, number: int = number) -> None:
                self.runner.progress(f"{stage} fold {number} of {len(folds)}", done)

            runner = replace(self.runner, progress=report)
            runner.run(self.recipe.shortened, training.without(fold), folder)
        return folds

    def _why_no_folds(self, training: TrainingSet, present: Sequence[int]) -> str | None:
        organ = self.recipe.organ
        if len({scan.patient for scan in training.scans}) < FEWEST_PATIENTS or len(present) < 2:
            return f"that needs {FEWEST_PATIENTS} patients, in several folds"
        is_outlined = organ_named(organ).segment or active_segmenter(organ)
        if self.recipe.architecture.task == "detect" and not is_outlined:
            return f"no active model outlines the {organ}"
        return None

    def _outcome(self, folds: dict[int, Path], data: DataSet) -> Outcome:
        path, machine = self.folder / CROSS_VALIDATION_FOLDER / OUTCOME_FILE, self.runner.machine
        if machine.ranks.writes and not path.exists():
            crops = [crop for crop in self.crops if crop.fold != self.fold]
            held_out = HeldOut(
                self.recipe, folds, data, crops, machine.device, self.runner.progress
            )
            write_atomically({path: to_json(held_out.outcome(), OUTCOME_VERSION)})
        while not path.exists():  # Of several machines, the first measures for all.
            self.runner.progress("Waiting for machine 0", 0)
            time.sleep(5)
        return read_outcome(path)


def _with_labelled_organs(data: DataSet) -> DataSet:
    """An organ segmenter must not learn from the outlines of the one that it replaces."""
    return replace(data, scans=tuple(s for s in data.scans if s.read().organ_is_labelled))
