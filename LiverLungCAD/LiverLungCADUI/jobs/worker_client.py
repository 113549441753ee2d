"""Starting the worker, giving it jobs, and hearing from it without blocking Slicer."""

import os
import queue
import shutil
import subprocess
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
import slicer
from slicer.i18n import tr as _

import LiverLungCADLib
from LiverLungCADLib.core.errors import InputError, explain
from LiverLungCADLib.core.volume import Array
from LiverLungCADLib.registry.store import STORE_VARIABLE
from LiverLungCADLib.worker.protocol import (
    Cancel,
    Failed,
    Job,
    LacksVolumes,
    Message,
    Progressed,
    Reply,
)

from ..logic.settings import OTHER_PYTHON
from ..scene.observers import timer
from ..scene.volume import SceneVolume

START_SCRIPT = (
    "import sys; sys.path[0] = sys.argv[1]; from LiverLungCADLib.worker.server import main; main()"
)
_PATIENCE_SECONDS = 0.05


@dataclass(frozen=True)
class _Request:
    job: Job
    on_reply: Callable[[Reply], None]
    voxels: Mapping[str, Array]
    folder: str


class WorkerClient:
    """One process, which serves jobs of any kind in turn. If it dies, the next job replaces it."""

    def __init__(self) -> None:
        self.process: subprocess.Popen[bytes] | None = None
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._outbox: queue.Queue[bytes] = queue.Queue()
        self._log: deque[bytes] = deque(maxlen=5)
        self._other_python = ""
        self._number = 0
        self._open: dict[int, _Request] = {}
        self._sent: set[str] = set()
        """The keys of the voxels that this process has had. It may have let go of some."""
        self._poll = timer(40, self._drain, repeating=True)

    @property
    def busy(self) -> bool:
        return bool(self._open)

    def submit(
        self, job: Job, on_reply: Callable[[Reply], None], scans: Iterable[SceneVolume] = ()
    ) -> None:
        """`on_reply` hears of its progress, and then of its answer or failure.

        `scans` are those of the job's volumes. Each travels only if the worker lacks it.
        """
        self._submit(job, on_reply, {scan.key: scan.volume.voxels for scan in scans})

    def cancel(self, job: Job) -> None:
        """Nothing more is heard of it. Other jobs go on."""
        for number in [number for number, request in self._open.items() if request.job is job]:
            self._send(Message(number, Cancel()))
            self._finish(number)

    def retire(self) -> None:
        """End the process unless it is at work. The next job starts a new one."""
        if not self.busy:
            self.close()

    def close(self) -> None:
        """Closing its input ends the worker; killing the launcher would leave it running."""
        for number in list(self._open):
            self._finish(number)
        if self.process is not None:
            self._outbox.put(b"")
            time.sleep(_PATIENCE_SECONDS)  # For the thread that closes the pipe.
        self._poll.stop()
        self.process = None

    @property
    def _is_outdated(self) -> bool:
        return self._other_python != OTHER_PYTHON.get()

    def _submit(
        self, job: Job, on_reply: Callable[[Reply], None], voxels: Mapping[str, Array]
    ) -> None:
        # While jobs are open, `_drain` is still to report the death to them.
        if self.process and (self.process.poll() is not None or self._is_outdated):
            self.retire()
        if self.process is None:
            self._start()
        self._number += 1
        folder = tempfile.mkdtemp(prefix="liverlungcad-")
        self._open[self._number] = _Request(job, on_reply, voxels, folder)
        try:
            for key in voxels.keys() - self._sent:
                np.save(Path(folder, f"{key}.npy"), voxels[key])
        except OSError:
            self._finish(self._number)
            raise
        self._sent |= voxels.keys()
        self._send(Message(self._number, job, folder))

    def _start(self) -> None:
        self._sent = set()
        self._other_python = OTHER_PYTHON.get()
        library, pipe = str(Path(LiverLungCADLib.__file__).parents[1]), subprocess.PIPE
        self.process = start_python(self._other_python, ["-c", START_SCRIPT, library], stdin=pipe)
        self._lines, self._outbox, self._log = queue.SimpleQueue(), queue.Queue(), deque(maxlen=5)
        for work, *arguments in (
            (_pump, self.process.stdout, self._lines.put),
            (_pump, self.process.stderr, self._log.append),
            (_feed, self.process.stdin, self._outbox),
        ):
            threading.Thread(target=work, args=arguments, daemon=True).start()

    def _send(self, message: Message) -> None:
        """From a thread, because a worker that is still starting does not empty its pipe."""
        self._outbox.put(message.to_line())
        self._poll.start()

    def _drain(self) -> None:
        # Slicer holds Python's lock while it idles, so the threads at the pipes need a turn.
        time.sleep(0.002)
        if not self._open and not self._outbox.unfinished_tasks:
            self._poll.stop()
        while self._open and not self._lines.empty():
            if not (line := self._lines.get()):
                self._report_death()
            elif line.startswith(b'{"number"') and line.endswith(b"\n"):
                number, reply, _folder = Message.from_line(line)
                if number in self._open and isinstance(reply, Reply):
                    self._deliver(number, reply)

    def _deliver(self, number: int, reply: Reply) -> None:
        request = self._open[number]
        if not isinstance(reply, Progressed):
            self._finish(number)
        if isinstance(reply, LacksVolumes):
            self._sent -= request.voxels.keys()
            try:
                self._submit(request.job, request.on_reply, request.voxels)
            except (InputError, OSError) as error:
                request.on_reply(Failed(explain(error)))
        else:
            request.on_reply(reply)

    def _report_death(self) -> None:
        log = b"".join(self._log).decode(errors="replace").strip()
        message = _("The background process stopped. It starts afresh when you try again.")
        lost = list(self._open.values())
        self.close()
        for request in lost:
            request.on_reply(Failed(f"{message}\n{log}".strip()))

    def _finish(self, number: int) -> None:
        shutil.rmtree(self._open.pop(number).folder, ignore_errors=True)


def start_python(other: str, arguments: list[str], stdin: int) -> subprocess.Popen[bytes]:
    """Slicer's Python, or the `other` one, with its output and errors in pipes."""
    if (python := shutil.which(other or "PythonSlicer")) is None:
        raise InputError(_("{python} was not found.").format(python=other or "PythonSlicer"))
    environment = None
    if other:  # Slicer's own variables would make it load Slicer's libraries.
        environment = slicer.util.startupEnvironment()
        environment |= {name: os.environ[name] for name in {STORE_VARIABLE} & os.environ.keys()}
    return subprocess.Popen(
        [python, *arguments],
        stdin=stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=environment,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),  # On Windows.
    )


def _feed(pipe: IO[bytes], outbox: queue.Queue[bytes]) -> None:
    """Write each line, and close the pipe at an empty one."""
    with suppress(OSError), pipe:  # If the worker is dead, `_drain` says so.
        while line := outbox.get():
            with suppress(OSError):
                pipe.write(line)
                pipe.flush()
            outbox.task_done()


def _pump(pipe: IO[bytes], deliver: Callable[[bytes], None]) -> None:
    """Pass on each line, then an empty one for the end."""
    with pipe:
        for line in pipe:
            deliver(line)
    deliver(b"")
