"""Cuboids with a class, and just enough of their scans to train or test a classifier."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ..core.cuboid import Cuboid
from ..core.errors import InputError
from ..core.lesion_types import HEALTHY, LESION_CLASS, OrganName, Question
from ..core.phase import Phase
from ..core.volume import Volume
from ..organs import organ_named
from ..registry.card import CropSpec
from ..workspace.lesion_types import TYPES_FILE, own_types
from .landmarks import Landmarks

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
    landmarks: Landmarks | None = None
    """Of its scan, if that is a whole one."""
    where: str = ""
    """Its row or file, for messages."""
    is_picture: bool = False
    """It has no size in millimetres."""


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

    def class_of(self, label: str | None) -> str | None:
        """The answer to its question for a lesion with this label."""
        return LESION_CLASS if self.question == "lesion" and label != HEALTHY else label

    def why_left_out(self, label: str | None, size_mm: float | None = None) -> str | None:
        """The reason why a labelled lesion is no example. None if it is one."""
        label, smallest = self.class_of(label), organ_named(self.organ).smallest_example_mm
        if label is None or (label == LESION_CLASS and self.question != "lesion"):
            return "it has no class"
        if self.classes and label not in self.classes:
            return f"{label} is not among the model's classes ({', '.join(self.classes)})"
        if size_mm is not None and size_mm < smallest:
            return f"it is smaller than {smallest:g} mm"
        return None


class Classes:
    """An organ's classes, and those that a team lists beside its data."""

    def __init__(self, folder: Path, organ: OrganName) -> None:
        self.organ, self.own = organ_named(organ), own_types(folder, organ)
        self.table = folder / TYPES_FILE

    def named(self, text: str) -> str | None:
        """The class that someone meant by a cell or a folder's name, if it is one of these."""
        own = (name for name in self.own if name.casefold() == " ".join(text.casefold().split()))
        return self.organ.class_named(text) or next(own, None)

    def required(self, text: str, where: object) -> str:
        """As `named`. An unknown class may be a typing error, and is refused."""
        if (name := self.named(text)) is None:
            known = ", ".join((*self.organ.classes, *self.own))
            raise InputError(
                f"{where}: the class {text!r} is not one of {known}. To add it, list it in "
                f"{self.table}, under the heading type."
            )
        return name


def in_order(classes: Iterable[str], organ: OrganName) -> tuple[str, ...]:
    """Each once: the organ's in their order, and then a team's own."""
    given, known = set(classes), organ_named(organ).classes
    return (*(name for name in known if name in given), *sorted(given.difference(known)))
