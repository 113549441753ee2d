"""`export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from ..core.errors import with_option
from ..labels.export import SUFFIXES
from .options import OnlyOrgan, Orientation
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
    organ: OnlyOrgan = None,
    orientation: Orientation = None,
) -> None:
    """Write accepted and drawn findings as DICOM SR, a report, a table, a label map or boxes."""
    from ..api.saved import exporting

    seen = set()
    for outcome in exporting(results, out, formats or (), organ, ct or (), orientation):
        seen.add(outcome.result)
        if style := {"failed": "red", "left out": "yellow"}.get(outcome.result):
            message = with_option(outcome.message, outcome.option)
            say(f"{outcome.result.capitalize()}: {message}", style, error=True)
        else:
            say(outcome.message)
    if "exported" not in seen or "failed" in seen:
        raise Exit(SOME_FAILED if "exported" in seen else BAD_INPUT)
