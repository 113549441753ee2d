"""The built-in recipes, and the trainings that Slicer has planned with them. It needs no torch."""

import tomllib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, Self

from ..core.errors import InputError
from ..core.lesion_types import OrganName
from ..util.files import write_atomically
from ..util.records import read_json, to_json
from .card import Card, ClassifierCard
from .networks import NETWORKS
from .store import store_folder

BUILT_IN = {path.stem: path for path in Path(__file__).parents[1].glob("*/recipes/*.toml")}
"""The product's recipes and the papers', by name."""
Table = dict[str, Any]


@dataclass(frozen=True)
class RecipeSummary:
    """What can be told of a recipe without importing torch."""

    name: str
    organ: OrganName
    purpose: str
    """As `purpose_of` gives it for a model."""
    network: str
    simulated: bool
    whole_slices: bool

    def can_start_from(self, card: Card) -> bool:
        """Whether the model does this recipe's job, and so can be fine-tuned by it."""
        return (self.organ, self.purpose) == (card.organ, purpose_of(card))


def purpose_of(card: Card) -> str:
    """A model's job in words, such as "detect", "find organ" or "malignancy"."""
    if isinstance(card, ClassifierCard):
        return f"{card.question} of slices" if card.task == "classify_slices" else card.question
    return card.task.replace("_", " ")


def summary_of(table: Table) -> RecipeSummary:
    """Summarise a recipe's table, whose base has been merged in."""
    network = table["architecture"]["kind"]
    purpose = table.get("question") or NETWORKS[network].task.replace("_", " ")
    simulated, whole_slices = table.get("simulated", False), table.get("whole_slices", False)
    purpose += " of slices" if whole_slices else ""
    return RecipeSummary(table["name"], table["organ"], purpose, network, simulated, whole_slices)


def list_recipes() -> list[RecipeSummary]:
    """The built-in ones, by name."""
    return [summary_of(read_table(name)) for name in sorted(BUILT_IN)]


def read_table(
    source: str,
    adapt: Callable[[Table], Table] = dict,
    beside: Path = Path(),
    seen: tuple[Path, ...] = (),
) -> Table:
    """A built-in recipe or a file, over its bases. `adapt` changes only what is built in."""
    path = BUILT_IN.get(source, beside / source).resolve()
    if path in seen:
        raise ValueError(f"{path} is its own base")
    if not path.is_file():
        raise ValueError(f"{source} is neither a file nor one of {', '.join(sorted(BUILT_IN))}")
    table = {"name": path.stem, **tomllib.loads(path.read_text("utf-8-sig"))}
    if "base" in table:
        for_base = dict if source in BUILT_IN else adapt
        base = read_table(str(table.pop("base")), for_base, path.parent, (*seen, path))
        table = merged(base, table)
    return adapt(table) if source in BUILT_IN else table


def merged(base: Table, changes: Table) -> Table:
    """A copy of `base` with `changes` laid over it, also within nested tables."""
    result = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merged(base[key], value) if both_tables else value
    return result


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
