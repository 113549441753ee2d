"""Joining new results to a case's labels without losing what a reader did."""

from dataclasses import replace
from itertools import count

import numpy as np

from .cuboid import Cuboid, Point, as_point
from .errors import InputError
from .finding import Finding
from .labels import Labels, OrganLabels
from .lesion_types import OrganName
from .matching import IN_LABELS
from .measurements import moved_line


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
        volumes[labels.volumes.index(known)] = replace(theirs, identity=known.identity)
    return replace(labels, volumes=tuple(volumes)), shift


def merge_results(labels: Labels, results: Labels) -> Labels:
    """Unreviewed proposals give way to the new ones; everything that a reader touched stays."""
    labels, shift = with_volumes_of(labels, results)
    for organ, new in results.organs.items():
        labels = labels.with_organ(organ, _merged(organ, labels.of(organ), _moved(new, shift)))
    return labels


def new_id(organ: OrganName, labels: OrganLabels) -> tuple[str, int]:
    """An id that this case has never used, and its number."""
    taken = {finding.id for finding in labels.findings}
    number = next(n for n in count(labels.last_number + 1) if f"{organ}-{n}" not in taken)
    return f"{organ}-{number}", number


def _merged(organ: OrganName, old: OrganLabels, new: OrganLabels) -> OrganLabels:
    kept = [finding for finding in old.findings if finding.has_readers_work]
    untouched = [finding for finding in old.findings if not finding.has_readers_work]
    # Only a detection replaces the last one's proposals; imported boxes join them.
    unreplaced = list(untouched) if new.detection is None else []
    findings, last_number = list(kept), old.last_number
    for finding in new.findings:
        if finding.has_readers_work:
            # Another reader's verdict is never dropped for merely overlapping this one's.
            if any(_same_work(finding, other) for other in kept):
                continue
        elif any(_same_lesion(finding.cuboid, other) for other in kept + unreplaced):
            continue
        before = max(untouched, key=lambda other: finding.cuboid.iou(other.cuboid), default=None)
        if before is not None and _same_lesion(finding.cuboid, before):
            untouched.remove(before)
            finding_id = before.id
        else:
            finding_id, last_number = new_id(organ, replace(old, last_number=last_number))
        findings.append(replace(finding, id=finding_id))
    findings += [finding for finding in unreplaced if finding in untouched]
    # Fresh opinions of a cuboid replace the old, whoever drew it.
    predictions = {
        finding.cuboid: finding.predictions for finding in new.findings if finding.predictions
    }
    findings = [
        replace(finding, predictions=predictions.get(finding.cuboid, finding.predictions))
        for finding in findings
    ]
    merged = OrganLabels(tuple(findings), new.detection or old.detection, last_number, old.review)
    return merged.reopened_if_due()


def _same_work(finding: Finding, other: Finding) -> bool:
    same_words = (finding.status, finding.type, finding.note) == (
        other.status,
        other.type,
        other.note,
    )
    return (
        same_words
        and finding.calliper == other.calliper
        and finding.cuboid.iou(other.cuboid) > 0.99
    )


def _same_lesion(cuboid: Cuboid, finding: Finding) -> bool:
    """Whether a new proposal shows what the finding shows now, or showed when it was proposed."""
    shown = (finding.cuboid, *([finding.proposal.cuboid] if finding.proposal else []))
    return any(IN_LABELS.matches(cuboid, known) for known in shown)


def _moved(labels: OrganLabels, shift: Point) -> OrganLabels:
    if not any(shift):
        return labels

    def finding(old: Finding) -> Finding:
        proposal, sizes = old.proposal, old.measurements
        return replace(
            old,
            proposal=proposal and replace(proposal, cuboid=proposal.cuboid.moved(shift)),
            correction=old.correction and old.correction.moved(shift),
            calliper=old.calliper and moved_line(old.calliper, shift),
            measurements=sizes and replace(sizes, long_axis=moved_line(sizes.long_axis, shift)),
        )

    detection = labels.detection
    if detection and (mask := detection.organ_mask):
        detection = replace(detection, organ_mask=mask.moved(shift))
    if detection and (reading := detection.slice_reading):
        heat = reading.heat_map.moved(shift)
        detection = replace(detection, slice_reading=replace(reading, heat_map=heat))
    return replace(labels, findings=tuple(map(finding, labels.findings)), detection=detection)
