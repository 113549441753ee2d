"""How far reduced precision moves scores, on the scans of a Decathlon-layout folder."""

import sys
from pathlib import Path

import numpy as np

from LiverLungCADLib.datasets.layouts import read_data_set
from LiverLungCADLib.imaging.read import read_ct
from LiverLungCADLib.imaging.resample import along_patient_axes
from LiverLungCADLib.inference.model_set import ModelSet
from LiverLungCADLib.inference.organ import find_organ
from LiverLungCADLib.inference.pipeline import propose
from LiverLungCADLib.models.device import choose_device

both = [ModelSet.load("liver", choose_device(full_precision=full)) for full in (True, False)]
changes = []
for scan in read_data_set(Path(sys.argv[1])).scans:
    volume = along_patient_axes(read_ct(scan.image_path))
    exact, quick = (
        propose(volume, find_organ(volume, models.finder, models.device), None, models)
        for models in both
    )
    for proposals, others in ((exact, quick), (quick, exact)):
        for one in proposals:
            twin = max(others, key=lambda other: other.cuboid.iou(one.cuboid), default=None)
            # A proposal that the other run lacks has changed by its whole score.
            score = twin.score if twin and twin.cuboid.iou(one.cuboid) else 0.0
            changes.append(abs(one.score - score))
            if changes[-1] > 0.05:
                print(f"{scan.name}: {one.score:.2f} against {score:.2f} at {one.cuboid.centre}")
print(f"{both[1].device} against float32, {len(changes) // 2} proposals:", end=" ")
print(f"median change {np.median(changes):.4f}, largest {max(changes):.3f}")
