"""Boxes and points from tables. Of a table of several cases, only one scan's rows are used."""

import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from ..core.cuboid import Cuboid, Point, as_point, require_within_reach
from ..core.errors import InputError
from ..core.phase import PHASES, Phase, phase_named
from ..organs import organ_names
from ..reporting.summary import NOT_ASSESSED
from ..reporting.table import BY_READER, COLUMNS, COORDINATES
from ..util.tables import YES_UNLESS_NO, NoHeader, Row, read_rows, unused_columns
from .box import Box
from .markups import read_markup_points

_OF_BOXES = (
    *("id", "organ", "status", "score", "type", "note", "scan", "revision"),
    *("type_by", "suggested_type", "counted", "kind"),
)
_KINDS = {"lesion": True, "": True, "ignore": False, "ignored": False}

MOST_POINTS = 500
_SIGNS_TO_LPS = {("l", "p", "s"): (1, 1, 1), ("r", "a", "s"): (-1, -1, 1)}

_CASE_COLUMN = re.compile(
    r"((case|pat|patient|pt|sub|subj|subject|participant|study|series|exam|scan|ct|file|folder"
    r"|path|image|img|accession|visit|time_?point|date|mrn|pid|uid|dicom)[_.]?)+"
    r"((instance|name|id|uid|no|nr|num|number|key|code|#)[_.]?)*"
)
_SUFFIX = re.compile(r"(\.(nii|gz|nrrd|nhdr|mha|mhd|hdr|img|zip|tar|dcm))+$")
_SMALL_NUMBER = re.compile(r"\d{1,4}")

Name = tuple[str, ...]
"""The parts of a path, or a single word."""


def read_csv_boxes(
    path: Path, scans: Collection[str], names: Iterable[str], notes: list[str]
) -> list[Box]:
    """Read a table's boxes of one case, known by its short identities `scans` or its `names`.

    `notes` gains a sentence on the columns and rows that were not used.
    """
    # A cohort's table has a row without a box for each case without findings.
    rows = [row for row in read_rows(path, COORDINATES, _OF_BOXES) if not _is_empty_case(row)]
    of_lesions = {*COLUMNS, *_OF_BOXES, "phase"}
    if any(map(_scan, rows)):  # We wrote it, so the scan decides, and `case` is a results folder.
        rows = [row for row in rows if _scan(row) in (*scans, "")] or rows
        rows = _own_rows(rows, (), of_lesions)
    else:
        notes += _unused(path, rows, (*COORDINATES, *_OF_BOXES))
        ids = re.compile(rf"(({'|'.join(organ_names())})-\d+)?")
        of_lesions -= {"scan", "series", "image"}  # In another's table these may name the case.
        if not all(ids.fullmatch(row.text("id")) for row in rows):
            of_lesions.remove("id")
        rows = _own_rows(rows, names, of_lesions)
    notes += [f"{row.where} is marked as not counted." for row in rows if not is_counted(row)]
    return [_box(row) for row in rows if is_counted(row)]


def is_counted(row: Row) -> bool:
    """Whether a box is a lesion, and not marked as one to ignore by `counted` or `kind`."""
    return row.choice("counted", YES_UNLESS_NO) and row.choice("kind", _KINDS)


def _unused(path: Path, rows: Sequence[Row], used: Collection[str]) -> list[str]:
    naming = (column for row in rows[:1] for column in row.cells if _CASE_COLUMN.fullmatch(column))
    return unused_columns(path, rows, {*used, *naming})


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
    suggested = "" if row.text("type_by").lower() == BY_READER else row.text("suggested_type")
    if kind.lower() in (NOT_ASSESSED, suggested.lower()):
        kind = ""
    return Box(
        cuboid_in(row),
        row.text("organ").lower() or None,
        row.text("status").lower() or None,
        row.number("score") if row.text("score") else None,
        kind if "type" in row.cells else None,
        row.text("note") if "note" in row.cells else None,
        _scan(row),
        id=row.text("id").lower(),
        revision=row.text("revision").lower(),
    )


def phase_in(row: Row) -> Phase | None:
    """The phase that a row's `phase` cell names, however it is spelt. None if it is empty."""
    phase = phase_named(row.text("phase"))
    if phase is None and row.text("phase"):
        raise InputError(f"{row.where}: phase must be empty or one of {', '.join(PHASES)}.")
    return phase


def read_points(
    path: Path, names: Iterable[str] = (), notes: list[str] | None = None
) -> list[Point]:
    """Read points as LPS millimetres, from Markups or a table with columns l, p, s or r, a, s.

    `names` are the paths, patient and UIDs by which a table of several cases may know the scan.
    `notes` gains a sentence on the columns that were not used.
    """
    if path.suffix.lower() == ".fcsv":
        raise InputError(f"{path} is in Slicer 4's format. Save the points as .mrk.json.")
    if path.suffix.lower() == ".json":
        points = read_markup_points(path)
    else:
        points = _table_points(path, names, [] if notes is None else notes)
    if not 0 < len(points) <= MOST_POINTS:
        raise InputError(f"{path} holds {len(points):,} points; give from 1 to {MOST_POINTS}.")
    try:
        require_within_reach("a point", *points)
    except ValueError as error:
        raise InputError(f"{path}: {error}.") from error
    return points


def _table_points(path: Path, names: Iterable[str], notes: list[str]) -> list[Point]:
    for axes, signs in _SIGNS_TO_LPS.items():
        with suppress(NoHeader):
            rows = read_rows(path, axes)
            notes += _unused(path, rows, (*axes, "defined"))
            rows = _own_rows(rows, names, {*axes, "label", "id"})
            # Slicer's own table marks a point that was never placed.
            placed = (row for row in rows if row.text("defined") != "0")
            return [as_point(np.multiply([*map(row.number, axes)], signs)) for row in placed]
    raise NoHeader(f"{path} needs a header line with the columns l, p, s or r, a, s.")


def _own_rows(rows: Sequence[Row], names: Iterable[str], of_lesions: Collection[str]) -> list[Row]:
    """Pick one scan's rows from a table that may list several cases.

    `names` are the scan's paths, patient and UIDs. The columns `of_lesions` name no case.
    Raises unless the rows are all of one case, or this scan's can be told from the others'.
    """
    known, own = [_name(name) for name in names if name], list(rows)
    naming = []
    for column in dict.fromkeys(c for row in rows for c in row.cells if c not in of_lesions):
        values = {_name(row.text(column)) for row in rows} - {()}
        mine = {value for value in values if _is_among(value, known)}
        # A series, a folder and a case may all be called "3".
        telling = {value for value in mine if not _SMALL_NUMBER.fullmatch("/".join(value))}
        if not _names_cases(column, values, known):
            continue
        naming.append(column)
        if len(values) > 1 and len(mine) == 1 and telling:
            if (row := next((row for row in rows if not row.text(column)), None)) is not None:
                raise InputError(f"{row.where} has no {column}, so it may be any case's box.")
            own = [row for row in own if _name(row.text(column)) in mine]
    for column in naming:
        cases = {_name(row.text(column)): row for row in own or rows if row.text(column)}
        for value, row in cases.items():
            if len(cases) > 1 or not own:
                shown = ", ".join(repr(row.text(column)) for row in list(cases.values())[:3])
                raise InputError(
                    f"{row.where}: the column {column} names several cases, such as {shown}, and "
                    "this scan's name picks none of them. Give only this scan's rows."
                )
            if not _is_among(value, known) and _is_sibling(value, known):
                raise InputError(
                    f"{row.where}: the {column} {row.text(column)!r} is not this scan. "
                    "If the boxes do belong to it, remove that column."
                )
    return own


def _names_cases(column: str, values: set[Name], known: list[Name]) -> bool:
    if column in ("image", "image_number", "image_no") and all(
        v[0].removesuffix("-0").isdecimal() for v in values
    ):
        return False  # The slice on which a radiologist saw it.
    # Under any other heading, a folder's name alone proves nothing: it may be a diagnosis.
    own = {name[-1:] for name in known if name and not _SMALL_NUMBER.fullmatch(name[-1])}
    is_like_ours = any(value in own or _is_sibling(value, known) for value in values)
    return bool(_CASE_COLUMN.fullmatch(column)) or is_like_ours


def _name(text: str) -> Name:
    parts = (_SUFFIX.sub("", part) for part in re.split(r"[/\\]", text.casefold()))
    return tuple(filter(None, (re.sub(r"[\W_]+", "-", part).strip("-") for part in parts)))


def _is_among(value: Name, known: Iterable[Name]) -> bool:
    return any(value == name[at : at + len(value)] for name in known for at in range(len(name)))


def _is_sibling(value: Name, known: list[Name]) -> bool:
    """Whether it is one of the scan's names but for its numbers, as liver_7 is for liver_8."""

    def form(name: Name) -> Name:
        return tuple(re.sub(r"\d+", "0", part) for part in name)

    text = "".join(value)
    is_label = re.search(r"\d", text) and re.search(r"[^\d-]|\d-\d+-\d+-\d", text)  # Or a UID.
    return bool(is_label) and _is_among(form(value), (form(name[-3:]) for name in known))
