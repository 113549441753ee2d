"""Finding model folders by their cards. It loads no network, so Slicer can list them."""

from collections.abc import Iterable
from pathlib import Path

from ..core.card import CARD_FILE, Card, read_card
from ..core.errors import InputError
from .bundle.card import METADATA_FILE, is_bundle, read_bundle
from .bundle.hub import HUB_PREFIX, fetch_bundle, is_on_hub

SHIPPED = Path(__file__).parents[1] / "models" / "weights"
PHANTOM_MODEL = "liver-types-simulated"
"""It names the phantom's lesions. On a patient it runs only when chosen."""


def shipped_cards() -> dict[Path, Card]:
    return cards_in([SHIPPED])


def cards_in(folders: Iterable[Path]) -> dict[Path, Card]:
    return {one: card_in(one) for folder in folders for one in model_folders(folder)}


def card_in(folder: Path) -> Card:
    """Of a model of ours, or of a MONAI bundle."""
    is_ours = (folder / CARD_FILE).exists() or not is_bundle(folder)
    return read_card(folder) if is_ours else read_bundle(folder)


def model_folders(folder: Path) -> list[Path]:
    """The folder if it is a model, else those up to two levels below it, else a shipped one."""
    if is_on_hub(folder):
        return [fetch_bundle(folder)]
    if not folder.is_dir():
        if len(folder.parts) == 1 and (SHIPPED / folder / CARD_FILE).exists():
            return [SHIPPED / folder]
        hint = f" To download a MONAI bundle, name it {HUB_PREFIX}OWNER/NAME."
        raise InputError(f"There is no model folder at {folder}.{hint * (len(folder.parts) < 3)}")
    if (folder / CARD_FILE).exists() or is_bundle(folder):
        return [folder]
    cards = [*folder.glob(f"*/{CARD_FILE}"), *folder.glob(f"*/*/{CARD_FILE}")]
    bundles = [file.parents[1] for file in folder.glob(f"*/{METADATA_FILE}")]
    if not cards and not bundles:
        raise InputError(f"{folder} is not a model: it holds no {CARD_FILE} or {METADATA_FILE}.")
    return sorted({*(card.parent for card in cards), *bundles})
