"""Painting synthetic lesions into a real organ, keeping the scan's own noise."""

from typing import Literal, get_args

import numpy as np
import torch
from numpy.random import Generator
from scipy import ndimage
from scipy.spatial.transform import Rotation
from scipy.special import expit, softmax
from torch.nn import functional

from ..core.volume import Array
from .patch import Patch, blurred, grain, smooth_field

Look = Literal["dark", "cyst", "bright", "rimmed", "necrotic", "mosaic"]
LOOKS: tuple[Look, ...] = get_args(Look)
_LOOK_SHARES = (0.4, 0.17, 0.08, 0.07, 0.07, 0.21)
_EARLY_LOOK_SHARES = (0.14, 0.1, 0.31, 0.08, 0.07, 0.3)
"""Before the veins fill, most tumours that show are bright."""
_SMALLEST_MOSAIC_MM, _SWELLING_MM = 18, 40
# Below this a bright spot is a vessel in cross-section, and a core or rim cannot be seen.
_SMALLEST_STRUCTURED_MM = 12
# Most misses lie on the capsule, where partial volume darkens healthy liver too.
_ON_CAPSULE, _BULGING, _BULGING_MM = 0.25, 0.6, 25
_FAT_BELOW_HU = 0
_FADED_TO_HU = 16


def vary_liver(patch: Patch, chance: float, rng: Generator) -> None:
    """Imitate other phases and less healthy livers, before any lesion is painted."""
    healthy = (patch.organ > 0.9) & (patch.lesion == 0)
    if not healthy.any():
        return
    if patch.veins_filled and rng.random() < chance:
        vary_veins(patch, float(np.median(patch.image[healthy])), rng)
    if rng.random() < chance:
        fade_lesions(patch, rng)
    if rng.random() < chance:  # Uneven fat and perfusion are no lesions.
        uneven = _texture(patch.image.shape, patch.spacing, rng.uniform(12, 70), rng)
        patch.image += patch.organ * uneven * rng.uniform(0, 5)


def vary_veins(patch: Patch, liver_hu: float, rng: Generator) -> None:
    """Make the veins fainter, or as dark as they are before contrast medium reaches them."""
    above = blurred(patch.image, 1.0 / patch.spacing[1]) - liver_hu
    near_liver = np.clip(4 * blurred(patch.organ, 4.0 / patch.spacing[1]), 0, 1)
    veins = np.clip((above - 9) / 20, 0, 1) * near_liver * (1 - patch.lesion)
    patch.veins_filled = rng.random() < 0.2
    wanted = above * rng.uniform(0.2, 0.7) if patch.veins_filled else rng.uniform(-28, 4)
    patch.image += veins * (wanted - above)


def fade_lesions(patch: Patch, rng: Generator) -> None:
    """Bring real lesions nearer to the organ's value, with their own shapes, margins and noise.

    Before the veins fill, some are turned from dark to bright.
    """
    healthy = (patch.organ > 0.9) & (patch.lesion == 0)
    if not patch.lesion.any() or not healthy.any():
        return
    contrast = blurred(patch.image, 1.5) - np.median(patch.image[healthy])
    strength = abs(float(np.average(contrast, weights=patch.lesion)))
    share = rng.random() * max(0.0, 1 - _FADED_TO_HU / (strength + 1e-3))
    if not patch.veins_filled and strength > 2 * _FADED_TO_HU and rng.random() < 0.5:
        share = 1 + rng.uniform(20, 50) / strength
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
    smallest, largest = sizes_mm
    counts = [1, 1, 2, 3] if smallest >= _SMALLEST_MOSAIC_MM else [1, 2, 3, 6]
    for number in range(rng.choice(counts, p=[0.35, 0.3, 0.25, 0.1])):
        # Even in the logarithm, tilted towards the small lesions that are commonest.
        tilt = 1.1 if smallest >= _SMALLEST_MOSAIC_MM and number == 0 else 2.0
        diameter = smallest * (largest / smallest) ** rng.beta(1.3, tilt)
        shares = _LOOK_SHARES if patch.veins_filled else _EARLY_LOOK_SHARES
        look = LOOKS[rng.choice(len(LOOKS), p=shares)]
        if diameter > _SWELLING_MM and rng.random() < diameter / 200:  # Few large masses are even.
            look = "mosaic"
        on_capsule = len(capsule) > 0 and rng.random() < _ON_CAPSULE
        place = rng.choice(capsule if on_capsule else places)
        centre = np.add(place, (depth // 3, 0, 0)) * patch.spacing
        centre[0] += rng.uniform(-0.45, 0.45) * diameter
        if look == "mosaic":
            diameter = max(diameter, _SMALLEST_MOSAIC_MM * rng.uniform(1, 3))
        elif look == "bright" and not patch.veins_filled:
            diameter = max(diameter, _SMALLEST_STRUCTURED_MM * rng.uniform(0.8, 2))
        elif diameter < _SMALLEST_STRUCTURED_MM and look != "cyst":
            look = "dark"
        if diameter > _SWELLING_MM and number == 0 and rng.random() < 0.7:
            swell(patch, centre, diameter, rng)
            if rng.random() < 0.1:  # A large lobe alone is no lesion.
                return
        # A bulging cyst would pass for the gallbladder, and a bulging rim for bowel.
        may_bulge = on_capsule and diameter > _BULGING_MM and look not in ("cyst", "rimmed")
        paint_lesion(patch, centre, diameter, look, rng, may_bulge and rng.random() < _BULGING)


def swell(patch: Patch, centre: Array, diameter: float, rng: Generator) -> None:
    """Push all tissue away from `centre` within each slice, as a growing mass does."""
    z, y, x = _offsets_mm(tuple(map(slice, patch.image.shape)), patch.spacing, centre)
    pull = rng.uniform(0.2, 0.65) * np.exp(-(z**2 + y**2 + x**2) / (0.7 * diameter) ** 2)
    sources = np.stack([x * (1 - pull) + centre[2], y * (1 - pull) + centre[1]], axis=-1)
    extent = ((np.array(patch.image.shape) - 1) * patch.spacing)[:0:-1]
    layers = np.stack([patch.image, patch.organ, patch.lesion, patch.ignored], axis=1)
    grid = torch.from_numpy(2 * sources / extent - 1).float()
    warped = functional.grid_sample(
        torch.from_numpy(layers).float(), grid, "bilinear", "border", True
    )
    patch.image, patch.organ, patch.lesion, patch.ignored = warped.transpose(0, 1).numpy()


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
    through = np.minimum(smooth - level, 0) * 0.7 + np.maximum(
        smooth - level, 0
    ) * rng.random() ** 2 * (diameter < _SWELLING_MM)
    texture = through + noise.clip(-2.5 * spread, 2.5 * spread)
    if bulges or diameter > _SWELLING_MM:  # Neither the old edge nor the vessels may show.
        deep = blurred(organ, 2.0) > 0.97 if diameter < _SWELLING_MM else False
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
    z, y, x = _offsets_mm(region, spacing, centre)
    z = z + np.array([-0.28, 0.28], np.float32).reshape(2, 1, 1, 1) * float(spacing[0])
    axes = Rotation.from_quat(rng.normal(size=4)).as_matrix() / rng.uniform(0.75, 1.15, (3, 1))
    radius = np.sqrt(sum((a * z + b * y + c * x) ** 2 for a, b, c in axes.tolist()))
    lobes = _texture(radius.shape[1:], spacing, diameter / rng.uniform(2, 5), rng)
    roughness = rng.uniform(0, 0.03 if look == "cyst" else 0.09) * diameter
    return np.asarray(diameter / 2 - radius + roughness * lobes)


def _offsets_mm(region: tuple[slice, ...], spacing: Array, centre: Array) -> list[Array]:
    """From `centre` along z, y and x, in shapes that broadcast over the region."""
    axes = zip(np.ogrid[region], spacing, centre, strict=True)
    return [(axis * step - middle).astype(np.float32) for axis, step, middle in axes]


def _contrast(
    look: Look, depth: Array, diameter: float, spacing: Array, noise: float, rng: Generator
) -> Array:
    """Hounsfield units above the organ, voxel by voxel."""
    if look == "cyst":
        return np.full(depth.shape, -rng.uniform(50, 115), np.float32)
    # Fainter lesions teach the network to flag any quiet stretch of liver between its vessels.
    faintest = min(34.0, max(16.0, 20 * noise / diameter))
    if look == "mosaic":
        return _mosaic(depth, diameter, spacing, faintest, rng)
    strength = faintest * (80 / faintest) ** rng.random()
    mottle = _texture(depth.shape, spacing, rng.uniform(3, 5 + diameter / 5), rng)
    contrast = strength * (mottle * rng.uniform(0, min(0.45, 0.15 + diameter / 100)) - 1)
    if look == "bright":
        return np.asarray(-contrast * rng.uniform(0.6, 0.9) - 6)
    if look == "rimmed":
        rim = expit((rng.uniform(1.2, 2 + diameter / 12) - depth) / 0.6)
        return np.asarray(contrast * (1 - rim) + rim * rng.uniform(10, 55))
    if look == "necrotic":
        core = expit((depth + mottle * diameter / 12 - diameter * rng.uniform(0.1, 0.33)) / 1.2)
        shell = contrast * rng.choice([0.7, 0.9, -0.7]).item()
        return np.asarray(shell * (1 - core) - core * rng.uniform(40, 85))
    return np.asarray(contrast)


def _mosaic(
    depth: Array, diameter: float, spacing: Array, faintest: float, rng: Generator
) -> Array:
    """A hepatocellular carcinoma: nodules within a nodule, whose mean may equal the liver's."""

    def texture(grain_mm: float) -> Array:
        return _texture(depth.shape, spacing, grain_mm, rng)

    level = rng.choice([-1, 1], p=[0.55, 0.45]).item() * rng.uniform(2, 40)
    nodules = np.stack([texture(diameter / rng.uniform(2, 6) + 3) for _ in range(3)])
    shares = softmax(nodules * rng.uniform(3, 14), axis=0)
    contrast = level + np.tensordot(rng.normal(0, rng.uniform(4, 20), 3), shares, 1)
    contrast += (1 - shares.max(axis=0)) * rng.uniform(-45, 20)  # Septa.
    contrast += texture(rng.uniform(2.5, 8)) * rng.uniform(0, 11 + 0.25 * max(level, 0))
    if rng.random() < 0.45:  # Necrosis.
        pockets = texture(diameter / rng.uniform(3, 8)) + 0.4 * texture(5) + 2 * depth / diameter
        contrast -= expit((pockets - rng.uniform(0.7, 1.5)) / 0.15) * (level + rng.uniform(25, 60))
    if level > -15 and rng.random() < 0.5:  # Tortuous arteries lie where two fields are zero.
        grain_mm = rng.uniform(6, 14)
        arteries = np.exp(-(texture(grain_mm) ** 2 + texture(grain_mm) ** 2) * grain_mm**2 / 2)
        contrast += arteries * expit(3 * texture(diameter / 3)) * rng.uniform(30, 130)
    if rng.random() < 0.08:  # Lipiodol, after chemoembolisation.
        contrast += 150 * expit((texture(4) + texture(diameter / 3) - rng.uniform(0, 1.2)) / 0.2)
    if rng.random() < 0.5:  # The capsule is dark while the tumour is bright, and the reverse.
        rim = expit((rng.uniform(1, 3) - depth) / 0.6)
        contrast += rim * (-np.sign(level) * rng.uniform(3, 25) - contrast)
    strength = np.sqrt(np.average(contrast**2, weights=(depth > 0) + 1e-6))
    return np.asarray(contrast * max(1, faintest / strength), np.float32)


def _texture(shape: tuple[int, ...], spacing: Array, grain_mm: float, rng: Generator) -> Array:
    knots = np.ceil((np.array(shape) - 1) * spacing / grain_mm).astype(int) + 1
    return smooth_field(rng, tuple(knots), shape)
