"""Running a model's graph on the processor, with ONNX Runtime."""

import os
from functools import cache
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..core.volume import Array
from ..registry.card import Card
from ..registry.store import GRAPH_FILE, graphs_of, read_graph, read_weights
from ..util.threads import cores
from .runtime import Outputs


@cache
def onnx_runtime() -> Any:
    """The module `onnxruntime`, with its telemetry off."""
    # Its official builds report to their maker unless they are told otherwise before they load.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    # One pool of memory for all networks, so that each reuses what the last has freed.
    arena = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR
    memory = onnxruntime.OrtMemoryInfo("Cpu", arena, 0, onnxruntime.OrtMemType.DEFAULT)
    onnxruntime.create_and_register_allocator(memory, onnxruntime.OrtArenaCfg({}))
    return onnxruntime


class OnnxRuntime:
    """A `Runtime` that several threads may call at once."""

    def __init__(self, folder: Path, card: Card, full_precision: bool) -> None:
        read_weights(folder, card)  # For their checks. ONNX Runtime reads both files itself.
        name = GRAPH_FILE if full_precision else [*graphs_of(folder, card)][-1]
        read_graph(folder, card, name)
        onnxruntime, graph = onnx_runtime(), folder / name
        options = onnxruntime.SessionOptions()
        # These get one input at a time. Others get many, which their callers run side by side.
        options.intra_op_num_threads = cores() if card.task in ("find_organ", "outline") else 1
        options.enable_mem_pattern = False  # It would set memory aside for each new shape.
        options.log_severity_level = 4
        options.add_session_config_entry("session.use_env_allocators", "1")
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        except Exception as error:  # Its errors share no narrower class.
            raise InputError(f"ONNX Runtime cannot load {graph}: {error}") from error

    def __call__(self, images: Array) -> list[Outputs]:
        return [tuple(self._session.run(None, {"image": image})) for image in images]
