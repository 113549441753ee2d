"""Recipes as TOML files, which can build on each other."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..core.records import from_plain
from .classifier_recipe import ClassifierRecipe
from .recipe import Recipe

BUILT_IN = Path(__file__).parent / "recipes"


def read_recipe(source: str, settings: Sequence[str] = ()) -> Recipe | ClassifierRecipe:
    """A built-in recipe or a file, changed by settings such as `architecture.fpn=false`."""
    try:
        values = _read_with_bases(source, Path(), ())
        for setting in settings:
            values = _merged(values, parse_setting(setting))
        if "question" in values:
            return from_plain(ClassifierRecipe, values)
        return from_plain(Recipe, values)
    except ValueError as error:
        raise InputError(f"Recipe {source}: {error}.") from error


def parse_setting(setting: str) -> dict[str, Any]:
    key, equals, value = setting.partition("=")
    if not equals:
        raise ValueError(f"write {setting!r} as name=value")
    try:
        return tomllib.loads(setting)
    except tomllib.TOMLDecodeError:
        return tomllib.loads(f"{key} = '{value.strip()}'")  # Shells eat the quotes around text.


def _read_with_bases(source: str, beside: Path, seen: tuple[Path, ...]) -> dict[str, Any]:
    built_in = {path.stem: path for path in BUILT_IN.glob("*.toml")}
    path = built_in.get(source, beside / source).resolve()
    if path in seen:
        raise ValueError(f"{path} is its own base")
    if not path.is_file():
        raise ValueError(f"{source} is neither a file nor one of {', '.join(sorted(built_in))}")
    values = {"name": path.stem, **tomllib.loads(path.read_text("utf-8-sig"))}
    if "base" not in values:
        return values
    base = _read_with_bases(str(values.pop("base")), path.parent, (*seen, path))
    return _merged(base, values)


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merged(base[key], value) if both_tables else value
    return merged
