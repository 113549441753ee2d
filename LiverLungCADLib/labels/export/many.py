"""Exporting a workspace. A case that fails does not stop the rest.

The folder may hold earlier exports. Other cases' stay, and the exported cases' are brought up to
date in every format, so that nothing there shows a lesion that has since been rejected.
"""

import html
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Literal

from ...core.errors import InputError, explain, option_of
from ...core.lesion_types import OrganName
from ...importers.segment_names import legend_of
from ...organs import organ_names
from ...reporting.wording import TITLE, one_line
from ...util.files import remove_half_written, write_atomically
from ...util.grouping import grouped
from ...workspace.cases import case_folders_in
from ...workspace.priors import cases_after, last_changed_ns
from ...workspace.saved_case import SavedCase, Unfinished
from ...workspace.store import LABELS_FILE, locked, missing_outline_notices, read_labels
from . import SUFFIXES, ExportFormat
from .cohort import Cohort
from .data_list import DataList, image_name, write_image
from .formats import count_note, write_case

OUTDATED = "outdated"
"""The subfolder for reports that are out of date. Someone may have written in them."""
NAMED_REPORTS = "named-reports"
"""The subfolder of a case for its reports that an export without names has taken back."""
_FILE_A_CASE: tuple[ExportFormat, ...] = ("sr", "html", "text", "labelmap", "outlines", "seg")
_REPORTS: tuple[ExportFormat, ...] = ("sr", "html", "text")
_LABEL_MAPS = ("labelmap", "outlines")


@dataclass(frozen=True)
class ExportOutcome:
    """What became of one case in one format, or a summary of them all."""

    result: Literal["exported", "left out", "failed", "summary"]
    message: str
    option: str = ""
    """As that of an `InputError`."""


@dataclass
class WorkspaceExport:
    """Call `add` for each case, `renew_later_reports`, and `finish`.

    Files are named by the scans' content.
    """

    formats: Sequence[ExportFormat]
    out: Path
    organ: OrganName | None = None
    ct: Sequence[Path] = ()
    orientation: str | None = None
    unreviewed: bool = False
    """The table has the models' proposals too."""
    workspace: Path | None = None
    """Whose batch's failed inputs the table lists, along with the proposals."""
    name_patient: bool = False
    _cases: list[tuple[SavedCase, int]] = field(default_factory=list)
    _unreadable: list[Path] = field(default_factory=list)
    _numbers: Counter[str] = field(default_factory=Counter)
    _by_scan: dict[Path, dict[str | None, list[Path]]] = field(default_factory=dict)
    """The case folders of each workspace, by their scans."""

    def add(self, folder: Path) -> Iterator[ExportOutcome]:
        """Export one results folder, and bring its earlier exports up to date."""
        try:
            whole = SavedCase.read(folder, None, self.ct, self.orientation)
        except Exception as error:
            self._unreadable.append(folder)
            yield _without_file(folder, error)
            return
        number = self._number(whole)
        self._cases.append((whole, number))
        for organ in (None, *organ_names()):
            case, name = whole.only(organ), _name(whole.scan.short, organ, number)
            for form in SUFFIXES:
                is_asked = organ == self.organ and form in self.formats
                named = self._named_reports(case, form, name)
                is_due = self._path(form, name) in named or self._is_outdated(case, form, name)
                yield from (_taken_back(report, case) for report in named)
                if is_asked or is_due:
                    yield from self._outcomes(case, form, name, is_asked)

    def finish(self) -> list[str]:
        """Write the files that hold every case, and return a sentence on each."""
        if not self._cases:
            return []
        if len(self._cases) > 1:
            remove_half_written(self.out, "scan-*")
        with locked(self.out):  # Each case may be exported by a program of its own.
            tables: list[Cohort | DataList] = [*self._cohorts(), *self._data_lists()]
            write_atomically({table.path: table.to_bytes() for table in tables})
        exported = len(self._cases) + len(self._unreadable)
        return [" ".join([f"Wrote {t.path}.", *count_note(t.case_count, exported)]) for t in tables]

    def _cohorts(self) -> Iterator[Cohort]:
        for organ in (None, *organ_names()):
            is_asked = organ == self.organ and "csv" in self.formats
            with _errors_only_if(is_asked):
                table = Cohort(self.out / f"{_name('cohort', organ, 1)}.csv")
                cases = [case.only(organ) for case, _ in self._cases]
                due = [case for case in cases if is_asked or table.lists(case)]
                if is_asked:
                    for folder in self._unreadable:
                        table.put_unreadable(folder)
                unreviewed = self.unreviewed if is_asked else table.has_proposals
                for case in due:
                    table.put(case, unreviewed)
                if self.workspace and is_asked:
                    table.put_failed_inputs(self.workspace, organ, unreviewed)
                if due:
                    yield table

    def _data_lists(self) -> Iterator[DataList]:
        for organ in organ_names():
            is_asked = self.organ in (None, organ) and "monai" in self.formats
            with _errors_only_if(is_asked):
                entries, changed = DataList(self.out / f"monai-{organ}.json", organ), False
                for case, number in self._cases:
                    name = _name(case.scan.short, organ if self.organ == organ else None, number)
                    is_new = is_asked and case.labels.of(organ).is_vouched_for
                    if entries.lists(name) or (is_new and (self.out / image_name(name)).exists()):
                        entries.put(case, name)
                        changed = True
                if changed:
                    yield entries

    def _outcomes(
        self, case: SavedCase, form: ExportFormat, name: str, is_asked: bool
    ) -> Iterator[ExportOutcome]:
        path, was_outdated = self._path(form, name), self._is_outdated(case, form, name)
        try:
            if not is_asked and form not in _LABEL_MAPS and path.exists():
                yield self._withdraw(path)
            message = f"{case.folder}: {self._export(case, form, name)}"
            yield ExportOutcome("exported" if is_asked else "summary", message)
        except Exception as error:
            if is_asked:
                yield _without_file(case.folder, error, form)
            is_void = was_outdated or isinstance(error, Unfinished)
            if form in _FILE_A_CASE and is_void and path.exists():
                yield self._withdraw(path)

    def renew_later_reports(self) -> Iterator[ExportOutcome]:
        """A later study's report rests on its prior, also when only that is exported."""
        for folder in cases_after([case.folder for case, _ in self._cases]):
            with suppress(InputError):  # Its own export names the damage.
                whole = SavedCase.read(folder)
                number = replace(self, _numbers=Counter())._number(whole)
                for organ, form in product((None, *organ_names()), _REPORTS):
                    case, name = whole.only(organ), _name(whole.scan.short, organ, number)
                    if self._is_outdated(case, form, name):
                        yield from self._outcomes(case, form, name, is_asked=False)

    def _export(self, case: SavedCase, form: ExportFormat, name: str) -> str:
        case.require_results()
        if form == "csv":
            return " ".join(["in the table.", *missing_outline_notices(case.labels)])
        if form == "monai":
            write_image(case, self.out, name)
            organs = (organ for organ, its in case.labels.organs.items() if its.is_vouched_for)
            return f"in the data list for the {' and the '.join(organs)}."
        path = self._path(form, name)
        notes = write_case(case, form, path, name_patient=self.name_patient)
        return " ".join([f"wrote {path}.", *notes])

    def _path(self, form: ExportFormat, name: str) -> Path:
        kind = f"-{form}" if form in (*_LABEL_MAPS, "seg") else ""
        return self.out / (name + kind + "".join(SUFFIXES[form][:1]))

    def _is_outdated(self, case: SavedCase, form: ExportFormat, name: str) -> bool:
        path = self._path(form, name)
        if form not in _FILE_A_CASE or not path.is_file():
            return False
        return path.stat().st_mtime_ns < last_changed_ns(case, with_priors=form in _REPORTS)

    def _named_reports(self, case: SavedCase, form: ExportFormat, name: str) -> list[Path]:
        """The case's reports here that may name its patient, unless this export does too."""
        if self.name_patient or form not in ("html", "text"):
            return []
        path = self._path(form, name)
        reports = [*filter(Path.is_file, [path]), *self._outdated_reports.get(path.name, ())]
        if not reports:
            return []
        nameless = one_line(case.subject(by_name=False).patient)
        return [report for report in reports if _has_other_heading(report, nameless)]

    @cached_property
    def _outdated_reports(self) -> dict[str, list[Path]]:
        """By the names that they had."""
        return grouped((self.out / OUTDATED).glob("*"), lambda path: path.name.partition("-")[2])

    def _withdraw(self, path: Path) -> ExportOutcome:
        if (legend := legend_of(path)).exists():
            path.unlink()
            legend.unlink()
            return ExportOutcome("summary", f"Removed {path}, which was out of date.")
        (self.out / OUTDATED).mkdir(exist_ok=True)
        aside = path.replace(self.out / OUTDATED / f"{path.stat().st_mtime:.0f}-{path.name}")
        return ExportOutcome("summary", f"{path} was out of date, and is now {aside}.")

    def _number(self, case: SavedCase) -> int:
        """Two readers' folders of one scan get a file each, also when one is exported again."""
        scan = case.scan.short
        self._numbers[scan] += 1
        names = [_name(scan, organ, 2) for organ in (None, *organ_names())]
        files = [self._path(form, name) for name in names for form in _FILE_A_CASE]
        if not any(map(Path.exists, files + [self.out / image_name(name) for name in names])):
            return self._numbers[scan]
        folder = case.folder.resolve()
        if (workspace := folder.parent) not in self._by_scan:
            self._by_scan[workspace] = grouped(case_folders_in(workspace), _scan_in)
        others = self._by_scan[workspace].get(scan, ())
        return max(self._numbers[scan], 1 + sum(workspace != other < folder for other in others))


def _errors_only_if(is_asked: bool) -> AbstractContextManager[None]:
    """A table that is only brought up to date may be anyone's file, and is then left alone."""
    return nullcontext() if is_asked else suppress(InputError)


def _has_other_heading(report: Path, patient: str) -> bool:
    text = html.unescape(report.read_text("utf-8", "replace"))
    return ", CT of " in text and html.unescape(f"{TITLE}: {patient}, CT of ") not in text


def _taken_back(report: Path, case: SavedCase) -> ExportOutcome:
    """Someone may have written in it, so it goes to the case's own folder, which is private."""
    (folder := case.folder / NAMED_REPORTS).mkdir(exist_ok=True)
    aside = shutil.move(report, folder / f"{report.stat().st_mtime:.0f}-{report.name}")
    return ExportOutcome("summary", f"{report} may name the patient, and is now {aside}.")


def _scan_in(folder: Path) -> str | None:
    with suppress(InputError):
        return read_labels(folder / LABELS_FILE).volumes[0].identity.short
    return None


def _name(stem: str, organ: OrganName | None, number: int) -> str:
    """Such as "scan-…-liver-2", for one organ of the second folder that holds a scan."""
    return "-".join(filter(None, [stem, organ, str(number) if number > 1 else ""]))


def _without_file(
    folder: Path, error: Exception, form: ExportFormat | None = None
) -> ExportOutcome:
    message = f"{folder}: {explain(error)}"
    result: Literal["left out", "failed"] = (
        "left out" if isinstance(error, Unfinished) else "failed"
    )
    return ExportOutcome(result, f"({form}) {message}" if form else message, option_of(error))
