"""Painting synthetic lesions into a real organ, keeping the scan's own noise."""

from typing import Literal, get_args

import numpy as np
from numpy.random import Generator
from scipy import ndimage
from scipy.spatial.transform import Rotation
from scipy.special import expit

from ..core.volume import Array
from .patch import Patch, blurred, grain, smooth_field

Look = Literal["dark", "cyst", "bright", "rimmed", "necrotic"]
LOOKS: tuple[Look, ...] = get_args(Look)
_LOOK_SHARES = (0.48, 0.07, 0.19, 0.13, 0.13)
# Below this a bright spot is a vessel in cross-section, and a core or rim cannot be seen.
_SMALLEST_STRUCTURED_MM = 12
# Most misses lie on the capsule, where partial volume darkens healthy liver too.
_ON_CAPSULE, _BULGING, _BULGING_MM = 0.25, 0.6, 25
_FAT_BELOW_HU = 0
_FADED_TO_HU = 16


def fade_lesions(patch: Patch, rng: Generator) -> None:
    """Bring real lesions nearer to the organ's value, with their own shapes, margins and noise."""
    healthy = (patch.organ > 0.9) & (patch.lesion == 0)
    if not patch.lesion.any() or not healthy.any():
        return
    contrast = blurred(patch.image, 1.5) - np.median(patch.image[healthy])
    strength = abs(float(np.average(contrast, weights=patch.lesion)))
    share = rng.random() * max(0.0, 1 - _FADED_TO_HU / (strength + 1e-3))
    # The fat beyond the capsule darkens the blur, so the organ's edge stays as it is.
    around = np.clip(3 * blurred(patch.lesion, 2.0), 0, 1) * blurred(patch.organ, 1.5) ** 4
    patch.image -= share * around * contrast


def paint_lesions(patch: Patch, sizes_mm: tuple[float, float], rng: Generator) -> None:
    """Add a few lesions of random size and look, which cross the patch's middle slices."""
    depth = len(patch.image)
    middle = (slice(depth // 3, depth - depth // 3), slice(None, None, 2), slice(None, None, 2))
    places = np.argwhere((patch.organ[middle] > 0.9) & (patch.lesion[middle] == 0)) * (1, 2, 2)
    if len(places) < 12:
        return
    outside = patch.organ[middle] < 0.5
    capsule = np.argwhere(ndimage.maximum_filter(outside, (1, 5, 5)) & ~outside) * (1, 2, 2)
    for _ in range(rng.choice([1, 2, 3, 6], p=[0.35, 0.3, 0.25, 0.1])):
        smallest, largest = sizes_mm
        # Even in the logarithm, tilted towards the small lesions that are commonest.
        diameter = smallest * (largest / smallest) ** rng.beta(1.3, 2.0)
        look = LOOKS[rng.choice(len(LOOKS), p=_LOOK_SHARES)]
        on_capsule = len(capsule) > 0 and rng.random() < _ON_CAPSULE
        place = rng.choice(capsule if on_capsule else places)
        centre = np.add(place, (depth // 3, 0, 0)) * patch.spacing
        centre[0] += rng.uniform(-0.45, 0.45) * diameter
        look = look if diameter >= _SMALLEST_STRUCTURED_MM or look == "cyst" else "dark"
        # A bulging cyst would pass for the gallbladder, and a bulging rim for bowel.
        may_bulge = on_capsule and diameter > _BULGING_MM and look not in ("cyst", "rimmed")
        paint_lesion(patch, centre, diameter, look, rng, may_bulge and rng.random() < _BULGING)


def paint_lesion(
    patch: Patch, centre: Array, diameter: float, look: Look, rng: Generator, bulges: bool = False
) -> None:
    """Paint at `centre` (z, y, x in mm from the first voxel), unless a lesion is in the way.

    One that `bulges` also takes the place of the fat around the organ.
    """
    reach = 0.8 * diameter + 4
    start = np.maximum(np.ceil((centre - reach) / patch.spacing), 0).astype(int)
    stop = np.minimum((centre + reach) // patch.spacing + 1, patch.image.shape).astype(int)
    if (stop - start < (1, 3, 3)).any():
        return
    region = tuple(map(slice, start, stop))
    image, organ, lesion = patch.image[region], patch.organ[region], patch.lesion[region]
    depths = _depths_inside(region, patch.spacing, centre, diameter, look, rng)
    edge_mm = 0.35 if look == "cyst" else rng.uniform(0.35, 0.8 + min(diameter, 60) / 40)
    smooth, room = blurred(image, 1.5), organ
    if bulges:
        room = _with_fat_beside(organ, image, depths[0] > 0)
        beyond = expit(depths / 0.4).mean(axis=0) * (room - organ)
    else:
        beyond = np.zeros_like(organ)
    cover = expit(depths / edge_mm).mean(axis=0) * organ + beyond
    inside = cover >= 0.45
    if not inside.any() or (lesion[cover > 0.1] > 0).any():
        return
    healthy = (organ > 0.9) & (lesion == 0)
    if not healthy.any():
        return
    noise, some = image - smooth, slice(None, None, healthy.sum() // 4000 + 1)
    level = float(np.median(smooth[healthy][some]))
    spread = 1.5 * float(np.median(np.abs(noise[healthy][some])))
    contrast = _contrast(look, depths.mean(axis=0), diameter, patch.spacing, spread, rng)
    # Lesions displace most vessels, but partial volume at the organ's edge still darkens them.
    through = (
        np.minimum(smooth - level, 0) * 0.7 + np.maximum(smooth - level, 0) * rng.random() ** 2
    )
    texture = through + noise.clip(-2.5 * spread, 2.5 * spread)
    if bulges:  # The old edge must not show, and clipped fat has no noise to keep.
        deep = blurred(organ, 2.0) > 0.97
        texture = np.where(deep, texture, spread * grain(patch.image.shape, rng)[region])
    image += cover * (np.maximum(level + contrast + texture, patch.floor) - image)
    organ += beyond
    lesion[inside] = 1


def _with_fat_beside(organ: Array, image: Array, inside: Array) -> Array:
    """The organ, and the fat within a lesion that touches it. Ribs and other organs stay."""
    rim = ndimage.maximum_filter(organ, (1, 5, 5)) > 0.5
    parts, _ = ndimage.label(inside & (rim | (image < _FAT_BELOW_HU)))
    touching = np.isin(parts, parts[(organ > 0.5) & inside]) & inside
    return np.maximum(
        organ, blurred(ndimage.maximum_filter(touching, (1, 3, 3)) * np.float32(1), 0.7)
    )


def _depths_inside(
    region: tuple[slice, ...],
    spacing: Array,
    centre: Array,
    diameter: float,
    look: Look,
    rng: Generator,
) -> Array:
    """Millimetres below the surface of a lobed ellipsoid, at two heights within each slice."""
    z, y, x = (
        (axis * step - middle).astype(np.float32)
        for axis, step, middle in zip(np.ogrid[region], spacing, centre, strict=True)
    )
    z = z + np.array([-0.28, 0.28], np.float32).reshape(2, 1, 1, 1) * float(spacing[0])
    axes = Rotation.from_quat(rng.normal(size=4)).as_matrix() / rng.uniform(0.75, 1.15, (3, 1))
    radius = np.sqrt(sum((a * z + b * y + c * x) ** 2 for a, b, c in axes.tolist()))
    lobes = _texture(radius.shape[1:], spacing, diameter / rng.uniform(2, 5), rng)
    roughness = rng.uniform(0, 0.03 if look == "cyst" else 0.09) * diameter
    return np.asarray(diameter / 2 - radius + roughness * lobes)


def _contrast(
    look: Look, depth: Array, diameter: float, spacing: Array, noise: float, rng: Generator
) -> Array:
    """Hounsfield units above the organ, voxel by voxel."""
    if look == "cyst":
        return np.full(depth.shape, -rng.uniform(50, 115), np.float32)
    # Fainter lesions teach the network to flag any quiet stretch of liver between its vessels.
    faintest = min(34.0, max(16.0, 20 * noise / diameter))
    strength = faintest * (80 / faintest) ** rng.random()
    mottle = _texture(depth.shape, spacing, rng.uniform(3, 5 + diameter / 5), rng)
    contrast = strength * (mottle * rng.uniform(0, min(0.45, 0.15 + diameter / 100)) - 1)
    if look == "bright":
        return np.asarray(-contrast * 0.8 - 6)
    if look == "rimmed":
        rim = expit((rng.uniform(1.2, 2 + diameter / 12) - depth) / 0.6)
        return np.asarray(contrast * (1 - rim) + rim * rng.uniform(10, 55))
    if look == "necrotic":
        core = expit((depth + mottle * diameter / 12 - diameter * rng.uniform(0.1, 0.33)) / 1.2)
        shell = contrast * rng.choice([0.7, 0.9, -0.7]).item()
        return np.asarray(shell * (1 - core) - core * rng.uniform(40, 85))
    return np.asarray(contrast)


def _texture(shape: tuple[int, ...], spacing: Array, grain_mm: float, rng: Generator) -> Array:
    knots = np.ceil((np.array(shape) - 1) * spacing / grain_mm).astype(int) + 1
    return smooth_field(rng, tuple(knots), shape)
