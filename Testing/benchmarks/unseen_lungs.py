"""Lung detectors on lungs that none has seen. Usage: unseen_lungs DATA DETECTOR...

These are the bases of the lungs in the scans of liver-more. Nobody marked nodules in those, so a
finding there counts as false, though some may be real. Copies with pasted nodules give the recall
of SIMULATED lesions. The shipped detectors learned from those nodules, which flatters them.
"""

import sys
from pathlib import Path

from benchmarks.unseen import Trial
from LiverLungCADLib.datasets.nodule_crops import read_nodule_crops
from LiverLungCADLib.evaluation.simulated import with_pasted_nodules
from LiverLungCADLib.synthetic.paste import as_donor

SEEDS = range(2)
data, trial = Path(sys.argv[1]), Trial("lung", sys.argv[2:], smallest_mm=0)

found = {path.name: trial.scans_in(path) for path in sorted(data.glob("liver-more/*.nii.gz"))}
bases = [trial.study_of(name, scans) for name, scans in found.items() if scans]
trial.show("Lung bases", bases)
donors = [as_donor(crop) for crop in read_nodule_crops(data / "lung-nodules")]
for kind, is_ground_glass in (("solid", False), ("ground glass", True)):
    alike = [donor for donor in donors if donor.is_ground_glass == is_ground_glass]
    copies = (with_pasted_nodules(study, seed, alike) for study in bases for seed in SEEDS)
    trial.show(f"SIMULATED {kind}", copies)
