"""Putting volumes on other grids without moving them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ..core.cuboid import Cuboid
from ..core.volume import AIR_HU, Array, Volume, grid_affine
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
    bounds, spacing = volume.bounds, steps.diagonal()
    affine = grid_affine(spacing, np.add(bounds.low, spacing / 2))
    size = np.ceil(bounds.size / spacing - 0.01).astype(int)
    return replace(volume, voxels=_interpolate(volume, affine, size, is_mask), affine=affine)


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
    return replace(volume, voxels=_interpolate(volume, affine, size, is_mask), affine=affine)


def mask_on_grid(mask: Volume, grid: Volume) -> Array:
    """Resample a mask onto another volume's grid, by nearest neighbour.

    Args:
        mask: Whole numbers, on any grid.
        grid: Only its shape and affine are used.

    Returns:
        An array [k, j, i] of the shape of `grid`, which is zero beyond the mask.
    """
    to_mask = np.linalg.inv(mask.affine) @ grid.affine
    steps = to_mask.diagonal()[:3]
    if np.abs(to_mask[:3, :3] - np.diag(steps)).max() > 1e-9:
        return _interpolate(mask, grid.affine, grid.size, is_mask=True)
    nearest = np.pad(_unsigned(mask.voxels), 1)
    for axis, (first, step) in enumerate(zip(to_mask[:3, 3], steps, strict=True)):
        places = np.floor(first + step * np.arange(grid.size[axis]) + 1.5 + 1e-6).astype(int)
        nearest = nearest.take(places, 2 - axis, mode="clip")
    return nearest


def _unsigned(mask: Array) -> Array:
    return mask if mask.dtype.kind == "u" else mask.astype(np.uint8)


def _interpolate(volume: Volume, affine: Array, size: Array, is_mask: bool) -> Array:
    import SimpleITK as sitk

    # In index space, because an ITK image cannot be sheared.
    to_source = np.linalg.inv(volume.affine) @ affine
    voxels = _unsigned(volume.voxels) if is_mask else volume.voxels
    resampled = sitk.Resample(
        sitk.GetImageFromArray(voxels),
        size.tolist(),
        sitk.AffineTransform(to_source[:3, :3].ravel().tolist(), to_source[:3, 3].tolist()),
        sitk.sitkNearestNeighbor if is_mask else sitk.sitkLinear,
        defaultPixelValue=0 if is_mask else AIR_HU,
    )
    return np.asarray(sitk.GetArrayFromImage(resampled))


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
    """The clipped voxels in cells as for `overlap_weights`, given for each of i, j and k."""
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
