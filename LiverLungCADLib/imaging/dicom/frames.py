"""From DICOM headers to frames: single images that know their place."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import Dataset
from pydicom.dataelem import RawDataElement
from pydicom.multival import MultiValue
from pydicom.valuerep import TM

from ...core.volume import Array

_PIXEL_DATA = 0x7FE00010
_UNDEFINED_LENGTH = 0xFFFFFFFF
_PROJECTIONS = {"MIP", "MINIP", "MIN IP", "MAXIMUM", "MINIMUM", "VRT"}
_NOT_IMAGES = {"SR": "a report", "SEG": "a segmentation", "PR": "display settings", "KO": "a note"}


class UnusableFile(Exception):
    """The file adds nothing to a CT volume. The message says what it is instead."""


class DamagedFile(UnusableFile):
    """It is, or may have been, a CT image."""


@dataclass(frozen=True, eq=False)
class Frame:
    path: Path
    name: str
    header: Dataset
    index: int
    """Within a multi-frame file."""
    series: tuple[str, ...]
    """Patient, study, series and frame of reference."""
    series_number: float
    shape: tuple[int, int]
    position: Array
    steps: Array
    """(2, 3): from one column to the next, and from one row to the next, in millimetres."""
    slope: float
    intercept: float
    acquisition: tuple[float, float]
    """Acquisition number and temporal position."""
    instance: tuple[float, int]
    uid: str


def read_header(path: Path, *, with_pixels: bool = False) -> Dataset:
    with path.open("rb") as file:
        start = file.read(132)
        # Without a preamble, a data set opens with an element of group 2 or 8.
        if start[128:] != b"DICM" and start[:2] not in (b"\x02\x00", b"\x08\x00"):
            raise UnusableFile("not DICOM")
    header = pydicom.dcmread(path, defer_size=None if with_pixels else 2048, force=True)
    if "TransferSyntaxUID" not in header.file_meta:
        implicit = header.original_encoding[0]
        header.file_meta.TransferSyntaxUID = (
            pydicom.uid.ImplicitVRLittleEndian if implicit else pydicom.uid.ExplicitVRLittleEndian
        )
    return header


def read_frames(path: Path, name: str) -> list[Frame]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Scanners break the standard in many harmless ways.
        try:
            header = read_header(path)
            _require_ct_image(header, path)
            count = int(header.get("NumberOfFrames") or 1)
            if count > 1 and "PerFrameFunctionalGroupsSequence" not in header:
                raise UnusableFile("a film loop with no position for each frame")
            return [_frame(path, name, header, index) for index in range(count)]
        except UnusableFile:
            raise
        except OSError as error:
            raise DamagedFile(error.strerror or "damaged or cut short") from error
        except Exception as error:  # pydicom raises whatever the broken bytes lead it to.
            raise DamagedFile("damaged or cut short") from error


def _require_ct_image(header: Dataset, path: Path) -> None:
    if "DirectoryRecordSequence" in header:
        raise UnusableFile("a disc's index")
    modality = header.get("Modality")
    if modality and modality != "CT":
        raise UnusableFile(_NOT_IMAGES.get(modality, f"modality {modality}, not CT"))
    kinds = image_types(header)
    if "LOCALIZER" in kinds:
        raise UnusableFile("a scout")
    if kinds & _PROJECTIONS:
        raise UnusableFile("a projection (MIP)")
    pixels = header.get_item(_PIXEL_DATA, keep_deferred=True)
    if pixels is None:
        sop_class = header.file_meta.get("MediaStorageSOPClassUID")
        if sop_class and "CT Image" not in sop_class.name:
            raise UnusableFile(f"not an image ({sop_class.name})")
        raise DamagedFile("damaged or cut short")
    placed = "ImagePositionPatient" in header or "PerFrameFunctionalGroupsSequence" in header
    if not placed or header.get("SamplesPerPixel", 1) != 1:
        raise UnusableFile("a screen capture or dose sheet with no position in the patient")
    if not modality and "CT Image" not in header.SOPClassUID.name:
        raise UnusableFile("of unknown modality")
    stored_as_is = not header.file_meta.TransferSyntaxUID.is_deflated
    if isinstance(pixels, RawDataElement) and stored_as_is and pixels.length != _UNDEFINED_LENGTH:
        if pixels.value_tell + pixels.length > path.stat().st_size:
            raise DamagedFile("cut short")
    if header.BitsAllocated <= 8:
        raise UnusableFile("windowed to 8 bits, not Hounsfield units")


def image_types(header: Dataset) -> set[str]:
    kinds = header.get("ImageType") or []
    return {str(kind).upper() for kind in (kinds if isinstance(kinds, MultiValue) else [kinds])}


def _frame(path: Path, name: str, header: Dataset, index: int) -> Frame:
    groups = [
        sequence[at]
        for sequence, at in (
            (header.get("PerFrameFunctionalGroupsSequence"), index),
            (header.get("SharedFunctionalGroupsSequence"), 0),
        )
        if sequence
    ]

    def tag(keyword: str, macro: str, default: Any = None) -> Any:
        """From the frame's functional groups, the shared ones, or the top level."""
        for holder in [*(group[macro][0] for group in groups if group.get(macro)), header]:
            if (value := holder.get(keyword)) not in (None, ""):
                return value
        return default

    values, content = "PixelValueTransformationSequence", "FrameContentSequence"
    units = str(tag("RescaleType", values, "HU")).upper()
    # Some scanners mark ordinary single images "unspecified"; their values are checked later.
    if not units.startswith(("HU", "HOUNSFIELD")) and (groups or units != "US"):
        raise UnusableFile(f"a map in other units (rescale type {units}), not Hounsfield units")
    position = tag("ImagePositionPatient", "PlanePositionSequence")
    orientation = tag("ImageOrientationPatient", "PlaneOrientationSequence")
    spacing = tag("PixelSpacing", "PixelMeasuresSequence")
    if position is None or orientation is None or spacing is None:
        raise DamagedFile("without position, orientation or pixel spacing")
    steps = np.array(orientation, float).reshape(2, 3) * np.array(spacing, float)[::-1, None]
    position = np.array(position, float).reshape(3)
    if not np.isfinite([*steps, position]).all() or not np.cross(*steps).any():
        raise DamagedFile("without a valid position, orientation or pixel spacing")
    legacy = "UnassignedPerFrameConvertedAttributesSequence"
    number = tag("FrameAcquisitionNumber", content) or tag("AcquisitionNumber", legacy, 0)
    moment = tag("TemporalPositionIndex", content) or header.get("TemporalPositionIdentifier")
    patient = f"{header.get('PatientName') or ''} {header.get('PatientID') or ''}".strip()
    uids = ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")
    return Frame(
        path,
        name,
        header,
        index,
        (patient, *(str(header.get(keyword) or "") for keyword in uids)),
        float(header.get("SeriesNumber") or 0),
        (int(header.Rows), int(header.Columns)),
        position,
        steps,
        float(tag("RescaleSlope", values, 1)),
        float(tag("RescaleIntercept", values, 0)),
        (float(number), float(moment or 0)),
        (float(header.get("InstanceNumber") or 0), index),
        str(header.get("SOPInstanceUID") or ""),
    )


def seconds_of_day(header: Dataset, keyword: str) -> float | None:
    try:
        time = TM(str(header.get(keyword) or "").replace(":", ""))
    except ValueError:
        return None
    return None if time is None else time.hour * 3600.0 + time.minute * 60 + time.second
