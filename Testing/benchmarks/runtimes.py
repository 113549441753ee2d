"""Whether ONNX Runtime and torch give the same findings. Usage: runtimes DATA [EVERY]

DATA is ../shared/data. EVERY takes each so-many-th scan. Both run in float32, torch on the GPU if
there is one. All 60 or so scans take about ten minutes on two cores.
"""

import sys
from dataclasses import replace
from pathlib import Path

import LiverLungCADLib as cad
from LiverLungCADLib.api.gpu_check import SCORE_TOLERANCE, score_changes
from LiverLungCADLib.inference.model_set import ModelSet
from LiverLungCADLib.models.device import Device, choose_device

SCANS = {
    "liver": ("liver-three-phase", "liver-more/*.nii.gz", "liver-lits/imagesTr/*.nii.gz"),
    "lung": ("lung-more/*.nii.gz", "lung-scans/*.nii.gz"),
}
data, every = Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 1
devices = (
    Device(full_precision=True),
    replace(choose_device(full_precision=True), runtime="torch"),
)
failed = False
for organ, patterns in SCANS.items():
    both = [ModelSet.load(organ, device, [Path("shipped")]) for device in devices]
    scans = [path for pattern in patterns for path in sorted(data.glob(pattern))][::every]
    changes, millimetres, reported = [], [0.0], 0
    for scan in scans:
        results = [cad.detect(scan, organ, models=models) for models in both]
        own = list(score_changes(*(result.labels.of(organ).findings for result in results)))
        boxes = [{f.cuboid: f.long_axis_mm for f in result.findings} for result in results]
        if boxes[0].keys() != boxes[1].keys() or max(own, default=0) > SCORE_TOLERANCE:
            print(f"{scan.name} differs: {results[0].findings} against {results[1].findings}")
            failed = True
        millimetres += [abs(boxes[0][box] - boxes[1][box]) for box in boxes[0].keys() & boxes[1]]
        changes, reported = changes + own, reported + len(boxes[0])
    print(
        f"{organ}: {len(scans)} scans, {len(changes) // 2} proposals, {reported} reported; scores "
        f"differ by up to {max(changes):.4f}, and long axes by {max(millimetres):.1f} mm"
    )
sys.exit(failed)
