"""The panel, in desktop Slicer or else in the test host, and how long a step holds it up."""

import os
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import slicer

HEADINGS = "Blocked, s | Main thread's CPU, s | Finished, s |\n|---|---|---|---|"
_FRAME_SECONDS, _DRAWN_SECONDS = 1 / 60, 0.05


class Timing(NamedTuple):
    """In seconds. `blocked` adds up the turns of the event loop that are longer than a frame."""

    blocked: float
    processor: float
    """The main thread's own time in those turns, which other programs' load changes least."""
    finished: float

    def __str__(self):
        return " | ".join(f"{seconds:.2f}" for seconds in self)


@contextmanager
def open_window():
    """Gives the panel and a temporary folder."""
    with TemporaryDirectory() as name:
        host = None
        if not hasattr(slicer, "app"):
            os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
            from slicer_host.application import start
            from slicer_host.window import MainWindow

            application, host = start(Path(name), testing=True), MainWindow()
        from LiverLungCADUI.selftests.support import clean_log, open_panel

        with clean_log():
            yield open_panel("LiverLungCAD"), Path(name)
        slicer.mrmlScene.Clear(0)
        if host:
            host.quit()
            application.quit()


def timed(action, is_finished=lambda: True, repeats=1):
    """The median, each time until the views are drawn."""
    return Timing(*np.median([_once(action, is_finished) for _ in range(repeats)], axis=0))


def _once(action, is_finished):
    start = time.perf_counter()
    turns = [_turn(action)]
    while not is_finished() or time.perf_counter() < turns[-1][-1] + _DRAWN_SECONDS:
        time.sleep(0.002)
        was_finished, turn = is_finished(), _turn(slicer.app.processEvents)
        if turn[0] > _FRAME_SECONDS or (is_finished() and not was_finished):
            turns.append(turn)
    blocked, processor, ends = zip(*turns, strict=True)
    return Timing(sum(blocked), sum(processor), ends[-1] - start)


def _turn(action):
    start, used = time.perf_counter(), time.thread_time()
    action()
    end = time.perf_counter()
    return end - start, time.thread_time() - used, end
