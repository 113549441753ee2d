"""Running the real pipeline on labelled scans, each with models that never saw its patient."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np

from ..core.card import ModelCard, read_card
from ..core.errors import InputError
from ..core.identity import ScanIdentity
from ..core.progress import Progress, silent
from ..core.volume import Volume
from ..imaging.read import read_ct
from ..imaging.resample import along_patient_axes, mask_on_grid
from ..inference.model_set import ModelSet, model_folders
from ..inference.organ import find_organ
from ..inference.pipeline import propose
from ..labels.decathlon import DataSet, LabelledScan, lesion_cuboids
from ..models.device import Device
from .metrics import ScanResult, match


@dataclass
class Run:
    """One recipe with one seed: a single model, or one for each fold."""

    name: str
    seed: int
    threshold: float
    detectors: list[Path] = field(default_factory=list)
    results: list[ScanResult] = field(default_factory=list)
    organ_dice: list[float] = field(default_factory=list)
    seen_by_finder: int = 0
    """Scans for which every organ finder at hand had been trained on the patient."""


def evaluate(
    folders: Sequence[Path], data: DataSet, device: Device, progress: Progress = silent
) -> list[Run]:
    """Score every detector under `folders`. Organ finders there replace the shipped one."""
    cards = {one: read_card(one) for folder in folders for one in model_folders(folder)}
    runs: dict[tuple[str, int], Run] = {}
    for folder, card in cards.items():
        if card.task == "detect":
            key = (card.name, card.training.seed)
            runs.setdefault(key, Run(*key, card.threshold)).detectors.append(folder)
    if not runs:
        raise InputError("None of these models is a detector.")
    finders = [folder for folder, card in cards.items() if card.task == "find_organ"]
    load = cache(lambda *chosen: ModelSet.load(cards[chosen[0]].organ, device, chosen))
    hashes = _hashes_by_patient(data, progress)
    for number, scan in enumerate(data.scans, 1):

        def is_new(card: ModelCard, patient: str = scan.patient) -> bool:
            return hashes[patient].isdisjoint(card.training.scans)

        finder = sorted(finders, key=lambda folder: not is_new(cards[folder]))[:1]
        for run in runs.values():
            unseen = [folder for folder in run.detectors if is_new(cards[folder])]
            if len(unseen) > 1:
                raise InputError(
                    f"{unseen[0]} and {unseen[1]} have one name and seed, and could both score "
                    f"{scan.name}. Evaluate them one at a time, or train with --set name=..."
                )
            if unseen:
                models = load(*unseen, *finder)
                run.seen_by_finder += not is_new(models.finder.card)
                _score(scan, models, run)
        progress("Scoring scans", number / len(data.scans))
    for run in runs.values():
        if not run.results:
            raise InputError(
                f"{run.name} was trained on every patient of this data, so none can test it. "
                "Train with --fold, or evaluate on other scans."
            )
    return list(runs.values())


def _hashes_by_patient(data: DataSet, progress: Progress) -> dict[str, set[str]]:
    hashes = defaultdict(set)
    for number, scan in enumerate(data.scans, 1):
        hashes[scan.patient].add(ScanIdentity.of(read_ct(scan.image_path)).voxels_sha256)
        progress("Identifying scans", number / len(data.scans))
    return hashes


def _score(scan: LabelledScan, models: ModelSet, run: Run) -> None:
    image, truth = scan.read()
    volume = along_patient_axes(image)
    organ = find_organ(volume, models.finder, models.device)
    # A scan that is wrongly refused counts: all its lesions are missed.
    proposals = [] if organ is None else propose(volume, organ, None, models)
    run.results.append(match(scan.name, scan.patient, lesion_cuboids(truth), proposals))
    if truth.voxels.any():
        run.organ_dice.append(0.0 if organ is None else _dice(organ, truth))


def _dice(organ: Volume, truth: Volume) -> float:
    found, true = mask_on_grid(organ, truth) > 0, truth.voxels > 0
    return float(2 * np.count_nonzero(found & true) / (found.sum() + true.sum()))
