"""Exporting a network as a graph for ONNX Runtime, which points into the weights file.

A detector can have a second graph, with its wide convolutions in 8-bit integers.
"""

import io
import json
import logging
import re
import warnings
from collections.abc import Iterable
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.onnx import register_custom_op_symbolic  # type: ignore[attr-defined]

from ..core.volume import Array
from ..registry.card import CARD_FILE, CARD_VERSION, Card, ClassifierCard, read_card
from ..registry.store import GRAPH_FILE, INT8_GRAPH_FILE, WEIGHTS_FILE, graph_hash, has_graph
from ..util.files import scratch_folder, write_atomically
from ..util.records import to_json
from .in_onnx import onnx_runtime
from .networks.base import Network
from .networks.unet import LesionUNet, UNet

_OPSET = 17
_STORED_TYPES = {"F16": onnx.TensorProto.FLOAT16, "F32": onnx.TensorProto.FLOAT}
_BODY = re.compile(r"/backbone/|^/network/((down|up|merge)\.|Add)")
"""In the names of the nodes that are quantised: a backbone, or a U-Net's levels and skips.

The heads give boxes and scores, and keep their precision.
"""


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


def write_quantised_graph(folder: Path, images: Iterable[Array]) -> None:
    """Add the quantised graph to a model's folder, unless it has one or its network cannot.

    The ranges of the layers are taken from `images`, which are inputs such as the network gets.
    """
    card = read_card(folder)
    if card.int8_graph_sha256 or not has_graph(folder, card):
        return
    runtime = onnx_runtime()
    from onnxruntime import quantization

    depth = len(example_image(card)[0])  # A graph takes a fixed number of slices.

    class Images(quantization.CalibrationDataReader):  # type: ignore[misc]
        inputs = (np.resize(image, (depth, *image.shape[1:])) for image in images)

        def get_next(self) -> dict[str, Any] | None:
            return next(({"image": image} for image in self.inputs), None)

    with scratch_folder() as scratch, redirect_stdout(io.StringIO()):
        folded, quantised = scratch / "folded.onnx", scratch / "quantised.onnx"
        # Loading it folds the batch norms into their convolutions.
        options = runtime.SessionOptions()
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath, options.log_severity_level = str(folded), 4
        with_weights = onnx.load(folder / GRAPH_FILE).SerializeToString()
        runtime.InferenceSession(with_weights, options, ["CPUExecutionProvider"])
        nodes = [node.name for node in onnx.load(folded).graph.node if _BODY.search(node.name)]
        if not nodes:
            return
        logging.disable(logging.WARNING)  # It advises a step that fails on a detector's graph.
        try:
            # With 7-bit weights no sum overflows on a processor without VNNI.
            quantization.quantize_static(
                folded,
                quantised,
                Images(),
                nodes_to_quantize=nodes,
                per_channel=True,
                reduce_range=True,
                activation_type=quantization.QuantType.QUInt8,
            )
        finally:
            logging.disable(logging.NOTSET)
        graph = quantised.read_bytes()
    card = replace(card, int8_graph_sha256=graph_hash(graph, card))
    write_atomically(
        {folder / INT8_GRAPH_FILE: graph, folder / CARD_FILE: to_json(card, CARD_VERSION)}
    )
