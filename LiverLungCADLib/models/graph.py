"""Exporting a network as a graph for ONNX Runtime. It points into the weights file."""

import io
import json
import warnings
from functools import partial
from typing import Any

import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.onnx import register_custom_op_symbolic  # type: ignore[attr-defined]

from ..registry.card import Card, ClassifierCard
from ..registry.store import WEIGHTS_FILE
from .networks.base import Network
from .networks.unet import LesionUNet, UNet

_OPSET = 17
_STORED_TYPES = {"F16": onnx.TensorProto.FLOAT16, "F32": onnx.TensorProto.FLOAT}


class _OneImage(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        return self.network.outputs(image[None])[0]


def can_have_graph(card: Card) -> bool:
    """Grad-CAM needs torch's gradients, and AlexNet's pool does not export."""
    if isinstance(card, ClassifierCard):
        return card.architecture.kind != "alexnet" and card.task != "classify_slices"
    return card.architecture.network.graph_input is not None


def example_image(card: Card) -> tuple[Tensor, str]:
    """Noise in a shape that the graph takes, and those of its axes that may have any size."""
    shape: tuple[int, ...]
    if isinstance(card, ClassifierCard):
        shape, free = card.input.size, ""
    else:
        kind = card.architecture.network
        shape, free = kind.graph_input or (), kind.free_axes
        shape = shape if card.architecture.is_3d else (card.architecture.slices, *shape[1:])
    return torch.randn(shape, generator=torch.Generator().manual_seed(0)), free


def export_graph(network: Network, card: Card, weights: bytes) -> bytes:
    """The network on one image. It may alter the network."""
    (image, free), content = example_image(card), io.BytesIO()
    if isinstance(network, LesionUNet):
        compute_by_planes(network)
    # A layout in memory means nothing to a graph.
    register_custom_op_symbolic("aten::contiguous", lambda _, x, layout: x, _OPSET)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            _OneImage(network).eval(),
            (image,),
            content,  # type: ignore[arg-type]
            input_names=["image"],
            dynamic_axes={"image": {image.ndim - n: axis for n, axis in enumerate(free, 1)}},
            opset_version=_OPSET,
            do_constant_folding=False,  # It would make new weights of the stored ones.
            dynamo=False,
        )
    model = onnx.load_from_string(content.getvalue())
    _point_into(weights, model.graph)
    return bytes(model.SerializeToString())


def _point_into(weights: bytes, graph: onnx.GraphProto) -> None:
    """Replace each weight by its place in the safetensors file, and a cast to float32."""
    start = 8 + int.from_bytes(weights[:8], "little")
    index = json.loads(weights[8:start])
    for tensor in graph.initializer:
        entry = index[tensor.name.removeprefix("network.")]
        first, last = entry["data_offsets"]
        used_as, tensor.name = tensor.name, f"{tensor.name}.stored"
        cast = onnx.helper.make_node("Cast", [tensor.name], [used_as], to=tensor.data_type)
        graph.node.insert(0, cast)
        tensor.data_type = _STORED_TYPES[entry["dtype"]]
        onnx.external_data_helper.set_external_data(
            tensor, WEIGHTS_FILE, start + first, last - first
        )
        tensor.ClearField("raw_data")


class _Planes(list[Tensor]):
    """A volume of features, as one tensor of shape (n, c, y, x) for each slice."""

    def __add__(self, other: Any) -> Any:
        return _Planes(map(torch.add, self, other))


def compute_by_planes(network: UNet) -> None:
    """Change how its layers compute. They keep their weights, and the names of these."""
    for layer in network.modules():
        changed: Any = layer
        if layer is network.logits:
            changed.forward = partial(_logits, layer)
        elif isinstance(layer, nn.ConvTranspose3d):
            changed.forward = partial(_up, layer)
        elif isinstance(layer, nn.Sequential) and isinstance(layer[0], nn.Conv3d):
            changed.forward = partial(_convolution, layer[0], layer[1])


def _convolution(layer: Any, norm: Any, features: Tensor | _Planes) -> _Planes:
    """With its batch norm and ReLU. A slice's neighbours enter as further channels."""
    planes = features.unbind(2) if isinstance(features, Tensor) else features
    gain = norm.weight / (norm.running_var + norm.eps).sqrt()
    bias, taps = norm.bias - norm.running_mean * gain, layer.weight * gain.reshape(-1, 1, 1, 1, 1)
    kernels: dict[range, Tensor] = {}
    outputs = _Planes()
    for z in range(0, len(planes), layer.stride[0]):
        used = range(z == 0, 3 - (z == len(planes) - 1))
        if used not in kernels:
            kernels[used] = torch.cat([taps[:, :, k] for k in used], 1)
        around = torch.cat([planes[z + k - 1] for k in used], 1)
        outputs.append(functional.conv2d(around, kernels[used], bias, layer.stride[1:], 1).relu())
    return outputs


def _up(layer: Any, planes: _Planes) -> _Planes:
    """Its kernel is as large as its stride, so each slice gives slices of its own."""
    taps = layer.weight.unbind(2)
    return _Planes(
        functional.conv_transpose2d(plane, tap, layer.bias, layer.stride[1:])
        for plane in planes
        for tap in taps
    )


def _logits(layer: Any, planes: _Planes) -> Tensor:
    kernel = layer.weight[:, :, 0]
    return torch.stack([functional.conv2d(plane, kernel, layer.bias) for plane in planes], 2)
