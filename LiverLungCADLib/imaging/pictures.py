"""Pictures of single slices, such as PNG and JPEG files, as a classifier's input."""

import io
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image

from ..core.card import CropSpec
from ..core.errors import InputError
from ..core.volume import Volume, grid_affine

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff")


File = Path | zipfile.Path


def read_picture(file: File, crop_spec: CropSpec) -> Volume:
    """One slice of the frame's size. Black and white become the ends of the frame's window."""
    try:
        picture = Image.open(io.BytesIO(file.read_bytes()))
        if picture.mode.startswith(("I", "F")):
            raise InputError(f"{file} has more than 8 bits a pixel. Save it in a display window.")
        grey = picture.convert("L").resize(crop_spec.size[:0:-1], Image.Resampling.BILINEAR)
    except (OSError, zipfile.BadZipFile, Image.DecompressionBombError) as error:
        raise InputError(f"{file} cannot be read as a picture.") from error
    low, high = crop_spec.window_hu
    voxels = np.asarray(grey, np.float32)[None] * ((high - low) / 255) + low
    return Volume(voxels, grid_affine((1, 1, 1), (0, 0, 0)))
