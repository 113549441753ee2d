"""SIMULATED: held-out nodules pasted into held-out chests. Usage: pasted_nodules DATA RUNS

Both of the lung's detectors search together, with the scores and thresholds that training fitted.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.held_out import fitted_models, held_out
from LiverLungCADLib.evaluation.metrics import curve, detection_metrics
from LiverLungCADLib.evaluation.simulated import with_pasted_nodules
from LiverLungCADLib.evaluation.studies import assemble_study
from LiverLungCADLib.inference.search import proposals_of, search_phases
from LiverLungCADLib.organs import organ_named
from LiverLungCADLib.synthetic.paste import as_donor

SEEDS = (10, 11, 12)
"""Not those of the copies on which the score was fitted."""
data, runs = map(Path, sys.argv[1:])
folds = held_out(data, runs, "lung-nodule-detector")
real, pasted, donor_of = [], [], {}


def result(study, models):
    return study.labels.matched(proposals_of(search_phases(study.scans, models)), "lung")


for scans, folder in folds.studies():
    models = fitted_models(runs, int(folder.name), "lung-nodule-detector", "lung-mass-detector")
    study = assemble_study(scans, models)
    donors = [as_donor(crop) for crop in folds.unseen_crops(folder)]
    real.append(result(study, models))
    for seed in SEEDS:
        copy = with_pasted_nodules(study, seed, donors, donor_of.__setitem__)
        pasted.append(result(copy, models))

threshold = models.detectors_for(None)[0].card.threshold
print("Real lesions:", sum(len(own.lesions) for own in real), detection_metrics(real, threshold))
groups = {
    "All": lambda lesion: True,
    "Solid or part-solid": lambda lesion: not donor_of[lesion.cuboid].is_ground_glass,
    "Below -450 HU": lambda lesion: donor_of[lesion.cuboid].is_ground_glass,
} | {
    f"{low} to {high} mm": lambda lesion, low=low, high=high: low <= lesion.size_mm < high
    for low, high in organ_named("lung").size_groups_mm
}
print("Simulated. Lesions; recall at the threshold, and at 0.5, 1, 2 and 4 false findings a scan:")
for name, belongs in groups.items():
    group = [replace(own, lesions=tuple(filter(belongs, own.lesions))) for own in pasted]
    scores = [lesion.score for own in group for lesion in own.lesions]
    recalls = [np.mean(np.greater_equal(scores, threshold))]
    recalls += [curve(group).recall_at(rate) for rate in (0.5, 1, 2, 4)]
    print(f"| {name} | {len(scores)} |", " | ".join(f"{recall:.2f}" for recall in recalls), "|")
