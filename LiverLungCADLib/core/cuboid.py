"""A box along the patient's axes."""

import itertools
import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Point = tuple[float, float, float]

HIT_IOU = 0.1
"""From this overlap on, a proposal counts as having found a lesion."""


def require_within_reach(name: str, *points: Point) -> None:
    """Raise a ValueError for stored positions that no scanner gives, and that would overflow."""
    if any(abs(mm) > 1e7 for point in points for mm in point):
        raise ValueError(f"{name} lies kilometres away")


def as_point(values: ArrayLike) -> Point:
    """Turn three numbers into plain floats, rounded to 0.0001 so that saved files stay readable."""
    left, posterior, superior = (round(float(value), 4) + 0.0 for value in np.ravel(values))
    return left, posterior, superior


@dataclass(frozen=True)
class Cuboid:
    """Two opposite corners in LPS millimetres: x to the left, y to the back, z to the head."""

    low: Point
    high: Point

    def __post_init__(self) -> None:
        if not all(0 < edge < math.inf for edge in self.size):
            raise ValueError(f"a cuboid from {self.low} to {self.high} has no volume")

    @classmethod
    def around(cls, points: ArrayLike) -> Self:
        """The smallest cuboid that holds `points`, of shape (n, 3)."""
        return cls(as_point(np.min(points, axis=0)), as_point(np.max(points, axis=0)))

    @classmethod
    def centred(cls, centre: ArrayLike, size: ArrayLike) -> Self:
        """The cuboid with this centre and these edges, in millimetres along L, P and S."""
        half = np.asarray(size) / 2
        return cls(as_point(np.subtract(centre, half)), as_point(np.add(centre, half)))

    @property
    def size(self) -> Point:
        """Its edges, in millimetres along L, P and S."""
        low, high = self.low, self.high
        return high[0] - low[0], high[1] - low[1], high[2] - low[2]

    @property
    def centre(self) -> Point:
        """Its middle, in LPS millimetres."""
        return as_point(np.add(self.low, self.high) / 2)

    @property
    def corners(self) -> NDArray[np.float64]:
        """All eight, with shape (8, 3)."""
        return np.array(list(itertools.product(*zip(self.low, self.high, strict=True))), float)

    @property
    def volume_mm3(self) -> float:
        """The volume of the box, and not of the lesion in it."""
        return math.prod(self.size)

    @property
    def ellipsoid_ml(self) -> float:
        """The volume of the ellipsoid that touches its faces, in millilitres."""
        return math.pi / 6000 * self.volume_mm3

    @property
    def axial_edge_mm(self) -> float:
        """The longer in-plane edge, by which lesions are counted and grouped."""
        return round(max(self.size[:2]), 4)

    def contains(self, point: ArrayLike) -> bool:
        """Whether a point in LPS millimetres lies inside it or on its surface."""
        return bool(np.all(np.less_equal(self.low, point) & np.less_equal(point, self.high)))

    def radius_of(self, point: ArrayLike) -> float:
        """0 at its centre, and 1 on the ellipsoid that touches its faces."""
        return float(np.linalg.norm(2 * np.subtract(point, self.centre) / self.size))

    def grown(self, margin_mm: ArrayLike) -> "Cuboid":
        """Widen the box on every side, by one margin in millimetres or one each for L, P and S."""
        return Cuboid.around([np.subtract(self.low, margin_mm), np.add(self.high, margin_mm)])

    def moved(self, shift_mm: ArrayLike) -> "Cuboid":
        """The same box, shifted along L, P and S."""
        return Cuboid.around(np.add([self.low, self.high], shift_mm))

    def overlap_mm3(self, other: "Cuboid") -> float:
        """The volume that lies in both boxes, in cubic millimetres."""
        return math.prod(
            max(0.0, min(self.high[axis], other.high[axis]) - max(self.low[axis], other.low[axis]))
            for axis in range(3)
        )

    def share_inside(self, other: "Cuboid") -> float:
        """How much of this cuboid lies within `other`, from 0 to 1."""
        return self.overlap_mm3(other) / self.volume_mm3

    def iou(self, other: "Cuboid") -> float:
        """Intersection over union, by volume."""
        overlap = self.overlap_mm3(other)
        return overlap / (self.volume_mm3 + other.volume_mm3 - overlap)
