"""The suggested Couinaud segment of each LiTS lesion from 10 mm: python -m benchmarks.segments DATA

The model learned from other livers. It is given the organ segmenter's outline, as in `detect`.
"""

import sys
from pathlib import Path

import numpy as np

import LiverLungCADLib as cad
from LiverLungCADLib.core.volume import Volume
from LiverLungCADLib.datasets.layouts import read_data_set
from LiverLungCADLib.datasets.scans import LESION
from LiverLungCADLib.imaging.measure import segments_of
from LiverLungCADLib.imaging.resample import mask_on_grid
from LiverLungCADLib.imaging.study import Scan, Study
from LiverLungCADLib.inference.assess import Assessment
from LiverLungCADLib.inference.model_set import shipped_outline
from LiverLungCADLib.training.couinaud import read_couinaud_map

data, models, shares, is_largest = Path(sys.argv[1]), cad.load_models("liver"), [], []
for scan in read_data_set(data / "liver-lits").scans:
    truth, true = scan.read(), read_couinaud_map(data / "liver-segments" / f"{scan.name}.nii.gz")
    study = Study((Scan.of(truth.image, mask=shipped_outline(truth.image, "liver")),))
    suggested = Assessment(study, models).segments
    for part in (truth.mask.cropped(box) for box in truth.cuboids if box.axial_edge_mm >= 10):
        lesion = Volume(part.voxels == LESION, part.affine)
        counts = np.bincount(mask_on_grid(true, lesion)[lesion.voxels], minlength=9)[1:]
        own = counts[segments_of(lesion, suggested)[0] - 1]
        shares.append(own / max(counts.sum(), 1))
        is_largest.append(own == counts.max() > 0)
some, tenth = (np.greater(shares, least).sum() for least in (0, 0.1))
print(f"Of {len(shares)} lesions, the first suggestion holds part of {some},")
print(f"over a tenth of {tenth}, and the largest share of {sum(is_largest)}.")
