"""What a network sees of a scan. Training and inference share it."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from ..core.card import Architecture, InputSpec
from ..core.volume import Volume
from ..imaging.resample import mask_on_grid, with_spacing


def organ_median(volume: Volume, organ: Volume) -> float:
    """The median value inside the mask, which may lie on another grid."""
    part = volume.cropped(organ.bounds)
    every = np.maximum(1, np.floor(3 / part.spacing + 0.01)).astype(int)
    sample = Volume(
        part.voxels[:: every[2], :: every[1], :: every[0]], part.affine @ np.diag([*every, 1])
    )
    return float(np.median(sample.voxels[mask_on_grid(organ, sample) > 0]))


def crop_to_mask(volume: Volume, mask: Volume, margin_mm: tuple[float, float, float]) -> Volume:
    (region,) = ndimage.find_objects((mask.voxels > 0).astype(np.uint8))
    return volume.cropped(mask.cuboid_of(region).grown(margin_mm))


def network_input(
    volume: Volume, spec: InputSpec, architecture: Architecture, organ: Volume | None = None
) -> Volume:
    """An axis-aligned volume on the network's grid, levelled on `organ` and clipped."""
    shift = 0.0
    if spec.organ_level_hu is not None and organ is not None:
        shift = spec.organ_level_hu - organ_median(volume, organ)
    slice_mm = spec.slice_mm if architecture.is_3d else max(spec.slice_mm, volume.spacing[2])
    low, high = spec.window_hu
    spacing = (spec.pixel_mm, spec.pixel_mm, slice_mm)
    resampled = with_spacing(volume, spacing, (low - shift, high - shift))
    return replace(resampled, voxels=resampled.voxels + np.float32(shift))
