"""Asking classifiers about cuboids: each phase in turn, then a vote."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from scipy import ndimage
from scipy.special import softmax

from ..core.cuboid import Cuboid
from ..core.finding import MASS, UNCERTAIN, Prediction
from ..core.lesion_types import level_of
from ..core.volume import Array, Volume
from ..imaging.masks import radii_in
from ..imaging.resample import overlap_weights
from ..imaging.study import Scan
from ..models.ready import ReadyClassifier
from ..registry.card import ClassifierCard, CropSpec, OutOfDistributionGate
from .patches import field_size, shown_size, surroundings
from .prepare import scale_to_window

_MIRRORS = ((-1, 1, 1), (1, -1, -1), (-1, -1, -1))


def prediction_of(
    model: ReadyClassifier, scans: Sequence[Scan], cuboid: Cuboid, diameter_mm: float | None = None
) -> Prediction | None:
    """None if no phase that the model knows shows the cuboid."""
    card = model.card
    parts = [
        surroundings(scan.volume, cuboid, card.input, scan.organ_hu)
        for scan in scans
        if card.knows(scan.phase) and scan.volume.bounds.contains(cuboid.centre)
    ]
    if not parts:
        return None
    diameter_mm = float(np.mean(cuboid.size[:2])) if diameter_mm is None else diameter_mm
    if card.largest_mm is not None and diameter_mm > card.largest_mm:
        return Prediction(card.name, card.question, MASS, {}, card.simulated, card.meaning)
    if card.familiar:
        parts = [
            part for part in parts if is_in_distribution(part, cuboid, card.input, card.familiar)
        ]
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


def phase_probabilities(
    network: Callable[[Array], Array], crop_spec: CropSpec, parts: Sequence[Volume], cuboid: Cuboid
) -> Array:
    """The uncalibrated probabilities, with shape (phases, classes). `network` gives logits."""
    rotations = [np.diag(signs) for signs in ((1, 1, 1), *_MIRRORS * crop_spec.mirrored)]
    frames = np.stack(
        [
            extract_patch(part, cuboid, crop_spec, rotation)
            for part in parts
            for rotation in rotations
        ]
    )
    logits = network(scale_to_window(frames, crop_spec.window_hu)).astype(float)
    return np.asarray(softmax(logits.reshape(len(parts), len(rotations), -1).mean(axis=1), axis=1))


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


def extract_patch(
    part: Volume, cuboid: Cuboid, crop_spec: CropSpec, rotation: Array | None = None
) -> Array:
    """Hounsfield units of shape `crop_spec.size`. `rotation`, 3 x 3, must keep slices level."""
    to_mm = (np.eye(3) if rotation is None else rotation) * field_size(cuboid, crop_spec) / 2
    points, voxels = _unit_points(crop_spec.size), part.voxels.astype(np.float32)

    def indices(unit_points: Array) -> Array:
        ijk = part.to_index(unit_points @ to_mm.T + cuboid.centre).clip(0, part.size - 1)
        return np.moveaxis(ijk, -1, 0)

    if crop_spec.size[0] == 3:
        values: Array = ndimage.map_coordinates(voxels, indices(points)[::-1], order=1)
    else:  # Within slices and then between them is ten times as fast as in 3D.
        weights = overlap_weights(indices(points[:, 0, 0])[2], 1, len(voxels))
        values = np.tensordot(weights, _within_slices(voxels, *indices(points[0])[:2]), 1)
    if crop_spec.field_mm is not None:
        # Training crops end close to the nodule, so a whole scan must show no more than they do.
        beyond = abs(points @ to_mm.T) > shown_size(cuboid, crop_spec) / 2
        values[beyond[..., 0] | beyond[..., 1] | beyond[..., 2]] = crop_spec.window_hu[0]
    return values


def _within_slices(voxels: Array, columns: Array, rows: Array) -> Array:
    """Every slice, interpolated at the same fractional places."""
    (x, left), (y, top) = (np.modf(index.astype(np.float32)) for index in (columns, rows))
    left, top = left.astype(int), top.astype(int)
    upper, lower = (
        (1 - x) * voxels[:, row, left] + x * voxels[:, row, left + (x > 0)]
        for row in (top, top + (y > 0))
    )
    return np.asarray((1 - y) * upper + y * lower)


@cache
def _unit_points(size: tuple[int, int, int]) -> Array:
    """(slices, y, x, 3): L, P and S of each pixel, from -1 to 1 across the field."""
    if size[0] != 3:
        axes = ((2 * np.arange(edge) + 1) / edge - 1 for edge in size)
        return np.stack(np.meshgrid(*axes, indexing="ij")[::-1], axis=-1)
    axial = _unit_points((1, *size[1:]))[0]
    return np.stack([axial, axial[..., [0, 2, 1]], axial[..., [2, 0, 1]]])


_CORE_RADIUS, _AROUND_MM = 0.65, 3
_SOLID_HU = -300


def ood_features(part: Volume, cuboid: Cuboid, crop_spec: CropSpec) -> Array:
    """Its size, and the density of its core and of what lies around it in its own slices.

    A step of 1 is a size 1.4 times as large, or an eighth of the classifier's window.
    """
    region = part.cropped(cuboid.grown((_AROUND_MM, _AROUND_MM, 0)))
    values, radii = region.voxels.astype(np.float32), radii_in(region, cuboid)
    core, around = radii <= max(_CORE_RADIUS, radii.min()), radii >= min(1.2, radii.max())
    step_hu = _step_hu(crop_spec)
    size = 2 * np.log2(cuboid.axial_edge_mm)
    return np.array([size, values[core].mean() / step_hu, np.median(values[around]) / step_hu])


def is_ground_glass(part: Volume, cuboid: Cuboid, crop_spec: CropSpec) -> bool:
    """Whether its core still holds much air."""
    return bool(ood_features(part, cuboid, crop_spec)[1] * _step_hu(crop_spec) < _SOLID_HU)


def _step_hu(crop_spec: CropSpec) -> float:
    return (crop_spec.window_hu[1] - crop_spec.window_hu[0]) / 8


def is_in_distribution(
    part: Volume, cuboid: Cuboid, crop_spec: CropSpec, familiar: OutOfDistributionGate
) -> bool:
    """Whether it lies within reach of a kind of example that several patients showed."""
    distances = np.linalg.norm(familiar.centres - ood_features(part, cuboid, crop_spec), axis=1)
    return bool(distances.min() <= familiar.reach)
