"""One case, in one format, to one path."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ...core.errors import InputError
from ...core.labels import Labels
from ...core.lesion_types import OrganName
from ...imaging.readers.volume_files import volume_bytes
from ...importers.segment_names import legend_of
from ...reporting.markups import findings_markups
from ...reporting.report import report_text
from ...reporting.table import findings_csv
from ...util.files import write_atomically
from ...workspace.location import LOCATION_FILE
from ...workspace.priors import PRIORS_FILE, up_to_date
from ...workspace.results import MARKUPS_FILE, SLICES_FILE, TABLE_FILE, check_same_case, save_labels
from ...workspace.saved_case import SavedCase
from ...workspace.store import LABELS_FILE, keep_labels, labels_in, locked, missing_outline_notices
from . import SUFFIXES, ExportFormat
from .cohort import Cohort
from .data_list import DataList, write_image
from .label_map import label_map

_RESULT_FILES = (LABELS_FILE, LOCATION_FILE, TABLE_FILE, MARKUPS_FILE, SLICES_FILE)


def export_case(
    folder: Path,
    form: ExportFormat,
    path: Path,
    *,
    organ: OrganName | None = None,
    ct: Sequence[Path] = (),
    orientation: str | None = None,
    unreviewed: bool = False,
    name_patient: bool = False,
) -> list[str]:
    """Write the case that is saved in `folder`, and return notes for the user.

    `organ` leaves the other out. `ct` names the scan, if the folder has no `location.json`.
    With `unreviewed`, a table has the models' proposals too. With `name_patient`, a text or HTML
    report is headed by the name and ID in the scan's tags.
    """
    case = SavedCase.read(folder, organ, ct, orientation)
    return write_case(case, form, path, unreviewed, name_patient)


def write_case(
    case: SavedCase,
    form: ExportFormat,
    path: Path,
    unreviewed: bool = False,
    name_patient: bool = False,
) -> list[str]:
    """As `export_case`, for a case that has been read already."""
    case.require_results()
    if form == "labels":
        return write_shareable(case, path)
    _check_target(case, form, path)
    files: dict[Path, bytes] = {}
    notes: list[str] = []

    match form:
        case "sr":
            from .structured_report import structured_report  # highdicom is slow to import.

            files[path], notes = structured_report(up_to_date(case))
        case "seg":
            from .segmentation import segmentation

            files[path], notes = segmentation(case)
        case "html":
            from .page import report_html

            page = report_html(up_to_date(case), case.subject(by_name=name_patient))
            files[path] = page.encode(errors="replace")
        case "text":
            text = report_text(up_to_date(case).labels, case.subject(by_name=name_patient))
            files[path] = text.encode(errors="replace")
        case "csv":
            table = Cohort(path)
            table.put(case, unreviewed)
            files[path], notes = table.to_bytes(), count_note(table.case_count, 1)
        case "labelmap" | "outlines":
            mask, files[legend_of(path)] = label_map(case, path.name, outlines=form == "outlines")
            files[path] = volume_bytes(mask, path.name)
        case "monai":
            if len(case.labels.organs) > 1:
                raise InputError("A data list is of one organ: choose which.", "--organ NAME")
            entries = DataList(path, *case.labels.organs)
            write_image(case, path.parent, case.scan.short)
            entries.put(case, case.scan.short)
            files[path], notes = entries.to_bytes(), count_note(entries.case_count, 1)
    write_atomically(files)
    notes += missing_outline_notices(case.labels)
    unfinished = (organ for organ, its in case.labels.organs.items() if not its.is_finished)
    return [*notes, *(f"The review of the {organ} is not finished." for organ in unfinished)]


def count_note(listed: int, exported: int) -> list[str]:
    """Says so if a table or data list holds the cases of earlier exports too."""
    return [f"With earlier exports, it holds {listed} cases."] if listed > exported else []


def _check_target(case: SavedCase, form: ExportFormat, path: Path) -> None:
    if not path.name.lower().endswith(SUFFIXES[form]):
        raise InputError(f"{path.name} must end in {' or '.join(SUFFIXES[form])}.")
    if path.name.lower() in _RESULT_FILES:
        raise InputError(f"{path.name} is the name of a case's own file. Choose another.")
    scans = [(case.folder / path).resolve() for path in case.location.paths]
    may_be_an_image = form in ("sr", "seg", "labelmap", "outlines") and path.exists()
    if may_be_an_image and any(map(path.resolve().is_relative_to, scans)):
        raise InputError(f"{path} lies among the scan's files, so it is not replaced.")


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
