"""Simulated three-phase lesions with textbook enhancement, painted into real livers.

They show that the workflow runs. Real lesions are far less typical.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import ndimage
from scipy.special import expit

from ..core.cuboid import Cuboid
from ..core.lesion_types import HEALTHY
from ..core.phase import Phase
from ..core.volume import Array, Volume
from ..imaging.masks import radii_in

SIMULATED_PHASES: tuple[Phase, ...] = ("unenhanced", "arterial", "portal")
_LIVER_HU = ((48, 66), (58, 82), (92, 122))
_VESSEL_SHARES = ((-0.3, -0.15), (-0.3, 0.5), (0.7, 1.1))

Steps = tuple[float, float, float]


@dataclass(frozen=True)
class Pattern:
    """Hounsfield units above the liver in each of `SIMULATED_PHASES`."""

    body: Steps
    rim: Steps = (0, 0, 0)
    """Added to the body, like the scar."""
    scar: Steps = (0, 0, 0)
    lobed: float = 0.05
    nodular_rim: bool = False


PATTERNS = {
    "HCC": Pattern((-9, 48, -28), rim=(0, -10, 28)),  # Washout, and a capsule.
    "ICC": Pattern((-15, -16, -36), rim=(0, 42, 24), lobed=0.16),
    "metastasis": Pattern((-16, -19, -50), rim=(0, 22, 14)),
    "hemangioma": Pattern((-15, -24, -52), rim=(0, 130, 115), nodular_rim=True),
    "FNH": Pattern((-4, 62, 6), scar=(-12, -70, -36), lobed=0.08),
    "cyst": Pattern((-50, -62, -98), lobed=0.01),
    HEALTHY: Pattern((0, 0, 0)),
}


def paint_phases(
    portal: Volume, liver: Array, cuboid: Cuboid, label: str, rng: Generator
) -> list[Volume]:
    """The scan's own vessels and noise, as each phase would show them, with a lesion."""
    values = portal.voxels.astype(np.float32)
    smooth = ndimage.gaussian_filter(values, 1.2, axes=(1, 2), truncate=2)
    noise, level = values - smooth, float(np.median(smooth[liver]))
    vessels = np.maximum(smooth - level - 6, 0)
    pattern, radius = PATTERNS[label], min(cuboid.size) / 2
    lobes, mottle = (_texture(portal, grain, rng) for grain in (radius * 0.7, 3 + radius / 6))
    depth = (1 - radii_in(portal, cuboid) + pattern.lobed * rng.uniform(0.3, 1.3) * lobes) * radius
    cover = expit(depth / rng.uniform(0.35, 0.5 if label == "cyst" else 1.2)) * liver
    cover *= label != HEALTHY
    rim = expit((rng.uniform(1.2, 2 + radius / 5) - depth) / 0.6) * rng.uniform(0, 1.4) ** 0.5
    rim *= expit(6 * (mottle - rng.uniform(-0.3, 0.5))) if pattern.nodular_rim else 1
    scar = expit(depth + mottle * radius / 6 - 0.72 * radius) * (rng.random() < 0.7)
    uneven = mottle * (0 if label == "cyst" else rng.uniform(0, 7))
    phases = []
    for number in range(len(SIMULATED_PHASES)):
        own, strength = rng.uniform(*_LIVER_HU[number]), rng.uniform(0.7, 1.3)
        body = pattern.body[number] * strength + rng.normal(0, 4)
        lesion = own + body + rim * pattern.rim[number] + scar * pattern.scar[number] + uneven
        if label == "cyst":  # Water, however the liver enhances.
            lesion = np.full_like(smooth, rng.uniform(0, 18))
        around = np.where(
            liver, smooth - vessels + own - level, np.minimum(smooth, own + 60 * number)
        )
        around += liver * vessels * rng.uniform(*_VESSEL_SHARES[number])
        phases.append(Volume(around + cover * (lesion - around) + noise, portal.affine))
    return phases


def _texture(grid: Volume, grain_mm: float, rng: Generator) -> Array:
    """Smooth noise: random values `grain_mm` apart, interpolated one axis at a time."""
    places = [np.arange(n) * mm / grain_mm for n, mm in zip(grid.size, grid.spacing, strict=True)]
    field = rng.standard_normal([int(axis[-1]) + 2 for axis in places], np.float32)
    for axis in places[::-1]:
        weights = np.maximum(1 - np.abs(axis[:, None] - np.arange(int(axis[-1]) + 2)), 0)
        field = np.tensordot(weights.astype(np.float32), field, (1, -1))
    return np.asarray(field.T)
