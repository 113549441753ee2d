"""`batch`."""

from __future__ import annotations

from collections import Counter
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from ..registry.activation import role_of, select_models
from ..registry.store import label_of
from ..util.files import open_elsewhere_notice
from .options import (
    DeviceName,
    FullPrecision,
    MadeBy,
    MaskLabels,
    MinScore,
    Models,
    Orientation,
    SearchedOrgan,
)
from .terminal import BAD_INPUT, SOME_FAILED, progress_bar, say, show_models, show_table

if TYPE_CHECKING:
    from ..batches.run import BatchRun

_MOST_ROWS = 40


def batch(
    path: Annotated[
        Path, Argument(help="A folder tree, or a table with path, case, patient and mask.")
    ],
    organ: SearchedOrgan,
    out: Annotated[Path, Option(help="Gets one folder a case. Corrections in it are kept.")],
    label: MaskLabels = None,
    made_by: MadeBy = "",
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
    from ..batches import run

    with progress_bar() as progress:
        work = run.batch(
            path,
            organ,
            out,
            labels=label or (),
            made_by=made_by,
            min_score=min_score,
            models=model or (),
            orientation=orientation,
            device=device,
            full_precision=full_precision,
            again=again,
            cluster=cluster,
            own_process=True,
            progress=progress,
            log=partial(say, error=True),
        )
    has_searched = any(given.mask is None for given in work.cases.values())
    cards = select_models(organ, model or ()).items()
    show_models(label_of(f, card) for f, card in cards if has_searched or role_of(card) != "detect")
    _show_summary(work)


def _show_summary(work: BatchRun) -> None:
    from ..batches.run import SUMMARY_COLUMNS
    from ..reporting.wording import DISCLAIMER

    rows = work.summary()
    noted = sum(bool(row["notes"]) for row in rows)
    if len(rows) > _MOST_ROWS:
        rows = sorted(rows, key=lambda row: not row["problem"])
        rows = [row for row in rows if row["problem"] or row["notes"]][:_MOST_ROWS]
    if rows:
        show_table([name.capitalize() for name in SUMMARY_COLUMNS], ([*r.values()] for r in rows))
    results = Counter(outcome.result for outcome in work.outcomes.values())
    say(f"{work.totals}.", "bold")
    if noted:
        say(f"{noted} case(s) have notes that limit their results.", "yellow")
    for path in work.held_open:
        say(open_elsewhere_notice(path))
    say(f"Ran on the {work.processor}. No findings does not mean that a scan is normal.")
    say(f"The table is {work.summary_file.name}; {work.inputs_file.name} has each input's path.")
    say(DISCLAIMER, "dim")
    if results["failed"]:
        raise Exit(BAD_INPUT if results["failed"] == len(work.cases) else SOME_FAILED)
