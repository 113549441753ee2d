"""Starting the worker, giving it jobs, and hearing from it without blocking Slicer."""

import json
import queue
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

import numpy as np
from slicer.i18n import tr as _

import LiverLungCADLib
from LiverLungCADLib.core.card import Organ
from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.core.jobs import Job, JobVolume, Reply, Request, to_line
from LiverLungCADLib.core.labels import Labels
from LiverLungCADLib.core.records import from_plain

from .observers import timer
from .scene_volume import SceneVolume

_START = (
    "import sys; sys.path[0] = sys.argv[1]; from LiverLungCADLib.cli.worker import main; main()"
)


def make_job(
    volumes: Sequence[SceneVolume], labels: Labels, organ: Organ, device: str, models: Sequence[str]
) -> Job:
    folder = tempfile.mkdtemp(prefix="liverlungcad-")
    parts = []
    for number, one in enumerate(volumes):
        scan, file = one.volume, f"{number}.npy"
        try:
            np.save(Path(folder) / file, scan.voxels)
        except OSError:
            shutil.rmtree(folder)
            raise
        affine = tuple(map(tuple, scan.affine.tolist()))
        facts = (scan.instance_uids, scan.notes, one.study, vars(one.acquisition))
        parts.append(JobVolume(file, one.name, affine, *facts))
    known = Labels(labels.volumes) if labels.modified else None
    return Job(folder, organ, tuple(parts), known, device, tuple(models))


class WorkerClient:
    """One job at a time. A worker that has died is replaced for the next."""

    def __init__(self) -> None:
        self.process: subprocess.Popen[bytes] | None = None
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._log: deque[bytes] = deque(maxlen=5)
        self._number = 0
        self._running: tuple[Job, Callable[[Reply], None]] | None = None
        self._poll = timer(40, self._drain, repeating=True)

    @property
    def busy(self) -> bool:
        return self._running is not None

    def submit(self, job: Job, on_reply: Callable[[Reply], None]) -> None:
        self._finish()
        self._running = (job, on_reply)
        try:
            if self.process is None or self.process.poll() is not None:
                self._start()
        except (OSError, InputError):
            self._finish()
            raise
        self._send(job)
        self._poll.start()

    def cancel(self) -> None:
        if self.busy:
            self._send(None)
            self._finish()

    def close(self) -> None:
        """Closing its input ends the worker; killing the launcher would leave it running."""
        self._finish()
        if self.process is not None and self.process.stdin is not None:
            with suppress(OSError):
                self.process.stdin.close()
        self.process = None

    def _start(self) -> None:
        python = shutil.which("PythonSlicer")
        if python is None:
            raise InputError(_("Slicer's Python, PythonSlicer, is not on the PATH."))
        hidden = 0
        if sys.platform == "win32":
            hidden = subprocess.CREATE_NO_WINDOW
        library, pipe = str(Path(LiverLungCADLib.__file__).parents[1]), subprocess.PIPE
        self.process = subprocess.Popen(
            [python, "-c", _START, library], -1, None, pipe, pipe, pipe, creationflags=hidden
        )
        self._lines, self._log = queue.SimpleQueue(), deque(maxlen=5)
        pairs = ((self.process.stdout, self._lines.put), (self.process.stderr, self._log.append))
        for pair in pairs:
            threading.Thread(target=_pump, args=pair, daemon=True).start()

    def _send(self, job: Job | None) -> None:
        self._number += 1
        assert self.process is not None and self.process.stdin is not None
        with suppress(OSError):  # If the worker is dead, `_drain` says so.
            self.process.stdin.write(to_line(Request(self._number, job)))
            self.process.stdin.flush()

    def _drain(self) -> None:
        # Slicer holds Python's lock while it idles, so the threads that read the pipes need a turn.
        time.sleep(0.002)
        while self._running is not None and not self._lines.empty():
            line, (_job, on_reply) = self._lines.get(), self._running
            if not line:
                log = b"".join(self._log).decode(errors="replace").strip()
                message = _("The detection process stopped. Press Detect to start it afresh.")
                self.close()
                on_reply(Reply(self._number, error=f"{message}\n{log}".strip()))
            elif line.startswith(b'{"number"') and line.endswith(b"\n"):
                reply = from_plain(Reply, json.loads(line))
                if reply.number == self._number:
                    if reply.results is not None or reply.error is not None:
                        self._finish()
                    on_reply(reply)

    def _finish(self) -> None:
        self._poll.stop()
        if self._running is not None:
            shutil.rmtree(self._running[0].folder, ignore_errors=True)
        self._running = None


def _pump(pipe: IO[bytes], deliver: Callable[[bytes], None]) -> None:
    """Pass on each line, then an empty one for the end."""
    with pipe:
        for line in pipe:
            deliver(line)
    deliver(b"")
