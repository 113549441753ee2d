"""What the runs that each held a fold out say of a recipe: its score, threshold and results."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..core.cuboid import Cuboid
from ..datasets.nodule_crops import NoduleCrop
from ..datasets.scans import DataSet, GroundTruth, LabelledScan
from ..evaluation.metrics import choose_threshold, dice
from ..evaluation.outlines import OutlineTrial, best_outlines, outlined_lesions
from ..evaluation.report import metrics_by_size
from ..evaluation.reporting import plain
from ..evaluation.simulated import with_hard_lesions, with_pasted_nodules
from ..evaluation.studies import LabelledStudy, assemble_study
from ..inference.model_set import ModelSet
from ..inference.search import search_phases
from ..inference.segment import find_organ
from ..models.device import Device
from ..models.ready import ready_model
from ..organs import organ_named
from ..registry.activation import active_segmenter
from ..registry.card import Scoring, read_card
from ..synthetic.paste import as_donor
from ..util.progress import Progress, tracked
from ..util.records import read_json
from .calibration import SearchedStudy, fit_scoring
from .recipe import Recipe

OUTCOME_VERSION = 1
SIMULATED_COPIES = 2
_STAGE = "Scoring held-out patients"


@dataclass(frozen=True)
class Outcome:
    """What cross-validation hands on to the run on all patients."""

    threshold: float
    scoring: Scoring
    results: dict[str, Any] = field(default_factory=dict)
    """For the card."""
    proposals: dict[str, tuple[Cuboid, ...]] = field(default_factory=dict)
    """By a scan's voxel hash, in its own frame: those of the run that held it out, if any did."""

    def proposals_in(self, scan: LabelledScan, truth: GroundTruth) -> Sequence[Cuboid]:
        """Those among which a scan's hard negatives are mined."""
        return self.proposals.get(truth.identity.voxels_sha256, ())


def read_outcome(path: Path) -> Outcome:
    """Read what an earlier call of the same training stored."""
    return read_json(Outcome, path, OUTCOME_VERSION)


class DetectorTrial(NamedTuple):
    """A study, and the models of a fold that never saw its patient."""

    study: LabelledStudy
    models: ModelSet
    is_simulated: bool


@dataclass(frozen=True)
class HeldOut:
    """A recipe's trained folds, and the data from which each held its patients out."""

    recipe: Recipe
    folds: Mapping[int, Path]
    data: DataSet
    crops: Sequence[NoduleCrop]
    device: Device
    progress: Progress

    def outcome(self) -> Outcome:
        """Run each fold's model on its held-out patients."""
        measure = {"detect": self._of_detector, "outline": self._of_outliner}
        outcome = measure.get(self.recipe.architecture.task, self._of_segmenter)()
        method = {"method": method_of(self.recipe, len(self.folds))}
        return replace(outcome, results=method | outcome.results) if outcome.results else outcome

    def studies(self) -> Iterator[tuple[list[tuple[LabelledScan, GroundTruth]], Path]]:
        """Each held-out study and its fold's model, unless that has a parent which saw it."""
        seen = {fold: set(read_card(folder).training.scans) for fold, folder in self.folds.items()}
        studies = [study for study in self.data.studies if study[0].fold in self.folds]
        for study in tracked(sorted(studies, key=lambda own: own[0].fold), _STAGE, self.progress):
            scans, fold = [(scan, scan.read()) for scan in study], study[0].fold
            if seen[fold].isdisjoint(truth.identity.voxels_sha256 for _, truth in scans):
                yield scans, self.folds[fold]

    def unseen_crops(self, model: Path) -> list[NoduleCrop]:
        """The nodules from which a fold's model did not learn."""
        seen = set(read_card(model).training.scans)
        return [crop for crop in self.crops if crop.voxels_sha256 not in seen]

    def detector_trials(self) -> Iterator[DetectorTrial]:
        """Each held-out study as it is, and then its copies with simulated lesions."""
        loaded, donors = None, []
        for scans, folder in self.studies():
            if folder != loaded:
                models = self._detector_in(folder)
                loaded, donors = folder, [as_donor(crop) for crop in self.unseen_crops(folder)]
            study = assemble_study(scans, models)
            assert study is not None
            yield DetectorTrial(study, models, is_simulated=False)
            for seed in range(SIMULATED_COPIES if study.scans else 0):
                if donors:
                    yield DetectorTrial(with_pasted_nodules(study, seed, donors), models, True)
                elif not self.recipe.pastes_lesions:
                    yield DetectorTrial(with_hard_lesions(study, seed), models, True)

    def _of_detector(self) -> Outcome:
        real: list[SearchedStudy] = []
        simulated: list[SearchedStudy] = []
        for study, models, is_simulated in self.detector_trials():
            searched = SearchedStudy(study.labels, search_phases(study.scans, models))
            (simulated if is_simulated else real).append(searched)
        outcome = detector_outcome(self.recipe, real, simulated)
        mined = real + list(self._never_held_out() if self.recipe.cross_validation.last_run else ())
        return replace(outcome, proposals=_proposals_by_scan(mined, outcome.scoring))

    def _never_held_out(self) -> Iterator[SearchedStudy]:
        """The studies of the folds that had no run, searched by the first run's model."""
        models = self._detector_in(self.folds[min(self.folds)])
        studies = [study for study in self.data.studies if study[0].fold not in self.folds]
        for scans in tracked(studies, "Mining false positives", self.progress):
            study = assemble_study([(scan, scan.read()) for scan in scans], models)
            assert study is not None
            yield SearchedStudy(study.labels, search_phases(study.scans, models))

    def _detector_in(self, folder: Path) -> ModelSet:
        organ = self.recipe.organ
        cards = {folder: read_card(folder), **active_segmenter(organ)}
        return ModelSet.of(organ, self.device, cards)

    def outline_trials(self) -> Iterator[OutlineTrial]:
        """Each held-out lesion that people outlined, with the model that held it out."""
        smallest_mm = organ_named(self.recipe.organ).smallest_counted_mm
        outliners = {folder: ready_model(folder, self.device) for folder in self.folds.values()}
        for scans, folder in self.studies():
            for scan, truth in scans:
                for lesion in outlined_lesions(truth, smallest_mm):
                    yield OutlineTrial(scan.patient, truth.image, lesion, outliners[folder])
        for folder, outliner in outliners.items():
            for crop in self.unseen_crops(folder):
                image, mask = crop.with_lung_beyond()
                yield OutlineTrial(crop.patient, image, mask.cropped(crop.cuboid), outliner)

    def _of_outliner(self) -> Outcome:
        best = best_outlines(self.outline_trials(), self.recipe.organ)
        threshold, results = best or (self.recipe.threshold, {})
        return Outcome(threshold, self.recipe.scoring, results)

    def _of_segmenter(self) -> Outcome:
        segmenters = {folder: ready_model(folder, self.device) for folder in self.folds.values()}
        overlaps = [
            (scan.patient, dice(find_organ(truth.image, segmenters[folder]), truth.mask))
            for scans, folder in self.studies()
            for scan, truth in scans
            if truth.mask.voxels.any()
        ]
        values = [value for _, value in overlaps] or [np.nan]
        results = {
            "scans": len(overlaps),
            "patients": len(dict(overlaps)),
            "figures": plain({"organ_dice": np.mean(values), "lowest_dice": min(values)}),
        }
        return Outcome(self.recipe.threshold, self.recipe.scoring, results if overlaps else {})


def method_of(recipe: Recipe, folds: int, *, anew: bool = False) -> str:
    """The sentence in a card that says which weights its results belong to.

    `anew` says that the run on all patients did not start from a fold's weights.
    """
    whose = "Of these weights, on the patients that they held out."
    if anew or recipe.cross_validation.last_run:
        start = "were trained anew" if anew else "went on from the first such run"
        whose = (
            f"Not of these weights, but of {folds} run(s) of "
            f"{recipe.shortened.optimisation.epochs} epochs, each on the patients that it held "
            f"out. These weights {start}, for {recipe.optimisation.epochs} epochs on all patients."
        )
    return (
        f"{whose} What training fitted was fitted on the same patients, so these are development "
        "figures."
    )


def detector_outcome(
    recipe: Recipe, real: Sequence[SearchedStudy], simulated: Sequence[SearchedStudy]
) -> Outcome:
    """The score is fitted on real and simulated lesions, and the threshold on real studies."""
    if not real:
        return Outcome(recipe.threshold, recipe.scoring)
    scoring, organ = fit_scoring([*real, *simulated], recipe.scoring), recipe.organ
    results = [own.result(scoring, organ) for own in real]
    # Where small lesions may be unlabelled, most false findings are not counted.
    smallest_mm = min(recipe.sizes_mm or [0])
    complete = [
        result
        for own, result in zip(real, results, strict=True)
        if own.labels.complete_from_mm <= smallest_mm
    ]
    threshold = choose_threshold(complete or results, recipe.cross_validation.false_findings)
    figures = {
        "threshold": threshold,
        "scans": len(results),
        "patients": len({result.patient for result in results}),
        **metrics_by_size(results, threshold, organ),
    }
    if simulated:
        hard = [own.result(scoring, organ) for own in simulated]
        figures["simulated_lesions"] = metrics_by_size(hard, threshold, organ)
    return Outcome(threshold, scoring, figures)


def _proposals_by_scan(
    studies: Sequence[SearchedStudy], scoring: Scoring
) -> dict[str, tuple[Cuboid, ...]]:
    return {
        digest: tuple(
            proposal.cuboid.moved(np.negative(shift)) for proposal in own.proposals(scoring)
        )
        for own in studies
        for digest, shift in own.labels.shifts.items()
    }
