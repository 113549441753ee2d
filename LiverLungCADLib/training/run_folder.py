"""The folder of a run, which only that run may go on in."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from ..core.card import CARD_FILE, Card
from ..core.errors import InputError
from ..core.files import remove_half_written, write_atomically
from ..models.folder import Loaded, save_model
from ..models.network import Network

CHECKPOINT_FILE = "checkpoint.ckpt"
RUN_FILE = "run.json"


@dataclass(frozen=True)
class RunFolder:
    """A model folder in the making, with a marker of the run that it belongs to."""

    path: Path
    marker: bytes
    """All that decides the weights."""

    @classmethod
    def of(cls, path: Path, facts: Iterable[Any], labels: Iterable[object]) -> Self:
        """`facts` are dataclasses. `labels` count too: a reader may have corrected a case since."""
        digest = hashlib.sha256(repr(list(labels)).encode()).hexdigest()
        marker = {"facts": list(map(asdict, facts)), "labels_sha256": digest}
        return cls(path, json.dumps(marker).encode())

    @property
    def checkpoint(self) -> Path:
        """The state after the last finished epoch. A finished run has none."""
        return self.path / CHECKPOINT_FILE

    def claim(self, writes: bool) -> bool:
        """Says if work is left. Of several machines, only one writes."""
        file, finished = self.path / RUN_FILE, (self.path / CARD_FILE).exists()
        found = file.read_bytes() if file.exists() else b""
        if (finished or self.checkpoint.exists()) and found != self.marker:
            raise InputError(
                f"{self.path} holds a run with another recipe, other data or other labels, or "
                "one of another release. Start a new training.",
                "--out, with another folder",
            )
        if writes:
            remove_half_written(self.path)
            if finished:
                self.checkpoint.unlink(missing_ok=True)
            write_atomically({file: self.marker})
        return not finished

    def finish(self, model: Loaded[Card, Network]) -> None:
        """Save the model, and remove the checkpoint."""
        save_model(model, self.path)
        self.checkpoint.unlink()


def seeded_folders(out: Path, seed: int, repeats: int) -> dict[int, Path]:
    """Each repeat's folder, by its seed. A single run takes `out` itself."""
    seeds = range(seed, seed + repeats)
    return {seed: out / f"seed-{seed}" if repeats > 1 else out for seed in seeds}
