"""Faster R-CNN and RetinaNet on one slice with its neighbours, from torchvision's parts."""

from abc import abstractmethod
from collections import OrderedDict
from typing import Any

import torch
import torchvision
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models._utils import IntermediateLayerGetter
from torchvision.models.detection import FasterRCNN, RetinaNet
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.image_list import ImageList
from torchvision.ops import Conv2dNormActivation, MultiScaleRoIAlign
from torchvision.ops.feature_pyramid_network import FeaturePyramidNetwork, LastLevelMaxPool

from ...registry.card import Architecture
from .base import LOWEST_BOX_SCORE, NMS_IOU, Batch, Detector, DetectorOutput
from .box_losses import faster_rcnn_losses, is_ignored
from .losses import lesion_map_losses

ASPECT_RATIOS = (1 / 1.5, 1.0, 1.5)
OCTAVE_SCALES = (1.0, 2 ** (1 / 3), 2 ** (2 / 3))

Features = dict[str, Tensor]
Targets = list[dict[str, Tensor]]


class Backbone(nn.Module):
    """Feature maps by name, finest first: strides 4, 8, 16 and on, or the last stage's alone."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        resnet = torchvision.models.get_model(architecture.backbone, weights=None)
        stages = range(architecture.stages) if architecture.fpn else [architecture.stages - 1]
        self.names = [str(stage) for stage in stages]
        self.resnet = IntermediateLayerGetter(resnet, {f"layer{s + 1}": str(s) for s in stages})
        # With one stage and no extra level, the pyramid only projects to `channels`.
        self.pyramid = FeaturePyramidNetwork(
            [resnet.fc.in_features // 8 * 2**stage for stage in stages],
            architecture.channels,
            extra_blocks=LastLevelMaxPool() if architecture.fpn else None,
            norm_layer=nn.BatchNorm2d,
        )
        self.out_channels = architecture.channels

    def forward(self, images: Tensor) -> OrderedDict[str, Tensor]:
        maps = self.pyramid(self.resnet(images.expand(-1, 3, -1, -1)))
        # Anchors and ROIs take the maps' type, and half precision cannot hold a pixel position.
        return OrderedDict((name, features.float()) for name, features in maps.items())


def paper_anchors(architecture: Architecture) -> AnchorGenerator:
    """Nine anchors on each pyramid level; without a pyramid, all of them on the one map."""
    sizes = [
        tuple(architecture.smallest_anchor * 2**level * scale for scale in OCTAVE_SCALES)
        for level in range(architecture.stages + 1)
    ]
    if not architecture.fpn:
        sizes = [sum(sizes, ())]
    return AnchorGenerator(tuple(sizes), (ASPECT_RATIOS,) * len(sizes))


class MaskHead(nn.Sequential):
    """Organ and lesion logits at half the input's resolution, from the finest pyramid level."""

    def __init__(self, channels: int) -> None:
        logits = nn.Conv2d(channels // 2, 2 * 4, 1)
        super().__init__(
            Conv2dNormActivation(channels, channels // 2),
            Conv2dNormActivation(channels // 2, channels // 2),
            logits,
            nn.PixelShuffle(2),
        )
        nn.init.constant_(logits.get_parameter("bias")[4:], -4.0)  # Lesion pixels are rare.

    def losses(self, features: Tensor, batch: Batch) -> dict[str, Tensor]:
        masks = functional.avg_pool3d(batch["masks"], (1, 2, 2))
        # A slice that only grazes a lesion cannot be blamed for missing it.
        numbers = functional.max_pool2d(batch["lesion_numbers"].float(), 2) * (masks[:, 1] > 0.8)
        return lesion_map_losses(self(features).float().contiguous()[:, :, None], masks, numbers, 8)


class SliceDetector(Detector):
    """The shared frame. It skips torchvision's resizing: a pixel keeps its size in millimetres."""

    def __init__(self, architecture: Architecture, model: nn.Module) -> None:
        super().__init__()
        self.model: Any = model
        self.mask_head = MaskHead(architecture.channels) if architecture.mask_head else None

    @property
    def pretrained_part(self) -> nn.Module:
        resnet: nn.Module = self.model.backbone.resnet
        return resnet

    @abstractmethod
    def box_losses(self, images: ImageList, features: Features, batch: Batch) -> Features:
        """The loss terms of the boxes, by name."""

    @abstractmethod
    def boxes(self, images: ImageList, features: Features) -> Targets:
        """For each image, `boxes` as rows of x0, y0, x1, y1 in pixels, and their `scores`."""

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        features = self.model.backbone(
            batch["images"].contiguous(memory_format=torch.channels_last)
        )
        losses = self.box_losses(_image_list(batch["images"]), features, batch)
        if self.mask_head is not None:
            losses |= self.mask_head.losses(features["0"], batch)
        return losses

    def predict(self, images: Tensor) -> list[DetectorOutput]:
        features = self.model.backbone(images.contiguous(memory_format=torch.channels_last))
        found = self.boxes(_image_list(images), features)
        maps: Any = [None] * len(found)
        if self.mask_head is not None:
            logits = self.mask_head(features["0"]).float().contiguous()
            maps = functional.interpolate(logits, scale_factor=2, mode="bilinear").sigmoid()
        return [DetectorOutput(out["boxes"], out["scores"], maps[n]) for n, out in enumerate(found)]


class FasterRcnn(SliceDetector):
    """The two-stage detector: region proposals, then a head that scores and refines them."""

    def __init__(self, architecture: Architecture) -> None:
        backbone = Backbone(architecture)
        pooled = architecture.channels * architecture.roi_size**2
        proposals = architecture.proposals
        model = FasterRCNN(
            backbone,
            rpn_anchor_generator=paper_anchors(architecture),
            rpn_pre_nms_top_n_train=2 * proposals,
            rpn_pre_nms_top_n_test=2 * proposals,
            rpn_post_nms_top_n_train=proposals,
            rpn_post_nms_top_n_test=proposals,
            rpn_fg_iou_thresh=0.6,
            rpn_batch_size_per_image=min(256, 4 * proposals),
            # An ROI four anchors wide belongs on the level of stride 16.
            box_roi_pool=MultiScaleRoIAlign(
                backbone.names,
                architecture.roi_size,
                sampling_ratio=1,
                canonical_scale=6 * architecture.smallest_anchor,
            ),
            box_head=TwoMLPHead(pooled, architecture.box_head_width),
            box_predictor=FastRCNNPredictor(architecture.box_head_width, 2),
            box_batch_size_per_image=min(512, proposals),
            box_positive_fraction=0.35,
            box_score_thresh=LOWEST_BOX_SCORE,
            box_nms_thresh=NMS_IOU if architecture.nms else 1.0,
        )
        model.rpn.head.register_forward_hook(_outputs_in_float32)
        super().__init__(architecture, model)

    @property
    def heads(self) -> list[nn.Module]:
        return [self.model.rpn.head, self.model.roi_heads.box_predictor]

    def box_losses(self, images: ImageList, features: Features, batch: Batch) -> Features:
        return faster_rcnn_losses(self.model, images, features, batch)

    def boxes(self, images: ImageList, features: Features) -> Targets:
        proposals, _ = self.model.rpn(images, features)
        with torch.autocast(images.tensors.device.type, enabled=False):
            found, _ = self.model.roi_heads(features, proposals, images.image_sizes)
        return list(found)


class Retina(SliceDetector):
    """The one-stage detector, RetinaNet."""

    def __init__(self, architecture: Architecture) -> None:
        model = RetinaNet(
            Backbone(architecture),
            num_classes=2,
            anchor_generator=paper_anchors(architecture),
            score_thresh=LOWEST_BOX_SCORE,
            nms_thresh=NMS_IOU if architecture.nms else 1.0,
            topk_candidates=2 * architecture.proposals,
        )
        model.head.register_forward_hook(_outputs_in_float32)
        super().__init__(architecture, model)

    @property
    def heads(self) -> list[nn.Module]:
        return [self.model.head]

    def box_losses(self, images: ImageList, features: Features, batch: Batch) -> Features:
        maps = list(features.values())
        outputs, anchors = self.model.head(maps), self.model.anchor_generator(images, maps)
        # torchvision cannot ignore anchors one by one, so those of an ignored place are made right.
        ignored = is_ignored(anchors[0][None], batch)[..., None]
        outputs["cls_logits"] = outputs["cls_logits"].masked_fill(ignored, -30)
        targets = [
            {"boxes": boxes, "labels": boxes.new_ones(len(boxes), dtype=torch.int64)}
            for boxes in batch["boxes"].split(batch["box_counts"].tolist())
        ]
        terms = self.model.compute_loss(targets, outputs, anchors)
        return {"box_class": terms["classification"], "box_edges": terms["bbox_regression"]}

    def boxes(self, images: ImageList, features: Features) -> Targets:
        maps = list(features.values())
        a_place = self.model.anchor_generator.num_anchors_per_location()[0]
        counts = [level.shape[2] * level.shape[3] * a_place for level in maps]
        outputs = {name: out.split(counts, dim=1) for name, out in self.model.head(maps).items()}
        anchors = [level.split(counts) for level in self.model.anchor_generator(images, maps)]
        found = self.model.postprocess_detections(outputs, anchors, images.image_sizes)
        return [{name: output[name][output["labels"] == 1] for name in output} for output in found]


def _image_list(images: Tensor) -> ImageList:
    return ImageList(images, [(images.shape[2], images.shape[3])] * len(images))


def _outputs_in_float32(module: nn.Module, inputs: Any, outputs: Any) -> Any:
    """Boxes are decoded in their offsets' type, and half precision would round them."""
    if isinstance(outputs, dict):
        return {name: output.float() for name, output in outputs.items()}
    return tuple([level.float() for level in output] for output in outputs)
