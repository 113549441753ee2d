"""A case's labels as a results folder to pass on. It holds no path, date or patient's key."""

from dataclasses import replace
from pathlib import Path

from ...core.errors import InputError
from ...core.labels import Labels
from ...reporting.markups import findings_markups
from ...reporting.table import findings_csv
from ...workspace.location import LOCATION_FILE
from ...workspace.priors import PRIORS_FILE
from ...workspace.results import MARKUPS_FILE, TABLE_FILE, check_same_case, save_labels
from ...workspace.saved_case import SavedCase
from ...workspace.store import keep_labels, labels_in, locked


def write_shareable(case: SavedCase, folder: Path) -> list[str]:
    """Write it from the record alone, so that no other file can go along. Returns notes."""
    is_in_use = any((folder / name).exists() for name in (LOCATION_FILE, PRIORS_FILE))
    if is_in_use or folder.resolve() == case.folder.resolve():
        raise InputError(f"{folder} is a case that is being worked on. Choose an empty folder.")
    labels, notes = case.labels, []
    with locked(folder):
        there = labels_in(folder)
        check_same_case(there, [case.scan], folder)
        if there and not _steps(there) <= _steps(labels):
            copy = keep_labels(there, folder, "conflict")
            notes.append(f"The labels there held other work, and are kept as {copy}.")
        files = {TABLE_FILE: findings_csv(labels), MARKUPS_FILE: findings_markups(labels)}
        labels = replace(labels, exports=there.exports if there else {})
        return [*notes, *save_labels(labels, folder, files).notices]


def _steps(labels: Labels) -> set[object]:
    findings = (finding for its in labels.organs.values() for finding in its.findings)
    return {change for finding in findings for change in finding.history}
