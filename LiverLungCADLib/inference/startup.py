"""Loading PyTorch quickly, in our own processes."""

import gc
import sys
from importlib import import_module
from threading import Event

OWN_PROCESS = Event()
"""Set by the commands and the workers. A caller's process keeps its way of collecting garbage."""


def import_torch() -> None:
    """It makes a million objects that never die. Sifting them takes longer than a search does."""
    if OWN_PROCESS.is_set() and "torchvision" not in sys.modules:
        gc.disable()
        try:
            import_module("torchvision")
        finally:
            gc.freeze()
            gc.enable()
