"""Reading, exporting and signing off the cases that are saved in results folders."""

import getpass
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from ..core.edits import Editor
from ..core.errors import InputError
from ..core.labels import Labels, ReviewStatus
from ..labels.export import SUFFIXES, ExportFormat
from ..labels.export.formats import export_case
from ..labels.export.many import ExportOutcome, WorkspaceExport
from ..organs import organ_named
from ..util.records import now
from ..workspace.location import add_paths, location_in
from ..workspace.results import check_folder, save_labels
from ..workspace.saved_case import SavedCase, find_cases
from ..workspace.store import LABELS_FILE, locked, read_labels
from . import Paths, StrPath, as_path, as_paths
from .review import status_named


def load_labels(path: StrPath) -> Labels:
    """Read a case's findings and reviews, from its results folder or its labels.json."""
    path = as_path(path)
    return read_labels(path / LABELS_FILE if path.is_dir() else path)


def export(
    results: StrPath,
    out: StrPath,
    formats: str | Sequence[str] = (),
    *,
    organ: str | None = None,
    ct: Paths = (),
    orientation: str | None = None,
    unreviewed: bool = False,
    name_patient: bool = False,
) -> list[str]:
    """Write the findings that readers accepted or drew, for other people and programs.

    Args:
        results: A results folder, or a workspace with a subfolder for each case.
        out: A folder; or for one case and format a file, whose suffix can stand for the format.
        formats: Any of "sr", "html", "text", "csv", "labelmap", "outlines", "seg", "monai" and
            "labels", which are results folders to pass on. The default is "html".
        organ: Only this organ.
        ct: The scan of one case, if its folder has no location.json.
        orientation: Where the axes point in a file that does not say, such as "LPS".
        unreviewed: The table, which is then the default format, also lists the models' proposals
            and a batch's failed inputs.
        name_patient: Head a text or HTML report with the name and ID in the DICOM tags.

    Returns:
        A sentence on each file that was written and each case that was left out.

    Raises:
        InputError: A case failed, or none could be exported. The others are written all the same.
    """
    outcomes = list(
        exporting(results, out, formats, organ, ct, orientation, unreviewed, name_patient)
    )
    failures = [outcome.message for outcome in outcomes if outcome.result == "failed"]
    sentences = [outcome.message for outcome in outcomes]
    if failures or not any(outcome.result == "exported" for outcome in outcomes):
        raise InputError("\n".join(failures or sentences))
    return sentences


def exporting(
    results: StrPath,
    out: StrPath,
    formats: str | Sequence[str],
    organ: str | None,
    ct: Paths,
    orientation: str | None,
    unreviewed: bool = False,
    name_patient: bool = False,
) -> Iterator[ExportOutcome]:
    """As `export`, and tells of each case as soon as it is done."""
    folders, chosen, scans = _cases(results, as_paths(ct)), _chosen(formats), as_paths(ct)
    out, organ = as_path(out), organ_named(organ).name if organ else None
    named = next((form for form, ends in SUFFIXES.items() if out.name.lower().endswith(ends)), None)
    is_file = named is not None and not out.is_dir()
    default: ExportFormat = "csv" if unreviewed else "html"
    chosen = chosen or [named if named and is_file else default]
    if unreviewed and "csv" not in chosen:
        raise InputError("Only the table can list unreviewed proposals.", "--format csv")
    if is_file:
        if len(folders) > 1 or len(chosen) > 1:
            raise InputError(
                "For several cases or formats, the output must name a folder.", "--out"
            )
        (form,) = chosen
        notes = export_case(
            folders[0],
            form,
            out,
            organ=organ,
            ct=scans,
            orientation=orientation,
            unreviewed=unreviewed,
            name_patient=name_patient,
        )
        yield ExportOutcome("exported", " ".join([f"Wrote {out}.", *notes]))
        return
    check_folder(out)
    run = WorkspaceExport(
        chosen, out, organ, scans, orientation, unreviewed, as_path(results), name_patient
    )
    counts: Counter[str] = Counter()
    for outcome in chain(*map(run.add, folders), run.renew_later_reports()):
        if outcome.result != "summary":
            counts[outcome.result] += 1
        yield outcome
    for sentence in run.finish():
        yield ExportOutcome("summary", sentence)
    if len(folders) > 1:
        totals = ", ".join(f"{count} {result}" for result, count in sorted(counts.items()))
        yield ExportOutcome(
            "summary", f"{len(folders)} cases in {len(run.formats)} format(s): {totals}."
        )


def set_status(
    results: StrPath,
    status: str,
    *,
    organ: str | None = None,
    ct: Paths = (),
    reject_unreviewed: bool = False,
    reader: str | None = None,
) -> list[str]:
    """Set the review status of a case, as for labels that were made in another program.

    Args:
        results: A results folder, or a workspace with a subfolder for each case. There, a case
            keeps a status that a reader gave it, other than "in progress".
        status: "done" or "confirmed normal", with which a case trains; or "in progress",
            "second opinion", "unusable" or "unreviewed".
        organ: Needed only where a case has labels of several.
        ct: The scan of one case, if its folder has no location.json. Training needs to find it.
        reject_unreviewed: Reject the proposals that nobody has reviewed, which bar the first two.
        reader: Who vouches for it. The default is the login name.

    Returns:
        A sentence on each case.

    Raises:
        InputError: The findings of a case do not allow the status. The others are set all the same.
    """
    chosen = status_named(status)
    organ, named = organ_named(organ).name if organ else None, as_path(results)
    sentences, failures = [], []
    for folder in _cases(results, scans := as_paths(ct)):
        try:
            if scans:
                found = SavedCase.read(folder, ct=scans).read_study().reference
                add_paths([path.absolute() for path in scans], folder, found.source)
            is_named = named in (folder, folder / LABELS_FILE)
            done = _set_status(folder, chosen, organ, reject_unreviewed, reader, is_named)
            unplaced = " To train on it, name its scan too." if location_in(folder) is None else ""
            sentences.append(f"{folder}: {done}{unplaced}")
        except InputError as error:
            failures.append(InputError(f"{folder}: {error}", error.option))
    if failures:
        others = [f"The other {len(sentences)} case(s):", *sentences] if sentences else []
        raise InputError("\n".join([*map(str, failures), *others]), failures[0].option)
    return sentences


def _cases(results: StrPath, scans: Sequence[Path]) -> list[Path]:
    folders = find_cases(as_path(results))
    if scans and len(folders) > 1:
        raise InputError(f"The CT is the scan of one case, and {results} holds {len(folders)}.")
    return folders


def _set_status(
    folder: Path,
    status: ReviewStatus,
    organ: str | None,
    reject_unreviewed: bool,
    reader: str | None,
    is_named: bool,
) -> str:
    """Returns a sentence on what became of the case."""
    with locked(folder):
        labels = read_labels(folder / LABELS_FILE)
        if organ is None and len(labels.organs) != 1:
            raise InputError("Choose the organ.", "--organ NAME")
        organ = organ or next(iter(labels.organs))
        if organ not in labels.organs:
            raise InputError(f"It has no labels of the {organ}.")
        its = labels.of(organ)
        if (review := its.review) and not (is_named and reader):
            if review.status == status and its.is_vouched_for:
                return f'the {organ} is "{status}" already, as {review.by} set it.'
        if review and review.status != "in progress" and not is_named:
            return (
                f'the {organ} stays "{review.status}", as {review.by} set it. '
                "To change that, name this case's folder."
            )
        reader = reader or getpass.getuser()
        waiting = [finding.id for finding in its.reported() if finding.status == "unreviewed"]
        if reject_unreviewed:
            its = Editor(organ, its, reader).reject(waiting)
        if obstacle := its.obstacle_to(status):
            raise InputError(obstacle, "--reject-unreviewed" if its.unreviewed_count else "")
        reviewed = labels.with_organ(organ, Editor(organ, its, reader).set_status(status))
        save_labels(replace(reviewed, modified=now()), folder)
    rejected = f" Rejected {len(waiting)} unreviewed proposal(s)." if reject_unreviewed else ""
    return f'the {organ} is "{status}".{rejected}'


def _chosen(formats: str | Sequence[str]) -> list[ExportFormat]:
    text = formats if isinstance(formats, str) else " ".join(formats)
    names = text.lower().replace(",", " ").split()
    if unknown := set(names) - SUFFIXES.keys():
        raise InputError(f"Unknown format {min(unknown)!r}: choose from {', '.join(SUFFIXES)}.")
    return [form for form in SUFFIXES if form in names]
