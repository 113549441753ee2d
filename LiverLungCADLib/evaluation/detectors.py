"""Running the real pipeline on labelled scans, each with models that never saw its patient."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ..core.card import ModelCard
from ..core.errors import InputError
from ..core.lesion_types import OrganName
from ..core.progress import Progress, silent
from ..core.volume import Volume
from ..datasets.scans import DataSet, GroundTruth, LabelledScan
from ..imaging.resample import mask_on_grid
from ..inference.model_set import ModelSet
from .evaluator import Evaluator, hashes_by_patient, search
from .metrics import ScanResult, match


@dataclass
class DetectorRun:
    """A recipe, or a team of them, with one seed: a single model of each, or one a fold."""

    organ: OrganName
    seed: int
    threshold: float = 0.5
    folds: dict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))
    results: list[ScanResult] = field(default_factory=list)
    organ_dice: list[float] = field(default_factory=list)
    seen_by_segmenter: int = 0
    """Scans for which every organ finder at hand had been trained on the patient."""

    @property
    def name(self) -> str:
        return " + ".join(self.folds)


def evaluate_detectors(
    evaluator: Evaluator, data: DataSet, together: bool = False, progress: Progress = silent
) -> list[DetectorRun]:
    """Score each detector, or all `together` as in `detect`; repeats apart."""
    runs, hashes = _runs(evaluator, together), hashes_by_patient(data, progress)
    for number, scan in enumerate(data.scans, 1):
        own, truth = hashes[scan.patient], None
        for run in runs:
            chosen = [evaluator.unseen(folders, own) for folders in run.folds.values()]
            if all(chosen):
                models, truth = evaluator.models([*filter(None, chosen)], own), truth or scan.read()
                segmenter = models.segmenter
                run.seen_by_segmenter += bool(
                    segmenter and not own.isdisjoint(segmenter.card.training.scans)
                )
                _score(scan, truth, models, run)
        progress("Scoring scans", number / len(data.scans))
    for run in runs:
        if not run.results:
            raise InputError(
                f"{run.name} was trained on every patient of this data, so none can test it. "
                "Hold a fold out of training, or evaluate on other scans.",
                "`train --fold N`",
            )
    return runs


def _runs(evaluator: Evaluator, together: bool) -> list[DetectorRun]:
    runs: dict[tuple[str, int], DetectorRun] = {}
    seeds = {(card.name, card.training.seed) for card in evaluator.cards.values()}
    has_repeats = len(seeds) > len(dict(seeds))
    detectors = {
        folder: card
        for folder, card in evaluator.cards.items()
        if isinstance(card, ModelCard) and card.task == "detect"
    }
    # As in `detect`, the detector for the smallest lesions leads, and its threshold holds.
    for folder, card in sorted(detectors.items(), key=lambda item: item[1].sizes_mm or ()):
        seed = card.training.seed
        key = ("" if together else card.name, seed if has_repeats else 0)
        run = runs.setdefault(key, DetectorRun(card.organ, seed, card.threshold))
        run.folds[card.name].append(folder)
    if not runs:
        raise InputError("None of these models is a detector.")
    return list(runs.values())


def _score(scan: LabelledScan, truth: GroundTruth, models: ModelSet, run: DetectorRun) -> None:
    organ, proposals = search(truth, models)
    result = match(scan.name, scan.patient, truth.cuboids, proposals, truth.doubtful, models.organ)
    run.results.append(result)
    if truth.organ_is_labelled and truth.mask.voxels.any():
        run.organ_dice.append(0.0 if organ is None else _dice(organ, truth.mask))


def _dice(organ: Volume, truth: Volume) -> float:
    found, true = mask_on_grid(organ, truth) > 0, truth.voxels > 0
    return float(2 * np.count_nonzero(found & true) / (found.sum() + true.sum()))
