"""Many cases as one table, in which an export replaces only the rows of its own cases."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path

from ...core.errors import InputError
from ...core.lesion_types import OrganName
from ...followup.lesions import TrackedLesion, lesions_in
from ...followup.recist import response_of
from ...organs import organ_named, organ_names
from ...reporting.report import OrganReport, Subject
from ...reporting.table import COLUMNS, finding_cells
from ...util.tables import Row, read_rows, to_csv
from ...workspace.priors import up_to_date
from ...workspace.saved_case import SavedCase
from ...workspace.store import LABELS_FILE
from . import LARGEST_LIST_MB

Cells = dict[str, object]

_OF_CASE = (
    *("case", "patient", "scan", "organ", "review", "finished", "confirmed_normal", "reader"),
    *("findings", "unreviewed_proposals", "remarks"),
)
_OF_FINDING = tuple(column for column in COLUMNS if column not in _OF_CASE)
_OF_FOLLOW_UP = (
    *("lesion_number", "lesion_change", "lesion_trend", "long_axis_change_percent"),
    *("days_since_prior", "recist_response"),
)
_DICTATED = ("readers_general_findings", "readers_impression")
_COLUMNS = (*_OF_CASE, *_OF_FINDING, "case_name", *_OF_FOLLOW_UP, *_DICTATED)
_TEXTS = (*_DICTATED, "case", "case_name", "patient", "reader", "type", "note", "lesion_number")
_WITHOUT_RESULTS = ("failed", "waiting")
"""A batch's words for its inputs."""


class Cohort:
    """The table at `path`, which need not exist yet."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._places: list[list[Cells]] = []
        """In the table's order. A case's new rows all take the place of its first old one."""
        self._places_by_key: dict[object, list[list[Cells]]] = defaultdict(list)
        self._headings: Mapping[str, str] = {}
        if path.exists() and path.stat().st_size:
            try:
                rows = read_rows(path, ("case", "scan", "review"), largest_mb=LARGEST_LIST_MB)
            except InputError as error:
                raise InputError(f"The cohort table cannot be added to. {error}") from error
            for row in rows:
                self._headings = row.headings
                self._append([_kept(row)])

    @property
    def case_count(self) -> int:
        cases = (row for row in self._rows() if row.get("review") not in _WITHOUT_RESULTS)
        return len({(row["case"], row.get("scan") or "") for row in cases})

    @property
    def has_proposals(self) -> bool:
        """Whether it was exported with the unreviewed findings."""
        return any(row.get("status") == "unreviewed" for row in self._rows())

    def lists(self, case: SavedCase) -> bool:
        """Whether the table has a row of this case."""
        return any(_is_of(row, case) for place in self._places_of(case) for row in place)

    def put(self, case: SavedCase, unreviewed: bool = False) -> None:
        """Its rows replace its earlier ones, and inherit the columns that a user added."""
        old = [(at, row) for at in self._places_of(case) for row in at if _is_of(row, case)]
        added = {
            (row.get("organ"), row.get("id") or None): {c: row[c] for c in row if c not in _COLUMNS}
            for _, row in old
        }
        rows = _case_rows(up_to_date(case), unreviewed)
        new = [added.get((row.get("organ"), row.get("id")), {}) | row for row in rows]
        for place, row in old:
            place.remove(row)
        if old and old[0][1].get("scan"):
            old[0][0].extend(new)
        else:
            self._append(new)

    def put_unreadable(self, folder: Path) -> None:
        """List a case whose labels are damaged, so that the cohort does not shrink unnoticed."""
        row = _row_without_results(folder.resolve().name, "unreadable")
        others = chain.from_iterable(self._places_by_key[row["case"]])
        if not any(row.items() <= other.items() for other in others):
            self._append([row])

    def put_failed_inputs(self, workspace: Path, organ: OrganName | None, listed: bool) -> None:
        """Replace the rows of the inputs for which the workspace's latest batch has no results."""
        start = f"{workspace.resolve().name}, input "
        for place in self._places:
            place[:] = [
                row
                for row in place
                if row.get("review") not in _WITHOUT_RESULTS
                or not str(row["case"]).startswith(start)
            ]
        if listed:
            organs = [organ] if organ else organ_names()
            self._places += [_failed_inputs(workspace, name, start) for name in organs]

    def to_bytes(self) -> bytes:
        added = [column for column in self._headings if column and column not in _COLUMNS]
        header, columns = [*_COLUMNS, *(self._headings[c] for c in added)], [*_COLUMNS, *added]
        return to_csv(header, ([row.get(column) for column in columns] for row in self._rows()))

    def _rows(self) -> Iterator[Cells]:
        return chain.from_iterable(self._places)

    def _append(self, rows: list[Cells]) -> None:
        self._places.append(rows)
        self._places_by_key[rows[0].get("scan") or rows[0].get("case")].append(rows)

    def _places_of(self, case: SavedCase) -> list[list[Cells]]:
        """Those that may hold its rows: by its scan, or by its name where a row has no scan."""
        keys = dict.fromkeys([case.scan.short, case.folder.resolve().name])
        return [place for key in keys for place in self._places_by_key[key]]


def _kept(row: Row) -> Cells:
    """Numbers with a decimal point, whichever mark a spreadsheet gave them."""
    return {
        column: row.text(column) if column in _TEXTS else row.as_typed(column)
        for column in row.cells
        if column
    }


def _is_of(row: Cells, case: SavedCase) -> bool:
    """Another reader's folder of the scan is another case. One that was renamed is the same."""
    folder = case.folder.resolve()
    if not row.get("scan"):
        return row["case"] == folder.name
    if row["scan"] != case.scan.short:
        return False
    if case.labels.organs and row.get("organ") and row["organ"] not in case.labels.organs:
        return False
    other = folder.parent / str(row["case"]) / LABELS_FILE
    return row["case"] == folder.name or not os.path.exists(other)  # noqa: PTH110  Never raises.


def _failed_inputs(workspace: Path, organ: OrganName, start: str) -> list[Cells]:
    summary, inputs = (
        read_rows(path, ["input"]) if (path := workspace / f"{table}-{organ}.csv").exists() else []
        for table in ("summary", "inputs")
    )
    names = {row.text("input"): row.text("case") for row in inputs}
    return [
        _row_without_results(start + row.text("input"), row.text("result"))
        | {
            "organ": organ,
            "remarks": row.text("problem"),
            "case_name": names.get(row.text("input")),
        }
        for row in summary
        if row.text("result") in _WITHOUT_RESULTS
    ]


def _case_rows(case: SavedCase, unreviewed: bool) -> list[Cells]:
    """A row for each finding, and one for an organ that has none."""
    rows: list[Cells] = []
    response = response_of(case.labels)
    for organ, labels in case.labels.organs.items():
        shared: Cells = {
            "case": case.folder.resolve().name,
            "case_name": case.location.case,
            "patient": case.patient,
            "scan": case.scan.short,
            "organ": organ,
            "review": labels.review_status,
            "finished": "yes" if labels.is_finished else "no",
            "confirmed_normal": "yes" if labels.is_confirmed_normal else "no",
            "reader": labels.review and labels.review.by,
            "findings": len(labels.confirmed()),
            "unreviewed_proposals": labels.unreviewed_count,
            "remarks": labels.detection and " ".join(labels.detection.notes),
            "days_since_prior": labels.comparison and labels.comparison.prior.days_before,
            "recist_response": response and response.verdict,
        }
        if labels.dictation:
            report = OrganReport(case.labels, organ_named(organ), Subject(), 0)
            shared |= dict(zip(_DICTATED, report.readers_words, strict=True))
        listed = labels.reported() if unreviewed else labels.confirmed()
        lesions = {own.id: lesion for lesion in lesions_in(labels) for own in lesion.findings}
        findings = [
            finding_cells(finding, organ, case.labels) | _lesion_cells(lesions[finding.id], organ)
            for finding in listed
        ]
        rows += [cells | shared for cells in findings] or [shared]
    empty = _row_without_results(case.folder.resolve().name, "unreviewed")
    return rows or [empty | {"scan": case.scan.short}]


def _lesion_cells(lesion: TrackedLesion, organ: OrganName) -> Cells:
    return {
        "lesion_number": lesion.name,
        "lesion_change": lesion.change,
        "lesion_trend": lesion.trend(organ_named(organ)),
        "long_axis_change_percent": lesion.percent,
    }


def _row_without_results(name: str, review: str) -> Cells:
    return {"case": name, "review": review, "finished": "no", "confirmed_normal": "no"}
