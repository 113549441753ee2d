"""Comparing each study of a workspace with its patient's study before."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from ..core.errors import InputError, explain
from ..core.lesion_types import OrganName
from ..organs import organ_named, organ_names
from ..reporting.changes import CHANGES_FILE, cohort_changes_csv
from ..util.files import open_elsewhere_notice, write_atomically
from ..util.grouping import grouped
from ..util.progress import Progress, silent, tracked
from ..workspace.priors import up_to_date
from ..workspace.results import check_folder
from ..workspace.saved_case import SavedCase, find_cases
from . import StrPath, as_path
from .follow_up import follow_up
from .saved import exporting


@dataclass(frozen=True)
class CohortFollowUp:
    """What became of a workspace's pairs of studies. Each organ of a pair counts by itself."""

    compared: int
    kept: int
    """These had a comparison already. It stays, with a reader's corrections."""
    problems: tuple[str, ...]
    """A sentence on each case or pair that could not be compared."""
    notes: tuple[str, ...]


def follow_up_cohort(
    workspace: StrPath, out: StrPath, *, organ: str | None = None, progress: Progress = silent
) -> CohortFollowUp:
    """Link the lesions of every patient's studies in order of date, and write their tables.

    Args:
        workspace: A folder of cases that know their patients, dates and scans, as after `batch`.
        out: A folder for cohort.csv, with a row for each finding, and changes.csv, with one for
            each lesion of each pair. Both list unreviewed findings too, and say which they are.
        organ: Only this organ.
    """
    check_folder(out := as_path(out))
    organs = [organ_named(organ).name] if organ else organ_names()
    problems: list[str] = []
    notes: list[str] = []
    cases = list(_readable(find_cases(as_path(workspace)), problems))
    pairs = [(name, *pair) for name in organs for pair in _pairs(cases, name, problems)]
    compared = kept = 0
    for name, prior, case in tracked(pairs, "Comparing with the priors", progress):
        if comparison := case.labels.of(name).comparison:
            kept += 1
            if not comparison.prior.scan.matches(prior.scan):
                notes.append(f"{case.folder} keeps its prior, which is not {prior.folder}.")
            continue
        try:
            result = follow_up(prior.folder, case.folder, organ=name)
        except (InputError, OSError) as error:
            problems.append(f"{case.folder} against {prior.folder}: {explain(error)}")
        else:
            compared += 1
            notes += [f"{case.folder}: {note}" for note in result.notes]

    progress("Writing the tables", 0)
    outcomes = exporting(workspace, out, "csv", organ, (), None, unreviewed=True)
    problems += [outcome.message for outcome in outcomes if outcome.result == "failed"]
    now = _readable([case.folder for case in cases], problems)
    rows = ((case.folder.name, case.patient, up_to_date(case).labels) for case in now)
    files = {out / CHANGES_FILE: cohort_changes_csv(rows, organs)}
    notes += map(open_elsewhere_notice, write_atomically(files, beside_if_open=True))
    return CohortFollowUp(compared, kept, tuple(dict.fromkeys(problems)), tuple(notes))


def _readable(folders: Sequence[Path], problems: list[str]) -> Iterator[SavedCase]:
    for folder in folders:
        try:
            yield SavedCase.read(folder)
        except (InputError, OSError) as error:
            problems.append(f"{folder}: {explain(error)}")


def _pairs(
    cases: Sequence[SavedCase], organ: OrganName, problems: list[str]
) -> Iterator[tuple[SavedCase, SavedCase]]:
    """Each patient's studies of the organ, as prior and next. An unclear order gives none."""
    with_organ = [case for case in cases if organ in case.labels.organs]
    for patient, studies in grouped(with_organ, lambda case: case.patient.casefold()).items():
        dates = {case.location.study_date for case in studies}
        if not patient:
            problems += [
                f"{case.folder} does not say whose it is. Give `batch` a `patient` column."
                for case in studies
            ]
        elif len(studies) > 1 and ("" in dates or len(dates) < len(studies)):
            names = ", ".join(case.folder.name for case in studies)
            problems.append(
                f"The order of {names} is not known, since a date is missing or repeated. "
                "Compare them pair by pair."
            )
        else:
            yield from pairwise(sorted(studies, key=lambda case: case.location.study_date))
