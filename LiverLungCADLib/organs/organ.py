"""The record that tells the rest of the library how to treat one organ."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from ..core.cuboid import Point
from ..core.lesion_types import HEALTHY
from ..core.measurements import Side, Size
from ..core.volume import Volume
from ..imaging.measure import Tissue
from .reading import ReportingTemplate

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


@dataclass(frozen=True)
class Appearance:
    """How far training may change the look of the organ's patches."""

    level_hu: float = 90
    """The usual value of its tissue, around which contrast is changed."""
    most_noise_hu: float = 24
    most_contrast: float = 1.3
    """A factor, and its inverse is the least."""
    most_thickening: float = 3.2
    """The factor by which slices may become thicker."""
    aerated: bool = False
    """Its values vary with the breath, and not with contrast medium."""


@dataclass(frozen=True, kw_only=True)
class Organ:
    """All that differs between organs, other than their models and recipes."""

    name: str
    """That of its folder."""
    words: str
    """A regular expression that finds it in lower-case prose, such as a bundle's description."""
    snomed_code: str
    """Its SNOMED CT concept, for DICOM reports."""
    window_hu: tuple[int, int]
    """The values that readers see as black and as white."""
    window_follows_tissue: bool = False
    """Contrast medium changes its density so much that the window's level must follow."""
    lesion_types: tuple[str, ...]
    """What a reader can call a lesion."""
    classes: tuple[str, ...]
    """What a classifier can be taught."""
    tissue: Tissue = field(default_factory=Tissue)
    segment: Callable[[Volume], Volume | None] | None = None
    """Gives a mask cut to its bounds, or None if it is absent. Without this it needs a network."""
    side_of: Callable[[Point, Volume, Volume], Side | None] | None = None
    """For a paired organ: the side of a point in LPS millimetres, given its mask and the scan."""
    lobes: tuple[str, ...] = ()
    """Those in which a reader can place a lesion. Without any, places are numbered segments."""
    unsearched_notes: Callable[[Volume, Volume], list[str]] | None = None
    """Given its mask and the scan: what a reader must know of parts that the mask leaves out."""
    multiphase: bool = False
    """Every contrast phase is named, aligned and searched, and enhancement is reported.
    Otherwise the one volume that shows most of the organ is searched."""
    has_faint_lesions: bool = False
    """A click may not show how far one reaches, so the detectors are asked for its extent."""
    sized_by_mean_diameter: bool = False
    """Reports lead with the mean of the long and short axes, and not with the long axis."""
    lesion_noun: Callable[[Size], str] = lambda _: "lesion"
    """What a report calls a lesion of this size."""
    reading: ReportingTemplate = field(default_factory=ReportingTemplate)
    """The form that describes a lesion, and the guidelines."""
    phantom_model: str | None = None
    """A shipped classifier that runs unasked on the phantom, and on no patient."""

    smallest_counted_mm: float = 0
    """In an evaluation, a hit on a smaller lesion is neither right nor wrong."""
    size_groups_mm: tuple[tuple[float, float], ...] = ((0, math.inf),)
    """The ranges for which an evaluation gives metrics apart."""
    smallest_example_mm: float = 0
    """Smaller lesions teach no classifier."""
    data_layouts: tuple[str, ...] = ()
    """The public data sets that hold this organ alone, as `datasets.layouts` names them."""
    synthetic_lesions: Literal["painted", "pasted"] = "painted"
    """Whether training paints lesions into it, or pastes real ones from crops."""
    has_portal_veins: bool = False
    """Training may empty them, and so imitate an earlier phase."""
    appearance: Appearance = field(default_factory=Appearance)

    def is_diameter_estimated(self, size: Size) -> bool:
        """Whether `diameter_mm` rests, even in part, on the edges of a box."""
        return size.has_estimated_axis if self.sized_by_mean_diameter else size.estimated

    def diameter_mm(self, size: Size) -> float:
        """The one by which its lesions are sized."""
        return size.mean_diameter_mm if self.sized_by_mean_diameter else size.long_axis_mm

    def window_for(self, tissue_hu: float | None) -> tuple[int, int]:
        """The window for a volume in which the organ has this median value, if that is known."""
        low, high = self.window_hu
        if tissue_hu is None or not self.window_follows_tissue:
            return low, high
        shift = round(tissue_hu - (low + high) / 2)
        return low + shift, high + shift

    def class_named(self, text: str) -> str | None:
        """The class that someone meant by a cell or a folder's name, if it is one of these."""
        typed = " ".join(text.casefold().replace("_", " ").split()).removesuffix(" cases")
        meant = (n for n in self.classes if typed in (n.casefold(), *_SPELLINGS.get(n, ())))
        return next(meant, None)
