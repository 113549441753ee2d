"""The metrics, tables and plots of an evaluation of detectors, and pictures of their mistakes."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ..core.finding import Finding, Proposal
from ..core.lesion_types import OrganName
from ..datasets.scans import DataSet
from ..organs import organ_named
from ..reporting.pictures import sheet_png
from ..reporting.table import COORDINATES
from ..util.files import write_atomically
from ..util.progress import Progress, silent, tracked
from ..util.tables import to_csv
from .detectors import DetectorRun
from .metrics import (
    FROC_RATES,
    FalsePositive,
    Lesion,
    ScanResult,
    bootstrap,
    curve,
    detection_metrics,
    of_size,
)
from .reporting import as_png, plain, write_metrics

MISTAKES_FOLDER = "mistakes"


def write_report(runs: Sequence[DetectorRun], folder: Path) -> dict[str, Any]:
    """Write `metrics.json`, `detections.csv` and `curves.png`, and return the metrics."""
    files = {"detections.csv": _detections(runs), "curves.png": _plots(runs)}
    return write_metrics([_summary(run) for run in runs], folder / "metrics.json", files)


def _summary(run: DetectorRun) -> dict[str, Any]:
    return {
        "name": run.name,
        "seed": run.seed,
        "threshold": run.threshold,
        "scans": len(run.results),
        "patients": len({scan.patient for scan in run.results}),
        "patients_left_out": len(run.trained_on),
        "scans_seen_by_finder": run.seen_by_segmenter,
        "organ_dice": plain(np.mean(run.organ_dice)) if run.organ_dice else None,
        **metrics_by_size(run.results, run.threshold, run.organ),
    }


def metrics_by_size(
    results: Sequence[ScanResult], threshold: float, organ: OrganName
) -> dict[str, Any]:
    """The metrics with their intervals, and the same for each of the organ's groups of size."""
    groups = _by_size(results, organ).items()
    return {
        **_with_intervals(results, threshold),
        "by_size": {name: _with_intervals(group, threshold) for name, group in groups},
    }


def _with_intervals(results: Sequence[ScanResult], threshold: float) -> dict[str, Any]:
    intervals = bootstrap(results, partial(detection_metrics, threshold=threshold))
    return {
        "lesions": sum(len(scan.lesions) for scan in results),
        "figures": plain(detection_metrics(results, threshold)),
        "intervals_95": plain(intervals),
    }


def _by_size(results: Sequence[ScanResult], organ: OrganName) -> dict[str, list[ScanResult]]:
    """The first group also takes the false positives that are smaller."""
    groups = organ_named(organ).size_groups_mm
    return {
        size_name(low, high): of_size(results, low if number else 0, high)
        for number, (low, high) in enumerate(groups)
    }


def size_name(low: float, high: float) -> str:
    """A group of lesion sizes, in words."""
    return f"{low:g} to {high:g} mm" if np.isfinite(high) else f"{low:g} mm or more"


def _detections(runs: Sequence[DetectorRun]) -> bytes:
    header = ("model", "seed", "case", "outcome", "size_mm", "score", "iou", *COORDINATES)
    rows = [
        (run.name, run.seed, scan.name, *_cells(outcome), *outcome.cuboid.low, *outcome.cuboid.high)
        for run in runs
        for scan in run.results
        for group in (scan.lesions, scan.false_positives)
        for outcome in group
    ]
    return to_csv(header, rows)


def _cells(outcome: Lesion | FalsePositive) -> tuple[object, ...]:
    if isinstance(outcome, FalsePositive):
        return "false", outcome.size_mm, outcome.score, None
    verdict = "hit" if outcome.iou else "missed"
    return verdict, outcome.size_mm, plain(outcome.score), plain(outcome.iou)


def _plots(runs: Sequence[DetectorRun]) -> bytes:
    figure = Figure(figsize=(14, 4.2), layout="constrained")
    froc, precision, by_size = figure.subplots(1, 3)
    for axes, title in ((froc, "FROC"), (by_size, f"FROC by lesion size: {runs[0].name}")):
        axes.set_xscale("log")
        axes.set_xticks(FROC_RATES, [f"{rate:g}" for rate in FROC_RATES])
        axes.minorticks_off()
        axes.set(title=title, xlabel="False positives a scan", ylabel="Recall", ylim=(0, 1.02))
    precision.set(title="Precision and recall", xlabel="Recall", ylabel="Precision")
    precision.set(xlim=(0, 1), ylim=(0, 1.02))
    rates = np.geomspace(FROC_RATES[0], FROC_RATES[-1], 200)
    for run in runs:
        points, label = curve(run.results), f"{run.name}, seed {run.seed}"
        froc.plot(rates, [points.recall_at(rate) for rate in rates], label=label)
        precision.step(points.recall, points.precision, label=f"AP {points.average_precision:.2f}")
    for name, results in _by_size(runs[0].results, runs[0].organ).items():
        # Against all false positives, so that the groups share their thresholds.
        groups = zip(results, runs[0].results, strict=True)
        points = curve([replace(a, false_positives=b.false_positives) for a, b in groups])
        by_size.plot(rates, [points.recall_at(rate) for rate in rates], label=name)
    for axes in (froc, precision, by_size):
        axes.grid(alpha=0.3)
        axes.legend(loc="lower right" if axes is not precision else "lower left")
    return as_png(figure)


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
