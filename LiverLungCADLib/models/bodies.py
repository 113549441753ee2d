"""Each classifier's network, up to its last layer."""

from itertools import pairwise

import torch
import torchvision
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models._utils import IntermediateLayerGetter
from torchvision.models.video.resnet import BasicBlock, Conv3DSimple
from torchvision.ops import Conv2dNormActivation

from ..core.card import ClassifierArchitecture

_LAST_STAGES = {
    "resnet18": ("resnet18", "layer4"),
    "resnet152": ("resnet152", "layer4"),
    "squeezenet": ("squeezenet1_0", "features"),
    "googlenet": ("googlenet", "inception5b"),
    "vgg16": ("vgg16", "features"),
    "vgg19": ("vgg19", "features"),
}


class Fire(nn.Module):
    """FireNet's block: one convolution squeezes the channels, and parallel ones expand them."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        squeezed = outputs // 8
        self.squeeze = Conv2dNormActivation(inputs, squeezed, 1)
        self.expand = nn.ModuleList(
            Conv2dNormActivation(squeezed, outputs // 2, edge) for edge in (1, 3)
        )

    def forward(self, features: Tensor) -> Tensor:
        squeezed = self.squeeze(features)
        return torch.cat([expand(squeezed) for expand in self.expand], dim=1)


class FireNet(nn.Module):
    """All but the last convolution. The paper gives no widths; these meet its parameter count."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(Conv2dNormActivation(3, 96), nn.MaxPool2d(2))
        self.fire2, self.fire3, self.fire4 = Fire(96, 128), Fire(128, 128), Fire(128, 256)
        self.joined = nn.ModuleList(
            Conv2dNormActivation(width, width // 2, 1) for width in (256, 128, 128)
        )
        self.fire5, self.fire6, self.fire7 = Fire(256, 256), Fire(256, 384), Fire(384, 384)
        self.fire8, self.fire9 = Fire(384, 512), Fire(512, 512)

    def forward(self, images: Tensor) -> Tensor:
        second = self.fire2(self.stem(images))
        third = second + self.fire3(second)
        pooled = (functional.max_pool2d(maps, 2) for maps in (self.fire4(third), third, second))
        features = torch.cat(
            [join(maps) for join, maps in zip(self.joined, pooled, strict=True)], 1
        )
        features = self.fire6(features + self.fire5(features))
        features = functional.max_pool2d(self.fire8(features + self.fire7(features)), 2)
        return torch.as_tensor(features + self.fire9(features))


class _UpTo(IntermediateLayerGetter):  # type: ignore[misc]
    """A published network's layers under their own names, so that its weights fit."""

    def forward(self, images: Tensor) -> Tensor:
        maps: Tensor = super().forward(images)["maps"]
        return maps


def build_body(architecture: ClassifierArchitecture, edge: int) -> nn.Module:
    """A classifier's network without its last layer. `edge` is the input's, in pixels."""
    kind = architecture.kind
    if kind == "firenet":
        return FireNet()
    if kind == "resnet18_3d":
        return _resnet18_3d(architecture.channels, is_small=edge < 64)
    if kind == "vgg16_3d":
        return _vgg16_3d(architecture.channels)
    if kind == "alexnet":
        return _alexnet()
    if kind == "xception":
        import timm  # It comes with the `train` extra.

        return timm.create_model("legacy_xception", num_classes=0, global_pool="")
    name, stage = _LAST_STAGES[kind]
    options = {"aux_logits": False, "init_weights": False} if kind == "googlenet" else {}
    return _UpTo(torchvision.models.get_model(name, weights=None, **options), {stage: "maps"})


def _alexnet() -> nn.Module:
    network = torchvision.models.alexnet()
    network.classifier = network.classifier[:-1]
    assert isinstance(network, nn.Module)
    return network


def _unit(inputs: int, outputs: int, edge: int, stride: int = 1) -> list[nn.Module]:
    return [
        nn.Conv3d(inputs, outputs, edge, stride, edge // 2, bias=False),
        nn.BatchNorm3d(outputs),
    ]


def _resnet18_3d(channels: int, is_small: bool) -> nn.Module:
    """ResNet-18 with every 2D operation made 3D. A small input cannot spare the stem's pooling."""
    layers = [*_unit(1, channels, 3 if is_small else 7, 2), nn.ReLU(inplace=True)]
    layers += [] if is_small else [nn.MaxPool3d(3, 2, 1)]
    for inputs, outputs in pairwise(channels * factor for factor in (1, 1, 2, 4, 8)):
        stride = outputs // inputs
        shortcut = nn.Sequential(*_unit(inputs, outputs, 1, stride)) if stride > 1 else None
        layers.append(BasicBlock(inputs, outputs, Conv3DSimple, stride, shortcut))
        layers.append(BasicBlock(outputs, outputs, Conv3DSimple))
    return nn.Sequential(*layers)


def _vgg16_3d(channels: int) -> nn.Module:
    layers: list[nn.Module] = []
    inputs = 1
    for factor, count in ((1, 2), (2, 2), (4, 3), (8, 3), (8, 3)):
        for _ in range(count):
            layers += [*_unit(inputs, channels * factor, 3), nn.ReLU(inplace=True)]
            inputs = channels * factor
        layers.append(nn.MaxPool3d(2, ceil_mode=True))
    return nn.Sequential(*layers)
