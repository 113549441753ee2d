"""The cells of an Excel workbook, as the text that its CSV would hold."""

import datetime
import io
import re
import warnings
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.parsers import expat

from ..core.errors import InputError
from .files import read_limited

SUFFIXES = (".xlsx", ".xlsm")
_MOST_UNPACKED_MB = 100
_MOST_CELLS = 500_000
_MOST_ELEMENTS = 3 * _MOST_CELLS
_RANGES = ("mergeCell", "hyperlink", "comment")
"""openpyxl makes an object of each cell in such a range."""


def read_sheets(path: Path) -> dict[str, list[list[str]]]:
    """The rows of each visible sheet, by its title."""
    try:
        import openpyxl  # Slicer does not bundle it.
    except ModuleNotFoundError as error:
        raise InputError(
            f'Reading {path} needs openpyxl, which is not installed here. Save it as "CSV UTF-8".'
        ) from error
    content = io.BytesIO(read_limited(path))
    try:
        _check_size(zipfile.ZipFile(content), path)
        with warnings.catch_warnings(action="ignore"):  # On styles and extensions.
            values, typed = (
                openpyxl.load_workbook(content, data_only=only) for only in (True, False)
            )
    except InputError:
        raise
    except Exception as error:  # openpyxl raises whatever the broken bytes lead it to.
        raise InputError(f"{path} is not an Excel workbook, or is damaged or locked.") from error
    sheets = [sheet for sheet in values.worksheets if sheet.sheet_state == "visible"]
    if sum(sheet.max_row * sheet.max_column for sheet in sheets) > _MOST_CELLS:
        raise InputError(
            f"The sheets of {path} span more than the limit of {_MOST_CELLS:,} cells. "
            'Save the table as "CSV UTF-8".'
        )
    return {sheet.title: _rows(sheet, typed[sheet.title], path) for sheet in sheets}


def _check_size(archive: zipfile.ZipFile, path: Path) -> None:
    """Count what openpyxl would build, at some hundred bytes each, before it does."""
    from openpyxl.utils import range_boundaries

    if sum(part.file_size for part in archive.infolist()) > _MOST_UNPACKED_MB * 10**6:
        raise InputError(f"{path} unpacks to more than the limit of {_MOST_UNPACKED_MB} MB.")
    cells = elements = 0

    def count(tag: str, attributes: dict[str, str]) -> None:
        nonlocal cells, elements
        elements, tag = elements + 1, tag.rpartition(":")[2]
        if tag in _RANGES and "ref" in attributes:
            left, top, right, bottom = range_boundaries(attributes["ref"])
            cells += ((right or 2**14) - (left or 1) + 1) * ((bottom or 2**20) - (top or 1) + 1)
        cells += tag == "c"
        if not 0 <= cells <= _MOST_CELLS or elements > _MOST_ELEMENTS:
            raise InputError(
                f"{path} has more than the limit of {_MOST_CELLS:,} cells, merged ones included. "
                'Save the table as "CSV UTF-8".'
            )

    for part in archive.infolist():
        parser = expat.ParserCreate()
        parser.StartElementHandler = count
        with suppress(expat.ExpatError), archive.open(part) as file:  # Pictures are no XML.
            parser.ParseFile(file)


def _rows(sheet: Any, typed: Any, path: Path) -> list[list[str]]:
    for cell in (cell for row in typed.iter_rows() for cell in row if cell.data_type == "f"):
        result = sheet[cell.coordinate]
        if result.value is None and result.data_type == "n":
            raise InputError(
                f"{path}, cell {cell.coordinate}, holds a formula without its result. "
                "Open the workbook in Excel, and save it."
            )
    rows = [[_text(cell) for cell in row] for row in sheet.iter_rows()]
    for merged in sheet.merged_cells.ranges:  # As a case's name beside several rows.
        for row in rows[merged.min_row : merged.max_row]:
            row[merged.min_col - 1] = rows[merged.min_row - 1][merged.min_col - 1]
    return rows


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if type(value) in (int, float):
        # Excel keeps the zeros of an ID such as 007 only in the cell's format.
        digits = len(cell.number_format) if re.fullmatch("0+", cell.number_format) else 0
        return str(value).zfill(digits) if isinstance(value, int) else f"{value:.15g}"
    return "" if value is None else str(value).strip()
