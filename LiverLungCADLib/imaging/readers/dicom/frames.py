"""From DICOM headers to frames: single images that know their place."""

import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import Dataset
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.multival import MultiValue
from pydicom.tag import Tag
from pydicom.uid import UID, ExplicitVRLittleEndian, ImplicitVRLittleEndian

from ....core.errors import InputError
from ....core.volume import Array
from ..limits import FARTHEST_MM, check_size
from ..source import PROJECTIONS, in_words

_KEYWORDS = """
    SOPClassUID SOPInstanceUID Modality ImageType PatientName PatientID StudyInstanceUID StudyDate
    SeriesInstanceUID SeriesNumber SeriesDescription FrameOfReferenceUID AcquisitionNumber
    AcquisitionTime ContrastBolusStartTime TemporalPositionIdentifier InstanceNumber
    ImagePositionPatient ImageOrientationPatient PixelSpacing Rows Columns NumberOfFrames
    SamplesPerPixel BitsAllocated BitsStored PixelRepresentation PixelPaddingValue RescaleSlope
    RescaleIntercept RescaleType SharedFunctionalGroupsSequence PerFrameFunctionalGroupsSequence
    AcquisitionDate AcquisitionDateTime ConvolutionKernel KVP MultienergyCTCharacteristicsSequence
""".split()
_TAGS = {int(Tag(keyword)): keyword for keyword in _KEYWORDS}
_PIXEL_DATA, _DIRECTORY = Tag("PixelData"), Tag("DirectoryRecordSequence")
_CHARACTER_SET, _PADDING = Tag("SpecificCharacterSet"), Tag("PixelPaddingValue")
_UNDEFINED_LENGTH = 0xFFFFFFFF

_HOUNSFIELD = r"hu|h u|houn|hauns"
_UNSPECIFIED = r"(us|unspecified|unknown|none) ?$"
_KEV = "MonoenergeticEnergyEquivalent"
_NOT_IMAGES = {"SR": "a report", "SEG": "a segmentation", "PR": "display settings", "KO": "a note"}


@dataclass(frozen=True)
class Header:
    """What was read of a DICOM file, without its pixels."""

    tags: dict[str, Any]
    """By keyword."""
    syntax: UID
    storage_class: UID | None
    is_directory: bool
    pixels: tuple[int, int] | None
    """Where the pixel data starts in the file, and its length; 0 if that is not known."""


class HeaderReader:
    """Reads headers. Slices share nearly all their values, so each is converted only once."""

    def __init__(self) -> None:
        self._values: dict[object, Any] = {}

    def read(self, path: Path) -> Header | None:
        """Read a file's header. None if it is not DICOM."""
        with path.open("rb") as file:
            start = file.read(132)
            # Without a preamble, a data set opens with an element of group 2 or 8.
            if start[128:] != b"DICM" and start[:2] not in (b"\x02\x00", b"\x08\x00"):
                return None
            file.seek(0)
            dataset = _with_syntax(pydicom.dcmread(file, defer_size=2048, force=True))
        syntax, tags = dataset.file_meta.TransferSyntaxUID, {}
        encoding = (syntax, str(dataset.get(_CHARACTER_SET, "") and dataset.SpecificCharacterSet))
        for element in list(dataset.values()):
            if keyword := _TAGS.get(int(element.tag)):
                tags[keyword] = self._value(dataset, element, encoding)
        pixels = dataset.get_item(_PIXEL_DATA, keep_deferred=True)
        place = None if pixels is None else (0, 0)
        if isinstance(pixels, RawDataElement) and not syntax.is_deflated:
            place = (pixels.value_tell, pixels.length % _UNDEFINED_LENGTH)
        # Only a file without pixels needs it, to tell a report from an image that was cut short.
        storage_class = None if place else dataset.file_meta.get("MediaStorageSOPClassUID")
        return Header(tags, syntax, storage_class, _DIRECTORY in dataset, place)

    def _value(self, dataset: Dataset, element: Any, encoding: object) -> Any:
        # A value that is not raw or was deferred has no bytes to compare; the padding value's
        # sign depends on another tag.
        if not isinstance(element.value, bytes) or element.tag == _PADDING:
            return dataset[element.tag].value
        key = (int(element.tag), element.value, encoding)
        if key not in self._values:
            if isinstance(element, RawDataElement) and dictionary_VR(element.tag) == "DS":
                # Some programs write numbers with the decimal comma of their language.
                dataset[element.tag] = element._replace(value=element.value.replace(b",", b"."))
            self._values[key] = dataset[element.tag].value
        return self._values[key]


def read_whole(path: Path) -> Dataset:
    """Every tag of a file and its pixels, even if it lacks the preamble."""
    return _with_syntax(pydicom.dcmread(path, force=True))


def _with_syntax(dataset: Dataset) -> Dataset:
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit = dataset.original_encoding[0]
        syntax = ImplicitVRLittleEndian if implicit else ExplicitVRLittleEndian
        dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


class UnusableFile(Exception):
    """The file adds nothing to a CT volume. The message says what it is instead."""


class NotDicom(UnusableFile):
    """It is of another format altogether."""


class DamagedFile(UnusableFile):
    """It is, or may have been, a CT image."""


@dataclass(frozen=True, eq=False)
class Frame:
    """One CT image: a file, or one frame of a multi-frame file. Positions are LPS millimetres."""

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
    reconstruction: tuple[str, ...]
    """The image type with any energy in keV, then what else may set a series' images apart."""
    time: float
    """Seconds since the midnight before the study; 0 if that is not known."""
    instance: tuple[float, int]
    uid: str

    @property
    def shares_its_file(self) -> bool:
        """Whether it is one of several frames in a file."""
        return int(self.header.tags.get("NumberOfFrames") or 1) > 1


def read_frames(path: Path, name: str, reader: HeaderReader) -> list[Frame]:
    """A file's CT images, without pixels. An `UnusableFile` says what else the file is."""
    with warnings.catch_warnings(action="ignore"):  # Scanners break the standard in harmless ways.
        try:
            if (header := reader.read(path)) is None:
                raise NotDicom("not DICOM")
            _require_ct_image(header, path)
            count = int(header.tags.get("NumberOfFrames") or 1)
            if count < 1:
                raise DamagedFile("damaged or cut short")
            if count > 1 and "PerFrameFunctionalGroupsSequence" not in header.tags:
                raise UnusableFile("a film loop with no position for each frame")
            check_size(name, (header.tags["Columns"], header.tags["Rows"], max(count, 2)))
            return [_frame(path, name, header, index) for index in range(count)]
        except UnusableFile:
            raise
        except InputError as error:
            raise UnusableFile(str(error).removeprefix(name).strip(" .")) from error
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
    kinds = image_type(header)
    if "LOCALIZER" in kinds:
        raise UnusableFile("a scout")
    # The description of an original may name the whole protocol, as in "Thorax + MIP".
    described = "" if "ORIGINAL" in kinds else tags.get("SeriesDescription") or ""
    if re.search(PROJECTIONS, in_words(f"{kinds} {described}")):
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


def image_type(header: Header) -> str:
    """The values of Image Type, in upper case and joined by spaces."""
    return _text(header.tags.get("ImageType")).upper()


def _text(value: Any) -> str:
    return " ".join(map(str, value)) if isinstance(value, MultiValue) else str(value or "")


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
    units = str(tag("RescaleType", values, "HU"))
    # Some scanners mark ordinary images "unspecified"; their values are checked later.
    is_map = "DERIVED" in image_type(header) and any(
        "RealWorldValueMappingSequence" in group for group in groups
    )
    if not re.match(_HOUNSFIELD if is_map else f"{_HOUNSFIELD}|{_UNSPECIFIED}", in_words(units)):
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
    in_range = (np.abs([position, *steps]) < FARTHEST_MM).all()
    if not in_range or not np.linalg.det(steps @ steps.T) > 1e-12:
        raise DamagedFile("without a valid position, orientation or pixel spacing")
    legacy = "UnassignedPerFrameConvertedAttributesSequence"
    number = tag("FrameAcquisitionNumber", content) or tag("AcquisitionNumber", legacy, 0)
    moment = tag("TemporalPositionIndex", content) or header.tags.get("TemporalPositionIdentifier")
    # DICOM holds names equal that differ only in empty parts at their ends.
    spellings = str(header.tags.get("PatientName") or "").split("=")
    patient_name = "=".join(spelling.rstrip("^ ") for spelling in spellings).rstrip("=")
    patient = f"{patient_name} {header.tags.get('PatientID') or ''}".strip()
    uids = ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")
    series_number, instance = (header.tags.get(f"{key}Number") for key in ("Series", "Instance"))
    slope, intercept = tag("RescaleSlope", values, 1), tag("RescaleIntercept", values, 0)
    if not np.isfinite([float(slope), float(intercept)]).all() or not float(slope):
        raise DamagedFile("without a valid rescale slope and intercept")
    spectral = "MultienergyCTCharacteristicsSequence"
    energies = header.tags.get(spectral) or [{}]
    kev = tag(_KEV, spectral, energies[0].get(_KEV))
    kind = _text(tag("FrameType", "CTImageFrameTypeSequence")) or image_type(header)
    settings = ("SeriesNumber", "SeriesDescription", "ConvolutionKernel", "KVP")
    stamp = tag("FrameAcquisitionDateTime", content) or header.tags.get("AcquisitionDateTime") or ""
    time = seconds_of_day(tag("AcquisitionTime", legacy)) or seconds_of_day(str(stamp)[8:14])
    day, study_day = tag("AcquisitionDate", legacy, str(stamp)[:8]), header.tags.get("StudyDate")
    past_midnight = time < 2 * 3600 and time and study_day and str(day) > str(study_day)
    return Frame(
        path,
        name,
        header,
        index,
        (patient, *(str(header.tags.get(keyword) or "") for keyword in uids)),
        float(series_number or 0),
        (int(header.tags["Rows"]), int(header.tags["Columns"])),
        position,
        steps,
        float(slope),
        float(intercept),
        (float(number), float(moment or 0)),
        (f"{kind} {kev:.0f} keV" if kev else kind, *(_text(header.tags.get(s)) for s in settings)),
        time + 24 * 3600 if past_midnight else time,
        (float(instance or 0), index),
        str(header.tags.get("SOPInstanceUID") or ""),
    )


def seconds_of_day(value: object) -> float:
    """A DICOM time as seconds since midnight; 0 if there is none."""
    match = re.match(r"(\d\d):?(\d\d):?(\d\d(?:\.\d+)?)?", str(value or ""))
    return int(match[1]) * 3600 + int(match[2]) * 60 + float(match[3] or 0) if match else 0.0
