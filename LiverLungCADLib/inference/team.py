"""Which models work together on one organ: those chosen, and the defaults in the roles left."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ..catalogue.active_models import SHIPPED_ONLY, active_team, shipped_team
from ..catalogue.model_store import find_models
from ..catalogue.roles import Team, check_team, is_fine_tuned, joined, role_of
from ..catalogue.shelf import SHIPPED
from ..core.card import Card, Organ


def team_for(organ: Organ, folders: Sequence[Path] = ()) -> Team:
    """What `detect` runs when it is given these models."""
    chosen = [one for one in folders if one.name != SHIPPED_ONLY or one.exists()]
    defaults = None if len(chosen) == len(folders) else shipped_team(organ)
    return complete_team(organ, find_models(chosen), defaults)


def complete_team(organ: Organ, chosen: Mapping[Path, Card], defaults: Team | None = None) -> Team:
    """A chosen model replaces every default of its role; a fine-tuned one only its own kind.

    Without `defaults` they are the active models.
    """
    check_team(organ, chosen)
    defaults = active_team(organ) if defaults is None else defaults
    alone = (c for folder, c in chosen.items() if not _is_tuned_detector(folder, c))
    filled = set(map(role_of, alone))
    return joined({f: card for f, card in defaults.items() if role_of(card) not in filled}, chosen)


def _is_tuned_detector(folder: Path, card: Card) -> bool:
    """A shipped model's second round of training is no fine-tuning of the user's."""
    return card.task == "detect" and is_fine_tuned(card) and folder.parent != SHIPPED
