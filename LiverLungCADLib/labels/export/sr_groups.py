"""The measurement groups of an SR: one for each organ's review, and one for each lesion."""

import uuid
from typing import Any

from highdicom import sr
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from ...core.card import Organ
from ...core.finding import Finding
from ...core.labels import Labels
from ...core.lesion_types import BENIGN_TYPES, MALIGNANT_TYPES
from ...core.volume import Array
from ...imaging.dicom.frames import Frame
from ..overview import DISCLAIMER
from . import wording
from .slices import Slices
from .sr_evidence import dicom_text
from .sr_reading import BOX_RECORD, NOTE, SCAN_RECORD, checksum, record

Group = (
    sr.MeasurementsAndQualitativeEvaluations | sr.VolumetricROIMeasurementsAndQualitativeEvaluations
)

_STATED = ("cuboid", "status", "score", "type", "calliper")
_SITES = {"liver": codes.SCT.Liver, "lung": codes.SCT.Lung}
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


def lasting_uid(*names: object) -> str:
    """The same for the same names, so that a later report speaks of the same lesion."""
    return (
        f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, ' '.join(map(str, ['LiverLungCAD', *names]))).int}"
    )


def review_group(labels: Labels, organ: Organ) -> Group:
    its, scan = labels.of(organ), labels.volumes[0].identity
    group = sr.MeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(lasting_uid(scan.voxels_sha256, organ), f"{organ} review"),
        finding_type=codes.DCM.NoAbnormality if wording.is_confirmed_normal(its) else None,
        finding_sites=[sr.FindingSite(_SITES[organ])],
    )
    count = sum(len(one.confirmed()) for one in labels.organs.values())
    _add_text(group, codes.DCM.Summary, wording.summary(organ, its))
    _add_text(group, NOTE, "\n".join([*wording.remarks(its), DISCLAIMER]))
    _add_text(group, SCAN_RECORD, record(scan=scan, findings=count))
    return group


def lesion_group(labels: Labels, organ: Organ, finding: Finding, slices: Slices) -> Group:
    # Two readers' labels of one scan may give one id to different lesions, but not one origin.
    origin = finding.proposal.cuboid if finding.proposal else finding.history[:1] or finding.cuboid
    uid = lasting_uid(labels.volumes[0].identity.voxels_sha256, finding.id, origin)
    side = finding.measurements and finding.measurements.side
    behaviour = _BEHAVIOURS.get(finding.type or "")
    content: dict[str, Any] = {
        "tracking_identifier": sr.TrackingIdentifier(uid, dicom_text(finding.id)),
        # The reader's word alone is coded: a program would take a model's for a diagnosis.
        "finding_type": _TYPES.get(finding.type or "", codes.SCT.Lesion),
        "finding_sites": [sr.FindingSite(_SITES[organ], _SIDES[side] if side else None)],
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
    _add_text(group, BOX_RECORD, record(organ=organ, **stated, rectangles=drawn))
    return group


def _region(frame: Frame, line: Array) -> sr.ImageRegion:
    tags = frame.header.tags
    numbers = [frame.index + 1] if int(tags.get("NumberOfFrames") or 1) > 1 else None
    image = sr.SourceImageForRegion(tags["SOPClassUID"], frame.uid, numbers)
    return sr.ImageRegion(sr.GraphicTypeValues.POLYLINE, line, image)


def _measurements(organ: Organ, finding: Finding) -> list[sr.Measurement]:
    millimetres, sizes = codes.UCUM.Millimeter, finding.measurements
    measurements = []
    if finding.long_axis_mm is not None:
        measurements.append(sr.Measurement(codes.SCT.LongAxis, finding.long_axis_mm, millimetres))
    if sizes is not None:
        measurements += [
            sr.Measurement(codes.SCT.ShortAxis, sizes.short_axis_mm, millimetres),
            sr.Measurement(codes.SCT.Volume, sizes.volume_ml, codes.UCUM.CubicCentimeter),
        ]
    if sizes is not None and organ == "lung":
        mean = codes.SCT.Mean
        measurements.append(
            sr.Measurement(codes.SCT.Diameter, sizes.mean_diameter_mm, millimetres, derivation=mean)
        )
    return measurements


def _add_text(group: Group, name: Code, text: str) -> None:
    if text := dicom_text(text):
        item = sr.TextContentItem(name, text, sr.RelationshipTypeValues.CONTAINS)
        group[0].ContentSequence.append(item)
