"""The form for a nodule, and the densities that suggest its kind."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ...core.measurements import Form, Measurements, Size, length_mm
from ...core.volume import Volume
from ...imaging.measure import axial_axes
from ...imaging.resample import mask_on_grid
from ..reading import FormField, IntervalChange, NoCategory, Observation, Phases, whole_mm

_KINDS = {kind: kind for kind in ("solid", "part-solid", "ground glass", "calcified")}
KIND = FormField("kind", "Kind", _KINDS, _KINDS | {"ground glass": "ground-glass"})
SOLID_PART = FormField("solid_mm", "Solid part")
COURSE = FormField(
    "course",
    "Course (if part-solid, of the solid part)",
    dict.fromkeys(("baseline", "new", "growing", "not growing", "growing slowly"), ""),
)
SHAPE = FormField(
    "shape",
    "Other features",
    {
        "none": "",
        "juxtapleural, benign shape": "juxtapleural with a benign shape",
        "suspicious": "suspicious features",
        "contains fat": "fat",
        "likely infection": "features of infection",
        "subsegmental airway": "in a subsegmental airway",
        "segmental or larger airway": "in a segmental or larger airway",
        "atypical cyst": "a thick-walled or multilocular cyst",
    },
    {
        "juxtapleural, benign shape": "juxtapleural",
        "subsegmental airway": "endobronchial",
        "segmental or larger airway": "endobronchial",
        "atypical cyst": "cystic",
    },
)
FIELDS = (KIND, SOLID_PART, COURSE, SHAPE)

LONGEST_SOLID = "solid part's long axis mm"

GROWTH_MM, _GROWTH_DAYS = 1.5, 366
_LARGEST_NODULE_MM = 30


def is_mass(size: Size) -> bool:
    """Whether it is too large to be called a nodule."""
    return whole_mm(size.mean_diameter_mm) > _LARGEST_NODULE_MM


def course_of(seen: Observation) -> str:
    """The confirmed one. Raises `NoCategory` if a prior study belies it."""
    if (course := seen.required(COURSE)) == "baseline" and seen.change:
        raise NoCategory("its course was confirmed as baseline, but there is a prior study")
    return course


def solid_part_of(seen: Observation) -> float:
    """In millimetres, and 0 unless it is part-solid. Raises `NoCategory` if it is not given."""
    if seen.form is None or seen.answer(KIND) != "part-solid":
        return 0
    if not 0 < (solid_mm := seen.form.numbers.get(SOLID_PART.key, 0)) <= seen.size.long_axis_mm:
        raise NoCategory("it needs the size of the solid part, which is at most the nodule's")
    return solid_mm


def sizes_in_words(kind: str, size_mm: float, solid_mm: float) -> str:
    """As the basis of a category names them."""
    return f"{kind}, mean {size_mm:g} mm" + (f", solid part {solid_mm:g} mm" if solid_mm else "")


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
        long_mm, short_mm = _axes_of_solid_part(scan, outline)
        numbers |= {SOLID_PART.key: round((long_mm + short_mm) / 2, 1), LONGEST_SOLID: long_mm}
    return Form({KIND.key: kind}, numbers)


def _axes_of_solid_part(scan: Volume, outline: Volume) -> list[float]:
    """Those of the largest dense piece."""
    part = scan.cropped(outline.bounds)
    is_dense = part.voxels >= THRESHOLDS.middle_hu
    pieces, _ = ndimage.label(is_dense & (mask_on_grid(outline, part) > 0))
    largest = pieces == np.bincount(pieces.ravel())[1:].argmax() + 1
    return [length_mm(axis) for axis in axial_axes(Volume(largest, part.affine))]


def suggest_course(look: Form, change: IntervalChange | None) -> dict[str, str]:
    """Growth is more than 1.5 mm a year, against any earlier study. In doubt it gives no answer."""
    if change is None or change.prior is None:
        return {COURSE.key: "new" if change else "baseline"}
    if not change.earlier:
        return {}
    if look.answers.get(KIND.key) == "part-solid":
        course = _course_of_solid_part(look, change.prior.form, change.earlier[-1][0])
    else:
        now_mm = change.size.mean_diameter_mm
        course = _course([(days, now_mm - size.mean_diameter_mm) for days, size in change.earlier])
    return {COURSE.key: course} if course else {}


def _course_of_solid_part(look: Form, earlier: Form | None, days: int | None) -> str | None:
    if earlier and earlier.answers.get(KIND.key) == "ground glass":
        return "growing"
    now_mm, then_mm = (form.numbers.get(SOLID_PART.key) for form in (look, earlier or Form()))
    return _course([(days, now_mm - then_mm)]) if now_mm and then_mm else None


def _course(gains: list[tuple[int | None, float]]) -> str | None:
    """From the days since each earlier study, and the millimetres that it has gained since."""
    grown = [(days, round(mm, 1)) for days, mm in gains if round(mm, 1) > GROWTH_MM]
    if not grown:
        return "not growing"
    if any(days and mm > GROWTH_MM * days / _GROWTH_DAYS for days, mm in grown):
        return "growing"
    return "growing slowly" if len(gains) > 1 and all(days for days, _ in grown) else None
