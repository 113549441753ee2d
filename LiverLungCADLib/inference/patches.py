"""What a classifier sees: the part of a scan around one cuboid, or a picture of a slice."""

import io
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from ..core.cuboid import Cuboid
from ..core.errors import InputError
from ..core.volume import Array, Volume, grid_affine
from ..imaging.resample import with_spacing
from ..registry.card import CropSpec

# Room for training to turn and move the frame.
_SLACK = 0.3

_LUNG_HU = -450
_REFERENCE_PIXELS = 224
_NOISE_HU = 25
_TABLE_FROM = 0.66
"""Air that begins below this share of the height lies in the table."""


def shown_size(cuboid: Cuboid, crop_spec: CropSpec) -> Array:
    """The cuboid with its margins, in millimetres."""
    size = np.multiply(cuboid.size, 1 + 2 * crop_spec.margin) + 2 * np.array(crop_spec.margin_mm)
    return np.asarray(size)


def field_size(cuboid: Cuboid, crop_spec: CropSpec) -> Array:
    """Square in the axial plane, so that a lesion keeps its shape."""
    if crop_spec.field_mm is not None:
        return np.array(crop_spec.field_mm)
    size = shown_size(cuboid, crop_spec)
    return np.array([size[:2].max(), size[:2].max(), max(size[2], size[:2].max() / 2)])


def surroundings(
    volume: Volume, cuboid: Cuboid, crop_spec: CropSpec, organ_hu: float | None = None
) -> Volume:
    """Crop a volume around a cuboid for a classifier, with room for training to turn the patch.

    The part is shifted by the organ's median `organ_hu`, clipped to the window of `crop_spec`,
    and averaged to the finest spacing that the patch can show.
    """
    field = field_size(cuboid, crop_spec)
    reach = field if crop_spec.field_mm is None else shown_size(cuboid, crop_spec) + 4
    part = volume.cropped(Cuboid.centred(cuboid.centre, reach * (1 + _SLACK)))
    shift = 0.0
    if crop_spec.organ_level_hu is not None and organ_hu is not None:
        shift = crop_spec.organ_level_hu - organ_hu
    slices, rows, columns = crop_spec.size
    pixels = field / (columns, rows, slices if slices > 3 else rows)
    spacing = np.maximum.reduce([part.spacing, pixels, np.array(crop_spec.finest_mm)])
    low, high = crop_spec.window_hu
    part = with_spacing(part, spacing, (low - shift, high - shift))
    voxels = part.voxels + shift
    if crop_spec.lungs_only:
        voxels = np.stack([lungs_only(plane, low) for plane in voxels])
    return replace(part, voxels=voxels.astype(np.float16))


def lungs_only(plane: Array, blank_hu: float) -> Array:
    """Blank beyond the lungs. Blurring and fresh noise hide the reconstruction kernel."""
    scale = len(plane) / _REFERENCE_PIXELS
    smooth = ndimage.gaussian_filter(plane.astype(np.float32), 1.2 * scale)
    parts, _ = ndimage.label(smooth < _LUNG_HU)
    sizes = np.bincount(parts.ravel())
    sizes[[0, *parts[0], *parts[-1]]] = 0  # Tissue, and the air in front and behind.
    for number, (rows, _) in enumerate(ndimage.find_objects(parts), 1):
        sizes[number] *= rows.start < _TABLE_FROM * len(plane)
    air = (sizes > 0.01 * plane.size)[parts]
    # Closing widely keeps the masses that lie on the pleura.
    radius = 16 * scale
    near = ndimage.distance_transform_edt(~air) <= radius if air.any() else air
    inside = ndimage.binary_fill_holes(ndimage.distance_transform_edt(near) > radius - 2 * scale)
    noise = np.random.default_rng(0).normal(0, _NOISE_HU, plane.shape)
    return np.where(inside, smooth + noise, blank_hu)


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
