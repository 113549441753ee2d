"""Findings as filled cuboids on the scan's grid."""

import json
from pathlib import Path

import numpy as np

from ...core.cuboid import Cuboid
from ...core.volume import Volume
from ..wording import remarks, summary
from .case import SavedCase, Unfinished


def label_map(case: SavedCase) -> tuple[Volume, bytes]:
    """The map, and the JSON legend of its values."""
    organs = case.labels.organs.items()
    findings = [(organ, finding) for organ, labels in organs for finding in labels.confirmed()]
    if not findings and not all(labels.is_finished for _, labels in organs):
        raise Unfinished(
            f"The review in {case.folder} is not finished and has no accepted finding. "
            "An empty label map would read as normal."
        )
    grid = case.read_reference()
    mask = Volume(np.zeros(grid.voxels.shape, np.min_scalar_type(len(findings))), grid.affine)
    values = dict(enumerate(findings, 1))
    # The largest first, so that a small lesion in the corner of a mass's cuboid stays visible.
    for value in sorted(values, key=lambda value: -values[value][1].cuboid.volume_mm3):
        _fill(mask, values[value][1].cuboid, value)
    legend = {
        "scan": case.scan.short,
        "shapes": "Cuboids around the lesions, not their outlines.",
        "organs": {
            organ: {
                "finished": labels.is_finished,
                "summary": summary(organ, labels),
                "remarks": remarks(labels),
            }
            for organ, labels in organs
        },
        "values": {
            value: {"id": finding.id, "organ": organ, "readers_type": finding.type}
            for value, (organ, finding) in values.items()
        },
    }
    return mask, json.dumps(legend, indent=1).encode()


def legend_of(path: Path) -> Path:
    """Where the JSON legend of the label map at `path` lies."""
    return path.with_name(f"{path.name}.json")


def _fill(mask: Volume, cuboid: Cuboid, value: int) -> None:
    """The voxels whose centres it holds. A thin cuboid is widened to the nearest centre."""
    nearest = mask.to_patient(np.rint(mask.to_index(cuboid.centre)))
    cuboid = Cuboid.around(np.vstack([cuboid.corners, nearest])).grown(0.001)
    region = mask.region_of(cuboid.grown(mask.spacing.max()))
    centres = mask.to_patient(np.moveaxis(np.mgrid[region][::-1], 0, -1))
    inside = (centres >= np.array(cuboid.low)) & (centres <= np.array(cuboid.high))
    mask.voxels[region][inside.all(axis=-1)] = value
