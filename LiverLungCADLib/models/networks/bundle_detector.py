"""The RetinaNet of a MONAI bundle, built from the values in its card."""

import hashlib
import io
import math
import pickle
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from monai.apps.detection.networks.retinanet_detector import RetinaNetDetector
from monai.apps.detection.networks.retinanet_network import RetinaNet, resnet_fpn_feature_extractor
from monai.apps.detection.utils.anchor_utils import AnchorGeneratorWithAnchorShape
from monai.apps.detection.utils.box_coder import BoxCoder
from monai.networks.nets import resnet
from torch import Tensor, nn

from ...core.errors import InputError
from ...registry.bundle.card import BundleCard
from ..windows import LARGEST_WINDOW
from .base import Batch, Detector, DetectorOutput


class BundleDetector(Detector):
    """Takes and gives our axes and scale, and runs the bundle's network in its own."""

    def __init__(self, card: BundleCard) -> None:
        super().__init__()
        self.seen, self.spec = card.input, card.network
        spec = self.spec
        backbone = getattr(resnet, spec.backbone)(**asdict(spec.resnet), feed_forward=False)
        pyramid = resnet_fpn_feature_extractor(backbone, 3, False, spec.returned_layers)
        self.model: Any = RetinaNetDetector(
            RetinaNet(3, 1, spec.num_anchors, pyramid, spec.size_divisible),
            AnchorGeneratorWithAnchorShape(**asdict(spec.anchors)),
        )
        self.model.box_coder = BoxCoder(spec.box_coder_weights)
        self.model.set_box_selector_parameters(**asdict(spec.selector))
        if spec.window:
            self.model.set_sliding_window_inferer(**asdict(spec.window), device="cpu")

    @property
    def heads(self) -> list[nn.Module]:
        return [self.model.network]

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        raise InputError("A MONAI bundle can detect here, but not be trained.")

    def predict(self, images: Tensor) -> list[DetectorOutput]:
        # Our last three axes run along S, P and L, and our window spans -2 to 2.
        low, high = self.seen.value_range
        turned = images.flip([3 - axis for axis in self.seen.reversed_axes])
        turned = turned.permute(0, *(3 - axis for axis in self.seen.axes)).float()
        scaled = ((turned + 2) * ((high - low) / 4) + low).contiguous()
        window = self.spec.window
        # MONAI would pad the image to a larger window, and so undo the bound on memory.
        most = math.prod(LARGEST_WINDOW) if self.spec.force_sliding_window else images[0].numel()
        slides = window is not None and math.prod(window.roi_size) <= most
        found = self.model(scaled[:, None], use_inferer=slides)
        return [
            DetectorOutput(
                self._in_our_axes(output["boxes"], images.shape[1:]), output["labels_scores"]
            )
            for output in found
        ]

    def _in_our_axes(self, boxes: Tensor, shape: torch.Size) -> Tensor:
        """MONAI maps a box to the world with 0 at the first voxel's centre, not at its edge."""
        corners = boxes.reshape(-1, 2, 3) + 0.5
        corners = corners[:, :, [self.seen.axes.index(axis) for axis in range(3)]]
        for axis in self.seen.reversed_axes:
            corners[:, :, axis] = shape[2 - axis] - corners[:, :, axis].flip(1)
        return corners.flip(2).flatten(1)


def load_bundle(card: BundleCard, folder: Path) -> BundleDetector:
    """Build a bundle's detector with its weights. A file that holds code is refused."""
    path = folder / card.weights_file
    content = path.read_bytes()
    if hashlib.sha256(content).hexdigest() != card.weights_sha256:
        raise InputError(f"{path} changed while it was being read.")
    try:
        weights = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, ValueError) as error:
        raise InputError(
            f"{path} is damaged, or holds code as well as weights. Only a state_dict is loaded."
        ) from error
    detector = BundleDetector(card)
    try:
        detector.model.network.load_state_dict(weights.get(card.weights_key, weights))
    except (RuntimeError, AttributeError, TypeError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{path} does not fit the bundle's network: {cause:.200}") from error
    return detector.eval()
