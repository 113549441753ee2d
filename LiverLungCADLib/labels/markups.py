"""Findings as Slicer's Markups ROIs (`.mrk.json`), and the points of such a file."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ..core.cuboid import Cuboid, Point, as_point
from ..core.errors import InputError
from ..core.files import read_limited
from ..core.finding import Finding, Status
from ..core.labels import Labels
from ..core.merge import revision
from ..core.records import MALFORMED, from_plain, once_per_record
from .box import Box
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
_DESCRIPTION_START = "LiverLungCAD "
_SUGGESTION = "suggested_type"
_KINDS = ("roi", "fiducial", "line", "angle", "curve", "closedcurve", "plane")
Shape = TypeVar("Shape")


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
        facts[_SUGGESTION] = prediction_in_words(finding.suggestion)
    description = _DESCRIPTION_START + json.dumps({"organ": organ, "scan": scan, **facts})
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


def read_markup_boxes(path: Path) -> list[Box]:
    """Every ROI in the file. A rotated one becomes the cuboid around it."""
    return _read(path, "roi", "ROI", _box)


def read_markup_points(path: Path) -> list[Point]:
    """Every placed point of the file's point lists, in LPS millimetres."""
    return [point for points in _read(path, "fiducial", "point list", _points) for point in points]


def _read(
    path: Path, kind: str, name: str, parse: Callable[[dict[str, Any]], Shape]
) -> list[Shape]:
    try:
        markups = json.loads(read_limited(path))["markups"]
        with np.errstate(all="ignore"):
            shapes = [parse(markup) for markup in markups if _kind(markup) == kind]
    except KeyError as error:
        raise InputError(
            f"{path} is not a Markups file with {name}s: {error} is missing."
        ) from error
    except MALFORMED as error:
        raise InputError(f"{path} is not a valid Markups file: {error}.") from error
    if markups and not shapes:
        raise InputError(f"{path} holds markups, but no {name}.")
    return shapes


def _kind(markup: dict[str, Any]) -> str:
    kind = markup["type"].strip().lower().removeprefix("vtkmrmlmarkups").removesuffix("node")
    if kind not in _KINDS:
        raise ValueError(f"a markup has the unknown type {markup['type']!r}")
    return str(kind)


def _signs_to_lps(markup: dict[str, Any]) -> tuple[int, int, int]:
    system = markup.get("coordinateSystem", "LPS").upper()
    units = markup.get("coordinateUnits", "mm")
    if system not in ("LPS", "RAS") or (units if isinstance(units, str) else units[0]) != "mm":
        raise ValueError(f"its coordinates are {system} in {units}, not LPS or RAS in mm")
    return (-1, -1, 1) if system == "RAS" else (1, 1, 1)


def _is_placed(point: dict[str, Any]) -> bool:
    status = point.get("positionStatus") or "defined"
    if status not in ("defined", "undefined", "preview", "missing"):
        raise ValueError(f"a point has the unknown positionStatus {status!r}")
    return bool(status == "defined")


def _points(markup: dict[str, Any]) -> list[Point]:
    points = markup.get("controlPoints") or []
    placed = [point["position"] for point in points if _is_placed(point)]
    positions = np.array(placed, float).reshape(len(placed), 3)
    if not np.isfinite(positions).all():
        raise ValueError("a point has no position")
    return [as_point(position) for position in positions * _signs_to_lps(markup)]


def _box(markup: dict[str, Any]) -> Box:
    point = (markup.get("controlPoints") or [{}])[0]
    centre = np.array(markup.get("center") or point["position"], float).reshape(3)
    size = np.array(markup["size"], float).reshape(3)
    if not (size > 0).all():
        raise ValueError(f"a box has the size {markup['size']}")
    axes = np.array(markup.get("orientation", np.eye(3)), float).reshape(3, 3)
    if not np.allclose(axes @ axes.T, np.eye(3), atol=0.01):
        raise ValueError(f"a box has the orientation {markup['orientation']}, which is no rotation")
    cuboid = Cuboid.centred(centre * _signs_to_lps(markup), np.abs(axes) @ size)
    description = point.get("description", "")
    if not description.startswith(_DESCRIPTION_START):
        return Box(cuboid)
    facts = json.loads(description.removeprefix(_DESCRIPTION_START))
    facts.pop(_SUGGESTION, None)
    return from_plain(Box, {**facts, "cuboid": vars(cuboid)})
