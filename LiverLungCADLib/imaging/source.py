"""A volume that has been found and described, but not yet read."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..core.errors import InputError
from ..core.volume import Array, Volume
from .hounsfield import as_hounsfield
from .limits import LONGEST_EDGE_MM


@dataclass(frozen=True)
class Acquisition:
    """What the tags or the file's name say about when and how a volume was taken."""

    description: str = ""
    order: tuple[float, ...] = ()
    """Sorts a study's volumes by time. From DICOM: second of the day, series number and pass."""
    seconds_after_contrast: float | None = None
    derived: bool = False


@dataclass(frozen=True, eq=False)
class Source:
    name: str
    """For the screen only: a path or description may name the patient."""
    slices: int
    size: tuple[int, int]
    """Columns and rows."""
    affine: Array
    read_voxels: Callable[[], Array]
    acquisition: Acquisition = Acquisition()
    patient: str = ""
    """From DICOM tags, like `study`; for the screen, and to keep patients apart."""
    study: str = ""
    study_date: str = ""
    instance_uids: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def spacing(self) -> Array:
        return np.asarray(np.linalg.norm(self.affine[:3, :3], axis=0))

    @property
    def is_axial(self) -> bool:
        normal = np.cross(self.affine[:3, 0], self.affine[:3, 1])
        return int(np.abs(normal).argmax()) == 2

    @property
    def preference(self) -> tuple[bool, float, bool]:
        """Sorts the reconstruction that serves detection best first."""
        # The detector averages thinner slices, so they only take longer to read.
        distance = abs(self.spacing[2] - 2) + 10 * (self.spacing[2] > 3.01)
        return not self.is_axial, round(distance, 2), self.acquisition.derived

    def read_mask(self) -> Volume:
        """The values as they are stored."""
        return Volume(self.read_voxels(), self.affine, self.instance_uids, self.notes)

    def read_ct(self) -> Volume:
        volume = self.read_mask()
        return replace(volume, voxels=as_hounsfield(volume.voxels, self.name))

    def __post_init__(self) -> None:
        if not np.isfinite(self.affine).all() or abs(np.linalg.det(self.affine)) < 1e-9:
            raise InputError(f"{self.name} has no usable voxel spacing or orientation.")
        longest = (self.spacing * (*self.size, self.slices)).max()
        if longest > LONGEST_EDGE_MM:
            raise InputError(
                f"{self.name} is {longest:,.0f} mm long; the limit is {LONGEST_EDGE_MM:,} mm. "
                "Its spacing is probably not in millimetres."
            )
