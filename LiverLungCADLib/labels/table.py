"""Findings as a CSV table."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

from ..core.cuboid import Cuboid
from ..core.errors import InputError
from ..core.finding import Finding
from ..core.labels import CaseVolume, Labels
from ..core.lesion_types import OrganName
from ..core.merge import revision
from ..core.packed_maps import SliceReading
from ..core.phase import PHASES
from ..core.records import once_per_record
from ..organs import organ_names
from .box import Box
from .own_rows import own_rows
from .spreadsheet import Row, csv_line, read_rows, to_csv
from .summary import NOT_ASSESSED, FindingSummary, prediction_in_words

_READER = "reader"
COORDINATES = ("min_l", "min_p", "min_s", "max_l", "max_p", "max_s")
COLUMNS = (
    *("id", "organ", "status", "score", "type", "malignancy", *COORDINATES),
    *("long_axis_mm", "short_axis_mm", "volume_ml", "lesion_hu", "organ_hu"),
    *(f"{tissue}_hu_{phase}" for phase in PHASES for tissue in ("lesion", "organ")),
    *("enhancement", "seen_in", "note", "scan"),
    *("side", "mean_diameter_mm", "type_by", "suggested_type", "probabilities", "second_opinion"),
    *("size_from", "revision", "lobe", "segment", "series", "image"),
)


def findings_csv(labels: Labels) -> bytes:
    """The content of findings.csv: a row for each reported finding."""
    lines = (
        _line(finding, organ, labels.volumes)
        for organ, organ_labels in labels.organs.items()
        for finding in organ_labels.reported()
    )
    return b"".join([csv_line(COLUMNS), *lines])


@once_per_record
def _line(finding: Finding, organ: OrganName, volumes: tuple[CaseVolume, ...]) -> bytes:
    return csv_line(map(finding_cells(finding, organ, Labels(volumes)).get, COLUMNS))


def finding_cells(finding: Finding, organ: OrganName, labels: Labels) -> dict[str, object]:
    """A finding's row, by the `COLUMNS`. Those that do not apply may be absent."""
    words = FindingSummary.of(finding, organ)
    cells: dict[str, object] = {
        "id": finding.id,
        "organ": organ,
        "status": finding.status,
        "score": finding.score,
        "type": words.type,
        "malignancy": finding.malignancy,
        **dict(zip(COORDINATES, (*finding.cuboid.low, *finding.cuboid.high), strict=True)),
        "long_axis_mm": finding.long_axis_mm,
        "short_axis_mm": finding.short_axis_mm,
        "mean_diameter_mm": finding.mean_diameter_mm,
        "volume_ml": finding.volume_ml,
        "seen_in": " ".join(finding.proposal.phases) if finding.proposal else "",
        "note": finding.note,
        "scan": labels.volumes[0].identity.short,
        "size_from": words.size_source,
        "revision": revision(finding),
        "lobe": finding.lobe,
        "segment": "+".join(map(str, finding.segments)),
        **dict(zip(("series", "image"), labels.series_and_image(finding), strict=True)),
    }
    if finding.type:
        cells["type_by"] = _READER
    if prediction := finding.suggestion:
        cells.setdefault("type_by", prediction.model)
        cells["suggested_type"] = prediction_in_words(prediction)
        cells["probabilities"] = ", ".join(
            f"{n} {p:.2f}" for n, p in prediction.probabilities.items()
        )
    if (prediction := finding.prediction_on("lesion")) and not prediction.simulated:
        cells["second_opinion"] = prediction.probabilities.get("lesion")
    if sizes := finding.measurements:
        cells |= {"side": sizes.side, "enhancement": words.enhancement}
        reference = labels.volumes[0]
        for enhancement in sizes.enhancement:  # Of several volumes of a phase, the last stays.
            leads = enhancement.phase == reference.phase and reference.turn in (0, enhancement.turn)
            suffixes = [f"_{enhancement.phase}"] + [""] * leads
            for suffix in suffixes:
                cells |= {
                    f"lesion_hu{suffix}": enhancement.lesion_hu,
                    f"organ_hu{suffix}": enhancement.organ_hu,
                }
    return cells


def slices_csv(reading: SliceReading) -> bytes:
    """The content of slices.csv: each slice's height in mm, class and probabilities."""
    first, step = reading.heat_map.first_voxel[2], reading.heat_map.spacing[2]
    rows = (
        [
            round(first + number * step, 2),
            reading.classes[probabilities.index(max(probabilities))],
            *probabilities,
        ]
        for number, probabilities in enumerate(reading.probabilities)
    )
    return to_csv(["s", "class", *reading.classes], rows)


def read_csv_boxes(path: Path, scans: Collection[str] = (), names: Iterable[str] = ()) -> list[Box]:
    """Those of the case whose volumes have the short identities `scans`, and these `names`."""
    # A cohort's table has a row without a box for each case without findings.
    rows = [row for row in read_rows(path, COORDINATES) if not _is_empty_case(row)]
    of_lesions = {*COLUMNS, "phase"}
    if any(map(_scan, rows)):  # We wrote it, so the scan decides, and `case` is a results folder.
        rows = [row for row in rows if _scan(row) in (*scans, "")] or rows
        rows = own_rows(rows, (), of_lesions)
    else:
        ids = re.compile(rf"(({'|'.join(organ_names())})-\d+)?")
        has_our_ids = all(ids.fullmatch(row.text("id")) for row in rows)
        rows = own_rows(
            rows, names, of_lesions - {"scan", "series", "image", "" if has_our_ids else "id"}
        )
    return [_box(row) for row in rows]


def _is_empty_case(row: Row) -> bool:
    return "review" in row.cells and not any(map(row.text, COORDINATES))


def _scan(row: Row) -> str:
    """Others may use a column of this name for names of their own."""
    text = row.text("scan").lower()
    return text if re.fullmatch("scan-[0-9a-f]{12}", text) else ""


def cuboid_in(row: Row) -> Cuboid:
    """The cuboid in a row's `COORDINATES`, which are LPS millimetres."""
    values = [row.number(column) for column in COORDINATES]
    for axis in range(3):
        if values[axis] >= values[axis + 3]:
            raise InputError(
                f"{row.where}: {COORDINATES[axis]} must be below {COORDINATES[axis + 3]}."
            )
    try:
        return Cuboid.around([values[:3], values[3:]])
    except ValueError as error:
        raise InputError(f"{row.where}: {error}.") from error


def _box(row: Row) -> Box:
    kind = row.text("type")
    # A model's suggestion must not come back as a reader's word, unless someone typed over it.
    suggested = "" if row.text("type_by").lower() == _READER else row.text("suggested_type")
    return Box(
        cuboid_in(row),
        row.text("organ").lower() or None,
        row.text("status").lower() or None,
        row.number("score") if row.text("score") else None,
        ("" if kind.lower() in (NOT_ASSESSED, suggested.lower()) else kind)
        if "type" in row.cells
        else None,
        row.text("note") if "note" in row.cells else None,
        _scan(row),
        id=row.text("id").lower(),
        revision=row.text("revision").lower(),
    )
