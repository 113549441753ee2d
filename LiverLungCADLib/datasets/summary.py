"""Labelled data in a few lines and one picture, which show whether it was read rightly."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise, zip_longest
from typing import Any

from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from ..core.cuboid import Cuboid
from ..core.volume import Volume
from ..reporting.wording import counted
from ..util.grouping import grouped
from .scans import LESION, ORGAN

_SIZE_STEPS_MM = (0, 10, 20, 50, float("inf"))
_SIZE_NAMES = ("under 10 mm", "10-20 mm", "20-50 mm", "50 mm or more")
_PICTURED, _COLUMNS = 8, 4

ImageAndMask = tuple[Volume, Volume | None]
"""An image that shows a lesion, and the mask that training gets."""


@dataclass(frozen=True)
class LesionRow:
    """A lesion that will be used, or a classifier's example."""

    where: str
    label: str
    cuboid: Cuboid
    is_held_out: bool
    read: Callable[[], ImageAndMask]
    has_size: bool = True
    """A picture has none."""


def totals(scans: Sequence[tuple[str, str]], lesions: int, unit: str = "lesion") -> str:
    """Such as "3 patients, 4 scans, 9 lesions". `scans` are pairs of a patient and a scan."""
    patients = len({patient for patient, _ in scans})
    counts = {"patient": patients, "scan": len(set(scans)), unit: lesions}
    return ", ".join(counted(count, noun) for noun, count in counts.items())


def table_of(lesions: Sequence[LesionRow]) -> list[str]:
    """A line for each class, with its lesions by their longer axial edge."""
    rows = [["Class", "All", *_SIZE_NAMES, "Held out"]]
    for label, own in sorted(grouped(lesions, lambda lesion: lesion.label).items()):
        sizes = [lesion.cuboid.axial_edge_mm for lesion in own if lesion.has_size]
        counts = (sum(low <= mm < high for mm in sizes) for low, high in pairwise(_SIZE_STEPS_MM))
        held_out = sum(lesion.is_held_out for lesion in own)
        rows.append([label, *map(str, (len(own), *counts, held_out))])
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ("  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in rows)
    return [f"  {line}" for line in lines] if lesions else []


def chosen_for_picture(lesions: Sequence[LesionRow]) -> list[LesionRow]:
    """Pick a few lesions of every class, from the largest down, where a wrong label shows."""
    by_size = sorted(lesions, key=lambda lesion: -lesion.cuboid.volume_mm3)
    classes = grouped(by_size, lambda lesion: lesion.label).values()
    spread = (own[:: max(1, len(own) * len(classes) // _PICTURED)] for own in classes)
    return [*filter(None, chain(*zip_longest(*spread)))][:_PICTURED]


def picture_of(lesions: Sequence[LesionRow], window_hu: tuple[float, float]) -> bytes:
    """The axial slice through each, with its box and the outlines of the mask. It names no scan."""
    columns = min(len(lesions), _COLUMNS)
    rows = -(-len(lesions) // columns)
    figure = Figure(figsize=(3 * columns, 3.2 * rows), layout="constrained")
    for where in {lesion.where for lesion in lesions}:
        own = {n: lesion for n, lesion in enumerate(lesions, 1) if lesion.where == where}
        image, mask = next(iter(own.values())).read()
        for number, lesion in own.items():
            axes = figure.add_subplot(rows, columns, number)
            size = f", {lesion.cuboid.axial_edge_mm:.0f} mm" if lesion.has_size else ""
            axes.set_title(f"{number}: {lesion.label}{size}", parse_math=False)
            _draw(axes, lesion.cuboid, image, mask, window_hu)
    figure.savefig(content := io.BytesIO(), format="png")
    return content.getvalue()


def _draw(
    axes: Any, cuboid: Cuboid, image: Volume, mask: Volume | None, window_hu: tuple[float, float]
) -> None:
    edge = max(120, 1.5 * cuboid.axial_edge_mm)
    plane = Cuboid.centred(cuboid.centre, (edge, edge, 0.01))
    image = image.cropped(plane)
    (left, front, _), (right, back, _) = image.bounds.low, image.bounds.high
    place = {"extent": (left, right, back, front), "origin": "upper"}
    axes.imshow(image.voxels[0].astype(float).clip(*window_hu), "gray", clim=window_hu, **place)
    if mask:
        for value, colour in ((ORGAN, "deepskyblue"), (LESION, "red")):
            if 0 < (inside := mask.cropped(plane).voxels[0] >= value).mean() < 1:
                axes.contour(inside, [0.5], colors=colour, linewidths=0.8, **place)
    axes.add_patch(Rectangle(cuboid.low[:2], *cuboid.size[:2], fill=False, color="yellow"))
    axes.set_axis_off()
