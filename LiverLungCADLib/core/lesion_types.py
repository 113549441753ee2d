"""The organs, and the types that a lesion in each can be given."""

from typing import Literal

Organ = Literal["liver", "lung"]

NOT_ASSESSED = "not assessed"

LESION_TYPES: dict[Organ, tuple[str, ...]] = {
    "liver": ("HCC", "ICC", "metastasis", "hemangioma", "FNH", "cyst", "other"),
    "lung": ("malignant", "benign", "other"),
}
MALIGNANT_TYPES = frozenset({"HCC", "ICC", "metastasis", "malignant"})
BENIGN_TYPES = frozenset({"hemangioma", "FNH", "cyst", "benign"})

LESION_CLASS, HEALTHY = "lesion", "healthy"
CLASSES: dict[Organ, tuple[str, ...]] = {
    "liver": (*LESION_TYPES["liver"], "malignant", "benign", LESION_CLASS, HEALTHY),
    "lung": ("normal", "benign", "malignant", "other", LESION_CLASS, HEALTHY),
}
"""What a classifier can be taught."""

# As the papers and the public data sets spell them.
_SPELLINGS = {
    "HCC": ("hepatocellular carcinoma",),
    "ICC": ("cholangiocarcinoma", "intrahepatic cholangiocarcinoma"),
    "metastasis": ("metastases", "met", "meta", "crlm", "bclm"),
    "hemangioma": ("haemangioma", "hemangiomas", "hem", "hema", "hh"),
    "FNH": ("focal nodular hyperplasia",),
    "cyst": ("cysts",),
    "benign": ("bengin",),
    HEALTHY: ("heal", "healthy tissue", "normal"),
}


def level_of(name: str) -> int:
    """The upper of a classifier's two levels: 2 is malignant, 1 benign, and 0 neither."""
    return 2 if name in MALIGNANT_TYPES else int(name in BENIGN_TYPES)


def class_named(text: str, organ: Organ) -> str | None:
    """The class that someone meant by a cell or a folder's name, if it is one of the organ's."""
    typed = " ".join(text.casefold().replace("_", " ").split()).removesuffix(" cases")
    meant = (n for n in CLASSES[organ] if typed == n.casefold() or typed in _SPELLINGS.get(n, ()))
    return next(meant, None)
