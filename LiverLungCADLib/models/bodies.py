"""Each classifier's network, up to its last layer."""

from itertools import pairwise

import torchvision
from torch import Tensor, nn
from torchvision.models._utils import IntermediateLayerGetter
from torchvision.models.video.resnet import BasicBlock, Conv3DSimple

from ..core.classifier_spec import ClassifierArchitecture
from .firenet import FireNet

_LAST_STAGES = {
    "resnet18": ("resnet18", "layer4"),
    "resnet152": ("resnet152", "layer4"),
    "squeezenet": ("squeezenet1_0", "features"),
    "googlenet": ("googlenet", "inception5b"),
    "vgg16": ("vgg16", "features"),
    "vgg19": ("vgg19", "features"),
}


class _UpTo(IntermediateLayerGetter):  # type: ignore[misc]
    """A published network's layers under their own names, so that its weights fit."""

    def forward(self, images: Tensor) -> Tensor:
        maps: Tensor = super().forward(images)["maps"]
        return maps


def build_body(architecture: ClassifierArchitecture, edge: int) -> nn.Module:
    """`edge` is that of the input, in pixels."""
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
