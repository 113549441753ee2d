"""What a network sees of a scan. Training and inference share it."""

from typing import Any, TypeVar

import numpy as np

from ..core.volume import Volume, grid_affine
from ..imaging.masks import organ_median
from ..imaging.resample import averaged, with_spacing
from ..registry.bundle.preprocessing import BundleInput
from ..registry.card import Architecture, InputSpec

Values = TypeVar("Values", bound=Any)


def scale_to_window(hounsfield: Values, window_hu: tuple[float, float]) -> Values:
    """Map the window of a float array or tensor to -2..2, about what ImageNet weights expect."""
    low, high = window_hu
    scaled: Values = hounsfield.clip(low, high)
    scaled -= low
    scaled *= 4 / (high - low)
    scaled -= 2
    return scaled


def network_input(
    volume: Volume, spec: InputSpec, architecture: Architecture, organ: Volume | None = None
) -> Volume:
    """An axis-aligned volume on the network's grid, levelled on `organ` and clipped."""
    if isinstance(spec, BundleInput):
        return _as_monai_resamples(volume, spec)
    shift = 0.0
    if spec.organ_level_hu is not None and organ is not None:
        shift = spec.organ_level_hu - organ_median(volume, organ)
    slice_mm = spec.slice_mm if architecture.is_3d else max(spec.slice_mm, volume.spacing[2])
    low, high = spec.window_hu
    spacing = (spec.pixel_mm, spec.pixel_mm, slice_mm)
    resampled = with_spacing(volume, spacing, (low - shift, high - shift))
    resampled.voxels[...] += np.float32(shift)
    return resampled


def _as_monai_resamples(volume: Volume, spec: BundleInput) -> Volume:
    """Interpolated, not averaged, from the centre of the network's first voxel; clipped last."""
    steps, last = np.divide(spec.spacing_mm, volume.spacing), volume.size - 1
    size = np.round(last / steps + 1).astype(int)
    first = np.where(np.isin(range(3), spec.reversed_axes), last - (size - 1) * steps, 0)
    centres = [
        (start + step * np.arange(new)).clip(0, old - 1)
        for start, step, new, old in zip(first, steps, size, volume.size, strict=True)
    ]
    voxels = averaged(volume, centres, np.ones(3), (-np.inf, np.inf))
    voxels.clip(*spec.window_hu, out=voxels)
    return Volume(voxels, grid_affine(spec.spacing_mm, volume.to_patient(first)))
