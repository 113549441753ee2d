"""The forms in which a caller can give a CT scan."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from ..core.errors import InputError
from ..core.phase import PHASES, Phase, phase_named
from ..core.volume import Volume
from ..imaging.readers.in_memory import image_sources, is_image
from ..imaging.readers.source import Source
from ..imaging.readers.volume_files import parse_orientation
from ..imaging.survey import Survey, one_source, survey
from ..util.progress import Progress, silent
from . import Paths, as_paths

if TYPE_CHECKING:
    import SimpleITK as sitk
    from nibabel.spatialimages import SpatialImage

Image: TypeAlias = "sitk.Image | SpatialImage | Volume | Source"
Ct: TypeAlias = "Paths | Image | Iterable[Image]"
"""One case: DICOM folders or zips, or a volume file or an image in memory for each phase."""
StatedPhases = str | Sequence[str] | Mapping[int, str]
"""A name for each chosen volume in turn, or names by volume number, as in {2: "arterial"}."""


def read_ct(ct: Ct, *, volume: int | None = None, orientation: str | None = None) -> Volume:
    """Read one CT volume, in Hounsfield units, on the grid on which it is stored.

    Args:
        ct: A DICOM folder or zip; a NIfTI, NRRD or MHA file; or a SimpleITK or nibabel image.
        volume: Which of several, counted from 1. Of several reconstructions of one pass the
            default is the finest; between phases or patients you must choose.
        orientation: Where the axes point in a file that does not say, such as "LPS".
    """
    with surveyed(ct, orientation) as found:
        return one_source(found, volume).read_ct()


@contextmanager
def surveyed(ct: Ct, orientation: str | None, progress: Progress = silent) -> Iterator[Survey]:
    """As `imaging.survey.survey`, which takes paths alone."""
    if not (given := as_list(ct)):
        raise InputError("No CT was given.")
    if len(paths := paths_in(given)) == len(given):
        with survey(paths, orientation, progress) as found:
            yield found
        return
    found, axes = Survey("the images"), parse_orientation(orientation) if orientation else None
    for number, image in enumerate(given, 1):
        found.sources += image_sources(image, f"image {number}", axes)
    yield found


def as_list(ct: Ct) -> list[Any]:
    """Its paths or images, one or several."""
    # A SimpleITK image can be iterated over too, voxel by voxel.
    is_one = isinstance(ct, str) or is_image(ct)
    several = isinstance(ct, Iterable) and not is_one
    return list(ct) if several else [ct]  # type: ignore[arg-type]


def paths_in(given: Sequence[Any]) -> list[Path]:
    """Those of `given` that are no images."""
    return as_paths([item for item in given if isinstance(item, str | os.PathLike)])


def required_phase(name: str) -> Phase:
    """The phase that a caller named. An unknown name is refused."""
    if (phase := phase_named(name)) is None:
        raise InputError(f"Unknown phase {name!r}: choose from {', '.join(PHASES)}.")
    return phase


def stated_phases(
    phases: StatedPhases, numbered: Sequence[Source], chosen: Sequence[Source]
) -> dict[Source, Phase]:
    """The phase of each volume that the user named. "2=arterial" names one by its number."""
    if isinstance(phases, Mapping):
        phases = [f"{number}={name}" for number, name in phases.items()]
    statements, stated = [phases] if isinstance(phases, str) else phases, {}
    for place, statement in enumerate(statements):
        number, _, name = (part.strip().lower() for part in statement.rpartition("="))
        phase = required_phase(name)
        if not number and len(statements) == len(chosen):
            stated[chosen[place]] = phase
        elif number.isdecimal() and 1 <= int(number) <= len(numbered):
            stated[numbered[int(number) - 1]] = phase
        else:
            raise InputError(
                f"Say which volume is the {phase} phase, by its number from 1 to {len(numbered)}.",
                f"--phase N={phase}",
            )
    return stated
