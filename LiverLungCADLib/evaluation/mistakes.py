"""Pictures of what a detector missed, and of what it wrongly found."""

import re
from collections.abc import Sequence
from pathlib import Path

from ..core.files import write_atomically
from ..core.finding import Finding, Proposal
from ..core.progress import Progress, silent
from ..datasets.scans import DataSet
from ..labels.overview import sheet_png
from .detectors import DetectorRun
from .metrics import ScanResult

MISTAKES_FOLDER = "mistakes"


def write_mistakes(
    runs: Sequence[DetectorRun], data: DataSet, out: Path, progress: Progress = silent
) -> None:
    """One picture for each scan that has any, at each run's threshold."""
    for number, scan in enumerate(data.scans, 1):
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
            write_atomically({path: picture})
        else:
            path.unlink(missing_ok=True)  # An earlier model's.
        progress("Drawing the mistakes", number / len(data.scans))


def _mistakes(result: ScanResult, threshold: float) -> list[tuple[Finding, str]]:
    """As a reader would leave them: a miss is drawn, and a false positive is rejected."""
    missed = [
        (
            Finding("", "drawn", correction=one.cuboid),
            f"missed   {one.size_mm:.0f} mm" + (f"   score {one.score:.2f}" if one.iou else ""),
        )
        for one in result.lesions
        if one.score < threshold
    ]
    return missed + [
        (
            Finding("", "rejected", Proposal(one.cuboid, one.score, "")),
            f"false positive   {one.size_mm:.0f} mm   score {one.score:.2f}",
        )
        for one in result.false_positives
        if one.score >= threshold
    ]
