"""What changes to the scans cost the liver's fold models in AP. Usage: robustness DATA MODELS"""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks import other_scanners as other
from LiverLungCADLib.datasets.layouts import read_data_set
from LiverLungCADLib.evaluation.detectors import evaluate_detectors
from LiverLungCADLib.evaluation.evaluator import Evaluator, cards_under
from LiverLungCADLib.evaluation.metrics import curve
from LiverLungCADLib.models.device import choose_device

data, evaluator = (
    read_data_set(Path(sys.argv[1])),
    Evaluator(cards_under([Path(sys.argv[2])]), choose_device()),
)
truths = {scan.name: scan.read() for scan in data.scans}


def longest_of(fold):
    """It is kept out with the others of its fold, so the models have seen none of its body."""
    own = (truths[scan.name] for scan in data.scans if scan.fold == fold)
    return max(own, key=lambda truth: truth.image.bounds.size[2])


CHANGES = {
    "none": lambda truth, _: truth.image,
    "20 HU more noise": lambda truth, _: other.with_noise(truth.image, 20),
    "a sharper kernel": lambda truth, _: other.sharpened(truth.image),
    "1 mm slices": lambda truth, _: other.in_slices(truth.image, 1),
    "5 mm slices": lambda truth, _: other.in_slices(truth.image, 5),
    "8 mm slices": lambda truth, _: other.in_slices(truth.image, 8),
    "liver 40 HU darker": lambda truth, _: other.with_liver_shifted(truth.image, truth.mask, -40),
    "liver 40 HU brighter": lambda truth, _: other.with_liver_shifted(truth.image, truth.mask, 40),
    "whole body": lambda truth, fold: other.in_whole_body(truth.image, longest_of(fold)),
}


def changed(scan, change):
    """It keeps its identity, so that the models trained on it stay away."""
    truth = truths[scan.name]
    return replace(truth, phases=((None, change(truth, scan.fold)),))


for name in sys.argv[3:] or CHANGES:
    scans = tuple(replace(scan, read=partial(changed, scan, CHANGES[name])) for scan in data.scans)
    (run,) = evaluate_detectors(evaluator, replace(data, scans=scans), together=True)
    points, dice = curve(run.results), sorted(run.organ_dice)
    print(
        f"{name}: AP {points.average_precision:.3f}, liver Dice "
        f"{sum(dice) / len(dice):.3f} (lowest {dice[0]:.2f})",
        flush=True,
    )
