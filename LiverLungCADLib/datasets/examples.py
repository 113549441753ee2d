"""Cuboids with a class, and just enough of their scans to train or test a classifier."""

from dataclasses import dataclass
from typing import Literal

from ..core.card import CropSpec
from ..core.cuboid import Cuboid
from ..core.finding import Question
from ..core.lesion_types import OrganName
from ..core.phase import Phase
from ..core.volume import Volume

Origin = Literal["labelled", "detected", "painted", "tissue", "vessel", "mistake"]
"""A labelled lesion, a detector's box on one, or a synthetic one; else healthy tissue."""


@dataclass(frozen=True, eq=False)
class Example:
    """One cuboid with its class, and the part of each phase around it."""

    patient: str
    fold: int
    scan: str
    """The hash of the voxels that it was cut from."""
    label: str
    cuboid: Cuboid
    parts: dict[Phase | None, Volume]
    """Its surroundings in each phase, in the order of acquisition."""
    origin: Origin = "labelled"
    diameter_mm: float | None = None
    """As the data set measured it."""


@dataclass(frozen=True)
class ExampleSpec:
    """What a recipe or a model needs of a data set."""

    organ: OrganName
    question: Question
    crop_spec: CropSpec
    classes: tuple[str, ...] = ()
    """Examples of any other are left out. Empty takes all."""
    simulated: bool = False
    split: Literal["patient", "random"] = "patient"
    """At random, each picture counts as a patient of its own."""
    painted: int = 0
    """Synthetic lesions to add in each scan."""
