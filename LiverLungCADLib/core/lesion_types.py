"""The types of lesion that all organs share a meaning for."""

from typing import Literal

OrganName = str
"""Such as "liver", in lower case. `organs.organ_named` gives the organ's record."""

Question = Literal["lesion", "type", "malignancy"]
"""What a classifier answers: whether it is a lesion, which type, or how malignant."""

MALIGNANT_TYPES = frozenset({"HCC", "ICC", "metastasis", "malignant"})
BENIGN_TYPES = frozenset({"hemangioma", "FNH", "cyst", "benign"})

LESION_CLASS, HEALTHY = "lesion", "healthy"


def level_of(name: str) -> int:
    """The upper of a classifier's two levels: 2 is malignant, 1 benign, and 0 neither."""
    return 2 if name in MALIGNANT_TYPES else int(name in BENIGN_TYPES)
