"""Classifying pictures of slices, and drawing a heat map over each."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from ..core.errors import InputError
from ..core.files import write_atomically
from ..core.progress import Progress, silent
from ..core.volume import Array
from ..datasets.pictures import PICTURE_SUFFIXES, read_picture
from ..labels.results import SLICES_FILE
from ..labels.spreadsheet import to_csv
from ..models.folder import ClassifierModel
from .slices import read_planes

_HEAT_COLOUR = (255, 60, 0)


def pictures_in(paths: Sequence[Path]) -> list[Path]:
    """Each path that is a picture, and the pictures in each that is a folder."""
    files = (
        file for path in paths for file in (sorted(path.rglob("*")) if path.is_dir() else [path])
    )
    return [f for f in files if f.suffix.lower() in PICTURE_SUFFIXES and not f.name.startswith(".")]


def classify_pictures(
    pictures: Sequence[Path], model: ClassifierModel, out: Path, progress: Progress = silent
) -> list[list[object]]:
    """Write a table and the heat maps, and return the table's rows."""
    if not pictures:
        raise InputError("These are no pictures of slices. For a CT volume, use `detect --model`.")
    card = model.card
    planes = [read_picture(picture, card.input) for picture in pictures]
    shares, heat = read_planes(planes, model, lambda done: progress("Classifying", done))
    low, high = card.input.window_hu
    rows: list[list[object]] = []
    for number, (picture, plane) in enumerate(zip(pictures, planes, strict=True)):
        name = f"heat-{number + 1}.png"
        write_atomically(
            {out / name: _overlaid((plane.voxels[0] - low) / (high - low), heat[number])}
        )
        best = card.classes[shares[number].argmax()]
        rows.append([str(picture), best, *(round(float(one), 4) for one in shares[number]), name])
    write_atomically(
        {out / SLICES_FILE: to_csv(["file", "class", *card.classes, "heat_map"], rows)}
    )
    return rows


def _overlaid(grey: Array, heat: Array) -> bytes:
    picture = Image.fromarray(np.uint8(np.rint(grey * 255))).convert("RGB")
    cover = Image.fromarray(np.uint8(heat * 160)).resize(picture.size, Image.Resampling.BICUBIC)
    picture.paste(_HEAT_COLOUR, mask=cover)
    content = io.BytesIO()
    picture.save(content, "png")
    return content.getvalue()
