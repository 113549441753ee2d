"""Which models run: the roles in a model set, the shipped models, and those activated instead."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import permutations
from pathlib import Path
from typing import Literal

from ..core.errors import InputError
from ..core.lesion_types import OrganName
from ..core.phase import PHASES, Phase
from ..organs import organ_names
from ..util.files import write_atomically
from ..util.records import now, read_json, to_json
from .card import CARD_FILE, CARD_VERSION, Card, ClassifierCard, ModelCard, read_card
from .store import (
    SHIPPED,
    ModelFiles,
    find_model,
    find_models,
    shipped_cards,
    store_folder,
    stored_folders,
)

ModelCards = dict[Path, Card]
PARENT_KEY = "started_from"
"""In the `training.recipe` of a fine-tuned model: its parent's name and hash."""
SHIPPED_ONLY = "shipped"
"""Given in place of a model, it sets the activated ones aside."""
HISTORY_FILE = "history.json"
HISTORY_VERSION = 1


def role_of(card: Card) -> str:
    """A model's job in a model set: its task, or a classifier's question."""
    if card.task == "classify_slices":
        return "detect"
    return card.question if isinstance(card, ClassifierCard) else card.task


def is_simulated(card: Card) -> bool:
    """Whether it is a classifier that learned from simulated lesions alone."""
    return isinstance(card, ClassifierCard) and card.simulated


def runs_unasked(card: Card) -> bool:
    """Whether a shipped model is among the defaults.

    A second opinion is not: it calls faint tumours healthy, and so would talk a reader out of them.
    """
    return not is_simulated(card) and role_of(card) != "lesion"


def displaces(new: Card, old: Card) -> bool:
    """Whether one model takes the place of another. This is the one rule for all model sets.

    Detectors work side by side if they are for other phases, or mostly for other sizes.
    """
    if isinstance(new, ClassifierCard) or isinstance(old, ClassifierCard) or new.task != "detect":
        return role_of(new) == role_of(old)
    if old.task != "detect" or _phases_led(new).isdisjoint(_phases_led(old)):
        return False
    if not (new.sizes_mm and old.sizes_mm):
        return new.sizes_mm is None
    low, high, old_low, old_high = (math.log(max(mm, 1)) for mm in (*new.sizes_mm, *old.sizes_mm))
    return min(high, old_high) - max(low, old_low) >= (old_high - old_low) / 2


def _phases_led(card: Card) -> set[str]:
    """The phases that a detector claims. A portal one claims only that, and is the fallback."""
    return {"portal"} if "portal" in card.phases else {*(card.phases or PHASES)}


def detector_rank(card: ModelCard, phase: Phase | None) -> tuple[Sequence[float], float, bool]:
    """Sorts detectors for a phase. The first leads, and its threshold is that of the whole set.

    Those for the smallest lesions come first. Among them it is the one most particular to this
    phase, and else the portal one.
    """
    particular = card.phases.count(phase) / max(len(card.phases), 1)
    return card.sizes_mm or (), -particular, "portal" not in card.phases


def leading_first(models: Mapping[Path, Card]) -> dict[Path, ModelCard]:
    """The detectors among some models, by their `detector_rank` for the portal phase."""
    cards = {f: c for f, c in models.items() if isinstance(c, ModelCard) and c.task == "detect"}
    return dict(sorted(cards.items(), key=lambda item: detector_rank(item[1], "portal")))


def with_newcomers(model_set: Mapping[Path, Card], newcomers: Mapping[Path, Card]) -> ModelCards:
    """Each newcomer takes the place of the members that it `displaces`. The others stay."""
    staying = {
        folder: card
        for folder, card in model_set.items()
        if not any(displaces(new, card) for new in newcomers.values())
    }
    return {**newcomers, **staying}


def check_roles(organ: OrganName, model_set: Mapping[Path, Card]) -> None:
    """Refuse models of another organ, and two models for one role."""
    for folder, card in model_set.items():
        if card.organ != organ:
            raise InputError(f"{folder} is a model for the {card.organ}, not the {organ}.")
    if {"detect", "classify_slices"} <= {card.task for card in model_set.values()}:
        raise InputError("Choose a detector or a classifier of slices, not both.")
    clashing = {
        str(folder): None
        for pair in permutations(model_set, 2)
        if displaces(*(model_set[folder] for folder in pair))
        for folder in pair
    }
    if clashing:
        raise InputError(
            "Choose one detector for each phase, one classifier for each question, and one model "
            f"for each other job, from {', '.join(clashing)}."
        )


@dataclass(frozen=True)
class Activation:
    """One step in the store's history: a model was activated, or that was undone."""

    at: str
    action: Literal["activate", "roll back"]
    organ: OrganName
    model: str
    """The one that was activated, or whose activation was undone."""
    active: tuple[str, ...]
    """The organ's active folders in the store, after this step."""


@dataclass(frozen=True)
class _History:
    steps: tuple[Activation, ...]


@dataclass(frozen=True)
class ListedModel:
    """A shipped or stored model, and whether it runs by default."""

    folder: Path
    """Its name stands for the model in every command."""
    card: Card
    is_shipped: bool
    is_active: bool


def history() -> tuple[Activation, ...]:
    """Every activation and roll-back, oldest first."""
    path = store_folder() / HISTORY_FILE
    return read_json(_History, path, HISTORY_VERSION).steps if path.exists() else ()


def default_cards(organ: OrganName) -> ModelCards:
    """The shipped models that run on an organ while the user has activated none."""
    cards = shipped_cards().items()
    return {f: card for f, card in cards if card.organ == organ and runs_unasked(card)}


def active_cards(organ: OrganName) -> ModelCards:
    """The models that run on an organ by default, by their folders."""
    folders = _active_folders(organ)
    if missing := [folder for folder in folders if not (folder / CARD_FILE).exists()]:
        raise InputError(
            f"The active model {missing[0]} is missing. Import it again, or roll it back.",
            f"`models rollback --organ {organ}`",
        )
    return with_newcomers(default_cards(organ), {folder: read_card(folder) for folder in folders})


def active_segmenter(organ: OrganName) -> ModelCards:
    """The one model that outlines the organ by default. Empty if none does."""
    return {f: card for f, card in active_cards(organ).items() if card.task == "find_organ"}


def list_models() -> list[ListedModel]:
    """The shipped ones, and then those in the store."""
    cards = shipped_cards()
    for folder in stored_folders():
        with suppress(InputError):  # If it is active, `active_cards` names the damage.
            cards[folder] = read_card(folder)
    active = {folder for organ in organ_names() for folder in active_cards(organ)}
    return [ListedModel(f, card, f.parent == SHIPPED, f in active) for f, card in cards.items()]


def activate(model: Path) -> Activation:
    """Copy a model into the store, and put it in the place of the one that does its job."""
    folder, card = find_model(model)
    if is_simulated(card):
        raise InputError(f"{card.name} learned from simulated lesions, so it cannot be a default.")
    if card.task == "classify_slices":
        raise InputError(f"{card.name} rates whole slices, so it runs only when it is chosen.")
    before = active_cards(card.organ)
    if folder not in default_cards(card.organ):
        folder = ModelFiles.read(folder).store()
    if folder in before:
        raise InputError(f"{folder.name} is active already.")
    return _record_activation(card.organ, before, {folder: card})


def adopt_threshold(organ: OrganName, threshold: float) -> Activation:
    """Activate copies of the organ's detectors that show findings from this score, as one step.

    Other detectors' scores are on the scale of the leading one, so their thresholds move with its.
    """
    if not 0 < threshold < 1:
        raise InputError(f"A threshold must lie between 0 and 1, not {threshold}.")
    before = active_cards(organ)
    detectors = leading_first(before)
    if not detectors:
        raise InputError(f"No detector is active for the {organ}.")
    leading = next(iter(detectors.values()))
    copies: dict[Path, Card] = {}
    for folder, card in detectors.items():
        odds = _odds(card.threshold) * _odds(threshold) / _odds(leading.threshold)
        card = replace(card, threshold=round(odds / (1 + odds), 6))
        contents = ModelFiles.read(folder).contents | {CARD_FILE: to_json(card, CARD_VERSION)}
        copies[ModelFiles(card, contents).store()] = card
    return _record_activation(organ, before, copies)


def _odds(probability: float) -> float:
    return max(probability, 1e-9) / max(1 - probability, 1e-9)


def _record_activation(organ: OrganName, before: ModelCards, new: ModelCards) -> Activation:
    active = (member.name for member in with_newcomers(before, new) if member.parent != SHIPPED)
    names = " and ".join(folder.name for folder in new)
    return _record(Activation(now(), "activate", organ, names, tuple(active)))


def roll_back(organ: OrganName | None = None) -> Activation:
    """Undo the latest activation that still stands. Its model stays in the store."""
    standing = [step for step in _standing() if organ in (None, step.organ)]
    if not standing:
        raise InputError("There is nothing to roll back: the shipped models are active.")
    *earlier, undone = (step for step in standing if step.organ == standing[-1].organ)
    active = earlier[-1].active if earlier else ()
    return _record(Activation(now(), "roll back", undone.organ, undone.model, active))


def _standing() -> list[Activation]:
    standing: list[Activation] = []
    for step in history():
        if step.action == "activate":
            standing.append(step)
        elif own := [earlier for earlier in standing if earlier.organ == step.organ]:
            standing.remove(own[-1])
    return standing


def _active_folders(organ: OrganName) -> list[Path]:
    names = next((step.active for step in reversed(history()) if step.organ == organ), ())
    return [store_folder() / name for name in names]


def _record(step: Activation) -> Activation:
    content = to_json(_History((*history(), step)), HISTORY_VERSION)
    write_atomically({store_folder() / HISTORY_FILE: content})
    return step


def select_models(organ: OrganName, folders: Sequence[Path] = ()) -> ModelCards:
    """The cards of what `detect` runs: the models in `folders`, and active ones in other roles."""
    chosen = [folder for folder in folders if not _means_shipped_only(folder)]
    defaults = None if len(chosen) == len(folders) else default_cards(organ)
    return fill_roles(organ, find_models(chosen), defaults)


def _means_shipped_only(name: Path) -> bool:
    """Unless the user has models in a folder of that name."""
    return name == Path(SHIPPED_ONLY) and not any(name.rglob(CARD_FILE))


def fill_roles(
    organ: OrganName, chosen: Mapping[Path, Card], defaults: ModelCards | None = None
) -> ModelCards:
    """The chosen models, and the defaults that none of them `displaces`.

    Without `defaults` they are the active models.
    """
    check_roles(organ, chosen)
    return with_newcomers(active_cards(organ) if defaults is None else defaults, chosen)
