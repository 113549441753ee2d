"""A DICOM measurement report (TID 1500), with a group for each lesion and each organ's review.

It is shaped by what viewers draw. Slicer's QuantitativeReporting draws only planar groups, all as
boxes if one is, and fills its table by position from the first group. OHIF needs an image library,
draws one region for a tracking UID, and fails on numbers in a group that has no region.
"""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from highdicom import UID, sr
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from ... import __version__
from ...core.finding import READERS_FIELDS, Finding
from ...core.identity import lasting_uid
from ...core.labels import Labels
from ...core.lesion_types import BENIGN_TYPES, MALIGNANT_TYPES
from ...core.merge import revision
from ...followup.history import tracking_uid
from ...importers.segments import SOFTWARE
from ...importers.structured_report import BOX_RECORD, NOTE, SCAN_RECORD, checksum, record
from ...reporting import wording
from ...reporting.report import OrganReport, Subject, impression, organ_reports
from ...workspace.saved_case import SavedCase
from .dicom import (
    Slices,
    dicom_file,
    dicom_text,
    organ_code,
    series_description,
    type_code,
)
from .sr_callipers import calliper_groups, source_image

_SERIES_NUMBER = 9001  # After the scanner's own in a PACS's list.
_CONTAINS = sr.RelationshipTypeValues.CONTAINS

Group = sr.MeasurementsAndQualitativeEvaluations | sr.PlanarROIMeasurementsAndQualitativeEvaluations

_STATED = ("id", "cuboid", "status", "score", *READERS_FIELDS)
_SIDES = {"left": codes.SCT.Left, "right": codes.SCT.Right}
_BEHAVIOURS = {
    **dict.fromkeys(MALIGNANT_TYPES, codes.SCT.Malignant),
    **dict.fromkeys(BENIGN_TYPES, codes.SCT.Benign),
}


def structured_report(case: SavedCase) -> tuple[bytes, list[str]]:
    """Make a case's DICOM SR. Returns the file, and notes for the user."""
    return dicom_file(case, partial(_report, case))


def _report(case: SavedCase, slices: Slices, images: list[Dataset]) -> Dataset:
    labels = case.labels
    reports = organ_reports(labels, Subject())
    groups = [
        _lesion_group(report, finding, slices)
        for report in reports
        for finding in report.labels.confirmed()
    ]
    groups.sort(key=lambda group: not group.get_measurements())
    groups += [group for report in reports for group in _calliper_groups(report, slices)]
    groups += map(_review_group, reports)
    (content,) = sr.MeasurementReport(_observers(labels), codes.LN.CTUnspecifiedBodyRegion, groups)
    *before, measurements = content.ContentSequence
    content.ContentSequence = [*before, _image_library(images), measurements]
    return sr.ComprehensiveSR(
        images,
        content,
        series_instance_uid=UID(),
        series_number=_SERIES_NUMBER,
        sop_instance_uid=UID(),
        instance_number=1,
        manufacturer=SOFTWARE,
        is_complete=all(its.is_finished for its in labels.organs.values()),
        software_versions=__version__,
        series_description=series_description(labels),
        content_qualification="RESEARCH",
    )


def _observers(labels: Labels) -> sr.ObservationContext:
    """This program, and whoever last worked on the review."""
    device = sr.DeviceObserverIdentifyingAttributes(lasting_uid("device"), SOFTWARE)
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


def _image_library(images: list[Dataset]) -> sr.ContainerContentItem:
    """highdicom's own would need tags that many scans lack, and repeat them for each image."""
    library, group = (
        sr.ContainerContentItem(name, False, relationship_type=_CONTAINS)
        for name in (codes.DCM.ImageLibrary, codes.DCM.ImageLibraryGroup)
    )
    context = sr.RelationshipTypeValues.HAS_ACQ_CONTEXT
    entries = (
        sr.ImageContentItem(
            codes.SCT.Source, image.SOPClassUID, image.SOPInstanceUID, relationship_type=_CONTAINS
        )
        for image in images
    )
    modality = sr.CodeContentItem(codes.DCM.Modality, codes.DCM.ComputedTomography, context)
    group.ContentSequence = sr.ContentSequence([modality, *entries])
    library.ContentSequence = sr.ContentSequence([group])
    return library


def _review_group(report: OrganReport) -> Group:
    """The group that holds an organ's report, and says how far its review has come."""
    labels, organ = report.case, report.organ.name
    its, scan = labels.of(organ), labels.volumes[0].identity
    group = sr.MeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(lasting_uid(scan.voxels_sha256, organ), f"{organ} review"),
        finding_type=codes.DCM.NoAbnormality if its.is_confirmed_normal else None,
        finding_sites=[sr.FindingSite(organ_code(organ))],
    )
    count = sum(len(organ.confirmed()) for organ in labels.organs.values())
    _add_text(group, codes.DCM.Summary, wording.review_in_words(organ, its))
    _add_text(group, codes.DCM.Finding, "\n".join(report.lines()))
    _add_text(group, codes.DCM.Conclusion, " ".join(impression(labels, [report])))
    _add_text(group, NOTE, "\n".join([*wording.remarks(its), wording.DISCLAIMER]))
    _add_text(group, SCAN_RECORD, record(scan=scan, findings=count))
    return group


def _lesion_group(report: OrganReport, finding: Finding, slices: Slices) -> Group:
    """One finding's sizes and type, with its box on the image that shows its long axis."""
    labels, organ = report.case, report.organ.name
    stated = {name: v for name in _STATED if (v := getattr(finding, name)) not in (None, ())}
    stated["revision"] = revision(finding)
    # With the type and place that it inherits from the prior.
    finding = next(f for f in report.read.of_finding(finding).findings if f.id == finding.id)
    side = finding.measurements and finding.measurements.side
    behaviour = _BEHAVIOURS.get(finding.type or "")
    content: dict[str, Any] = {
        "tracking_identifier": sr.TrackingIdentifier(
            tracking_uid(labels, organ, finding), dicom_text(finding.id)
        ),
        "finding_type": type_code(finding),
        "finding_sites": [sr.FindingSite(organ_code(organ), _SIDES[side] if side else None)],
        "qualitative_evaluations": behaviour
        and [sr.QualitativeEvaluation(codes.DCM.Impression, behaviour)],
    }
    lines = report.facts(finding)
    group: Group
    if shown := slices.rectangle(finding.cuboid, finding.measured_at):
        frame, rectangle = shown
        group = sr.PlanarROIMeasurementsAndQualitativeEvaluations(
            referenced_region=sr.ImageRegion(
                sr.GraphicTypeValues.POLYLINE, rectangle, source_image(frame)
            ),
            geometric_purpose=codes.SCT.BoundedBy,
            measurements=_measurements(finding),
            **content,
        )
    else:
        group = sr.MeasurementsAndQualitativeEvaluations(**content)
        lines["Images"] = "none of this series passes through it"
    note = lines.pop("Note", "")
    _add_text(group, codes.DCM.Summary, "\n".join(map(": ".join, lines.items())))
    _add_text(group, NOTE, note)
    drawn = checksum([shown[1]] if shown else [])
    _add_text(group, BOX_RECORD, record(organ=organ, **stated, rectangles=drawn))
    return group


def _calliper_groups(report: OrganReport, slices: Slices) -> Iterator[Group]:
    for lesion in report.lesions:
        label = f"{report.organ.name.capitalize()} lesion {lesion.name}"
        for finding in lesion.findings:
            uid = tracking_uid(report.case, report.organ.name, finding)
            yield from calliper_groups(finding, label, uid, slices)


def _measurements(finding: Finding) -> list[sr.Measurement]:
    """In the same order and units for every lesion."""
    mm = codes.UCUM.Millimeter
    volume_mm3 = finding.volume_ml and round(1000 * finding.volume_ml, 1)
    callipers = [line for line in (finding.calliper, finding.short_calliper) if line]
    long_is_readers = finding.long_axis in callipers
    short_is_readers = finding.short_axis in callipers
    rows = (
        (codes.SCT.LongAxis, finding.long_axis_mm, mm, long_is_readers),
        (codes.SCT.ShortAxis, finding.short_axis_mm, mm, short_is_readers),
        (codes.SCT.Volume, volume_mm3, codes.UCUM.CubicMillimeter, False),
        (codes.SCT.Diameter, finding.mean_diameter_mm, mm, long_is_readers and short_is_readers),
    )
    return [
        sr.Measurement(
            name,
            value,
            unit,
            derivation=codes.SCT.Mean if name == codes.SCT.Diameter else None,
            method=codes.SCT.Estimated if finding.is_estimated and not is_readers else None,
        )
        for name, value, unit, is_readers in rows
        if value is not None
    ]


def _add_text(group: Group, name: Code, text: str) -> None:
    if text := dicom_text(text):
        group[0].ContentSequence.append(sr.TextContentItem(name, text, _CONTAINS))
