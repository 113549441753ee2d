"""Pictures of what a detector missed, and of what it wrongly found."""

import re
from collections.abc import Sequence
from pathlib import Path

from ..core.files import write_atomically
from ..core.finding import Finding, Proposal
from ..core.progress import Progress, silent, tracked
from ..datasets.scans import DataSet
from ..labels.overview import sheet_png
from .detectors import DetectorRun
from .metrics import ScanResult

MISTAKES_FOLDER = "mistakes"


def write_mistakes(
    runs: Sequence[DetectorRun], data: DataSet, out: Path, progress: Progress = silent
) -> None:
    """One picture for each scan that has any, at each run's threshold."""
    for number, scan in enumerate(tracked(data.scans, "Drawing the mistakes", progress), 1):
        rows = [
            (finding, f"{caption}   {run.name}, seed {run.seed}")
            for run in runs
            for result in run.results
            if result.name == scan.name
            for finding, caption in _mistakes(result, run.threshold)
        ]
        name = re.sub(r"[^\w-]+", "-", scan.name)[:60]
        path = out / MISTAKES_FOLDER / f"{number}-{name}.png"
        if rows:
            picture = sheet_png(scan.read().image, runs[0].organ, [scan.name], rows)
            write_atomically({path: picture}, beside_if_open=True)
        else:
            path.unlink(missing_ok=True)  # An earlier model's.


def _mistakes(result: ScanResult, threshold: float) -> list[tuple[Finding, str]]:
    """As a reader would leave them: a miss is drawn, and a false positive is rejected."""
    missed = [
        (
            Finding("", "drawn", correction=lesion.cuboid),
            f"missed   {lesion.size_mm:.0f} mm"
            + (f"   score {lesion.score:.2f}" if lesion.iou else ""),
        )
        for lesion in result.lesions
        if lesion.score < threshold
    ]
    return missed + [
        (
            Finding("", "rejected", Proposal(positive.cuboid, positive.score, "")),
            f"false positive   {positive.size_mm:.0f} mm   score {positive.score:.2f}",
        )
        for positive in result.false_positives
        if positive.score >= threshold
    ]
