"""Turning stored values into whole Hounsfield units, and refusing those that are none."""

import numpy as np

from ...core.errors import InputError
from ...core.volume import AIR_HU, Array

LOWEST_HU = -1024


@np.errstate(over="ignore", invalid="ignore")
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
    low, high = float(values.min()), float(values.max())
    span = f"its values run from {low:.4g} to {high:.4g}"
    if high - low < 50:
        return f"{span}, so it is normalised or a mask"
    if low >= 0 and high <= 255:
        return f"{span}, so it was windowed to 8 bits"
    return _offset(values, span, air_is_nan)


def _offset(values: Array, span: str, air_is_nan: bool) -> str | None:
    """Padding can have any value, so an offset shows in where air and soft tissue lie."""

    def share(low: float, high: float) -> float:
        return float(np.mean((values > low) & (values < high)))

    tissue = float(np.quantile(values, 0.92))
    guess = 2 ** round(np.log2(max(abs(tissue), 1024)))
    if values.min() >= 0 and not air_is_nan:
        return f"{span} with nothing below water, so it is offset (by {guess}?) or not CT"
    if share(850, np.inf) > 0.1 and share(-1000, -60) < 0.002:
        return f"its soft tissue lies near {tissue:.0f}, so it is offset (by {guess}?)"
    # A crop of lung has little soft tissue either, but nothing in it is far darker than air.
    if tissue < -700 and share(-200, 300) < 0.04 and share(-np.inf, -1080) > 0.1:
        return (
            f"its soft tissue lies near {tissue:.0f}, so it is offset (by -{guess}?), as when the "
            "rescale intercept is applied twice"
        )
    return None
