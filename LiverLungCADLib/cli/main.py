"""The list of commands."""

import io
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from .. import __version__
from ..inference.startup import OWN_PROCESS
from .batch import batch
from .demo import demo
from .detect import classify, detect
from .export import export
from .learn import evaluate, train
from .models import models_app
from .models_used import naming_models
from .terminal import plain_errors
from .volumes import convert, inspect

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
_COMMANDS: list[Callable[..., None]] = [
    demo,
    naming_models(detect),
    naming_models(classify),
    naming_models(batch),
    export,
    inspect,
    convert,
    train,
    evaluate,
]
for command in _COMMANDS:
    app.command()(plain_errors()(command))
app.add_typer(models_app, name="models")


@app.callback(invoke_without_command=True)
def main(version: Annotated[bool, typer.Option("--version", help="Print it.")] = False) -> None:
    """Find lesions in CT as cuboids. For research; not a medical device."""
    OWN_PROCESS.set()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A name may not fit a pipe's code page.
    if version:
        print(f"LiverLungCAD {__version__}")
        raise typer.Exit
