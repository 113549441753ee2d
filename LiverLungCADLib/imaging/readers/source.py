"""A volume that has been found and described, but not yet read."""

import re
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from ...core.errors import InputError
from ...core.volume import Array, ImageNumbers, Volume, empty_grid
from ...util.threads import in_background
from .hounsfield import as_hounsfield
from .limits import FARTHEST_MM, FINEST_SPACING_MM, LONGEST_EDGE_MM

if TYPE_CHECKING:
    from .dicom.frames import Frame

PROJECTIONS = r"\b(mip|minip|min ip|max ip|maximum|minimum|vrt)\b"
_VIRTUALLY_UNENHANCED = r"\b(vnc|vue|vui|virt\w* (non|un|nat)\w*|mat removed)\b"
_MATERIAL_MAPS = (
    r"\b(iodine (map|overlay|density|no water|water)|z ?eff\w*|eff\w* (z|atomic)|electron density"
    r"|mat (specific|fractional|value based)|subtraction)\b"
)
# Monoenergetic images in this range look like those of an ordinary 120 kV scan.
_ORDINARY_KEV = (60, 80)
_REAL_YEARS = range(1901, 2500)
"""Wide, since anonymisers shift dates by centuries and keep their intervals."""


def real_date(text: str) -> str:
    """A date in ISO. Empty for none, and for a placeholder such as 00010101 or 19000101."""
    with suppress(ValueError):
        day = datetime.strptime(re.sub("[.-]", "", text), "%Y%m%d").date()
        return day.isoformat() if day.year in _REAL_YEARS else ""
    return ""


def in_words(text: str) -> str:
    """Lower case, with single spaces for all punctuation."""
    return re.sub(r"[\W_]+", " ", text.lower())


@dataclass(frozen=True)
class Acquisition:
    """A volume's description, time and reconstruction, as far as they are known."""

    description: str = ""
    order: tuple[float, ...] = ()
    """Sorts a study's volumes by time. From DICOM: second of the day, series number and pass."""
    seconds_after_contrast: float | None = None
    derived: bool = False
    reconstruction: str = ""
    """The image type and, if it is monoenergetic, the energy, as in "ORIGINAL AXIAL 70 keV"."""
    number: float = 0
    """DICOM's acquisition number; 0 if it is not known."""

    @property
    def second_of_day(self) -> float | None:
        """None also for midnight, which anonymisers write."""
        return (self.order[0] or None) if len(self.order) == 3 else None

    @property
    def kev(self) -> int | None:
        """The energy of a monoenergetic image."""
        match = re.search(r"(?<!\d)(\d{2,3})(?: 0+)? ?kev|\bmono ?e (\d{2,3})\b", self._words)
        return int(match[1] or match[2]) if match else None

    @property
    def is_virtually_unenhanced(self) -> bool:
        """Whether it is a spectral image with the iodine taken out (VNC)."""
        return bool(re.search(_VIRTUALLY_UNENHANCED, self._words))

    @property
    def alteration(self) -> int:
        """How far the values are from ordinary CT.

        0 is ordinary, 1 an unusual energy, 2 iodine taken out, and 3 a map or a projection.
        """
        if re.search(f"{_MATERIAL_MAPS}|{PROJECTIONS}", self._words):
            return 3
        if self.is_virtually_unenhanced:
            return 2
        return int(self.kev is not None and not _ORDINARY_KEV[0] <= self.kev <= _ORDINARY_KEV[1])

    @property
    def _words(self) -> str:
        return in_words(f"{self.description} {self.reconstruction}")


@dataclass(frozen=True, eq=False)
class Source:
    """A volume's description, and the way to read its voxels. `affine` is as a `Volume`'s."""

    name: str
    """For the screen only: a path or description may name the patient."""
    slices: int
    size: tuple[int, int]
    """Columns and rows."""
    affine: Array
    read_voxels: Callable[[], Array]
    acquisition: Acquisition = field(default_factory=Acquisition)
    patient: str = ""
    """From DICOM tags, like `study`; for the screen, and to keep patients apart."""
    study: str = ""
    study_date: str = ""
    instance_uids: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    image_numbers: ImageNumbers | None = None
    frames: Sequence["Frame"] = field(default=(), repr=False)
    """Its DICOM images, in order along the stack."""
    _ahead: list[Future[Volume]] = field(default_factory=list, init=False, repr=False)

    @classmethod
    def of(cls, volume: Volume, name: str) -> Self:
        """The source of a volume in memory. Reading gives a copy, since it clips in place."""
        columns, rows, slices = volume.size.tolist()
        return cls(
            name,
            slices,
            (columns, rows),
            volume.affine,
            volume.voxels.copy,
            instance_uids=volume.instance_uids,
            notes=volume.notes,
            image_numbers=volume.image_numbers,
        )

    @property
    def grid(self) -> Volume:
        """The grid on which it is stored, without its values."""
        return empty_grid((*self.size, self.slices), self.affine)

    @property
    def spacing(self) -> Array:
        """Millimetres between voxels along i, j and k."""
        return np.asarray(np.linalg.norm(self.affine[:3, :3], axis=0))

    @property
    def date(self) -> str:
        """Its study's date in ISO. Empty without one, or for an anonymiser's placeholder."""
        return real_date(self.study_date)

    @property
    def is_axial(self) -> bool:
        """Whether its slices are nearer to axial than to coronal or sagittal."""
        normal = np.cross(self.affine[:3, 0], self.affine[:3, 1])
        return int(np.abs(normal).argmax()) == 2

    @property
    def preference(self) -> tuple[int, bool, bool, float]:
        """Sorts the reconstruction that serves detection best first."""
        # The detector averages thinner slices, so they only take longer to read.
        distance = abs(self.spacing[2] - 2) + 10 * (self.spacing[2] > 3.01)
        acquisition = self.acquisition
        return acquisition.alteration, not self.is_axial, acquisition.derived, round(distance, 2)

    def read_mask(self) -> Volume:
        """The values as they are stored."""
        voxels = self.read_voxels()
        return Volume(voxels, self.affine, self.instance_uids, self.notes, self.image_numbers)

    def read_ct(self) -> Volume:
        """Read it in Hounsfield units. Values that cannot be such are refused."""
        return self._ahead.pop().result() if self._ahead else self._read_ct()

    def read_ahead(self) -> None:
        """Begin the next `read_ct` in a thread."""
        if not self._ahead:
            self._ahead.append(in_background(self._read_ct))

    def close(self) -> None:
        """Let go of what was read ahead and never used, so that its files can be removed."""
        wait(self._ahead)
        self._ahead.clear()

    def _read_ct(self) -> Volume:
        volume = self.read_mask()
        return replace(volume, voxels=as_hounsfield(volume.voxels, self.name))

    def __post_init__(self) -> None:
        # NaN fails every comparison.
        in_range = (np.abs(self.affine) < FARTHEST_MM).all() and self.spacing.min() > 0
        if not in_range or abs(np.linalg.det(self.affine[:3, :3] / self.spacing)) < 0.3:
            raise InputError(f"{self.name} has no usable voxel spacing or orientation.")
        longest = (self.spacing * (*self.size, self.slices)).max()
        if longest > LONGEST_EDGE_MM:
            raise InputError(
                f"{self.name} is {longest:,.0f} mm long; the limit is {LONGEST_EDGE_MM:,} mm. "
                "Its spacing is probably not in millimetres."
            )
        if self.spacing.min() < FINEST_SPACING_MM:
            raise InputError(
                f"{self.name} has a voxel spacing of {self.spacing.min():.2g} mm; the limit is "
                f"{FINEST_SPACING_MM} mm. Its spacing is probably not in millimetres."
            )


def file_sources(
    path: Path,
    name: str,
    size: Sequence[int],
    affine: Array,
    count: int,
    read: Callable[[int], Array],
    notes: tuple[str, ...] = (),
) -> list[Source]:
    """A source for each of a file's `count` volumes, which `read` gives by their numbers."""
    return [
        Source(
            name if count == 1 else f"{name}, volume {number + 1}",
            size[2],
            (size[0], size[1]),
            affine,
            partial(read, number),
            Acquisition(path.name) if count == 1 else Acquisition(order=(number,)),
            notes=notes,
        )
        for number in range(count)
    ]


def stated_affine(axes: Array | None, spacing: Array, name: str) -> Array:
    """The geometry of a file that has none, from the axes that the user stated."""
    if axes is None:
        raise InputError(
            f"{name} has no orientation, so left and right are unknown. State where its three "
            "axes point, such as LPS.",
            "--orientation LPS",
        )
    affine = np.eye(4)
    affine[:3, :3] = axes * spacing
    return affine
