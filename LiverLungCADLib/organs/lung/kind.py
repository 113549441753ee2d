"""The form for a nodule, and the densities that suggest its kind."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ...core.measurements import Form, Measurements, length_mm
from ...core.volume import Volume
from ...imaging.measure import axial_axes
from ...imaging.resample import mask_on_grid
from ..reading import FormField, IntervalChange, Phases

KIND = FormField(
    "kind", "Kind", {kind: kind for kind in ("solid", "part-solid", "ground glass", "calcified")}
)
SOLID_PART = FormField("solid_mm", "Solid part")
COURSE = FormField(
    "course",
    "Course (if part-solid, of the solid part)",
    dict.fromkeys(("baseline", "new", "growing", "not growing"), ""),
)
SHAPE = FormField(
    "shape",
    "Other features",
    {
        "none": "",
        "juxtapleural, benign shape": "juxtapleural with a benign shape",
        "suspicious": "with suspicious features",
    },
)
FIELDS = (KIND, SOLID_PART, COURSE, SHAPE)

GROWTH_MM, _GROWTH_DAYS = 1.5, 366


@dataclass(frozen=True)
class Densities:
    """Three levels of Hounsfield units: a nodule's, or the thresholds between the kinds."""

    middle_hu: float
    """The median of its largest slice, without the edge. A part-solid one's is low."""
    dense_hu: float
    """That which a tenth of it exceeds. Ground glass has no dense part."""
    upper_hu: float
    """That which a quarter of its largest slice exceeds, which is high only with much calcium."""

    def kind(self, thresholds: "Densities") -> str:
        """One of the choices of `KIND`."""
        if self.upper_hu >= thresholds.upper_hu:
            return "calcified"
        if self.middle_hu >= thresholds.middle_hu:
            return "solid"
        return "part-solid" if self.dense_hu >= thresholds.dense_hu else "ground glass"


THRESHOLDS = Densities(-300, -250, 250)
"""As `benchmarks.nodule_kinds` chooses them."""


def densities_of(scan: Volume, outline: Volume) -> Densities | None:
    """None if the outline holds no voxel of the scan."""
    part = scan.cropped(outline.bounds)
    inside = mask_on_grid(outline, part) > 0
    if not inside.any():
        return None
    # Thick slices mix air into a nodule's ends, and least into its densest large slice.
    plane = np.where(inside, part.voxels.clip(max=100) + 1000.0, 0).sum(axis=(1, 2)).argmax()
    inner = ndimage.binary_erosion(inside[plane])
    values = part.voxels[plane][inner if inner.sum() >= 4 else inside[plane]]
    middle, upper = np.quantile(values, [0.5, 0.75]).round().tolist()
    return Densities(middle, float(np.quantile(part.voxels[inside], 0.9).round()), upper)


def suggest_kind(sizes: Measurements, outline: Volume | None, phases: Phases) -> Form | None:
    """It needs an outline: the air in a box's corners would make every nodule part-solid."""
    if outline is None:
        return None
    showing = (volume for _, volume in phases if volume.bounds.contains(outline.bounds.centre))
    scan = min(showing, key=lambda volume: volume.spacing[2])
    if (densities := densities_of(scan, outline)) is None:
        return None
    kind = densities.kind(THRESHOLDS)
    numbers = {
        "median HU": densities.middle_hu,
        "upper quarter from HU": densities.upper_hu,
        "densest tenth from HU": densities.dense_hu,
    }
    if kind == "part-solid":
        numbers[SOLID_PART.key] = _solid_part_mm(scan, outline)
    return Form({KIND.key: kind}, numbers)


def _solid_part_mm(scan: Volume, outline: Volume) -> float:
    """The mean diameter of the largest dense piece."""
    part = scan.cropped(outline.bounds)
    is_dense = part.voxels >= THRESHOLDS.middle_hu
    pieces, _ = ndimage.label(is_dense & (mask_on_grid(outline, part) > 0))
    largest = pieces == np.bincount(pieces.ravel())[1:].argmax() + 1
    return round(sum(map(length_mm, axial_axes(Volume(largest, part.affine)))) / 2, 1)


def suggest_course(course: IntervalChange | None) -> dict[str, str]:
    """Growth is more than 1.5 mm within twelve months. Over longer, the reader must judge."""
    if course is None or course.prior_size is None:
        return {COURSE.key: "new" if course else "baseline"}
    if round(course.size.mean_diameter_mm - course.prior_size.mean_diameter_mm, 1) <= GROWTH_MM:
        return {COURSE.key: "not growing"}
    in_time = course.days is not None and course.days <= _GROWTH_DAYS
    return {COURSE.key: "growing"} if in_time else {}
