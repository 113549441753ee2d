"""Sharing work among the processor's cores, and setting our own processes up for that."""

import atexit
import gc
import os
import sys
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from threading import Thread
from typing import Any, TypeVar

Item = TypeVar("Item")
Answer = TypeVar("Answer")

# More would gain little on one scan, and each needs memory of its own.
_MOST_CORES = 8


def cores() -> int:
    """How many cores this process should use. As in other libraries, OMP_NUM_THREADS sets it."""
    if (stated := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        return max(1, int(stated))
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(usable or 1, _MOST_CORES)


def in_parallel(work: Callable[[Item], Answer], items: Collection[Item]) -> Iterator[Answer]:
    """As `map`, in threads. What has not begun is dropped if the caller stops, or one fails."""
    if min(cores(), len(items)) < 2:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(cores()) as pool:
        yield from pool.map(work, items)


def in_background(work: Callable[..., Answer], *arguments: Any) -> Future[Answer]:
    """Begin it in a thread of its own. Its answer or its error comes with `result()`."""
    pool = ThreadPoolExecutor(1)
    begun = pool.submit(work, *arguments)
    pool.shutdown(wait=False)
    return begun


@cache
def tune_process() -> None:
    """Tune the garbage collector and threads, before numpy loads. Never in a caller's process."""
    # Imports make a million objects that never die, and sifting them often is slow.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    # A thread that reads the scan must not wait long for the one that imports.
    sys.setswitchinterval(2e-4)
    # Our matrices are small, and idle BLAS threads would spin on the cores that our own need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def end_with_parent() -> None:
    """End this process, which `multiprocessing` started, as soon as its parent is killed."""
    import multiprocessing

    def watch() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    Thread(target=watch, daemon=True).start()
