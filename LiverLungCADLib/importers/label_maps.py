"""The segments of a label map: a NIfTI, NRRD or MetaImage file, or an image in memory."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from ..core.errors import InputError
from ..core.volume import Volume
from ..imaging.masks import parts_by_value
from ..imaging.readers.in_memory import image_sources
from ..imaging.readers.source import Source
from ..imaging.readers.volume_files import volume_file_sources
from .segment_names import LabelName, label_table, names_in_header, read_legend, slicer_names
from .segments import Segment, Segmentation

_HIGHEST_VALUE, _MOST_VALUES = 65_535, 2000
_MOST_OVERLAP = 16
"""How many times the boxes around a label map's values may cover it. An image's go far beyond."""


def read_label_map(path: Path) -> Segmentation:
    """Read a label map's segments, with the names in its header or in our legend beside it."""
    layers = volume_file_sources(path, str(path), is_mask=True)
    scan, legend = read_legend(path)
    found = _segmentation(str(path), layers, names_in_header(path) or legend)
    return replace(found, scan=scan, is_ours=bool(scan))


def read_label_image(image: Any) -> Segmentation:
    """A SimpleITK or nibabel image, with the names of the file that it came from; or a `Volume`."""
    name = "The mask"
    layers, names = image_sources(image, "the mask", is_mask=True), []
    if hasattr(image, "GetMetaDataKeys"):
        keys = (key for key in image.GetMetaDataKeys() if key.startswith("Segment"))
        names = slicer_names(((key, image.GetMetaData(key)) for key in keys), name)
    elif extensions := getattr(getattr(image, "header", None), "extensions", ()):
        contents = (extension.get_content() for extension in extensions)
        names = label_table(content for content in contents if isinstance(content, bytes))
    return _segmentation(name, layers, names)


def voxel_checksum(part: Volume, grid: Volume) -> int:
    """Of a segment's voxels and their place in a label map's `grid`, in any order of its axes."""
    part = part.in_standard_order()
    first = np.rint(grid.in_standard_order().to_index(part.affine[:3, 3]))
    return zlib.crc32(np.array([*first, *part.size], "<i8").tobytes() + part.voxels.tobytes())


def _segmentation(name: str, layers: Sequence[Source], names: Sequence[LabelName]) -> Segmentation:
    grid = layers[0].grid
    parts = [
        (layer, value, mask)
        for layer, source in enumerate(layers)
        for value, mask in _parts(source.read_mask(), name)
    ]
    if any(its.layer and its.layer >= len(layers) for its in names):
        raise InputError(f"{name} lists several segments with one label value, and has no layers.")
    is_one_hot = len(layers) > 1 and all(value == 1 for _, value, _ in parts)
    if is_one_hot and all(its.layer is None for its in names):
        parts = _by_channel(parts, grid)
    by_place, segments = {(its.layer, its.value): its for its in names}, []
    for layer, value, mask in parts:
        its = by_place.get((layer, value)) or by_place.get((None, value)) or LabelName(value, "")
        is_edited = its.record is not None and its.record.checksum != voxel_checksum(mask, grid)
        segments.append(Segment(its.name, value, mask, its.codes, its.model, its.record, is_edited))
    # Slicer saves an empty segmentation as one voxel, anywhere.
    is_placed = bool(segments) or grid.voxels.size > 1
    return Segmentation(name, segments, grid if is_placed else None, [its.name for its in names])


def _by_channel(
    parts: list[tuple[int, int, Volume]], grid: Volume
) -> list[tuple[int, int, Volume]]:
    """Give the channels the values of a label map, and leave out the background's."""
    counts = {layer: np.count_nonzero(mask.voxels) for layer, _, mask in parts}
    spanning = (layer for layer, _, mask in parts if mask.voxels.shape == grid.voxels.shape)
    is_filled = sum(counts.values()) >= grid.voxels.size
    background = max(spanning, key=counts.__getitem__, default=None) if is_filled else None
    first = 0 if background == 0 else 1
    return [(layer, first + layer, mask) for layer, _, mask in parts if layer != background]


def _parts(values: Volume, name: str) -> list[tuple[int, Volume]]:
    labels = _as_labels(values, name)
    regions = list(filter(None, ndimage.find_objects(labels.voxels)))
    covered = sum(math.prod(axis.stop - axis.start for axis in region) for region in regions)
    if len(regions) > _MOST_VALUES or covered > _MOST_OVERLAP * labels.voxels.size:
        raise InputError(
            f"{name} is no mask: {len(regions):,} values are mixed throughout it, as in a scan."
        )
    return list(parts_by_value(labels))


def _as_labels(values: Volume, name: str) -> Volume:
    """The values as whole numbers, with NaN as background. Any others are refused."""
    low, high = (extreme.reduce(values.voxels, axis=None) for extreme in (np.fmin, np.fmax))
    if low < 0 or high > _HIGHEST_VALUE:
        raise InputError(f"{name} is no mask: its values run from {low:g} to {high:g}.")
    if values.voxels.dtype.kind in "ui":
        return values
    whole = np.empty(values.voxels.shape, np.uint16)
    for plane, stored in zip(whole, values.voxels, strict=True):
        plane[:] = np.rint(known := np.nan_to_num(stored.astype(np.float32)))
        if np.abs(plane - known).max() > 0.01:
            raise InputError(f"{name} is no mask: it holds fractions. Threshold it first.")
    return Volume(whole, values.affine)
