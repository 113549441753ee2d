"""Telling whether a cuboid looks like anything that a classifier learned from."""

import numpy as np

from ..core.card import CropSpec, Familiar
from ..core.cuboid import Cuboid
from ..core.volume import Array, Volume
from ..imaging.masks import radii_in

_CORE_RADIUS, _AROUND_MM = 0.65, 3
_SOLID_HU = -300


def traits(part: Volume, cuboid: Cuboid, crop_spec: CropSpec) -> Array:
    """Its size, and the density of its core and of what lies around it in its own slices.

    A step of 1 is a size 1.4 times as large, or an eighth of the classifier's window.
    """
    region = part.cropped(cuboid.grown((_AROUND_MM, _AROUND_MM, 0)))
    values, radii = region.voxels.astype(np.float32), radii_in(region, cuboid)
    core, around = radii <= max(_CORE_RADIUS, radii.min()), radii >= min(1.2, radii.max())
    step_hu = _step_hu(crop_spec)
    size = 2 * np.log2(cuboid.axial_edge_mm)
    return np.array([size, values[core].mean() / step_hu, np.median(values[around]) / step_hu])


def is_ground_glass(part: Volume, cuboid: Cuboid, crop_spec: CropSpec) -> bool:
    """Whether its core still holds much air."""
    return bool(traits(part, cuboid, crop_spec)[1] * _step_hu(crop_spec) < _SOLID_HU)


def _step_hu(crop_spec: CropSpec) -> float:
    return (crop_spec.window_hu[1] - crop_spec.window_hu[0]) / 8


def is_familiar(part: Volume, cuboid: Cuboid, crop_spec: CropSpec, familiar: Familiar) -> bool:
    """Whether it lies within reach of a kind of example that several patients showed."""
    distances = np.linalg.norm(familiar.centres - traits(part, cuboid, crop_spec), axis=1)
    return bool(distances.min() <= familiar.reach)
