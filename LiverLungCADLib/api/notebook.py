"""How a result shows in a notebook, and its findings as a DataFrame."""

import base64
import html

import pandas as pd

from ..core.labels import Labels
from ..core.lesion_types import OrganName
from ..core.volume import Volume
from ..reporting.pictures import overview_png
from ..reporting.table import COLUMNS, finding_cells
from ..reporting.wording import NO_FINDINGS

_SHOWN = ("id", "status", "score", "type", "long_axis_mm", "short_axis_mm", "volume_ml")


def findings_frame(labels: Labels, organ: OrganName) -> pd.DataFrame:
    """A row for each reported finding, with the columns of findings.csv."""
    rows = [finding_cells(finding, organ, labels) for finding in labels.of(organ).reported()]
    return pd.DataFrame(rows, columns=list(COLUMNS))


def findings_html(labels: Labels, organ: OrganName, reference: Volume) -> str:
    """The main columns, the notes, and the picture of overview.png."""
    frame, own = findings_frame(labels, organ), labels.of(organ)
    table = frame[list(_SHOWN)].to_html(index=False, na_rep="") if len(frame) else ""
    notes = own.notes if len(frame) else [NO_FINDINGS, *own.notes]
    picture = base64.b64encode(overview_png(reference, organ, own)).decode()
    return (
        table
        + "".join(f"<p>{html.escape(note)}</p>" for note in notes)
        + f'<img alt="Each finding in three planes" src="data:image/png;base64,{picture}">'
    )
