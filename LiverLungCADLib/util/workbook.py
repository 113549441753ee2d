"""The cells of an Excel workbook, as the text that its CSV would hold."""

import datetime
import io
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from .files import read_limited

SUFFIXES = (".xlsx", ".xlsm")
_MOST_UNPACKED_MB = 100
_MOST_CELLS = 3_000_000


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
        if (
            sum(part.file_size for part in zipfile.ZipFile(content).infolist())
            > _MOST_UNPACKED_MB * 10**6
        ):
            raise InputError(f"{path} unpacks to more than the limit of {_MOST_UNPACKED_MB} MB.")
        with warnings.catch_warnings(action="ignore"):  # On styles and extensions.
            values, typed = (
                openpyxl.load_workbook(content, data_only=only) for only in (True, False)
            )
    except InputError:
        raise
    except Exception as error:  # openpyxl raises whatever the broken bytes lead it to.
        raise InputError(f"{path} is not an Excel workbook, or is damaged or locked.") from error
    return {
        sheet.title: _rows(sheet, typed[sheet.title], path)
        for sheet in values.worksheets
        if sheet.sheet_state == "visible"
    }


def _rows(sheet: Any, typed: Any, path: Path) -> list[list[str]]:
    if sheet.max_row * sheet.max_column > _MOST_CELLS:
        raise InputError(f"{path}, sheet {sheet.title}, has more than {_MOST_CELLS:,} cells.")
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
