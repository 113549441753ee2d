"""Matching detections to lesions, and the metrics that follow."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..core.cuboid import HIT_IOU, Cuboid
from ..core.finding import Proposal
from ..core.lesion_types import OrganName
from ..core.volume import Array, Volume
from ..imaging.resample import mask_on_grid
from ..organs import organ_named
from ..util.grouping import grouped

Interval = tuple[float, float]

_THRESHOLDS = (0.1, 0.9)
"""The range of those that are chosen. Findings are kept only from half the lowest."""
FROC_RATES = (0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0)
DRAWS = 1000


@dataclass(frozen=True)
class _Scored:
    cuboid: Cuboid
    score: float

    @property
    def size_mm(self) -> float:
        return self.cuboid.axial_edge_mm


@dataclass(frozen=True)
class Lesion(_Scored):
    """A true lesion, with the score and IoU of the proposal that hit it, or minus infinity."""

    iou: float


class FalsePositive(_Scored):
    """A proposal that hit no lesion."""


@dataclass(frozen=True)
class ScanResult:
    """The lesions and false positives of one scan, at every threshold."""

    name: str
    patient: str
    lesions: tuple[Lesion, ...]
    false_positives: tuple[FalsePositive, ...]


def match(
    name: str,
    patient: str,
    truth: Sequence[Cuboid],
    proposals: Sequence[Proposal],
    doubtful: Sequence[Cuboid] = (),
    organ: OrganName = "liver",
    complete_from_mm: float = 0,
) -> ScanResult:
    """Pair proposals with true lesions, one to one, best score first.

    A hit on what is small or doubtful is left out. So is a finding below `complete_from_mm`, since
    the labels do not list all such lesions.
    """
    smallest_mm = organ_named(organ).smallest_counted_mm
    counted = [cuboid for cuboid in truth if cuboid.axial_edge_mm >= smallest_mm]
    small = [*(cuboid for cuboid in truth if cuboid not in counted), *doubtful]
    lesions, false_positives = [], []
    for proposal in sorted(proposals, key=lambda proposal: -proposal.score):
        cuboid = proposal.cuboid
        for waiting in (counted, small):
            best = max(waiting, key=cuboid.iou, default=None)
            if best is not None and cuboid.iou(best) >= HIT_IOU:
                waiting.remove(best)
                if waiting is counted:
                    lesions.append(Lesion(best, proposal.score, cuboid.iou(best)))
                break
        else:
            if cuboid.axial_edge_mm >= complete_from_mm:
                false_positives.append(FalsePositive(cuboid, proposal.score))
    lesions += [Lesion(cuboid, -np.inf, 0.0) for cuboid in counted]
    return ScanResult(name, patient, tuple(lesions), tuple(false_positives))


@dataclass(frozen=True)
class Curve:
    """One point for each distinct score, from the highest down."""

    thresholds: Array
    recall: Array
    precision: Array
    false_positives_per_scan: Array

    @property
    def average_precision(self) -> float:
        """The sum of precision over the steps of recall, without interpolation."""
        return float(np.diff(self.recall, prepend=0) @ self.precision)

    def recall_at(self, false_positives_per_scan: float) -> float:
        """The best recall that stays within this rate of false positives."""
        allowed = self.false_positives_per_scan <= false_positives_per_scan
        return float(self.recall[allowed].max(initial=0))


def curve(results: Sequence[ScanResult]) -> Curve:
    """Recall, precision and false positives a scan at every threshold, highest first."""
    hits = np.sort([lesion.score for scan in results for lesion in scan.lesions])
    wrong = np.sort([positive.score for scan in results for positive in scan.false_positives])
    thresholds = np.unique(np.concatenate([hits[np.isfinite(hits)], wrong]))[::-1]
    true, false = (len(scores) - np.searchsorted(scores, thresholds) for scores in (hits, wrong))
    return Curve(thresholds, true / max(len(hits), 1), true / (true + false), false / len(results))


def choose_threshold(results: Sequence[ScanResult], false_findings: float) -> float:
    """The score from which these studies give `false_findings` false positives each."""
    wrong = sorted((own.score for scan in results for own in scan.false_positives), reverse=True)
    allowed = int(false_findings * len(results))
    last_shown, first_hidden = [1.0, *wrong, *[0.0] * (allowed + 1)][allowed : allowed + 2]
    middle = (last_shown + first_hidden) / 2
    return round(float(np.clip(middle, *_THRESHOLDS)), 3)


def detection_metrics(results: Sequence[ScanResult], threshold: float) -> dict[str, float]:
    """The metrics of some scans, by name. NaN where there is nothing to divide by."""
    lesions = [lesion for scan in results for lesion in scan.lesions]
    hits = [lesion for lesion in lesions if lesion.score >= threshold]
    false = sum(
        positive.score >= threshold for scan in results for positive in scan.false_positives
    )
    recalls = [
        np.mean(found)
        for scans in grouped(results, lambda scan: scan.patient).values()
        if (found := [lesion.score >= threshold for scan in scans for lesion in scan.lesions])
    ]
    points = curve(results)
    return {
        "ap": points.average_precision if lesions else np.nan,
        "precision": _ratio(len(hits), len(hits) + false),
        "recall": _ratio(len(hits), len(lesions)),
        "f1": _ratio(2 * len(hits), len(hits) + false + len(lesions)),
        "mean_iou": _ratio(sum(hit.iou for hit in hits), len(hits)),
        "mean_patient_recall": _ratio(float(sum(recalls)), len(recalls)),
        "false_positives_per_scan": false / len(results),
        **{name: recall if lesions else np.nan for name, recall in _recalls(points).items()},
    }


def of_size(results: Sequence[ScanResult], low_mm: float, high_mm: float) -> list[ScanResult]:
    """Keep the lesions and false positives in a range of sizes, each by its own box."""

    def is_in_range(box: _Scored) -> bool:
        return low_mm <= box.size_mm < high_mm

    return [
        ScanResult(
            scan.name,
            scan.patient,
            tuple(filter(is_in_range, scan.lesions)),
            tuple(filter(is_in_range, scan.false_positives)),
        )
        for scan in results
    ]


def lesions_of_size(
    results: Sequence[ScanResult], low_mm: float, high_mm: float
) -> list[ScanResult]:
    """The lesions of one size against all false positives, so that all sizes share thresholds."""
    own = zip(of_size(results, low_mm, high_mm), results, strict=True)
    return [replace(part, false_positives=whole.false_positives) for part, whole in own]


def metrics_of_size(
    sizes_mm: tuple[float, float], results: Sequence[ScanResult], threshold: float
) -> dict[str, float]:
    """As `detection_metrics`. A recall at so many false positives counts those of every size."""
    own = detection_metrics(of_size(results, *sizes_mm), threshold)
    points = curve(lesions_of_size(results, *sizes_mm))
    return own if np.isnan(own["recall"]) else own | _recalls(points)


def _recalls(points: Curve) -> dict[str, float]:
    return {f"recall_at_{rate:g}_fp": points.recall_at(rate) for rate in FROC_RATES}


def size_name(low: float, high: float) -> str:
    """A group of lesion sizes, in words."""
    return f"{low:g} to {high:g} mm" if np.isfinite(high) else f"{low:g} mm or more"


def intervals_95(
    patients: Sequence[str], measure: Callable[[list[Array]], Mapping[str, float]], draws: int
) -> dict[str, Interval]:
    """The 95% interval of each figure of `measure`, over patients drawn with replacement.

    `patients` has an entry for each scan or example. `measure` gets each drawn patient's indices.
    A figure that no draw could give is left out.
    """
    names, numbers = np.unique(patients, return_inverse=True)
    groups = [np.flatnonzero(numbers == number) for number in range(len(names))]
    samples = defaultdict(list)
    for pick in np.random.default_rng(0).integers(len(groups), size=(draws, len(groups))):
        for name, value in measure([groups[number] for number in pick]).items():
            if np.isfinite(value):
                samples[name].append(value)
    return {
        name: (float(np.quantile(values, 0.025)), float(np.quantile(values, 0.975)))
        for name, values in samples.items()
    }


def bootstrap(
    results: Sequence[ScanResult],
    measure: Callable[[Sequence[ScanResult]], dict[str, float]],
    draws: int = DRAWS,
) -> dict[str, Interval]:
    """`intervals_95` for the metrics of scans."""

    def of(patients: list[Array]) -> dict[str, float]:
        # A patient who is drawn twice counts as two in the mean over patients.
        drawn = ((place, results[index]) for place, own in enumerate(patients) for index in own)
        return measure([replace(scan, patient=str(place)) for place, scan in drawn])

    return intervals_95([scan.patient for scan in results], of, draws)


def dice(mask: Volume | None, truth: Volume) -> float:
    """The Dice coefficient of two masks, which may lie on different grids. No mask gives 0."""
    if mask is None:
        return 0.0
    shared = np.count_nonzero(mask_on_grid(mask, truth)[truth.voxels > 0]) * truth.voxel_ml
    return float(2 * shared / sum(np.count_nonzero(m.voxels) * m.voxel_ml for m in (mask, truth)))


def _ratio(part: float, whole: int) -> float:
    return part / whole if whole else np.nan
