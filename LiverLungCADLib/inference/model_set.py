"""The loaded models that work together on one organ."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Self

from ..core.labels import ModelUsed
from ..core.lesion_types import OrganName
from ..core.phase import Phase
from ..core.volume import Volume
from ..models.device import Device
from ..models.ready import ReadyClassifier, ReadyModel, ready, ready_model
from ..organs import organ_named
from ..registry.activation import default_cards, detector_rank, select_models
from ..registry.card import Card
from ..registry.networks import Task
from ..registry.store import label_of
from ..util.grouping import grouped
from .segment import segment_organ

_HEAT_THRESHOLD = 0.5


@dataclass(frozen=True)
class ModelSet:
    """An organ's models, each in its role, loaded on one device."""

    organ: OrganName
    segmenter: ReadyModel | None
    """The lungs need none."""
    detectors: tuple[ReadyModel, ...]
    classifiers: tuple[ReadyClassifier, ...]
    device: Device
    slice_model: ReadyClassifier | None = None
    """If the user picks one, its heat map takes the place of the detectors."""
    outliner: ReadyModel | None = None
    segment_namer: ReadyModel | None = None
    """Suggests the organ's segments, such as Couinaud's."""
    titles: dict[str, str] = field(default_factory=dict, compare=False)
    """By each model's weights hash: its name, and what tells it from others of that name."""

    def __repr__(self) -> str:
        names = ", ".join(card.name for card in self.cards)
        return f"ModelSet({self.organ}, on the {self.device}: {names})"

    @classmethod
    def load(cls, organ: OrganName, device: Device, folders: Sequence[Path] = ()) -> Self:
        """Load an organ's models onto a device.

        Args:
            organ: Such as "liver".
            device: As `choose_device` gives it.
            folders: Each is a model, a folder of several, or a model's name. The active models fill
                the roles that they leave open.
        """
        organ = organ_named(organ).name
        return cls.of(organ, device, select_models(organ, folders))

    @classmethod
    def of(cls, organ: OrganName, device: Device, model_set: Mapping[Path, Card]) -> Self:
        """Load exactly these models, and fill no role from the defaults."""
        models = [ready(folder, card, device) for folder, card in model_set.items()]

        def doing(task: Task) -> tuple[Any, ...]:
            return tuple(model for model in models if model.card.task == task)

        def one(task: Task) -> Any:
            return next(iter(doing(task)), None)

        return cls(
            organ,
            one("find_organ"),
            doing("detect"),
            doing("classify"),
            device,
            one("classify_slices"),
            one("outline"),
            one("name_segments"),
            {card.weights_sha256: label_of(folder, card) for folder, card in model_set.items()},
        )

    @property
    def used(self) -> tuple[ModelUsed, ...]:
        """The models as a detection's record names them."""
        return tuple(ModelUsed(card.name, card.weights_sha256, card.licence) for card in self.cards)

    def detectors_for(self, phase: Phase | None) -> list[ReadyModel]:
        """The best for this phase in each range of sizes, the leading one first."""
        ranked = sorted(self.detectors, key=lambda model: detector_rank(model.card, phase))
        return [own[0] for own in grouped(ranked, lambda model: model.card.sizes_mm).values()]

    def threshold_for(self, phase: Phase | None) -> float:
        """The default score from which findings are shown, in a study led by this phase."""
        return _HEAT_THRESHOLD if self.slice_model else self.detectors_for(phase)[0].card.threshold

    @property
    def cards(self) -> list[Card]:
        """The cards of all its models, in the order in which they run."""
        searching = (self.segmenter, *self.detectors, self.slice_model)
        models = (*searching, self.segment_namer, self.outliner, *self.classifiers)
        return [model.card for model in models if model is not None]


def shipped_outline(volume: Volume, organ: OrganName) -> Volume | None:
    """As `segment_organ` on the CPU, whichever models are active, so that data stays the same."""
    return segment_organ(volume, organ, shipped_segmenter(organ))


@cache
def shipped_segmenter(organ: OrganName) -> ReadyModel | None:
    """Ready for the CPU. None for an organ that needs no network."""
    folders = [folder for folder, card in default_cards(organ).items() if card.task == "find_organ"]
    return ready_model(folders[0], Device()) if folders else None
