"""Real liver scans, changed as another scanner, dose or protocol would change them."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from LiverLungCADLib.core.volume import AIR_HU, Volume
from LiverLungCADLib.imaging.resample import with_spacing

_ANY_VALUE = (-1024, 3000)
_WIDTH_MM = 500


def _tissue(image):
    """Fat and air were clipped to one value. In a real scan, noise leaves them out of view."""
    return np.clip((image.voxels - image.voxels.min()) / 15, 0, 1)


def with_noise(image, hounsfield):
    grain = np.random.default_rng(0).standard_normal(image.voxels.shape, np.float32)
    grain = ndimage.gaussian_filter(grain, 0.5, axes=(1, 2))
    return Volume(image.voxels + _tissue(image) * grain * (hounsfield / grain.std()), image.affine)


def sharpened(image):
    """The finest detail and noise, doubled."""
    voxels = image.voxels.astype(np.float32)
    return Volume(2 * voxels - ndimage.gaussian_filter(voxels, 1.0, axes=(1, 2)), image.affine)


def in_slices(image, slice_mm):
    """Thin slices gain no detail here, only the noise that they would have."""
    other = with_spacing(image, (*image.spacing[:2], slice_mm), _ANY_VALUE)
    return with_noise(other, 15) if slice_mm < image.spacing[2] else other


def with_liver_shifted(image, mask, hounsfield):
    """Lesions move with the liver, so their contrast stays."""
    inside = ndimage.gaussian_filter((mask.voxels > 0).astype(np.float32), 0.7, axes=(1, 2))
    return Volume(image.voxels + inside * hounsfield, image.affine)


def in_whole_body(image, body):
    """In a wide field of view, between the parts of the scan `body` below and above its liver."""
    liver = np.flatnonzero(body.mask.voxels.any(axis=(1, 2)))
    ends = (np.s_[: liver[0] - 2], np.s_[liver[-1] + 3 :])
    below, above = (
        with_spacing(replace(body.image, voxels=body.image.voxels[end]), image.spacing, _ANY_VALUE)
        for end in ends
    )
    width = round(_WIDTH_MM / image.spacing[0])
    planes = []
    for part in (below, image, above):
        margins = [(0, 0), *(((width - n) // 2, (width - n + 1) // 2) for n in part.size[1::-1])]
        planes.append(np.pad(part.voxels, margins, constant_values=AIR_HU))
    start = [*((width - image.size[:2]) // 2), below.size[2]]
    return Volume(np.concatenate(planes), image.affine).moved(-image.spacing * start)
