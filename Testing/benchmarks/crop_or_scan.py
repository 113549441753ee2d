"""A nodule's malignancy in its crop, and in its whole scan with the same box and the readers' box.

Usage: crop_or_scan SCANS CROPS
"""

import sys
from pathlib import Path

from LiverLungCADLib.datasets.layouts import read_data_set
from LiverLungCADLib.datasets.nodule_crops import read_nodule_crops
from LiverLungCADLib.imaging.study import Scan
from LiverLungCADLib.inference.classify import prediction_of
from LiverLungCADLib.models.device import choose_device
from LiverLungCADLib.models.ready import ready_classifier
from LiverLungCADLib.registry.store import SHIPPED

model = ready_classifier(SHIPPED / "lung-malignancy", choose_device())
scans = {scan.patient: scan for scan in read_data_set(Path(sys.argv[1]), "lung").scans}
for crop in (crop for crop in read_nodule_crops(Path(sys.argv[2])) if crop.patient in scans):
    truth = scans[crop.patient].read()
    theirs = max([*truth.cuboids, *truth.doubtful], key=crop.cuboid.iou)
    answers = (
        prediction_of(model, [Scan.of(volume)], box, crop.diameter_mm).probabilities["malignant"]
        for volume, box in (
            (crop.image, crop.cuboid),
            (truth.image, crop.cuboid),
            (truth.image, theirs),
        )
    )
    print(f"{crop.patient}, {crop.diameter_mm:.0f} mm:", *(f"{one:.2f}" for one in answers))
