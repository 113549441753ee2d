"""The built-in recipes as tables, and which job each trains a model for. It needs no torch."""

import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core.lesion_types import OrganName
from .card import Card, ClassifierCard
from .networks import NETWORKS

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
        return _purpose(card.question, card.task == "classify_slices")
    return _purpose(card.task, False)


def _purpose(task_or_question: str, whole_slices: bool) -> str:
    return task_or_question.replace("_", " ") + (" of slices" if whole_slices else "")


def summary_of(table: Table) -> RecipeSummary:
    """Summarise a recipe's table, whose base has been merged in."""
    network = table["architecture"]["kind"]
    simulated, whole_slices = table.get("simulated", False), table.get("whole_slices", False)
    purpose = _purpose(table.get("question") or NETWORKS[network].task, whole_slices)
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
