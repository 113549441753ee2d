"""What each rule after a detector's network earns. Usage: rules DATA RUNS DETECTOR

Each rule is taken away in turn, the score is fitted again, and the held-out studies and their
copies with simulated lesions are scored again. The networks run once.
"""

import math
import sys
from dataclasses import replace
from unittest.mock import patch

from benchmarks.held_out import held_out
from LiverLungCADLib.core.matching import SameLesion
from LiverLungCADLib.evaluation.metrics import detection_metrics
from LiverLungCADLib.inference import candidates, merge
from LiverLungCADLib.inference.detector import run_detector
from LiverLungCADLib.inference.search import with_candidates
from LiverLungCADLib.training.calibration import SearchedStudy, fit_scoring

NEVER = SameLesion(math.inf, math.inf)


def without_evidence(name):
    whole = candidates.Evidence
    return patch.object(
        candidates, "Evidence", lambda *a, **k: replace(whole(*a, **k), **{name: 0})
    )


OF_BOXES = {
    "Boxes in the score": without_evidence("boxes"),
    "The map in the score": without_evidence("map"),
    "Depth in the score": without_evidence("depth"),
    "Lobules in the score": patch.object(candidates, "IN_MAP", 1),
    "The second phase in the score": patch.object(merge, "SCANNED_SHARE", 2),
    "Linking only like boxes": patch.object(candidates, "LINK_IOU", 1e-6),
    "Cutting at a waist": patch.object(candidates, "WAIST_SHARE", 0),
    "Faint boxes do not widen": patch.object(candidates, "FADED_SHARE", 0),
    "The median over slices": patch.object(candidates, "MEDIAN_SLICES", 1),
    "Merging phases": patch.object(merge, "ACROSS_SEARCHES", NEVER),
    "Joining the parts of a giant mass": patch.object(merge, "PARTS_OF_GIANT", NEVER),
}
OF_MAPS = {
    "Cutting at a share of the peak": patch.multiple(candidates, OF_PEAK=1e-6, OF_MASS_PEAK=1e-6),
    "A mass is cut lower": patch.object(candidates, "MASS_MM", math.inf),
    "A mass borders the organ": patch.object(candidates, "LEAST_IN_ORGAN", 0),
    "A small lesion need only lie near it": patch.object(candidates, "SMALL_MM", 0),
}
OF_BOTH = {"A mass takes its pieces": patch.object(merge, "PIECE_OF_MASS", NEVER)}


def raw_detections(folds):
    """For each trial: its labels, whether it is simulated, and what the network saw."""
    for study, models, is_simulated in folds.detector_trials():
        (model,) = models.detectors
        seen = [
            (
                merge.Search(model.card, scan.phase, scan.volume.bounds, (), number),
                run_detector(scan.volume, scan.organ, model),
                scan.volume,
            )
            for number, scan in enumerate(study.scans)
        ]
        yield study.labels, is_simulated, seen


def searched(trials):
    """The real studies, and the simulated ones."""
    groups = [], []
    for labels, is_simulated, seen in trials:
        groups[is_simulated].append(SearchedStudy(labels, [with_candidates(*own) for own in seen]))
    return groups


def row(name, trials, recipe):
    real, simulated = searched(trials)
    scoring, cells = fit_scoring(real + simulated, recipe.scoring), []
    for group in (real, simulated):
        figures = detection_metrics([own.result(scoring, recipe.organ) for own in group], 0)
        cells += [f"{figures[key]:.3f}" for key in ("ap", "recall_at_1_fp", "mean_iou")]
    print("|", " | ".join([name, *cells]), "|", flush=True)


def table(trials, recipe):
    rules = OF_MAPS if recipe.architecture.network.gives == "maps" else OF_BOXES
    print("Without | Real: AP, recall at 1 false finding, IoU | Simulated: the same")
    row("Nothing", trials, recipe)
    for name, removal in (rules | OF_BOTH).items():
        with removal:
            row(name, trials, recipe)


if __name__ == "__main__":
    folds = held_out(*sys.argv[1:])
    table(list(raw_detections(folds)), folds.recipe)
