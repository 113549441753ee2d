"""Running a 3D network: one that gives boxes on the whole crop, one that outlines in slabs."""

from dataclasses import replace

import numpy as np
import torch

from ...models.network import Detector
from .evidence import Evidence, Pass, padded

_SLAB_SLICES, _FEWEST_SLICES, _CONTEXT_SLICES = 32, 16, 4


def scan_for_boxes(blank: Evidence, run: Pass) -> Evidence:
    """Fill `blank` with the boxes that a 3D detector proposes."""
    assert isinstance(run.model.network, Detector)
    with run.device.autocast():
        (found,) = run.model.network.predict(padded(run.image)[None])
    run.report(1.0)
    boxes, scores = found.boxes.float().cpu().numpy(), found.scores.float().cpu().numpy()
    return replace(blank, boxes=boxes, scores=scores)


def scan_for_outlines(blank: Evidence, run: Pass) -> Evidence:
    (depth, rows, columns), slices = (
        run.image.shape,
        max(_FEWEST_SLICES, _SLAB_SLICES // run.divisor),
    )
    step = slices - 2 * _CONTEXT_SLICES
    # With air beyond its ends, each vessel that the scan cuts would look like a nodule.
    planes = torch.arange(-_CONTEXT_SLICES, depth + slices).clamp(0, depth - 1)
    image = padded(run.image)[planes]
    maps = np.empty((2, depth, rows, columns), np.float32)
    for start in range(0, depth, step):
        with run.device.autocast():
            logits = run.model.network(image[None, start : start + slices])[0]
        kept = logits[:, _CONTEXT_SLICES:-_CONTEXT_SLICES, :rows, :columns][:, : depth - start]
        maps[:, start : start + step] = torch.sigmoid(kept).cpu().numpy()
        run.report(min(1.0, (start + step) / depth))
    return replace(blank, search=blank.search | (run.near & (maps[0] > 0.5)), lesion_map=maps[1])
