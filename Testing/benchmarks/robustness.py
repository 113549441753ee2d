"""What other scanners and patients cost in AP, simulated on the scans that each fold kept out.

Usage: robustness DATA MODELS [CHANGE...], where MODELS holds the folds of the liver's models.
"""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy import ndimage

from LiverLungCADLib.core.volume import Volume
from LiverLungCADLib.datasets.layouts import read_data_set
from LiverLungCADLib.evaluation.bench import Bench, cards_under
from LiverLungCADLib.evaluation.detectors import evaluate_detectors
from LiverLungCADLib.evaluation.metrics import curve
from LiverLungCADLib.imaging.phantom import make_phantom
from LiverLungCADLib.imaging.resample import with_spacing
from LiverLungCADLib.models.device import choose_device


def in_tissue(image, change):
    """These scans are clipped. What lies at the floor is fat or air, and stays out of sight."""
    return replace(image, voxels=image.voxels + change * (image.voxels > image.voxels.min()))


def noisy(truth):
    noise = np.random.default_rng(0).standard_normal(truth.image.voxels.shape, np.float32)
    return in_tissue(truth.image, 20 * noise)


def sharper(truth):
    values = truth.image.voxels.astype(np.float32)
    return in_tissue(truth.image, values - ndimage.gaussian_filter(values, 1.0, axes=(1, 2)))


def sliced(thickness, truth):
    spacing = (*truth.image.spacing[:2], thickness)
    return with_spacing(truth.image, spacing, (-1024, 3071))


def shifted(hounsfield, truth):
    return in_tissue(truth.image, hounsfield * (truth.mask.voxels > 0))


def whole_body(truth):
    """In a field of 500 mm, between a phantom's chest above and its lower abdomen below."""
    image = truth.image
    body = with_spacing(make_phantom(spacing=(2.5, 2.5, 5)).volume, image.spacing, (-1024, 3071))
    edge = max(round(500 / image.spacing[0]), *image.size[:2])
    chest, belly = (round(mm / image.spacing[2]) for mm in (140, 45))
    parts = [*[body.voxels[:belly]] * 12, image.voxels, body.voxels[-chest:]]

    def pads(part):
        return [(0, 0), *(((edge - n) // 2, (edge - n + 1) // 2) for n in part.shape[1:])]

    voxels = np.concatenate(
        [np.pad(p.astype(np.int16), pads(p), constant_values=-1000) for p in parts]
    )
    _, (top, _), (left, _) = pads(image.voxels)
    return Volume(voxels, image.affine).moved(-image.spacing * (left, top, 12 * belly))


CHANGES = {
    "none": lambda truth: truth.image,
    "noise": noisy,
    "sharper": sharper,
    **{f"{mm}mm": partial(sliced, mm) for mm in (1, 5, 8)},
    "darker": partial(shifted, -40),
    "brighter": partial(shifted, 40),
    "whole-body": whole_body,
}


def changed(scan, change):
    truth = scan.read()
    return replace(truth, phases=((None, change(truth)),), organ_is_labelled=False)


data, bench = (
    read_data_set(Path(sys.argv[1])),
    Bench(cards_under([Path(sys.argv[2])]), choose_device()),
)
for name in sys.argv[3:] or CHANGES:
    scans = tuple(replace(one, read=partial(changed, one, CHANGES[name])) for one in data.scans)
    (run,) = evaluate_detectors(bench, replace(data, scans=scans), together=True)
    print(f"{name}: AP {curve(run.results).average_precision:.3f}", flush=True)
