"""Reading boxes and points from Slicer's Markups files."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ..core.cuboid import Cuboid, Point, as_point
from ..core.errors import InputError
from ..reporting.markups import DESCRIPTION_START, SUGGESTION_KEY
from ..util.files import read_limited
from ..util.records import MALFORMED, from_plain
from .box import Box

_KINDS = ("roi", "fiducial", "line", "angle", "curve", "closedcurve", "plane")


Shape = TypeVar("Shape")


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
    if not description.startswith(DESCRIPTION_START):
        return Box(cuboid)
    facts = json.loads(description.removeprefix(DESCRIPTION_START))
    facts.pop(SUGGESTION_KEY, None)
    return from_plain(Box, {**facts, "cuboid": vars(cuboid)})
