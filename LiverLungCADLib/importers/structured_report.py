"""Reading cuboids back from our own DICOM SR. It needs pydicom alone.

Rectangles on slices say neither where a cuboid ends between two slices nor, under a tilted gantry,
which way its faces lie. So each group also states its cuboid in a line of text.
"""

import json
import warnings
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from numpy.typing import ArrayLike
from pydicom import Dataset
from pydicom.sr.codedict import codes

from ..core.errors import InputError
from ..core.identity import ScanIdentity
from ..core.labels import Labels
from ..util.records import from_plain
from .box import Box

SCAN_RECORD, BOX_RECORD = codes.DCM.SourceOfMeasurement, codes.SCT.BoundedBy
NOTE = codes.DCM.Comment

_RECORD_START = "LiverLungCAD "


def record(**values: object) -> str:
    """These values as the text that an SR carries, to be read back exactly."""
    return _RECORD_START + json.dumps(values, default=vars)


def checksum(rectangles: Iterable[ArrayLike]) -> int:
    """Shows whether another program has moved the rectangles away from the stated cuboid."""
    return zlib.crc32(b"".join(np.asarray(line, "<f4").tobytes() for line in rectangles))


def read_sr_boxes(path: Path, into: Labels) -> list[Box]:
    """The report's cuboids in the frame of `into`, which must be of the same scan."""
    try:
        with warnings.catch_warnings(action="ignore"):
            scan, boxes = _read(path)
    except (InputError, FileNotFoundError, PermissionError):
        raise
    except Exception as error:  # pydicom raises whatever the broken bytes lead it to.
        raise InputError(f"{path} is not DICOM, or is damaged or cut short.") from error
    if (volume := into.volume_matching(scan)) is None:
        raise InputError(f"{path} is the report of another scan.")
    return [box.moved(volume.shift_mm) for box in boxes]


def _read(path: Path) -> tuple[ScanIdentity, list[Box]]:
    report = pydicom.dcmread(path, stop_before_pixels=True)
    if report.Modality != "SR":
        raise InputError(f"{path} is not a structured report: its modality is {report.Modality}.")
    groups = [
        group.get("ContentSequence", [])
        for container in report.ContentSequence
        for group in container.get("ContentSequence", [])
    ]
    about = next(filter(None, (_record(items, SCAN_RECORD) for items in groups)), None)
    if about is None:
        raise InputError(f"{path} states no cuboids: only an SR from LiverLungCAD can be imported.")
    boxes = []
    for items in groups:
        values = _record(items, BOX_RECORD)
        drawn = checksum(item.GraphicData for item in items if item.ValueType == "SCOORD")
        if drawn != (values.pop("rectangles") if values else checksum([])):
            raise InputError(f"The rectangles in {path} were changed after it was exported.")
        if values:
            note = _text(items, NOTE).replace("\r\n", "\n")
            boxes.append(from_plain(Box, {**values, "note": note}))
    if len(boxes) != about["findings"]:
        raise InputError(f"{path} was changed or cut short: it lacks some of its findings.")
    return from_plain(ScanIdentity, about["scan"]), boxes


def _record(items: Iterable[Dataset], name: Any) -> dict[str, Any]:
    text = _text(items, name)
    return json.loads(text[len(_RECORD_START) :]) if text.startswith(_RECORD_START) else {}


def _text(items: Iterable[Dataset], name: Any) -> str:
    texts = (item for item in items if item.ValueType == "TEXT")
    named = (
        text for text in texts if text.ConceptNameCodeSequence[0].get("CodeValue") == name.value
    )
    return next((str(item.TextValue) for item in named), "")
