"""Any body, with one last layer that training or a swarm sets."""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..core.classifier_spec import ClassifierArchitecture, Framing
from ..core.lesion_types import BENIGN_TYPES, MALIGNANT_TYPES
from .network import Batch, Network

# As is usual in transfer learning, their last layer sees every place of the last map.
_UNPOOLED = ("vgg16", "vgg19", "xception")


class Classifier(Network):
    def __init__(
        self, architecture: ClassifierArchitecture, framing: Framing, classes: Sequence[str]
    ) -> None:
        from .bodies import build_body  # torchvision takes a second to load.

        super().__init__()
        self.architecture = architecture
        self.trains_in_bfloat16 = not architecture.is_3d
        self.body = build_body(architecture, framing.size[1])
        with torch.no_grad():
            width = self.eval().features(torch.zeros(1, *framing.size)).shape[1]
        self.last = nn.Conv1d(width, len(classes), 1)  # A convolution: FireNet has no dense layer.
        self.body.requires_grad_(not architecture.frozen)
        sides = [[name in side for name in classes] for side in (BENIGN_TYPES, MALIGNANT_TYPES)]
        self.has_two_levels = all(map(any, sides)) and len(classes) > 2
        self.levels: Tensor
        self.register_buffer(
            "levels", torch.tensor(sides[1]).long() * 2 + torch.tensor(sides[0]), False
        )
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

    def maps(self, images: Tensor) -> Tensor:
        """The body's output for images of shape (n, slices, y, x)."""
        images = images[:, None] if self.architecture.is_3d else images.expand(-1, 3, -1, -1)
        layout = torch.channels_last_3d if self.architecture.is_3d else torch.channels_last
        return torch.as_tensor(self.body(images.contiguous(memory_format=layout)))

    def features_in(self, maps: Tensor) -> Tensor:
        if maps.ndim == 2 or self.architecture.kind in _UNPOOLED:
            return maps.flatten(1).float()
        return maps.flatten(2).float().mean(2)

    def features(self, images: Tensor) -> Tensor:
        return self.features_in(self.maps(images))

    def logits_from(self, features: Tensor) -> Tensor:
        return torch.as_tensor(self.last(features[:, :, None]))[:, :, 0].float()

    def forward(self, images: Tensor) -> Tensor:
        return self.logits_from(self.features(images))

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        logits, classes = self(batch["images"]).log_softmax(1), batch["classes"]
        terms = {"class": functional.nll_loss(logits, classes)}
        if self.has_two_levels:
            other_level = self.levels != self.levels[classes, None]
            terms["malignancy"] = -logits.masked_fill(other_level, -1e4).logsumexp(1).mean()
        return {**terms, "probabilities": logits.detach().exp()}

    @property
    def last_layer(self) -> Tensor:
        """(classes, features + 1): the weights, and the bias last."""
        assert self.last.bias is not None
        return torch.cat([self.last.weight[:, :, 0], self.last.bias[:, None]], 1).detach().clone()

    def set_last_layer(self, layer: Tensor) -> None:
        self.last.load_state_dict({"weight": layer[:, :-1, None], "bias": layer[:, -1]})
