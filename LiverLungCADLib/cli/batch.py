"""`batch`."""

from __future__ import annotations

import uuid
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from ..core.errors import InputError
from ..registry.activation import select_models
from ..registry.store import label_of
from ..util.files import open_elsewhere_notice
from .options import (
    DeviceName,
    FullPrecision,
    MinScore,
    Models,
    Orientation,
    SearchedOrgan,
)
from .terminal import BAD_INPUT, SOME_FAILED, progress_bar, say, show_models, show_table

if TYPE_CHECKING:
    from ..batch.inputs import CaseInput
    from ..batch.run import BatchRun

_MOST_ROWS = 40


def batch(
    path: Annotated[
        Path, Argument(help="A folder tree, or a table with the columns path, case and patient.")
    ],
    organ: SearchedOrgan,
    out: Annotated[Path, Option(help="Gets one folder a case. Corrections in it are kept.")],
    min_score: MinScore = None,
    model: Models = None,
    cluster: Annotated[
        str | None, Option(help="A Dask scheduler's address, whose workers do the cases.")
    ] = None,
    again: Annotated[
        bool, Option("--again", help="Also search cases that are done, reviewed ones included.")
    ] = False,
    orientation: Orientation = None,
    device: DeviceName = "auto",
    full_precision: FullPrecision = False,
) -> None:
    """Find lesions in many cases. Run it again to resume."""
    from ..batch.case import BatchSettings
    from ..batch.run import BatchRun
    from ..batch.runners import ClusterRunner, LocalRunner
    from ..imaging.readers.volume_files import parse_orientation
    from ..workspace.results import check_folder

    if check_folder(out) is not None:
        raise InputError(f"{out} holds the results of one case. Choose a folder for many.")
    if orientation:
        parse_orientation(orientation)
    cases = _find_cases(path, out)
    models = tuple(name.absolute() if name.exists() else name for name in model or ())  # Or a name.
    options = (min_score, orientation, device, full_precision, again)
    settings = BatchSettings(organ, out.absolute(), models, *options, run=uuid.uuid4().hex)
    say(f"Found {len(cases)} case(s). Loading the models...", error=True)
    with closing(ClusterRunner(cluster) if cluster else LocalRunner()) as runner:
        work = BatchRun(cases, settings, runner)
        with progress_bar() as progress:
            progress("Searching the cases", 0)
            for count, (number, outcome) in enumerate(work.run(), 1):
                progress("Searching the cases", count / len(cases))
                if outcome.result in ("detected", "failed"):
                    what = f"{outcome.result}: {outcome.folder or outcome.problem}"
                    if notes := work.summary_row(number)["notes"]:
                        what += f". {notes}"
                    say(f"[{count}/{len(cases)}] Input {number} {what}", error=True)
    show_models(label_of(*member) for member in select_models(organ, models).items())
    _show_summary(work)


def _find_cases(path: Path, out: Path) -> list[CaseInput]:
    from ..batch.inputs import find_case_inputs, read_case_list
    from ..util.tables import TABLE_SUFFIXES

    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.suffix.lower() in (*TABLE_SUFFIXES, ".xls", ".ods") and not path.is_dir():
        cases = read_case_list(path)
    else:
        with progress_bar() as progress:
            cases, left_out = find_case_inputs(path, out, progress)
        for cause, count in left_out.most_common():
            say(f"Left out {count} file(s): {cause}.", error=True)
    if not cases:
        raise InputError(f"There is no CT case in {path}.")
    return cases


def _show_summary(work: BatchRun) -> None:
    from ..batch.run import SUMMARY_COLUMNS
    from ..reporting.wording import DISCLAIMER

    rows = work.summary()
    noted = sum(bool(row["notes"]) for row in rows)
    if len(rows) > _MOST_ROWS:
        rows = sorted(rows, key=lambda row: not row["problem"])
        rows = [row for row in rows if row["problem"] or row["notes"]][:_MOST_ROWS]
    if rows:
        show_table([name.capitalize() for name in SUMMARY_COLUMNS], ([*r.values()] for r in rows))
    results = Counter(outcome.result for outcome in work.outcomes.values())
    say(", ".join(f"{count} {result}" for result, count in results.most_common()) + ".", "bold")
    if noted:
        say(f"{noted} case(s) have notes that limit their results.", "yellow")
    for path in work.held_open:
        say(open_elsewhere_notice(path))
    say(f"Ran on the {work.processor}. No findings does not mean that a scan is normal.")
    say(f"The table is {work.summary_file.name}; {work.inputs_file.name} has each input's path.")
    say(DISCLAIMER, "dim")
    if results["failed"]:
        raise Exit(BAD_INPUT if results["failed"] == len(work.cases) else SOME_FAILED)
