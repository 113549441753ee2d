"""`export` and `status`, which work on saved cases."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from ..core.errors import with_option
from ..labels.export import SUFFIXES
from .options import OnlyOrgan, Orientation
from .terminal import BAD_INPUT, SOME_FAILED, say

Results = Annotated[
    Path, Argument(help="A results folder, or a workspace with a subfolder for each case.")
]
ScanPaths = Annotated[
    list[Path] | None,
    Option(help="The scan of one case, if its folder has no location.json. Repeatable."),
]


def export(
    results: Results,
    out: Annotated[Path, Option(help="The folder for the files; for one case, also a file.")],
    formats: Annotated[
        list[str] | None,
        Option("--format", help=f"{', '.join(SUFFIXES)}. Repeatable. The default is html."),
    ] = None,
    ct: ScanPaths = None,
    organ: OnlyOrgan = None,
    orientation: Orientation = None,
    unreviewed: Annotated[
        bool,
        Option(
            "--unreviewed", help="In the table, also the proposals and a batch's failed inputs."
        ),
    ] = False,
    name_patient: Annotated[
        bool, Option("--name-patient", help="Head a report with the DICOM name and ID.")
    ] = False,
) -> None:
    """Write accepted and drawn findings as a report, a table, DICOM SR or SEG, masks or boxes."""
    from ..api.saved import exporting

    seen = set()
    outcomes = exporting(
        results, out, formats or (), organ, ct or (), orientation, unreviewed, name_patient
    )
    for outcome in outcomes:
        seen.add(outcome.result)
        if style := {"failed": "red", "left out": "yellow"}.get(outcome.result):
            message = with_option(outcome.message, outcome.option)
            say(f"{outcome.result.capitalize()}: {message}", style, error=True)
        else:
            say(outcome.message)
    if "exported" not in seen or "failed" in seen:
        raise Exit(SOME_FAILED if "exported" in seen else BAD_INPUT)


def status(
    results: Results,
    status: Annotated[
        str,
        Argument(
            help="done, confirmed-normal, in-progress, second-opinion, unusable or unreviewed."
        ),
    ],
    ct: ScanPaths = None,
    organ: OnlyOrgan = None,
    reject_unreviewed: Annotated[
        bool, Option("--reject-unreviewed", help="Reject the proposals that nobody has reviewed.")
    ] = False,
    reader: Annotated[str | None, Option(help="Who vouches for it, if not you.")] = None,
) -> None:
    """Set the review status of cases. Those that are done or confirmed normal train models."""
    from ..api.saved import set_status

    for sentence in set_status(
        results,
        status,
        organ=organ,
        ct=ct or (),
        reject_unreviewed=reject_unreviewed,
        reader=reader,
    ):
        say(sentence)
