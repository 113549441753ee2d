"""Finding model folders by their cards. It loads no network, so Slicer can list them."""

from collections.abc import Iterable
from pathlib import Path

from .card import CARD_FILE, Card, read_card
from .errors import InputError

SHIPPED = Path(__file__).parents[1] / "models" / "weights"
PHANTOM_MODEL = "liver-types-simulated"
"""It names the phantom's lesions. On a patient it runs only when chosen."""


def shipped_cards() -> dict[Path, Card]:
    return cards_in([SHIPPED])


def cards_in(folders: Iterable[Path]) -> dict[Path, Card]:
    return {one: read_card(one) for folder in folders for one in model_folders(folder)}


def model_folders(folder: Path) -> list[Path]:
    """The folder if it is a model, else those up to two levels below it, else a shipped one."""
    if not folder.is_dir():
        if len(folder.parts) == 1 and (SHIPPED / folder / CARD_FILE).exists():
            return [SHIPPED / folder]
        raise InputError(f"There is no model folder at {folder}.")
    if (folder / CARD_FILE).exists():
        return [folder]
    cards = [*folder.glob(f"*/{CARD_FILE}"), *folder.glob(f"*/*/{CARD_FILE}")]
    if not cards:
        raise InputError(f"{folder} is not a model: it holds no {CARD_FILE}.")
    return sorted(card.parent for card in cards)
