"""Several processes, on one machine or more, that share each batch through Lightning's DDP.

Lightning's launchers do not suit a training of several stages that Slicer's worker runs. One runs
the whole command again in each process. The other moves the first rank out of the caller's
process, away from its progress and cancelling. Both meet at a port that is open to the network.
"""

import multiprocessing
import os
import pickle
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy
from torch import distributed

from ..core.errors import InputError
from ..util.files import scratch_folder
from ..util.threads import end_with_parent

_PARTING_SECONDS = 30


@dataclass(frozen=True)
class Ranks:
    """The processes that train together: so many on each of so many machines."""

    processes: int = 1
    """On each machine. With GPUs, each takes one."""
    machines: int = 1
    machine_number: int = 0
    """This machine's, from 0. Only machine 0 writes."""
    address: str = ""
    """HOST:PORT of machine 0."""

    def __post_init__(self) -> None:
        if self.processes < 1 or not 0 <= self.machine_number < self.machines:
            raise InputError(
                "A machine's number must be below the count of machines, and each needs a process.",
                "--machine-number N",
            )
        port = re.fullmatch(r"[\w.\-]+:([0-9]{1,5})", self.address)
        if self.machines > 1 and not (port and 0 < int(port[1]) < 2**16):
            raise InputError(
                "Several machines need the address of machine 0.", "--address HOST:PORT"
            )

    @property
    def count(self) -> int:
        """The processes on all machines."""
        return self.processes * self.machines

    @property
    def writes(self) -> bool:
        """Whether this machine is the one that writes the run's folder."""
        return self.machine_number == 0


class RankEnvironment(LightningEnvironment):
    """One process among the ranks. It tells Lightning that they are started already."""

    def __init__(self, ranks: Ranks, number: int, meeting: str) -> None:
        super().__init__()
        self.ranks, self.number, self.meeting = ranks, number, meeting

    @property
    def creates_processes_externally(self) -> bool:
        return True

    def local_rank(self) -> int:
        return self.number

    def node_rank(self) -> int:
        return self.ranks.machine_number

    @contextmanager
    def connected(self, on_gpu: bool) -> Iterator[DDPStrategy]:
        """Join the other processes, and give Lightning's strategy for working with them."""
        ranks = self.ranks
        if ranks.machines == 1 and sys.platform == "linux":  # No port opens to the network.
            for variable in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"):
                os.environ.setdefault(variable, "lo")
        backend = "nccl" if on_gpu and distributed.is_nccl_available() else "gloo"
        rank = ranks.machine_number * ranks.processes + self.number
        try:
            distributed.init_process_group(backend, self.meeting, world_size=ranks.count, rank=rank)
            # A batch without a lesion leaves some layers of a detector without a gradient.
            yield DDPStrategy(cluster_environment=self, find_unused_parameters=True)
        except RuntimeError as error:
            # Gloo reports a lost peer as a plain RuntimeError.
            if not isinstance(error, distributed.DistError) and "gloo" not in str(error):
                raise
            raise InputError(
                "The training processes lost contact, or never made it. Run the command again on "
                f"every machine to resume. The cause: {str(error).splitlines()[0]}"
            ) from error
        finally:
            if distributed.is_initialized():
                distributed.destroy_process_group()


@contextmanager
def spawn_ddp_workers(
    work: Callable[[RankEnvironment], object], ranks: Ranks
) -> Iterator[RankEnvironment]:
    """Start this machine's other processes on `work`, and give the caller's own place."""
    with scratch_folder() as folder:
        meeting = f"tcp://{ranks.address}" if ranks.machines > 1 else (folder / "meet").as_uri()
        # As bytes, or torch would let the processes share one copy of the weights.
        packed, spawn = pickle.dumps(work), multiprocessing.get_context("spawn")
        others = [
            spawn.Process(target=_help, args=(packed, ranks, number, meeting))
            for number in range(1, ranks.processes)
        ]
        try:
            for process in others:
                process.start()
            yield RankEnvironment(ranks, 0, meeting)
            for process in others:
                process.join(_PARTING_SECONDS)
        finally:
            for process in (other for other in others if other.is_alive()):
                process.kill()
                process.join()


def _help(packed: bytes, ranks: Ranks, number: int, meeting: str) -> None:
    end_with_parent()
    with suppress(InputError):  # The first process meets the same fault, and tells the user.
        pickle.loads(packed)(RankEnvironment(ranks, number, meeting))
