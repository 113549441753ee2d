"""Laying an organ on its earlier self: a search for the turn and shift, then SimpleITK's demons."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from ..core.cuboid import Cuboid
from ..core.packed_maps import PackedWarp
from ..core.volume import Array, Volume
from ..imaging.resample import as_itk_image, mask_on_grid, with_spacing
from ..imaging.same_session import best_match

GRID_MM = 3.0
_SEARCH_MM, _STORED_MM, _MARGIN_MM = 6.0, 12.0, 12.0
_TURNS = (-45, -30, -15, 15, 30, 45)
"""In degrees. The demons make up the rest."""
_TURN_SEARCH_MM, _LEAST_TURNED_FIT, _CLEARLY_BETTER = 10.0, 0.5, 1.25
_LEVELS = ((16.0, 30), (11.0, 30), (8.0, 30), (6.0, 25), (4.5, 15))
"""The voxels' size in millimetres, and the demons' iterations."""
_STIFFNESS_VOXELS = 1.6
_LEAST_SHARED_ML = 100
"""Any smaller piece fits somewhere."""


@dataclass(frozen=True)
class Alignment:
    """How one scan lies on another."""

    warp: PackedWarp
    agreement: float
    """The correlation of the two scans' shapes where they were laid on each other; at most 1."""
    likeness: float
    """The same, of the fine detail deep within the organ, such as its vessels."""


def align(current: Volume, prior: Volume, region: Cuboid, organ: Volume) -> Alignment:
    """Both are axis-aligned grids of `GRID_MM`. `region` and the mask are those of `current`."""
    # A scan that was clipped to a narrow window must meet the other in that window.
    window = (
        max(current.voxels.min(), prior.voxels.min()),
        min(current.voxels.max(), prior.voxels.max()),
    )
    current = current.cropped(region.grown(_MARGIN_MM))
    transform = _rigid_start(current, prior, window)
    for spacing, iterations in _LEVELS:
        fixed, moving = (_contrast(scan, spacing, window) for scan in (current, prior))
        moved = _resampled(moving, fixed, transform)
        # What only one scan shows must pull at nothing.
        shared = (np.where(np.isnan(moved), 0, values) for values in (fixed.voxels, moved))
        demons = sitk.FastSymmetricForcesDemonsRegistrationFilter()
        demons.SetNumberOfIterations(iterations)
        demons.SetStandardDeviations(_STIFFNESS_VOXELS)
        demons.SetMaximumRMSError(0)
        field = demons.Execute(*(as_itk_image(Volume(values, fixed.affine)) for values in shared))
        transform.AddTransform(_beyond_its_edges(field))
    coarse = with_spacing(current, [_STORED_MM] * 3, window)
    sampler = sitk.TransformToDisplacementFieldFilter()
    sampler.SetReferenceImage(as_itk_image(coarse))
    shifts = sitk.GetArrayFromImage(sampler.Execute(transform))
    warp = PackedWarp.of([Volume(shifts[..., axis], coarse.affine) for axis in range(3)])
    return Alignment(warp, *_correlations(current, prior, transform, organ, window))


def _rigid_start(
    current: Volume, prior: Volume, window: tuple[float, float]
) -> sitk.CompositeTransform:
    """The best shift, after a turn about the long axis if the patient clearly lies turned."""
    fixed, moving = (_contrast(scan, _TURN_SEARCH_MM, window) for scan in (current, prior))
    turns = [sitk.Euler3DTransform(prior.bounds.centre, 0, 0, np.radians(d)) for d in _TURNS]
    unturned = best_match(fixed, moving).likeness
    fits = [best_match(fixed, _turned(moving, turn)).likeness for turn in turns]
    fixed, moving = (_contrast(scan, _SEARCH_MM, window) for scan in (current, prior))
    transform = sitk.CompositeTransform(3)
    if max(fits) > max(_LEAST_TURNED_FIT, _CLEARLY_BETTER * unturned):
        transform.AddTransform(turn := turns[int(np.argmax(fits))])
        moving = _turned(moving, turn)
    transform.AddTransform(sitk.TranslationTransform(3, best_match(fixed, moving).shift_mm))
    return transform


def _turned(scan: Volume, turn: sitk.Transform) -> Volume:
    return Volume(np.nan_to_num(_resampled(scan, scan, turn)), scan.affine)


def _contrast(scan: Volume, spacing_mm: float, window: tuple[float, float]) -> Volume:
    """Each voxel against its surroundings, which another dose of contrast medium changes less."""
    grid = with_spacing(scan, [spacing_mm] * 3, window)
    smooth = ndimage.gaussian_filter(grid.voxels, 0.6)
    detail = smooth - ndimage.gaussian_filter(smooth, 1.5)
    power = ndimage.gaussian_filter(detail**2, 1.5)
    return Volume(detail / np.sqrt(power + 0.02 * power.mean() + 1e-3), grid.affine)


def _resampled(moving: Volume, grid: Volume, transform: sitk.Transform) -> Array:
    """NaN where `moving` does not reach."""
    images = as_itk_image(moving), as_itk_image(grid)
    return sitk.GetArrayFromImage(sitk.Resample(*images, transform, sitk.sitkLinear, np.nan))


def _beyond_its_edges(field: sitk.Image) -> sitk.Transform:
    """ITK takes a field to be zero outside its grid, where a finer grid has voxels."""
    shifts = np.pad(sitk.GetArrayFromImage(field), [(1, 1)] * 3 + [(0, 0)], "edge")
    padded = sitk.GetImageFromArray(shifts, isVector=True)
    padded.SetSpacing(field.GetSpacing())
    padded.SetOrigin(field.TransformIndexToPhysicalPoint((-1, -1, -1)))
    return sitk.DisplacementFieldTransform(padded)


def _correlations(
    current: Volume,
    prior: Volume,
    transform: sitk.Transform,
    organ: Volume,
    window: tuple[float, float],
) -> tuple[float, float]:
    fixed = current.voxels.clip(*window)
    moved = _resampled(prior, current, transform).clip(*window)
    shared = np.isfinite(moved)
    moved = np.where(shared, moved, fixed)
    inside = shared & (mask_on_grid(organ, current) > 0)
    if inside.sum() * current.voxel_ml < _LEAST_SHARED_ML:
        return 0.0, 0.0

    def correlation(where: Array, sigmas: tuple[float, float]) -> float:
        first, second = (
            np.subtract(*(ndimage.gaussian_filter(values, sigma) for sigma in sigmas))[where]
            for values in (fixed, moved)
        )
        return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-6))

    near, deep = ndimage.maximum_filter(inside, 7) & shared, ndimage.minimum_filter(inside, 7)
    return correlation(near, (1, 6)), correlation(deep, (0.5, 1.5))
