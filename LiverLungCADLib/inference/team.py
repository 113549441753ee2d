"""Which models work together on one organ: those chosen, and shipped ones in the roles left."""

from collections import Counter
from collections.abc import Hashable, Mapping
from pathlib import Path

from ..core.card import Card, ClassifierCard, Organ
from ..core.errors import InputError
from ..core.phase import PHASES
from ..core.shelf import shipped_cards


def complete_team(organ: Organ, chosen: Mapping[Path, Card]) -> dict[Path, Card]:
    for folder, card in chosen.items():
        if card.organ != organ:
            raise InputError(f"{folder} is a model for the {card.organ}, not the {organ}.")
    seats = Counter(seat for card in chosen.values() for seat in _seats(card))
    if clashing := [
        str(f) for f, card in chosen.items() if any(seats[s] > 1 for s in _seats(card))
    ]:
        raise InputError(
            "Choose one finder, one detector for each phase, and one classifier for each "
            f"question, from {', '.join(clashing)}."
        )
    if {"detect", "classify_slices"} <= {card.task for card in chosen.values()}:
        raise InputError("Choose a detector or a classifier of slices, not both.")
    filled = {role_of(card) for card in chosen.values()}
    return dict(chosen) | {
        folder: card
        for folder, card in shipped_cards().items()
        if card.organ == organ and role_of(card) not in filled and not _is_simulated(card)
    }


def role_of(card: Card) -> str:
    """A model that is chosen replaces every shipped one of its role."""
    if card.task == "classify_slices":
        return "detect"
    return card.question if isinstance(card, ClassifierCard) else card.task


def _seats(card: Card) -> list[Hashable]:
    """Detectors share a phase if they differ in the sizes that they find, or one sees in 3D."""
    if isinstance(card, ClassifierCard) or card.task != "detect":
        return [role_of(card)]
    outlines_in_3d = card.architecture.kind == "lesion_unet"
    return [(phase, card.sizes_mm, outlines_in_3d) for phase in card.phases or PHASES]


def _is_simulated(card: Card) -> bool:
    return isinstance(card, ClassifierCard) and card.simulated
