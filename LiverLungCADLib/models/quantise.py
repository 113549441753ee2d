"""A second graph for a detector, with its wide convolutions in 8-bit integers."""

import io
import logging
import re
from collections.abc import Iterable
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from ..core.volume import Array
from ..registry.card import CARD_FILE, CARD_VERSION, read_card
from ..registry.store import GRAPH_FILE, INT8_GRAPH_FILE, graph_hash, has_graph
from ..util.files import scratch_folder, write_atomically
from ..util.records import to_json
from .graph import example_image
from .in_onnx import onnx_runtime

_BODY = re.compile(r"/backbone/|^/network/((down|up|merge)\.|Add)")
"""In the names of the nodes that are quantised: a backbone, or a U-Net's levels and skips.

The heads give boxes and scores, and keep their precision.
"""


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
