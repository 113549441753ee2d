"""Measuring a lesion from its outline, or estimating it from its box."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..core.cuboid import Cuboid, as_point
from ..core.measurements import Calliper, Enhancement, Measurements, length_mm
from ..core.phase import Phase, turns
from ..core.volume import Array, Volume, grid_affine
from .masks import radii_in
from .resample import mask_on_grid, with_spacing

_RING_MM = 10
_MOST_VOXELS_ALONG = 56
_WINDOW = (-1024, 3071)
_SMALLEST_SHARE_OF_A_SEGMENT = 0.2
# A box may be loose, so only its middle is sure to lie in the lesion.
_SURE_RADIUS = 0.7
_ANGLES = np.radians(np.arange(0.5, 360, 2))
_DIRECTIONS = np.array([np.cos(_ANGLES), np.sin(_ANGLES)])


@dataclass(frozen=True)
class Tissue:
    """What surrounds a lesion. The defaults suit a solid organ, such as the liver."""

    healthy_hu: tuple[float, float] = (-20, 260)
    """The range of the organ's own values."""
    seen_hu: tuple[float, float] = (-100, 400)
    """Values are clipped to this before they are smoothed."""
    smoothing_mm: float = 1.0


_SOFT_TISSUE = Tissue()


def measure(
    cuboid: Cuboid,
    phases: Sequence[tuple[Phase | None, Volume]],
    organ: Volume | None,
    tissue: Tissue = _SOFT_TISSUE,
    outline: Volume | None = None,
    segment_map: Volume | None = None,
) -> Measurements | None:
    """Measure `outline`, or without one the ellipsoid in `cuboid`. None outside all phases.

    All volumes are along the patient's axes and in one frame. `phases` are in the order of time.
    """
    cuboid = cuboid if outline is None else outline.bounds
    in_turn = zip(phases, turns([phase for phase, _ in phases]), strict=True)
    enhancement = tuple(
        Enhancement(phase, *_densities(cuboid, outline, volume, organ, tissue), turn)
        for (phase, volume), turn in in_turn
        if volume.bounds.contains(cuboid.centre)
    )
    if not enhancement:
        return None
    if outline is None:
        (long_axis, short_axis), volume_ml = _box_axes(cuboid), cuboid.ellipsoid_ml
    else:
        long_axis, short_axis = axial_axes(outline)
        volume_ml = outline.filled_ml
    return Measurements(
        long_axis,
        length_mm(long_axis),
        length_mm(short_axis),
        round(float(volume_ml), 4 if volume_ml < 1 else 2),
        outlined=outline is not None,
        enhancement=enhancement,
        short_axis=short_axis,
        segments=segments_of(outline or ellipsoid_in(cuboid), segment_map) if segment_map else (),
    )


def ellipsoid_in(cuboid: Cuboid, voxels_along: int = 15) -> Volume:
    """Make a mask of the ellipsoid in a cuboid, which stands in for a lesion without an outline."""
    spacing = np.divide(cuboid.size, voxels_along)
    grid = Volume(np.empty((voxels_along,) * 3), grid_affine(spacing, cuboid.low + spacing / 2))
    return Volume((radii_in(grid, cuboid) <= 1).astype(np.uint8), grid.affine)


def segments_of(lesion: Volume, segment_map: Volume) -> tuple[int, ...]:
    """The segments that hold a fifth or more of a lesion's mask, the largest share first."""
    counts = np.bincount(mask_on_grid(segment_map, lesion)[lesion.voxels > 0], minlength=2)[1:]
    enough = max(1, min(_SMALLEST_SHARE_OF_A_SEGMENT * counts.sum(), counts.max()))
    return tuple(int(n) + 1 for n in np.argsort(-counts, kind="stable") if counts[n] >= enough)


def axial_axes(mask: Volume) -> tuple[Calliper, Calliper]:
    """The longest line within one axial slice, and the longest at right angles to it there."""
    areas = np.count_nonzero(mask.voxels, axis=(1, 2))
    # Of slices that tie, the largest and then the middle one is where a reader would measure.
    planes = sorted(np.flatnonzero(areas), key=lambda k: (-areas[k], abs(2 * k + 1 - len(areas))))
    hulls = (_hull(mask, int(plane)) for plane in planes)
    spans = ((hull, np.linalg.norm(hull[:, None] - hull, axis=2).round(3)) for hull in hulls)
    hull, distances = max(spans, key=lambda span: span[1].max())
    start, end = hull[list(np.unravel_index(distances.argmax(), distances.shape))]
    return (as_point(start), as_point(end)), _widest_chord(hull, start, end)


def _hull(mask: Volume, plane: int) -> Array:
    """The corners of the convex polygon around one slice, in LPS millimetres."""
    inside = mask.voxels[plane] > 0
    rows = np.flatnonzero(inside.any(axis=1))
    ends = (inside[rows].argmax(axis=1), inside.shape[1] - 1 - inside[rows, ::-1].argmax(axis=1))
    pixels = np.column_stack([np.concatenate(ends), np.tile(rows, 2)])
    # Midpoints of pixel edges: centres would shorten every line, and corners lengthen it.
    edges = (pixels[:, None] + [(0.5, 0), (-0.5, 0), (0, 0.5), (0, -0.5)]).reshape(-1, 2)
    points = mask.to_patient(np.column_stack([edges, np.full(len(edges), plane)]))
    # The farthest in each direction. SciPy's hull is slow to import.
    return np.take(points, np.unique((points[:, :2] @ _DIRECTIONS).argmax(axis=0)), axis=0)


def _widest_chord(hull: Array, start: Array, end: Array) -> Calliper:
    along = (end - start) / np.linalg.norm(end - start)
    across = np.cross(along, (0, 0, 1))
    x, y = (hull - start) @ along, (hull - start) @ across
    # A convex polygon is widest at one of its corners.
    upper, lower = (
        np.interp(x, *np.unique(np.column_stack([x, y])[side], axis=0).T)
        for side in (y >= -1e-6, y <= 1e-6)
    )
    widest = (upper - lower).argmax()
    foot = start + x[widest] * along
    return as_point(foot + lower[widest] * across), as_point(foot + upper[widest] * across)


def _box_axes(cuboid: Cuboid) -> tuple[Calliper, Calliper]:
    reaches = sorted(np.diag(cuboid.size)[:2] / 2, key=sum, reverse=True)
    long, short = ((as_point(cuboid.centre - r), as_point(cuboid.centre + r)) for r in reaches)
    return long, short


def _densities(
    cuboid: Cuboid, outline: Volume | None, volume: Volume, organ: Volume | None, tissue: Tissue
) -> tuple[float, float | None]:
    """The Hounsfield units of the lesion, and of the organ around it if there is any."""
    part = volume.cropped(cuboid.grown(_RING_MM))
    coarsest = np.array(part.bounds.size) / _MOST_VOXELS_ALONG
    grid = with_spacing(part, np.maximum(part.spacing, coarsest).clip(1.0), _WINDOW)
    radius = radii_in(grid, cuboid)
    inside = radius <= _SURE_RADIUS if outline is None else mask_on_grid(outline, grid) > 0
    if not inside.any():
        inside = radius <= radius.min()
    # The edge is part organ, so it is left out where the lesion is large enough.
    eroded = ndimage.binary_erosion(inside, np.ones((1, 3, 3)))
    lesion_hu = grid.voxels[eroded if eroded.sum() >= 10 else inside].mean()

    smooth = ndimage.gaussian_filter(
        grid.voxels.clip(*tissue.seen_hu), tissue.smoothing_mm / grid.spacing[::-1]
    )
    lowest, highest = tissue.healthy_hu
    ring = (radius > 1.2) & ~inside & (smooth > lowest) & (smooth < highest)
    if organ is not None:
        ring &= mask_on_grid(organ, grid) > 0
    organ_hu = round(float(np.median(smooth[ring])), 0) if ring.sum() >= 20 else None
    return round(float(lesion_hu), 0), organ_hu
