"""A cuboid read from a file other than `labels.json`, with whatever that file says of it."""

from dataclasses import dataclass, replace
from typing import Self

from ..core.cuboid import Cuboid, Point
from ..core.finding import Progression
from ..core.measurements import Calliper, Form, moved_line
from ..core.outline import Outline

MOST_BOXES = 500


@dataclass(frozen=True)
class Box:
    """One imported box. Its texts are as the file has them, and not checked yet."""

    cuboid: Cuboid
    organ: str | None = None
    status: str | None = None
    score: float | None = None
    type: str | None = None
    """Like the note, None if the file has no place for it, and empty if it states none."""
    note: str | None = None
    scan: str = ""
    """The short identity of the scan that it was made on."""
    calliper: Calliper | None = None
    id: str = ""
    revision: str = ""
    short_calliper: Calliper | None = None
    chosen_segments: tuple[int, ...] = ()
    lobe: str | None = None
    form: Form | None = None
    viable_calliper: Calliper | None = None
    progression: Progression | None = None
    outline: Outline | None = None
    from_mask: bool = False
    """The cuboid only bounds the file's voxels, and is no reader's correction of a known box."""

    def moved(self, shift_mm: Point) -> Self:
        """The box, its callipers and its outline, shifted along L, P and S."""
        return replace(
            self,
            cuboid=self.cuboid.moved(shift_mm),
            calliper=self.calliper and moved_line(self.calliper, shift_mm),
            short_calliper=self.short_calliper and moved_line(self.short_calliper, shift_mm),
            viable_calliper=self.viable_calliper and moved_line(self.viable_calliper, shift_mm),
            outline=self.outline and self.outline.moved(shift_mm),
        )
