"""What a network sees of a scan. Training and inference share it."""

from dataclasses import replace

import numpy as np

from ..core.card import Architecture, InputSpec
from ..core.volume import Volume
from ..imaging.masks import organ_median
from ..imaging.resample import with_spacing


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
