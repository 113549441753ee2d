"""The axial slice on which a lesion was measured, with its outline and callipers."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from ..core.cuboid import Cuboid
from ..core.finding import Finding
from ..core.labels import OrganLabels
from ..core.volume import Volume
from ..followup.lesions import TrackedLesion
from ..organs.organ import Organ
from .overview import FONT, TILE, edge_picture, slice_picture
from .summary import axes_in_words, estimate_in_words

_AXIAL = (0, 1)
_SMALLEST_FIELD_MM = 110
_OUTLINE, _CALLIPER, _PROPOSED = "#4fd1ff", "#ffe14d", "#ff9d4d"


def image_now(volume: Volume, organ: Organ, lesion: TrackedLesion) -> Image.Image | None:
    """In this study. None if the volume does not reach it."""
    return _key_image(volume, organ, lesion.place, _field_mm(lesion), lesion.findings)


def image_then(
    volume: Volume, organ: Organ, lesion: TrackedLesion, prior: OrganLabels
) -> Image.Image | None:
    """In the prior, at the same scale."""
    by_id = {finding.id: finding for finding in prior.reported()}
    findings = [by_id[e.finding_id] for e in lesion.earlier if e.finding_id in by_id]
    place = lesion.prior_place
    return _key_image(volume, organ, place, _field_mm(lesion), findings) if place else None


def _field_mm(lesion: TrackedLesion) -> float:
    edges = (place.axial_edge_mm for place in (lesion.place, lesion.prior_place) if place)
    return max(_SMALLEST_FIELD_MM, 1.5 * max(edges))


def _key_image(
    volume: Volume, organ: Organ, place: Cuboid, field_mm: float, findings: Sequence[Finding]
) -> Image.Image | None:
    """Without a finding, four marks point at where the lesion would lie."""
    if findings and (line := findings[0].long_axis):
        place = Cuboid.centred((*place.centre[:2], np.mean(line, axis=0)[2]), place.size)
    # The nearest slice of a volume that does not reach the lesion would show something else.
    if not volume.bounds.contains(place.centre):
        return None
    image = slice_picture(volume, place, field_mm, _AXIAL, organ.window_hu)
    draw, scale = ImageDraw.Draw(image), TILE / field_mm

    def write(xy: tuple[float, float], text: str, colour: str, anchor: str) -> None:
        draw.text(xy, text, colour, FONT, anchor, stroke_width=1, stroke_fill="black")

    for outline in (finding.outline for finding in findings if finding.outline):
        if outline.cuboid.low[2] <= place.centre[2] <= outline.cuboid.high[2]:
            # Padded, so that its edge is interpolated where it touches its box too.
            edge = edge_picture(outline.unpack().padded(), place, field_mm, _AXIAL)
            image.paste(_OUTLINE, mask=edge)
    for finding in findings[:1]:
        for axis in filter(None, (finding.long_axis, finding.short_axis)):
            ends = (np.subtract(axis, place.centre)[:, :2] * scale + TILE / 2).ravel()
            draw.line(ends.tolist(), _CALLIPER)
        if finding.long_axis_mm:
            parts = filter(None, [axes_in_words(finding.size), estimate_in_words(finding.size)])
            write((6, TILE - 6), ", ".join(parts), _CALLIPER, "ls")
    if not findings:
        reach = place.axial_edge_mm / 2 * scale + 4
        for side in np.array([(1, 0), (-1, 0), (0, 1), (0, -1)]):
            draw.line(
                (TILE / 2 + np.outer([reach, reach + 12], side)).ravel().tolist(), _PROPOSED, 2
            )
        write((6, TILE - 6), "nothing is marked here", _PROPOSED, "ls")
    for xy, letter in (((10, TILE / 2), "R"), ((TILE - 10, TILE / 2), "L")):
        write(xy, letter, "white", "mm")
    return image
