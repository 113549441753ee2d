"""The report as one HTML file, with its key images inside it."""

import base64
from pathlib import Path

import jinja2

from ... import __version__
from ...core.finding import Finding
from ...core.lesion_types import OrganName
from ...core.phase import phase_in_words
from .. import wording
from ..location import FoundVolume
from ..overview import PLANES, key_image, png_bytes
from ..wording import DISCLAIMER
from .case import SavedCase

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def report_html(case: SavedCase) -> str:
    """The whole page. The scan is read only if there is a finding to show."""
    has_findings = any(labels.confirmed() for labels in case.labels.organs.values())
    phases = case.read_phases() if has_findings else []
    return _TEMPLATES.get_template("report.html").render(
        wording=wording,
        labels=case.labels,
        subject=wording.subject(case.labels, case.location.patient),
        key_images=lambda organ, finding: _key_images(phases, organ, finding),
        disclaimer=DISCLAIMER,
        version=__version__,
    )


def _key_images(
    phases: list[FoundVolume], organ: OrganName, finding: Finding
) -> list[tuple[str, str]]:
    """Captions and base 64 PNG: the reference's three planes, then each other phase's axial."""
    reference, *others = phases
    others.sort(key=lambda found: found.record.time_order)
    images = []
    for found, plane in [*((reference, name) for name in PLANES), *((o, "Axial") for o in others)]:
        # The nearest slice of a phase that does not reach the lesion would show something else.
        if found.volume.bounds.contains(finding.cuboid.centre):
            content = png_bytes(key_image(found.volume, organ, finding, plane))
            caption = ", ".join(
                filter(None, [plane, phase_in_words(found.record.phase, found.record.turn)])
            )
            images.append((caption, base64.b64encode(content).decode()))
    return images
