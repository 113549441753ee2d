"""Starting our own processes: they load PyTorch quickly, and do not outlive their parent."""

import gc
import multiprocessing
import os
import sys
from importlib import import_module
from threading import Event, Thread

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


def end_with_parent() -> None:
    """For a process that `multiprocessing` started, in case its parent is killed."""

    def watch() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    Thread(target=watch, daemon=True).start()
