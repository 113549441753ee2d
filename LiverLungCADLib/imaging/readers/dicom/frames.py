"""From DICOM headers to frames: single images that know their place."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydicom.multival import MultiValue
from pydicom.valuerep import TM

from ....core.volume import Array
from .header import Header, HeaderReader

_PROJECTIONS = {"MIP", "MINIP", "MIN IP", "MAXIMUM", "MINIMUM", "VRT"}
_NOT_IMAGES = {"SR": "a report", "SEG": "a segmentation", "PR": "display settings", "KO": "a note"}


class UnusableFile(Exception):
    """The file adds nothing to a CT volume. The message says what it is instead."""


class NotDicom(UnusableFile):
    """It is of another format altogether."""


class DamagedFile(UnusableFile):
    """It is, or may have been, a CT image."""


@dataclass(frozen=True, eq=False)
class Frame:
    path: Path
    name: str
    header: Header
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


def read_frames(path: Path, name: str, reader: HeaderReader) -> list[Frame]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Scanners break the standard in many harmless ways.
        try:
            if (header := reader.read(path)) is None:
                raise NotDicom("not DICOM")
            _require_ct_image(header, path)
            count = int(header.tags.get("NumberOfFrames") or 1)
            if count > 1 and "PerFrameFunctionalGroupsSequence" not in header.tags:
                raise UnusableFile("a film loop with no position for each frame")
            return [_frame(path, name, header, index) for index in range(count)]
        except UnusableFile:
            raise
        except OSError as error:
            raise DamagedFile(error.strerror or "damaged or cut short") from error
        except Exception as error:  # pydicom raises whatever the broken bytes lead it to.
            raise DamagedFile("damaged or cut short") from error


def _require_ct_image(header: Header, path: Path) -> None:
    tags = header.tags
    if header.is_directory:
        raise UnusableFile("a disc's index")
    modality = tags.get("Modality")
    if modality and modality != "CT":
        raise UnusableFile(_NOT_IMAGES.get(modality, f"modality {modality}, not CT"))
    kinds = image_types(header)
    if "LOCALIZER" in kinds:
        raise UnusableFile("a scout")
    if kinds & _PROJECTIONS:
        raise UnusableFile("a projection (MIP)")
    if header.pixels is None:
        if header.storage_class and "CT Image" not in header.storage_class.name:
            raise UnusableFile(f"not an image ({header.storage_class.name})")
        raise DamagedFile("damaged or cut short")
    placed = "ImagePositionPatient" in tags or "PerFrameFunctionalGroupsSequence" in tags
    if not placed or tags.get("SamplesPerPixel", 1) != 1:
        raise UnusableFile("a screen capture or dose sheet with no position in the patient")
    if not modality and "CT Image" not in tags["SOPClassUID"].name:
        raise UnusableFile("of unknown modality")
    if sum(header.pixels) > path.stat().st_size:
        raise DamagedFile("cut short")
    if tags["BitsAllocated"] <= 8:
        raise UnusableFile("windowed to 8 bits, not Hounsfield units")


def image_types(header: Header) -> set[str]:
    kinds = header.tags.get("ImageType") or []
    return {str(kind).upper() for kind in (kinds if isinstance(kinds, MultiValue) else [kinds])}


def _frame(path: Path, name: str, header: Header, index: int) -> Frame:
    groups = [
        sequence[at]
        for sequence, at in (
            (header.tags.get("PerFrameFunctionalGroupsSequence"), index),
            (header.tags.get("SharedFunctionalGroupsSequence"), 0),
        )
        if sequence
    ]

    def tag(keyword: str, macro: str, default: Any = None) -> Any:
        """From the frame's functional groups, the shared ones, or the top level."""
        for holder in [*(group[macro][0] for group in groups if group.get(macro)), header.tags]:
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
    steps = (
        np.array(list(orientation), float).reshape(2, 3)
        * np.array(list(spacing), float)[::-1, None]
    )
    position = np.array(list(position), float).reshape(3)
    if not np.isfinite(position).all() or not np.linalg.det(steps @ steps.T) > 0:
        raise DamagedFile("without a valid position, orientation or pixel spacing")
    legacy = "UnassignedPerFrameConvertedAttributesSequence"
    number = tag("FrameAcquisitionNumber", content) or tag("AcquisitionNumber", legacy, 0)
    moment = tag("TemporalPositionIndex", content) or header.tags.get("TemporalPositionIdentifier")
    patient = f"{header.tags.get('PatientName') or ''} {header.tags.get('PatientID') or ''}".strip()
    uids = ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")
    return Frame(
        path,
        name,
        header,
        index,
        (patient, *(str(header.tags.get(keyword) or "") for keyword in uids)),
        float(header.tags.get("SeriesNumber") or 0),
        (int(header.tags["Rows"]), int(header.tags["Columns"])),
        position,
        steps,
        float(tag("RescaleSlope", values, 1)),
        float(tag("RescaleIntercept", values, 0)),
        (float(number), float(moment or 0)),
        (float(header.tags.get("InstanceNumber") or 0), index),
        str(header.tags.get("SOPInstanceUID") or ""),
    )


def seconds_of_day(header: Header, keyword: str) -> float | None:
    try:
        time = TM(str(header.tags.get(keyword) or "").replace(":", ""))
    except ValueError:
        return None
    return None if time is None else time.hour * 3600.0 + time.minute * 60 + time.second
