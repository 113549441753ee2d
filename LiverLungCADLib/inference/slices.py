"""Classifying whole slices, and showing by Grad-CAM where the answer comes from."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage
from scipy.special import softmax

from ..core.cuboid import Cuboid
from ..core.errors import InputError
from ..core.finding import Proposal
from ..core.packed_maps import HeatMap, SliceReading
from ..core.volume import AIR_HU, Array, Volume, grid_affine
from ..imaging.resample import mask_on_grid, with_spacing
from ..models.ready import ReadyClassifier
from ..reporting.pictures import png_bytes
from ..util.files import write_atomically
from ..util.progress import Progress, silent
from ..util.tables import to_csv
from ..workspace.results import SLICES_FILE
from .classify import extract_patch, tempered
from .patches import PICTURE_SUFFIXES, read_picture, surroundings
from .prepare import scale_to_window

_BATCH = 8
_THINNEST_MM = 2.5
_RUN_MM = 7.5
_HOT = 0.25
_OF_PEAK = 0.6
_FINER = 4

_HEAT_COLOUR = (255, 60, 0)


def read_planes(
    planes: Sequence[Volume],
    model: ReadyClassifier,
    report: Callable[[float], None] = lambda _: None,
) -> tuple[Array, Array]:
    """For volumes of one slice: the probabilities (n, classes), and coarse heat maps (n, y, x)."""
    crop_spec, found = model.card.input, []
    for start in range(0, len(planes), _BATCH):
        frames = [
            extract_patch(surroundings(plane, plane.bounds, crop_spec), plane.bounds, crop_spec)
            for plane in planes[start : start + _BATCH]
        ]
        found += model.network.outputs(scale_to_window(np.stack(frames), crop_spec.window_hu))
        report(min(1.0, (start + _BATCH) / len(planes)))
    logits, heat = map(np.stack, zip(*found, strict=True))
    probabilities = tempered(softmax(logits, axis=1), model.card.calibration.temperatures[0])
    abnormal = probabilities[:, model.card.abnormal].sum(axis=1)
    return probabilities, heat * abnormal[:, None, None]


def classify_slices(
    volume: Volume, lungs: Volume, model: ReadyClassifier, report: Callable[[float], None]
) -> tuple[SliceReading, list[Proposal]]:
    """Every slice through the lungs, shown as a viewer would: square, and with the whole body."""
    low, high = volume.bounds.low, volume.bounds.high
    chest = volume.cropped(
        Cuboid((*low[:2], lungs.bounds.low[2]), (*high[:2], lungs.bounds.high[2]))
    )
    edge_mm, edge = max(chest.bounds.size[:2]), model.card.input.size[1]
    spacing = (edge_mm / edge, edge_mm / edge, max(chest.spacing[2], _THINNEST_MM))
    square = _squared(with_spacing(chest, spacing, model.card.input.window_hu))
    planes = [replace(square, voxels=plane[None]) for plane in square.voxels]
    probabilities, maps = read_planes(planes, model, report)
    heat = _on_field(maps, square.bounds)
    run = max(1, round(_RUN_MM / square.spacing[2]))
    surest = ndimage.uniform_filter1d(probabilities, run, axis=0).max(axis=0)
    # The most worrying class that holds over a run of slices; the classes are in that order.
    held = [number for number in model.card.abnormal if surest[number] >= 0.5]
    scan_class = model.card.classes[held[-1] if held else int(probabilities.mean(axis=0).argmax())]
    rows = tuple(tuple(round(float(share), 4) for share in row) for row in probabilities)
    reading = SliceReading(model.card.name, model.card.classes, scan_class, rows, HeatMap.of(heat))
    return reading, [
        Proposal(volume.cuboid_of(volume.region_of(cuboid)), score, model.card.name)
        for cuboid, score in _hot_spots(heat, lungs)
    ]


def _squared(volume: Volume) -> Volume:
    missing = volume.size[:2].max() - volume.size[:2]
    pads = [(0, 0), *((gap // 2, gap - gap // 2) for gap in missing[::-1])]
    voxels = np.pad(volume.voxels, pads, constant_values=AIR_HU)
    return Volume(voxels, volume.affine).moved(-volume.spacing * (*(missing // 2), 0))


def _on_field(maps: Array, field: Cuboid) -> Volume:
    spacing = np.divide(field.size, maps.shape[::-1])
    return Volume(maps, grid_affine(spacing, np.add(field.low, spacing / 2)))


def _hot_spots(heat: Volume, lungs: Volume) -> list[tuple[Cuboid, float]]:
    smooth = ndimage.zoom(heat.voxels, (1, _FINER, _FINER), order=1, mode="nearest", grid_mode=True)
    fine = _on_field(ndimage.uniform_filter1d(smooth, 3, axis=0), heat.bounds)
    values = fine.voxels * (mask_on_grid(lungs, fine) > 0)
    parts, count = ndimage.label(values >= _HOT)
    spots = []
    for number in range(1, count + 1):
        own = values * (parts == number)
        (region,) = ndimage.find_objects((own >= _OF_PEAK * own.max()).astype(np.uint8))
        spots.append((fine.cuboid_of(region), round(min(1.0, float(own.max())), 4)))
    return sorted(spots, key=lambda spot: -spot[1])


def pictures_in(paths: Sequence[Path]) -> list[Path]:
    """Each path that is a picture, and the pictures in each that is a folder."""
    if missing := [path for path in paths if not path.exists()]:
        raise InputError(f"{missing[0]} does not exist.")
    files = (
        file for path in paths for file in (sorted(path.rglob("*")) if path.is_dir() else [path])
    )
    return [f for f in files if f.suffix.lower() in PICTURE_SUFFIXES and not f.name.startswith(".")]


def classify_pictures(
    pictures: Sequence[Path], model: ReadyClassifier, out: Path, progress: Progress = silent
) -> list[list[object]]:
    """Write a table and the heat maps, and return the table's rows."""
    if not pictures:
        raise InputError(
            "These are no pictures of slices. For a CT volume, detect with this model."
        )
    card = model.card
    planes = [read_picture(picture, card.input) for picture in pictures]
    probabilities, heat = read_planes(planes, model, lambda done: progress("Classifying", done))
    low, high = card.input.window_hu
    rows: list[list[object]] = []
    for number, (picture, plane) in enumerate(zip(pictures, planes, strict=True)):
        name = f"heat-{number + 1}.png"
        overlay = _overlaid((plane.voxels[0] - low) / (high - low), heat[number])
        write_atomically({out / name: overlay}, beside_if_open=True)
        best = card.classes[probabilities[number].argmax()]
        rows.append(
            [str(picture), best, *(round(float(share), 4) for share in probabilities[number]), name]
        )
    table = to_csv(["file", "class", *card.classes, "heat_map"], rows)
    write_atomically({out / SLICES_FILE: table}, beside_if_open=True)
    return rows


def _overlaid(grey: Array, heat: Array) -> bytes:
    picture = Image.fromarray(np.uint8(np.rint(grey * 255))).convert("RGB")
    cover = Image.fromarray(np.uint8(heat * 160)).resize(picture.size, Image.Resampling.BICUBIC)
    picture.paste(_HEAT_COLOUR, mask=cover)
    return png_bytes(picture)
