"""SIMULATED: recall by size for held-out patients' nodules, pasted into held-out scans.

Usage: pasted_nodules SCANS CROPS MODELS, where MODELS holds the folds of the lung's detectors.
"""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from LiverLungCADLib.core.volume import Volume
from LiverLungCADLib.datasets.layouts import read_data_set
from LiverLungCADLib.datasets.nodule_crops import read_nodule_crops
from LiverLungCADLib.datasets.scans import LESION, KnownLesion, lesion_cuboids
from LiverLungCADLib.evaluation.detectors import evaluate_detectors
from LiverLungCADLib.evaluation.evaluator import Evaluator, cards_under
from LiverLungCADLib.evaluation.metrics import curve, of_size
from LiverLungCADLib.models.device import choose_device
from LiverLungCADLib.organs import organ_named
from LiverLungCADLib.synthetic.paste import as_donor, find_place, paste
from LiverLungCADLib.synthetic.patch import Patch

NODULES, COPIES = 28, 4
scans, crops, models = map(Path, sys.argv[1:])
data, nodules = read_data_set(scans, "lung"), read_nodule_crops(crops)


def with_nodules(scan, seed):
    """Nodules at their own size, and one enlarged to a mass. The scan's own count for nothing."""
    truth, rng = scan.read(), np.random.default_rng([seed, *scan.name.encode()])
    own, image = truth.mask.voxels == LESION, truth.image
    layers = (image.voxels, truth.mask.voxels > 0, own)
    patch = Patch(*(one.astype(np.float32) for one in layers), image.spacing[::-1], -1024)
    donors = [as_donor(crop) for crop in nodules if crop.fold == scan.fold]
    large = [donor for donor in donors if donor.diameter > 14]
    mass = large[rng.integers(len(large))]
    chosen = [(donors[n], 1) for n in rng.choice(len(donors), NODULES, replace=False)]
    for donor, zoom in [(mass, rng.uniform(35, 90) / mass.diameter), *chosen]:
        for _ in range(30):
            centre = find_place(patch, donor.diameter * zoom, rng)
            if centre is not None and paste(patch, donor, centre, zoom, rng):
                break
    added = Volume(((patch.lesion > 0) & ~own) * LESION, image.affine)
    return replace(
        truth,
        phases=((None, Volume(patch.image, image.affine)),),
        lesions=tuple(KnownLesion(one) for one in lesion_cuboids(added) if one.axial_edge_mm > 3),
        doubtful=(*truth.cuboids, *truth.doubtful),
    )


evaluator = Evaluator(cards_under([models]), choose_device())
folds = {card.training.fold for card in evaluator.cards.values()}
pasted = [
    replace(scan, read=partial(with_nodules, scan, seed))
    for scan in data.scans
    if scan.fold in folds
    for seed in range(COPIES)
]
(run,) = evaluate_detectors(evaluator, replace(data, scans=tuple(pasted)), together=True)
print("Simulated. Recall at 0.5, 1, 2, 4 and 8 false positives a scan:")
for sizes in ((0, np.inf), *organ_named("lung").size_groups_mm):
    pairs = zip(of_size(run.results, *sizes), run.results, strict=True)
    group = [replace(one, false_positives=whole.false_positives) for one, whole in pairs]
    recalls = " ".join(f"{curve(group).recall_at(rate):.2f}" for rate in (0.5, 1, 2, 4, 8))
    print(
        f"{sizes[0]} to {sizes[1]} mm, {sum(len(one.lesions) for one in group)} lesions: {recalls}"
    )
