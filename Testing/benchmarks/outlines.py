"""How well a click sizes a liver lesion, on held-out patients. Usage: outlines DATA RUNS

A fold's detector works with the active outliner, as in the panel, on the scans that neither learned
from. The reference is a lesion's box, so the model-labelled and the SIMULATED masses count too. A
click lies within the inner third of the box.
"""

import sys
from collections import defaultdict
from dataclasses import replace

import numpy as np

from benchmarks.held_out import fitted_models, held_out
from LiverLungCADLib import load_models
from LiverLungCADLib.core.outline import Prompt
from LiverLungCADLib.evaluation.simulated import with_hard_lesions
from LiverLungCADLib.evaluation.studies import assemble_study
from LiverLungCADLib.imaging.study import Study
from LiverLungCADLib.inference.assess import Assessment

SMALLEST_MM, NEAR, SEEDS = 20, 0.25, range(10, 16)
data, runs = sys.argv[1:]
rng, errors = np.random.default_rng(0), defaultdict(list)


def click_on(study, lesions, models, group):
    scans = Study(tuple(study.scans))
    with_detector, alone = (
        Assessment(scans, models),
        Assessment(scans, replace(models, detectors=())),
    )
    for box in (box for box in lesions if box.axial_edge_mm >= SMALLEST_MM):
        click = Prompt((tuple(box.centre + rng.uniform(-1, 1, 3) * box.size / 6),))
        asked = ((click, with_detector), (click, alone), (Prompt(box=box.grown(3)), alone))
        outlines = (assess.outline(prompt) for prompt, assess in asked)
        edges = [own.unpack().bounds.axial_edge_mm if own else 0 for own in outlines]
        errors[group].append(np.divide(edges, box.axial_edge_mm) - 1)


outliner = load_models("liver").outliner
for scans, folder in held_out(data, runs, "liver-detector").studies():
    if any(truth.identity.voxels_sha256 in outliner.card.training.scans for _, truth in scans):
        continue
    models = replace(fitted_models(runs, int(folder.name), "liver-detector"), outliner=outliner)
    study = assemble_study(scans, models)
    own = study.labels.lesions
    click_on(study, own, models, "LiTS" if study.truth.organ_is_labelled else "Other hospitals")
    for seed in SEEDS:
        hard = with_hard_lesions(study, seed)
        click_on(hard, hard.labels.lesions[len(own) :], models, "Simulated masses")

print(f"Lesions; within {NEAR:.0%} from a click, from a click without the detector, from a box:")
for group, rows in errors.items():
    print(group, len(rows), (np.abs(rows) <= NEAR).sum(axis=0), np.median(rows, axis=0).round(2))
