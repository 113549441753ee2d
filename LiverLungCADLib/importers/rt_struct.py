"""The structures of a DICOM RT Structure Set, filled on the voxels of their scan."""

from collections.abc import Sequence

import numpy as np
from pydicom import Dataset

from ..core.errors import InputError
from ..core.volume import Array
from ..imaging.readers.limits import check_size
from ..imaging.readers.source import Source
from ..util.grouping import grouped
from .dicom_references import References
from .mask_frames import FrameLayout, MaskFrame, grid_around, plane_gaps, stacked
from .segments import ANATOMY, Segment, Segmentation

_CLOSED = ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR")
_UNTELLING_TYPES = ("", "NONE", "UNDEFINED")
_THICKEST_SLICE_MM = 10


def read_rt_struct(tags: Dataset, name: str, scans: Sequence[Source]) -> Segmentation:
    """Fill its closed contours on the first of the `scans` that it may belong to."""
    sources, is_tied = References.of(tags).candidates(scans, name)
    if not sources:
        raise InputError(f"{name} is an RT Structure Set, which cannot be read without its scan.")
    grid = sources[0].grid
    contours = [
        (int(roi.ReferencedROINumber), grid.to_index(np.reshape(item.ContourData, (-1, 3))))
        for roi in tags.ROIContourSequence
        for item in roi.get("ContourSequence") or ()
        if item.ContourGeometricType in _CLOSED
    ]
    masks = stacked(*_frames(contours, sources[0], name), sources[0], name) if contours else {}
    types = {
        item.ReferencedROINumber: str(item.get("RTROIInterpretedType") or "")
        for item in tags.get("RTROIObservationsSequence") or ()
    }
    names = {
        int(roi.ROINumber): str(roi.get("ROIName") or "") for roi in tags.StructureSetROISequence
    }
    segments = [
        Segment(names[number], number, mask, _codes(types.get(number, "")))
        for number, mask in masks.items()
    ]
    around = grid_around(masks.values())
    return Segmentation(name, segments, around, [*names.values()], sources=sources, is_tied=is_tied)


def _codes(kind: str) -> tuple[str, ...]:
    """Of the interpreted types, only the gross tumour volume is a lesion."""
    return () if kind in _UNTELLING_TYPES else (kind if kind == "GTV" else ANATOMY,)


def _frames(
    contours: Sequence[tuple[int, Array]], scan: Source, name: str
) -> tuple[list[MaskFrame], FrameLayout]:
    """From each structure's number and a contour's points, in the scan's voxel indices."""
    heights = np.max([np.ptp(points, axis=0) for _, points in contours], axis=0)
    if heights[axis := int(heights.argmin())] > 0.5:
        raise InputError(
            f"The contours of {name} do not lie in this scan's planes. "
            "Give the series that they were drawn on."
        )
    across, step = [other for other in range(3) if other != axis], scan.affine[:3, axis]
    by_plane = grouped(contours, lambda contour: (contour[0], round(contour[1][:, axis].mean(), 2)))
    frames = []
    for (number, plane), own in by_plane.items():
        pixels, start = _filled([points[:, across] for _, points in own], name)
        frames.append(MaskFrame.of(number, scan.affine[:3, 3] + plane * step, pixels, start))
    layout = FrameLayout(scan.affine[:3, across].T)
    # It states no thickness. Contours on every second image were drawn on thicker slices.
    gap = plane_gaps(np.array([frame.position @ layout.normal for frame in frames])).min(
        initial=np.inf
    )
    thickness = gap if gap <= _THICKEST_SLICE_MM else abs(step @ layout.normal)
    return frames, FrameLayout(layout.steps, thickness_mm=float(thickness))


def _filled(polygons: Sequence[Array], name: str) -> tuple[Array, tuple[int, int]]:
    """The pixels whose centres lie within an odd number of the polygons, so an inner one is a hole.

    Returns them with their first column and row.
    """
    corners = np.concatenate(polygons).round(3)
    first = np.floor(corners.min(axis=0)).astype(int)
    columns, rows = np.ceil(corners.max(axis=0)).astype(int) - first + 1
    check_size(name, (columns, rows, len(corners)), is_mask=True)
    x0, y0 = (corners - first).T
    x1, y1 = (np.concatenate([np.roll(p, 1, axis=0) for p in polygons]).round(3) - first).T
    heights = np.arange(rows)[:, None]
    row, edge = np.nonzero((y0 <= heights) != (y1 <= heights))
    at = x0[edge] + (row - y0[edge]) * (x1 - x0)[edge] / (y1 - y0)[edge]
    crossings = np.zeros((rows, columns + 1), int)
    np.add.at(crossings, (row, np.ceil(at).astype(int)), 1)
    pixels = crossings.cumsum(axis=1)[:, :-1] % 2 == 1
    if not pixels.any():  # It is smaller than a pixel.
        pixels[round(y0.mean()), round(x0.mean())] = True
    return pixels, (first[0], first[1])
