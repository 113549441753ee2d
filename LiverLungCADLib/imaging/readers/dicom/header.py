"""The few tags of a DICOM file that the reader uses."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pydicom
from pydicom import Dataset
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag
from pydicom.uid import UID, ExplicitVRLittleEndian, ImplicitVRLittleEndian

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
_CHARACTER_SET = Tag("SpecificCharacterSet")
_UNDEFINED_LENGTH = 0xFFFFFFFF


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
    """Converts each distinct value once: slices share nearly all, and converting is the cost."""

    def __init__(self) -> None:
        self._values: dict[object, Any] = {}

    def read(self, path: Path) -> Header | None:
        """None if the file is not DICOM."""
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
        if not isinstance(element.value, bytes) or element.tag == 0x00280120:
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
