"""Measuring a lesion from its outline inside its cuboid. It needs no network."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull
from scipy.spatial.distance import cdist

from ..core.cuboid import Cuboid, as_point
from ..core.measurements import Calliper, Enhancement, Measurements
from ..core.phase import Phase, turns
from ..core.volume import Array, Volume
from .masks import filled_in_plane, radii_in
from .resample import mask_on_grid, with_spacing

_RING_MM = 10
_MOST_VOXELS_ALONG = 56
_FAINTEST_HU = 8
_WINDOW = (-1024, 3071)


@dataclass(frozen=True)
class Tissue:
    """What surrounds a lesion. The defaults suit a solid organ, such as the liver."""

    healthy_hu: tuple[float, float] = (-20, 260)
    """The range of the organ's own values. Nothing darker is lesion either."""
    seen_hu: tuple[float, float] = (-100, 400)
    """Values are clipped to this before they are smoothed."""
    smoothing_mm: float = 1.0


_SOFT_TISSUE = Tissue()


@dataclass(frozen=True)
class _View:
    """The surroundings of a cuboid in one phase."""

    phase: Phase | None
    grid: Volume
    smooth: Array
    radius: Array
    """From the centre; 1 on the ellipsoid that touches the cuboid's faces."""
    allowed: Array
    """Where the outline may lie."""
    organ_hu: float | None
    core_hu: float

    @property
    def contrast(self) -> float:
        return 0.0 if self.organ_hu is None else self.core_hu - self.organ_hu


def measure(
    cuboid: Cuboid,
    phases: Sequence[tuple[Phase | None, Volume]],
    organ: Volume | None,
    tissue: Tissue = _SOFT_TISSUE,
) -> Measurements | None:
    """`phases` are axis-aligned, in the cuboid's frame. None if the cuboid lies outside them all.

    They are in the order of time. The outline comes from the one where the lesion stands out most.
    """
    in_turn = zip(phases, turns([phase for phase, _ in phases]), strict=True)
    shown = [(*phase, turn) for phase, turn in in_turn if phase[1].bounds.contains(cuboid.centre)]
    views = [_view(cuboid, phase, volume, organ, tissue) for phase, volume, _ in shown]
    if not views:
        return None
    thinnest = min(view.grid.spacing[2] for view in views)
    fine = [view for view in views if view.grid.spacing[2] <= max(5.0, 2 * thinnest)]
    clearest = max(fine, key=lambda view: abs(view.contrast))
    outline = _outline(clearest)
    inside = _ellipsoid(clearest) if outline is None else outline
    mask = Volume(inside, clearest.grid.affine)
    long_axis, long_mm, short_mm = axial_axes(mask)
    return Measurements(
        long_axis,
        round(long_mm, 1),
        round(short_mm, 1),
        round(float(inside.sum() * mask.voxel_ml), 2),
        outlined=outline is not None,
        enhancement=tuple(
            _enhancement(view, mask, turn) for view, (*_, turn) in zip(views, shown, strict=True)
        ),
    )


def _view(
    cuboid: Cuboid, phase: Phase | None, volume: Volume, organ: Volume | None, tissue: Tissue
) -> _View:
    part = volume.cropped(cuboid.grown(_RING_MM))
    coarsest = np.array(part.bounds.size) / _MOST_VOXELS_ALONG
    grid = with_spacing(part, np.maximum(part.spacing, coarsest).clip(1.0), _WINDOW)
    smooth = ndimage.gaussian_filter(
        grid.voxels.clip(*tissue.seen_hu), tissue.smoothing_mm / grid.spacing[::-1]
    )
    radius = radii_in(grid, cuboid)
    allowed = np.zeros(smooth.shape, bool)
    allowed[grid.region_of(cuboid)] = True
    lowest, highest = tissue.healthy_hu
    allowed &= smooth > lowest
    ring = (radius > 1.2) & (smooth > lowest) & (smooth < highest)
    if organ is not None:
        in_organ = mask_on_grid(organ, grid) > 0
        ring &= in_organ
        # Muscle beside the organ can match a lesion inside it. One that bulges out is left whole.
        if in_organ[radius <= max(0.7, radius.min())].mean() > 0.95:
            allowed &= in_organ
    organ_hu = float(np.median(smooth[ring])) if ring.sum() >= 20 else None
    core_hu = float(np.median(smooth[radius <= max(0.35, radius.min())]))
    return _View(phase, grid, smooth, radius, allowed, organ_hu, core_hu)


def _outline(view: _View) -> Array | None:
    """What differs from the organ as the lesion's core does, and hangs together with it."""
    if view.organ_hu is None or abs(view.contrast) < _FAINTEST_HU:
        return None
    likeness = (view.smooth - view.organ_hu) / view.contrast
    # Asking for more towards the corners keeps vessels and neighbouring tissue out.
    needed = 0.5 + 1.2 * np.maximum(view.radius - 0.9, 0)
    alike = view.allowed & (likeness > needed)
    parts, count = ndimage.label(ndimage.binary_opening(alike, np.ones((1, 3, 3))))
    central = np.bincount(parts[view.radius < 0.8], minlength=count + 1)[1:]
    if not central.any():
        return None
    inside = filled_in_plane(parts == central.argmax() + 1)
    return inside if inside.sum() >= 0.05 * _ellipsoid(view).sum() else None


def _ellipsoid(view: _View) -> Array:
    return np.asarray(view.radius <= max(1.0, view.radius.min()))


def axial_axes(mask: Volume) -> tuple[Calliper, float, float]:
    """The longest line within one axial slice, its length, and the width across it."""
    areas = mask.voxels.sum(axis=(1, 2))
    planes = [plane for plane in np.argsort(-areas, kind="stable")[:12] if areas[plane]]
    return max((_axes_in_plane(mask, plane) for plane in planes), key=lambda axes: axes[1])


def _axes_in_plane(mask: Volume, plane: int) -> tuple[Calliper, float, float]:
    pixels = np.argwhere(mask.voxels[plane] & ~ndimage.binary_erosion(mask.voxels[plane]))[:, ::-1]
    # Midpoints of pixel edges: centres would shorten every line, and corners lengthen it.
    edges = (pixels[:, None] + [(0.5, 0), (-0.5, 0), (0, 0.5), (0, -0.5)]).reshape(-1, 2)
    hull = edges[ConvexHull(edges).vertices]
    points = mask.to_patient(np.column_stack([hull, np.full(len(hull), plane)]))
    distances = cdist(points, points).round(3)
    start, end = points[list(np.unravel_index(distances.argmax(), distances.shape))]
    across = np.cross(end - start, (0, 0, 1)) / distances.max()
    return (as_point(start), as_point(end)), float(distances.max()), float(np.ptp(points @ across))


def _enhancement(view: _View, mask: Volume, turn: int) -> Enhancement:
    inside = mask_on_grid(mask, view.grid) > 0
    # The edge is part organ, so it is left out where the lesion is large enough.
    eroded = ndimage.binary_erosion(inside, np.ones((1, 3, 3)))
    inside = eroded if eroded.sum() >= 10 else inside
    lesion_hu = float(view.grid.voxels[inside].mean()) if inside.any() else view.core_hu
    organ_hu = None if view.organ_hu is None else round(view.organ_hu, 0)
    return Enhancement(view.phase, round(lesion_hu, 0), organ_hu, turn)
