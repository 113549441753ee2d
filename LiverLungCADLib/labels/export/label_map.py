"""Findings on the scan's grid, each with a value of its own: their outlines or filled cuboids."""

import json

import numpy as np

from ...core.cuboid import Cuboid
from ...core.finding import Finding
from ...core.lesion_types import OrganName
from ...core.merge import mask_revision
from ...core.outline import Outline
from ...core.volume import Volume, empty_grid
from ...imaging.masks import parts_by_value
from ...imaging.measure import ellipsoid_in
from ...imaging.readers.volume_files import as_written
from ...imaging.resample import mask_on_grid
from ...importers.box import Box
from ...importers.label_maps import voxel_checksum
from ...importers.segment_names import BY_BOX, BY_READER
from ...importers.segments import ESTIMATED, ExportRecord
from ...reporting.wording import remarks, review_in_words
from ...util.records import stored_values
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


def label_map(case: SavedCase, name: str, *, outlines: bool) -> tuple[Volume, bytes]:
    """The map for a file of this name, and the JSON legend of its values."""
    values = numbered_findings(case)
    grid = case.read_reference()
    mask = painted(as_written(empty_grid(grid.size, grid.affine), name), values, outlines=outlines)
    checksums = {value: voxel_checksum(part, mask) for value, part in parts_by_value(mask)}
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
            value: _entry(case, organ, finding, checksums.get(value, 0), outlines)
            for value, (organ, finding) in values.items()
        },
    }
    return mask, json.dumps(legend, indent=1, default=stored_values).encode()


def _entry(
    case: SavedCase, organ: OrganName, finding: Finding, checksum: int, outlines: bool
) -> dict[str, object]:
    outline = finding.outline if outlines else None
    name = segment_name(finding, is_outline=outline is not None)
    return {
        "id": finding.id,
        "organ": organ,
        "readers_type": finding.type,
        "name": name,
        **({"outlined_by": outlined_by(finding)} if outlines else {}),
        "record": ExportRecord(name, checksum, exported_box(case, organ, finding, outline)),
    }


def exported_box(
    case: SavedCase, organ: OrganName, finding: Finding, outline: Outline | None
) -> Box:
    """The finding as a segment that nobody edits will come back."""
    return Box(
        finding.cuboid,
        organ,
        type=finding.type or "",
        scan=case.scan.short,
        id=finding.id,
        revision=mask_revision(finding, outline),
        outline=outline,
    )


def segment_name(finding: Finding, *, is_outline: bool) -> str:
    """Such as "liver-3 HCC". A shape that is no outline says so."""
    kind = " ".join((finding.type or "").split())
    return f"{finding.id} {kind}".strip() + ("" if is_outline else ESTIMATED)


def outlined_by(finding: Finding) -> str:
    """The model's name, "reader", or that it is only estimated."""
    if finding.outline is None:
        return BY_BOX
    return finding.outline.model or BY_READER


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
