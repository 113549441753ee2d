"""Running a detector over the organ, in batches of slices cut to it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from ..core.volume import Array, Volume
from ..imaging.resample import mask_on_grid
from ..models.device import Device
from ..models.folder import Model
from ..models.network import Detector, scale_to_window
from .prepare import crop_to_mask, network_input

# The finder's outline is coarse. Lesions count within the first distance of it, and within the
# second where the detector's own mask head sees organ.
_ALWAYS_MM, _AT_MOST_MM = 5, 15
_BATCH_PIXELS = {"cpu": 200_000, "cuda": 2_000_000}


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
    """The probability of lesion in each voxel, if the network has a mask head."""
    by_slice: bool


@torch.inference_mode()
def scan_organ(
    volume: Volume, organ: Volume, model: Model, device: Device, report: Callable[[float], None]
) -> Evidence:
    card, network = model.card, model.network
    assert isinstance(network, Detector)
    part = crop_to_mask(volume, organ, (_AT_MOST_MM + 5, _AT_MOST_MM + 5, _AT_MOST_MM))
    grid = network_input(part, card.input, card.architecture, organ)
    search, near = (mask_on_grid(_widened(organ, mm), grid) > 0 for mm in (_ALWAYS_MM, _AT_MOST_MM))
    inside = mask_on_grid(organ, grid) > 0
    image = scale_to_window(torch.from_numpy(grid.voxels), card.input).to(device.handle)
    if card.architecture.is_3d:
        with device.autocast():
            (found,) = network.predict(_padded(image)[None])
        report(1.0)
        boxes, scores = found.boxes.float().cpu().numpy(), found.scores.float().cpu().numpy()
        return Evidence(grid, inside, search, boxes, scores, None, by_slice=False)

    lesion_map = np.zeros_like(grid.voxels) if card.architecture.mask_head else None
    rows = [np.empty((0, 7))]
    reach = card.architecture.slices // 2
    batches = list(_batches(near, _BATCH_PIXELS[device.handle.type]))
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
    return Evidence(grid, inside, search, table[:, :6], table[:, 6], lesion_map, by_slice=True)


def _widened(organ: Volume, millimetres: float) -> Volume:
    steps = int(millimetres // organ.spacing.min()) + 1
    outside = ndimage.distance_transform_edt(np.pad(organ.voxels, steps) == 0, organ.spacing[::-1])
    reach = millimetres + organ.spacing.min() / 4  # Between centres, so a little more.
    return Volume(outside <= reach, organ.affine).moved(-steps * organ.spacing)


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
