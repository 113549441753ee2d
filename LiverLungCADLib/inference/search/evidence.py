"""What a detector is given of a volume, and what it makes of it."""

from collections.abc import Callable
from dataclasses import dataclass, field

from torch import Tensor
from torch.nn import functional

from ...core.card import MASK_HEAD_SCORING, Linking, Scoring
from ...core.volume import Array, Volume
from ...models.device import Device
from ...models.folder import Model


@dataclass(frozen=True)
class Evidence:
    """All that a detector saw in one volume, before it is joined into lesions."""

    grid: Volume
    """The network's input. Everything else is in its voxels."""
    organ: Array
    """As the segmenter outlined it."""
    search: Array
    """The organ and a little around it, since its outline is coarse."""
    boxes: Array
    """Rows of z0, y0, x0, z1, y1, x1, in voxel edges."""
    scores: Array
    lesion_map: Array | None
    """The probability of lesion in each voxel, if the network outlines lesions."""
    by_slice: bool
    linking: Linking = field(default_factory=Linking)
    scoring: Scoring = MASK_HEAD_SCORING


@dataclass(frozen=True)
class Pass:
    """One detector's pass over one volume."""

    model: Model
    device: Device
    image: Tensor
    """The grid, scaled for the network and on the device."""
    near: Array
    """Where the detector may extend the search, if it sees organ there."""
    report: Callable[[float], None]
    divisor: int = 1
    """Of the batch size, once the GPU's memory has run out."""


def padded(images: Tensor) -> Tensor:
    """Rows and columns to a multiple of the networks' stride, with the window's low end."""
    return functional.pad(images, (0, -images.shape[-1] % 16, 0, -images.shape[-2] % 16), value=-2)
