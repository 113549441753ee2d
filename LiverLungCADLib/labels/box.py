"""A cuboid read from a file other than `labels.json`, with whatever that file says of it."""

from dataclasses import dataclass

from ..core.cuboid import Cuboid


@dataclass(frozen=True)
class Box:
    cuboid: Cuboid
    organ: str | None = None
    status: str | None = None
    score: float | None = None
    type: str | None = None
    note: str = ""
    scan: str = ""
    """The short identity of the scan that it was made on."""
