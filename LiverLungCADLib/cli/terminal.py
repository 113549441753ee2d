"""What the commands print: messages, tables, progress and findings."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import typer
from rich import box
from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bar
from rich.table import Table

from ..core.errors import InputError, explain_in_terminal
from ..util.progress import Progress

SOME_FAILED, BAD_INPUT = 1, 2


def say(text: str, style: str = "", *, error: bool = False) -> None:
    """Print a line as plain text in a Rich style, to standard error if `error`."""
    # Tags and file names can hold control codes, and bytes that no terminal can show.
    shown = "".join(c if c.isprintable() or c == "\n" else "?" for c in text)
    Console(stderr=error, markup=False, highlight=False, emoji=False).print(
        shown, style=style, soft_wrap=True
    )


def show_table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print rows of plain text under their column names."""
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for column in table.columns:
        column.overflow = "fold"
    for row in rows:
        table.add_row(*("".join(c if c.isprintable() else " " for c in cell) for cell in row))
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 160
    console.print(table)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar in a terminal; in a log, a line for each stage."""
    console = Console(stderr=True)
    columns = (TextColumn("{task.description}"), BarColumn(), TaskProgressColumn())
    with Bar(
        *columns,
        TimeElapsedColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    ) as bar:
        task = bar.add_task("Starting", total=1)

        def report(stage: str, done: float) -> None:
            if not console.is_terminal and stage != bar.tasks[0].description:
                say(f"{stage}...", error=True)
            bar.update(task, description=stage, completed=min(done, 0.999))

        yield report


@contextmanager
def plain_errors() -> Iterator[None]:
    """End with one message and status 2 for anything that the user can put right."""
    try:
        yield
    except (InputError, OSError, MemoryError, ImportError) as error:
        say(f"Error: {explain_in_terminal(error)}", "red", error=True)
        raise typer.Exit(BAD_INPUT) from error


if TYPE_CHECKING:
    from ..core.finding import Finding
    from ..core.labels import OrganLabels
    from ..core.lesion_types import OrganName


def show_results(labels: OrganLabels, organ: OrganName, notices: Sequence[str], out: Path) -> None:
    """Print the reported findings, their notes, and where the files were written."""
    from ..reporting.wording import DISCLAIMER, NO_FINDINGS

    if rows := [_cells(finding, organ) for finding in labels.reported()]:
        columns = [name for name in rows[0] if any(row[name] for row in rows)]
        show_table(columns, ([row[name] for name in columns] for row in rows))
    else:
        say(NO_FINDINGS, "bold")
    for note in labels.notes:
        say(f"Note: {note}", "yellow")
    say(DISCLAIMER, "dim")
    for notice in notices:
        say(notice, "yellow")
    say(f"Wrote labels.json, findings.csv, findings.mrk.json and overview.png to {out}")


def show_models(names: Iterable[str]) -> None:
    """Print which models made a result."""
    say(f"Models: {', '.join(names) or 'none'}.")


def _cells(finding: Finding, name: OrganName) -> dict[str, str]:
    from ..reporting.summary import FindingSummary

    words = FindingSummary.of(finding, name)
    sizes, second = finding.measurements, finding.prediction_on("lesion")
    opinion = (_share(second.probabilities.get("lesion")) or second.answer) if second else ""
    return {
        "Id": finding.id,
        "Status": finding.status,
        "Score": _share(finding.score),
        "2nd opinion": opinion,
        "Long axis": "" if words.mean_diameter else words.long_axis,
        "Mean diameter": words.mean_diameter,
        "Segment": "+".join(map(str, finding.segments)),
        "Centre (LPS mm)": millimetres(finding.cuboid.centre),
        "Type": words.type,
        "Malignancy": _share(finding.malignancy),
        "Side": f"{sizes.side} {name}" if sizes and sizes.side else "",
        "Look": words.enhancement,
        "Note": finding.note,
    }


def _share(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"


def millimetres(point: Sequence[float]) -> str:
    """A point in whole millimetres, as in "12, -40, 7"."""
    return ", ".join(str(round(value)) for value in point)
