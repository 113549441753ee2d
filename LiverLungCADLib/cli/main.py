"""The list of commands."""

import io
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from .. import __version__
from ..util.files import sweep_scratch_folders
from ..util.threads import tune_process
from .batch import batch
from .demo import demo
from .detect import classify, detect
from .export import export, status
from .follow_up import follow_up
from .learn import check_gpu, evaluate, train
from .models import models_app
from .terminal import plain_errors
from .volumes import convert, inspect

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
_COMMANDS: list[Callable[..., None]] = [
    demo,
    detect,
    classify,
    batch,
    follow_up,
    export,
    status,
    inspect,
    convert,
    train,
    evaluate,
    check_gpu,
]
for command in _COMMANDS:
    app.command()(command)
for registered in (*app.registered_commands, *models_app.registered_commands):
    registered.callback = registered.callback and plain_errors()(registered.callback)
app.add_typer(models_app, name="models")


@contextmanager
def _unwinding_when_stopped() -> Iterator[None]:
    """Leave through every `with` block on SIGTERM, or when the terminal closes, as on Ctrl+C."""
    names = ("SIGTERM", "SIGHUP") if threading.current_thread() is threading.main_thread() else ()
    stops = [getattr(signal, name) for name in names if hasattr(signal, name)]
    unhandled = [stop for stop in stops if signal.getsignal(stop) == signal.SIG_DFL]  # Not nohup's.
    for stop in unhandled:
        signal.signal(stop, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        for stop in unhandled:
            signal.signal(stop, signal.SIG_DFL)


@app.callback(invoke_without_command=True)
def main(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print it.")] = False,
) -> None:
    """Find lesions in CT as cuboids. For research; not a medical device."""
    tune_process()
    context.call_on_close(sweep_scratch_folders)  # Such as those of a batch's own process.
    # Lightning handles the signal itself while it trains.
    if context.invoked_subcommand != "train":
        context.with_resource(_unwinding_when_stopped())
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A name may not fit a pipe's code page.
    if version:
        print(f"LiverLungCAD {__version__}")
        raise typer.Exit
