"""Telling Hounsfield units from values that only look like CT."""

import numpy as np

from ..core.errors import InputError
from ..core.volume import AIR_HU, Array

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
