"""A cuboid read from a file other than `labels.json`, with whatever that file says of it."""

from dataclasses import dataclass, replace
from typing import Self

from ..core.cuboid import Cuboid, Point
from ..core.measurements import Calliper, moved_line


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

    def moved(self, shift_mm: Point) -> Self:
        """The box and its calliper, shifted along L, P and S."""
        calliper = self.calliper and moved_line(self.calliper, shift_mm)
        return replace(self, cuboid=self.cuboid.moved(shift_mm), calliper=calliper)
