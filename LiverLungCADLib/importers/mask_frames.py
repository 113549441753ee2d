"""Stacking the frames of a DICOM SEG or the contours of an RT Structure Set into masks.

Empty frames are left out, and the tags on spacing are often wrong. So where the frames lie on the
scan's images, these say which frames are neighbours and how thick each is.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..core.volume import Array, Volume, empty_grid
from ..imaging.readers.limits import check_size
from ..imaging.readers.source import Source
from ..imaging.readers.stacking import WIDEST_BRIDGED_GAP_MM
from ..util.grouping import grouped

SAME_PLANE_MM = 0.11
_NEAR_IMAGE = 0.15
"""Of the distance between the scan's slices."""


@dataclass(frozen=True)
class MaskFrame:
    """One segment's pixels in one plane."""

    number: int
    position: Array
    """Of the centre of the whole frame's first pixel, in LPS millimetres."""
    pixels: Array
    """True inside, by row and column, and cut to what is inside."""
    start: tuple[int, int]
    """The column and the row at which `pixels` begin."""

    @classmethod
    def of(
        cls, number: int, position: Array, pixels: Array, start: tuple[int, int] = (0, 0)
    ) -> Self:
        """From pixels that are not all false, and are not cut yet."""
        columns, rows = (np.flatnonzero(pixels.any(axis=axis)) for axis in (0, 1))
        cut = pixels[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1].copy()
        return cls(number, position, cut, (start[0] + columns[0], start[1] + rows[0]))


@dataclass(frozen=True)
class FrameLayout:
    """What a file states of all its frames."""

    steps: Array
    """From one column to the next, and from one row to the next."""
    spacing_mm: float = 0
    thickness_mm: float = 0

    @property
    def normal(self) -> Array:
        """Across the frames, with a length of 1."""
        normal = np.cross(*self.steps)
        return np.asarray(normal / np.linalg.norm(normal))


def image_positions(scan: Source) -> Array:
    """Where the first pixel of each acquired image lies, in order. They may be uneven."""
    if scan.frames:
        return np.array([frame.position for frame in scan.frames])
    planes = np.arange(scan.slices, dtype=float)
    if numbers := scan.image_numbers:  # All that a volume in Slicer keeps of them.
        depths, places, _ = np.transpose(numbers.marks)
        depths = np.interp(np.arange(places[-1] + 1), places, depths)
        step, first = (numbers.normal @ scan.affine[:3, 2:]).tolist()
        planes = np.sort((depths - first) / step) if abs(step) > SAME_PLANE_MM else planes
    return np.asarray(scan.affine[:3, 3] + np.outer(planes, scan.affine[:3, 2]))


def stacked(
    frames: Sequence[MaskFrame], layout: FrameLayout, scan: Source | None, name: str
) -> dict[int, Volume]:
    """Stack one or more frames into each segment's mask, cut to it. The keys are their numbers."""
    positions = np.array([frame.position for frame in frames])
    on_scan = _on_images(positions, layout, scan) if scan else None
    step, origin, planes = on_scan or _on_own_planes(positions, layout)
    affine = np.eye(4)
    affine[:3] = np.column_stack([*layout.steps, step, origin])
    starts = np.rint(empty_grid((1, 1, 1), affine).to_index(positions)).astype(int)
    starts[:, :2] += [frame.start for frame in frames]
    starts[:, 2] = [own.start for own in planes]
    sizes = [(*f.pixels.shape[::-1], len(own)) for f, own in zip(frames, planes, strict=True)]
    ends = starts + sizes

    masks = {}
    for number, places in grouped(range(len(frames)), lambda n: frames[n].number).items():
        first = starts[places].min(axis=0)
        check_size(name, size := ends[places].max(axis=0) - first, is_mask=True)
        mask = Volume(np.zeros(size[::-1], np.uint8), affine).moved(affine[:3, :3] @ first)
        for n in places:
            i, j, k = map(slice, starts[n] - first, ends[n] - first)
            mask.voxels[k, j, i] |= frames[n].pixels
        masks[number] = mask
    return masks


def grid_around(masks: Collection[Volume]) -> Volume | None:
    """The smallest part of their common grid that holds them all. None without any."""
    if (first := next(iter(masks), None)) is None:
        return None
    starts = np.rint(first.to_index([mask.affine[:3, 3] for mask in masks])).astype(int)
    low, high = starts.min(axis=0), (starts + [mask.size for mask in masks]).max(axis=0)
    return empty_grid(high - low, first.affine).moved(first.affine[:3, :3] @ low)


_Planes = tuple[Array, Array, list[range]]
"""The step from one plane to the next, a pixel of plane 0, and the planes that each frame fills."""


def _on_images(positions: Array, layout: FrameLayout, scan: Source) -> _Planes | None:
    """None unless each frame lies on an image of the scan, and the frames are no coarser."""
    rises = layout.normal @ scan.affine[:3, :3]
    axis = int(np.abs(rises / scan.spacing).argmax())
    if np.abs(np.delete(rises / scan.spacing, axis)).max() > 0.002:
        return None
    grid, step_mm = scan.grid, abs(rises[axis])
    planes = np.arange(grid.size[axis])
    images = grid.to_index(image_positions(scan))[:, 2] if axis == 2 else planes
    places = grid.to_index(positions)[:, axis]
    shown = np.abs(places[:, None] - images).argmin(axis=1)
    if np.abs(places - images[shown]).max() > max(_NEAR_IMAGE, SAME_PLANE_MM / step_mm):
        return None
    if _is_coarser(np.unique(shown), images * step_mm, layout):
        return None
    # A plane between two images, as where a slice is missing, goes with the nearer one.
    distances = np.abs(planes[:, None] - images).round(3)
    is_near = distances.min(axis=1) * step_mm <= WIDEST_BRIDGED_GAP_MM / 2
    owners = np.where(is_near, distances.argmin(axis=1), -1)
    filled = []
    for image in shown:
        own = np.flatnonzero(owners == image).tolist() or [round(images[image])]
        filled.append(range(own[0], own[-1] + 1))
    step = scan.affine[:3, axis]
    return step, positions[0] - places[0] * step, filled


def _is_coarser(used: Array, depths: Array, layout: FrameLayout) -> bool:
    """Whether it was made on thicker slices: it skips images throughout, by its stated step."""
    if (np.diff(used) == 1).any():
        return False
    gaps = np.abs(np.diff(depths[used]))
    stated = np.abs(gaps - (layout.spacing_mm or layout.thickness_mm)) < SAME_PLANE_MM
    return bool(stated.sum() >= (1 if layout.spacing_mm else 2))


def plane_gaps(depths: Array) -> Array:
    """The distances between the planes in which some frames lie."""
    gaps = np.diff(np.sort(depths))
    return np.asarray(gaps[gaps > SAME_PLANE_MM])


def _on_own_planes(positions: Array, layout: FrameLayout) -> _Planes:
    """A tilted gantry shears the stack, so it runs from the first frame to the last."""
    depths = positions @ layout.normal
    gaps, stated = plane_gaps(depths), layout.spacing_mm or layout.thickness_mm
    step = gaps.min() if gaps.size else stated or 1.0
    is_usual = np.count_nonzero(gaps < step + SAME_PLANE_MM) > 1
    if stated and not is_usual:  # The one gap may lie between two lesions.
        step /= max(1, round(step / stated))
    planes = np.cumsum([0, *np.rint(np.diff(np.sort(depths)) / step)]).astype(int)
    planes = planes[np.argsort(np.argsort(depths))]
    first, last = positions[depths.argmin()], positions[depths.argmax()]
    rise = (last - first) / planes.max() if planes.any() else layout.normal * step
    return rise, first, [range(plane, plane + 1) for plane in planes]
