"""Suggesting Couinaud segments from the shape of the liver."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from ..core.cuboid import Cuboid
from ..core.volume import Array, Volume
from ..imaging.resample import resample_to_box
from ..registry.card import InputSpec

INPUT_SIZE = (48, 48, 32)
"""Voxels along L, P and S."""


def segment_map(liver: Volume, spec: InputSpec, network: Callable[[Array], Array]) -> Volume:
    """The numbers 1 to 8. Beyond the liver lies the nearest segment, for lesions that bulge."""
    seen = resample_to_box(liver.padded(), field_of(liver, spec), INPUT_SIZE, (0, 1))
    numbers = network(shape_input(seen.voxels)[None])[0].argmax(axis=0).astype(np.uint8) + 1
    nearest = ndimage.distance_transform_edt(
        seen.voxels < 0.5, return_distances=False, return_indices=True
    )
    return Volume(numbers[tuple(nearest)], seen.affine)


def field_of(liver: Volume, spec: InputSpec) -> Cuboid:
    """The network's field, around the centre of mass of a mask."""
    centre = liver.to_patient(ndimage.center_of_mass(liver.voxels)[::-1])
    return Cuboid.centred(
        centre, np.multiply(INPUT_SIZE, (spec.pixel_mm, spec.pixel_mm, spec.slice_mm))
    )


def shape_input(liver: Array) -> Array:
    """(4, z, y, x): the share of each voxel that is liver, and the voxel's place in the field."""
    places = np.meshgrid(*(np.linspace(-2, 2, edge) for edge in liver.shape), indexing="ij")
    return np.stack([2 * liver, *places]).astype(np.float32)
