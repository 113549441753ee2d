"""Files that hold whole volumes: NIfTI, NRRD and MetaImage."""

import gzip
from pathlib import Path

import numpy as np

from ...core.errors import InputError
from ...core.volume import Array, Volume
from ...util.files import scratch_folder, write_atomically
from ..resample import as_itk_image, without_shear
from .nifti import FLIP_RAS_LPS, PAIR_SUFFIXES, nifti_sources
from .source import Source

NIFTI_SUFFIXES = (".nii", ".nii.gz")
SUFFIXES = (*NIFTI_SUFFIXES, *PAIR_SUFFIXES, ".nrrd", ".nhdr", ".mha", ".mhd")


def is_volume_file(path: Path) -> bool:
    """Whether its name is that of a NIfTI, NRRD or MetaImage file."""
    return path.name.lower().endswith(SUFFIXES)


def parse_orientation(code: str) -> Array:
    """The directions, as columns, of axes that point as the letters say: `LPS`, `RAS`, ..."""
    letters = code.strip().upper()
    axes = np.array([[(c == to) - (c == away) for c in letters] for to, away in ("LR", "PA", "SI")])
    if len(letters) != 3 or not np.linalg.det(axes):
        raise InputError(f"Orientation {code!r} must have one each of L or R, P or A, and S or I.")
    return axes


def volume_file_sources(
    path: Path, name: str, stated_axes: Array | None = None, *, is_mask: bool = False
) -> list[Source]:
    """A source for each volume in a file. `stated_axes` serves if it has no orientation."""
    if path.name.lower().endswith((*NIFTI_SUFFIXES, *PAIR_SUFFIXES)):
        return nifti_sources(path, name, stated_axes, is_mask)
    from .itk_files import itk_sources  # SimpleITK is slow to import.

    return itk_sources(path, name, stated_axes, is_mask)


def write_volume(volume: Volume, path: Path) -> None:
    """Write NIfTI, NRRD or MetaImage, by the suffix, whole or not at all."""
    write_atomically({path: volume_bytes(volume, path.name)})


def check_writable_format(name: str) -> None:
    """Refuse all but single files: a header apart from its voxels cannot be written atomically."""
    suffixes = (*NIFTI_SUFFIXES, ".nrrd", ".mha")
    if not name.lower().endswith(suffixes):
        raise InputError(f"{name} must end in one of {', '.join(suffixes)}.")


def as_written(volume: Volume, name: str) -> Volume:
    """On the grid that a file of this name gets. Slicer and ITK refuse a sheared NIfTI."""
    if volume.is_sheared and name.lower().endswith(NIFTI_SUFFIXES):
        return without_shear(volume, is_mask=volume.voxels.dtype.kind == "u")
    return volume


def volume_bytes(volume: Volume, name: str) -> bytes:
    """The file's content, in the format that the end of `name` asks for."""
    check_writable_format(name)
    name = name.lower()
    if name.endswith(NIFTI_SUFFIXES):
        content = _nifti_bytes(as_written(volume, name))
        return gzip.compress(content, 1, mtime=0) if name.endswith(".gz") else content
    import SimpleITK as sitk

    with scratch_folder() as folder:
        staged = folder / f"volume.{name.rpartition('.')[2]}"
        try:
            sitk.WriteImage(as_itk_image(volume), str(staged), useCompression=True)
            sitk.ReadImage(str(staged))  # ITK does not notice every write that was cut short.
        except RuntimeError as error:
            raise InputError(
                f"The volume could not be written in {folder.parent}; is that folder full?"
            ) from error
        return staged.read_bytes()


def _nifti_bytes(volume: Volume) -> bytes:
    import nibabel  # It writes to memory. Slicer does not bundle it.

    nifti = nibabel.Nifti1Image(volume.voxels.T, FLIP_RAS_LPS @ volume.affine)
    nifti.header.set_xyzt_units("mm")
    nifti.set_sform(nifti.affine, "scanner")
    return nifti.to_bytes()
