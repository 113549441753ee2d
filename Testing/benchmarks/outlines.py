"""How well a click sizes a liver lesion, in livers that no model saw. Usage: outlines DATA [RUNS]

The active models are tried on HCC_007 and on the livers that chest scans show. With RUNS, so are
the detector's and the outliner's folds on the patients that both held out. The reference is a
lesion's box, so the model-labelled and the SIMULATED masses count too. A click lies within the
inner third of the box.
"""

import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.held_out import fitted_models, held_out
from benchmarks.unseen import Trial
from LiverLungCADLib import load_models
from LiverLungCADLib.core.outline import Prompt
from LiverLungCADLib.evaluation.simulated import with_hard_lesions
from LiverLungCADLib.evaluation.studies import assemble_study
from LiverLungCADLib.imaging.study import Study
from LiverLungCADLib.inference.assess import Assessment

SMALLEST_MM, NEAR, SEEDS = 20, 0.25, range(10, 14)
data, runs = Path(sys.argv[1]), sys.argv[2:]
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


def click_on_painted(study, models, group):
    for seed in SEEDS:
        hard = with_hard_lesions(study, seed)
        click_on(hard, hard.labels.lesions[len(study.labels.lesions) :], models, group)


active = load_models("liver")
hcc, chests = Trial("liver", ["liver-detector"], SMALLEST_MM).livers(data)
for study in hcc:
    click_on(study, study.labels.lesions, active, "Active models, HCC_007")
for study in hcc + chests:
    click_on_painted(study, active, "Active models, SIMULATED")

for scans, folder in held_out(data, *runs, "liver-outliner").studies() if runs else ():
    models = fitted_models(*runs, int(folder.name), "liver-detector", "liver-outliner")
    study = assemble_study(scans, models)
    click_on(study, study.labels.lesions, models, "Folds")
    click_on_painted(study, models, "Folds, SIMULATED")

print(f"Lesions; within {NEAR:.0%} from a click, from a click without the detector, from a box:")
for group, rows in errors.items():
    print(group, len(rows), (np.abs(rows) <= NEAR).sum(axis=0), np.median(rows, axis=0).round(2))
