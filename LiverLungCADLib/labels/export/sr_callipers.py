"""A lesion's callipers in an SR, as the adapters of Cornerstone3D read them for OHIF.

They choose a tool by the group's tracking identifier, find the axes by the exact meanings of their
codes, and take each line from within its number. Both axes are drawn on the image of the first.
"""

from collections.abc import Iterator

from highdicom import sr
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from ...core.finding import Finding
from ...core.identity import lasting_uid
from ...core.measurements import length_mm
from ...core.volume import Array
from ...imaging.readers.dicom.frames import Frame
from .dicom import Slices

_TOOLS = "Cornerstone3DTools@^0.1.0"
_LONG, _SHORT = "Long Axis", "Short Axis"
_CODES = {
    _LONG: Code(codes.SCT.LongAxis.value, "SCT", _LONG),
    _SHORT: Code(codes.SCT.ShortAxis.value, "SCT", _SHORT),
}


def source_image(frame: Frame) -> sr.SourceImageForRegion:
    """The image on which coordinates lie."""
    numbers = [frame.index + 1] if frame.shares_its_file else None
    return sr.SourceImageForRegion(frame.header.tags["SOPClassUID"], frame.uid, numbers)


def calliper_groups(
    finding: Finding, label: str, uid: str, slices: Slices
) -> Iterator[sr.MeasurementsAndQualitativeEvaluations]:
    """Those of its lines that lie in an image. An axis that is guessed from the box is left out.

    OHIF draws one thing for a tracking UID, so each group's is derived from the lesion's `uid`.
    """
    size = finding.size
    lines = {
        _LONG: None if size.estimated else finding.long_axis,
        _SHORT: None if size.short_axis_estimated else finding.short_axis,
        "Viable part": finding.viable_calliper,
    }
    shown = {
        name: (length_mm(line), *place)
        for name, line in lines.items()
        if line and (place := slices.line(line))
    }
    if _CODES.keys() <= shown.keys() and shown[_LONG][1] is shown[_SHORT][1]:
        axes = [_measurement(code, *shown.pop(name)) for name, code in _CODES.items()]
        yield _group("Bidirectional", lasting_uid(uid, "axes"), label, axes)
    for name, line in shown.items():
        length = _measurement(codes.SCT.Length, *line)
        yield _group("Length", lasting_uid(uid, name), f"{label}, {name.lower()}", [length])


def _measurement(name: Code, mm: float, frame: Frame, ends: Array) -> sr.Measurement:
    line = sr.CoordinatesForMeasurement(sr.GraphicTypeValues.POLYLINE, ends, source_image(frame))
    return sr.Measurement(name, mm, codes.UCUM.Millimeter, referenced_coordinates=[line])


def _group(
    tool: str, uid: str, label: str, measurements: list[sr.Measurement]
) -> sr.MeasurementsAndQualitativeEvaluations:
    group = sr.MeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(uid, f"{_TOOLS}:{tool}"), measurements=measurements
    )
    comment = sr.TextContentItem(codes.DCM.Comment, label, sr.RelationshipTypeValues.CONTAINS)
    group[0].ContentSequence.append(comment)
    return group
