"""SimpleITK and nibabel images. None is written to disk, since its tags may name the patient."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import InputError
from ...core.volume import Array, Volume
from .limits import check_size
from .nifti import FLIP_RAS_LPS, MILLIMETRES_PER_UNIT
from .source import Source, file_sources, stated_affine


def is_image(given: object) -> bool:
    """Whether it holds voxels, and so is neither a path nor a list of things."""
    return isinstance(given, np.ndarray | Volume | Source) or any(
        hasattr(given, name) for name in ("GetPixel", "dataobj")
    )


def image_sources(
    image: object, name: str, stated_axes: Array | None = None, *, is_mask: bool = False
) -> list[Source]:
    """A source for each volume in an image. `stated_axes` serves if it has no orientation."""
    if isinstance(image, Source):
        return [image]
    if isinstance(image, Volume):
        return [Source.of(image, name)]
    if hasattr(image, "GetPixel"):
        return _itk_sources(image, name, is_mask)
    return _nibabel_sources(image, name, stated_axes, is_mask)


def _itk_sources(image: Any, name: str, is_mask: bool) -> list[Source]:
    import SimpleITK as sitk

    from .itk_files import itk_affine, volume_of

    size, components = image.GetSize(), image.GetNumberOfComponentsPerPixel()
    check_size(name, (*size, components), is_mask=is_mask)
    _check_real(sitk.GetArrayViewFromImage(image).dtype, name)
    count = components * math.prod(size[3:])
    return file_sources(
        Path("image"), name, size, itk_affine(image), count, lambda n: volume_of(image, n)
    )


def _nibabel_sources(
    image: Any, name: str, stated_axes: Array | None, is_mask: bool
) -> list[Source]:
    import nibabel

    if not isinstance(image, nibabel.Nifti1Pair | nibabel.MGHImage):
        raise InputError(
            f"Cannot read {name}, of type {type(image).__name__}. Give either paths, or images "
            "that know where they lie: SimpleITK's, nibabel's NIfTI, or Volumes."
        )
    size = [int(edge) for edge in image.shape]
    check_size(name, size, is_mask=is_mask)
    _check_real(image.get_data_dtype(), name)
    header: Any = image.header
    is_nifti = isinstance(image, nibabel.Nifti1Pair)
    if is_nifti and not (header["sform_code"] or header["qform_code"]):
        # nibabel has made up an affine, which would guess at left and right.
        affine = stated_affine(stated_axes, np.array(header.get_zooms()[:3]), name)
    else:
        affine = FLIP_RAS_LPS @ image.affine
    affine[:3] *= MILLIMETRES_PER_UNIT.get(int(header["xyzt_units"]) & 7, 1) if is_nifti else 1

    def read(number: int) -> Array:
        place = np.unravel_index(number, size[3:], order="F") if size[3:] else ()
        voxels = np.asarray(image.dataobj[(..., *place)]).T
        return voxels.astype(voxels.dtype.newbyteorder("="), order="C")

    path = Path(image.get_filename() or "image")  # Its name may tell its phase.
    return file_sources(path, name, size, affine, math.prod(size[3:]), read)


def _check_real(kind: np.dtype[Any], name: str) -> None:
    if kind.kind not in "buif":
        raise InputError(f"{name} holds colour or complex values, not CT.")
