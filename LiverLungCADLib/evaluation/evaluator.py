"""The models under test, and which of them have never seen a patient."""

from collections.abc import Iterable, Sequence, Set
from pathlib import Path

from ..core.cuboid import Cuboid
from ..core.errors import InputError
from ..core.lesion_types import OrganName
from ..datasets.recognition import Recogniser
from ..datasets.scans import GroundTruth, LabelledScan
from ..inference.model_set import ModelSet
from ..models.device import Device
from ..registry.activation import default_cards, fill_roles, with_newcomers
from ..registry.card import CARD_FILE, Card
from ..registry.store import cards_in, find_models
from ..util.grouping import grouped
from .studies import score_study

_HELPING = ("find_organ", "outline")


def cards_under(folders: Sequence[Path]) -> dict[Path, Card]:
    """As `find_models`, with the variants that training saved within a model's folder."""
    cards = find_models(folders)
    return cards | cards_in(
        c.parent for card in cards for c in sorted(card.glob(f"*/*/{CARD_FILE}"))
    )


def organ_of(cards: dict[Path, Card]) -> OrganName:
    """The one organ that all these models are for. Raises if they differ."""
    organs = {card.organ for card in cards.values()}
    if len(organs) > 1:
        raise InputError("These models are for several organs. Give those of one.")
    return organs.pop()


def check_can_be_scored(cards: Iterable[Card]) -> None:
    """Refuse models of which none is a segmenter, a detector or a classifier."""
    if not any(card.task not in ("outline", "name_segments") for card in cards):
        raise InputError(
            "Only detectors, with their organ segmenters, and classifiers can be scored here. "
            "A model that outlines lesions or names segments is measured when it is trained."
        )


def nobody_left(name: str) -> InputError:
    """The error for a model that has seen all the data."""
    return InputError(
        f"{name} was trained on every patient of this data, so none can test it. "
        "Hold a fold out of training, or evaluate on other data.",
        "`train --fold N`",
    )


class Evaluator:
    """Holds the models under test, and loads for each patient those that never saw them."""

    def __init__(self, cards: dict[Path, Card], device: Device) -> None:
        check_can_be_scored(cards.values())
        self.cards, self.device, self.organ = cards, device, organ_of(cards)
        # The shipped cards also tell the scans of an older card that was fine-tuned from them.
        self.recogniser = Recogniser([*default_cards(self.organ).values(), *cards.values()])
        self._loaded: dict[tuple[Path, ...], ModelSet] = {}

    def folders(self, task: str) -> list[Path]:
        """The models that have this task."""
        return [folder for folder, card in self.cards.items() if card.task == task]

    def unseen(self, folders: Iterable[Path], hashes: Set[str]) -> Path | None:
        """Of one recipe's folds, the one that was trained on none of a patient's scans."""
        fresh = [
            folder for folder in folders if hashes.isdisjoint(self.cards[folder].training.scans)
        ]
        if len(fresh) > 1:
            raise InputError(
                f"{fresh[0]} and {fresh[1]} have one name and seed, and could both score a "
                "patient. Evaluate them one at a time, or train them under other names.",
                "--set name=...",
            )
        return fresh[0] if fresh else None

    def freshest(self, folders: Sequence[Path], hashes: Set[str]) -> Path:
        """The first model that was trained on none of these scans, else the first."""
        return min(
            folders, key=lambda folder: not hashes.isdisjoint(self.cards[folder].training.scans)
        )

    def models(self, chosen: Sequence[Path], hashes: Set[str]) -> ModelSet:
        """Load the `chosen` models with an outliner, and the `freshest` segmenter for a patient."""
        segmenters = self.folders("find_organ")
        key = (*chosen, *([self.freshest(segmenters, hashes)] if segmenters else []))
        if key not in self._loaded:
            given = {folder: self.cards[folder] for folder in key}
            defaults = default_cards(self.organ)
            if len(outliners := self.folders("outline")) == 1:
                defaults = with_newcomers(defaults, {outliners[0]: self.cards[outliners[0]]})
            model_set = fill_roles(self.organ, given, defaults)
            model_set = {
                f: card for f, card in model_set.items() if f in key or card.task in _HELPING
            }
            self._loaded[key] = ModelSet.of(self.organ, self.device, model_set)
        return self._loaded[key]

    def cuboids_in(self, scan: LabelledScan, truth: GroundTruth) -> list[Cuboid]:
        """What the detectors propose together: of each, the fold that has not seen the scan."""
        by_name = grouped(self.folders("detect"), lambda folder: self.cards[folder].name)
        hashes = self.recogniser.hashes_of(scan, truth)
        if not by_name:
            raise InputError("None of these models is a detector.")
        models = self.models([self.freshest(folds, hashes) for folds in by_name.values()], hashes)
        found = score_study([(scan, truth)], models)
        return [proposal.cuboid for proposal in found.proposals] if found else []
