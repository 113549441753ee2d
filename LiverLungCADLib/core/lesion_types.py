"""The types that a lesion can be given."""

from .card import Organ

NOT_ASSESSED = "not assessed"

LESION_TYPES: dict[Organ, tuple[str, ...]] = {
    "liver": ("HCC", "ICC", "metastasis", "hemangioma", "FNH", "cyst", "other"),
    "lung": ("malignant", "benign", "other"),
}
MALIGNANT_TYPES = frozenset({"HCC", "ICC", "metastasis", "malignant"})
BENIGN_TYPES = frozenset({"hemangioma", "FNH", "cyst", "benign"})
