"""FireNet, the small 2D network that classifies liver lesions in the second paper."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import Conv2dNormActivation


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
