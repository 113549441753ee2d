"""Outlining the lungs by their air, and telling left from right. It needs no network."""

import numpy as np
from scipy import ndimage

from ...core.cuboid import Cuboid, Point
from ...core.measurements import Side
from ...core.volume import Array, Volume
from ...imaging.masks import crop_to_mask, distance_to, filled_in_plane
from ...imaging.resample import with_spacing

_GRID_MM = (2.5, 2.5, 4.0)
_LUNG_HU, _TISSUE_HU, _BONE_HU = -400, -200, 150
_GAS_HU = -930
"""Gas in the bowel and the airways lies below this. So may emphysema, but it has vessels."""
_EMPHYSEMA_ML, _VESSELS_HU = 200, 24
_SMALLEST_ML, _SMALLEST_CORE_ML, _SMALLEST_CORE_SHARE = 150, 12, 0.02
_AIRWAY_CM2 = 5
_RECESS_VOXELS = 8
_CLOSED_MM, _LARGEST_HOLE_CM2 = 14.0, 20
_SLAB_MM, _JUNCTION_MM = 30, 10
_LITTLE_AIR_SHARE, _WHOLE_LUNG_ML = 0.55, 900
_NEIGHBOURS = np.ones((3, 3, 3))


def find_lungs(volume: Volume) -> Volume | None:
    """A coarse mask with vessels and pleural nodules, cut to its bounds; None without lungs.

    Thick slices blur the diaphragm, so lung and bowel gas can touch. The air is therefore eroded
    into cores, each core is judged by itself, and those of lung grow back a limited distance.
    """
    grid = with_spacing(volume, _GRID_MM, (-1024, 200))
    air = (grid.voxels < _LUNG_HU) & _within_body(grid.voxels)
    cores, _ = ndimage.label(ndimage.minimum_filter(air, 3))
    lung = _lung_cores(cores, grid)
    if not lung.any():
        return None
    is_gas = (cores > 0) & ~lung & (grid.voxels < _GAS_HU)
    room = air & ~ndimage.maximum_filter(is_gas, 5) | lung
    lung = ndimage.binary_dilation(lung, _NEIGHBOURS, _RECESS_VOXELS, room)
    if lung.sum() * grid.voxel_ml < _SMALLEST_ML:
        return None
    mask = Volume(lung, grid.affine)
    mask = crop_to_mask(mask, mask, (5, 5, 5))
    inside = _with_small_holes(_closed(mask.voxels, grid.spacing[::-1]), grid.spacing)
    return Volume(inside.astype(np.uint8), mask.affine).trimmed()


def _within_body(values: Array) -> Array:
    """With body in front and behind: a tight field of view leaves the chest open at its sides."""
    solid = ndimage.binary_opening(values > _TISSUE_HU, np.ones((1, 3, 3)))  # Drops the table.
    parts, _ = ndimage.label(solid)
    sizes = np.bincount(parts.ravel())
    sizes[0] = 0
    body = (sizes > 0.02 * sizes.max())[parts]
    accumulate = np.logical_or.accumulate
    return np.asarray(accumulate(body, axis=1) & accumulate(body[:, ::-1], axis=1)[:, ::-1])


def _lung_cores(cores: Array, grid: Volume) -> Array:
    """The numbered cores that hold lung tissue, and lie at the height of the largest such."""
    sizes_ml, regions = np.bincount(cores.ravel())[1:] * grid.voxel_ml, ndimage.find_objects(cores)
    lung, heights = np.zeros(cores.shape, bool), None
    for index in np.argsort(-sizes_ml):
        if sizes_ml[index] < max(
            _SMALLEST_CORE_ML, _SMALLEST_CORE_SHARE * lung.sum() * grid.voxel_ml
        ):
            break
        region = regions[index]
        core = cores[region] == index + 1
        if not _has_tissue(grid.voxels[region], core, sizes_ml[index]):
            continue
        heights = heights or region[0]
        if region[0].start < heights.stop and heights.start < region[0].stop:
            lung[region] |= _below_the_neck(core, grid.spacing)
    return lung


def _has_tissue(values: Array, core: Array, size_ml: float) -> bool:
    if np.median(values[core]) > _GAS_HU:
        return True
    vessels = np.median((ndimage.maximum_filter(values, (1, 3, 3)) - values)[core])
    return bool(size_ml > _EMPHYSEMA_ML and vessels > _VESSELS_HU)


def _below_the_neck(core: Array, spacing: Array) -> Array:
    """Without the slices from where it narrows to the trachea, which leads on to the nose."""
    areas_cm2 = core.sum(axis=(1, 2)) * spacing[0] * spacing[1] / 100
    narrow = (areas_cm2 < _AIRWAY_CM2) & (np.arange(len(core)) > areas_cm2.argmax())
    return np.asarray(core & ~np.logical_or.accumulate(narrow)[:, None, None])


def _closed(inside: Array, spacing: Array) -> Array:
    """Fill the dents that a ball cannot enter, and add the pleura."""
    pads = np.ceil(_CLOSED_MM / spacing).astype(int) + 1
    padded = np.pad(inside, np.column_stack([pads, pads]))
    near = distance_to(padded, spacing, _CLOSED_MM) <= _CLOSED_MM
    closed = distance_to(~near, spacing, _CLOSED_MM) > _CLOSED_MM - spacing[1] * 0.6
    return np.asarray(closed[tuple(slice(pad, -pad) for pad in pads)])


def _with_small_holes(inside: Array, spacing: Array) -> Array:
    """Where the lungs meet in front and behind, the hole between them is the heart."""
    in_plane = np.pad(ndimage.generate_binary_structure(2, 1)[None], ((1, 1), (0, 0), (0, 0)))
    holes, _ = ndimage.label(filled_in_plane(inside) & ~inside, in_plane)
    is_small = np.bincount(holes.ravel()) * spacing[0] * spacing[1] / 100 < _LARGEST_HOLE_CM2
    return np.asarray(inside | (is_small[holes] & (holes > 0)))


def side_of(point: Point, lungs: Volume, scan: Volume) -> Side:
    """The side of the spine that holds most of the point's lung.

    A lung can reach across the midline when the other has collapsed or was removed.
    """
    spine = spine_position(scan, point[2])
    plane = lungs.cropped(_slab(lungs, point[2]))
    depth = ndimage.distance_transform_edt(np.pad(plane.voxels.mean(axis=0) > 0.5, 1))[1:-1, 1:-1]
    parts, count = ndimage.label(depth * lungs.spacing[0] > _JUNCTION_MM)
    is_left = point[0] > spine
    if count:
        rows, columns = np.nonzero(parts)
        places = plane.to_patient(np.column_stack([columns, rows, 0 * rows]))[:, :2]
        distances = np.linalg.norm(places - point[:2], axis=1)
        own = parts[rows, columns] == parts[rows, columns][distances.argmin()]
        left_share = np.mean(places[own, 0] > spine)
        if distances.min() < 1.5 * _JUNCTION_MM and not 0.25 < left_share < 0.75:
            is_left = left_share > 0.5
    return "left" if is_left else "right"


def spine_position(scan: Volume, height_mm: float) -> float:
    """The L coordinate of the spine: the most bone in the middle of the body's back."""
    slab = with_spacing(scan.cropped(_slab(scan, height_mm)), (3, 3, 10), (-1024, 400))
    body = ndimage.binary_opening(slab.voxels.mean(axis=0) > _TISSUE_HU, np.ones((5, 5)))
    if not body.any():
        return slab.bounds.centre[0]
    ((rows, columns),) = ndimage.find_objects(body.astype(np.uint8))
    back = slab.voxels[:, round(0.4 * rows.start + 0.6 * rows.stop) : rows.stop, columns]
    bone = ndimage.gaussian_filter1d((back > _BONE_HU).sum(axis=(0, 1), dtype=float), 4)
    central = np.sin(np.linspace(0, np.pi, len(bone))) ** 4
    return float(slab.to_patient((columns.start + ((bone + 1e-3) * central).argmax(), 0, 0))[0])


def _slab(volume: Volume, height_mm: float) -> Cuboid:
    bounds = volume.bounds
    return Cuboid.centred((*bounds.centre[:2], height_mm), (*bounds.size[:2], _SLAB_MM))


def airless_notes(lungs: Volume, scan: Volume) -> list[str]:
    """A note if one lung holds far less air than the other, since only aerated lung is searched."""
    spine = spine_position(scan, lungs.bounds.centre[2])
    columns_ml = lungs.voxels.sum(axis=(0, 1)) * lungs.voxel_ml
    split = max(0, round(lungs.to_index((spine, 0, 0))[0]))
    (less, side), (more, _) = sorted(
        [(columns_ml[:split].sum(), "right"), (columns_ml[split:].sum(), "left")]
    )
    if more < _WHOLE_LUNG_ML or less > _LITTLE_AIR_SHARE * more:
        return []
    return [
        f"The {side} side holds {less:.0f} ml of aerated lung, against {more:.0f} ml on the other. "
        "Collapsed or consolidated lung and pleural fluid were not searched."
    ]
