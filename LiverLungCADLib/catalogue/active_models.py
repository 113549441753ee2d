"""Which models run by default: the shipped ones, and those activated in their places."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from ..core.card import CARD_FILE, Card, Organ, read_card
from ..core.clock import now
from ..core.errors import InputError
from ..core.files import write_atomically
from ..core.records import read_json, to_json
from .model_store import ModelFiles, find_model, store_folder, stored_folders
from .roles import Team, is_simulated, joined
from .shelf import SHIPPED, shipped_cards

SHIPPED_ONLY = "shipped"
"""Given in place of a model, it sets the activated ones aside."""
HISTORY_FILE = "history.json"
HISTORY_VERSION = 1
_SET_ASIDE = ContextVar("set_aside", default=False)


@dataclass(frozen=True)
class Step:
    at: str
    action: Literal["activate", "roll back"]
    organ: Organ
    model: str
    """The one that was activated, or whose activation was undone."""
    active: tuple[str, ...]
    """The organ's active folders in the store, after this step."""


@dataclass(frozen=True)
class _History:
    steps: tuple[Step, ...]


@dataclass(frozen=True)
class Listed:
    folder: Path
    """Its name stands for the model in every command."""
    card: Card
    is_shipped: bool
    is_active: bool


def history() -> tuple[Step, ...]:
    """Oldest first."""
    path = store_folder() / HISTORY_FILE
    return read_json(_History, path, HISTORY_VERSION).steps if path.exists() else ()


def shipped_team(organ: Organ) -> Team:
    cards = shipped_cards().items()
    return {f: card for f, card in cards if card.organ == organ and not is_simulated(card)}


def active_team(organ: Organ) -> Team:
    folders = [] if _SET_ASIDE.get() else _active_folders(organ)
    for folder in (one for one in folders if not (one / CARD_FILE).exists()):
        raise InputError(
            f"The active model {folder} is missing. Import it again, or run: "
            f"liverlungcad models rollback --organ {organ}"
        )
    return joined(shipped_team(organ), {folder: read_card(folder) for folder in folders})


@contextmanager
def shipped_only() -> Iterator[None]:
    """Within it, nothing counts as activated."""
    token = _SET_ASIDE.set(True)
    try:
        yield
    finally:
        _SET_ASIDE.reset(token)


def list_models() -> list[Listed]:
    """The shipped ones, and then those in the store."""
    cards = shipped_cards()
    for folder in stored_folders():
        with suppress(InputError):  # If it is active, `active_team` names the damage.
            cards[folder] = read_card(folder)
    active = {folder for organ in get_args(Organ) for folder in active_team(organ)}
    return [Listed(f, card, f.parent == SHIPPED, f in active) for f, card in cards.items()]


def activate(model: Path) -> Step:
    """Copy a model into the store, and put it in the place of the one that does its job."""
    folder, card = find_model(model)
    if is_simulated(card):
        raise InputError(f"{card.name} learned from simulated lesions, so it cannot be a default.")
    if card.task == "classify_slices":
        raise InputError(f"{card.name} rates whole slices, so it runs only when it is chosen.")
    before = active_team(card.organ)
    if folder.parent != SHIPPED:
        folder = ModelFiles.read(folder).store()
    if folder in before:
        raise InputError(f"{folder.name} is active already.")
    active = tuple(one.name for one in joined(before, {folder: card}) if one.parent != SHIPPED)
    return _record(Step(now(), "activate", card.organ, folder.name, active))


def roll_back(organ: Organ | None = None) -> Step:
    """Undo the latest activation that still stands. Its model stays in the store."""
    standing = [step for step in _standing() if organ in (None, step.organ)]
    if not standing:
        raise InputError("There is nothing to roll back: the shipped models are active.")
    *earlier, undone = (step for step in standing if step.organ == standing[-1].organ)
    active = earlier[-1].active if earlier else ()
    return _record(Step(now(), "roll back", undone.organ, undone.model, active))


def _standing() -> list[Step]:
    standing: list[Step] = []
    for step in history():
        if step.action == "activate":
            standing.append(step)
        elif own := [place for place, one in enumerate(standing) if one.organ == step.organ]:
            del standing[own[-1]]
    return standing


def _active_folders(organ: Organ) -> list[Path]:
    names = next((step.active for step in reversed(history()) if step.organ == organ), ())
    return [store_folder() / name for name in names]


def _record(step: Step) -> Step:
    content = to_json(_History((*history(), step)), HISTORY_VERSION)
    write_atomically({store_folder() / HISTORY_FILE: content})
    return step
