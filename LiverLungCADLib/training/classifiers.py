"""Training a classifier: fit, refine its last layer, calibrate, and write the model folder."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader

from ..core.errors import InputError
from ..core.phase import PHASES
from ..datasets.examples import Example, in_order
from ..datasets.folds import check_no_scan_is_shared, shuffled, split_by_fold
from ..evaluation.classifiers import epoch_metrics
from ..inference.classify import is_ground_glass, ood_features, phase_probabilities
from ..models.folder import ClassifierModel, save_model
from ..models.networks.classifier import Classifier
from ..organs import organ_named
from ..papers.npso import Cached, Method, refine
from ..registry.card import ClassifierCard, OutOfDistributionGate, TrainingRecord
from ..util.grouping import grouped
from ..util.progress import Progress, silent
from .calibration import calibrate, fit_ood_gate
from .fine_tuning import fingerprinted, load_parent_weights, with_parent_provenance
from .fit import Machine, RunFolder, described, fit, seeded_folders
from .loop import TrainingTask, join_batches
from .recipe import ClassifierRecipe, Variation
from .samples.of_examples import ExampleSamples

COMPARED_FOLDER = "compared"
_CACHED_SAMPLES = 3000
_MOST_CHECKS = 500


def train_classifier(
    recipe: ClassifierRecipe,
    data: tuple[str, Sequence[Example]],
    out: Path,
    machine: Machine,
    fold: int | None = None,
    progress: Progress = silent,
    parent: ClassifierModel | None = None,
) -> list[Path]:
    """As `train_detector`. `data` is a description and the examples."""
    used, held_out = split_by_fold(data[1], fold)
    if recipe.split == "patient":
        check_no_scan_is_shared(*({example.scan for example in side} for side in (used, held_out)))
    training, checking = _set_aside(used, recipe.checking_share)
    training = _set_aside(training, 1 - recipe.training_share)[0]
    classes = in_order((example.label for example in training), recipe.organ)
    if len(classes) < 2:
        raise InputError(f"Training needs two classes, and its patients have only {classes[0]}.")
    checking, held_out = (
        [e for e in group if e.label in classes] for group in (checking, held_out)
    )
    marks = {example.scan: example.landmarks for example in used}
    fingerprints = {scan: landmarks.fingerprint for scan, landmarks in marks.items() if landmarks}
    folders = seeded_folders(out, recipe.seed, recipe.repeats)
    for seed, folder in folders.items():
        run = replace(recipe, seed=seed, repeats=1)
        record = _record(run, data[0], used, len(training), fold)
        record = with_parent_provenance(record, parent.card if parent else None)
        labels = (
            (example.label, example.cuboid) for example in used if example.origin == "labelled"
        )
        own = RunFolder.of(folder, (run.architecture, run.input, record), labels)
        if own.claim(machine.ranks.writes):
            torch.manual_seed(seed)
            network = Classifier(run.architecture, run.input, classes)
            network.has_two_levels &= run.malignancy_loss
            if parent:
                load_parent_weights(network, classes, parent)
            task = _task(network, run, classes, training, held_out)
            record = fit(task, record, own, machine, progress)
            if not machine.ranks.writes:
                continue
            progress("Refining and calibrating", 0)
            network.to(machine.device.handle).eval()
            record = fingerprinted(record, fingerprints, parent.card if parent else None)
            card = _card(run, classes, record, training)
            _finish(ClassifierModel(card, network), run, (training, checking), own)
    return list(folders.values())


def _set_aside(examples: Sequence[Example], share: float) -> tuple[list[Example], list[Example]]:
    """About that share of the patients of each class, but never all of a class."""
    by_class = grouped(examples, lambda example: example.label)
    having = [{example.patient for example in own} for own in by_class.values()]
    aside: set[str] = set()
    for patients in sorted(having, key=len):
        for patient in shuffled(patients - aside):
            enough = len(aside & patients) >= math.ceil(share * len(patients) - 1e-9)
            if not enough and all(others - aside - {patient} for others in having):
                aside.add(patient)
    kept = [example for example in examples if example.patient not in aside]
    return kept, [example for example in examples if example.patient in aside]


def _task(
    network: Classifier,
    recipe: ClassifierRecipe,
    classes: Sequence[str],
    training: Sequence[Example],
    held_out: Sequence[Example],
) -> TrainingTask:
    plain = replace(recipe, augmentation=Variation(), balanced=False)
    views = [sum(len(example.parts) for example in group) for group in (training, held_out)]
    checks = min(views[1], _MOST_CHECKS)
    return TrainingTask(
        network,
        recipe.optimisation,
        recipe.seed,
        partial(ExampleSamples, training, classes, recipe),
        views[0],
        ExampleSamples(held_out, classes, plain, checks, 0) if held_out else None,
        epoch_metrics,
    )


def _finish(
    model: ClassifierModel,
    recipe: ClassifierRecipe,
    examples: tuple[list[Example], list[Example]],
    folder: RunFolder,
) -> None:
    network, trained, checking = model.network, model.network.last_layer, examples[1]
    cached = None
    if set(recipe.refinements) != {"none"} and (checking or not recipe.checking_share):
        cached = [_cached(model, recipe, group) for group in examples if group]

    def refined(method: Method) -> ClassifierCard:
        card, layer = model.card, trained
        if method != "none" and cached:
            layer, outcome = refine(
                trained, method, recipe.swarm, cached[0], cached[-1], recipe.seed
            )
            card = replace(card, refinement=outcome)
        network.set_last_layer(layer)
        if not checking:
            return card
        probabilities = [
            phase_probabilities(
                network.logits_for, card.input, list(example.parts.values()), example.cuboid
            )
            for example in checking
        ]
        truth = [card.classes.index(example.label) for example in checking]
        return replace(
            card, calibration=calibrate(probabilities, truth, card.classes, recipe.sure_accuracy)
        )

    for method in recipe.refinements[1:]:
        card = replace(refined(method), name=f"{recipe.name}-{method}")
        save_model(ClassifierModel(card, network), folder.path / COMPARED_FOLDER / method)
    folder.finish(ClassifierModel(refined(recipe.refinements[0]), network))


@torch.no_grad()
def _cached(model: ClassifierModel, recipe: ClassifierRecipe, examples: list[Example]) -> Cached:
    count = min(_CACHED_SAMPLES, 10 * len(examples))
    samples = ExampleSamples(
        examples, model.card.classes, recipe, count, recipe.optimisation.epochs
    )
    features, classes, device = [], [], model.network.last.weight.device
    for batch in DataLoader(samples, recipe.optimisation.batch_size, collate_fn=join_batches):
        features.append(model.network.features(batch["images"].to(device)))
        classes.append(batch["classes"].to(device))
    return Cached(torch.cat(features), torch.cat(classes))


def _record(
    recipe: ClassifierRecipe, source: str, used: Sequence[Example], count: int, fold: int | None
) -> TrainingRecord:
    source = recipe.data_source or source
    if recipe.simulated:
        source = f"Simulated lesions alone, painted into the livers of {source}"
    names = ("split", "balanced", "malignancy_loss", "checking_share", "training_share")
    method = {
        "examples": count,
        **{name: getattr(recipe, name) for name in names},
        "refinements": recipe.refinements,
        "augmentation": asdict(recipe.augmentation),
        "optimisation": described(recipe.optimisation),
        "swarm": asdict(recipe.swarm),
    }
    scans = sorted({example.scan for example in used})
    patients = {example.patient for example in used}
    return TrainingRecord(source, tuple(scans), len(patients), fold, recipe.seed, 0, method)


def _familiar(
    examples: Sequence[Example], recipe: ClassifierRecipe
) -> OutOfDistributionGate | None:
    """From real examples alone: a model may learn from painted ones, but claims nothing by them."""
    real = [example for example in examples if example.origin != "painted"]
    views = [(example, part) for example in real for part in example.parts.values()]
    if largest := recipe.largest_ground_glass_mm:
        views = [
            (example, part)
            for example, part in views
            if example.cuboid.axial_edge_mm <= largest
            or not is_ground_glass(part, example.cuboid, recipe.input)
        ]
    rows = np.array([ood_features(part, example.cuboid, recipe.input) for example, part in views])
    return fit_ood_gate(rows, [example.patient for example, _ in views])


def _card(
    recipe: ClassifierRecipe,
    classes: tuple[str, ...],
    record: TrainingRecord,
    training: Sequence[Example],
) -> ClassifierCard:
    seen = {phase for example in training for phase in example.parts}
    seen |= set(recipe.phases if None in seen else ())
    is_multiphase = organ_named(recipe.organ).multiphase
    return recipe.fill(
        ClassifierCard,
        task="classify_slices" if recipe.whole_slices else "classify",
        classes=classes,
        training=record,
        weights_sha256="",
        phases=tuple(phase for phase in PHASES if phase in seen and is_multiphase),
        familiar=_familiar(training, recipe) if recipe.abstains else None,
    )
