"""Where the cases of a batch are done: in a process beside this one, or on a Dask cluster."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Protocol

from ..core.errors import InputError
from .case import BatchSettings, CaseOutcome, describe_models, do_case
from .inputs import CaseInput

_CRASHED = CaseOutcome("failed", problem="Its process crashed, perhaps for lack of memory.")


class Runner(Protocol):
    def describe_models(self, settings: BatchSettings) -> tuple[str, str]: ...

    def do_cases(
        self, cases: Mapping[int, CaseInput], settings: BatchSettings
    ) -> Iterator[tuple[int, CaseOutcome]]:
        """Each case's number and outcome, as they finish."""

    def close(self) -> None: ...


class LocalRunner:
    """A case that crashes a decoder or exhausts the memory ends that process, not the batch."""

    def __init__(self) -> None:
        self._pool = self._new_pool()

    def describe_models(self, settings: BatchSettings) -> tuple[str, str]:
        return self._pool.submit(describe_models, settings).result()

    def do_cases(
        self, cases: Mapping[int, CaseInput], settings: BatchSettings
    ) -> Iterator[tuple[int, CaseOutcome]]:
        for number, given in cases.items():
            try:
                outcome = self._pool.submit(do_case, given, settings).result()
            except BrokenProcessPool:
                outcome, self._pool = _CRASHED, self._new_pool()
            yield number, outcome

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    @staticmethod
    def _new_pool() -> ProcessPoolExecutor:
        return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _end_with_parent)


def _end_with_parent() -> None:
    def watch() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl+C ends it at once, with no traceback.
    threading.Thread(target=watch, daemon=True).start()


class ClusterRunner:
    """Workers read the scans and write the results themselves, so only paths are sent."""

    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ModuleNotFoundError as error:
            raise InputError('A cluster needs Dask. Run: pip install ".[cluster]"') from error
        try:
            self._client = Client(address, timeout=10, set_as_default=False)  # type: ignore[no-untyped-call]
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"No Dask scheduler answers at {address}: {error}") from error

    def describe_models(self, settings: BatchSettings) -> tuple[str, str]:
        weights, processor = self._client.submit(describe_models, settings, pure=False).result()
        return weights, f"cluster ({processor})"

    def do_cases(
        self, cases: Mapping[int, CaseInput], settings: BatchSettings
    ) -> Iterator[tuple[int, CaseOutcome]]:
        from distributed import KilledWorker, as_completed

        numbers = {
            self._client.submit(do_case, given, settings, pure=False): number
            for number, given in cases.items()
        }
        for future in as_completed(list(numbers), loop=self._client.loop):  # type: ignore[no-untyped-call]
            if future.cancelled():
                raise InputError("The cluster went away. Run the same command to resume.")
            try:
                outcome = future.result()
            except KilledWorker:
                outcome = _CRASHED
            # Or the scheduler would do it again if its worker left.
            future.release()
            yield numbers.pop(future), outcome

    def close(self) -> None:
        self._client.close()  # type: ignore[no-untyped-call]
