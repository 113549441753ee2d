"""Exporting a workspace. A case that fails does not stop the rest."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ...core.errors import explain, option_of
from ...core.files import write_atomically
from ...core.lesion_types import OrganName
from . import SUFFIXES, ExportFormat
from .case import SavedCase, Unfinished
from .cohort import Row, case_rows, cohort_csv, missing_row
from .data_list import Entry, data_list, write_entries
from .formats import write_case


@dataclass(frozen=True)
class ExportOutcome:
    result: Literal["exported", "left out", "failed", "summary"]
    message: str
    option: str = ""
    """As that of an `InputError`."""


@dataclass
class WorkspaceExport:
    """Call `add` for each case, then `finish`. Files are named by the scans' content."""

    formats: Sequence[ExportFormat]
    out: Path
    organ: OrganName | None = None
    ct: Sequence[Path] = ()
    orientation: str | None = None
    _rows: list[Row] = field(default_factory=list)
    _entries: dict[OrganName, list[Entry]] = field(default_factory=lambda: defaultdict(list))
    _names: Counter[str] = field(default_factory=Counter)

    def add(self, folder: Path) -> Iterator[ExportOutcome]:
        try:
            case = SavedCase.read(folder, self.organ, self.ct, self.orientation)
        except Exception as error:
            review = "unreviewed" if isinstance(error, Unfinished) else "unreadable"
            self._rows.append(missing_row(folder, review))
            yield _without_file(folder, error)
            return
        name = self._name(case.scan.short)
        for form in self.formats:
            try:
                yield ExportOutcome("exported", f"{folder}: {self._export(case, form, name)}")
            except Exception as error:
                yield _without_file(folder, error, form)

    def finish(self) -> list[Path]:
        """Write the files that hold every case."""
        files = {
            self.out / f"monai-{organ}.json": data_list(organ, entries)
            for organ, entries in self._entries.items()
        }
        if "csv" in self.formats and any("scan" in row for row in self._rows):
            files[self.out / f"{self._name('cohort')}.csv"] = cohort_csv(self._rows)
        write_atomically(files)
        return list(files)

    def _export(self, case: SavedCase, form: ExportFormat, name: str) -> str:
        if form == "csv":
            self._rows += case_rows(case)
            return "in the table."
        if form == "monai":
            entries = write_entries(case, self.out, name)
            for organ, entry in entries.items():
                self._entries[organ].append(entry)
            return f"in the data list for the {' and the '.join(entries)}."
        path = self.out / (name + "-labelmap" * (form == "labelmap") + SUFFIXES[form][0])
        return " ".join([f"wrote {path}.", *write_case(case, form, path)])

    def _name(self, stem: str) -> str:
        """Two readers' folders of one scan get a file each."""
        self._names[stem] += 1
        number = self._names[stem]
        return "-".join(filter(None, [stem, self.organ, str(number) * (number > 1)]))


def _without_file(
    folder: Path, error: Exception, form: ExportFormat | None = None
) -> ExportOutcome:
    message = f"{folder}: {explain(error)}"
    result: Literal["left out", "failed"] = (
        "left out" if isinstance(error, Unfinished) else "failed"
    )
    return ExportOutcome(result, f"({form}) {message}" if form else message, option_of(error))
