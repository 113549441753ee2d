"""MONAI's 3D RetinaNet, one of the paper's comparisons. MONAI comes with the `train` extra."""

import math
from typing import Any

import torch
from monai.apps.detection.networks.retinanet_detector import RetinaNetDetector
from monai.apps.detection.networks.retinanet_network import RetinaNet, resnet_fpn_feature_extractor
from monai.apps.detection.utils.anchor_utils import AnchorGeneratorWithAnchorShape
from monai.networks.nets import resnet
from torch import Tensor, nn

from ...registry.card import Architecture
from .base import LOWEST_BOX_SCORE, NMS_IOU, Batch, Detector, DetectorOutput

_WINDOW = (32, 192, 192)


class Retina3d(Detector):
    """Proposes boxes as rows of z0, y0, x0, z1, y1, x1, in voxels."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        backbone = getattr(resnet, architecture.backbone)(
            spatial_dims=3,
            n_input_channels=1,
            conv1_t_stride=(1, 2, 2),
            conv1_t_size=(3, 7, 7),
            widen_factor=architecture.channels / 64,
            feed_forward=False,
        )
        levels = list(range(1, architecture.stages + 1))
        edge = architecture.smallest_anchor
        anchors = AnchorGeneratorWithAnchorShape(
            [2**level for level in range(len(levels) + 1)],
            [(round(0.45 * edge * s), round(edge * s), round(edge * s)) for s in (1, 1.26, 1.59)],
        )
        network = RetinaNet(
            spatial_dims=3,
            num_classes=1,
            num_anchors=anchors.num_anchors_per_location()[0],
            feature_extractor=resnet_fpn_feature_extractor(backbone, 3, False, levels),
            size_divisible=(16, 32, 32),
        )
        self.model: Any = RetinaNetDetector(network, anchors)
        self.model.set_atss_matcher(num_candidates=4, center_in_gt=False)
        self.model.set_hard_negative_sampler(64, positive_fraction=0.3, min_neg=16, pool_size=20)
        self.model.set_box_selector_parameters(
            score_thresh=LOWEST_BOX_SCORE, nms_thresh=NMS_IOU if architecture.nms else 1.0
        )
        self.model.set_sliding_window_inferer(_WINDOW, overlap=0.25)

    @property
    def heads(self) -> list[nn.Module]:
        return [self.model.network]

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        targets = [
            {"boxes": boxes, "labels": boxes.new_zeros(len(boxes), dtype=torch.int64)}
            for boxes in batch["boxes"].split(batch["box_counts"].tolist())
        ]
        # MONAI makes its anchors in the features' type, and half precision would round them.
        with torch.autocast(batch["images"].device.type, enabled=False):
            terms = self.model(batch["images"][:, None], targets)
        return {"box_class": terms["classification"], "box_edges": terms["box_regression"]}

    def predict(self, images: Tensor) -> list[DetectorOutput]:
        found = self.model(images[:, None], use_inferer=images[0].numel() > math.prod(_WINDOW))
        return [DetectorOutput(output["boxes"], output["labels_scores"]) for output in found]
