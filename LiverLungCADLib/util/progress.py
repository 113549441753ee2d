"""How long work reports to whoever waits for it."""

from collections.abc import Callable, Collection, Iterator
from typing import TypeVar

Item = TypeVar("Item")
Progress = Callable[[str, float], None]
"""Called with the name of a stage and the share of it that is done, from 0 to 1."""


def silent(stage: str, done: float) -> None:
    """Report to nobody."""


def tracked(items: Collection[Item], stage: str, progress: Progress) -> Iterator[Item]:
    """Iterate over `items`, and report the share done after the loop has dealt with each."""
    for number, item in enumerate(items, 1):
        yield item
        progress(stage, number / len(items))
