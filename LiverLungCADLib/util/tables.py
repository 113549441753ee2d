"""Tables as spreadsheets save and open them."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TypeVar

from ..core.errors import InputError
from . import workbook
from .files import LARGEST_TEXT_MB, read_limited

_SYNONYMS = (
    ("case", "case_id", "case_name", "case_no", "case_number"),
    ("patient", "patient_id", "patient_no", "patient_number", "subject", "subject_id"),
    ("class", "type", "lesion_type", "diagnosis", "label"),
    ("file", "path", "file_path", "file_name", "image", "image_path", "ct", "ct_path"),
    ("mask", "mask_path", "mask_file", "segmentation", "seg"),
    ("phase", "contrast_phase"),
    ("note", "notes", "comment", "comments"),
)
_BRACKETS = re.compile(r"[(\[\uff08]([^()\[\]\uff08]*)[)\]\uff09]$")
"""Round, square, or full-width as East Asian keyboards type them."""
_OTHER_UNIT = re.compile(r"\b([cuµ]?m|centimet\w+|inch\w*|px|pixels?|vox(els?)?|index|ijk)\b")

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *workbook.SUFFIXES)
_Line = tuple[int, list[str]]
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NUMBER = re.compile(r"[+-]?(\d{1,99}([.,]\d*)?|[.,]\d+)([eE][+-]?\d{1,2})?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_SUMMARIES = {"total", "totals", "grand total", "sum", "mean", "average"}
_MOST_TITLE_LINES, _MOST_ROWS, _MOST_COLUMNS = 100, 500_000, 16_384
YES_NO = {"1": True, "yes": True, "true": True, "0": False, "no": False, "false": False}
YES_UNLESS_NO = {**YES_NO, "": True}
Choice = TypeVar("Choice")
_MARKDOWN_FENCE = re.compile(r"`{3,}|~{3,}")


def _columns_named(
    headings: Sequence[str], wanted: Sequence[str], spellings: Mapping[str, Sequence[str]]
) -> list[str]:
    """Each heading as the `wanted` column that it means, or else in lower case with underscores.

    Letter case, punctuation and a unit in brackets do not count. `spellings` are further names.
    """
    columns = [re.sub(r"[\s-]+", "_", heading.lower()) for heading in headings]
    keys = [_key(_BRACKETS.sub("", heading)) for heading in headings]
    for column in wanted:
        synonyms = next((group for group in _SYNONYMS if column in group), ())
        others = (name for name in (*synonyms, *spellings.get(column, ())) if name not in wanted)
        if key := next((key for key in map(_key, (column, *others)) if key in keys), None):
            columns = [
                column if its == key else old for its, old in zip(keys, columns, strict=True)
            ]
    return columns


def _other_unit(heading: str) -> str | None:
    """The unit of length in a heading's brackets, unless that is millimetres."""
    brackets = _BRACKETS.search(heading)
    unit = _OTHER_UNIT.search(brackets[1].lower()) if brackets else None
    return unit[0] if unit else None


def _key(name: str) -> str:
    return re.sub(r"[\W_]+", "", re.sub(r"[\s_]mm$", "", name.strip().lower()))


def to_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """Write a header and rows as the bytes of a CSV file, with cells as in `csv_line`."""
    return b"".join(map(csv_line, [header, *rows]))


def csv_line(cells: Iterable[object]) -> bytes:
    """One line of CSV. Text that a spreadsheet would run as a formula gets an apostrophe first."""
    text = io.StringIO()
    csv.writer(text).writerow(map(_guarded, cells))
    return text.getvalue().encode(errors="replace")  # A path may hold bytes that are no text.


def _guarded(cell: object) -> object:
    is_number = isinstance(cell, str) and _NUMBER.fullmatch(cell)
    return f"'{cell}" if _looks_like_formula(cell) and not is_number else cell


def _looks_like_formula(cell: object) -> bool:
    return isinstance(cell, str) and cell.lstrip("' \n").startswith(_FORMULA_STARTS)


@dataclass(frozen=True)
class Row:
    """One row of a table, by column. `where` names it in messages."""

    where: str
    """The file and line, for messages."""
    cells: dict[str, str]
    decimal_mark: str
    """The file's, or empty if its numbers do not show it."""
    headings: Mapping[str, str]
    """Each column's, as it was typed."""

    def text(self, column: str) -> str:
        """A cell as it was meant, without the quote that guards a formula. Empty if absent."""
        cell = self.cells.get(column, "")
        return cell[1:] if cell.startswith("'") and _looks_like_formula(cell) else cell

    def as_typed(self, column: str) -> str:
        """As `text`, for a table that is written again, and so gets a decimal point."""
        cell = self.text(column)
        is_number = self.decimal_mark == "," and _NUMBER.fullmatch(cell)
        return cell.replace(",", ".") if is_number else cell

    def choice(self, column: str, meanings: Mapping[str, Choice]) -> Choice:
        """What a cell means, by `meanings` in lower case. "1.0" is taken for "1"."""
        typed = self.text(column).lower().removesuffix(".0").removesuffix(",0")
        if typed not in meanings:
            choices = ", ".join(filter(None, meanings))
            raise InputError(
                f"{self.where}: {column} must be empty or one of {choices}, not {typed!r}."
            )
        return meanings[typed]

    def number(self, column: str) -> float:
        """A cell's number, with either decimal mark. One that could be thousands is refused."""
        cell = self.text(column).replace("\N{MINUS SIGN}", "-")
        if not _NUMBER.fullmatch(cell):
            raise InputError(f"{self.where}: {column} must be a number, not {cell!r}.")
        if (match := _THOUSANDS.fullmatch(cell)) and match[1] != self.decimal_mark:
            raise InputError(
                f"{self.where}: {column} is {cell}, which may be thousands or a fraction. "
                "Save numbers without a thousands separator."
            )
        return float(cell.replace(",", "."))


class NoHeader(InputError):
    """No line of the table names the required columns."""


@dataclass(frozen=True)
class _Wanted:
    required: Sequence[str]
    optional: Sequence[str]
    spellings: Mapping[str, Sequence[str]]

    def header_in(self, lines: Iterator[_Line], path: Path) -> list[tuple[str, str]] | None:
        """The columns and headings of the first line that has the required ones."""
        wanted = [*self.required, *self.optional]
        for _, cells in islice(lines, _MOST_TITLE_LINES):
            headings = cells[:_MOST_COLUMNS]
            columns = _columns_named(headings, wanted, self.spellings)
            if set(self.required) <= set(columns):
                header = list(zip(columns, headings, strict=True))
                for column, heading in header:
                    if column in wanted and (unit := _other_unit(heading)):
                        raise InputError(f"{path} gives {heading!r} in {unit}. Give millimetres.")
                return header
        return None


def read_rows(
    path: Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    *,
    spellings: Mapping[str, Sequence[str]] | None = None,
    largest_mb: int = LARGEST_TEXT_MB,
) -> list[Row]:
    """The rows of a CSV file or an Excel workbook, below the first line that is their header.

    Args:
        path: The file.
        required: The columns that the header must have, under any of their usual names.
        optional: Further columns that are known by their usual names.
        spellings: Names for some of these that only this table has.
        largest_mb: The limit on the size of a CSV file.
    """
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise InputError(f'Save {path} as .xlsx or as "CSV UTF-8".')
    wanted = _Wanted(required, optional, spellings or {})
    is_workbook = path.suffix.lower() in workbook.SUFFIXES
    rows = _workbook_rows(path, wanted) if is_workbook else _csv_rows(path, wanted, largest_mb)
    if rows is None:
        raise NoHeader(f"{path} needs a header line with the columns {', '.join(required)}.")
    return rows


def unused_columns(path: Path, rows: Sequence[Row], used: Collection[str]) -> list[str]:
    """A note on the columns that hold something and are not among the `used`, if there are any."""
    headings = rows[0].headings if rows else {}
    unused = [
        repr(heading)
        for column, heading in headings.items()
        if column and column not in used and any(row.text(column) for row in rows)
    ]
    return [f"These columns of {path.name} are not used: {', '.join(unused)}."] if unused else []


def tables_in(folder: Path, name: str) -> list[Path]:
    """The tables of this name, such as "cases.csv", in any letter case and any table's format."""
    others = set(TABLE_SUFFIXES) - {".txt"}  # That is often a readme.
    names = {Path(name).name, *(Path(name).stem + suffix for suffix in others)}
    return sorted(path for path in (folder / name).parent.glob("*") if path.name.lower() in names)


def _csv_rows(path: Path, wanted: _Wanted, largest_mb: int) -> list[Row] | None:
    try:
        text = read_limited(path, largest_mb).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".') from error
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text, None), delimiter=delimiter, skipinitialspace=True)
        lines = ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
        header = None
        try:
            if header := wanted.header_in(lines, path):
                return _rows(path, header, lines, "." if delimiter == "," else "", wanted.required)
        except csv.Error as error:
            if header:
                raise InputError(f"{path}, line {reader.line_num}: {error}.") from error
    return None


def _workbook_rows(path: Path, wanted: _Wanted) -> list[Row] | None:
    tables = {}
    for title, cells in workbook.read_sheets(path).items():
        if header := wanted.header_in(lines := enumerate(cells, 1), path):
            tables[title] = _rows(path, header, lines, ".", wanted.required)
    if len(filled := [title for title, rows in tables.items() if rows]) > 1:
        raise InputError(f"{path} has such a table in the sheets {' and '.join(filled)}. Keep one.")
    return max(tables.values(), key=len, default=None)


def _holds_data(cells: list[str]) -> bool:
    return any(cells) and not _MARKDOWN_FENCE.fullmatch("".join(cells))


def _rows(
    path: Path,
    named: list[tuple[str, str]],
    below: Iterable[_Line],
    usual_mark: str,
    required: Sequence[str],
) -> list[Row]:
    header, headings = [column for column, _ in named], dict(named)
    lines = list(islice((line for line in below if _holds_data(line[1])), _MOST_ROWS + 1))
    if len(lines) > _MOST_ROWS:
        raise InputError(f"{path} has more than the limit of {_MOST_ROWS:,} rows.")
    if twice := [name for name, count in Counter(header).items() if name and count > 1]:
        raise InputError(f"{path} has two columns named {twice[0]}.")
    numbers = (cell for _, cells in lines for cell in cells if _NUMBER.fullmatch(cell))
    marks = {c for cell in numbers if not _THOUSANDS.fullmatch(cell) for c in cell if c in ".,"}
    mark = marks.pop() if len(marks) == 1 else usual_mark
    rows: list[Row] = []
    first_of_last = lines[-len(_SUMMARIES) :][0][0] if lines else 0
    for number, cells in lines:
        where = f"{path}, line {number}"
        if any(cells[len(header) :]):
            raise InputError(f"{where} has more cells than the header; quote cells with commas.")
        row = Row(where, dict(zip(header, cells, strict=False)), mark, headings)
        is_labelled = cells[0].lower().rstrip(":") in _SUMMARIES
        if not (is_labelled and _sums_up(row, rows, required, number >= first_of_last)):
            rows.append(row)
    return rows


def _sums_up(row: Row, above: list[Row], required: Sequence[str], is_at_end: bool) -> bool:
    """A case or a patient may be called "Mean" too, so the rest of the row must bear it out."""
    filled = {column: cell for column, cell in list(row.cells.items())[1:] if cell}
    if not all(map(_NUMBER.fullmatch, filled.values())):
        return False
    if not all(map(row.text, required)):
        return True

    def is_aggregate(column: str, cell: str) -> bool:
        cells = (other.text(column) for other in above)
        values = [float(text.replace(",", ".")) for text in cells if _NUMBER.fullmatch(text)]
        results = (len(above), sum(values), sum(values) / max(len(values), 1))
        half_a_digit = 0.5001 * 10.0 ** -len(cell.replace(",", ".").partition(".")[2])
        stated = float(cell.replace(",", "."))
        return any(math.isclose(stated, result, abs_tol=half_a_digit) for result in results)

    return bool(is_at_end and above and filled) and all(
        is_aggregate(*item) for item in filled.items()
    )
