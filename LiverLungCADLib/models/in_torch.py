"""Running a network in torch: on a GPU, or on the processor if the model has no graph."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from ..core.volume import Array
from ..registry.card import ClassifierCard, ModelCard
from .device import Device
from .folder import TorchModel
from .networks.base import Detector, Network
from .networks.classifier import Classifier
from .ready import CardKind, InferenceModel, InferenceSession
from .runtime import Detected, OutOfGpuMemory, Outputs
from .windows import STRIDE, boxes_in_windows, logits_in_windows, windows

_CONTEXT_VOXELS = 64  # About as far as our U-Nets see.
_ONE_AT_A_TIME = threading.RLock()  # The switches for TF32 hold for the whole process.


class TorchRuntime:
    """A `Runtime` that halves its work when the GPU's memory runs out. It alters the network."""

    def __init__(
        self, model: TorchModel[ModelCard | ClassifierCard, Network], device: Device
    ) -> None:
        self._card, self._network, self._device = model.card, model.network, device
        try:
            _tune(model.network, device)
        except RuntimeError as error:
            raise (OutOfGpuMemory() if _lacks_memory(error) else error) from None

    def __call__(self, images: Array) -> list[Outputs]:
        with _ONE_AT_A_TIME:
            try:
                return self._outputs(images)
            except RuntimeError as error:  # It holds on to the tensors until this block ends.
                if not _lacks_memory(error):
                    raise
            torch.cuda.empty_cache()
            if len(images) == 1:
                return [self._in_halves(images[0])]
            return [outputs for half in np.array_split(images, 2) for outputs in self(half)]

    @torch.no_grad()
    def _outputs(self, images: Array) -> list[Outputs]:
        network, card = self._network, self._card
        batch = torch.tensor(np.ascontiguousarray(images), device=self._device.handle)
        half = torch.autocast(batch.device.type, torch.float16, self._device.allows_half)
        with half, without_tf32():
            if card.task == "classify_slices":
                assert isinstance(network, Classifier) and isinstance(card, ClassifierCard)
                found = network.grad_cam(batch, card.abnormal)
            else:
                found = network.outputs(batch)
        return [tuple(tensor.float().cpu().numpy() for tensor in own) for own in found]

    def _in_halves(self, image: Array) -> Outputs:
        """Cut across its longest axis. A slice or a classifier's crop cannot be cut."""
        card, most = self._card, list(image.shape[-3:])
        longest = int(np.argmax(most))
        most[longest] = (most[longest] // (2 * STRIDE) + 1) * STRIDE + _CONTEXT_VOXELS
        can_be_cut = isinstance(card, ModelCard) and card.architecture.is_3d
        if not can_be_cut or most[longest] >= image.shape[-3:][longest]:
            raise OutOfGpuMemory
        halves = windows(image.shape[-3:], most, _CONTEXT_VOXELS)
        if isinstance(self._network, Detector):
            return boxes_in_windows(lambda part: Detected(*self(part[None])[0]), image, halves)[:3]
        return (logits_in_windows(lambda part: self(part[None])[0][0], image, halves),)


def in_torch(model: TorchModel[CardKind, Network], device: Device) -> InferenceModel[CardKind]:
    """Make a model ready that is in memory, and in no folder."""
    network = InferenceSession(model.card, device, lambda on: TorchRuntime(deepcopy(model), on))
    return InferenceModel(model.card, network)


@contextmanager
def without_tf32() -> Iterator[None]:
    """By default a GPU rounds the float32 of convolutions to ten bits."""
    switches: tuple[Any, ...] = (torch.backends.cudnn, torch.backends.cuda.matmul)
    before = [switch.allow_tf32 for switch in switches]
    for switch in switches:
        switch.allow_tf32 = False
    try:
        yield
    finally:
        for switch, allowed in zip(switches, before, strict=True):
            switch.allow_tf32 = allowed


def _lacks_memory(error: RuntimeError) -> bool:
    """CUDA itself, cuDNN and cuBLAS report it in their own words."""
    signs = ("out of memory", "alloc_failed", "allocation_failed", "unable to find an engine")
    return isinstance(error, torch.OutOfMemoryError) or any(s in str(error).lower() for s in signs)


def _tune(network: Network, device: Device) -> None:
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
    # Autocast would otherwise convert them again for every batch.
    for layer in network.modules():
        if device.allows_half and isinstance(layer, nn.Conv2d | nn.Conv3d):
            layer.half()
