"""Many cases as one table."""

from collections.abc import Iterable
from pathlib import Path

from ..spreadsheet import to_csv
from ..table import COLUMNS, finding_cells
from .case import SavedCase

Row = dict[str, object]

_OF_CASE = (
    *("case", "patient", "scan", "organ", "review", "finished", "confirmed_normal", "reader"),
    *("findings", "unreviewed_proposals", "remarks"),
)
_COLUMNS = (*_OF_CASE, *(column for column in COLUMNS if column not in _OF_CASE))


def case_rows(case: SavedCase) -> list[Row]:
    """A row for each accepted or drawn finding, and one for an organ that has none."""
    rows: list[Row] = []
    for organ, labels in case.labels.organs.items():
        shared: Row = {
            "case": case.folder.resolve().name,
            "patient": case.location.patient,
            "scan": case.scan.short,
            "organ": organ,
            "review": labels.review_status,
            "finished": "yes" if labels.is_finished else "no",
            "confirmed_normal": "yes" if labels.is_confirmed_normal else "no",
            "reader": labels.review and labels.review.by,
            "findings": len(labels.confirmed()),
            "unreviewed_proposals": labels.unreviewed_count,
            "remarks": labels.detection and " ".join(labels.detection.notes),
        }
        findings = [finding_cells(finding, organ, case.labels) for finding in labels.confirmed()]
        rows += [cells | shared for cells in findings] or [shared]
    return rows


def missing_row(folder: Path, review: str) -> Row:
    """A case without results stays in the table, so that the cohort does not shrink unnoticed."""
    name = folder.resolve().name
    return {"case": name, "review": review, "finished": "no", "confirmed_normal": "no"}


def cohort_csv(rows: Iterable[Row]) -> bytes:
    return to_csv(_COLUMNS, ([row.get(column) for column in _COLUMNS] for row in rows))
