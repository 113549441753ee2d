"""How far the default device moves scores from the CPU's in float32. Usage: precision DATA ORGAN"""

import sys
from pathlib import Path

import numpy as np

from LiverLungCADLib.core.cuboid import HIT_IOU
from LiverLungCADLib.datasets.layouts import read_data_set
from LiverLungCADLib.evaluation.studies import search
from LiverLungCADLib.inference.model_set import ModelSet
from LiverLungCADLib.models.device import choose_device

data, organ = Path(sys.argv[1]), sys.argv[2]
devices = (choose_device("cpu", full_precision=True), choose_device())
both = [ModelSet.load(organ, device, [Path("shipped")]) for device in devices]
changes = []
for scan in read_data_set(data, organ).scans:
    truth = scan.read()
    exact, quick = (search([(scan, truth)], models).proposals for models in both)
    for proposals, others in ((exact, quick), (quick, exact)):
        for one in proposals:
            twin = max(others, key=lambda other: other.cuboid.iou(one.cuboid), default=None)
            # A proposal that the other run lacks has changed by its whole score.
            score = twin.score if twin and twin.cuboid.iou(one.cuboid) >= HIT_IOU else 0.0
            changes.append(abs(one.score - score))
            if changes[-1] > 0.05:
                print(f"{scan.name}: {one.score:.2f} against {score:.2f} at {one.cuboid.centre}")
print(f"{both[1].device} against float32, {len(changes) // 2} proposals:", end=" ")
print(f"median change {np.median(changes):.4f}, largest {max(changes):.3f}")
