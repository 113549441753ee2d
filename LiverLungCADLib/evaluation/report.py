"""The metrics, tables and plots of an evaluation of detectors, and pictures of their mistakes."""

import base64
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .. import __version__
from ..core.cuboid import HIT_IOU
from ..core.finding import Finding, Proposal
from ..core.lesion_types import OrganName
from ..datasets.scans import DataSet
from ..organs import organ_named
from ..registry.comparison import FEWEST_PATIENTS
from ..reporting.pictures import sheet_png
from ..reporting.table import COORDINATES
from ..reporting.wording import counted
from ..util.files import write_atomically
from ..util.grouping import grouped
from ..util.progress import Progress, silent, tracked
from ..util.tables import to_csv
from .detectors import DetectorRun, OutlineScore
from .metrics import (
    FROC_RATES,
    FalsePositive,
    Lesion,
    ScanResult,
    bootstrap,
    choose_threshold,
    curve,
    detection_metrics,
    lesions_of_size,
    metrics_of_size,
    of_size,
    size_name,
)
from .reporting import as_png, plain, write_metrics

MISTAKES_FOLDER, PAGE_FILE = "mistakes", "report.html"
FALSE_FINDINGS = (0.25, 0.5, 1.0, 2.0, 4.0)
"""In a scan: the rows of the table of thresholds."""
_ADVISED = 1.0
"""A second reader's miss costs more than its false finding."""
_FEWEST_LESIONS = 20
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)


def write_report(
    runs: Sequence[DetectorRun], folder: Path, data: DataSet | None = None, can_adopt: bool = False
) -> dict[str, Any]:
    """Write `report.html`, `metrics.json`, `detections.csv` and `curves.png`.

    Returns the metrics. The page names the `data` and gives its notes. With `can_adopt` the run is
    of the active models, and the page shows the command that adopts its advised threshold.
    """
    summaries = [_summary(run) for run in runs]
    plots = _plots(runs, summaries)
    page = _TEMPLATES.get_template(PAGE_FILE).render(
        runs=list(zip(runs, summaries, strict=True)),
        plots=plots,
        base64=lambda content: base64.b64encode(content).decode(),
        data=data,
        can_adopt=can_adopt,
        smallest_mm=organ_named(runs[0].organ).smallest_counted_mm,
        hit_iou=HIT_IOU,
        fewest_patients=FEWEST_PATIENTS,
        fewest_lesions=_FEWEST_LESIONS,
        version=__version__,
    )
    files = {"detections.csv": _detections(runs), "curves.png": plots}
    files[PAGE_FILE] = page.encode(errors="replace")
    return write_metrics(summaries, folder / "metrics.json", files)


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
        "thresholds": [_at_threshold(run.results, own) for own in _thresholds(run)],
        "advised_threshold": _advised_threshold(run.results),
        "by_patient": {
            patient: _counts(own, run.threshold)
            for patient, own in grouped(run.results, lambda scan: scan.patient).items()
        },
        "outlines": _outline_figures(run.outlines),
    }


def _counts(results: Sequence[ScanResult], threshold: float) -> dict[str, int]:
    scores = [lesion.score for scan in results for lesion in scan.lesions]
    wrong = (own.score for scan in results for own in scan.false_positives)
    return {
        "scans": len(results),
        "lesions": len(scores),
        "found": len([score for score in scores if score >= threshold]),
        "false_findings": len([score for score in wrong if score >= threshold]),
    }


def _thresholds(run: DetectorRun) -> list[float]:
    if not _has_scores(run.results):
        return [run.threshold]
    chosen = (choose_threshold(run.results, rate) for rate in FALSE_FINDINGS)
    return sorted({run.threshold, *chosen}, reverse=True)


def _has_scores(results: Sequence[ScanResult]) -> bool:
    """Findings from a mask, or a reader's, all have the same one."""
    return len(curve(results).thresholds) > 1


def _at_threshold(results: Sequence[ScanResult], threshold: float) -> dict[str, Any]:
    figures = detection_metrics(results, threshold)
    shown = {name: figures[name] for name in ("recall", "precision", "false_positives_per_scan")}
    return {"threshold": threshold, **_counts(results, threshold), **plain(shown)}


def _advised_threshold(results: Sequence[ScanResult]) -> float | None:
    """None where the data is too small to choose one."""
    patients = {scan.patient for scan in results if scan.lesions}
    lesions = sum(len(scan.lesions) for scan in results)
    is_enough = len(patients) >= FEWEST_PATIENTS and lesions >= _FEWEST_LESIONS
    return choose_threshold(results, _ADVISED) if is_enough and _has_scores(results) else None


def _outline_figures(scores: Sequence[OutlineScore]) -> dict[str, Any] | None:
    if not scores:
        return None
    overlaps, errors = np.transpose(scores)
    figures = {
        "median_dice": np.median(overlaps),
        "median_long_axis_error": np.median(np.abs(errors)),
        "median_long_axis_bias": np.median(errors),
    }
    return {"lesions": len(scores), **plain(figures)}


def metrics_by_size(
    results: Sequence[ScanResult], threshold: float, organ: OrganName
) -> dict[str, Any]:
    """The metrics with their intervals, and the same for each of the organ's groups of size."""
    return {
        **_with_intervals(results, partial(detection_metrics, threshold=threshold)),
        "by_size": {
            name: _with_intervals(results, partial(metrics_of_size, sizes, threshold=threshold))
            | {"lesions": sum(len(scan.lesions) for scan in of_size(results, *sizes))}
            for name, sizes in _size_groups(organ).items()
        },
    }


def _with_intervals(
    results: Sequence[ScanResult], measure: Callable[[Sequence[ScanResult]], dict[str, float]]
) -> dict[str, Any]:
    return {
        "lesions": sum(len(scan.lesions) for scan in results),
        "figures": plain(measure(results)),
        "intervals_95": plain(bootstrap(results, measure)),
    }


def _size_groups(organ: OrganName) -> dict[str, tuple[float, float]]:
    """The first group also takes the false positives that are smaller."""
    return {
        size_name(low, high): (low if number else 0, high)
        for number, (low, high) in enumerate(organ_named(organ).size_groups_mm)
    }


def _detections(runs: Sequence[DetectorRun]) -> bytes:
    header = ("model", "seed", "case", "outcome", "size_mm", "score", "iou", *COORDINATES)
    rows = [
        (
            run.name,
            run.seed,
            scan.name,
            *_cells(box, run.threshold),
            *box.cuboid.low,
            *box.cuboid.high,
        )
        for run in runs
        for scan in run.results
        for group in (scan.lesions, scan.false_positives)
        for box in group
    ]
    return to_csv(header, rows)


def _cells(box: Lesion | FalsePositive, threshold: float) -> tuple[object, ...]:
    """The outcome is that at the threshold, as in the figures."""
    is_shown = box.score >= threshold
    if isinstance(box, FalsePositive):
        return "false" if is_shown else "below threshold", box.size_mm, box.score, None
    return "hit" if is_shown else "missed", box.size_mm, plain(box.score), plain(box.iou)


def _plots(runs: Sequence[DetectorRun], summaries: Sequence[dict[str, Any]]) -> bytes:
    figure = Figure(figsize=(14, 4.2), layout="constrained")
    froc, precision, by_size = figure.subplots(1, 3)
    for axes, title in ((froc, "FROC"), (by_size, f"FROC by lesion size: {runs[0].name}")):
        axes.set_xscale("log")
        axes.set_xticks(FROC_RATES, [f"{rate:g}" for rate in FROC_RATES])
        axes.minorticks_off()
        axes.set(title=title, xlabel="False findings a scan", ylabel="Recall", ylim=(0, 1.02))
    precision.set(title="Precision and recall", xlabel="Recall", ylabel="Precision")
    precision.set(xlim=(0, 1), ylim=(0, 1.02))
    rates = np.geomspace(FROC_RATES[0], FROC_RATES[-1], 200)
    for run, summary in zip(runs, summaries, strict=True):
        points, label = curve(run.results), f"{run.name}, seed {run.seed}" if runs[1:] else run.name
        (line,) = froc.plot(rates, [points.recall_at(rate) for rate in rates], label=label)
        _mark(froc, summary, line.get_color())
        # The first step begins at a recall of 0, so that the area under the curve is its AP.
        steps = np.append(0, points.recall)
        area = f"AP {points.average_precision:.2f}"
        precision.stairs(points.precision, steps, baseline=None, label=area, linewidth=1.5)
    for name, sizes in _size_groups(runs[0].organ).items():
        # A size without lesions has no recall, and a line at 0 would say that all were missed.
        if count := summaries[0]["by_size"][name]["lesions"]:
            points, label = (
                curve(lesions_of_size(runs[0].results, *sizes)),
                counted(count, "lesion"),
            )
            by_size.plot(
                rates, [points.recall_at(rate) for rate in rates], label=f"{name} ({label})"
            )
    for axes in (froc, precision, by_size):
        axes.grid(alpha=0.3)
        if axes.has_data():
            axes.legend(loc="lower left" if axes is precision else "lower right")
    return as_png(figure)


def _mark(froc: Axes, summary: dict[str, Any], colour: Any) -> None:
    """The curve's 95% interval, and the operating point."""
    ends = [summary["intervals_95"].get(f"recall_at_{rate:g}_fp") for rate in FROC_RATES]
    if all(ends):
        froc.fill_between(FROC_RATES, *np.transpose(ends), color=colour, alpha=0.15, linewidth=0)
    figures = summary["figures"]
    if figures["recall"] is not None:
        rate = np.clip(figures["false_positives_per_scan"], FROC_RATES[0], FROC_RATES[-1])
        label = f"At the threshold of {summary['threshold']:g}"
        froc.plot(rate, figures["recall"], "o", color=colour, label=label, clip_on=False)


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
