"""Liver detectors on livers that none has seen. Usage: unseen_livers DATA DETECTOR...

These are each phase of HCC_007, and the part of the liver that the chest scans show. Nobody marked
lesions in those, so a finding there counts as false, though a few may be cysts. Copies with more
noise and painted masses give the recall of SIMULATED lesions.
"""

import sys
from dataclasses import replace
from pathlib import Path

from benchmarks.unseen import Trial
from LiverLungCADLib.evaluation.simulated import with_hard_lesions

SEEDS = range(3)
data, trial = Path(sys.argv[1]), Trial("liver", sys.argv[2:], smallest_mm=10)


def painted_into(study):
    known = [*study.labels.lesions, *study.labels.doubtful]
    for seed in SEEDS:
        hard = with_hard_lesions(study, seed)
        painted = hard.labels.lesions[len(study.labels.lesions) :]
        yield replace(hard, labels=replace(hard.labels, lesions=painted, doubtful=known))


hcc, chests = trial.livers(data)
for study in hcc:
    trial.show(study.labels.name, [study])
trial.show("Chests", chests)
trial.show("SIMULATED in HCC_007", (copy for study in hcc for copy in painted_into(study)))
trial.show("SIMULATED in chests", (copy for study in chests for copy in painted_into(study)))
