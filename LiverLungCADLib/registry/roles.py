"""The roles in an organ's model set, and which model gives way to which."""

from collections import Counter
from collections.abc import Hashable, Mapping
from pathlib import Path

from ..core.card import Card, ClassifierCard
from ..core.errors import InputError
from ..core.lesion_types import OrganName
from ..core.phase import PHASES

ModelCards = dict[Path, Card]
PARENT_KEY = "started_from"
"""In the `training.recipe` of a fine-tuned model: its parent's name and hash."""


def role_of(card: Card) -> str:
    """A model's job in a model set: "find_organ", "detect", or a classifier's question."""
    if card.task == "classify_slices":
        return "detect"
    return card.question if isinstance(card, ClassifierCard) else card.task


def is_simulated(card: Card) -> bool:
    """Whether it is a classifier that learned from simulated lesions alone."""
    return isinstance(card, ClassifierCard) and card.simulated


def joined(model_set: Mapping[Path, Card], newcomers: Mapping[Path, Card]) -> ModelCards:
    """Each newcomer takes the place of the member that does its job. The others stay."""
    taken = {role for card in newcomers.values() for role in _roles(card)}
    staying = {folder: card for folder, card in model_set.items() if taken.isdisjoint(_roles(card))}
    return {**newcomers, **staying}


def check_roles(organ: OrganName, model_set: Mapping[Path, Card]) -> None:
    """Refuse models of another organ, and two models for one role."""
    for folder, card in model_set.items():
        if card.organ != organ:
            raise InputError(f"{folder} is a model for the {card.organ}, not the {organ}.")
    roles = Counter(role for card in model_set.values() for role in _roles(card))
    if clashing := [
        str(f) for f, card in model_set.items() if any(roles[s] > 1 for s in _roles(card))
    ]:
        raise InputError(
            "Choose one organ segmenter, one detector for each phase, and one classifier for "
            f"each question, from {', '.join(clashing)}."
        )
    if {"detect", "classify_slices"} <= {card.task for card in model_set.values()}:
        raise InputError("Choose a detector or a classifier of slices, not both.")


def _roles(card: Card) -> list[Hashable]:
    """Detectors share a phase if they differ in the sizes that they find.

    One that knows the portal phase holds that role alone, and serves every phase that is left.
    """
    if isinstance(card, ClassifierCard) or card.task != "detect":
        return [role_of(card)]
    phases = ["portal"] if "portal" in card.phases else card.phases or PHASES
    return [(phase, card.sizes_mm) for phase in phases]
