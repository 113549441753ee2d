"""Which scan of a case a mask was made on. Another patient's must not pass for this one's."""

from collections.abc import Sequence

import numpy as np

from ..core.errors import InputError
from ..core.volume import Volume
from ..imaging.study import Scan
from .segments import Segmentation

_SLACK_MM = 1
_SAME_INDEX = 0.05


def scan_of(found: Segmentation, scans: Sequence[Scan]) -> Scan:
    """The first scan that a mask names or fits. If there is none, the error says why."""
    if found.sources:
        scans = [scan for scan in scans if scan.source in found.sources]
    named = [scan for scan in scans if scan.record.identity.short == found.scan]
    if named or found.is_tied:
        return (named or scans)[0]
    if found.scan or not scans:
        raise InputError(f"{found.name} was made on another scan.")
    if (grid := found.grid) is None:
        return scans[0]
    for scan in scans:
        if fits(grid, scan.source.grid):
            return scan
    raise InputError(f"{found.name} {_misfit(grid, scans[0].source.grid)}")


def fits(grid: Volume, scan: Volume) -> bool:
    """Whether it has the scan's field on any voxels, or is cropped or padded on the scan's own."""
    if grid.in_standard_order().voxels.shape == scan.in_standard_order().voxels.shape:
        drift = np.abs(grid.bounds.corners - scan.bounds.corners).max()
        return bool(drift <= scan.spacing.min() / 2)
    is_within, is_around = _holds(scan, grid), _holds(grid, scan)
    return (is_within and is_around) or ((is_within or is_around) and _shares_voxels(grid, scan))


def _misfit(grid: Volume, scan: Volume) -> str:
    """Why a grid does not fit the scan, as the end of a sentence."""
    if sorted(grid.size) == sorted(scan.size):
        return (
            "has this scan's shape, but not its spacing, origin or orientation. Either its header "
            "lost the scan's geometry, or it was made on another scan."
        )
    if not grid.bounds.overlap_mm3(scan.bounds):
        return "lies outside this scan, so it was made on another scan or lost its origin."
    part = (
        "covers only part of this scan"
        if _holds(scan, grid)
        else "has another field than this scan"
    )
    return (
        f"{part}, and lies on other voxels. If it was made on it, resample it to the scan's grid."
    )


def _holds(outer: Volume, inner: Volume) -> bool:
    """Within half a voxel of the coarser one, and a little."""
    spacings = (volume.in_standard_order().spacing for volume in (outer, inner))
    slack = _SLACK_MM + np.maximum(*spacings) / 2
    return inner.bounds.share_inside(outer.bounds.grown(slack)) > 0.999


def _shares_voxels(grid: Volume, scan: Volume) -> bool:
    """Whether its voxels are the scan's, or a whole number of times finer or coarser."""
    to_scan = np.linalg.inv(scan.affine) @ grid.affine
    steps, first = to_scan[:3, :3], to_scan[:3, 3]
    scales = np.abs(steps).max(axis=1)
    whole = np.where(scales < 1, 1 / np.rint(1 / scales), np.rint(scales))
    wanted = np.where(np.abs(steps) == scales[:, None], np.sign(steps) * whole[:, None], 0)
    if (np.abs(steps - wanted) @ grid.size).max() > 2 * _SAME_INDEX:
        return False
    centres, edges = (at / np.minimum(whole, 1) for at in (first, first - whole / 2 + 0.5))
    apart = np.minimum(np.abs(centres - centres.round()), np.abs(edges - edges.round()))
    return bool(apart.max() < _SAME_INDEX)
