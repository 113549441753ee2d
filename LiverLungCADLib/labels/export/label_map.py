"""Findings on the scan's grid, each with a value of its own: their outlines or filled cuboids."""

import json

import numpy as np

from ...core.cuboid import Cuboid
from ...core.finding import Finding
from ...core.lesion_types import OrganName
from ...core.volume import Volume
from ...imaging.measure import ellipsoid_in
from ...imaging.resample import mask_on_grid
from ...importers.segments import ESTIMATED
from ...reporting.wording import remarks, review_in_words
from ...workspace.saved_case import SavedCase, Unfinished

Numbered = dict[int, tuple[OrganName, Finding]]


def numbered_findings(case: SavedCase) -> Numbered:
    """The confirmed findings by their values, from 1."""
    organs = case.labels.organs.items()
    findings = [(organ, finding) for organ, labels in organs for finding in labels.confirmed()]
    if not findings and not all(labels.is_finished for _, labels in organs):
        raise Unfinished(
            f"The review in {case.folder} is not finished and has no accepted finding. "
            "An empty label map would read as normal."
        )
    return dict(enumerate(findings, 1))


def label_map(case: SavedCase, *, outlines: bool) -> tuple[Volume, bytes]:
    """The map, and the JSON legend of its values."""
    values = numbered_findings(case)
    legend = {
        "scan": case.scan.short,
        "shapes": "Outlines." if outlines else "Cuboids around the lesions, not their outlines.",
        "organs": {
            organ: {
                "finished": labels.is_finished,
                "summary": review_in_words(organ, labels),
                "remarks": remarks(labels),
            }
            for organ, labels in case.labels.organs.items()
        },
        "values": {
            value: {
                "id": finding.id,
                "organ": organ,
                "readers_type": finding.type,
                "name": segment_name(finding, is_outline=outlines and finding.outline is not None),
            }
            | ({"outlined_by": outlined_by(finding)} if outlines else {})
            for value, (organ, finding) in values.items()
        },
    }
    mask = painted(case.read_reference(), values, outlines=outlines)
    return mask, json.dumps(legend, indent=1).encode()


def segment_name(finding: Finding, *, is_outline: bool) -> str:
    """Such as "liver-3 HCC". A shape that is no outline says so."""
    kind = " ".join((finding.type or "").split())
    return f"{finding.id} {kind}".strip() + ("" if is_outline else ESTIMATED)


def outlined_by(finding: Finding) -> str:
    """The model's name, "reader", or that it is only estimated."""
    if finding.outline is None:
        return "estimated from the box"
    return finding.outline.model or "reader"


def painted(grid: Volume, values: Numbered, *, outlines: bool = True) -> Volume:
    """A label map on that grid. A finding without an outline is the ellipsoid in its box."""
    mask = Volume(np.zeros(grid.voxels.shape, np.min_scalar_type(len(values))), grid.affine)
    shapes = {
        value: (finding.outline.unpack() if finding.outline else ellipsoid_in(finding.cuboid, 64))
        if outlines
        else _filled(finding.cuboid)
        for value, (_, finding) in values.items()
    }
    # The largest first, so that a small lesion within a mass stays visible.
    for value, shape in sorted(shapes.items(), key=lambda item: -item[1].bounds.volume_mm3):
        part = mask.cropped(shape.bounds.grown(mask.spacing.max()))
        inside = mask_on_grid(shape, part) > 0
        if not inside.any():  # Thinner than a voxel, so it takes the nearest ones.
            nearest = np.rint(part.to_index(shape.to_patient(np.argwhere(shape.voxels)[:, ::-1])))
            within = ((nearest >= 0) & (nearest < part.size)).all(axis=1)
            inside[tuple(nearest[within].astype(int).T[::-1])] = True
        part.voxels[inside] = value
    return mask


def _filled(cuboid: Cuboid) -> Volume:
    block = ellipsoid_in(cuboid.grown(0.001), 64)
    return Volume(np.ones_like(block.voxels), block.affine)
