"""Putting anatomy, lesions and a scanner's noise together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ...core.cuboid import Cuboid, Point, as_point
from ...core.phase import PHASES, Phase
from ...core.volume import AIR_HU, Array, Volume, grid_affine
from .anatomy import CONTRASTS, paint_body
from .shapes import Canvas, Shape

_FIELD = Cuboid((-180.0, -140.0, -170.0), (180.0, 150.0, 240.0))
_NOISE_HU = 11


@dataclass(frozen=True)
class PhantomLesion:
    """An ellipsoid in LPS millimetres, with its Hounsfield units in each phase."""

    name: str
    centre: Point
    size: Point
    hounsfield: tuple[float, float, float, float]
    """In each of `PHASES`."""

    @property
    def cuboid(self) -> Cuboid:
        """The box that a perfect detector would give."""
        return Cuboid.centred(self.centre, self.size)


MASKED_ORGAN = "liver"
"""The one organ that a phantom's mask outlines."""
DEMO_LESIONS = (
    PhantomLesion("like a metastasis", (-100, 34, 4), (40, 36, 38), (40, 50, 58, 60)),
    PhantomLesion("like a cyst", (-48, -56, -6), (20, 18, 19), (8, 8, 10, 10)),
    PhantomLesion("like an HCC", (-102, -30, -24), (24, 27, 25), (46, 125, 74, 60)),
)
DEMO_NODULES = (
    PhantomLesion("a nodule", (-108, 52, 128), (9, 9, 9), (25, 45, 50, 40)),
    PhantomLesion("a large nodule", (92, 58, 112), (22, 20, 21), (30, 50, 65, 50)),
)
PRIOR_DAYS = 90
"""How long before the demo's scan `prior_phantom` was taken."""
_PRIOR_LESIONS = (
    replace(DEMO_LESIONS[0], size=(28, 25, 27)),
    DEMO_LESIONS[1],
    replace(DEMO_LESIONS[0], name="gone since", centre=(-84, -22, 34), size=(19, 18, 18)),
)
_PRIOR_NODULES = (DEMO_NODULES[0], replace(DEMO_NODULES[1], size=(15, 14, 14)))
_PRIOR_STRETCH, _PRIOR_SHIFT_MM = (0.98, 1.02, 1.05), (8, -6, -25)


@dataclass(frozen=True)
class Phantom:
    """A generated CT scan, its mask of liver and lesions, and the lesions that were put in."""

    volume: Volume
    mask: Volume
    """0 outside the liver, 1 in it and 2 in a lesion."""
    lesions: tuple[PhantomLesion, ...]


def make_phantom(
    seed: int = 1,
    phase: Phase = "portal",
    spacing: Point = (1.25, 1.25, 2.5),
    lesions: Sequence[PhantomLesion] = DEMO_LESIONS,
    nodules: Sequence[PhantomLesion] = DEMO_NODULES,
    visit: int = 0,
) -> Phantom:
    """Generate a CT of chest and abdomen, with the mask of its liver and its lesions.

    The seed decides the organs' exact shapes, which are the same in every phase and visit.
    `spacing` is in millimetres along L, P and S.
    """
    shape = np.ceil(np.divide(_FIELD.size, spacing)).astype(int)[::-1]
    affine = grid_affine(spacing, np.add(_FIELD.low, np.divide(spacing, 2)))
    scene = Volume(np.full(shape, AIR_HU, np.float32), affine)
    canvas = Canvas(scene, np.random.default_rng(seed), warp_mm=5)
    liver = paint_body(canvas, CONTRASTS[phase])
    mask = (liver > 0.5).astype(np.uint8)
    for lesion in lesions:
        blob = _blob(canvas, lesion)
        mottle = 3 * canvas.texture(blob.region, 2.5)
        canvas.paint(blob, lesion.hounsfield[PHASES.index(phase)] + mottle, liver)
        mask[blob.region][blob.cover * liver[blob.region] > 0.5] = 2
    for nodule in nodules:
        canvas.paint(_blob(canvas, nodule), nodule.hounsfield[PHASES.index(phase)])
    noise = np.random.default_rng([seed, PHASES.index(phase), visit])
    voxels = np.stack([_scanned(plane, noise) for plane in scene.voxels])
    return Phantom(Volume(voxels, affine), Volume(mask, affine), tuple(lesions))


def prior_phantom(phase: Phase = "portal", spacing: Point = (1.25, 1.25, 2.5)) -> Phantom:
    """The demo's patient `PRIOR_DAYS` earlier, in a deeper breath and elsewhere on the table.

    The metastasis and the large nodule were smaller, the HCC was not there, and a second
    metastasis was. Its `lesions` end with the two nodules.
    """
    phantom = make_phantom(1, phase, spacing, _PRIOR_LESIONS, _PRIOR_NODULES, visit=1)
    affine = grid_affine(_PRIOR_STRETCH, _PRIOR_SHIFT_MM) @ phantom.volume.affine
    lesions = tuple(
        replace(
            lesion,
            centre=as_point(np.multiply(lesion.centre, _PRIOR_STRETCH) + _PRIOR_SHIFT_MM),
            size=as_point(np.multiply(lesion.size, _PRIOR_STRETCH)),
        )
        for lesion in (*_PRIOR_LESIONS, *_PRIOR_NODULES)
    )
    volume, mask = (replace(grid, affine=affine) for grid in (phantom.volume, phantom.mask))
    return Phantom(volume, mask, lesions)


def random_phantom(seed: int, spacing: Point) -> Phantom:
    """For training: another build, phase and lesions than those of any seed below 1000."""
    rng = np.random.default_rng(seed)
    lesions = [
        PhantomLesion(
            "random",
            as_point(rng.uniform((-130, -60, -50), (-30, 50, 45))),
            as_point(rng.uniform(8, 50) * rng.uniform(0.85, 1.15, 3)),
            (35, rng.uniform(20, 130), rng.uniform(5, 85), 55),
        )
        for _ in range(rng.integers(4))
    ]
    phase = PHASES[rng.choice(4, p=[0.15, 0.15, 0.6, 0.1])]
    phantom = make_phantom(1000 + seed, phase, spacing, lesions, nodules=())
    affine = np.diag([*rng.uniform(0.9, 1.1, 3), 1]) @ phantom.volume.affine
    return Phantom(replace(phantom.volume, affine=affine), replace(phantom.mask, affine=affine), ())


def _blob(canvas: Canvas, lesion: PhantomLesion) -> Shape:
    """Unwarped, so that its cuboid is exactly the one stated."""
    radii = np.divide(lesion.size, 2)
    region = canvas.region(lesion.centre, radii)
    axes = zip(canvas.positions(region, warped=False), lesion.centre, radii.tolist(), strict=True)
    level = np.sqrt(sum(((position - middle) / radius) ** 2 for position, middle, radius in axes))
    return Shape(region, (1 - level) * float(radii.min()))


def _scanned(plane: Array, rng: np.random.Generator) -> Array:
    """A reconstruction kernel blurs the anatomy, and gives the noise its grain."""
    noisy = plane + 2.1 * _NOISE_HU * rng.standard_normal(plane.shape, np.float32)
    return np.asarray(np.rint(ndimage.gaussian_filter(noisy, 0.6)).clip(-1024), np.int16)
