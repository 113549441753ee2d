"""Starting the worker, giving it jobs, and hearing from it without blocking Slicer."""

import json
import queue
import shutil
import subprocess
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Self

import numpy as np
from slicer.i18n import tr as _

import LiverLungCADLib
from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.core.records import from_plain
from LiverLungCADLib.core.volume import Volume
from LiverLungCADLib.worker.protocol import Grid, Job, JobVolume, Reply, Request, to_line

from ..scene.observers import timer
from ..scene.volume import SceneVolume

_START = (
    "import sys; sys.path[0] = sys.argv[1]; from LiverLungCADLib.worker.server import main; main()"
)


class WorkerClient:
    """One process, which serves jobs of any kind in turn. If it dies, the next job replaces it."""

    def __init__(self) -> None:
        self.process: subprocess.Popen[bytes] | None = None
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._log: deque[bytes] = deque(maxlen=5)
        self._number = 0
        self._open: dict[int, tuple[Job, Callable[[Reply], None]]] = {}
        self._poll = timer(40, self._drain, repeating=True)

    @property
    def busy(self) -> bool:
        return bool(self._open)

    def submit(self, job: Job, on_reply: Callable[[Reply], None]) -> None:
        """`on_reply` hears of its progress, and then of its answer or error."""
        # While jobs are open, `_drain` is still to report the death to them.
        if self.process is None or (self.process.poll() is not None and not self.busy):
            self._start()
        self._number += 1
        self._open[self._number] = (job, on_reply)
        self._send(Request(self._number, type(job).__name__, job))
        self._poll.start()

    def cancel(self, job: Job) -> None:
        """Nothing more is heard of it. Other jobs go on."""
        for number in [number for number, (its_job, _hear) in self._open.items() if its_job is job]:
            self._send(Request(number))
            self._finish(number)

    def close(self) -> None:
        """Closing its input ends the worker; killing the launcher would leave it running."""
        for number in list(self._open):
            self._finish(number)
        if self.process is not None and self.process.stdin is not None:
            with suppress(OSError):
                self.process.stdin.close()
        self.process = None

    def _start(self) -> None:
        python = shutil.which("PythonSlicer")
        if python is None:
            raise InputError(_("Slicer's Python, PythonSlicer, is not on the PATH."))
        hidden = getattr(subprocess, "CREATE_NO_WINDOW", 0)  # On Windows.
        library, pipe = str(Path(LiverLungCADLib.__file__).parents[1]), subprocess.PIPE
        self.process = subprocess.Popen(
            [python, "-c", _START, library], -1, None, pipe, pipe, pipe, creationflags=hidden
        )
        self._lines, self._log = queue.SimpleQueue(), deque(maxlen=5)
        pairs = ((self.process.stdout, self._lines.put), (self.process.stderr, self._log.append))
        for pair in pairs:
            threading.Thread(target=_pump, args=pair, daemon=True).start()

    def _send(self, request: Request) -> None:
        assert self.process is not None and self.process.stdin is not None
        with suppress(OSError):  # If the worker is dead, `_drain` says so.
            self.process.stdin.write(to_line(request))
            self.process.stdin.flush()

    def _drain(self) -> None:
        # Slicer holds Python's lock while it idles, so the threads that read the pipes need a turn.
        time.sleep(0.002)
        while self._open and not self._lines.empty():
            if not (line := self._lines.get()):
                self._report_death()
            elif line.startswith(b'{"number"') and line.endswith(b"\n"):
                reply = from_plain(Reply, json.loads(line))
                if reply.number in self._open:
                    _job, on_reply = self._open[reply.number]
                    if not reply.stage:
                        self._finish(reply.number)
                    on_reply(reply)

    def _report_death(self) -> None:
        log = b"".join(self._log).decode(errors="replace").strip()
        message = _("The background process stopped. It starts afresh when you try again.")
        lost = dict(self._open)
        self.close()
        for number, (_job, on_reply) in lost.items():
            on_reply(Reply(number, error=f"{message}\n{log}".strip()))

    def _finish(self, number: int) -> None:
        job, _on_reply = self._open.pop(number)
        if job.folder:
            shutil.rmtree(job.folder, ignore_errors=True)
        if not self._open:
            self._poll.stop()


def _pump(pipe: IO[bytes], deliver: Callable[[bytes], None]) -> None:
    """Pass on each line, then an empty one for the end."""
    with pipe:
        for line in pipe:
            deliver(line)
    deliver(b"")


class JobDirectory:
    """Pack it in a `with` block, which leaves nothing behind if the job cannot be sent."""

    def __enter__(self) -> Self:
        self.folder, self._count = tempfile.mkdtemp(prefix="liverlungcad-"), 0
        return self

    def __exit__(self, failure: object, *_details: object) -> None:
        if failure is not None:
            shutil.rmtree(self.folder, ignore_errors=True)

    def grid(self, volume: Volume) -> Grid:
        self._count += 1
        np.save(Path(self.folder, file := f"{self._count}.npy"), volume.voxels)
        return Grid(file, tuple(map(tuple, volume.affine.tolist())))

    def scan(self, volume: SceneVolume) -> JobVolume:
        ct, tags = volume.volume, (volume.study, vars(volume.acquisition))
        return JobVolume(self.grid(ct), volume.name, ct.instance_uids, ct.notes, *tags)
