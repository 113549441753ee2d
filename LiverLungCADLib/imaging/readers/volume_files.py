"""Files that hold whole volumes: NIfTI, NRRD and MetaImage."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import SimpleITK as sitk

from ...core.errors import InputError
from ...core.volume import Array, Volume
from .limits import check_size
from .nifti import FLIP_RAS_LPS, nifti_sources, stated_affine
from .source import Acquisition, Source

NIFTI_SUFFIXES = (".nii", ".nii.gz")
SUFFIXES = (*NIFTI_SUFFIXES, ".nrrd", ".nhdr", ".mha", ".mhd")


def is_volume_file(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES)


def parse_orientation(code: str) -> Array:
    """The directions, as columns, of axes that point as the letters say: `LPS`, `RAS`, ..."""
    letters = code.strip().upper()
    axes = np.array([[(c == to) - (c == away) for c in letters] for to, away in ("LR", "PA", "SI")])
    if len(letters) != 3 or not np.linalg.det(axes):
        raise InputError(f"Orientation {code!r} must have one each of L or R, P or A, and S or I.")
    return axes


def volume_file_sources(path: Path, name: str, stated_axes: Array | None = None) -> list[Source]:
    if path.name.lower().endswith(NIFTI_SUFFIXES):
        return nifti_sources(path, name, stated_axes)
    with _itk_reader(path, name) as reader:
        reader.ReadImageInformation()
    size, dimension = reader.GetSize(), reader.GetDimension()
    check_size(name, (*size, reader.GetNumberOfComponents()))
    affine = np.eye(4)
    directions = np.reshape(reader.GetDirection(), (dimension, dimension))[:3, :3]
    affine[:3, :3] = directions * reader.GetSpacing()[:3]
    affine[:3, 3] = reader.GetOrigin()[:3]
    if _is_nrrd(path) and not reader.HasMetaDataKey("NRRD_space"):
        affine = stated_affine(stated_axes, np.array(reader.GetSpacing()[:3]), name)
    count = reader.GetNumberOfComponents() * int(np.prod(size[3:]))
    return [
        Source(
            name if count == 1 else f"{name}, volume {number + 1}",
            size[2],
            size[:2],
            affine,
            partial(_read_volume, path, name, number),
            Acquisition(path.name) if count == 1 else Acquisition(order=(number,)),
        )
        for number in range(count)
    ]


def _is_nrrd(path: Path) -> bool:
    return path.suffix.lower() in (".nrrd", ".nhdr")


def _read_volume(path: Path, name: str, number: int) -> Array:
    with _itk_reader(path, name) as reader:
        image = reader.Execute()
    voxels = sitk.GetArrayViewFromImage(image)
    if image.GetNumberOfComponentsPerPixel() > 1:
        voxels = np.moveaxis(voxels, -1, 0)
    return np.array(voxels.reshape(-1, *voxels.shape[-3:])[number])


@contextmanager
def _itk_reader(path: Path, name: str) -> Iterator[sitk.ImageFileReader]:
    reader = sitk.ImageFileReader()
    reader.SetImageIO("NrrdImageIO" if _is_nrrd(path) else "MetaImageIO")
    with TemporaryDirectory(prefix="liverlungcad-") as folder:
        text = str(path)
        unspellable = not text.isascii() if os.name == "nt" else not text.isprintable()
        if unspellable or not path.suffix.islower():  # ITK cannot open such names.
            text = str(shutil.copyfile(path, Path(folder) / f"volume{path.suffix.lower()}"))
        reader.SetFileName(text)
        try:
            yield reader
        except RuntimeError as error:
            cause = str(error).strip().splitlines()[-1].strip().rstrip(".")
            raise InputError(f"{name} is damaged or cut short ({cause}).") from error


def write_volume(volume: Volume, path: Path) -> None:
    """Write NIfTI, NRRD or MetaImage, by the suffix. The caller makes it atomic."""
    if path.name.lower().endswith(NIFTI_SUFFIXES):
        import nibabel  # SimpleITK would square a sheared grid.

        nifti = nibabel.Nifti1Image(volume.voxels.T, FLIP_RAS_LPS @ volume.affine)
        nifti.header.set_xyzt_units("mm")
        nifti.set_sform(nifti.affine, "scanner")
        nibabel.save(nifti, path)
        return
    image = sitk.GetImageFromArray(volume.voxels)
    image.SetSpacing(volume.spacing.tolist())
    image.SetDirection((volume.affine[:3, :3] / volume.spacing).ravel().tolist())
    image.SetOrigin(volume.affine[:3, 3].tolist())
    sitk.WriteImage(image, str(path), useCompression=True)
