"""A volume that has been found and described, but not yet read."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ...core.errors import InputError
from ...core.volume import AIR_HU, Array, Volume
from .limits import LONGEST_EDGE_MM

LOWEST_HU = -1024


def as_hounsfield(voxels: Array, name: str) -> Array:
    """Whole Hounsfield units, with NaN and padding as air. It may reuse the memory of `voxels`."""
    sample = voxels[:: len(voxels) // 48 + 1, ::3, ::3].astype(np.float32)
    cause = _why_not_hounsfield(sample[np.isfinite(sample)], np.isnan(sample).mean() > 0.01)
    if cause:
        raise InputError(f"{name} is not CT in Hounsfield units: {cause}.")
    if voxels.dtype == np.int16 and voxels.flags.writeable:
        return np.asarray(np.maximum(voxels, LOWEST_HU, out=voxels))
    result = np.empty(voxels.shape, np.int16)
    for plane, values in zip(result, voxels, strict=True):
        finite = np.nan_to_num(values.astype(np.float32), nan=AIR_HU, posinf=AIR_HU)
        plane[:] = np.rint(finite).clip(LOWEST_HU, np.iinfo(np.int16).max)
    return result


def _why_not_hounsfield(values: Array, air_is_nan: bool) -> str | None:
    if not values.size or values.min() == values.max():
        return "all its voxels have the same value"
    low, high = values.min(), values.max()
    span = f"its values run from {low:.4g} to {high:.4g}"
    if high - low < 50:
        return f"{span}, so it is normalised or a mask"
    if low >= 0 and high <= 255:
        return f"{span}, so it was windowed to 8 bits"
    if low >= 0 and not air_is_nan:
        return f"{span} with nothing below water, so it is offset (by 1024?) or not CT"
    shifted_tissue = np.mean((values > 850) & (values < 1200))
    if shifted_tissue > 0.1 and np.mean((values > -1000) & (values < -60)) < 0.002:
        return "its soft tissue lies near 1000, so it is offset (by 1024?)"
    return None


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
