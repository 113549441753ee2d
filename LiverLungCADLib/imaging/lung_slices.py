"""Taking from a chest slice what tells its scanner, and leaving what lies in the lungs."""

import numpy as np
from scipy import ndimage

from ..core.volume import Array

_LUNG_HU = -450
_REFERENCE_PIXELS = 224
_NOISE_HU = 25
_TABLE_FROM = 0.66
"""Air that begins below this share of the height lies in the table."""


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
