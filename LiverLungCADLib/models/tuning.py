"""Making a trained network fast. It cannot be trained or saved afterwards."""

from itertools import pairwise

from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from .device import Device
from .network import Network


class FullPrecision:
    """Marks a network that runs in float32 on every device."""


def tune_for_inference(network: Network, device: Device) -> None:
    """Fold batch norms into their convolutions, and put the weights channels-last on the device."""
    network.eval().requires_grad_(False)
    for parent in list(network.modules()):
        # In all our networks, a norm that is registered straight after a convolution follows it.
        for (name, layer), (norm_name, norm) in pairwise(list(parent.named_children())):
            if isinstance(layer, nn.Conv2d | nn.Conv3d):
                if isinstance(norm, nn.BatchNorm2d | nn.BatchNorm3d):
                    setattr(parent, name, fuse_conv_bn_eval(layer, norm))
                    setattr(parent, norm_name, nn.Identity())
    network.to(device.handle).channels_last()
    if isinstance(network, FullPrecision):
        return
    # Autocast would otherwise convert them again for every batch.
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.Conv3d):
            layer.to(device.dtype)
