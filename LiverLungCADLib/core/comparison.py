"""What a case's labels keep of the patient's earlier studies.

Links are not stored, apart from those that a reader set. `followup.lesions` works them out from
the findings as they are now, so they follow every edit and every new detection.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal

from .cuboid import Cuboid
from .finding import Progression
from .identity import ScanIdentity
from .measurements import Form, Size
from .packed_maps import PackedWarp
from .phase import Phase

Presence = Literal["confirmed", "unreviewed", "gone", "not marked", "not covered"]
"""A lesion is "not marked" until a reader marks it, or says that it has gone."""


@dataclass(frozen=True)
class EarlierLesion:
    """A finding of an earlier study, or the place of a lesion that this study did not show."""

    numbers: tuple[int, ...]
    """Its lasting number; several if lesions have merged. The pieces of one share theirs."""
    cuboid: Cuboid
    """In that study's frame."""
    presence: Presence
    finding_id: str = ""
    size: Size | None = None
    box_size: Size | None = None
    """By its box alone, for a comparison with a size that was measured in another way."""
    type: str | None = None
    """The reader's, like the five that follow."""
    segments: tuple[int, ...] = ()
    lobe: str | None = None
    form: Form | None = None
    viable_mm: float | None = None
    progression: Progression | None = None
    category: str = ""
    """By that study's guideline."""
    tracking_uid: str = ""

    def __post_init__(self) -> None:
        if not self.numbers:
            raise ValueError("an earlier lesion has no number")


@dataclass(frozen=True)
class Targets:
    """The lesions that a reader picked for RECIST."""

    numbers: tuple[int, ...]
    """As a first study stores them, those in its findings' ids, which no edit changes."""
    baseline: str = ""
    """The short identity of the baseline's scan. Empty for the earliest study."""


@dataclass(frozen=True)
class Remeasured:
    """The size that an outline gives to an earlier finding, whose own labels have none."""

    finding_id: str
    cuboid: Cuboid
    """The box that was outlined. The size lapses if a reader changes that."""
    size: Size


@dataclass(frozen=True)
class EarlierStudy:
    """One organ in an earlier study. It holds no date, and nothing that names the patient."""

    scan: ScanIdentity
    """The reference volume of its labels."""
    days_before: int | None
    """Before the study whose labels hold this record. None if that is not known."""
    phase: Phase | None
    slice_mm: float
    covered: Cuboid
    """What its scan shows, in its own frame."""
    finished: bool
    """A reader vouched that it has no other lesions."""
    lesions: tuple[EarlierLesion, ...]
    targets: Targets | None = None
    indication: str = ""
    remeasured: tuple[Remeasured, ...] = ()

    @property
    def highest_number(self) -> int:
        """Of any lesion so far, since those that have gone stay in the record."""
        return max((max(lesion.numbers) for lesion in self.lesions), default=0)

    def lesions_of(self, numbers: Collection[int]) -> list[EarlierLesion]:
        """Those that have any of these numbers."""
        return [lesion for lesion in self.lesions if not set(numbers).isdisjoint(lesion.numbers)]


@dataclass(frozen=True)
class PriorComparison:
    """One organ's earlier studies, and how the latest of them lies on this one."""

    studies: tuple[EarlierStudy, ...]
    """The oldest first."""
    warp: PackedWarp
    """Added to a position in this study, it gives that of the same tissue in the prior."""
    phase: Phase | None
    slice_mm: float
    covered: Cuboid
    """Like the phase and the slices, of this study's scan."""
    corrections: dict[str, tuple[int, ...]] = field(default_factory=dict, hash=False)
    """By a finding's id, the numbers of the lesions that a reader says it is; none if new."""
    new_numbers: dict[str, int] = field(default_factory=dict, hash=False)
    """By a finding's id, the number that it has while it is linked to no earlier lesion."""
    notes: tuple[str, ...] = ()
    gone: tuple[int, ...] = ()
    """The lesions at whose place a reader has looked, and found nothing."""

    def __post_init__(self) -> None:
        if not self.studies:
            raise ValueError("a comparison names no earlier study")

    @property
    def prior(self) -> EarlierStudy:
        """The study before this one."""
        return self.studies[-1]
