"""Which models the user picked for each organ, and on which processor they run."""

from contextlib import suppress
from pathlib import Path

from slicer.i18n import tr as _

from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.core.lesion_types import OrganName
from LiverLungCADLib.organs import organ_named, organ_names
from LiverLungCADLib.registry.activation import list_models
from LiverLungCADLib.registry.card import Card, ClassifierCard
from LiverLungCADLib.registry.store import SHIPPED, cards_in, shipped_cards
from LiverLungCADLib.worker.protocol import ModelSelection

from ..scene.case import SceneCase
from ..scene.observers import Signal
from ..words import organ_name
from .parameters import Parameters

_PICKABLE = ("detect", "classify", "classify_slices")


class ModelChoice:
    """The models on offer and the one picked for each organ. `changed` signals a new choice."""

    def __init__(self, parameters: Parameters) -> None:
        self._parameters = parameters
        self.device = "auto"
        self.always: tuple[str, ...] = ()
        """Names that join every choice, as `--model` takes them. Self-tests give "shipped"."""
        self.changed = Signal()
        # Each entry is a model, or a folder of several.
        self._offered: dict[Path, list[Card]] = {
            folder: [card] for folder, card in shipped_cards().items() if card.task in _PICKABLE
        }
        self._picked: dict[OrganName, Path | None] = {}
        self._active: set[Path] | None = None
        self._follow_parameters()
        parameters.changed.connect(self._follow_parameters)

    def read_store(self) -> None:
        """Offer the user's own models too, and notice if others have become the default."""
        models = list_models()
        self._offered |= {
            model.folder: [model.card] for model in models if model.card.task in _PICKABLE
        }
        before, self._active = self._active, {model.folder for model in models if model.is_active}
        if before not in (None, self._active):
            self.changed.emit()

    def offered(self, organ: OrganName) -> list[Path]:
        """The folders of the models that the user can pick for an organ."""
        return [folder for folder, cards in self._offered.items() if cards[0].organ == organ]

    def picked(self, organ: OrganName) -> Path | None:
        return self._picked.get(organ)

    def title(self, folder: Path) -> str:
        is_simulated = any(card.simulated for card in self._classifiers(folder))
        if is_simulated and "simulated" not in folder.name:
            return str(_("{model} (simulated)").format(model=folder.name))
        return folder.name

    def pick(self, organ: OrganName, folder: Path | None) -> None:
        """None leaves it to the default models."""
        if folder is not None:
            self._offer(organ, folder := folder.absolute())
        # A shipped model goes by its name, which also holds on another computer.
        name = folder.name if folder and folder.parent == SHIPPED else str(folder or "")
        self._parameters.set_model(organ, name)

    def picked_classifiers(self, organ: OrganName) -> set[str]:
        return {card.name for card in self._classifiers(self.picked(organ))}

    def for_case(self, case: SceneCase, organ: OrganName) -> ModelSelection:
        """What learned from simulated lesions runs unasked on the phantom, and nowhere else."""
        picked, phantom_model = self.picked(organ), organ_named(organ).phantom_model
        names = [str(picked)] if picked else []
        has_types = any(card.question == "type" for card in self._classifiers(picked))
        if phantom_model and not has_types and all(volume.is_phantom for volume in case.volumes):
            names.append(str(SHIPPED / phantom_model))
        return ModelSelection(organ, self.device, (*names, *self.always))

    def classifies(self, choice: ModelSelection) -> bool:
        """Whether a choice holds a classifier of lesions, as the cards are now."""
        return any(card.task == "classify" for card in choice.cards().values())

    def _offer(self, organ: OrganName, folder: Path) -> None:
        cards = list(cards_in([folder]).values())
        if other := next((card for card in cards if card.organ != organ), None):
            message = _("{model} is a model for another organ. Choose {organ} first.")
            raise InputError(message.format(model=other.name, organ=organ_name(other.organ)))
        self._offered[folder] = cards

    def _follow_parameters(self) -> None:
        before, self._picked = self._picked, {}
        for organ in organ_names():
            if name := self._parameters.model(organ):
                with suppress(InputError, OSError):  # A scene may name another computer's model.
                    self._offer(organ, SHIPPED / name)
                    self._picked[organ] = SHIPPED / name
        if self._picked != before:
            self.changed.emit()

    def _classifiers(self, folder: Path | None) -> list[ClassifierCard]:
        cards = self._offered[folder] if folder else []
        return [
            card for card in cards if isinstance(card, ClassifierCard) and card.task == "classify"
        ]
