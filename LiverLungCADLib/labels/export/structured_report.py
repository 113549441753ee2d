"""A case as a DICOM measurement report (TID 1500), filed in its scan's study."""

import io
import re
import warnings

from highdicom import UID, sr
from pydicom.sr.codedict import codes

from ... import __version__
from ...core.labels import Labels
from .case import SavedCase
from .slices import read_slices
from .sr_evidence import UTF_8, dicom_text, evidence
from .sr_groups import lasting_uid, lesion_group, review_group

_NAME = "LiverLungCAD"
_SERIES_NUMBER = 9001  # After the scanner's own in a PACS's list.


def structured_report(case: SavedCase) -> bytes:
    labels, slices = case.labels, read_slices(case)
    finished = all(its.is_finished for its in labels.organs.values())
    groups = [review_group(labels, organ) for organ in labels.organs]
    groups += [
        lesion_group(labels, organ, finding, slices)
        for organ, its in labels.organs.items()
        for finding in its.confirmed()
    ]
    # The warnings are about the scanner's tags and about login names, and would print them.
    with warnings.catch_warnings(action="ignore"):
        content = sr.MeasurementReport(_observers(labels), codes.LN.CTUnspecifiedBodyRegion, groups)
        report = sr.ComprehensiveSR(
            evidence(slices),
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
    acts += [(c.at, c.by) for its in organs for one in its.findings for c in one.history]
    # A person's name has separators of its own, and 64 bytes.
    name = re.sub(r"[\\^=\s]+", " ", dicom_text(max(acts, default=("", ""))[1])).strip()
    name = name.encode()[:63].decode(errors="ignore")
    person = sr.PersonObserverIdentifyingAttributes(f"{name}^")
    return sr.ObservationContext(
        sr.ObserverContext(codes.DCM.Person, person) if name else None,
        sr.ObserverContext(codes.DCM.Device, device),
    )
