"""The one way to give a finding its measurements."""

from collections.abc import Sequence
from dataclasses import replace

from ..core.finding import Finding
from ..core.labels import Labels
from ..core.lesion_types import OrganName
from ..core.volume import Volume
from ..imaging.measure import measure
from ..imaging.study import Scan, Study
from ..organs import organ_named


def measured(
    finding: Finding,
    organ: OrganName,
    study: Study,
    organ_mask: Volume | None = None,
    segment_map: Volume | None = None,
) -> Finding:
    """The finding, measured from its outline or, if it has none, estimated from its box.

    The study and both masks lie in the finding's frame. A finding that lies outside all its scans
    has no measurements.
    """
    phases = [(scan.phase, scan.volume) for scan in study.in_time_order]
    phases_aligned = not any(scan.record.awaits_alignment for scan in study.scans[1:])
    record = organ_named(organ)
    outline = finding.outline.unpack() if finding.outline else None
    sizes = measure(finding.cuboid, phases, organ_mask, record.tissue, outline, segment_map)
    if sizes is None:
        return replace(finding, measurements=None)
    if organ_mask is not None and record.side_of is not None:
        sizes = replace(sizes, side=record.side_of(finding.cuboid.centre, organ_mask, phases[0][1]))
    sizes = replace(sizes, phases_aligned=phases_aligned)
    look = record.reading.suggest(sizes, outline, phases)
    return replace(finding, measurements=replace(sizes, suggested_form=look))


def with_measurements(labels: Labels, scans: Sequence[Scan]) -> Labels:
    """The labels, with each finding that lacks them measured on a case's unmoved `scans`."""
    study = Study.as_labelled(labels, scans)
    for organ, old in labels.organs.items():
        findings, detection = list(old.findings), old.detection
        due = [n for n, f in enumerate(findings) if not f.measurements and f.status != "deleted"]
        packed = (detection.organ_mask, detection.segment_map) if detection and due else ()
        maps = [its.unpack() if its else None for its in packed]
        for n in due:
            findings[n] = measured(findings[n], organ, study, *maps)
        labels = labels.with_organ(organ, replace(old, findings=tuple(findings)))
    return labels
