"""Running one detector over the organ in one volume."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import expit

from ..core.volume import Array, Volume
from ..imaging.masks import crop_to_mask, distance_to
from ..imaging.resample import mask_on_grid
from ..models.ready import ReadyModel
from ..models.windows import LARGEST_WINDOW, STRIDE, boxes_in_windows, windows
from ..registry.networks import SLAB_SLICES
from ..util.threads import in_background, in_parallel
from .prepare import network_input, scale_to_window

Report = Callable[[float], None]
"""Called with the share of the work that is done."""

# The segmenter's outline is coarse. Lesions count within the first distance of it, and within the
# second where the detector itself sees organ.
_ALWAYS_MM, _AT_MOST_MM = 5, 15
_MASS_REACH = 0.25
_BATCH_PIXELS = 200_000
_CONTEXT_SLICES, _CONTEXT_OF_BOXES = 4, 16


@dataclass(frozen=True)
class RawDetections:
    """All that a detector saw in one volume, in the voxels of `grid`."""

    grid: Volume
    """The network's input, in Hounsfield units."""
    organ: Array
    """As the segmenter outlined it."""
    search: Array
    """Where lesions count: the organ and a little around it."""
    boxes: Array = field(default_factory=lambda: np.empty((0, 6)))
    """Rows of z0, y0, x0, z1, y1, x1, in voxel edges."""
    scores: Array = field(default_factory=lambda: np.empty(0))
    lesion_map: Array | None = None
    """The probability of lesion in each voxel, if the network outlines lesions."""


@dataclass(frozen=True)
class _Input:
    model: ReadyModel
    image: Array
    """The grid, scaled for the network."""
    near: Array
    """Where the detector may extend the search, if it sees organ there."""
    report: Report


def run_detector(
    volume: Volume, organ: Volume, model: ReadyModel, report: Report = lambda _: None
) -> RawDetections:
    """Cut an axis-aligned volume to the mask `organ`, resample it, and run the detector on it."""
    card = model.card
    # A mass takes the place of the air by which the lungs are found, so it lies beyond them.
    reach = max(_AT_MOST_MM, _MASS_REACH * max(card.sizes_mm or [0]))
    part = crop_to_mask(volume, organ, (reach + 5, reach + 5, reach))
    widened = in_background(_widened, organ, (_ALWAYS_MM, _AT_MOST_MM))
    grid = network_input(part, card.input, card.architecture, organ)
    search, near = (mask_on_grid(mask, grid) > 0 for mask in widened.result())
    run = {"boxes on slices": _by_slice, "boxes": _in_windows, "maps": _in_slabs}
    given = _Input(model, scale_to_window(grid.voxels, card.input.window_hu), near, report)
    blank = RawDetections(grid, mask_on_grid(organ, grid) > 0, search)
    return run[card.architecture.network.gives](blank, given)


def _widened(organ: Volume, distances_mm: Sequence[float]) -> list[Volume]:
    steps = int(max(distances_mm) // organ.spacing.min()) + 1
    slack = organ.spacing.min() / 4  # Distances run between centres, so a little more.
    padded = organ.padded(steps)
    outside = distance_to(padded.voxels > 0, organ.spacing[::-1], max(distances_mm) + slack)
    return [Volume(outside <= mm + slack, padded.affine) for mm in distances_mm]


def _by_slice(blank: RawDetections, given: _Input) -> RawDetections:
    """Each slice's boxes, and the mask head's map if there is one."""
    architecture = given.model.card.architecture
    image, near, search = given.image, given.near, blank.search.copy()
    lesion_map = np.zeros_like(image) if architecture.mask_head else None
    reach = architecture.slices // 2

    def detect(planes: Array) -> list[Array]:
        down, across = _window_around(near[planes])
        neighbours = (planes[:, None] + np.arange(-reach, reach + 1)).clip(0, len(image) - 1)
        detected, rows = given.model.network.detect(_padded(image[:, down, across][neighbours])), []
        for plane, found in zip(planes, detected, strict=True):
            x0, y0, x1, y1 = found.boxes.T + [[across.start], [down.start]] * 2
            z0 = np.full(len(x0), plane)
            rows.append(np.column_stack([z0, y0, x0, z0 + 1, y1, x1, found.scores]))
            if lesion_map is not None and found.maps is not None:
                window = (plane, down, across)
                height, width = near[window].shape
                in_organ, lesion_map[window] = found.maps[:, :height, :width]
                search[window] |= near[window] & (in_organ > 0.5)
        return rows

    used, size = np.flatnonzero(near.any(axis=(1, 2))), max(1, _BATCH_PIXELS // near[0].size)
    batches = [used[start : start + size] for start in range(0, len(used), size)]
    rows = [np.empty((0, 7))]
    for number, own in enumerate(in_parallel(detect, batches), 1):
        rows += own
        given.report(number / len(batches))
    table = np.concatenate(rows)
    boxes, scores = table[:, :6], table[:, 6]
    return replace(blank, search=search, boxes=boxes, scores=scores, lesion_map=lesion_map)


def _window_around(mask: Array) -> list[slice]:
    """The rows and columns that hold some slices' mask. They are few near the dome and the tip.

    Starting on the network's stride gives a slice the same answer in whichever batch it falls.
    """
    used = (np.flatnonzero(mask.any(axis=others)) // STRIDE for others in ((0, 2), (0, 1)))
    return [slice(cells[0] * STRIDE, (cells[-1] + 1) * STRIDE) for cells in used]


def _in_windows(blank: RawDetections, given: _Input) -> RawDetections:
    """The boxes that a 3D detector proposes."""
    image, detect = _padded(given.image), given.model.network.detect
    parts = windows(image.shape, LARGEST_WINDOW, _CONTEXT_OF_BOXES)
    found = boxes_in_windows(lambda part: detect(part[None])[0], image, parts, given.report)
    return replace(blank, boxes=found.boxes, scores=found.scores)


def _in_slabs(blank: RawDetections, given: _Input) -> RawDetections:
    """A U-Net's map of lesions."""
    (depth, rows, columns), step = given.image.shape, SLAB_SLICES - 2 * _CONTEXT_SLICES
    search, lesion_map = blank.search.copy(), np.empty_like(given.image)

    def segment(start: int) -> None:
        own = slice(start, start + step)
        # With air beyond its ends, each vessel that the scan cuts would look like a nodule.
        planes = (np.arange(SLAB_SLICES) + start - _CONTEXT_SLICES).clip(0, depth - 1)
        (logits,) = given.model.network(_padded(given.image[planes])[None])
        organ, lesion = logits[:, _CONTEXT_SLICES:, :rows, :columns][:, : len(search[own])]
        search[own] |= given.near[own] & (organ > 0)
        expit(lesion, out=lesion_map[own])

    starts = range(0, depth, step)
    for number, _ in enumerate(in_parallel(segment, starts), 1):
        given.report(number / len(starts))
    return replace(blank, search=search, lesion_map=lesion_map)


def _padded(images: Array) -> Array:
    """Rows and columns to a multiple of the networks' stride, with the window's low end."""
    pads = [(0, 0)] * (images.ndim - 2) + [(0, -edge % STRIDE) for edge in images.shape[-2:]]
    return np.pad(images, pads, constant_values=-2)
