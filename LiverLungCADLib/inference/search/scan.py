"""Running a detector over the organ."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from scipy import ndimage

from ...core.errors import InputError
from ...core.volume import Volume
from ...imaging.masks import crop_to_mask
from ...imaging.resample import mask_on_grid
from ...models.device import Device
from ...models.folder import Model
from ...models.network import Detector, scale_to_window
from ..prepare import network_input
from .by_slice import scan_by_slice
from .evidence import Evidence, Pass
from .in_3d import scan_for_boxes, scan_for_outlines

# The segmenter's outline is coarse. Lesions count within the first distance of it, and within the
# second where the detector itself sees organ.
_ALWAYS_MM, _AT_MOST_MM = 5, 15
_MASS_REACH = 0.25
_BATCH_DIVISORS = (1, 4, 64)


@torch.inference_mode()
def scan_organ(
    volume: Volume,
    organ: Volume,
    model: Model,
    device: Device,
    report: Callable[[float], None],
    scale: float = 1.0,
) -> Evidence:
    """What one detector sees in and around the organ, at one of its scales."""
    card = model.card
    # A mass takes the place of the air by which the lungs are found, so it lies beyond them.
    reach = max(_AT_MOST_MM, _MASS_REACH * max(card.sizes_mm or [0]))
    part = crop_to_mask(volume, organ, (reach + 5, reach + 5, reach))
    grid = network_input(part, card.input.at_scale(scale), card.architecture, organ)
    search, near = (
        mask_on_grid(mask, grid) > 0 for mask in _widened(organ, (_ALWAYS_MM, _AT_MOST_MM))
    )
    inside, nothing = mask_on_grid(organ, grid) > 0, np.empty((0, 6))
    blank = Evidence(
        grid, inside, search, nothing, nothing[:, 0], None, False, *card.fitted_for(scale)
    )
    image = scale_to_window(torch.from_numpy(grid.voxels), card.input.window_hu).to(device.handle)
    scan = scan_for_boxes if isinstance(model.network, Detector) else scan_for_outlines
    scan = scan if card.architecture.is_3d else scan_by_slice
    for divisor in _BATCH_DIVISORS:
        try:
            return scan(blank, Pass(model, device, image, near, report, divisor))
        except torch.OutOfMemoryError:
            pass  # The error holds on to the tensors until this block ends.
        torch.cuda.empty_cache()
    raise InputError("The GPU has too little memory for this scan. Run it on the CPU.")


def _widened(organ: Volume, distances_mm: Sequence[float]) -> list[Volume]:
    steps = int(max(distances_mm) // organ.spacing.min()) + 1
    outside = ndimage.distance_transform_edt(np.pad(organ.voxels, steps) == 0, organ.spacing[::-1])
    slack = organ.spacing.min() / 4  # Distances run between centres, so a little more.
    shift = -steps * organ.spacing
    return [Volume(outside <= mm + slack, organ.affine).moved(shift) for mm in distances_mm]
