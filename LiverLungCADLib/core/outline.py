"""A lesion's outline, and the clicks or the box from which a model draws one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .cuboid import Cuboid, Point, as_point, require_within_reach
from .errors import InputError
from .packed_maps import PackedMask
from .volume import Volume, grid_over, nearest_voxels

PLAIN_BOX_MM = 10
"""The edge of the box that a click gets where no lesion is outlined."""
_MOST_VOXELS_ALONG = 256


@dataclass(frozen=True)
class Prompt:
    """Clicks, a box, or both, in LPS millimetres."""

    inside: tuple[Point, ...] = ()
    """Clicks on the lesion. Each after the first adds a part."""
    outside: tuple[Point, ...] = ()
    """Clicks that each remove a part."""
    box: Cuboid | None = None

    def __post_init__(self) -> None:
        if self.box is None and not self.inside:
            raise ValueError("a prompt needs a box, or a click on the lesion")
        require_within_reach("a click", *self.inside, *self.outside)

    @property
    def anchor(self) -> Point:
        """The place that most surely lies in the lesion."""
        return self.inside[0] if self.box is None or self.inside else self.box.centre


@dataclass(frozen=True)
class Plane:
    """A plane through `point`, in LPS millimetres, at right angles to the direction `normal`."""

    point: Point
    normal: Point


@dataclass(frozen=True)
class Outline:
    """The voxels of one lesion. Either `model` or `reader` names who made it."""

    mask: PackedMask
    """Cut to the lesion, in the frame of the case's reference."""
    model: str = ""
    reader: str = ""
    prompt: Prompt | None = None
    """The reader's clicks that led the model to it, to which further clicks are added."""

    @classmethod
    def of(
        cls, mask: Volume, *, model: str = "", reader: str = "", prompt: Prompt | None = None
    ) -> Self:
        """From a volume along the patient's axes, in which the lesion is above zero."""
        if (lesion := mask.trimmed()) is None:
            raise InputError("The outline is empty.")
        return cls(PackedMask.of(lesion), model, reader, prompt)

    @property
    def is_readers(self) -> bool:
        """A reader drew, corrected or imported it, so no model may replace it."""
        return not self.model

    @property
    def cuboid(self) -> Cuboid:
        """The box that fits it, in LPS millimetres. Nothing is unpacked."""
        return self.mask.bounds

    def unpack(self) -> Volume:
        """1 within the lesion, and 0 elsewhere."""
        return self.mask.unpack()

    def is_like(self, other: "Outline | None") -> bool:
        """Whether it is the same shape, as after an export on the scan's finer voxels."""
        if other is None or self.cuboid.iou(other.cuboid) < 0.99:
            return False
        return min(self._volume_ml, other._volume_ml) > 0.999 * union([self, other])._volume_ml

    def is_apart_from(self, other: "Outline") -> bool:
        """Whether the two share next to none of their volume, however their boxes overlap."""
        return union([self, other])._volume_ml > 0.99 * (self._volume_ml + other._volume_ml)

    def contains(self, point: Point) -> bool:
        """Whether a point in LPS millimetres lies in one of its voxels."""
        if not self.cuboid.contains(point):
            return False
        mask = self.unpack()
        i, j, k = np.rint(mask.to_index(point)).astype(int).clip(0, mask.size - 1)
        return bool(mask.voxels[k, j, i])

    def parts_beside(self, plane: Plane) -> list[Volume]:
        """Its voxels on each side of a plane that has any, as masks, the larger part first."""
        mask = self.unpack()
        indices = np.argwhere(mask.voxels)
        is_in_front = (mask.to_patient(indices[:, ::-1]) - plane.point) @ plane.normal > 0
        parts = []
        for side in sorted((indices[is_in_front], indices[~is_in_front]), key=len, reverse=True):
            if len(side):
                parts.append(part := Volume(np.zeros_like(mask.voxels), mask.affine))
                part.voxels[tuple(side.T)] = 1
        return parts

    @property
    def _volume_ml(self) -> float:
        return self.unpack().filled_ml

    def moved(self, shift_mm: Point) -> Self:
        """The same outline, shifted along L, P and S."""
        prompt = self.prompt and Prompt(
            tuple(as_point(np.add(click, shift_mm)) for click in self.prompt.inside),
            tuple(as_point(np.add(click, shift_mm)) for click in self.prompt.outside),
            self.prompt.box and self.prompt.box.moved(shift_mm),
        )
        return replace(self, mask=self.mask.moved(shift_mm), prompt=prompt)


@dataclass(frozen=True)
class MissingOutline:
    """A model's outline whose file is absent or damaged, as the labels name it."""

    mask: str
    """The file's name."""
    model: str = ""
    reader: str = ""
    prompt: Prompt | None = None


def union(outlines: Sequence[Outline]) -> Outline:
    """All their voxels, on the finest of their grids. It is a reader's if any of them is."""
    bounds = Cuboid.around(np.concatenate([outline.cuboid.corners for outline in outlines]))
    spacing = np.min([outline.mask.spacing for outline in outlines], axis=0)
    spacing *= np.ceil(bounds.size / spacing / _MOST_VOXELS_ALONG)
    grid = grid_over(bounds, spacing)
    joined = Volume(grid.voxels.copy(), grid.affine)
    for outline in outlines:
        # Half a voxel off the grid, an outline goes to the lower side, as its voxels will.
        target = joined.cropped(outline.cuboid.moved(-0.01 * spacing))
        target.voxels[...] |= nearest_voxels(outline.unpack(), target)
    maker = max(outlines, key=lambda outline: outline.is_readers)
    return Outline.of(joined, model=maker.model, reader=maker.reader)
