"""Where the cases of a batch are done: in this process, in one beside it, or on a Dask cluster."""

import multiprocessing
import os
import signal
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

from ..core.errors import InputError
from ..util.threads import end_with_parent, tune_process
from .case import BatchSettings, CaseOutcome, describe_models, do_case
from .inputs import CaseInput

Answer = TypeVar("Answer")

LEAST_WORKER_GB = 2
PATIENCE_SECONDS = 60.0
_CRASHED = CaseOutcome("failed", problem="Its process crashed, perhaps for lack of memory.")


class InProcessRunner:
    """Does the cases in this process, since a new one would run a caller's script again."""

    def describe_models(self, settings: BatchSettings) -> str:
        return describe_models(settings)

    def do_cases(
        self, cases: Mapping[int, CaseInput], settings: BatchSettings
    ) -> Iterator[tuple[int, CaseOutcome]]:
        return ((number, do_case(given, settings)) for number, given in cases.items())

    def close(self) -> None:
        """It holds nothing."""


class LocalRunner:
    """Does the cases in a second process, so that a crash ends that process and not the batch."""

    def __init__(self) -> None:
        self._pool = _new_pool()

    def describe_models(self, settings: BatchSettings) -> str:
        """The processor that runs them, in words. Raises if they cannot be used."""
        return self._pool.submit(describe_models, settings).result()

    def do_cases(
        self, cases: Mapping[int, CaseInput], settings: BatchSettings
    ) -> Iterator[tuple[int, CaseOutcome]]:
        """Each case's number and outcome, as they finish."""
        for number, given in cases.items():
            try:
                outcome = self._pool.submit(do_case, given, settings).result()
            except BrokenProcessPool:
                outcome, self._pool = _CRASHED, _new_pool()
            yield number, outcome

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)


def _new_pool() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _begin_process)


def _begin_process() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl+C ends it at once, with no traceback.
    end_with_parent()
    tune_process()


class ClusterRunner:
    """As `LocalRunner`. Workers read the scans and write the results, so only paths are sent."""

    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ModuleNotFoundError as error:
            raise InputError('A cluster needs Dask. Run: pip install ".[cluster]"') from error
        try:
            self._client = Client(address, timeout=10, set_as_default=False)  # type: ignore[no-untyped-call]
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"No Dask scheduler answers at {address}: {error}") from error

    def describe_models(self, settings: BatchSettings) -> str:
        from distributed import KilledWorker

        (future,) = self._finished([self._submit(describe_models, settings)])
        try:
            return f"cluster ({future.result()})"
        except KilledWorker as error:
            raise InputError("The cluster's workers crash while they load the models.") from error

    def do_cases(
        self, cases: Mapping[int, CaseInput], settings: BatchSettings
    ) -> Iterator[tuple[int, CaseOutcome]]:
        from distributed import KilledWorker

        numbers = {self._submit(do_case, given, settings): n for n, given in cases.items()}
        for future in self._finished(list(numbers)):
            try:
                outcome = future.result()
            except KilledWorker:
                outcome = _CRASHED
            # Or the scheduler would do it again if its worker left.
            future.release()
            yield numbers.pop(future), outcome

    def close(self) -> None:
        self._client.close()  # type: ignore[no-untyped-call]

    def _submit(self, task: Callable[..., object], *arguments: object) -> Any:
        return self._client.submit(_with_its_cores, task, *arguments, pure=False)

    def _finished(self, futures: Collection[Any]) -> Iterator[Any]:
        """As they finish. Dask itself would wait for ever on workers that are paused or gone."""
        waiting, last_alive = set(futures), time.monotonic()
        while waiting:
            if any(future.cancelled() for future in waiting):
                raise InputError("The cluster went away. Run the same command to resume.")
            if self._is_working():
                last_alive = time.monotonic()
            elif time.monotonic() - last_alive > PATIENCE_SECONDS:
                raise InputError(
                    "The cluster has no worker, or all are paused for lack of memory. "
                    "Start others, and run the same command to resume."
                )
            done = {future for future in waiting if future.done() and not future.cancelled()}
            waiting -= done
            yield from done
            if waiting:
                time.sleep(0.5)

    def _is_working(self) -> bool:
        try:
            workers = self._client.scheduler_info(n_workers=-1).get("workers", {})
        except OSError:  # The scheduler may come back.
            return False
        for address, worker in workers.items():
            if 0 < (limit := (worker["memory_limit"] or 0) / 1e9) < LEAST_WORKER_GB:
                raise InputError(
                    f"The worker at {address} may use {limit:.1f} GB of memory, and a case needs "
                    f"{LEAST_WORKER_GB} GB or more. Start it with --memory-limit 0, for no limit."
                )
        return any(
            worker["status"] == "running" or worker["metrics"]["task_counts"].get("executing")
            for worker in workers.values()
        )


Runner = InProcessRunner | LocalRunner | ClusterRunner


def _with_its_cores(task: Callable[..., Answer], *arguments: object) -> Answer:
    """Dask starts a worker with one thread for its libraries. It gets its share of the machine."""
    tune_process()
    from dask.system import CPU_COUNT
    from distributed import get_worker

    worker = get_worker()
    if worker.nanny and os.environ.get("OMP_NUM_THREADS") == "1":
        workers = worker.client.scheduler_info(n_workers=-1)["workers"]
        host = workers[worker.address]["host"]
        share = CPU_COUNT // sum(other["host"] == host for other in workers.values())
        # torch, which runs bundles and models without a graph, heeds the second.
        os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = str(max(1, share))
    return task(*arguments)
