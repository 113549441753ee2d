"""Saying which models a command ran, since the defaults can change."""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any

from typer import Exit

from ..core.errors import InputError
from ..registry.activation import select_models
from ..registry.store import label_of
from .terminal import BAD_INPUT, say


def naming_models(command: Callable[..., None]) -> Callable[..., None]:
    """For a command with the options `organ` and `model`."""

    @wraps(command)
    def named(**options: Any) -> None:
        line = ""
        with suppress(InputError):  # The command itself reports it, in its turn.
            line = _line(options)
        try:
            command(**options)
        except Exit as ending:
            if ending.exit_code != BAD_INPUT:
                say(line)
            raise
        say(line)

    return named


def _line(options: dict[str, Any]) -> str:
    model_set = select_models(options["organ"], options["model"] or ())
    if "boxes" in options:
        unused = ("detect", "classify_slices") if options["boxes"] else ("find_organ", "classify")
        model_set = {folder: card for folder, card in model_set.items() if card.task not in unused}
    return f"Models: {', '.join(label_of(*member) for member in model_set.items()) or 'none'}."
