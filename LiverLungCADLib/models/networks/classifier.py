"""The classifiers' networks."""

import hashlib
from collections.abc import Sequence
from itertools import pairwise
from typing import Self

import numpy as np
import torch
import torchvision
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models._utils import IntermediateLayerGetter
from torchvision.models.video.resnet import BasicBlock, Conv3DSimple

from ...core.lesion_types import level_of
from ...core.volume import Array
from ...papers.firenet import FireNet
from ...registry.card import ClassifierArchitecture, CropSpec
from .base import Batch, Network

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


# As is usual in transfer learning, their last layer sees every place of the last map.
_UNPOOLED = ("vgg16", "vgg19", "xception")
_MEMORY_BYTES = 600_000_000
# The gains let the few measures lead, and the many learned features correct them.
_MEASURED_GAIN, _LEARNED_GAIN, _DROPOUT = 5.0, 0.5, 0.3
_USUAL_MM, _SOFT_TISSUE = 10.0, 0.8


class _Measures(nn.Module):
    """Size and density, read off a fixed field. A few hundred nodules do not teach them well."""

    def __init__(self, crop_spec: CropSpec) -> None:
        super().__init__()
        assert crop_spec.field_mm is not None
        self.field_mm, self.margin_mm = crop_spec.field_mm[0], crop_spec.margin_mm[0]

    def forward(self, images: Tensor) -> Tensor:
        slices, rows, columns = (edge // 2 for edge in images.shape[1:])
        shown_mm = (images[:, slices] > -2).float().mean((1, 2)).sqrt() * self.field_mm
        core = images[:, slices - 1 : slices + 1, rows - 2 : rows + 2, columns - 2 : columns + 2]
        size = ((shown_mm - 2 * self.margin_mm).clamp(min=2) / _USUAL_MM).log()
        calcium = (core.amax((1, 2, 3)) - _SOFT_TISSUE).relu()
        return _MEASURED_GAIN * torch.stack([2 * size, core.mean((1, 2, 3)), 2 * calcium], 1)


class Classifier(Network):
    """From crops of shape (n, slices, rows, columns) to logits of shape (n, classes)."""

    def __init__(
        self, architecture: ClassifierArchitecture, crop_spec: CropSpec, classes: Sequence[str]
    ) -> None:
        pass

        super().__init__()
        self.architecture = architecture
        self.trains_in_bfloat16 = not architecture.is_3d
        self.body = build_body(architecture, crop_spec.size[1])
        self.measures = _Measures(crop_spec) if architecture.measures else None
        self.memory: dict[bytes, Tensor] = {}
        self.dropout = nn.Dropout(_DROPOUT)
        with torch.no_grad():
            width = self.eval().features(torch.zeros(1, *crop_spec.size)).shape[1]
        self.last = nn.Conv1d(width, len(classes), 1)  # A convolution: FireNet has no dense layer.
        self.body.requires_grad_(not architecture.frozen)
        levels = [level_of(name) for name in classes]
        self.has_two_levels = {1, 2} <= set(levels) and len(classes) > 2
        self.levels: Tensor
        self.register_buffer("levels", torch.tensor(levels), False)
        self.train()

    @property
    def pretrained_part(self) -> nn.Module | None:
        is_published = not self.architecture.is_3d and self.architecture.kind != "firenet"
        return self.body if is_published else None

    @property
    def last_maps(self) -> nn.Module:
        """The layer whose output Grad-CAM weighs: the last, but for a closing pool."""
        stage = getattr(self.body, "features", self.body)
        is_pooled = isinstance(stage, nn.Sequential) and isinstance(stage[-1], nn.MaxPool2d)
        return stage[-2] if isinstance(stage, nn.Sequential) and is_pooled else self.body

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.body.train(mode and not self.architecture.frozen)
        return self

    def features(self, images: Tensor) -> Tensor:
        """What the last layer gets: from shape (n, slices, y, x) to (n, features)."""
        inputs = images[:, None] if self.architecture.is_3d else images.expand(-1, 3, -1, -1)
        layout = torch.channels_last_3d if self.architecture.is_3d else torch.channels_last
        maps: Tensor = self.body(inputs.contiguous(memory_format=layout)).float()
        if maps.ndim == 2 or self.architecture.kind in _UNPOOLED:
            return maps.flatten(1)
        pooled = maps.flatten(2).mean(2)
        if self.measures is None:
            return pooled
        return torch.cat([self.dropout(pooled) * _LEARNED_GAIN, self.measures(images)], 1)

    def logits_from(self, features: Tensor) -> Tensor:
        """The last layer alone: from (n, features) to (n, classes)."""
        return torch.as_tensor(self.last(features[:, :, None]))[:, :, 0].float()

    def forward(self, images: Tensor) -> Tensor:
        return self.logits_from(self.features(images))

    @torch.no_grad()
    def logits_for(self, images: Array) -> Array:
        """As `forward`, from numpy to numpy, for a network that is still in training."""
        return np.asarray(self(torch.from_numpy(images).to(self.last.weight.device)).cpu().numpy())

    @torch.enable_grad()
    def grad_cam(self, images: Tensor, abnormal: list[int]) -> list[tuple[Tensor, ...]]:
        """Each image's logits, and for its likeliest abnormal class a map whose peak is 1."""
        kept = []

        def keep(layer: nn.Module, inputs: object, maps: Tensor) -> Tensor:
            kept.append(maps.detach().requires_grad_())
            return kept[0].clone()

        with self.last_maps.register_forward_hook(keep):
            logits = self(images)
        evidence = logits[:, abnormal].amax(1) - logits.mean(1)
        (gradients,) = torch.autograd.grad(evidence.sum(), kept)
        heat = (gradients.mean((2, 3), keepdim=True) * kept[0].detach()).sum(1).relu()
        peaks = heat.amax((1, 2), keepdim=True).clamp(min=1e-9)
        return list(zip(logits.detach(), heat / peaks, strict=True))

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        images, classes = batch["images"], batch["classes"]
        is_slow_and_fixed = self.architecture.frozen and images.is_cpu and self.measures is None
        features = self._remembered(images) if is_slow_and_fixed else self.features(images)
        logits = self.logits_from(features).log_softmax(1)
        terms = {"class": functional.nll_loss(logits, classes)}
        if self.has_two_levels:
            other_level = self.levels != self.levels[classes, None]
            terms["malignancy"] = -logits.masked_fill(other_level, -1e4).logsumexp(1).mean()
        return {**terms, "probabilities": logits.detach().exp()}

    def _remembered(self, images: Tensor) -> Tensor:
        """A frozen body sees the same pictures again if they are only flipped, or held out."""
        keys = [hashlib.sha256(image.contiguous().numpy()).digest() for image in images]
        new = [number for number, key in enumerate(keys) if key not in self.memory]
        found = self.features(images[new]) if new else ()
        self.memory.update((keys[n], row.clone()) for n, row in zip(new, found, strict=True))
        features = torch.stack([self.memory[key] for key in keys])
        while len(self.memory) * features[0].nbytes > _MEMORY_BYTES:
            self.memory.popitem()
        return features

    @property
    def last_layer(self) -> Tensor:
        """(classes, features + 1): the weights, and the bias last."""
        assert self.last.bias is not None
        return torch.cat([self.last.weight[:, :, 0], self.last.bias[:, None]], 1).detach().clone()

    def set_last_layer(self, layer: Tensor) -> None:
        """Set it from shape (classes, features + 1), with the biases in the last column."""
        self.last.load_state_dict({"weight": layer[:, :-1, None], "bias": layer[:, -1]})
