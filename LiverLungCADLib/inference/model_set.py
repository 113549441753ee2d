"""The models that work together on one organ."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self, get_args

import torch

from ..core.card import CARD_FILE, Organ, Task, read_card
from ..core.errors import InputError
from ..core.phase import PHASES, Phase
from ..models.device import Device
from ..models.folder import SHIPPED, Model, load_model
from ..models.tuning import tune_for_inference


@dataclass(frozen=True)
class ModelSet:
    organ: Organ
    finder: Model
    detectors: tuple[Model, ...]
    device: Device

    @classmethod
    def load(cls, organ: Organ, device: Device, folders: Sequence[Path] = ()) -> Self:
        """Each folder is a model or holds several. Shipped models fill the roles left open."""
        chosen = [found for folder in folders for found in model_folders(folder)]
        for folder in chosen:
            if (made_for := read_card(folder).organ) != organ:
                raise InputError(f"{folder} is a model for the {made_for}, not the {organ}.")
        finders, detectors = (
            [one for one in chosen if read_card(one).task == task] or _shipped(organ, task)
            for task in get_args(Task)
        )
        covered = [phase for one in detectors for phase in read_card(one).phases or PHASES]
        if len(finders) > 1 or len(set(covered)) < len(covered):
            names = ", ".join(map(str, chosen))
            raise InputError(f"Choose one finder, and one detector for each phase, from {names}.")
        finder, *loaded = (_ready(folder, device) for folder in finders + detectors)
        return cls(organ, finder, tuple(loaded), device)

    def detector_for(self, phase: Phase | None) -> Model:
        """The one trained on this phase, else on the portal phase, else the first."""
        return max(
            self.detectors, key=lambda one: (phase in one.card.phases, "portal" in one.card.phases)
        )


def load_finder(organ: Organ, device: Device) -> Model:
    return _ready(_shipped(organ, "find_organ")[0], device)


def _shipped(organ: Organ, task: Task) -> list[Path]:
    cards = {card.parent: read_card(card.parent) for card in SHIPPED.glob(f"*/{CARD_FILE}")}
    folders = [folder for folder, card in cards.items() if (card.organ, card.task) == (organ, task)]
    if not folders:
        raise InputError(f"This version ships no model for the {organ}. Give yours with --model.")
    return sorted(folders)


def _ready(folder: Path, device: Device) -> Model:
    model = load_model(folder)
    if model.card.task == "find_organ":
        # One voxel more or less in the outline would shift the detector's crop, and its scores.
        device = replace(device, dtype=torch.float32)
    tune_for_inference(model.network, device)
    return model


def model_folders(folder: Path) -> list[Path]:
    """The folder itself if it is a model, else the models up to two levels below it."""
    if not folder.is_dir():
        raise InputError(f"There is no model folder at {folder}.")
    if (folder / CARD_FILE).exists():
        return [folder]
    cards = [*folder.glob(f"*/{CARD_FILE}"), *folder.glob(f"*/*/{CARD_FILE}")]
    if not cards:
        raise InputError(f"{folder} is not a model: it holds no {CARD_FILE}.")
    return sorted(card.parent for card in cards)
