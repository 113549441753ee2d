"""Loading PyTorch quickly, for our own processes."""

import gc
from functools import cache
from importlib import import_module


@cache
def import_torch() -> None:
    """It makes a million objects that never die. Sifting them takes longer than a search does.

    This changes how the whole process collects garbage, so the library never calls it unasked.
    """
    gc.disable()
    try:
        import_module("torchvision")
    finally:
        gc.freeze()
        gc.enable()
