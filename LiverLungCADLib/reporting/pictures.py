"""Pictures of lesions: boxes in three planes for a sheet, and callipers for a report."""

import io
import math
import textwrap
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from ..core.cuboid import Cuboid
from ..core.finding import Finding
from ..core.labels import OrganLabels
from ..core.lesion_types import OrganName
from ..core.volume import Volume
from ..followup.lesions import TrackedLesion
from ..organs import organ_named
from ..organs.organ import Organ
from .markups import status_rgb
from .summary import FindingSummary, axes_in_words, estimate_in_words
from .wording import DISCLAIMER, NO_FINDINGS

PLANES = {"Axial": (0, 1, "RLAP"), "Sagittal": (1, 2, "APSI"), "Coronal": (0, 2, "RLSI")}
"""Each one's axes from left to right and from top to bottom, and the letters there."""

TILE, _GAP, _LINE = 300, 6, 20
_MOST_ROWS, _MOST_PICTURED = 12, 48
FONT = ImageFont.load_default(14)
_AXIAL = (0, 1)
_SMALLEST_FIELD_MM = 110
_OUTLINE, _CALLIPER, _PROPOSED = "#4fd1ff", "#ffe14d", "#ff9d4d"


def overview_png(volume: Volume, organ: OrganName, labels: OrganLabels) -> bytes:
    """The content of overview.png. `volume` is the case's reference, along the patient's axes."""
    findings = labels.reported()
    heading = f"{len(findings)} {organ} finding(s)." if findings else NO_FINDINGS
    texts = [f"{heading} {DISCLAIMER}", *labels.notes]
    captioned = [(finding, FindingSummary.of(finding, organ).caption) for finding in findings]
    return sheet_png(volume, organ, texts, captioned)


def sheet_png(
    volume: Volume, organ: OrganName, texts: Sequence[str], captioned: Sequence[tuple[Finding, str]]
) -> bytes:
    """The texts, and then each finding under its caption. Without any, the whole volume."""
    if len(captioned) > _MOST_PICTURED:
        texts = [*texts, f"The first {_MOST_PICTURED} of {len(captioned)} are shown."]
        captioned = captioned[:_MOST_PICTURED]
    lines = [line for text in texts for line in textwrap.wrap(text, 125, max_lines=20)]
    strips = [_strip(volume, organ, *row) for row in captioned] or [_strip(volume, organ, None, "")]
    columns = math.ceil(math.sqrt(len(strips) / _MOST_ROWS))
    rows, top = math.ceil(len(strips) / columns), _LINE * len(lines) + _GAP
    width, height = strips[0].size
    page = Image.new("RGB", (columns * width, top + rows * height))
    for number, line in enumerate(lines):
        ImageDraw.Draw(page).text((_GAP, _GAP + number * _LINE), line, "white", FONT)
    for number, strip in enumerate(strips):
        page.paste(strip, (number % columns * width, top + number // columns * height))
    return png_bytes(page, compress_level=1)


def png_bytes(picture: Image.Image, compress_level: int = 6) -> bytes:
    """The content of a PNG file. A lower level is quicker to write, and larger."""
    picture.save(content := io.BytesIO(), "png", compress_level=compress_level)
    return content.getvalue()


def key_image(volume: Volume, organ: OrganName, finding: Finding | None, plane: str) -> Image.Image:
    """One of the `PLANES` through a finding's centre, or through the whole volume's."""
    across, down, letters = PLANES[plane]
    around = volume.bounds if finding is None else finding.cuboid
    field_mm = max(around.size) if finding is None else max(180, 1.5 * max(around.size))
    tile = _slice_picture(volume, around, field_mm, (across, down), organ_named(organ).window_hu)
    draw = ImageDraw.Draw(tile)
    if finding is not None:
        if finding.outline and finding.outline.cuboid.contains(around.centre):
            edge = _edge_picture(finding.outline.unpack(), around, field_mm, (across, down))
            tile.paste(status_rgb(finding.status), mask=edge)
        half = np.take(around.size, [across, down]) / field_mm * TILE / 2
        draw.rectangle(
            [*(TILE / 2 - half), *(TILE / 2 + half)], None, status_rgb(finding.status), 1
        )
    middle, far = TILE // 2, TILE - 10
    places = [(34, 12), (10, middle), (far, middle), (middle, 10), (middle, far)]
    for text, xy in zip([plane, *letters], places, strict=True):
        _write(draw, xy, text)
    return tile


def _write(
    draw: ImageDraw.ImageDraw,
    xy: tuple[float, float],
    text: str,
    colour: str = "white",
    anchor: str = "mm",
) -> None:
    draw.text(xy, text, colour, FONT, anchor, stroke_width=1, stroke_fill="black")


def _strip(volume: Volume, organ: OrganName, finding: Finding | None, caption: str) -> Image.Image:
    strip = Image.new("RGB", (3 * (TILE + _GAP) + _GAP, TILE + _LINE + 2 * _GAP))
    for place, plane in enumerate(PLANES):
        tile = key_image(volume, organ, finding, plane)
        strip.paste(tile, (_GAP + place * (TILE + _GAP), _LINE + _GAP))
    if finding is not None:
        ImageDraw.Draw(strip).text((_GAP, _GAP), caption, status_rgb(finding.status), FONT)
    return strip


def _edge_picture(
    mask: Volume, around: Cuboid, field_mm: float, axes: tuple[int, int]
) -> Image.Image:
    """As `_slice_picture`, white along the edge of a mask and black elsewhere."""
    inside = _slice_picture(mask, around, field_mm, axes, (0, 1)).convert("L")
    return inside.point(lambda grey: 255 * (grey > 127)).filter(ImageFilter.FIND_EDGES)


def _slice_picture(
    volume: Volume, around: Cuboid, field_mm: float, axes: tuple[int, int], window: tuple[int, int]
) -> Image.Image:
    """A square of `field_mm` through the centre of `around`, in the plane of two patient axes."""
    through = 3 - sum(axes)
    centre = volume.to_index(around.centre) + 0.5
    index = [slice(None)] * 3
    index[2 - through] = np.clip(int(centre[through]), 0, volume.size[through] - 1)
    grey = np.interp(volume.voxels[tuple(index)], window, (0, 255)).astype(np.uint8)
    middle, half = centre[list(axes)], field_mm / 2 / volume.spacing[list(axes)]
    extent = (*(middle - half), *(middle + half))
    tile = Image.fromarray(grey).transform(
        (TILE, TILE), Image.Transform.EXTENT, extent, Image.Resampling.BILINEAR
    )
    return (tile.transpose(Image.Transpose.FLIP_TOP_BOTTOM) if 2 in axes else tile).convert("RGB")


def image_now(volume: Volume, organ: Organ, lesion: TrackedLesion) -> Image.Image | None:
    """A lesion's axial slice in this study. None if the volume does not reach it."""
    return _measured_image(volume, organ, lesion.place, _field_mm(lesion), lesion.findings)


def image_then(
    volume: Volume, organ: Organ, lesion: TrackedLesion, prior: OrganLabels
) -> Image.Image | None:
    """As `image_now`, in the prior and at the same scale."""
    by_id = {finding.id: finding for finding in prior.reported()}
    findings = [by_id[e.finding_id] for e in lesion.earlier if e.finding_id in by_id]
    place = lesion.prior_place
    return _measured_image(volume, organ, place, _field_mm(lesion), findings) if place else None


def _field_mm(lesion: TrackedLesion) -> float:
    edges = (place.axial_edge_mm for place in (lesion.place, lesion.prior_place) if place)
    return max(_SMALLEST_FIELD_MM, 1.5 * max(edges))


def _measured_image(
    volume: Volume, organ: Organ, place: Cuboid, field_mm: float, findings: Sequence[Finding]
) -> Image.Image | None:
    """An axial slice with outlines and callipers. Without a finding, four marks show the place."""
    if findings and (line := findings[0].long_axis):
        place = Cuboid.centred((*place.centre[:2], np.mean(line, axis=0)[2]), place.size)
    # The nearest slice of a volume that does not reach the lesion would show something else.
    if not volume.bounds.contains(place.centre):
        return None
    image = _slice_picture(volume, place, field_mm, _AXIAL, organ.window_hu)
    draw, scale = ImageDraw.Draw(image), TILE / field_mm
    for outline in (finding.outline for finding in findings if finding.outline):
        if outline.cuboid.low[2] <= place.centre[2] <= outline.cuboid.high[2]:
            # Padded, so that its edge is interpolated where it touches its box too.
            edge = _edge_picture(outline.unpack().padded(), place, field_mm, _AXIAL)
            image.paste(_OUTLINE, mask=edge)
    if findings:
        finding = findings[0]
        for axis in filter(None, (finding.long_axis, finding.short_axis)):
            ends = (np.subtract(axis, place.centre)[:, :2] * scale + TILE / 2).ravel()
            draw.line(ends.tolist(), _CALLIPER)
        if finding.long_axis_mm:
            parts = filter(None, [axes_in_words(finding.size), estimate_in_words(finding.size)])
            _write(draw, (6, TILE - 6), ", ".join(parts), _CALLIPER, "ls")
    else:
        reach = place.axial_edge_mm / 2 * scale + 4
        for side in np.array([(1, 0), (-1, 0), (0, 1), (0, -1)]):
            draw.line(
                (TILE / 2 + np.outer([reach, reach + 12], side)).ravel().tolist(), _PROPOSED, 2
            )
        _write(draw, (6, TILE - 6), "nothing is marked here", _PROPOSED, "ls")
    for xy, letter in (((10, TILE / 2), "R"), ((TILE - 10, TILE / 2), "L")):
        _write(draw, xy, letter)
    return image
