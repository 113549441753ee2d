"""CSV as spreadsheets save and open it."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import InputError
from ..core.phase import PHASES, Phase, phase_named

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d{1,2})?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_SUMMARIES = {"total", "totals", "grand total", "sum", "mean", "average"}


def to_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(header)
    for row in rows:
        writer.writerow(f"'{cell}" if _looks_like_formula(cell) else cell for cell in row)
    return text.getvalue().encode()


def _looks_like_formula(cell: object) -> bool:
    return isinstance(cell, str) and cell.lstrip("' \n").startswith(_FORMULA_STARTS)


@dataclass(frozen=True)
class Row:
    where: str
    """The file and line, for messages."""
    cells: dict[str, str]
    decimal_mark: str
    """The file's, or empty if its numbers do not show it."""

    def text(self, column: str) -> str:
        cell = self.cells.get(column, "")
        return cell[1:] if cell.startswith("'") and _looks_like_formula(cell) else cell

    def phase(self) -> Phase | None:
        """The contrast phase in the column `phase`. None if the cell is empty."""
        phase = phase_named(self.text("phase"))
        if phase is None and self.text("phase"):
            raise InputError(f"{self.where}: phase must be empty or one of {', '.join(PHASES)}.")
        return phase

    def number(self, column: str) -> float:
        cell = self.text(column).replace("\N{MINUS SIGN}", "-")
        if not _NUMBER.fullmatch(cell):
            raise InputError(f"{self.where}: {column} must be a number, not {cell!r}.")
        if (match := _THOUSANDS.fullmatch(cell)) and match[1] != self.decimal_mark:
            raise InputError(
                f"{self.where}: {column} is {cell}, which may be thousands or a fraction. "
                "Save numbers without a thousands separator."
            )
        return float(cell.replace(",", "."))


def read_rows(
    path: Path, required: Sequence[str], spellings: Mapping[str, Sequence[str]] | None = None
) -> list[Row]:
    """The rows below the first line that names the `required` columns, in any letter case.

    A column that is absent is taken from the first of its other `spellings` that is present.
    """
    try:
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".') from error
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            lines = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        except csv.Error:
            continue
        for place, (_, cells) in enumerate(lines):
            header = [re.sub(r"[\s-]+", "_", cell.lower()) for cell in cells]
            for name, others in (spellings or {}).items():
                typed = next((spelling for spelling in (name, *others) if spelling in header), name)
                header = [name if cell == typed else cell for cell in header]
            if set(required) <= set(header):
                return _rows(path, header, lines[place + 1 :], delimiter)
    raise InputError(f"{path} needs a header line with the columns {', '.join(required)}.")


def _rows(
    path: Path, header: list[str], lines: list[tuple[int, list[str]]], delimiter: str
) -> list[Row]:
    for name in {name for name in header if name and header.count(name) > 1}:
        raise InputError(f"{path} has two columns named {name}.")
    numbers = (cell for _, cells in lines for cell in cells if _NUMBER.fullmatch(cell))
    marks = {c for cell in numbers if not _THOUSANDS.fullmatch(cell) for c in cell if c in ".,"}
    mark = marks.pop() if len(marks) == 1 else "." * (delimiter == ",")
    rows = []
    for number, cells in lines:
        where = f"{path}, line {number}"
        if any(cells[len(header) :]):
            raise InputError(f"{where} has more cells than the header; quote cells with commas.")
        if any(cells) and cells[0].lower().rstrip(":") not in _SUMMARIES:
            rows.append(Row(where, dict(zip(header, cells, strict=False)), mark))
    return rows
