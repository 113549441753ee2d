"""Operations on masks that organs and lesions share."""

import numpy as np
from scipy import ndimage

from ..core.volume import Array


def filled_in_plane(mask: Array) -> Array:
    """Fill what each axial slice encloses, even where the hole is open above or below."""
    in_plane = ndimage.generate_binary_structure(2, 1)[None]
    return np.asarray(ndimage.binary_fill_holes(mask, in_plane))
