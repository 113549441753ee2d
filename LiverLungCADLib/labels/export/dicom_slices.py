"""The DICOM images of a case's reference, and where a cuboid cuts each."""

import os
import warnings
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pydicom

from ...core.cuboid import Cuboid
from ...core.errors import InputError
from ...core.identity import ScanIdentity
from ...core.volume import Array
from ...imaging.readers.dicom.frames import Frame
from ...imaging.readers.source import Source
from ...imaging.survey import survey
from .case import SavedCase

# Corners are numbered so that the ends of an edge differ in one bit.
_EDGES = np.array([pair for pair in combinations(range(8), 2) if pair[0] ^ pair[1] in (1, 2, 4)])
_TOUCHING_MM = 0.01


@dataclass(frozen=True, eq=False)
class Slices:
    """The DICOM images of a reference volume, and the tags that a report inherits."""

    frames: list[Frame]
    """In order along the stack. Their files may be gone."""
    tags: pydicom.Dataset
    """Of the first."""

    def rectangle(self, cuboid: Cuboid, near: Array) -> tuple[Frame, Array] | None:
        """Of the images that cut the cuboid the nearest to a point, and a line around the cut.

        The line is closed, in columns and rows. (0, 0) is the outer corner of the first pixel.
        """
        seen = np.array(
            [_seen_from(frame, np.vstack([cuboid.corners, near])) for frame in self.frames]
        )
        corners, distances = seen[:, :8], np.abs(seen[:, 8, 2])
        clearance = np.maximum(corners[..., 2].min(axis=1), -corners[..., 2].max(axis=1))
        if (cutting := np.flatnonzero(clearance < -_TOUCHING_MM)).size:
            number = cutting[distances[cutting].argmin()]
            points = _section(corners[number])
        elif (
            clearance.min() < np.median(np.abs(np.diff(seen[:, 8, 2]))) / 2
        ):  # Thinner than the slice that shows it.
            points = corners[(number := distances.argmin()), :, :2]
        else:
            return None
        frame = self.frames[number]
        points = np.clip(points + 0.5, 0, frame.shape[::-1])
        (left, top), (right, bottom) = points.min(axis=0), points.max(axis=0)
        line = [(left, top), (right, top), (right, bottom), (left, bottom), (left, top)]
        return (frame, np.array(line)) if left < right and top < bottom else None


def _seen_from(frame: Frame, points: Array) -> Array:
    """As column, row, and millimetres off the image's plane."""
    normal = np.cross(*frame.steps)
    axes = np.vstack([frame.steps, normal / np.linalg.norm(normal)])
    return np.asarray((points - frame.position) @ np.linalg.inv(axes))


def _section(corners: Array) -> Array:
    """The columns and rows at which the cuboid's edges pass through the plane."""
    above = corners[_EDGES, 2] > 0
    start, end = corners[_EDGES[above[:, 0] != above[:, 1]].T]
    share = start[:, 2:] / (start[:, 2:] - end[:, 2:])
    return np.asarray(start + share * (end - start))[:, :2]


def read_slices(case: SavedCase) -> Slices:
    """Find the reference's DICOM images by their content. Raises if it has none."""
    paths = [case.folder / path for path in case.known_location().paths]
    with survey(list(filter(os.path.exists, paths)) or paths, "LPS") as found:
        matching = [own for own in found.sources if own.frames and _is_reference(own, case)]
        # An anonymised copy has the same voxels, and a report must not go to the wrong record.
        if len({(source.patient, source.study) for source in matching}) > 1:
            raise InputError(
                f"The scan of {case.folder} is filed under several patients or studies. "
                "Name the folder of one.",
                "--ct PATH",
            )
        if matching:
            frames = list(matching[0].frames)
            with warnings.catch_warnings(action="ignore"):
                tags = pydicom.dcmread(frames[0].path, stop_before_pixels=True, force=True)
            return Slices(frames, tags)
    case.read_reference()  # Says so if the scan is not there in any format.
    raise InputError(
        f"A DICOM SR or SEG points at DICOM images, and the scan of {case.folder} is not DICOM. "
        "Name the DICOM series that it was converted from, or choose another format.",
        "--ct PATH",
    )


def _is_reference(source: Source, case: SavedCase) -> bool:
    try:
        identity = ScanIdentity.of(source.read_ct())
    except InputError:  # A study may hold series of no use.
        return False
    return case.labels.volume_matching(identity) == case.labels.volumes[0]
