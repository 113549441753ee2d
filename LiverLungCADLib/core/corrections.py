"""Taking in a table or Markups file whose rows correct findings that the labels already hold.

A reader may go on working after an export, and may import one file twice. So only what has
changed in a row counts: since the export, whose `revision` it carries, or since its last import.
"""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

from .cuboid import Cuboid
from .edits import Editor
from .finding import Finding, ImportedRow
from .labels import OrganLabels
from .lesion_types import OrganName
from .matching import BOXED_TWICE, CORRECTED

FIELDS = ("cuboid", "status", "type", "note")


def checksums(values: Mapping[str, object]) -> dict[str, str]:
    """Of the `FIELDS` that a file states, which are those that are not None."""
    return {name: _checksum(values[name]) for name in FIELDS if values[name] is not None}


def revision(finding: Finding, cuboid: Cuboid | None = None) -> str:
    """Names the finding and what an export says of it. `cuboid` is as the format rounds it."""
    values = {name: getattr(finding, name) or "" for name in FIELDS}
    stated = checksums(values | {"cuboid": cuboid or finding.cuboid})
    return "-".join([_states(finding)[-1], *stated.values()])


def corrected(
    organ: OrganName, old: OrganLabels, new: Sequence[Finding]
) -> tuple[OrganLabels, list[Finding]]:
    """`old` as the rows among `new` correct it, and the rest of `new`."""
    rows = [(row, row.imported) for row in new if row.imported and len(row.history) <= 1]
    known = [(mine, _states(mine)) for mine in old.findings] if rows else []
    pairs = [
        (rank, row, source, mine)
        for row, source in rows
        for mine, states in known
        if (rank := _rank(row, source, mine, states))
    ]
    used_rows, used_findings = set(), set()
    for _, row, source, mine in sorted(pairs, key=lambda pair: pair[0], reverse=True):
        # One to one, so a row that was copied to add a lesion does add one.
        if row.id not in used_rows and mine.id not in used_findings:
            used_rows.add(row.id)
            used_findings.add(mine.id)
            old = Editor(organ, old, source.by).correct(mine.id, row, _changes(row, source, mine))
    return old, [finding for finding in new if finding.id not in used_rows]


def _rank(
    row: Finding, source: ImportedRow, mine: Finding, states: list[str]
) -> tuple[int, bool, float] | None:
    """How surely the row means this finding. Two readers may give one id to different lesions."""
    iou, last = row.cuboid.iou(mine.cuboid), mine.imported
    is_exported = source.revision.partition("-")[0] in states
    if is_exported or (last and last.checksums.get("cuboid") == source.checksums.get("cuboid")):
        evidence = 3
    elif source.id == mine.id and (iou or (row.score is not None and row.score == mine.score)):
        evidence = 2
    else:
        # To reject a box near a lesion says nothing against the lesion.
        rule = BOXED_TWICE if row.status in ("rejected", "deleted") else CORRECTED
        if not (iou and row.has_readers_work and mine.has_readers_work):
            return None
        if not rule.matches(row.cuboid, mine.cuboid):
            return None
        evidence = 1
    return evidence, evidence == 3 or mine.status != "deleted", iou


def _changes(row: Finding, source: ImportedRow, mine: Finding) -> dict[str, Any]:
    state, *exported = source.revision.split("-")
    before = dict(zip(FIELDS, exported, strict=False)) if state in _states(mine) else None
    if mine.imported and mine.imported.revision == source.revision:
        before = mine.imported.checksums
    values = {name: getattr(row, name) for name in FIELDS if name in source.checksums}
    if before is not None:
        return {n: value for n, value in values.items() if source.checksums[n] != before.get(n)}
    # Whether the file or the labels are later is unknown, so no reader's work gives way to none.
    untouched = (None, "", "unreviewed", mine.proposal and mine.proposal.cuboid)
    changes = {name: value for name, value in values.items() if value not in untouched}
    if row.status == "unreviewed" and row.score != mine.score:  # Another run's proposal.
        changes.pop("cuboid", None)
    return changes


def _states(finding: Finding) -> list[str]:
    """A name for each state that the finding has been in, the present one last."""
    steps = finding.history
    start = finding.proposal.cuboid if finding.proposal else finding.cuboid
    origins = [start] * bool(finding.proposal or not steps)
    return ["r" + _digest(repr((finding.id, step)), 10) for step in (*origins, *steps)]


def _checksum(value: object) -> str:
    """Alike for what a spreadsheet may change: white space, and the last decimals."""
    if isinstance(value, Cuboid):
        value = [round(mm, 2) + 0.0 for mm in (*value.low, *value.high)]
    return _digest(" ".join(str(value).split()), 5)


def _digest(text: str, length: int) -> str:
    return hashlib.sha256(ascii(text).encode()).hexdigest()[:length]
