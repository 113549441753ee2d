"""The kinds of network that segment, detect or outline: one entry each, and no torch.

A new network is a file in `models/networks/` with a `Network`, and an entry here.
"""

from dataclasses import dataclass
from typing import Literal

Task = Literal["find_organ", "detect", "classify", "classify_slices", "outline", "name_segments"]
Output = Literal["boxes on slices", "boxes", "maps"]

SLAB_SLICES = 32
"""What a 3D detector of maps sees at once. Its graph takes no other number."""


@dataclass(frozen=True)
class NetworkKind:
    """What the rest of the library must know of a network."""

    source: str
    """Its module in `models/networks/` and its class, which is built from an `Architecture`."""
    task: Task
    gives: Output = "maps"
    graph_input: tuple[int, ...] | None = None
    """A shape from which its graph is traced. Without one it has no graph, and runs in torch."""
    free_axes: str = "xyz"
    """Those of that shape which may have any size."""
    depth_step: int = 16
    """The slices of a 3D network's input are a multiple of this."""
    gains_from_half: bool = False
    """It runs in float16 on a GPU. A segmenter must not: one voxel more of an organ would shift
    the detector's crop, and its scores."""


NETWORKS = {
    "unet": NetworkKind("unet.OrganSegmenter", "find_organ", graph_input=(16, 32, 48)),
    "lesion_unet": NetworkKind(
        "unet.LesionUNet",
        "detect",
        graph_input=(SLAB_SLICES, 32, 48),
        free_axes="xy",
        depth_step=8,
        gains_from_half=True,
    ),
    "faster_rcnn": NetworkKind(
        "slice_detectors.FasterRcnn",
        "detect",
        "boxes on slices",
        graph_input=(3, 96, 128),
        free_axes="xy",
        gains_from_half=True,
    ),
    "retinanet": NetworkKind(
        "slice_detectors.Retina",
        "detect",
        "boxes on slices",
        graph_input=(3, 96, 128),
        free_axes="xy",
        gains_from_half=True,
    ),
    # MONAI's detector does not export, and makes its anchors in the features' type.
    "retinanet_3d": NetworkKind("volume_detector.Retina3d", "detect", "boxes"),
    "outliner": NetworkKind("unet.Outliner", "outline", graph_input=(5, 16, 32, 48), depth_step=8),
    "couinaud": NetworkKind("unet.CouinaudSegmenter", "name_segments", graph_input=(4, 16, 32, 48)),
}
