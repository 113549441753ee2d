"""Exporting a network as a graph for ONNX Runtime. It points into the weights file."""

import io
import json
import warnings

import onnx
import torch
from torch import Tensor, nn
from torch.onnx import register_custom_op_symbolic  # type: ignore[attr-defined]

from ..core.card import Card, ClassifierCard
from ..registry.store import WEIGHTS_FILE
from .by_planes import compute_by_planes
from .network import Network
from .unet import LesionUNet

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
