"""A ResNet with or without a feature pyramid."""

from collections import OrderedDict

import torchvision
from torch import Tensor, nn
from torchvision.models._utils import IntermediateLayerGetter
from torchvision.ops.feature_pyramid_network import FeaturePyramidNetwork, LastLevelMaxPool

from ..core.card import Architecture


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
