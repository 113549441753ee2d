"""Running a detector over the organ."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from ..core.volume import Array, Volume
from ..imaging.masks import crop_to_mask
from ..imaging.resample import mask_on_grid
from ..models.device import Device
from ..models.folder import Model
from ..models.network import Detector, scale_to_window
from .prepare import network_input
from .scan_in_3d import outline_in_slabs

# The finder's outline is coarse. Lesions count within the first distance of it, and within the
# second where the detector itself sees organ.
_ALWAYS_MM, _AT_MOST_MM = 5, 15
_BATCH_PIXELS = {"cpu": 200_000, "cuda": 2_000_000}
_SLAB_SLICES = 32
_MASS_REACH = 0.25

Report = Callable[[float], None]


@dataclass(frozen=True)
class Evidence:
    """All that a detector saw in one volume, before it is joined into lesions."""

    grid: Volume
    """The network's input. Everything else is in its voxels."""
    organ: Array
    """As the finder outlined it."""
    search: Array
    """The organ and a little around it, since its outline is coarse."""
    boxes: Array
    """Rows of z0, y0, x0, z1, y1, x1, in voxel edges."""
    scores: Array
    lesion_map: Array | None
    """The probability of lesion in each voxel, if the network outlines lesions."""
    by_slice: bool


@torch.inference_mode()
def scan_organ(
    volume: Volume, organ: Volume, model: Model, device: Device, report: Report
) -> Evidence:
    card = model.card
    # A mass takes the place of the air by which the lungs are found, so it lies beyond them.
    reach = max(_AT_MOST_MM, _MASS_REACH * max(card.sizes_mm or [0]))
    part = crop_to_mask(volume, organ, (reach + 5, reach + 5, reach))
    grid = network_input(part, card.input, card.architecture, organ)
    search, near = (
        mask_on_grid(one, grid) > 0 for one in _widened(organ, (_ALWAYS_MM, _AT_MOST_MM))
    )
    inside, nothing = mask_on_grid(organ, grid) > 0, np.empty((0, 6))
    blank = Evidence(grid, inside, search, nothing, nothing[:, 0], None, by_slice=False)
    image = scale_to_window(torch.from_numpy(grid.voxels), card.input.window_hu).to(device.handle)
    scan = _by_slice if not card.architecture.is_3d else _as_volume
    share = 1
    while True:
        try:
            return scan(
                replace(blank, search=search.copy()), near, image, model, device, share, report
            )
        except torch.OutOfMemoryError as error:
            share *= 2
            if share > _BATCH_PIXELS["cuda"] // image[0].numel() + 4:
                raise MemoryError from error
        torch.cuda.empty_cache()


def _as_volume(
    blank: Evidence,
    near: Array,
    image: Tensor,
    model: Model,
    device: Device,
    share: int,
    report: Report,
) -> Evidence:
    """`share` divides the batches, after the GPU's memory ran out."""
    if not isinstance(model.network, Detector):
        slices = max(16, _SLAB_SLICES // share)
        in_organ, lesion_map = outline_in_slabs(image, model.network, device, slices, report)
        search = blank.search | (near & (in_organ > 0.5))
        return replace(blank, search=search, lesion_map=lesion_map)
    with device.autocast():
        (found,) = model.network.predict(_padded(image)[None])
    report(1.0)
    boxes, scores = found.boxes.float().cpu().numpy(), found.scores.float().cpu().numpy()
    return replace(blank, boxes=boxes, scores=scores)


def _by_slice(
    blank: Evidence,
    near: Array,
    image: Tensor,
    model: Model,
    device: Device,
    share: int,
    report: Report,
) -> Evidence:
    architecture, network, search = model.card.architecture, model.network, blank.search
    assert isinstance(network, Detector)
    lesion_map = np.zeros_like(blank.grid.voxels) if architecture.mask_head else None
    rows = [np.empty((0, 7))]
    reach = architecture.slices // 2
    batches = list(_batches(near, _BATCH_PIXELS[device.handle.type] // share))
    for number, (planes, down, across) in enumerate(batches, 1):
        neighbours = (planes[:, None] + np.arange(-reach, reach + 1)).clip(0, len(image) - 1)
        images = _padded(image[:, down, across][torch.from_numpy(neighbours)])
        with device.autocast():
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
        report(number / len(batches))
    table = np.concatenate(rows)
    return replace(
        blank, boxes=table[:, :6], scores=table[:, 6], lesion_map=lesion_map, by_slice=True
    )


def combined(sightings: Sequence[Evidence]) -> Evidence:
    """The first detector's evidence, with the mean of all their lesion maps."""
    return sightings[0]


def _widened(organ: Volume, distances_mm: Sequence[float]) -> list[Volume]:
    steps = int(max(distances_mm) // organ.spacing.min()) + 1
    outside = ndimage.distance_transform_edt(np.pad(organ.voxels, steps) == 0, organ.spacing[::-1])
    slack = organ.spacing.min() / 4  # Distances run between centres, so a little more.
    shift = -steps * organ.spacing
    return [Volume(outside <= mm + slack, organ.affine).moved(shift) for mm in distances_mm]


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


def _padded(images: Tensor) -> Tensor:
    """Rows and columns to a multiple of the network's stride, with the window's low end."""
    return functional.pad(images, (0, -images.shape[-1] % 16, 0, -images.shape[-2] % 16), value=-2)
