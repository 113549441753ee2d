"""Decoding frames to Hounsfield units."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache
from io import BytesIO
from pathlib import Path

import numpy as np
import pydicom
from pydicom import Dataset

from ....core.errors import InputError
from ....core.volume import Array
from ....util.files import scratch_folder
from ....util.grouping import grouped
from ..hounsfield import LOWEST_HU
from .frames import Frame, read_whole

_LAYOUT = ("Rows", "Columns", "BitsAllocated", "BitsStored", "PixelRepresentation")


@np.errstate(all="ignore")
def decode(frames: list[Frame]) -> Array:
    """Read DICOM images into an array of (frames, rows, columns), each with its own rescaling."""
    voxels = np.empty((len(frames), *frames[0].shape), np.int16)
    for number, stored in _stored_planes(frames):
        frame = frames[number]
        values = stored.astype(np.float32)
        if frame.slope != 1:
            values *= frame.slope
        values += frame.intercept
        # Low padding is clipped later. A value that tissue can have is never taken for padding.
        if values[0, 0] > 2000 and frame.header.tags.get("PixelPaddingValue") == stored[0, 0]:
            values[stored == stored[0, 0]] = LOWEST_HU
        voxels[number] = np.rint(values, out=values).clip(-32768, 32767, out=values)
    return voxels


def _stored_planes(frames: list[Frame]) -> Iterator[tuple[int, Array]]:
    in_file = grouped(range(len(frames)), lambda number: frames[number].path)
    with ExitStack() as stack, warnings.catch_warnings(action="ignore"):
        scratch = cache(lambda: stack.enter_context(scratch_folder()) / "bare.dcm")
        for numbers in in_file.values():
            first = frames[numbers[0]]
            try:
                stored = _stored(first, scratch).reshape(-1, *first.shape)
                planes = [stored[frames[number].index] for number in numbers]
            except Exception as error:  # Each decoder has errors of its own.
                if isinstance(error, OSError) and error.errno:  # Such as a full temporary folder.
                    raise
                syntax = first.header.syntax.name
                raise InputError(f"The pixels of {first.name} ({syntax}) are damaged.") from error
            yield from zip(numbers, planes, strict=True)


def _stored(frame: Frame, scratch: Callable[[], Path]) -> Array:
    header = frame.header
    syntax = header.syntax
    if syntax.is_compressed:
        return _decompressed(read_whole(frame.path), scratch())
    if syntax.is_deflated or not syntax.is_little_endian or header.tags["BitsAllocated"] != 16:
        return np.asarray(read_whole(frame.path).pixel_array)
    # The commonest case, without parsing the header a second time.
    offset = header.pixels[0] if header.pixels else 0
    count = int(header.tags.get("NumberOfFrames") or 1) * frame.shape[0] * frame.shape[1]
    stored = np.fromfile(
        frame.path, "<i2" if header.tags["PixelRepresentation"] else "<u2", count, "", offset
    )
    unused_bits = 16 - int(header.tags["BitsStored"])
    return np.asarray(stored << unused_bits >> unused_bits) if unused_bits else stored


def _decompressed(source: Dataset, scratch: Path) -> Array:
    """SimpleITK gets the pixels alone, so that it applies no rescaling or geometry of its own."""
    import SimpleITK as sitk

    bare = Dataset()
    for keyword in (*_LAYOUT, "PixelData"):
        bare.add(source[keyword])
    bare.NumberOfFrames = source.get("NumberOfFrames") or 1
    bare.HighBit = source.BitsStored - 1
    bare.SamplesPerPixel, bare.PhotometricInterpretation = 1, "MONOCHROME2"
    bare.SOPClassUID = pydicom.uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage
    bare.SOPInstanceUID = "2.25.1"
    bare.file_meta = pydicom.FileMetaDataset()
    bare.file_meta.TransferSyntaxUID = source.file_meta.TransferSyntaxUID
    bare.save_as(content := BytesIO(), enforce_file_format=True)
    scratch.write_bytes(content.getvalue())  # pydicom would hide why a write failed.
    return np.asarray(sitk.GetArrayFromImage(sitk.ReadImage(str(scratch), imageIO="GDCMImageIO")))
