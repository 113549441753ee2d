"""The loaded models that work together on one organ."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Self

import torch

from ..core.card import Card
from ..core.lesion_types import OrganName
from ..core.phase import Phase
from ..core.volume import Volume
from ..models.device import Device, choose_device
from ..models.folder import ClassifierModel, Model, load_classifier, load_model
from ..models.network import tune_for_inference
from ..organs import organ_named
from ..registry.activation import default_cards, select_models
from .segment import segment_organ


@dataclass(frozen=True)
class ModelSet:
    """An organ's segmenter, detectors and classifiers, loaded on one device."""

    organ: OrganName
    segmenter: Model | None
    """The lungs need none."""
    detectors: tuple[Model, ...]
    classifiers: tuple[ClassifierModel, ...]
    device: Device
    slice_model: ClassifierModel | None = None
    """If the user picks one, its heat map takes the place of the detectors."""

    @classmethod
    def load(cls, organ: OrganName, device: Device, folders: Sequence[Path] = ()) -> Self:
        """Each folder is a model or holds several. The active models fill the roles left open."""
        organ = organ_named(organ).name
        return cls.of(organ, device, select_models(organ, folders))

    @classmethod
    def of(cls, organ: OrganName, device: Device, model_set: Mapping[Path, Card]) -> Self:
        """Load exactly these models, and fill no role from the defaults."""
        segmenters, detectors, asked, by_slice = (
            [folder for folder, card in model_set.items() if card.task == task]
            for task in ("find_organ", "detect", "classify", "classify_slices")
        )
        return cls(
            organ,
            ready_model(segmenters[0], device) if segmenters else None,
            tuple(ready_model(folder, device) for folder in detectors),
            tuple(ready_classifier(folder, device) for folder in asked),
            device,
            ready_classifier(by_slice[0], device) if by_slice else None,
        )

    def detectors_for(self, phase: Phase | None) -> list[Model]:
        """For each range of sizes: the one most particular to this phase, else the portal one.

        The one for the smallest lesions leads, and its threshold holds.
        """

        def fitness(detector: Model) -> tuple[float, bool]:
            known = detector.card.phases
            return known.count(phase) / max(len(known), 1), "portal" in known

        ranges = sorted({detector.card.sizes_mm or () for detector in self.detectors})
        return [
            max(
                (model for model in self.detectors if (model.card.sizes_mm or ()) == sizes),
                key=fitness,
            )
            for sizes in ranges
        ]

    @property
    def cards(self) -> list[Card]:
        """The cards of all its models, in the order in which they run."""
        models = (self.segmenter, *self.detectors, self.slice_model, *self.classifiers)
        return [model.card for model in models if model is not None]


def shipped_outline(volume: Volume, organ: OrganName) -> Volume | None:
    """As `segment_organ` on the CPU, whichever models are active, so that data stays the same."""
    return segment_organ(volume, organ, shipped_segmenter(organ), choose_device("cpu"))


@cache
def shipped_segmenter(organ: OrganName) -> Model | None:
    """Ready for the CPU. None for an organ that needs no network."""
    folders = [folder for folder, card in default_cards(organ).items() if card.task == "find_organ"]
    return ready_model(folders[0], choose_device("cpu")) if folders else None


def ready_model(folder: Path, device: Device) -> Model:
    """Load an organ segmenter or a detector, and prepare it to run on `device`."""
    model = load_model(folder)
    if model.card.task == "find_organ":
        # One voxel more or less in the outline would shift the detector's crop, and its scores.
        device = replace(device, dtype=torch.float32)
    tune_for_inference(model.network, device)
    return model


def ready_classifier(folder: Path, device: Device) -> ClassifierModel:
    """In full precision: it is quick anyway, and so gives one answer on every machine."""
    model = load_classifier(folder)
    tune_for_inference(model.network, replace(device, dtype=torch.float32))
    return model
