"""From an architecture to a network with random weights."""

from ..core.card import Architecture
from .network import Network
from .unet import LesionOutliner, OrganFinder


def build_network(architecture: Architecture) -> Network:
    # Imported here because torchvision and MONAI each take a second or more to load.
    if architecture.kind == "unet":
        return OrganFinder(architecture)
    if architecture.kind == "lesion_unet":
        return LesionOutliner(architecture)
    if architecture.kind == "retinanet_3d":
        from .volume_detector import Retina3d

        return Retina3d(architecture)
    from .slice_detectors import FasterRcnn, Retina

    return FasterRcnn(architecture) if architecture.kind == "faster_rcnn" else Retina(architecture)
