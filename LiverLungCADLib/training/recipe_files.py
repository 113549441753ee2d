"""From a recipe's name or file, and the user's settings, to a checked recipe."""

import tomllib
from collections.abc import Sequence
from functools import partial

from ..core.errors import InputError
from ..organs import organ_named
from ..registry.card import Card
from ..registry.recipes import Table, merged, read_table
from ..util.records import from_plain
from .fine_tuning import fine_tuning_schedule, inherited
from .recipe import ClassifierRecipe, Recipe

_ON_MISTAKE = 0.15


def read_recipe(
    source: str, settings: Sequence[str] = (), start: Card | None = None, has_crops: bool = False
) -> Recipe | ClassifierRecipe:
    """A built-in recipe or a file, changed by settings such as `architecture.fpn=false`.

    With the card of a model to `start` from, it is made fit for fine-tuning that model.
    """
    try:
        if start is None:
            values = read_table(source)
        else:
            values = inherited(
                read_table(source, partial(fine_tuning_schedule, start, has_crops)), start
            )
        for setting in settings:
            values = merged(values, parse_setting(setting))
        if "organ" in values:
            values["organ"] = organ_named(str(values["organ"])).name
        if "question" in values:
            return from_plain(ClassifierRecipe, values)
        # Rejected boxes count unless a recipe says otherwise. Data without any is not affected.
        return from_plain(Recipe, merged({"sampling": {"on_mistake": _ON_MISTAKE}}, values))
    except ValueError as error:
        raise InputError(f"Recipe {source}: {error}.") from error


def parse_setting(setting: str) -> Table:
    """From "optimisation.epochs=5" to a nested table. Text needs no quotes."""
    key, equals, value = setting.partition("=")
    if not equals:
        raise ValueError(f"write {setting!r} as name=value")
    try:
        return tomllib.loads(setting)
    except tomllib.TOMLDecodeError:
        return tomllib.loads(f"{key} = '{value.strip()}'")  # Shells eat the quotes around text.
