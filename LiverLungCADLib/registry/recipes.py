"""Recipes as TOML tables, which can build on each other. Slicer can list them."""

import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core.card import Card, ClassifierCard
from ..core.lesion_types import OrganName
from ..core.networks import NETWORKS

BUILT_IN = Path(__file__).parents[1] / "training" / "recipes"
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
    return [summary_of(read_table(path.stem)) for path in sorted(BUILT_IN.glob("*.toml"))]


def read_table(
    source: str,
    adapt: Callable[[Table], Table] = dict,
    beside: Path = Path(),
    seen: tuple[Path, ...] = (),
) -> Table:
    """A built-in recipe or a file, over its bases. `adapt` changes only what is built in."""
    built_in = {path.stem: path for path in BUILT_IN.glob("*.toml")}
    path = built_in.get(source, beside / source).resolve()
    if path in seen:
        raise ValueError(f"{path} is its own base")
    if not path.is_file():
        raise ValueError(f"{source} is neither a file nor one of {', '.join(sorted(built_in))}")
    table = {"name": path.stem, **tomllib.loads(path.read_text("utf-8-sig"))}
    if "base" in table:
        for_base = dict if source in built_in else adapt
        base = read_table(str(table.pop("base")), for_base, path.parent, (*seen, path))
        table = merged(base, table)
    return adapt(table) if source in built_in else table


def merged(base: Table, changes: Table) -> Table:
    """A copy of `base` with `changes` laid over it, also within nested tables."""
    result = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merged(base[key], value) if both_tables else value
    return result
