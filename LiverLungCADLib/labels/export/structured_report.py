"""The measurement groups of an SR: one for each organ's review, and one for each lesion."""

import io
import re
import unicodedata
import uuid
import warnings
from contextlib import suppress
from functools import partial
from typing import Any

from highdicom import UID, sr
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.valuerep import DA, TM

from ... import __version__
from ...core.errors import InputError
from ...core.finding import Finding
from ...core.labels import Labels
from ...core.lesion_types import BENIGN_TYPES, MALIGNANT_TYPES, OrganName
from ...core.merge import revision
from ...core.volume import Array
from ...imaging.readers.dicom.frames import Frame
from ...organs import organ_named
from .. import wording
from ..wording import DISCLAIMER
from .case import SavedCase
from .dicom_slices import Slices, read_slices
from .sr_reading import BOX_RECORD, NOTE, SCAN_RECORD, checksum, record

_NAME = "LiverLungCAD"
_SERIES_NUMBER = 9001  # After the scanner's own in a PACS's list.

Group = (
    sr.MeasurementsAndQualitativeEvaluations | sr.VolumetricROIMeasurementsAndQualitativeEvaluations
)

_STATED = ("id", "cuboid", "status", "score", "type", "calliper")
_SIDES = {"left": codes.SCT.Left, "right": codes.SCT.Right}
# DICOM's part of SNOMED has no HCC, ICC or FNH, so those get a broader code beside their name.
_TYPES = {
    "HCC": codes.SCT.NeoplasmPrimary,
    "ICC": codes.SCT.NeoplasmPrimary,
    "metastasis": codes.SCT.NeoplasmSecondary,
    "hemangioma": codes.SCT.Hemangioma,
    "FNH": codes.SCT.Hyperplasia,
    "cyst": codes.SCT.Cyst,
}
_BEHAVIOURS = {
    **dict.fromkeys(MALIGNANT_TYPES, codes.SCT.Malignant),
    **dict.fromkeys(BENIGN_TYPES, codes.SCT.Benign),
}

UTF_8 = "ISO_IR 192"

_REQUIRED = ("PatientName", "PatientID", "AccessionNumber", "StudyID", "ReferringPhysicianName")
_OPTIONAL = ("IssuerOfPatientID", "StudyDescription")
_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPClassUID", "SOPInstanceUID")
_INVALID_UIDS = "The scan's UIDs are invalid, so a PACS may reject the SR, which repeats them."


def structured_report(case: SavedCase) -> tuple[bytes, list[str]]:
    """The file, and notes for the user."""
    # The warnings are about the scanner's tags and about login names, and would print them.
    with warnings.catch_warnings(action="ignore"):
        slices = read_slices(case)
        images = evidence(slices)
        valid = all(image[keyword].value.is_valid for image in images for keyword in _UIDS)
        return _report(case.labels, slices, images), [] if valid else [_INVALID_UIDS]


def _report(labels: Labels, slices: Slices, images: list[Dataset]) -> bytes:
    finished = all(its.is_finished for its in labels.organs.values())
    groups = [review_group(labels, organ) for organ in labels.organs]
    groups += [
        lesion_group(labels, organ, finding, slices)
        for organ, its in labels.organs.items()
        for finding in its.confirmed()
    ]
    content = sr.MeasurementReport(_observers(labels), codes.LN.CTUnspecifiedBodyRegion, groups)
    report = sr.ComprehensiveSR(
        images,
        content[0],
        series_instance_uid=UID(),
        series_number=_SERIES_NUMBER,
        sop_instance_uid=UID(),
        instance_number=1,
        manufacturer=_NAME,
        is_complete=finished,
        software_versions=__version__,
        series_description=f"{_NAME}, review {'finished' if finished else 'unfinished'}",
        content_qualification="RESEARCH",
    )
    report.SpecificCharacterSet = UTF_8
    file = io.BytesIO()
    report.save_as(file, enforce_file_format=True)
    return file.getvalue()


def _observers(labels: Labels) -> sr.ObservationContext:
    """This program, and whoever last worked on the review."""
    device = sr.DeviceObserverIdentifyingAttributes(lasting_uid("device"), _NAME)
    organs = labels.organs.values()
    acts = [(its.review.at, its.review.by) for its in organs if its.review]
    acts += [(c.at, c.by) for its in organs for finding in its.findings for c in finding.history]
    # A person's name has separators of its own, and 64 bytes.
    name = re.sub(r"[\\^=\s]+", " ", dicom_text(max(acts, default=("", ""))[1])).strip()
    name = name.encode()[:63].decode(errors="ignore")
    person = sr.PersonObserverIdentifyingAttributes(f"{name}^")
    return sr.ObservationContext(
        sr.ObserverContext(codes.DCM.Person, person) if name else None,
        sr.ObserverContext(codes.DCM.Device, device),
    )


def lasting_uid(*names: object) -> str:
    """The same for the same names, so that a later report speaks of the same lesion."""
    return (
        f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, ' '.join(map(str, ['LiverLungCAD', *names]))).int}"
    )


def review_group(labels: Labels, organ: OrganName) -> Group:
    """The group that says how far an organ's review has come."""
    its, scan = labels.of(organ), labels.volumes[0].identity
    group = sr.MeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(lasting_uid(scan.voxels_sha256, organ), f"{organ} review"),
        finding_type=codes.DCM.NoAbnormality if its.is_confirmed_normal else None,
        finding_sites=[sr.FindingSite(_site(organ))],
    )
    count = sum(len(organ.confirmed()) for organ in labels.organs.values())
    _add_text(group, codes.DCM.Summary, wording.summary(organ, its))
    _add_text(group, NOTE, "\n".join([*wording.remarks(its), DISCLAIMER]))
    _add_text(group, SCAN_RECORD, record(scan=scan, findings=count))
    return group


def lesion_group(labels: Labels, organ: OrganName, finding: Finding, slices: Slices) -> Group:
    """One finding's sizes and type, with a rectangle on each image that cuts its cuboid."""
    # Two readers' labels of one scan may give one id to different lesions, but not one origin.
    origin = finding.proposal.cuboid if finding.proposal else finding.history[:1] or finding.cuboid
    uid = lasting_uid(labels.volumes[0].identity.voxels_sha256, finding.id, origin)
    side = finding.measurements and finding.measurements.side
    behaviour = _BEHAVIOURS.get(finding.type or "")
    content: dict[str, Any] = {
        "tracking_identifier": sr.TrackingIdentifier(uid, dicom_text(finding.id)),
        # The reader's word alone is coded: a program would take a model's for a diagnosis.
        "finding_type": _TYPES.get(finding.type or "", codes.SCT.Lesion),
        "finding_sites": [sr.FindingSite(_site(organ), _SIDES[side] if side else None)],
        "measurements": _measurements(organ, finding),
        "qualitative_evaluations": behaviour
        and [sr.QualitativeEvaluation(codes.DCM.Impression, behaviour)],
    }
    lines = wording.facts(organ, finding)
    group: Group
    if rectangles := slices.rectangles(finding.cuboid):
        group = sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
            referenced_regions=[_region(frame, line) for frame, line in rectangles],
            geometric_purpose=codes.SCT.BoundedBy,
            **content,
        )
    else:
        group = sr.MeasurementsAndQualitativeEvaluations(**content)
        lines["Images"] = "none of this series passes through it"
    note = lines.pop("Note", "")
    _add_text(group, codes.DCM.Summary, "\n".join(map(": ".join, lines.items())))
    _add_text(group, NOTE, note)
    stated = {name: v for name in _STATED if (v := getattr(finding, name)) is not None}
    drawn = checksum(line for _, line in rectangles)
    _add_text(
        group,
        BOX_RECORD,
        record(organ=organ, **stated, revision=revision(finding), rectangles=drawn),
    )
    return group


def _site(organ: OrganName) -> Code:
    return Code(organ_named(organ).snomed_code, "SCT", organ.capitalize())


def _region(frame: Frame, line: Array) -> sr.ImageRegion:
    tags = frame.header.tags
    numbers = [frame.index + 1] if frame.shares_its_file else None
    image = sr.SourceImageForRegion(tags["SOPClassUID"], frame.uid, numbers)
    return sr.ImageRegion(sr.GraphicTypeValues.POLYLINE, line, image)


def _measurements(organ: OrganName, finding: Finding) -> list[sr.Measurement]:
    millimetres, sizes = codes.UCUM.Millimeter, finding.measurements
    guess = None if sizes is None or sizes.outlined else codes.SCT.Estimated
    measured, measurements = partial(sr.Measurement, unit=millimetres, method=guess), []
    if finding.long_axis_mm is not None:
        method = None if finding.calliper else guess
        measurements.append(measured(codes.SCT.LongAxis, finding.long_axis_mm, method=method))
    if sizes is not None:
        measurements += [
            measured(codes.SCT.ShortAxis, sizes.short_axis_mm),
            measured(codes.SCT.Volume, sizes.volume_ml, unit=codes.UCUM.CubicCentimeter),
        ]
    if sizes is not None and organ_named(organ).sized_by_mean_diameter:
        mean = measured(codes.SCT.Diameter, sizes.mean_diameter_mm, derivation=codes.SCT.Mean)
        measurements.append(mean)
    return measurements


def _add_text(group: Group, name: Code, text: str) -> None:
    if text := dicom_text(text):
        item = sr.TextContentItem(name, text, sr.RelationshipTypeValues.CONTAINS)
        group[0].ContentSequence.append(item)


def evidence(slices: Slices) -> list[Dataset]:
    """One for each file. The first has every tag that an SR needs, if only as an empty one."""
    images = []
    for frame in {frame.path: frame for frame in slices.frames}.values():
        image = Dataset()
        for keyword in _UIDS:
            if not frame.header.tags.get(keyword):
                raise InputError(f"{frame.name} has no {keyword}, so an SR cannot point at it.")
            setattr(image, keyword, frame.header.tags[keyword])
        if "CT Image" not in image.SOPClassUID.name:
            raise InputError(
                f"{frame.name} has the SOP class {image.SOPClassUID.name}, which is not that of a "
                "CT image, so an SR cannot point at it."
            )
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
