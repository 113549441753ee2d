"""Outlining one lesion from a click or a box.

The network sees a fixed number of voxels, so its field is fitted around the lesion.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from scipy.special import expit

from ..core.cuboid import Cuboid, Point
from ..core.outline import Prompt
from ..core.volume import Array, Volume
from ..imaging.resample import resample_to_box
from ..registry.card import InputSpec
from .prepare import scale_to_window

INPUT_SIZE = (48, 48, 16)
"""Voxels along L, P and S."""
_CLICK_VOXELS = (2.0, 2.0, 0.8)
_CONTRAST_HU, _ALIKE_HU = 40, 16
_FIELDS_MM = (28, 50, 90, 160, 290)
_MOST_VOXELS_ALONG = 96
_SPILL = 0.05
"""The share of a box's size by which the outline may pass each of its faces."""
_SURE = ((15, 30, 100), (0.76, 0.85, 0.89))
"""Sizes in mm, and how sure a guess must be: on plain tissue a wide field gives a wide blob."""
_AS_SURE, _SLACK_MM = 0.04, 1.0


def outline_lesion(
    phases: Sequence[Volume],
    prompt: Prompt,
    spec: InputSpec,
    network: Callable[[Array], Array],
    threshold: float = 0.5,
) -> Volume | None:
    """The lesion's mask, on the first phase's voxels or on whole multiples of them.

    `phases` are axis-aligned, and hold the prompt's anchor. None where the network sees no lesion.
    """
    window = spec.window_hu
    if not phases:
        return None

    def predict(asked: Prompt, field: Cuboid) -> Volume:
        seen = [resample_to_box(volume, field, INPUT_SIZE, window) for volume in phases]
        logits = network(np.stack([outliner_input(view, asked, window) for view in seen]))
        return _pointed_at(Volume(expit(logits.mean(axis=0)), seen[0].affine), asked)

    box = prompt.box
    if box is None:
        first = Prompt((prompt.anchor,))
        box = _surest_extent(predict(first, field_at(first.anchor, edge)) for edge in _FIELDS_MM)
    if box is None:
        return None
    box = Cuboid.around([*box.corners, *prompt.inside])
    found = predict(replace(prompt, box=box), field_around(box))
    if prompt.box is not None:  # A reader who narrows the box means it.
        room = np.zeros(found.voxels.shape, bool)
        room[found.region_of(box.grown(np.maximum(np.multiply(box.size, _SPILL), 1)))] = True
        found.voxels[~room] = 0
    added = prompt.inside if prompt.box else prompt.inside[1:]
    for clicks, adds in ((added, True), (prompt.outside, False)):
        for click in clicks:
            apply_click_correction(found, click, adds, prompt, threshold)
    return _on_voxels_of(phases[0], found, threshold)


def apply_click_correction(
    lesion: Volume, click: Point, adds: bool, prompt: Prompt, threshold: float = 0.5
) -> None:
    """Where a map of the lesion contradicts a click, add or remove a ball there, in place."""
    inside = Volume(lesion.voxels >= threshold, lesion.affine)
    around = inside.cropped(Cuboid.centred(click, lesion.spacing * (2, 2, 1))).voxels
    if (around != adds).any():
        radius = 0.5 * np.cbrt(inside.voxels.sum() * 750 / np.pi * lesion.voxel_ml)
        opposed = prompt.outside if adds else prompt.inside
        reach = min([radius + 3 * lesion.spacing[0], *(0.6 * math.dist(click, o) for o in opposed)])
        places = lesion.to_patient(np.indices(lesion.size.tolist()).T)
        lesion.voxels[np.linalg.norm(places - click, axis=-1) < reach] = adds


def _surest_extent(guesses: Iterable[Volume]) -> Cuboid | None:
    """A click does not tell the size, so it is tried in several fields."""
    rated = [
        (float(guess.voxels[guess.voxels >= 0.5].mean()), extent)
        for guess in guesses
        if (extent := _extent(guess))
    ]
    credible = [(sure, box) for sure, box in rated if sure >= np.interp(box.axial_edge_mm, *_SURE)]
    if not credible:
        return None
    # A narrow field is as sure of a lesion's core as a wide one is of all of it.
    surest = max(sure for sure, _ in credible)
    best = (box for sure, box in credible if sure >= surest - _AS_SURE)
    return max(best, key=lambda box: box.volume_mm3).grown(_SLACK_MM)


def _pointed_at(probability: Volume, prompt: Prompt) -> Volume:
    """Without the parts that no click touches. In a box, the largest part stays."""
    parts, count = ndimage.label(probability.voxels >= 0.5)
    numbered = Volume(parts, probability.affine)
    near = (Cuboid.centred(click, probability.spacing * (4, 4, 2)) for click in prompt.inside)
    kept = np.zeros(count + 1, bool)
    for cuboid in near:
        kept[numbered.cropped(cuboid).voxels] = True
    if prompt.box is not None and count:
        kept[np.bincount(parts.ravel())[1:].argmax() + 1] = True
    kept[0] = False
    return Volume(
        probability.voxels * ndimage.maximum_filter(kept[parts], (3, 5, 5)), probability.affine
    )


def _extent(probability: Volume, threshold: float = 0.5) -> Cuboid | None:
    inside = Volume(probability.voxels >= threshold, probability.affine).trimmed()
    return inside.bounds if inside else None


def _on_voxels_of(scan: Volume, probability: Volume, threshold: float) -> Volume | None:
    if (extent := _extent(probability, threshold)) is None:
        return None
    part = scan.cropped(extent.grown(probability.spacing))
    spacing = part.spacing * np.ceil(part.size / _MOST_VOXELS_ALONG)
    size = np.ceil(part.bounds.size / spacing - 0.01).astype(int)
    field = Cuboid.around([part.bounds.low, part.bounds.low + size * spacing])
    share = resample_to_box(probability, field, size, (0, 1))
    # A nodule thinner than a slice fills no voxel.
    mask = Volume(
        (share.voxels >= min(threshold, share.voxels.max())).astype(np.uint8), share.affine
    )
    return mask.trimmed()


def field_around(box: Cuboid) -> Cuboid:
    """The field in which a lesion of this extent is outlined best."""
    across, _, height = np.multiply([box.axial_edge_mm, 0, box.size[2]], 1.5) + 8
    return Cuboid.centred(box.centre, (across, across, max(height, 0.6 * across)))


def field_at(click: ArrayLike, edge_mm: float) -> Cuboid:
    """A field in which to look for a lesion of unknown size."""
    return Cuboid.centred(click, np.multiply((1, 1, 0.85), edge_mm))


def outliner_input(seen: Volume, prompt: Prompt, window_hu: tuple[float, float]) -> Array:
    """(5, z, y, x): the scan, its contrast to the lesion, clicks, box, and what is alike."""
    core = seen.cropped(Cuboid.centred(prompt.anchor, seen.spacing * (7, 7, 2)))
    indices = np.ogrid[tuple(map(slice, seen.voxels.shape))][::-1]
    channels = np.zeros((5, *seen.voxels.shape), np.float32)
    channels[0] = scale_to_window(seen.voxels, window_hu)
    contrast = seen.voxels - np.median(core.voxels)
    channels[1] = 2 * np.tanh(contrast / _CONTRAST_HU)
    for clicks, sign in ((prompt.inside, 3), (prompt.outside, -3)):
        for click in clicks:
            axes = zip(indices, seen.to_index(click), _CLICK_VOXELS, strict=True)
            x, y, z = (np.exp(-(((index - at) / width) ** 2) / 2) for index, at, width in axes)
            channels[2] += sign * z * y * x
    if prompt.box is not None:
        faces = zip(indices, *seen.to_index([prompt.box.low, prompt.box.high]), strict=True)
        x, y, z = (
            np.clip(np.minimum(at - first, last - at) + 0.5, 0, 1) for at, first, last in faces
        )
        channels[3] = z * y * x
    smooth = ndimage.gaussian_filter(contrast, (0.5, 1.2, 1.2), truncate=2)
    channels[4] = 3 / (1 + (smooth / _ALIKE_HU) ** 2) - 1
    return channels
