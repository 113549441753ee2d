"""The liver. A network outlines it, and all its contrast phases are searched."""

import math

from ...core.lesion_types import HEALTHY, LESION_CLASS
from ..organ import Organ
from ..reading import ReportingTemplate
from .form import FIELDS, TREATED, suggest_course
from .li_rads import LI_RADS
from .pattern import suggest_pattern, vetted

PHANTOM_MODEL = "liver-types-simulated"
_TYPES = ("HCC", "ICC", "metastasis", "hemangioma", "FNH", "cyst", "other")

ORGAN = Organ(
    name="liver",
    words=r"\bliver|hepatic",
    snomed_code="10200004",
    window_hu=(-45, 205),
    window_follows_tissue=True,
    lesion_types=_TYPES,
    classes=(*_TYPES, "malignant", "benign", LESION_CLASS, HEALTHY),
    multiphase=True,
    has_faint_lesions=True,
    lesion_noun=lambda size: "mass" if size.long_axis_mm > 30 else "lesion",
    reading=ReportingTemplate(
        fields=FIELDS,
        suggest=suggest_pattern,
        vetted=vetted,
        suggest_course=suggest_course,
        alarming_answers=frozenset({"tumour in vein", "malignant, not typical of HCC"}),
        treated_answers=TREATED,
        guidelines={"high risk of HCC": LI_RADS},
        benign_answers=frozenset(
            {"water", "water, not enhancing", "definitely benign", "probably benign"}
        ),
    ),
    phantom_model=PHANTOM_MODEL,
    smallest_counted_mm=10,
    size_groups_mm=((10, 20), (20, 50), (50, math.inf)),
    smallest_example_mm=5,
    data_layouts=("MCT-LTDiag",),
    has_portal_veins=True,
)
