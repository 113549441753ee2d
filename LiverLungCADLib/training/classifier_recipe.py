"""The recipe of a classifier."""

from dataclasses import dataclass, field
from typing import Literal

from ..core.card import Organ
from ..core.classifier_spec import ClassifierArchitecture, Framing
from ..core.lesion_types import CLASSES
from ..core.opinion import Question
from ..core.phase import Phase
from ..core.records import require_positive, require_share
from ..datasets.examples import Wanted
from .optimisation import Optimisation
from .swarm import Swarm

Method = Literal["none", "pso", "npso", "gradient"]


@dataclass(frozen=True)
class Variation:
    """The limits of random changes to each example."""

    flip_axes: Literal["", "x", "xyz"] = ""
    rotation_degrees: float = 0.0
    shear_degrees: float = 0.0
    zoom: float = 0.0
    box_error: float = 0.0
    """The spread of each face of the cuboid, as a share of its size."""
    brightness_hu: float = 0.0
    contrast: float = 0.0
    noise_hu: float = 0.0
    blur: float = 0.0
    """The chance of it."""

    def __post_init__(self) -> None:
        require_share(self, "zoom", "box_error", "contrast", "blur")
        if min(self.brightness_hu, self.noise_hu) < 0:
            raise ValueError("brightness_hu and noise_hu cannot be negative")


@dataclass(frozen=True)
class ClassifierRecipe:
    name: str
    organ: Organ
    question: Question
    architecture: ClassifierArchitecture
    input: Framing
    optimisation: Optimisation
    augmentation: Variation = field(default_factory=Variation)
    classes: tuple[str, ...] = ()
    """The most that it may learn. It gets those that the data has."""
    phases: tuple[Phase, ...] = ()
    """The phases that volumes of unknown phase are taken for."""
    whole_slices: bool = False
    simulated: bool = False
    """It learns from simulated lesions, painted into the scans."""
    balanced: bool = False
    """Classes take equal turns."""
    split: Literal["patient", "random"] = "patient"
    checking_share: float = 0.2
    """Of the training patients: they accept a swarm's result and calibrate, and teach nothing."""
    training_share: float = 1.0
    """Less than all of the rest shows what more data would gain."""
    refinements: tuple[Method, ...] = ("none",)
    """Of the last layer. The first makes the model; the others are saved for comparison."""
    swarm: Swarm = field(default_factory=Swarm)
    sure_accuracy: float = 0.9
    """Answers are called uncertain below the confidence that is right this often."""
    rescoring: float = 0.0
    largest_mm: float | None = None
    meaning: str = ""
    seed: int = 0
    repeats: int = 1
    data_source: str = ""
    licence: str = "Research use only"

    def __post_init__(self) -> None:
        require_positive(self, "repeats", "training_share")
        require_share(self, "checking_share", "training_share", "sure_accuracy", "rescoring")
        if self.seed < 0:
            raise ValueError("seed cannot be negative")
        for name in set(self.classes) - set(CLASSES[self.organ]):
            raise ValueError(f"the class {name!r} is not one of {', '.join(CLASSES[self.organ])}")
        slices, *edges = self.input.size
        if self.architecture.is_3d != (slices not in (1, 3)):
            raise ValueError(
                "input.size starts with 1 or 3 for a 2D network, and more for a 3D one"
            )
        if not self.architecture.is_3d and min(edges) < 64:
            raise ValueError("a 2D network needs an input.size of at least 64 x 64")
        if self.whole_slices and (self.organ, slices) != ("lung", 1):
            raise ValueError("whole_slices needs the lung, and an input.size of one slice")
        if self.architecture.measures and self.input.field_mm is None:
            raise ValueError("architecture.measures needs input.field_mm")
        if not self.refinements:
            raise ValueError('refinements cannot be empty; write ["none"]')
        if set(self.refinements) != {"none"} and not self.checking_share:
            raise ValueError("a refinement needs a checking_share, whose patients accept it")

    @property
    def wanted(self) -> Wanted:
        return Wanted(
            self.organ, self.question, self.input, self.classes, self.simulated, self.split
        )
