"""One case, in one format, to one path."""

from collections.abc import Sequence
from pathlib import Path

from ...core.errors import InputError
from ...core.files import write_atomically
from ...core.lesion_types import OrganName
from ..location import LOCATION_FILE
from ..results import MARKUPS_FILE, SLICES_FILE, TABLE_FILE
from ..store import LABELS_FILE
from ..wording import report_text
from . import SUFFIXES, ExportFormat
from .case import SavedCase
from .cohort import case_rows, cohort_csv
from .data_list import data_list, write_entries
from .label_map import label_map, volume_bytes

_RESULT_FILES = (LABELS_FILE, LOCATION_FILE, TABLE_FILE, MARKUPS_FILE, SLICES_FILE)


def export_case(
    folder: Path,
    form: ExportFormat,
    path: Path,
    *,
    organ: OrganName | None = None,
    ct: Sequence[Path] = (),
    orientation: str | None = None,
) -> list[str]:
    """Write the case that is saved in `folder`, and return notes for the user.

    `organ` leaves the other out. `ct` names the scan, if the folder has no `location.json`.
    """
    return write_case(SavedCase.read(folder, organ, ct, orientation), form, path)


def write_case(case: SavedCase, form: ExportFormat, path: Path) -> list[str]:
    _check_target(case, form, path)
    files: dict[Path, bytes] = {}
    notes = []
    match form:
        case "sr":
            from .structured_report import structured_report  # highdicom is slow to import.

            files[path] = structured_report(case)
        case "html":
            from .page import report_html

            files[path] = report_html(case).encode(errors="replace")
        case "text":
            files[path] = report_text(case.labels, case.location.patient).encode(errors="replace")
        case "csv":
            files[path] = cohort_csv(case_rows(case))
        case "labelmap":
            mask, files[path.with_name(f"{path.name}.json")] = label_map(case)
            files[path] = volume_bytes(mask, path.name)
            if mask.is_sheared and path.name.lower().endswith((".nii", ".nii.gz")):
                notes.append("The grid is sheared. For Slicer and other ITK programs, write .nrrd.")
        case "monai":
            if len(case.labels.organs) > 1:
                raise InputError("A data list is of one organ: choose which.", "--organ NAME")
            ((its_organ, entry),) = write_entries(case, path.parent, case.scan.short).items()
            files[path] = data_list(its_organ, [entry])
    write_atomically(files)
    unfinished = (organ for organ, its in case.labels.organs.items() if not its.is_finished)
    return [*notes, *(f"The review of the {organ} is not finished." for organ in unfinished)]


def _check_target(case: SavedCase, form: ExportFormat, path: Path) -> None:
    if not path.name.lower().endswith(SUFFIXES[form]):
        raise InputError(f"{path.name} must end in {' or '.join(SUFFIXES[form])}.")
    if path.name.lower() in _RESULT_FILES:
        raise InputError(f"{path.name} is the name of a case's own file. Choose another.")
    scans = [(case.folder / path).resolve() for path in case.location.paths]
    may_be_an_image = form in ("sr", "labelmap") and path.exists()
    if may_be_an_image and any(map(path.resolve().is_relative_to, scans)):
        raise InputError(f"{path} lies among the scan's files, so it is not replaced.")
