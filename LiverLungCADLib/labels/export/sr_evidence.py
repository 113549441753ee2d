"""The images that an SR names, and the patient and study under which it is filed."""

import unicodedata
from contextlib import suppress

from pydicom import Dataset
from pydicom.uid import UID
from pydicom.valuerep import DA, TM

from ...core.errors import InputError
from .slices import Slices

UTF_8 = "ISO_IR 192"

_REQUIRED = ("PatientName", "PatientID", "AccessionNumber", "StudyID", "ReferringPhysicianName")
_OPTIONAL = ("IssuerOfPatientID", "StudyDescription")
_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPClassUID", "SOPInstanceUID")


def evidence(slices: Slices) -> list[Dataset]:
    """One for each file. The first has every tag that an SR needs, if only as an empty one."""
    images = []
    for frame in {frame.path: frame for frame in slices.frames}.values():
        image = Dataset()
        for keyword in _UIDS:
            if not frame.header.tags.get(keyword):
                raise InputError(f"{frame.name} has no {keyword}, so an SR cannot point at it.")
            setattr(image, keyword, frame.header.tags[keyword])
        if "CT Image" not in UID(image.SOPClassUID).name:
            raise InputError(f"{frame.name} is not stored as a CT image, so it cannot have an SR.")
        images.append(image)
    if len({image.SOPInstanceUID for image in images}) < len(images):
        raise InputError(
            f"{slices.frames[0].name} is of a series whose images share a SOPInstanceUID, "
            "so an SR cannot tell them apart."
        )
    for keyword, value in _patient_and_study(slices.tags).items():
        setattr(images[0], keyword, value)
    return images


def _patient_and_study(tags: Dataset) -> dict[str, str]:
    # As text, so that names are encoded anew whatever the scan's character set was.
    values = {keyword: str(tags.get(keyword) or "") for keyword in _REQUIRED}
    values |= {keyword: str(tags.get(keyword)) for keyword in _OPTIONAL if tags.get(keyword)}
    sex = str(tags.get("PatientSex")).upper()
    return values | {
        "SpecificCharacterSet": UTF_8,
        "PatientSex": sex if sex in ("M", "F", "O") else "",
        "PatientBirthDate": _if_valid(DA, tags.get("PatientBirthDate"), "."),
        "StudyDate": _if_valid(DA, tags.get("StudyDate"), "."),
        "StudyTime": _if_valid(TM, tags.get("StudyTime"), ":"),
    }


def _if_valid(kind: type[DA | TM], value: object, old_separator: str) -> str:
    """Anonymisers leave dates such as 00000000, which become "unknown"."""
    with suppress(ValueError):
        return str(kind(str(value or "").replace(old_separator, "")) or "")
    return ""


def dicom_text(text: str) -> str:
    """DICOM's text allows line breaks, and no other control code."""
    lines = (
        "".join(" " if unicodedata.category(c) in ("Cc", "Cs") else c for c in line)
        for line in text.splitlines()
    )
    return "\r\n".join(lines).strip()
