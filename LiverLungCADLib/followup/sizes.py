"""Sizes that can be compared: another method of measuring must not read as growth."""

from collections.abc import Sequence

from ..core.comparison import EarlierLesion
from ..core.finding import Finding
from ..core.measurements import Size

Pieces = Sequence[Finding | EarlierLesion]
"""One lesion in one study."""


def total(sizes: Sequence[Size]) -> Size | None:
    """The sum of several pieces. None of none."""
    if not sizes:
        return None
    return Size(
        round(sum(size.long_axis_mm for size in sizes), 1),
        round(sum(size.short_axis_mm for size in sizes), 1),
        round(sum(size.volume_ml for size in sizes), 4),
        any(size.estimated for size in sizes),
        any(size.short_axis_estimated for size in sizes),
        any(size.volume_estimated for size in sizes),
        all(size.by_reader for size in sizes),
        any(size.by_threshold for size in sizes),
    )


def size_of(pieces: Pieces) -> Size | None:
    """As they were measured. None if none is marked."""
    return total([piece.size for piece in pieces if piece.size])


def are_measured_alike(*studies: Pieces) -> bool:
    """Whether one method gave a lesion's long axis in all these studies."""
    return len({size.method for size in map(size_of, studies) if size}) < 2


def comparable_size(piece: Finding | EarlierLesion, *, by_box: bool) -> Size | None:
    """With `by_box` that of its box, which every study has. A reader's calliper always stands."""
    return _box_size(piece) if by_box and piece.size and not piece.size.by_reader else piece.size


def comparable_sizes(*studies: Pieces) -> list[Size | None]:
    """A lesion's size in each study: as measured if that was done alike, and else by its boxes."""
    by_box = not are_measured_alike(*studies)
    sizes = ([comparable_size(piece, by_box=by_box) for piece in its] for its in studies)
    return [total([size for size in its if size]) for its in sizes]


def have_like_volumes(*studies: Pieces) -> bool:
    """Whether one method gave its volume in all of them. A calliper changes no volume."""
    sizes = filter(None, map(size_of, studies))
    return len({(size.volume_estimated, size.by_threshold) for size in sizes}) < 2


def comparable_volumes(*studies: Pieces) -> list[float]:
    """As `comparable_sizes`, in millilitres. It is 0 where the lesion is not marked."""
    are_alike = have_like_volumes(*studies)
    return [
        sum(
            (piece.size if are_alike else _box_size(piece)).volume_ml for piece in its if piece.size
        )
        for its in studies
    ]


def _box_size(piece: Finding | EarlierLesion) -> Size:
    recorded = piece.box_size if isinstance(piece, EarlierLesion) else None
    return recorded or Size.of_box(piece.cuboid)
