"""Running a 2D or 2.5D detector in batches of slices, each cut to the organ."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from scipy import ndimage

from ...core.volume import Array
from ...models.network import Detector
from .evidence import Evidence, Pass, padded

_BATCH_PIXELS = {"cpu": 200_000, "cuda": 2_000_000}


def scan_by_slice(blank: Evidence, run: Pass) -> Evidence:
    """Fill `blank` with each slice's boxes, and with the mask head's map if there is one."""
    architecture, network = run.model.card.architecture, run.model.network
    image, near, search = run.image, run.near, blank.search.copy()
    assert isinstance(network, Detector)
    lesion_map = np.zeros_like(blank.grid.voxels) if architecture.mask_head else None
    rows = [np.empty((0, 7))]
    reach = architecture.slices // 2
    batches = list(_batches(near, _BATCH_PIXELS[run.device.handle.type] // run.divisor))
    for number, (planes, down, across) in enumerate(batches, 1):
        neighbours = (planes[:, None] + np.arange(-reach, reach + 1)).clip(0, len(image) - 1)
        images = padded(image[:, down, across][torch.from_numpy(neighbours)])
        with run.device.autocast():
            predictions = network.predict(images.contiguous(memory_format=torch.channels_last))
        for plane, found in zip(planes, predictions, strict=True):
            x0, y0, x1, y1 = found.boxes.cpu().numpy().T + [[across.start], [down.start]] * 2
            z0 = np.full(len(x0), plane)
            rows.append(np.column_stack([z0, y0, x0, z0 + 1, y1, x1, found.scores.cpu().numpy()]))
            if lesion_map is not None and found.maps is not None:
                window = (plane, down, across)
                height, width = near[window].shape
                in_organ, lesion_map[window] = found.maps[:, :height, :width].cpu().numpy()
                search[window] |= near[window] & (in_organ > 0.5)
        run.report(number / len(batches))
    table = np.concatenate(rows)
    return replace(
        blank,
        search=search,
        boxes=table[:, :6],
        scores=table[:, 6],
        lesion_map=lesion_map,
        by_slice=True,
    )


def _batches(search: Array, pixels: int) -> Iterator[tuple[Array, slice, slice]]:
    """Neighbouring slices with one window around the organ. It is small near the dome and tip."""
    planes = np.flatnonzero(search.any(axis=(1, 2)))
    size = max(1, pixels // search[0].size)
    for start in range(0, len(planes), size):
        batch = planes[start : start + size]
        ((down, across),) = ndimage.find_objects(search[batch].any(axis=0).astype(np.uint8))
        yield batch, _window(down), _window(across)


def _window(span: slice) -> slice:
    # Starting on the network's stride gives a slice the same answer in whichever batch it falls.
    return slice(span.start // 16 * 16, -(-span.stop // 16) * 16)
