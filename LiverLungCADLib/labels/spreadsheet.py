"""CSV as spreadsheets save and open it."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import InputError

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?")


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

    def text(self, column: str) -> str:
        cell = self.cells.get(column, "")
        return cell[1:] if cell.startswith("'") and _looks_like_formula(cell) else cell

    def number(self, column: str) -> float:
        """A comma is a decimal mark: no column that we read reaches the thousands with one."""
        text = self.text(column).replace("\N{MINUS SIGN}", "-").replace(",", ".")
        if not _NUMBER.fullmatch(text):
            raise InputError(f"{self.where}: {column} must be a number, not {self.text(column)!r}.")
        return float(text)


def read_rows(path: Path, required: Sequence[str]) -> list[Row]:
    """The rows below the first line that names the `required` columns, in any letter case."""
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
            if set(required) <= set(header):
                return _rows(path, header, lines[place + 1 :])
    raise InputError(f"{path} needs a header line with the columns {', '.join(required)}.")


def _rows(path: Path, header: list[str], lines: list[tuple[int, list[str]]]) -> list[Row]:
    for name in {name for name in header if name and header.count(name) > 1}:
        raise InputError(f"{path} has two columns named {name}.")
    rows = []
    for number, cells in lines:
        where = f"{path}, line {number}"
        if any(cells[len(header) :]):
            raise InputError(f"{where} has more cells than the header; quote cells with commas.")
        if any(cells):
            rows.append(Row(where, dict(zip(header, cells, strict=False))))
    return rows
