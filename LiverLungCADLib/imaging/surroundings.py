"""The part of a scan that a classifier sees of one cuboid."""

from dataclasses import replace

import numpy as np

from ..core.classifier_spec import Framing
from ..core.cuboid import Cuboid
from ..core.volume import Array, Volume
from .lung_slices import lungs_only
from .resample import with_spacing

# Room for training to turn and move the frame.
_SLACK = 0.3


def shown_size(cuboid: Cuboid, framing: Framing) -> Array:
    """The cuboid with its margins, in millimetres."""
    size = np.multiply(cuboid.size, 1 + 2 * framing.margin) + 2 * np.array(framing.margin_mm)
    return np.asarray(size)


def field_size(cuboid: Cuboid, framing: Framing) -> Array:
    """Square in the axial plane, so that a lesion keeps its shape."""
    if framing.field_mm is not None:
        return np.array(framing.field_mm)
    size = shown_size(cuboid, framing)
    return np.array([size[:2].max(), size[:2].max(), max(size[2], size[:2].max() / 2)])


def surroundings(
    volume: Volume, cuboid: Cuboid, framing: Framing, organ_hu: float | None = None
) -> Volume:
    """Cut out, levelled on the organ's median, clipped, and no finer than the frame can show."""
    field = field_size(cuboid, framing)
    reach = field if framing.field_mm is None else shown_size(cuboid, framing) + 4
    part = volume.cropped(Cuboid.centred(cuboid.centre, reach * (1 + _SLACK)))
    shift = 0.0
    if framing.organ_level_hu is not None and organ_hu is not None:
        shift = framing.organ_level_hu - organ_hu
    slices, rows, columns = framing.size
    pixels = field / (columns, rows, slices if slices > 3 else rows)
    spacing = np.maximum.reduce([part.spacing, pixels, np.array(framing.finest_mm)])
    low, high = framing.window_hu
    part = with_spacing(part, spacing, (low - shift, high - shift))
    voxels = part.voxels + shift
    if framing.lungs_only:
        voxels = np.stack([lungs_only(plane, low) for plane in voxels])
    return replace(part, voxels=voxels.astype(np.float16))
