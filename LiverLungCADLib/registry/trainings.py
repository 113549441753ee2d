"""The trainings that Slicer has started, each in a folder with its plan."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from tempfile import mkdtemp
from typing import Self

from ..core.errors import InputError
from ..util.files import write_atomically
from ..util.records import read_json, to_json
from .store import store_folder

PLAN_FILE = "plan.json"
PLAN_VERSION = 1


@dataclass(frozen=True)
class Plan:
    """The arguments of `train`."""

    recipe: str
    data: str
    start_from: str | None = None
    cases: tuple[str, ...] = ()
    """Named one by one, so that a case that is finished later does not change the run."""
    fold: int | None = None
    settings: tuple[str, ...] = ()
    started: str = ""
    """In local time."""
    models: tuple[str, ...] = ()
    """The names of its results in the store, once it has finished."""


@dataclass(frozen=True)
class TrainingRun:
    """A training's folder, and the plan that is saved in it."""

    folder: Path
    plan: Plan

    @classmethod
    def begin(cls, plan: Plan) -> Self:
        """Make a new folder for a plan, and save it there."""
        now = datetime.now()
        runs_folder().mkdir(parents=True, exist_ok=True)
        folder = Path(mkdtemp(prefix=f"{now:%Y%m%d-%H%M%S}-", dir=runs_folder()))
        run = cls(folder, replace(plan, started=now.isoformat(" ")))
        run.save()
        return run

    @classmethod
    def read(cls, folder: Path) -> Self:
        """The run whose plan is saved in `folder`."""
        return cls(folder, read_json(Plan, folder / PLAN_FILE, PLAN_VERSION))

    def save(self) -> None:
        """Write the plan into the run's folder."""
        write_atomically({self.folder / PLAN_FILE: to_json(self.plan, PLAN_VERSION)})

    @property
    def curves(self) -> Path | None:
        """The picture, once an epoch has finished. Of several seeds, the latest's."""
        pictures = self.folder.glob("**/curves.png")
        return max(pictures, key=lambda picture: picture.stat().st_mtime_ns, default=None)


def runs_folder() -> Path:
    """Where Slicer's training runs are kept, within the store."""
    return store_folder() / "runs"


def list_runs() -> list[TrainingRun]:
    """The training runs that were started in Slicer, newest first."""
    runs = []
    for file in runs_folder().glob(f"*/{PLAN_FILE}"):
        with suppress(InputError):  # One damaged plan must not hide the others.
            runs.append(TrainingRun.read(file.parent))
    return sorted(runs, key=lambda run: run.plan.started, reverse=True)
