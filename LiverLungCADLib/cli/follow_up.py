"""`follow-up`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from ..core.errors import InputError
from .options import OnlyOrgan
from .terminal import SOME_FAILED, progress_bar, say, show_table

if TYPE_CHECKING:
    from ..api.follow_up import FollowUp

_COLUMNS = ("Lesion", "Change", "Prior", "Now", "Long axis (mm)", "Volume", "Doubling (days)")


def follow_up(
    prior: Annotated[
        Path, Argument(help="The results folder of the earlier study, or a whole workspace.")
    ],
    out: Annotated[Path, Option(help="The folder for changes.csv, and its picture or table.")],
    results: Annotated[
        Path | None, Argument(help="The results folder of this study. None for a workspace.")
    ] = None,
    prior_ct: Annotated[
        list[Path] | None,
        Option(help="The prior's scan, if its folder has no location.json. Repeatable."),
    ] = None,
    ct: Annotated[list[Path] | None, Option(help="This study's scan, likewise.")] = None,
    days: Annotated[
        int | None, Option(help="Between the studies, if DICOM dates do not say.")
    ] = None,
    organ: OnlyOrgan = None,
    target: Annotated[
        list[int] | None, Option(help="The number of a RECIST target lesion. Repeatable.")
    ] = None,
    gone: Annotated[
        list[int] | None, Option(help="The number of a prior lesion that has gone. Repeatable.")
    ] = None,
    same_patient: Annotated[
        bool, Option("--same-patient", help="Go on although the studies seem of two patients.")
    ] = False,
) -> None:
    """Link a case's lesions to those of the patient's prior study, and give their change."""
    from ..api.follow_up import follow_up
    from ..reporting.changes import CHANGES_FILE, CHANGES_PICTURE

    if results is None:
        if prior_ct or ct or days is not None or target or gone or same_patient:
            raise InputError("A whole workspace takes only --organ and --out. Or name two cases.")
        _follow_up_cohort(prior, out, organ)
        return
    with progress_bar() as progress:
        result = follow_up(
            prior,
            results,
            out,
            prior_ct=prior_ct or (),
            ct=ct or (),
            days=days,
            organ=organ,
            targets=target or (),
            gone=gone or (),
            same_patient=same_patient,
            progress=progress,
        )
    show_changes(result)
    say(f"Wrote {CHANGES_FILE} and {CHANGES_PICTURE} to {out}, and the links to {results}.")


def _follow_up_cohort(workspace: Path, out: Path, organ: str | None) -> None:
    from ..api.cohort_follow_up import follow_up_cohort

    with progress_bar() as progress:
        result = follow_up_cohort(workspace, out, organ=organ, progress=progress)
    for note in result.notes:
        say(note, "yellow")
    for problem in result.problems:
        say(problem, "red", error=True)
    say(f"Made {result.compared} comparison(s) and kept {result.kept}. The tables are in {out}.")
    if result.problems:
        raise Exit(SOME_FAILED)


def show_changes(result: "FollowUp") -> None:
    """A table of the lesions, and what a reader must know of it."""
    from ..organs import organ_named
    from ..reporting.report import responses_in_words

    rows, is_reviewed = [], True
    for organ, lesions in result.lesions.items():
        labels = result.labels.of(organ)
        prior = labels.comparison.prior if labels.comparison else None
        is_reviewed &= labels.is_finished and bool(prior and prior.finished)
        for lesion in lesions:
            trend = lesion.trend(organ_named(organ))
            sizes = filter(None, (lesion.prior_size, lesion.size))
            lengths = " to ".join(
                ("~" if s.estimated else "") + f"{s.long_axis_mm:g}" for s in sizes
            )
            rows.append(
                [
                    f"{organ} {lesion.name}",
                    ", ".join(filter(None, [lesion.change, trend])),
                    " + ".join(earlier.finding_id for earlier in lesion.prior_findings),
                    " + ".join(finding.id for finding in lesion.findings),
                    lengths + ("" if lesion.percent is None else f" ({lesion.percent:+z.0f}%)"),
                    "" if lesion.volume_percent is None else f"{lesion.volume_percent:+z.0f}%",
                    str(lesion.doubling_days) if trend == "larger" and lesion.doubling_days else "",
                ]
            )
    if rows:
        show_table(_COLUMNS, rows)
    else:
        say("Neither study has a finding. That does not mean that the scans are normal.")
    if any("~" in row[4] for row in rows):
        say("A size with ~ is estimated from its box.")
    for response in responses_in_words(result.labels):
        say(response)
    if not is_reviewed:
        say(
            "A review is not finished, so a new or gone lesion may have been missed.",
            "yellow",
        )
    for note in result.notes:
        say(note, "yellow")
