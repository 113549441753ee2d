"""A case's findings in a terminal."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from .terminal import say, show_table

if TYPE_CHECKING:
    from ..core.finding import Finding
    from ..core.labels import OrganLabels
    from ..core.lesion_types import Organ


def show_results(labels: OrganLabels, organ: Organ, copies: Sequence[Path], out: Path) -> None:
    from ..labels.overview import DISCLAIMER, NO_FINDINGS

    if rows := [_cells(finding, organ) for finding in labels.reported()]:
        columns = [name for name in rows[0] if any(row[name] for row in rows)]
        show_table(columns, ([row[name] for name in columns] for row in rows))
    else:
        say(NO_FINDINGS, "bold")
    for note in labels.notes:
        say(f"Note: {note}", "yellow")
    say(DISCLAIMER, "dim")
    for copy in copies:
        say(f"A results file had been edited. It is kept as {copy}.", "yellow")
    say(f"Wrote labels.json, findings.csv, findings.mrk.json and overview.png to {out}")


def _cells(finding: Finding, organ: Organ) -> dict[str, str]:
    sizes, second = finding.measurements, finding.prediction_on("lesion")
    is_lung = organ == "lung"
    return {
        "Id": finding.id,
        "Status": finding.status,
        "Score": _share(finding.score),
        "2nd opinion": _share(second.probabilities.get("lesion") if second else None),
        "Long axis": _length(None if is_lung else finding.long_axis_mm),
        "Mean diameter": _length(sizes.mean_diameter_mm if sizes and is_lung else None),
        "Centre (LPS mm)": millimetres(finding.cuboid.centre),
        "Type": finding.type_in_words,
        "Malignancy": _share(finding.malignancy),
        "Side" if is_lung else "Look": sizes.in_words(organ) if sizes else "",
    }


def _share(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"


def _length(value: float | None) -> str:
    return "" if value is None else f"{value:.0f} mm"


def millimetres(point: Sequence[float]) -> str:
    return ", ".join(str(round(value)) for value in point)
