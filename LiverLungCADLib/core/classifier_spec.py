"""The parts of a classifier's card and recipe that say how it is built, fed and believed."""

from dataclasses import dataclass
from typing import Literal

from .records import require_positive, require_share

Triple = tuple[float, float, float]


@dataclass(frozen=True)
class ClassifierArchitecture:
    kind: Literal[
        "resnet18_3d",
        "vgg16_3d",
        "resnet18",
        "firenet",
        "squeezenet",
        "alexnet",
        "googlenet",
        "resnet152",
        "vgg16",
        "vgg19",
        "xception",
    ]
    channels: int = 64
    """Of a 3D network's first stage."""
    frozen: bool = False
    """Only the last layer learns."""
    measures: bool = False
    """The last layer also gets the lesion's size and density. It needs a fixed field."""

    def __post_init__(self) -> None:
        require_positive(self, "channels")

    @property
    def is_3d(self) -> bool:
        return self.kind.endswith("_3d")


@dataclass(frozen=True)
class Framing:
    """How a cuboid becomes a network's input. Millimetres run along L, P and S."""

    window_hu: tuple[float, float]
    size: tuple[int, int, int]
    """Slices, rows and columns. For a 2D network 1 slice is axial, and 3 are the three planes."""
    margin: float = 0.0
    """The share of the cuboid's size that is added on each side."""
    margin_mm: Triple = (0.0, 0.0, 0.0)
    field_mm: Triple | None = None
    """A fixed field, in which size shows. It is blank beyond the margin."""
    finest_mm: Triple = (0.1, 0.1, 0.1)
    """Finer scans are averaged to this."""
    organ_level_hu: float | None = None
    """If set, all values are first shifted so that the organ's median lies here."""
    mirrored: bool = False
    """The answer is the mean over the frame and its mirror images."""
    lungs_only: bool = False
    """For whole slices: blank all but the lungs, and give every slice the same noise."""

    def __post_init__(self) -> None:
        require_positive(self, "size", "finest_mm", *["field_mm"] * (self.field_mm is not None))
        if self.window_hu[0] >= self.window_hu[1]:
            raise ValueError("window_hu must go from low to high")
        if min(self.margin, *self.margin_mm) < 0:
            raise ValueError("margin and margin_mm cannot be negative")


@dataclass(frozen=True)
class Calibration:
    temperatures: tuple[float, ...] = (1.0,)
    """For one phase, two phases and so on; the last serves any more."""
    sure_from: float = 0.0
    """Below this probability the answer is "uncertain"."""

    def __post_init__(self) -> None:
        require_positive(self, "temperatures")
        require_share(self, "sure_from")
