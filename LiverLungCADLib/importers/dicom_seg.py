"""The segments of a DICOM SEG."""

import json
import math
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from pydicom import Dataset
from pydicom.pixels.utils import iter_pixels

from ..core.errors import InputError
from ..core.volume import Array
from ..imaging.readers.limits import check_size
from ..imaging.readers.source import Source
from ..util.records import MALFORMED, from_plain, stored_values
from .dicom_references import References
from .mask_frames import FrameLayout, MaskFrame, grid_around, image_positions, stacked
from .segments import SOFTWARE, ExportRecord, Segment, Segmentation, code_words

_RECORD_GROUP, _RECORD_ELEMENT = 0x0063, 0x01


def read_seg(seg: Dataset, name: str, scans: Sequence[Source]) -> Segmentation:
    """Read a SEG onto the images of the first of the `scans` that it may belong to."""
    check_size(name, (seg.Columns, seg.Rows, 1), is_mask=True)
    sources, is_tied = References.of(seg).candidates(scans, name)
    scan = sources[0] if sources else None
    frames = _frames(seg, name, scan)
    masks = stacked(frames, _layout(seg, scan), scan, name) if frames else {}
    if unlisted := masks.keys() - {item.SegmentNumber for item in seg.SegmentSequence}:
        raise InputError(f"{name} has pixels of segment {min(unlisted)}, which it does not list.")
    checksums, segments = _checksums(frames), []
    for item in (item for item in seg.SegmentSequence if item.SegmentNumber in masks):
        number, record = int(item.SegmentNumber), _record(item)
        is_edited = record is not None and record.checksum != checksums[number]
        is_manual = item.get("SegmentAlgorithmType") == "MANUAL"
        model = "" if is_manual else str(item.get("SegmentAlgorithmName") or "")
        segments.append(
            Segment(_label(item), number, masks[number], _codes(item), model, record, is_edited)
        )
    return Segmentation(
        name,
        segments,
        grid_around(masks.values()),
        [_label(item) for item in seg.SegmentSequence],
        next((segment.record.box.scan for segment in segments if segment.record), ""),
        seg.get("Manufacturer") == SOFTWARE,
        sources,
        is_tied,
    )


def segment_checksums(seg: Dataset) -> dict[int, int]:
    """A checksum of each segment's pixels and their places, by its number."""
    return _checksums(_frames(seg, "The SEG", None))


def add_record(item: Dataset, record: ExportRecord) -> None:
    """Put our record in a private tag of a segment's description, which viewers do not show."""
    block = item.private_block(_RECORD_GROUP, SOFTWARE, create=True)
    block.add_new(_RECORD_ELEMENT, "UT", json.dumps(record, default=stored_values))


def _record(item: Dataset) -> ExportRecord | None:
    with suppress(*MALFORMED):  # An anonymiser removes it.
        text = item.private_block(_RECORD_GROUP, SOFTWARE)[_RECORD_ELEMENT].value
        return from_plain(ExportRecord, json.loads(text))
    return None


def _checksums(frames: Sequence[MaskFrame]) -> dict[int, int]:
    sums: dict[int, int] = {}
    for frame in frames:  # A sum, since a program may store the frames in another order.
        place = np.rint([*frame.position * 100, *frame.start, *frame.pixels.shape]).astype("<i8")
        own = zlib.crc32(place.tobytes() + frame.pixels.tobytes())
        sums[frame.number] = sums.get(frame.number, 0) + own
    return sums


def _label(item: Dataset) -> str:
    return str(item.get("SegmentLabel") or "")


def _codes(item: Dataset) -> tuple[str, ...]:
    category, kind = (
        (item.get(f"SegmentedProperty{part}CodeSequence") or [Dataset()])[0]
        for part in ("Category", "Type")
    )
    return code_words(str(category.get("CodeValue") or ""), str(kind.get("CodeMeaning") or ""))


def _layout(seg: Dataset, scan: Source | None) -> FrameLayout:
    first = seg.PerFrameFunctionalGroupsSequence[0]
    measures = _of_frame(seg, first, "PixelMeasuresSequence")
    axes = _of_frame(seg, first, "PlaneOrientationSequence").get("ImageOrientationPatient")
    stated = (abs(float(measures.get(k) or 0)) for k in ("SpacingBetweenSlices", "SliceThickness"))
    if not (axes and measures.get("PixelSpacing")) and scan and _has_pixels_of(seg, scan):
        return FrameLayout(scan.affine[:3, :2].T, *stated)
    spacing = np.array(measures.PixelSpacing, float)[::-1, None]
    return FrameLayout(np.array(axes, float).reshape(2, 3) * spacing, *stated)


def _has_pixels_of(seg: Dataset, scan: Source) -> bool:
    return (seg.Columns, seg.Rows) == tuple(scan.size)


def _frames(seg: Dataset, name: str, scan: Source | None) -> list[MaskFrame]:
    """The frames that hold anything."""
    items, frames = seg.PerFrameFunctionalGroupsSequence, []
    highest_outside = _highest_outside(seg, name)
    for item, pixels in zip(items, _images(seg), strict=True):
        if not (inside := pixels > highest_outside).any():
            continue
        position = _position(seg, item, name, scan)
        if seg.SegmentationType == "LABELMAP":
            parts = {int(number): pixels == number for number in np.unique(pixels[inside])}
        else:
            identity = _of_frame(seg, item, "SegmentIdentificationSequence")
            parts = {int(identity.ReferencedSegmentNumber): inside}
        frames += [MaskFrame.of(number, position, part) for number, part in parts.items()]
    return frames


def _highest_outside(seg: Dataset, name: str) -> float:
    if seg.SegmentationType != "FRACTIONAL":
        return 0
    values = {int(value) for pixels in _images(seg) for value in np.unique(pixels)} - {0}
    if len(values) < 2:  # A binary mask, whatever maximum it states.
        return 0
    if max(values) <= (half := float(seg.MaximumFractionalValue) / 2):
        raise InputError(
            f"The fractional values of {name} reach only {max(values)} of "
            f"{seg.MaximumFractionalValue}, so no pixel is more inside than outside."
        )
    return half


def _images(seg: Dataset) -> Iterator[Array]:
    """One at a time, which pydicom can do only if each frame starts on a byte."""
    if seg.BitsAllocated != 1 or seg.file_meta.TransferSyntaxUID.is_compressed:
        yield from iter_pixels(seg, raw=True)
        return
    content = np.frombuffer(seg.PixelData, np.uint8)
    count, pixels = len(seg.PerFrameFunctionalGroupsSequence), seg.Rows * seg.Columns
    # Some programs start each frame on a byte. That is invalid, and the length shows it.
    padded = 8 * math.ceil(pixels / 8)
    is_padded = 2 * math.ceil(count * pixels / 16) < len(content) >= count * padded / 8
    for first in np.arange(count) * (padded if is_padded else pixels):
        bits = np.unpackbits(content[first // 8 : (first + pixels) // 8 + 1], bitorder="little")
        yield bits[first % 8 :][:pixels].reshape(seg.Rows, seg.Columns)


def _position(seg: Dataset, item: Dataset, name: str, scan: Source | None) -> Array:
    """As it states, or else that of the image which it names."""
    if stated := _of_frame(seg, item, "PlanePositionSequence").get("ImagePositionPatient"):
        return np.array(stated, float)
    images = _of_frame(seg, item, "DerivationImageSequence").get("SourceImageSequence")
    if images and scan and _has_pixels_of(seg, scan):
        uid, positions = images[0].ReferencedSOPInstanceUID, image_positions(scan)
        places = [place for place, own in enumerate(scan.instance_uids) if own == uid]
        if len(places) > 1 and scan.frames:
            number = images[0].get("ReferencedFrameNumber")
            places = [place for place in places if scan.frames[place].index + 1 == number]
        if len(places) == 1 and len(positions) == len(scan.instance_uids):
            return np.asarray(positions[places[0]])
    raise InputError(
        f"The frames of {name} have no positions, and name no image of this scan. "
        "Give the DICOM series that it was made on."
    )


def _of_frame(seg: Dataset, item: Dataset, keyword: str) -> Any:
    shared = (seg.get("SharedFunctionalGroupsSequence") or [Dataset()])[0]
    return (item.get(keyword) or shared.get(keyword) or [Dataset()])[0]
