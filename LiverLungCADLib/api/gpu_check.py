"""Trying out a GPU: the phantom against the processor's result, and a few steps of training."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from time import perf_counter

from ..core.cuboid import HIT_IOU
from ..core.finding import Finding
from ..core.volume import Volume
from ..imaging.readers.volume_files import write_volume
from ..inference.merge import LOWEST_KEPT_SCORE
from ..inference.model_set import ModelSet
from ..models.device import Device
from ..organs import organ_names
from ..registry.activation import SHIPPED_ONLY
from ..synthetic.phantom import make_phantom
from ..util.files import scratch_folder
from .detection import Result, detect

SCORE_TOLERANCE, HALF_SCORE_TOLERANCE = 0.01, 0.05
_FEW_STEPS = ("optimisation.epochs=1", "optimisation.patches_per_epoch=24", "sampling.phantoms=0")


@dataclass(frozen=True)
class Trial:
    """One organ of the phantom in torch, beside ONNX Runtime on the processor."""

    organ: str
    device: str
    seconds: float
    cpu_seconds: float
    score_change: float
    """The largest."""
    agrees: bool


def compare_with_cpu(device: Device) -> Iterator[Trial]:
    """In float32 and, where the device would use it, in float16. Times are of a second run."""
    phantom = make_phantom().volume
    for organ in organ_names():
        expected, cpu_seconds = _timed(phantom, organ, Device(full_precision=True))
        for full in dict.fromkeys([True, device.full_precision]):
            own = replace(device, runtime="torch", full_precision=full, remarks=[*device.remarks])
            found, seconds = _timed(phantom, organ, own)
            change = max(score_changes(*(r.labels.of(organ).findings for r in (expected, found))))
            agrees = change <= (SCORE_TOLERANCE if full else HALF_SCORE_TOLERANCE)
            agrees &= len(found.findings) == len(expected.findings)
            yield Trial(organ, found.device, seconds, cpu_seconds, change, agrees)


def _timed(scan: Volume, organ: str, device: Device) -> tuple[Result, float]:
    models = ModelSet.load(organ, device, [Path(SHIPPED_ONLY)])
    detect(scan, organ, models=models)
    began = perf_counter()
    return detect(scan, organ, models=models), perf_counter() - began


def score_changes(first: Sequence[Finding], second: Sequence[Finding]) -> Iterator[float]:
    """For each finding of either run. One that the other run lacks scored too low to be kept."""
    for findings, others in ((first, second), (second, first)):
        for finding in findings:
            twin = max(others, key=lambda other: other.cuboid.iou(finding.cuboid), default=None)
            score = twin.score if twin and twin.cuboid.iou(finding.cuboid) >= HIT_IOU else None
            yield abs((finding.score or 0) - (score or LOWEST_KEPT_SCORE))


def train_a_few_steps(device: str) -> float:
    """Fine-tune the liver's detector on a phantom, and discard it. Returns the seconds taken."""
    from .learning import train

    phantom, files = make_phantom(), {"image": "ct.nii", "label": "mask.nii"}
    with scratch_folder() as folder:
        (data := folder / "data").mkdir()
        for volume, name in zip((phantom.volume, phantom.mask), files.values(), strict=True):
            write_volume(volume, data / name)
        (data / "dataset.json").write_text(json.dumps({"name": "Phantom", "training": [files]}))
        model, began = "liver-detector", perf_counter()
        train(model, data, folder / "model", start_from=model, settings=_FEW_STEPS, device=device)
        return perf_counter() - began
