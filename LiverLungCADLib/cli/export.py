"""`export`."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from ..core.errors import InputError
from ..labels.export import SUFFIXES, ExportFormat
from .options import OrganChoice, Orientation
from .terminal import BAD_INPUT, SOME_FAILED, say


def export(
    results: Annotated[
        Path, Argument(help="A results folder, or a workspace with a subfolder for each case.")
    ],
    out: Annotated[Path, Option(help="The folder for the files; for one case, also a file.")],
    formats: Annotated[
        list[str] | None,
        Option("--format", help=f"{', '.join(SUFFIXES)}. Repeatable. The default is html."),
    ] = None,
    ct: Annotated[
        list[Path] | None,
        Option(help="The scan of one case, if its folder has no location.json. Repeatable."),
    ] = None,
    organ: Annotated[
        OrganChoice | None, Option(case_sensitive=False, help="Only this organ.")
    ] = None,
    orientation: Orientation = None,
) -> None:
    """Write accepted and drawn findings as DICOM SR, a report, a table, a label map or boxes."""
    from ..labels.export.case import find_cases
    from ..labels.export.formats import export_case
    from ..labels.export.many import WorkspaceExport
    from ..labels.results import check_folder

    folders, chosen = find_cases(results), _chosen(formats or ())
    if ct and len(folders) > 1:
        raise InputError(f"--ct names the scan of one case, and {results} holds {len(folders)}.")
    named = next((form for form, ends in SUFFIXES.items() if out.name.lower().endswith(ends)), None)
    if named and not out.is_dir():
        if len(folders) > 1 or len(chosen) > 1:
            raise InputError("For several cases or formats, --out must name a folder.")
        form = chosen[0] if chosen else named
        notes = export_case(
            folders[0], form, out, organ=organ, ct=ct or (), orientation=orientation
        )
        say(" ".join([f"Wrote {out}.", *notes]))
        return
    check_folder(out)
    run = WorkspaceExport(chosen or ["html"], out, organ, ct or (), orientation)
    counts: Counter[str] = Counter()
    for outcome in (outcome for folder in folders for outcome in run.add(folder)):
        counts[outcome.result] += 1
        if outcome.result == "exported":
            say(outcome.message)
        else:
            style = "red" if outcome.result == "failed" else "yellow"
            say(f"{outcome.result.capitalize()}: {outcome.message}", style, error=True)
    for path in run.finish():
        say(f"Wrote {path}.")
    if len(folders) > 1:
        totals = ", ".join(f"{count} {result}" for result, count in sorted(counts.items()))
        say(f"{len(folders)} cases in {len(run.formats)} format(s): {totals}.")
    if not counts["exported"] or counts["failed"]:
        raise Exit(SOME_FAILED if counts["exported"] else BAD_INPUT)


def _chosen(options: Sequence[str]) -> list[ExportFormat]:
    names = [name for option in options for name in option.lower().replace(",", " ").split()]
    for name in set(names) - SUFFIXES.keys():
        raise InputError(f"Unknown format {name!r}: choose from {', '.join(SUFFIXES)}.")
    return [form for form in SUFFIXES if form in names]
