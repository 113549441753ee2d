"""How well an outliner draws lesions that people outlined, from a click and from a loose box."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from ..core.cuboid import Point, as_point
from ..core.lesion_types import OrganName
from ..core.measurements import length_mm
from ..core.outline import Prompt
from ..core.volume import Volume
from ..datasets.scans import LESION, GroundTruth
from ..imaging.masks import separate_lesions
from ..imaging.measure import axial_axes
from ..inference.outline import outline_lesion
from ..models.ready import ReadyModel
from ..organs import organ_named
from .metrics import dice, size_name
from .reporting import plain

LOOSE_MM = 3
"""The margin of the box from which a lesion is outlined."""
_THRESHOLDS = (0.3, 0.4, 0.5)
_Row = tuple[float, float, float, float]
"""A lesion's size in mm, Dice from a click and from a box, and the long axis's error."""


@dataclass(frozen=True)
class OutlineTrial:
    """A lesion in its scan, and an outliner that never saw its patient."""

    patient: str
    image: Volume
    lesion: Volume
    """Its mask, cut to its bounds."""
    outliner: ReadyModel

    def outline(self, prompt: Prompt, threshold: float) -> Volume | None:
        """The outliner's mask, cut at `threshold`."""
        spec, network = self.outliner.card.input, self.outliner.network
        return outline_lesion([self.image], prompt, spec, network, threshold)

    def from_box(self, threshold: float) -> Volume | None:
        """Its mask from a box that is too wide on every side."""
        return self.outline(Prompt(box=self.lesion.bounds.grown(LOOSE_MM)), threshold)

    def long_axis_error(self, mask: Volume | None) -> float:
        """As a share of the true long axis. No mask counts as wholly wrong."""
        return long_axis_mm(mask) / long_axis_mm(self.lesion) - 1


def long_axis_mm(mask: Volume | None) -> float:
    """The longest line within one axial slice of a mask. No mask gives 0."""
    return length_mm(axial_axes(mask)[0]) if mask else 0.0


def outlined_lesions(truth: GroundTruth, smallest_mm: float) -> Iterator[Volume]:
    """The mask of each lesion whose shape is known, from this axial edge on."""
    known = [lesion.cuboid for lesion in truth.lesions if lesion.is_outlined]
    if known:
        for part in separate_lesions(Volume(truth.mask.voxels == LESION, truth.mask.affine)):
            if part.bounds.axial_edge_mm >= smallest_mm and max(map(part.bounds.iou, known)) > 0.5:
                yield part


def off_centre_click(lesion: Volume, rng: Generator) -> Point:
    """Anywhere in a mask that lies at least half as deep as its deepest voxel."""
    depth = ndimage.distance_transform_edt(np.pad(lesion.voxels > 0, 1), lesion.spacing[::-1])
    voxel = rng.choice(np.argwhere(depth >= depth.max() / 2))[::-1] - 1
    return as_point(lesion.to_patient(voxel + rng.uniform(-0.4, 0.4, 3)))


def best_outlines(
    trials: Iterable[OutlineTrial], organ: OrganName
) -> tuple[float, dict[str, Any]] | None:
    """The threshold with the best overlap less the long axis's error, and its metrics.

    By the long axis alone, an outline would swell until it spans a lesion's spicules. No trials
    give None.
    """
    rng, patients = np.random.default_rng(0), set()
    rows: dict[float, list[_Row]] = {level: [] for level in _THRESHOLDS}
    for trial in trials:
        patients.add(trial.patient)
        click = Prompt((off_centre_click(trial.lesion, rng),))
        for level in _THRESHOLDS:
            rows[level].append(_measured(trial, click, level))
    if not patients:
        return None
    metrics = {level: _medians(rows[level], organ) for level in _THRESHOLDS}

    def merit(level: float) -> float:
        own = metrics[level]["figures"]
        return float((own["dice_from_click"] + own["dice_from_box"]) / 2 - own["long_axis_error"])

    best = max(metrics, key=merit)
    return best, {"patients": len(patients), **metrics[best]}


def _measured(trial: OutlineTrial, click: Prompt, threshold: float) -> _Row:
    clicked, boxed = trial.outline(click, threshold), trial.from_box(threshold)
    overlaps = dice(clicked, trial.lesion), dice(boxed, trial.lesion)
    return trial.lesion.bounds.axial_edge_mm, *overlaps, trial.long_axis_error(boxed)


def _medians(rows: Sequence[_Row], organ: OrganName) -> dict[str, Any]:
    """Dice and long-axis error over all lesions, and over each of the organ's size groups."""

    def of_size(low: float, high: float) -> dict[str, Any]:
        group = np.abs([row for row in rows if low <= row[0] < high]).reshape(-1, 4)
        _, click, box, error = np.median(group, axis=0) if len(group) else [np.nan] * 4
        figures = {"dice_from_click": click, "dice_from_box": box, "long_axis_error": error}
        far = int((group[:, 3] > 0.3).sum())
        return {
            "lesions": len(group),
            "figures": plain(figures | {"long_axes_30_percent_off": far}),
        }

    groups = organ_named(organ).size_groups_mm
    return {
        **of_size(0, np.inf),
        "by_size": {size_name(*sizes): of_size(*sizes) for sizes in groups},
    }
