"""Finding the organ, and telling whether the scan shows all of it."""

from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.special import expit

from ..core.errors import InputError
from ..core.lesion_types import OrganName
from ..core.volume import Array, Volume
from ..imaging.masks import filled_in_plane
from ..models.ready import ReadyModel
from ..models.windows import STRIDE
from ..organs import organ_named
from .prepare import network_input, scale_to_window

# Less than this is not told reliably from a stray response to another organ.
SMALLEST_ORGAN_ML = 150
_SURE = 0.95
_SURE_SHARE = 0.5
_CUT_FACE_CM2 = 15
_SIDES = (("lower", "upper"), ("front", "back"), ("right", "left"))


def segment_organ(volume: Volume, organ: OrganName, segmenter: ReadyModel | None) -> Volume | None:
    """A coarse mask of the organ in an axis-aligned volume, cut to its bounds; None if absent."""
    if segmenter is not None:
        return find_organ(volume, segmenter)
    if segment := organ_named(organ).segment:
        return segment(volume)
    raise InputError(f"No model outlines the {organ}. Train one, or name its folder.")


def find_organ(volume: Volume, segmenter: ReadyModel) -> Volume | None:
    """As `segment_organ`, by a network."""
    seen = network_input(volume, segmenter.card.input, segmenter.card.architecture)
    probability = _probability(seen, segmenter)
    parts, count = ndimage.label(probability >= segmenter.card.threshold)
    if not count:
        return None
    sure = np.bincount(
        parts[probability >= max(_SURE, segmenter.card.threshold)], minlength=count + 1
    )
    largest = parts == sure[1:].argmax() + 1
    if (
        largest.sum() * seen.voxel_ml < SMALLEST_ORGAN_ML
        or sure.max() < _SURE_SHARE * largest.sum()
    ):
        return None
    # A cut through the dome, or a gap between slices, leaves the organ in pieces.
    inside = (sure >= 0.25 * sure.max())[parts]
    return replace(seen, voxels=filled_in_plane(inside).astype(np.uint8)).trimmed()


def _probability(seen: Volume, segmenter: ReadyModel) -> Array:
    shape = seen.voxels.shape
    # Training patches have air beyond the scan's ends, so the network expects some there.
    pads = [(4, 4 + -(edge + 8) % STRIDE) for edge in shape]
    image = scale_to_window(seen.voxels, segmenter.card.input.window_hu)
    (logits,) = segmenter.network(np.pad(image, pads, constant_values=-2)[None])
    return np.asarray(expit(logits[tuple(slice(4, 4 + edge) for edge in shape)]))


def cut_off_sides(mask: Volume, scan: Volume) -> list[str]:
    """The sides on which the scan ends while the organ goes on."""
    spacing, sides = mask.spacing[::-1], []
    gaps = np.abs(np.subtract(mask.bounds.corners[[0, -1]], scan.bounds.corners[[0, -1]]))[:, ::-1]
    for axis, names in enumerate(_SIDES):
        for end, name in enumerate(names):
            face_cm2 = mask.voxels.take(-end, axis).sum() * spacing.prod() / spacing[axis] / 100
            if gaps[end, axis] < spacing[axis] / 2 and face_cm2 >= _CUT_FACE_CM2:
                sides.append(name)
    return sides
