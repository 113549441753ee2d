"""The segments of a mask file, under the names that the file gives them."""

import json
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.misc import is_dicom
from pydicom.pixels.utils import iter_pixels

from ..core.cuboid import Cuboid
from ..core.errors import InputError
from ..core.volume import Array, Volume
from ..imaging.masks import parts_by_value
from ..imaging.readers.limits import check_size
from ..imaging.readers.volume_files import is_volume_file, volume_file_sources
from ..util.files import read_limited
from ..util.records import MALFORMED

ESTIMATED = " (estimated)"
"""Ends the name of an exported segment whose shape comes from a box."""
_HIGHEST_VALUE = 65_535
_LONGEST_HEADER = 2**22
_SAME_PLANE_MM = 0.05


@dataclass(frozen=True)
class DrawnOn:
    """What a mask file tells of the scan on which it was made."""

    field: Cuboid
    """The file's whole grid."""
    study: str = ""
    instance_uids: tuple[str, ...] = ()
    scan: str = ""
    """Its short identity, if the file is an export of ours."""


@dataclass(frozen=True)
class Segment:
    """One segment that holds at least one voxel."""

    name: str
    """Empty in a plain label map."""
    value: int
    """Its label value, which two layers may share, or in a SEG its number."""
    mask: Volume
    """0 and 1 on the file's own grid, cut to the segment."""
    drawn_on: DrawnOn


def read_segments(path: Path) -> list[Segment]:
    """Those of a label map (NIfTI, NRRD, MetaImage), a Slicer .seg.nrrd or a DICOM SEG."""
    if not path.is_file():
        raise InputError(f"{path} is not a file." if path.exists() else f"{path} does not exist.")
    if is_volume_file(path):
        return list(_label_map_segments(path))
    try:
        with warnings.catch_warnings(action="ignore"):
            return list(_dicom_segments(path))
    except (InputError, PermissionError, MemoryError):
        raise
    except Exception as error:  # pydicom raises whatever the broken bytes lead it to.
        raise InputError(f"{path} is no label map or DICOM SEG, or is damaged.") from error


def is_mask_file(path: Path) -> bool:
    """Whether it is of a kind that `read_segments` takes."""
    if is_volume_file(path):
        return True
    try:
        with warnings.catch_warnings(action="ignore"):
            return (
                is_dicom(path)
                and pydicom.dcmread(path, specific_tags=["Modality"]).Modality == "SEG"
            )
    except Exception:  # Whoever reads it next names the damage.
        return False


def legend_of(path: Path) -> Path:
    """Where the JSON legend of an exported label map lies."""
    return path.with_name(f"{path.name}.json")


def _label_map_segments(path: Path) -> Iterator[Segment]:
    scan, names = _legend(path)
    layers = volume_file_sources(path, str(path))
    names |= _slicer_names(path)
    for layer, source in enumerate(layers):
        values = source.read_mask()
        drawn_on = DrawnOn(values.bounds, scan=scan)
        for value, mask in parts_by_value(_as_labels(values, path)):
            yield Segment(names.get((layer, value), ""), value, mask, drawn_on)


def _as_labels(values: Volume, path: Path) -> Volume:
    low, high = values.voxels.min(), values.voxels.max()
    if not 0 <= low <= high <= _HIGHEST_VALUE:
        raise InputError(f"{path} is no mask: its values run from {low:g} to {high:g}.")
    if values.voxels.dtype.kind != "f":
        return values
    whole = np.empty(values.voxels.shape, np.uint16)
    for plane, stored in zip(whole, values.voxels, strict=True):
        plane[:] = np.rint(stored)
        if np.abs(plane - stored).max() > 0.01:
            raise InputError(f"{path} is no mask: it holds fractions. Threshold it first.")
    return Volume(whole, values.affine)


def _legend(path: Path) -> tuple[str, dict[tuple[int, int], str]]:
    """The scan and the names that an export of ours wrote beside the file."""
    try:
        legend = json.loads(read_limited(legend_of(path)))
        names = {(0, int(value)): str(its["name"]) for value, its in legend["values"].items()}
        return str(legend["scan"]), names
    except (InputError, *MALFORMED):  # Other programs write files of this name too.
        return "", {}


def _slicer_names(path: Path) -> dict[tuple[int, int], str]:
    """By layer and label value."""
    if path.suffix.lower() not in (".nrrd", ".nhdr"):
        return {}
    with path.open("rb") as file:
        header = re.split(rb"\r?\n\r?\n", file.read(_LONGEST_HEADER), maxsplit=1)[0]
    segments: dict[int, dict[str, str]] = defaultdict(dict)
    for number, key, text in re.findall(
        r"(?m)^Segment(\d+)_(\w+):=(.*)", header.decode(errors="replace")
    ):
        segments[int(number)][key] = text.strip()
    try:
        # Before Slicer 4.11 each segment had a layer of its own, and the value 1.
        return {
            (int(its.get("Layer", number)), int(its.get("LabelValue", 1))): its.get("Name", "")
            for number, its in segments.items()
        }
    except ValueError as error:
        raise InputError(f"{path} has a damaged list of segments.") from error


def _dicom_segments(path: Path) -> Iterator[Segment]:
    seg = pydicom.dcmread(path)
    if seg.Modality != "SEG":
        raise InputError(f"{path} is not a segmentation: its modality is {seg.Modality}.")
    frames = seg.PerFrameFunctionalGroupsSequence
    affine, planes = _frame_grid(seg)
    check_size(str(path), (seg.Columns, seg.Rows, planes.max() + 2))
    field = Volume(np.broadcast_to(0, (planes.max() + 1, seg.Rows, seg.Columns)), affine).bounds
    series = seg.get("ReferencedSeriesSequence", [])
    uids = (
        image.ReferencedSOPInstanceUID for its in series for image in its.ReferencedInstanceSequence
    )
    drawn_on = DrawnOn(field, seg.StudyInstanceUID, tuple(uids))

    inside: dict[int, list[Array]] = defaultdict(list)
    half = seg.MaximumFractionalValue / 2 if seg.SegmentationType == "FRACTIONAL" else 0
    # One at a time spares memory, but pydicom can do so only if each frame starts on a byte.
    shape, is_whole_bytes = (-1, seg.Rows, seg.Columns), seg.Rows * seg.Columns % 8 == 0
    images = iter_pixels(seg, raw=True) if is_whole_bytes else seg.pixel_array.reshape(shape)
    for frame, plane, pixels in zip(frames, planes, images, strict=True):
        rows, columns = np.nonzero(pixels > half)
        voxels = np.column_stack([np.full_like(rows, plane), rows, columns]).astype(np.int16)
        if seg.SegmentationType == "LABELMAP":
            for number in np.unique(numbers := pixels[rows, columns]):
                inside[int(number)].append(voxels[numbers == number])
        elif len(voxels):
            its = _of_frame(seg, frame, "SegmentIdentificationSequence")
            inside[int(its.ReferencedSegmentNumber)].append(voxels)

    for item in (item for item in seg.SegmentSequence if item.SegmentNumber in inside):
        voxels = np.concatenate(inside[item.SegmentNumber])
        first = voxels.min(axis=0)
        mask = Volume(np.zeros(np.ptp(voxels, axis=0) + 1, np.uint8), affine)
        mask.voxels[tuple((voxels - first).T)] = 1
        placed = mask.moved(affine[:3, :3] @ first[::-1])
        yield Segment(
            str(item.get("SegmentLabel") or ""), int(item.SegmentNumber), placed, drawn_on
        )


def _frame_grid(seg: pydicom.Dataset) -> tuple[Array, Array]:
    """The affine of the stack that the frames lie in, and each frame's plane in it.

    Empty frames are usually left out, and a tilted gantry shears the stack.
    """
    frames = seg.PerFrameFunctionalGroupsSequence
    measures = _of_frame(seg, frames[0], "PixelMeasuresSequence")
    axes = _of_frame(seg, frames[0], "PlaneOrientationSequence").ImageOrientationPatient
    across, down = np.array(axes, float).reshape(2, 3)
    places = (_of_frame(seg, frame, "PlanePositionSequence") for frame in frames)
    positions = np.array([place.ImagePositionPatient for place in places], float)
    depths = positions @ (normal := np.cross(across, down))
    gaps = [gap for gap in np.diff(np.sort(depths)) if gap > _SAME_PLANE_MM]
    stated = abs(float(measures.get("SpacingBetweenSlices") or measures.get("SliceThickness") or 0))
    step = min(gaps, default=stated)
    if stated and abs(step / stated - max(1, round(step / stated))) < 0.05:
        step /= round(step / stated)
    planes = np.cumsum([0, *np.rint(np.diff(np.sort(depths)) / step)]).astype(int)
    planes = planes[np.argsort(np.argsort(depths))]
    first, last = positions[depths.argmin()], positions[depths.argmax()]
    affine = np.eye(4)
    affine[:3, :2] = np.column_stack([across, down]) * np.array(measures.PixelSpacing, float)[::-1]
    affine[:3, 2] = (last - first) / planes.max() if gaps else normal * step
    affine[:3, 3] = first
    return affine, planes


def _of_frame(seg: pydicom.Dataset, frame: pydicom.Dataset, keyword: str) -> Any:
    return (frame.get(keyword) or seg.SharedFunctionalGroupsSequence[0].get(keyword))[0]
