"""Importing and exporting one case's findings."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from ..core.cuboid import Cuboid
from ..core.errors import InputError
from ..core.finding import READERS_FIELDS, Change, Finding, ImportedRow, Proposal, Status
from ..core.labels import Labels, OrganLabels
from ..core.lesion_types import HEALTHY, LESION_CLASS, OrganName
from ..core.merge import checksums
from ..imaging.readers.limits import LONGEST_EDGE_MM
from ..imaging.study import Scan
from ..organs import organ_named, organ_names
from ..reporting.markups import findings_markups
from ..reporting.table import findings_csv
from ..util.files import read_limited, write_atomically
from ..util.records import now
from ..workspace.store import read_labels
from .box import MOST_BOXES, Box
from .markups import read_markup_boxes
from .masks import LesionChoice, listing, mask_boxes
from .tables import read_csv_boxes

_STATUSES: tuple[Status, ...] = get_args(Status)
_SLICER_4 = {".acsv": "a Slicer 4 annotation ROI", ".fcsv": "a list of Slicer's points"}


def export_findings(labels: Labels, path: Path) -> None:
    """Write the reported findings as .csv or .mrk.json, by the path's suffix."""
    name = path.name.lower()
    if not name.endswith((".csv", ".mrk.json")):
        raise InputError(f"{path.name} must end in .csv or .mrk.json.")
    write_atomically({path: (findings_csv if name.endswith(".csv") else findings_markups)(labels)})


def import_findings(
    given: object,
    into: Labels,
    organ: OrganName,
    field: Cuboid,
    reader: str,
    names: Iterable[str] = (),
    own_types: Sequence[str] = (),
    notes: list[str] | None = None,
    scans: Sequence[Scan] = (),
) -> Labels:
    """Read labels, Markups, a table, an SR or a mask, to merge `into` a case that covers `field`.

    `given` is a file's path, or a mask in memory. A mask must be of one of the case's `scans`.
    `names` are the paths, patient and UIDs by which a table of several cases may know the scan.
    `own_types` are the team's lesion types, by which a mask's segments may be named.
    `notes` gains a sentence on each part of the file that was not used.
    """
    from .mask_files import is_mask_file  # pydicom is slow to import, and detection needs none.

    path = given if isinstance(given, Path) else "the mask"
    notes = [] if notes is None else notes
    boxes: Labels | list[Box]
    if isinstance(given, Path) and not is_mask_file(given):
        boxes = _read(given, into, list(names), notes)
    else:
        boxes = _read_mask(given, scans, into, LesionChoice(organ, own_types, (), notes), reader)
    if isinstance(boxes, Labels):
        if not boxes.belongs_to(volume.identity for volume in into.volumes):
            raise InputError(f"{path} holds the labels of another scan.")
        return boxes
    if len(boxes) > MOST_BOXES:
        raise InputError(f"{path} has {len(boxes):,} boxes; the limit is {MOST_BOXES}.")
    results = Labels(into.volumes)
    for number, box in enumerate(boxes, 1):
        where = f"Box {number} of {path}"
        _check_origin(box, into, field, where)
        if (its_organ := box.organ or organ) not in organ_names():
            known = " or ".join(organ_names())
            raise InputError(f"{where} has the organ {box.organ!r}, not {known}.")
        finding = _finding(box, number, its_organ, reader, where)
        findings = (*results.of(its_organ).findings, finding)
        results = results.with_organ(its_organ, OrganLabels(findings))
    return results


def _read_mask(
    given: object, scans: Sequence[Scan], into: Labels, choice: LesionChoice, reader: str
) -> list[Box]:
    from .mask_files import read_segments

    found = read_segments(given, [scan.source for scan in scans])
    if not (boxes := mask_boxes(found, scans, into, choice, reader)):
        held = f", only {listing(found.segments)}" if found.segments else ""
        raise InputError(f"{found.name} holds no lesion{held}.")
    return boxes


def _read(path: Path, into: Labels, names: list[str], notes: list[str]) -> Labels | list[Box]:
    from pydicom.misc import is_dicom

    if kind := _SLICER_4.get(path.suffix.lower()):
        raise InputError(f"{path} is {kind}. In Slicer 5, save the boxes as ROIs in a .mrk.json.")
    # A PACS hands DICOM files back under any name.
    if path.suffix.lower() == ".dcm" or (path.is_file() and is_dicom(path)):
        from .structured_report import read_sr_boxes  # DICOM's codes are slow to import.

        return read_sr_boxes(path, into)
    if path.suffix.lower() != ".json":
        return read_csv_boxes(
            path, [volume.identity.short for volume in into.volumes], names, notes
        )
    # Its name does not tell: MONAI Label saves Markups as plain .json.
    is_labels = b'"format_version"' in read_limited(path)
    return read_labels(path) if is_labels else read_markup_boxes(path)


def _check_origin(box: Box, into: Labels, field: Cuboid, where: str) -> None:
    if box.scan and box.scan not in (volume.identity.short for volume in into.volumes):
        raise InputError(f"{where} was made on another scan.")
    if box.scan and box.scan != into.volumes[0].identity.short:
        raise InputError(f"{where} was made on another phase. Import its labels.json instead.")
    if max(box.cuboid.size) > LONGEST_EDGE_MM:
        raise InputError(f"{where} is longer than {LONGEST_EDGE_MM:,} mm.")
    if not box.cuboid.overlap_mm3(field):
        raise InputError(f"{where} lies outside this scan. Are its positions LPS millimetres?")


def _finding(box: Box, number: int, organ: OrganName, reader: str, where: str) -> Finding:
    status = next((name for name in _STATUSES if name == (box.status or "drawn")), None)
    if status is None:
        raise InputError(f"{where} has the status {box.status!r}, not {', '.join(_STATUSES)}.")
    if box.score is not None and not 0 <= box.score <= 1:
        raise InputError(f"{where} has the score {box.score:g}, which is not from 0 to 1.")
    kind = box.type and (organ_named(organ).class_named(box.type) or box.type)
    if kind in (HEALTHY, "normal", LESION_CLASS):  # Classes of a data set, and no lesion's types.
        status = status if box.status or kind == LESION_CLASS else "rejected"
        kind = None
    values: dict[str, Any] = vars(box) | {"status": status, "type": kind}
    stated = checksums(values | ({"status": None, "cuboid": None} if box.from_mask else {}))
    finding = Finding(
        str(number),
        status,
        correction=box.cuboid,
        note=box.note or "",
        outline=box.outline,
        imported=ImportedRow(box.id, box.revision, stated, reader),
        **{name: values[name] for name in READERS_FIELDS if values[name]},
    )
    if box.score is not None:
        proposal = Proposal(box.cuboid, box.score, "imported")
        finding = replace(finding, proposal=proposal, correction=None)
    if finding.has_readers_work:
        finding = replace(finding, history=(Change("imported", reader, now()),))
    return finding
