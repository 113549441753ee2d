"""A case's findings in a terminal, and the models that made them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from .terminal import say, show_table

if TYPE_CHECKING:
    from ..core.finding import Finding
    from ..core.labels import OrganLabels
    from ..core.lesion_types import OrganName


def show_results(labels: OrganLabels, organ: OrganName, notices: Sequence[str], out: Path) -> None:
    """Print the reported findings, their notes, and where the files were written."""
    from ..labels.wording import DISCLAIMER, NO_FINDINGS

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
    from ..labels.summary import FindingSummary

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
