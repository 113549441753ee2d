"""Asking classifiers about cuboids: each phase in turn, then a vote."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..core.card import ClassifierCard, CropSpec
from ..core.cuboid import Cuboid
from ..core.finding import MASS, UNCERTAIN, Prediction
from ..core.lesion_types import level_of
from ..core.phase import Phase
from ..core.volume import Array, Volume
from ..imaging.crops import field_size, shown_size, surroundings
from ..imaging.resample import overlap_weights
from ..models.classifier import Classifier
from ..models.folder import ClassifierModel
from ..models.network import scale_to_window
from .familiar import is_familiar

_MIRRORS = ((-1, 1, 1), (1, -1, -1), (-1, -1, -1))


@dataclass(frozen=True, eq=False)
class View:
    """One phase of a case, along the patient's axes and in the frame of its cuboids."""

    phase: Phase | None
    volume: Volume
    """All of it, or just enough around a cuboid."""
    organ_hu: float | None = None
    """The organ's median, if the organ was found."""


def predictions_of(
    models: Sequence[ClassifierModel],
    views: Sequence[View],
    cuboid: Cuboid,
    diameter_mm: float | None,
) -> tuple[Prediction, ...]:
    """The prediction of each classifier that has one for the cuboid."""
    return tuple(filter(None, (prediction_of(m, views, cuboid, diameter_mm) for m in models)))


def prediction_of(
    model: ClassifierModel, views: Sequence[View], cuboid: Cuboid, diameter_mm: float | None = None
) -> Prediction | None:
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
        return Prediction(card.name, card.question, MASS, {}, card.simulated, card.meaning)
    if card.familiar:
        parts = [part for part in parts if is_familiar(part, cuboid, card.input, card.familiar)]
    if not parts:
        return Prediction(card.name, card.question, UNCERTAIN, {}, card.simulated, card.meaning)
    probabilities = voted(phase_probabilities(model.network, card.input, parts, cuboid), card)
    best = best_class(probabilities, card.classes)
    answer = card.classes[best] if probabilities[best] >= card.calibration.sure_from else UNCERTAIN
    named = {
        name: round(float(share), 4)
        for name, share in zip(card.classes, probabilities, strict=True)
    }
    return Prediction(card.name, card.question, answer, named, card.simulated, card.meaning)


@torch.inference_mode()
def phase_probabilities(
    network: Classifier, crop_spec: CropSpec, parts: Sequence[Volume], cuboid: Cuboid
) -> Array:
    """The uncalibrated probabilities, with shape (phases, classes)."""
    turns = [np.diag(signs) for signs in ((1, 1, 1), *_MIRRORS * crop_spec.mirrored)]
    frames = torch.stack([frame(part, cuboid, crop_spec, turn) for part in parts for turn in turns])
    images = scale_to_window(frames, crop_spec.window_hu).to(network.last.weight.device)
    features = network.features(images).reshape(len(parts), len(turns), -1).mean(1)
    return np.asarray(network.logits_from(features).softmax(1).cpu().double().numpy())


def voted(by_phase: Array, card: ClassifierCard) -> Array:
    """The mean over the phases, calibrated for their number."""
    temperatures = card.calibration.temperatures
    return tempered(by_phase.mean(axis=0), temperatures[min(len(by_phase), len(temperatures)) - 1])


def tempered(probabilities: Array, temperature: float) -> Array:
    """Temperature scaling along the last axis. Above 1, probabilities become less sure."""
    softened = probabilities.clip(1e-12) ** (1 / temperature)
    return np.asarray(softened / softened.sum(axis=-1, keepdims=True))


def best_class(probabilities: Array, classes: Sequence[str]) -> int:
    """Malignant, benign or neither first, and then the likeliest class of that kind."""
    levels = np.array([level_of(name) for name in classes])
    level = np.bincount(levels, probabilities).argmax()
    return int(np.where(levels == level, probabilities, -1).argmax())


def frame(part: Volume, cuboid: Cuboid, crop_spec: CropSpec, turn: Array | None = None) -> Tensor:
    """Hounsfield units of shape `crop_spec.size`. `turn`, 3 x 3, must keep slices level."""
    turn = np.eye(3) if turn is None else turn
    to_mm = torch.from_numpy(turn * field_size(cuboid, crop_spec) / 2).float()
    offsets = _unit_points(crop_spec.size) @ to_mm.T
    half = np.divide(part.bounds.size, 2)
    centre = torch.tensor(np.subtract(cuboid.centre, part.bounds.centre) / half).float()
    voxels = torch.from_numpy(part.voxels).float()[None]
    if crop_spec.size[0] == 3:
        values = _sampled(voxels[None], offsets / torch.tensor(half).float() + centre)[0]
    else:  # Within slices and then between them is ten times as fast as in 3D.
        in_plane = offsets[0, :, :, :2] / torch.tensor(half[:2]).float() + centre[:2]
        heights = (offsets[:, 0, 0, 2].numpy() / half[2] + centre[2].item() + 1) / 2
        depth = len(part.voxels)
        weights = overlap_weights((heights * depth - 0.5).clip(0, depth - 1), 1, depth)
        values = torch.tensordot(torch.from_numpy(weights), _sampled(voxels, in_plane), 1)
    if crop_spec.field_mm is None:
        return values
    # Training crops end close to the nodule, so a whole scan must show no more than they do.
    shown = (offsets.abs() <= torch.from_numpy(shown_size(cuboid, crop_spec) / 2)).all(-1)
    return values.masked_fill(~shown, crop_spec.window_hu[0])


def _sampled(voxels: Tensor, points: Tensor) -> Tensor:
    return functional.grid_sample(voxels, points[None], "bilinear", "border", False)[0]


@cache
def _unit_points(size: tuple[int, int, int]) -> Tensor:
    """(slices, y, x, 3): L, P and S of each pixel, from -1 to 1 across the field."""
    if size[0] != 3:
        return functional.affine_grid(torch.eye(3, 4)[None], [1, 1, *size], align_corners=False)[0]
    axial = _unit_points((1, *size[1:]))[0]
    return torch.stack([axial, axial[..., [0, 2, 1]], axial[..., [2, 0, 1]]])
