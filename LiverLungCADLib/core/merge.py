"""Joining new results and corrected files to labels, without losing what a reader did."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from .cuboid import Cuboid, Point, as_point
from .edits import Editor
from .errors import InputError
from .finding import READERS_FIELDS, Finding, ImportedRow
from .labels import CaseVolume, Labels, OrganLabels, new_ids
from .lesion_types import OrganName
from .matching import BOXED_TWICE, CORRECTED, IN_LABELS, overlapping
from .outline import Outline

FIELDS = ("cuboid", "status", "type", "note")
_CHECKED = (*FIELDS, "outline")
_BY_OVERLAP, _BY_ID, _BY_REVISION = 1, 2, 3
"""What ties an imported row to a finding, the weakest first."""
EARLY_EXPORT = "early"
"""The revision of a mask that we exported and that states none, as before version 0.5."""


def with_volumes_of(labels: Labels, other: Labels) -> tuple[Labels, Point]:
    """Take over the phases of `other`. Also returns the shift from its frame to ours."""
    pairs = [(labels.volume_matching(volume.identity), volume) for volume in other.volumes]
    shared = [(known, pair) for known, pair in pairs if known is not None]
    if not shared:
        raise InputError("These labels belong to another scan.")
    anchor, twin = min(shared, key=lambda pair: labels.volumes.index(pair[0]))
    shift = as_point(np.subtract(anchor.shift_mm, twin.shift_mm))
    volumes = list(labels.volumes)
    for known, theirs in pairs:
        theirs = replace(theirs, shift_mm=as_point(np.add(theirs.shift_mm, shift)))
        if known is None:
            volumes.append(theirs)
            continue
        if not theirs.phase_from_user and (known.phase_from_user or theirs.phase is None):
            theirs = replace(theirs, phase=known.phase, phase_from_user=known.phase_from_user)
        if theirs.phase == known.phase and not theirs.turn:  # The others of its phase are absent.
            theirs = replace(theirs, turn=known.turn)
        if theirs.awaits_alignment:
            theirs = replace(known, phase=theirs.phase, phase_from_user=theirs.phase_from_user)
        numbers = known.image_numbers or theirs.image_numbers
        volumes[labels.volumes.index(known)] = replace(
            theirs, identity=known.identity, image_numbers=numbers
        )
    return _realigned(labels, tuple(volumes)), shift


def _realigned(labels: Labels, volumes: tuple[CaseVolume, ...]) -> Labels:
    """A box that was drawn on a phase goes along when that is first aligned."""
    shifts = {
        new.identity.short: as_point(np.subtract(new.shift_mm, old.shift_mm))
        for old, new in zip(labels.volumes, volumes, strict=False)
        if not new.awaits_alignment
    }

    def follow(finding: Finding) -> Finding:
        if finding.drawn_on not in shifts:
            return finding
        return replace(
            finding.moved(shifts[finding.drawn_on]), drawn_on="", proposal=finding.proposal
        )

    return replace(labels.map_findings(follow), volumes=volumes)


def merge_results(labels: Labels, results: Labels) -> Labels:
    """Unreviewed proposals give way to the new ones; everything that a reader touched stays."""
    labels, shift = with_volumes_of(labels, results)
    for organ, new in results.organs.items():
        merged = _merged(organ, labels.of(organ), moved_labels(new, shift))
        labels = labels.with_organ(organ, merged)
    return labels


def replaces_readers_outline(before: Labels, after: Labels) -> bool:
    """Whether a merge has changed an outline that nothing could make again."""
    return any(
        finding.outline != after.of(organ).finding(finding.id).outline
        for organ, its in before.organs.items()
        for finding in its.findings
        if finding.readers_outline
    )


def counterparts(marked: Sequence[Finding], merged: OrganLabels) -> list[Finding]:
    """The findings that stand for the `marked` ones, once these have been merged."""

    def likeness(mark: Finding, mine: Finding) -> tuple[object, ...]:
        rank = mark.imported and _rank(mark, mark.imported, mine, _states(mine))
        return rank or (0, False, 0.0), max(map(mark.cuboid.iou, _cuboids_of(mine)))

    found = (max(merged.findings, key=partial(likeness, mark)) for mark in marked)
    return list({finding.id: finding for finding in found}.values())


def _merged(organ: OrganName, old: OrganLabels, new: OrganLabels) -> OrganLabels:
    old, further = corrected(organ, *_caught_up(old, new.findings))
    kept = [finding for finding in old.findings if finding.has_readers_work]
    untouched = {finding.id: finding for finding in old.findings if not finding.has_readers_work}
    # Only a detection replaces the last one's proposals; imported boxes join them.
    keeps_proposals = new.detection is None
    findings, last_number, ids = list(kept), old.last_number, new_ids(organ, old)
    for finding, near in zip(further, _near(further, old.findings), strict=True):
        if finding.has_readers_work:
            # Another reader's verdict is never dropped for merely overlapping this one's.
            if any(_same_work(finding, other) for other in near if other.has_readers_work):
                continue
        elif any(
            _same_lesion(finding.cuboid, other)
            for other in near
            if keeps_proposals or other.has_readers_work
        ):
            continue
        free = (other for other in near if other.id in untouched)
        before = max(free, key=lambda other: finding.cuboid.iou(other.cuboid), default=None)
        if before is not None and _same_lesion(finding.cuboid, before):
            finding_id = untouched.pop(before.id).id
        else:
            finding_id, last_number = next(ids)
        findings.append(replace(finding, id=finding_id))
    if keeps_proposals:
        findings += untouched.values()
    # Fresh predictions of a cuboid replace the old, whoever drew it.
    predictions = {
        finding.cuboid: finding.predictions for finding in new.findings if finding.predictions
    }
    outlined = {f.cuboid: f for f in new.findings if _is_newly_outlined(f, old.findings)}
    for place, finding in enumerate(findings):
        twin = outlined.get(finding.cuboid)
        if twin and not (finding.outline or finding.lacks_outline_file):
            finding = replace(finding, outline=twin.outline, measurements=twin.measurements)
        fresh = predictions.get(finding.cuboid, finding.predictions)
        findings[place] = replace(finding, predictions=fresh)
    return replace(
        old,
        findings=tuple(findings),
        last_number=last_number,
        dictation=old.dictation or new.dictation,
        detection=new.detection or old.detection,
    ).reopened_if_due()


def _is_newly_outlined(finding: Finding, known: Sequence[Finding]) -> bool:
    """By a model in this run. An outline from a file may be one that a reader has since removed."""
    is_imported = finding.imported is not None and "outline" in finding.imported.checksums
    is_outdated = bool(finding.history) and any(_goes_on_from(mine, finding) for mine in known)
    return not (finding.outline is None or finding.readers_outline or is_imported or is_outdated)


def _near(findings: Sequence[Finding], others: Sequence[Finding]) -> list[list[Finding]]:
    """For each finding, the `others` that it overlaps as they are now or as they were proposed."""
    shown = [(cuboid, other) for other in others for cuboid in _cuboids_of(other)]
    places = overlapping([f.cuboid for f in findings], [cuboid for cuboid, _ in shown])
    return [[shown[place][1] for place in near] for near in places]


def _cuboids_of(finding: Finding) -> list[Cuboid]:
    """The reader's and the model's, as far as it has them."""
    proposed = finding.proposal.cuboid if finding.proposal else None
    return list(filter(None, [finding.correction, proposed]))


def _caught_up(old: OrganLabels, new: Sequence[Finding]) -> tuple[OrganLabels, list[Finding]]:
    """`old` with the later state of each finding that both hold, and the rest of `new`."""
    findings, further = list(old.findings), []
    for finding in new:
        known = findings if finding.history else ()
        if any(_goes_on_from(mine, finding) for mine in known):
            continue
        if earlier := next((mine for mine in known if _goes_on_from(finding, mine)), None):
            findings[findings.index(earlier)] = replace(finding, id=earlier.id)
        else:
            further.append(finding)
    return replace(old, findings=tuple(findings)), further


def _goes_on_from(later: Finding, earlier: Finding) -> bool:
    """Whether it is the same finding, after further changes."""
    steps = len(earlier.history)
    if len(later.history) <= steps or later.history[:steps] != earlier.history:
        return False
    return later.proposal == earlier.proposal and bool(steps or earlier.proposal)


def _same_work(finding: Finding, other: Finding) -> bool:
    words = attrgetter("status", "note", "readers_outline", *READERS_FIELDS)
    return words(finding) == words(other) and finding.cuboid.iou(other.cuboid) > 0.99


def _same_lesion(cuboid: Cuboid, finding: Finding) -> bool:
    """Whether a new proposal shows what the finding shows now, or showed when it was proposed."""
    return any(IN_LABELS.matches(cuboid, known) for known in _cuboids_of(finding))


def moved_labels(labels: OrganLabels, shift: Point) -> OrganLabels:
    """The same labels in another frame."""
    if not any(shift):
        return labels
    detection = labels.detection
    if detection and (mask := detection.organ_mask):
        detection = replace(detection, organ_mask=mask.moved(shift))
    if detection and (segments := detection.segment_map):
        detection = replace(detection, segment_map=segments.moved(shift))
    if detection and (reading := detection.slice_reading):
        heat = reading.heat_map.moved(shift)
        detection = replace(detection, slice_reading=replace(reading, heat_map=heat))
    findings = tuple(finding.moved(shift) for finding in labels.findings)
    return replace(labels, findings=findings, detection=detection)


def checksums(values: Mapping[str, object]) -> dict[str, str]:
    """A checksum for each field that a file states, which are those that are not None."""
    return {name: _checksum(values[name]) for name in _CHECKED if values.get(name) is not None}


def revision(finding: Finding, cuboid: Cuboid | None = None) -> str:
    """Names the finding and what an export says of it. `cuboid` is as the format rounds it."""
    values = {name: getattr(finding, name) or "" for name in FIELDS}
    stated = checksums(values | {"cuboid": cuboid or finding.cuboid})
    return "-".join([_states(finding)[-1], *stated.values()])


def mask_revision(finding: Finding, outline: Outline | None) -> str:
    """As `revision`, for an export that shows it by this outline, or by its box."""
    return f"{revision(finding)}-{_checksum(outline)}"


def corrected(
    organ: OrganName, old: OrganLabels, new: Sequence[Finding]
) -> tuple[OrganLabels, list[Finding]]:
    """`old` as the imported rows among `new` correct it, and the rest of `new`.

    A reader may go on working after an export, and may import one file twice. So only what has
    changed in a row counts: since the export, whose `revision` it carries, or its last import.
    """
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
    was_imported = last is not None and any(
        last.checksums.get(shape, "") == source.checksums.get(shape)
        for shape in ("cuboid", "outline")
    )
    if is_exported or was_imported:
        evidence = _BY_REVISION
    elif source.id == mine.id and (iou or (row.score is not None and row.score == mine.score)):
        evidence = _BY_ID
    else:
        # To reject a box near a lesion says nothing against the lesion.
        rule = BOXED_TWICE if row.status in ("rejected", "deleted") else CORRECTED
        if not (iou and row.has_readers_work and mine.has_readers_work):
            return None
        if not rule.matches(row.cuboid, mine.cuboid):
            return None
        evidence = _BY_OVERLAP
    return evidence, evidence == _BY_REVISION or mine.status != "deleted", iou


def _changes(row: Finding, source: ImportedRow, mine: Finding) -> dict[str, Any]:
    """The values of an imported row that should replace those of the finding `mine`."""
    if source.revision == EARLY_EXPORT:
        return {}
    state, *exported = source.revision.split("-")
    before = dict(zip(_CHECKED, exported, strict=False)) if state in _states(mine) else None
    values = {name: getattr(row, name) for name in _CHECKED if name in source.checksums}
    if before and "outline" in before:  # A cell may be typed back, but no mask is painted back.
        values = {n: value for n, value in values.items() if source.checksums[n] != before[n]}
    if mine.imported and mine.imported.revision == source.revision:
        before = mine.imported.checksums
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
    origins = [start] if finding.proposal or not steps else []
    return ["r" + _digest(repr((finding.id, step)), 10) for step in (*origins, *steps)]


def _checksum(value: object) -> str:
    """Alike for what a spreadsheet may change: white space, and the last decimals."""
    if isinstance(value, Outline):
        value = value.mask
    if isinstance(value, Cuboid):
        value = [round(mm, 2) + 0.0 for mm in (*value.low, *value.high)]
    return _digest(" ".join(str(value).split()), 5)


def _digest(text: str, length: int) -> str:
    return hashlib.sha256(ascii(text).encode()).hexdigest()[:length]
