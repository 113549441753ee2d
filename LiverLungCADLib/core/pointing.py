"""Which of the findings that the labels already hold a reader's click means."""

from collections.abc import Iterable

from .cuboid import Point
from .finding import Finding
from .labels import OrganLabels
from .matching import IN_LABELS
from .outline import Outline


def finding_at(labels: OrganLabels, point: Point) -> Finding | None:
    """The finding whose lesion holds a point in LPS millimetres, whatever its score.

    A rejected one is passed over, since a true lesion may lie within a wrong proposal.
    """
    candidates = (f for f in labels.findings if f.status not in ("rejected", "deleted"))
    return _likeliest(labels, (finding for finding in candidates if _holds(finding, point)))


def finding_repeated_by(labels: OrganLabels, point: Point, found: Outline | None) -> Finding | None:
    """The finding that a click would only repeat, given the outline that a model `found` there.

    Where the model found none, it is the finding in whose box the click lies.
    """

    def is_meant(finding: Finding) -> bool:
        if found is None:
            return finding.cuboid.contains(point)
        return IN_LABELS.matches(finding.cuboid, found.cuboid) and not (
            finding.outline and finding.outline.is_apart_from(found)
        )

    return _likeliest(labels, (f for f in labels.findings if f.status != "deleted" and is_meant(f)))


def _holds(finding: Finding, point: Point) -> bool:
    """Without an outline, the lesion is taken to be the ellipsoid in its box."""
    if finding.outline:
        return finding.outline.contains(point)
    return finding.cuboid.radius_of(point) <= 1


def _likeliest(labels: OrganLabels, findings: Iterable[Finding]) -> Finding | None:
    """A reported one before any other, and then the smallest."""

    def rank(finding: Finding) -> tuple[bool, float]:
        return not finding.is_reported(labels.threshold), finding.cuboid.volume_mm3

    return min(findings, key=rank, default=None)
