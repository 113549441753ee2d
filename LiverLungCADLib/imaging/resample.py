"""Putting volumes on other grids without moving them.

There are three jobs. `along_patient_axes` and `without_shear` straighten a grid. `mask_on_grid`
carries a mask over by nearest neighbour. `with_spacing` and `resample_to_box` average an image.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ..core.cuboid import Cuboid
from ..core.volume import AIR_HU, Array, Volume, empty_grid, grid_affine, grid_over, nearest_voxels
from ..util.threads import cores, in_parallel

if TYPE_CHECKING:
    import SimpleITK as sitk  # It is slow to import, and most scans need none of it.

_NEGLIGIBLE_DRIFT_MM = 0.05
_WORTH_THREADS, _WORTH_SPARSE = 5_000_000, 8000


def along_patient_axes(volume: Volume, *, is_mask: bool = False) -> Volume:
    """Reorient a volume so that i, j and k run along L, P and S.

    Only an oblique grid is interpolated: linearly, or with `is_mask` by nearest neighbour.
    """
    volume = volume.in_standard_order()
    steps = volume.affine[:3, :3]
    drift = np.abs(steps - np.diag(steps.diagonal())) @ volume.size
    if drift.max() < _NEGLIGIBLE_DRIFT_MM:
        return replace(volume, affine=grid_affine(steps.diagonal(), volume.affine[:3, 3]))
    return _resampled(volume, grid_over(volume.bounds, steps.diagonal()), is_mask)


def without_shear(volume: Volume, *, is_mask: bool = False) -> Volume:
    """The volume on a square grid that keeps its image planes; each slides within itself."""
    axes, steps = np.linalg.qr(volume.affine[:3, :3])
    affine = volume.affine.copy()
    affine[:3, :3] = axes * steps.diagonal()
    drift = (steps / steps.diagonal()[:, None] - np.eye(3)) * (volume.size - 1)
    before = np.ceil(-drift.clip(max=0).sum(axis=1) - 0.01)
    after = np.ceil(drift.clip(min=0).sum(axis=1) - 0.01)
    affine[:3, 3] -= affine[:3, :3] @ before
    size = (volume.size + before + after).astype(int)
    return _resampled(volume, empty_grid(size, affine), is_mask)


def mask_on_grid(mask: Volume, grid: Volume) -> Array:
    """Resample a mask onto another volume's grid, by nearest neighbour.

    Args:
        mask: Whole numbers, on any grid.
        grid: Only its shape and affine are used.

    Returns:
        An array [k, j, i] of the shape of `grid`, which is zero beyond the mask.
    """
    mask = replace(mask, voxels=_unsigned(mask.voxels))
    steps = (np.linalg.inv(mask.affine) @ grid.affine)[:3, :3]
    is_parallel = np.abs(steps - np.diag(steps.diagonal())).max() <= 1e-9
    if is_parallel:
        return nearest_voxels(mask.padded(), grid)
    return _resampled(mask, grid, is_mask=True).voxels


def _unsigned(mask: Array) -> Array:
    return mask if mask.dtype.kind == "u" else mask.astype(np.uint8)


def _resampled(volume: Volume, grid: Volume, is_mask: bool) -> Volume:
    """The volume on any other grid: linearly, or a mask by nearest neighbour."""
    import SimpleITK as sitk

    # In index space, because an ITK image cannot be sheared.
    to_source = np.linalg.inv(volume.affine) @ grid.affine
    voxels = _unsigned(volume.voxels) if is_mask else volume.voxels
    resampled = sitk.Resample(
        sitk.GetImageFromArray(voxels),
        grid.size.tolist(),
        sitk.AffineTransform(to_source[:3, :3].ravel().tolist(), to_source[:3, 3].tolist()),
        sitk.sitkNearestNeighbor if is_mask else sitk.sitkLinear,
        defaultPixelValue=0 if is_mask else AIR_HU,
    )
    return replace(volume, voxels=sitk.GetArrayFromImage(resampled), affine=grid.affine)


def overlap_weights(centres: Array, width: float, count: int) -> Array:
    """How much each of `count` voxels adds to cells of `width` voxels centred on `centres`.

    Wide cells average, cells one voxel wide interpolate linearly, and rows outside sum to zero.
    """
    half = max(width, 1.0) / 2
    offsets = np.arange(count) - centres[:, None]
    overlap = np.minimum(offsets + 0.5, half) - np.maximum(offsets - 0.5, -half)
    overlap[overlap < 1e-4] = 0
    return np.asarray(overlap / np.maximum(overlap.sum(axis=1, keepdims=True), 1e-9), np.float32)


def with_spacing(volume: Volume, spacing: ArrayLike, window: tuple[float, float]) -> Volume:
    """Clip an axis-aligned volume, and resample it by area averaging within the same bounds.

    Clipping comes first so that air and bone do not bleed into their neighbours, and a plane at a
    time keeps memory low.

    Args:
        volume: Along the patient's axes.
        spacing: About so many millimetres between the new voxels, along i, j and k.
        window: The lowest and the highest value.

    Returns:
        A volume of float32.
    """
    extent = volume.size * volume.spacing
    size = np.maximum(1, np.floor(extent / np.asarray(spacing) + 0.501)).astype(int)
    ratios = volume.size / size
    centres = [
        (np.arange(new) + 0.5) * ratio - 0.5 for new, ratio in zip(size, ratios, strict=True)
    ]
    voxels = averaged(volume, centres, ratios, window)
    return Volume(voxels, grid_affine(extent / size, volume.to_patient(ratios / 2 - 0.5)))


def resample_to_box(
    volume: Volume, field: Cuboid, size: ArrayLike, window: tuple[float, float]
) -> Volume:
    """Clip an axis-aligned volume, and resample a box of it by area averaging.

    Args:
        volume: Along the patient's axes. Beyond it, its edge voxels go on.
        field: The box, in LPS millimetres.
        size: The result's voxels along L, P and S.
        window: The lowest and the highest value.
    """
    spacing = np.divide(field.size, size)
    part, first = volume.cropped(field.grown(volume.spacing)), field.low + spacing / 2
    steps = spacing / part.spacing
    axes = zip(part.to_index(first), steps, np.asarray(size), part.size, strict=True)
    centres = [(start + step * np.arange(new)).clip(0, old - 1) for start, step, new, old in axes]
    return Volume(averaged(part, centres, steps, window), grid_affine(spacing, first))


def averaged(
    volume: Volume, centres: Sequence[Array], widths: Array, window: tuple[float, float]
) -> Array:
    """Clip a volume to `window`, and average it into cells. Returns an array [k, j, i].

    `centres` and `widths` give the cells along each of i, j and k, in the volume's voxels.
    """
    from scipy.sparse import csr_array  # Reading a scan does not wait for SciPy.

    columns, rows, through = map(overlap_weights, centres, widths, volume.size)
    is_wide = columns.size > _WORTH_SPARSE
    across, down = (csr_array(columns), csr_array(rows)) if is_wide else (columns, rows)
    voxels = np.empty((len(through), len(rows), len(columns)), np.float32)

    def fill(planes: Iterable[int]) -> None:
        for plane in planes:
            (places,) = through[plane].nonzero()
            used = slice(places[0], places[-1] + 1) if len(places) else slice(0)
            slab = volume.voxels[used].astype(np.float32, order="C")
            mean = np.einsum("k,kyx->yx", through[plane, used], slab.clip(*window, out=slab))
            voxels[plane] = (across @ (down @ mean).T).T

    shares = cores() if volume.voxels.size > _WORTH_THREADS else 1
    list(in_parallel(fill, np.array_split(np.arange(len(voxels)), shares)))
    return voxels


def as_itk_image(volume: Volume) -> "sitk.Image":
    """Convert a volume into a SimpleITK image, with the same voxels in the same place."""
    import SimpleITK as sitk

    image: sitk.Image = sitk.GetImageFromArray(volume.voxels)
    image.SetSpacing(volume.spacing.tolist())
    image.SetDirection((volume.affine[:3, :3] / volume.spacing).ravel().tolist())
    image.SetOrigin(volume.affine[:3, 3].tolist())
    return image
