"""The lungs. Their air outlines them, and one volume is searched."""

import math

from ...core.lesion_types import HEALTHY, LESION_CLASS
from ...imaging.measure import Tissue
from ..organ import Appearance, Organ
from ..reading import ReportingTemplate
from .fleischner import fleischner
from .kind import FIELDS, GROWTH_MM, is_mass, suggest_course, suggest_kind
from .lung_rads import LUNG_RADS
from .segment import airless_notes, find_lungs, side_of

ORGAN = Organ(
    name="lung",
    words=r"\blung|pulmonary",
    snomed_code="39607008",
    window_hu=(-1350, 150),
    lesion_types=("malignant", "benign", "other"),
    classes=("normal", "benign", "malignant", "other", LESION_CLASS, HEALTHY),
    tissue=Tissue(healthy_hu=(-1024, -600), seen_hu=(-1024, 100), smoothing_mm=0.5),
    segment=find_lungs,
    side_of=side_of,
    lobes=(
        *(f"right {level} lobe" for level in ("upper", "middle", "lower")),
        *(f"left {level} lobe" for level in ("upper", "lower")),
    ),
    unsearched_notes=airless_notes,
    sized_by_mean_diameter=True,
    lesion_noun=lambda size: "mass" if is_mass(size) else "nodule",
    reading=ReportingTemplate(
        fields=FIELDS,
        suggest=suggest_kind,
        suggest_course=suggest_course,
        guidelines={
            "screening": LUNG_RADS,
            "incidental, low risk": fleischner(high_risk=False),
            "incidental, high risk": fleischner(high_risk=True),
        },
        benign_answers=frozenset({"calcified", "contains fat"}),
        alarming_answers=frozenset({"suspicious"}),
        growing_answers=frozenset({"growing", "growing slowly"}),
        stable_within=(GROWTH_MM, 5),
    ),
    size_groups_mm=((0, 6), (6, 10), (10, 30), (30, math.inf)),
    data_layouts=("nodule table", "LUNA16"),
    synthetic_lesions="pasted",
    appearance=Appearance(
        level_hu=-850, most_noise_hu=70, most_contrast=1.1, most_thickening=2.0, aerated=True
    ),
)
