"""Reading one volume from a path."""

from pathlib import Path

from ..core.errors import InputError
from ..core.volume import Volume
from .source import Source
from .survey import Survey, survey


def read_ct(path: Path, number: int | None = None, orientation: str | None = None) -> Volume:
    """The CT in a file, folder or zip, in Hounsfield units. `number` counts from 1."""
    with survey([path], orientation) as found:
        return one_source(found, number).read_ct()


def read_mask(path: Path) -> Volume:
    with survey([path]) as found:
        return one_source(found, None).read_mask()


def one_source(found: Survey, number: int | None) -> Source:
    """Of several reconstructions of one range, the finest; passes in time are not guessed at."""
    sources = found.choose([] if number is None else [number])
    best, *others = sorted(sources, key=lambda one: (not one.is_axial, one.spacing[2]))
    length = best.slices * best.spacing[2]
    for other in others:
        coarser = not other.is_axial or other.spacing[2] > 1.2 * best.spacing[2]
        if not coarser or (other.is_axial and other.slices * other.spacing[2] > 1.3 * length):
            raise InputError(f"Choose a volume with --volume N. {found.listing()}")
    return best
