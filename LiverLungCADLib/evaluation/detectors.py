"""Running the real pipeline on labelled scans, each with models that never saw its patient."""

from collections import defaultdict
from collections.abc import Set
from dataclasses import dataclass, field
from pathlib import Path

from ..core.errors import InputError
from ..core.lesion_types import OrganName
from ..core.phase import Phase
from ..datasets.scans import DataSet, GroundTruth, LabelledScan
from ..inference.model_set import ModelSet
from ..registry.card import ModelCard
from ..util.progress import Progress, silent, tracked
from .evaluator import Evaluator, nobody_left
from .metrics import ScanResult, dice
from .studies import LabelledStudy, score_study


@dataclass
class DetectorRun:
    """A recipe, or a model set of them, with one seed: a single model of each, or one a fold."""

    organ: OrganName
    seed: int
    threshold: float = 0.5
    folds: dict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))
    results: list[ScanResult] = field(default_factory=list)
    organ_dice: list[float] = field(default_factory=list)
    seen_by_segmenter: int = 0
    """Scans for which every organ segmenter at hand had been trained on the patient."""
    trained_on: set[str] = field(default_factory=set)
    """The patients who are left out, since none of its folds held them out."""
    notes: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        """The names of its detectors, joined."""
        return " + ".join(self.folds)

    def add(
        self, study: LabelledStudy, result: ScanResult, models: ModelSet, hashes: Set[str]
    ) -> None:
        """Count one study, of the patient whose scans have these `hashes`."""
        self.results.append(result)
        self.notes += [f"{result.name}: {note}" for note in study.notes]
        if models.segmenter and not hashes.isdisjoint(models.segmenter.card.training.scans):
            self.seen_by_segmenter += 1
        if study.truth.organ_is_labelled and study.truth.mask.voxels.any():
            found = study.scans[0].mask if study.scans else None
            self.organ_dice.append(dice(found, study.truth.mask))


def evaluate_detectors(
    evaluator: Evaluator,
    data: DataSet,
    together: bool = False,
    progress: Progress = silent,
    phase: Phase | None = None,
) -> list[DetectorRun]:
    """Score each detector, or all `together` as in `detect`; repeats apart.

    The phases of a study are fused, unless one `phase` is to be searched alone.
    """
    runs, hashes = _runs(evaluator, together), evaluator.recogniser.by_patient(data, progress)
    for study in tracked(data.studies, "Scoring scans", progress):
        own = hashes[study[0].patient]
        truths: list[tuple[LabelledScan, GroundTruth]] = []
        for run in runs:
            chosen = [evaluator.unseen(folders, own) for folders in run.folds.values()]
            if all(chosen):
                models = evaluator.models([*filter(None, chosen)], own)
                truths = truths or [(scan, scan.read()) for scan in study]
                if found := score_study(truths, models, phase):
                    run.add(found.study, found.result, models, own)
            else:
                run.trained_on.add(study[0].patient)
    for run in runs:
        if not run.results and phase:
            raise InputError(f"No patient that {run.name} has not seen has a {phase} phase here.")
        if not run.results:
            raise nobody_left(run.name)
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
