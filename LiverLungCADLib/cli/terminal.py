"""What the commands print: messages, tables and progress."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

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


def show_models(names: Iterable[str]) -> None:
    """Print which models made a result."""
    say(f"Models: {', '.join(names) or 'none'}.")


def millimetres(point: Sequence[float]) -> str:
    """A point in whole millimetres, as in "12, -40, 7"."""
    return ", ".join(str(round(value)) for value in point)
