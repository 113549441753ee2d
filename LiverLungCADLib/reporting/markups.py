"""Findings as a Markups file, with an ROI for each."""

import json

import numpy as np

from ..core.cuboid import Cuboid
from ..core.finding import Finding, Status
from ..core.labels import Labels
from ..core.merge import revision
from ..util.records import once_per_record
from .summary import prediction_in_words

SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/"
    "Resources/Schema/markups-schema-v1.0.3.json#"
)
STATUS_COLOURS: dict[Status, tuple[float, float, float]] = {
    "unreviewed": (1.0, 0.8, 0.1),
    "accepted": (0.1, 0.85, 0.55),
    "drawn": (0.35, 0.7, 1.0),
    "rejected": (0.9, 0.35, 0.3),
}
# Slicer keeps a control point's description, and nothing else that could carry these.
DESCRIPTION_START = "LiverLungCAD "
SUGGESTION_KEY = "suggested_type"


def status_rgb(status: Status) -> tuple[int, ...]:
    """Its colour, with each part from 0 to 255."""
    return tuple(round(255 * part) for part in STATUS_COLOURS[status])


def findings_markups(labels: Labels) -> bytes:
    """The content of a .mrk.json with an ROI for each reported finding."""
    scan = labels.volumes[0].identity.short
    markups = ",\n".join(
        _roi(finding, organ, scan)
        for organ, organ_labels in labels.organs.items()
        for finding in organ_labels.reported()
    )
    return f'{{"@schema": "{SCHEMA}", "markups": [\n{markups}\n]}}\n'.encode()


@once_per_record
def _roi(finding: Finding, organ: str, scan: str) -> str:
    cuboid, colour = finding.cuboid, STATUS_COLOURS[finding.status]
    facts = {name: getattr(finding, name) for name in ("status", "score", "type", "note")}
    size = np.round(cuboid.size, 4).tolist()
    facts |= {"id": finding.id, "revision": revision(finding, Cuboid.centred(cuboid.centre, size))}
    if finding.suggestion:
        facts[SUGGESTION_KEY] = prediction_in_words(finding.suggestion)
    description = DESCRIPTION_START + json.dumps({"organ": organ, "scan": scan, **facts})
    roi = {
        "type": "ROI",
        "name": finding.id,
        "coordinateSystem": "LPS",
        "coordinateUnits": "mm",
        "roiType": "Box",
        "center": cuboid.centre,
        "size": size,
        "orientation": [-1.0, 0.0, 0.0, 0.0, -1.0, 0.0, 0.0, 0.0, 1.0],
        "controlPoints": [
            {"id": "1", "label": finding.id, "description": description, "position": cuboid.centre}
        ],
        "display": {
            "color": colour,
            "selectedColor": colour,
            "fillVisibility": False,
            "propertiesLabelVisibility": False,
            "pointLabelsVisibility": False,
            "handlesInteractive": False,
            "glyphScale": 0.5,
        },
    }
    return json.dumps(roi)
