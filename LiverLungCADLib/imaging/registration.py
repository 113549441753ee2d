"""Aligning two phases on the organ, which breathing moves against the rest of the body."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from ..core.cuboid import Point, as_point
from ..core.volume import Array, Volume
from .resample import as_itk_image, mask_on_grid, with_spacing

_GRID_MM = 3.0
_WINDOW = (-150, 200)
_MARGIN_MM = 40
_LEAST_SHARED = 0.3


def find_shift(
    reference: Volume,
    reference_organ: Volume,
    moving: Volume,
    moving_organ: Volume,
    least_dice: float = 0.8,
) -> Point | None:
    """What to add to positions in `moving` to reach the same tissue in `reference`.

    A shift, and no turn, keeps cuboids along the patient's axes. None if the organs do not meet.
    """
    fixed = _around(reference, reference_organ)
    near_organ = ndimage.binary_dilation(mask_on_grid(reference_organ, fixed), iterations=3)
    # Centres mislead when a phase covers part of the organ; the table's position, if it was moved.
    starts = [np.zeros(3), _centre(reference_organ) - _centre(moving_organ)]

    def agreement(shift: Array) -> float:
        return _dice(reference, reference_organ, moving.moved(shift), moving_organ.moved(shift))

    start = max(starts, key=agreement)
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsMattesMutualInformation(32)
    method.SetMetricFixedMask(as_itk_image(Volume(near_organ.astype(np.uint8), fixed.affine)))
    method.SetMetricSamplingStrategy(method.REGULAR)
    method.SetMetricSamplingPercentagePerLevel([0.5, 0.1], seed=1)
    # Gradients are needed at the samples alone, not over the whole of both images.
    method.MetricUseFixedImageGradientFilterOff()
    method.MetricUseMovingImageGradientFilterOff()
    method.SetShrinkFactorsPerLevel([2, 1])
    method.SetSmoothingSigmasPerLevel([4.0, 1.5])
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(3.0, 0.05, 60, gradientMagnitudeTolerance=1e-9)
    method.SetInitialTransform(sitk.TranslationTransform(3, (-start).tolist()))
    try:
        found = method.Execute(as_itk_image(fixed), as_itk_image(_around(moving, moving_organ)))
    except RuntimeError:  # ITK's way to say that the images do not overlap.
        return None
    shift = -np.array(found.GetParameters())
    return as_point(shift.round(1)) if agreement(shift) >= least_dice else None


def _around(volume: Volume, organ: Volume) -> Volume:
    return with_spacing(volume.cropped(organ.bounds.grown(_MARGIN_MM)), [_GRID_MM] * 3, _WINDOW)


def _centre(mask: Volume) -> Array:
    return mask.to_patient(np.argwhere(mask.voxels).mean(axis=0)[::-1])


def _dice(first: Volume, first_organ: Volume, second: Volume, second_organ: Volume) -> float:
    """Of the two organs, where both scans show them."""
    shared = np.count_nonzero(first_organ.voxels & mask_on_grid(second_organ, first_organ))
    shared_ml = shared * first_organ.voxel_ml
    pairs = ((first_organ, second), (second_organ, first))
    smaller_ml = min(organ.voxels.sum() * organ.voxel_ml for organ, _ in pairs)
    if shared_ml < _LEAST_SHARED * smaller_ml:
        return 0.0
    seen_ml = sum(
        organ.cropped(other.bounds).voxels.sum() * organ.voxel_ml for organ, other in pairs
    )
    return float(2 * shared_ml / seen_ml)
