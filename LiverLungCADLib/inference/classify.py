"""Asking classifiers about cuboids: each phase in turn, then a vote."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from ..core.card import ClassifierCard
from ..core.classifier_spec import Framing
from ..core.cuboid import Cuboid
from ..core.finding import Finding
from ..core.lesion_types import level_of
from ..core.opinion import MASS, UNCERTAIN, Opinion
from ..core.phase import Phase
from ..core.volume import Array, Volume
from ..imaging.surroundings import surroundings
from ..models.classifier import Classifier
from ..models.folder import ClassifierModel
from ..models.network import scale_to_window
from .frames import frame

_MIRRORS = ((-1, 1, 1), (1, -1, -1), (-1, -1, -1))


@dataclass(frozen=True, eq=False)
class View:
    """One phase of a case, along the patient's axes and in the frame of its cuboids."""

    phase: Phase | None
    volume: Volume
    """All of it, or just enough around a cuboid."""
    organ_hu: float | None = None
    """The organ's median, if the organ was found."""


def with_opinions(
    finding: Finding, views: Sequence[View], classifiers: Sequence[ClassifierModel]
) -> Finding:
    sizes = finding.measurements
    opinions = (
        opinion_of(model, views, finding.cuboid, sizes.mean_diameter_mm if sizes else None)
        for model in classifiers
    )
    return replace(finding, opinions=tuple(one for one in opinions if one is not None))


def opinion_of(
    model: ClassifierModel, views: Sequence[View], cuboid: Cuboid, diameter_mm: float | None = None
) -> Opinion | None:
    """None if no phase that the model knows shows the cuboid."""
    card = model.card
    parts = [
        surroundings(view.volume, cuboid, card.input, view.organ_hu)
        for view in views
        if card.knows(view.phase) and view.volume.bounds.contains(cuboid.centre)
    ]
    if not parts:
        return None
    diameter_mm = float(np.mean(cuboid.size[:2])) if diameter_mm is None else diameter_mm
    if card.largest_mm is not None and diameter_mm > card.largest_mm:
        return Opinion(card.name, card.question, MASS, {}, card.simulated, card.meaning)
    shares = voted(phase_probabilities(model.network, card.input, parts, cuboid), card)
    best = best_class(shares, card.classes)
    answer = card.classes[best] if shares[best] >= card.calibration.sure_from else UNCERTAIN
    named = {name: round(float(share), 4) for name, share in zip(card.classes, shares, strict=True)}
    return Opinion(card.name, card.question, answer, named, card.simulated, card.meaning)


def phase_probabilities(
    network: Classifier, framing: Framing, parts: Sequence[Volume], cuboid: Cuboid
) -> Array:
    """(phases, classes), as the network gives them."""
    with torch.inference_mode():
        logits = network.logits_from(phase_features(network, framing, parts, cuboid))
    return np.asarray(logits.softmax(1).cpu().double().numpy())


@torch.no_grad()
def phase_features(
    network: Classifier, framing: Framing, parts: Sequence[Volume], cuboid: Cuboid
) -> Tensor:
    """(phases, features): what the last layer gets."""
    turns = [np.diag(signs) for signs in ((1, 1, 1), *_MIRRORS * framing.mirrored)]
    frames = torch.stack([frame(part, cuboid, framing, turn) for part in parts for turn in turns])
    images = scale_to_window(frames, framing.window_hu).to(network.last.weight.device)
    return network.features(images).reshape(len(parts), len(turns), -1).mean(1)


def voted(by_phase: Array, card: ClassifierCard) -> Array:
    """The mean over the phases, calibrated for their number."""
    temperatures = card.calibration.temperatures
    return tempered(by_phase.mean(axis=0), temperatures[min(len(by_phase), len(temperatures)) - 1])


def tempered(probabilities: Array, temperature: float) -> Array:
    softened = probabilities.clip(1e-12) ** (1 / temperature)
    return np.asarray(softened / softened.sum(axis=-1, keepdims=True))


def best_class(probabilities: Array, classes: Sequence[str]) -> int:
    """Malignant, benign or neither first, and then the likeliest class of that kind."""
    levels = np.array([level_of(name) for name in classes])
    level = np.bincount(levels, probabilities).argmax()
    return int(np.where(levels == level, probabilities, -1).argmax())
