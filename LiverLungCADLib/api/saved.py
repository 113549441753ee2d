"""Reading and exporting the cases that are saved in results folders."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ..core.errors import InputError
from ..core.labels import Labels
from ..labels.export import SUFFIXES, ExportFormat
from ..labels.export.case import find_cases
from ..labels.export.formats import export_case
from ..labels.export.many import ExportOutcome, WorkspaceExport
from ..labels.results import check_folder
from ..labels.store import LABELS_FILE, read_labels
from ..organs import organ_named
from . import Paths, StrPath, as_path, as_paths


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
) -> list[str]:
    """Write the findings that readers accepted or drew, for other people and programs.

    Args:
        results: A results folder, or a workspace with a subfolder for each case.
        out: A folder; or for one case and format a file, whose suffix can stand for the format.
        formats: Any of "sr", "html", "text", "csv", "labelmap" and "monai". The default is "html".
        organ: Only this organ.
        ct: The scan of one case, if its folder has no location.json.
        orientation: Where the axes point in a file that does not say, such as "LPS".

    Returns:
        A sentence on each file that was written and each case that was left out.

    Raises:
        InputError: A case failed, or none could be exported. The others are written all the same.
    """
    outcomes = list(exporting(results, out, formats, organ, ct, orientation))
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
) -> Iterator[ExportOutcome]:
    """As `export`, and tells of each case as soon as it is done."""
    folders, chosen, scans = find_cases(as_path(results)), _chosen(formats), as_paths(ct)
    out, organ = as_path(out), organ_named(organ).name if organ else None
    if scans and len(folders) > 1:
        raise InputError(f"The CT is the scan of one case, and {results} holds {len(folders)}.")
    named = next((form for form, ends in SUFFIXES.items() if out.name.lower().endswith(ends)), None)
    if named and not out.is_dir():
        if len(folders) > 1 or len(chosen) > 1:
            raise InputError(
                "For several cases or formats, the output must name a folder.", "--out"
            )
        form = chosen[0] if chosen else named
        notes = export_case(folders[0], form, out, organ=organ, ct=scans, orientation=orientation)
        yield ExportOutcome("exported", " ".join([f"Wrote {out}.", *notes]))
        return
    check_folder(out)
    run = WorkspaceExport(chosen or ["html"], out, organ, scans, orientation)
    counts: Counter[str] = Counter()
    for outcome in (outcome for folder in folders for outcome in run.add(folder)):
        counts.update({outcome.result} - {"summary"})
        yield outcome
    for sentence in run.finish():
        yield ExportOutcome("summary", sentence)
    if len(folders) > 1:
        totals = ", ".join(f"{count} {result}" for result, count in sorted(counts.items()))
        yield ExportOutcome(
            "summary", f"{len(folders)} cases in {len(run.formats)} format(s): {totals}."
        )


def _chosen(formats: str | Sequence[str]) -> list[ExportFormat]:
    text = formats if isinstance(formats, str) else " ".join(formats)
    names = text.lower().replace(",", " ").split()
    for name in set(names) - SUFFIXES.keys():
        raise InputError(f"Unknown format {name!r}: choose from {', '.join(SUFFIXES)}.")
    return [form for form in SUFFIXES if form in names]
