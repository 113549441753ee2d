"""What is particular to each organ. Every subfolder is one, and holds its record as `ORGAN`."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import TYPE_CHECKING

from ..core.errors import InputError

if TYPE_CHECKING:
    from .organ import Organ


def organ_names() -> tuple[str, ...]:
    """List the organs' names alphabetically. It imports none of them, so `--help` stays quick."""
    return _packages_in(*__path__)


@cache
def _packages_in(*folders: str) -> tuple[str, ...]:
    return tuple(sorted(module.name for module in iter_modules(folders) if module.ispkg))


def organ_named(name: str) -> "Organ":
    """The record of an organ, whose name may be in any letter case."""
    key = name.strip().lower()
    if key not in organ_names():
        raise InputError(f"Unknown organ {name!r}: choose from {', '.join(organ_names())}.")
    organ: Organ = import_module(f"{__name__}.{key}").ORGAN
    return organ
