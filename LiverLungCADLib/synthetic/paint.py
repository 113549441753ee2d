"""Painting synthetic lesions into a real organ, keeping the scan's own noise."""

from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np
import torch
from numpy.random import Generator
from scipy import ndimage
from scipy.spatial.transform import Rotation
from scipy.special import expit, softmax
from torch.nn import functional

from ..core.volume import Array, Volume
from .patch import Patch, blurred, grain, texture

Look = Literal["dark", "cyst", "bright", "rimmed", "necrotic", "mosaic", "faint"]
LOOKS: tuple[Look, ...] = get_args(Look)
_LOOK_SHARES = (0.3, 0.12, 0.08, 0.06, 0.06, 0.28, 0.1)
_EARLY_LOOK_SHARES = (0.08, 0.07, 0.3, 0.06, 0.05, 0.36, 0.08)
"""Before the veins fill, most tumours that show are bright."""
_SMALLEST_MOSAIC_MM, _SWELLING_MM = 18, 40
# Below this a bright spot is a vessel in cross-section, and a core or rim cannot be seen.
_SMALLEST_STRUCTURED_MM = 12
# Most misses lie on the capsule, where partial volume darkens healthy liver too.
_ON_CAPSULE, _BULGING, _BULGING_MM = 0.3, 0.6, 20
_BESIDE_THE_LAST, _MOST_OVERLAP = 0.2, 0.25
_OF_REAL_TISSUE = 0.4
_FAT_BELOW_HU = 0
_FADED_TO_HU = 14


def vary_liver(patch: Patch, chance: float, rng: Generator) -> None:
    """Imitate other phases and less healthy livers, before any lesion is painted."""
    if (liver_hu := _organ_level(patch.image, patch.organ, patch.lesion)) is None:
        return
    if patch.veins_filled and rng.random() < chance:
        vary_veins(patch, liver_hu, rng)
    if rng.random() < chance:
        fade_lesions(patch, rng)
    if rng.random() < chance:
        patch.image += patch.organ * _unevenness(patch, rng)


def _organ_level(image: Array, organ: Array, lesion: Array) -> float | None:
    """The median of the healthy organ, if any shows."""
    values = image[(organ > 0.9) & (lesion == 0)]
    return float(np.median(values[:: values.size // 1000 + 1])) if values.size else None


def _unevenness(patch: Patch, rng: Generator) -> Array:
    """Hounsfield units of what is no lesion: patchy fat, cirrhosis, or a lobe's own perfusion."""
    shape, spacing = patch.image.shape, patch.spacing
    uneven = texture(shape, spacing, rng.uniform(12, 70), rng) * rng.uniform(0, 5)
    if rng.random() < 0.35:
        uneven += texture(shape, spacing, rng.uniform(3, 9), rng) * rng.uniform(0, 7)
    if rng.random() < 0.25:
        _, y, x = _offsets_mm(tuple(map(slice, shape)), spacing, rng.random(3) * shape * spacing)
        angle = rng.uniform(0, 2 * np.pi)
        beyond = y * float(np.sin(angle)) + x * float(np.cos(angle)) + 2 * uneven
        uneven += np.tanh(beyond / rng.uniform(3, 15)) * rng.uniform(0, 9)
    return uneven


def vary_veins(patch: Patch, liver_hu: float, rng: Generator) -> None:
    """Make the veins fainter, or as dark as they are before contrast medium reaches them."""
    shape, spacing = patch.image.shape, patch.spacing
    above = blurred(patch.image, 1.0 / spacing[1]) - liver_hu
    near_liver = np.clip(4 * blurred(patch.organ, 4.0 / spacing[1]), 0, 1)
    veins = np.clip((above - 9) / 20, 0, 1) * near_liver * (1 - patch.lesion)
    patch.veins_filled = rng.random() < 0.2
    wanted: Array | float = rng.uniform(-28, 4)
    if patch.veins_filled:
        wanted = above * rng.uniform(0.2, 0.7)
    elif rng.random() < 0.4:  # Late in the arterial phase, the portal veins have begun to fill.
        filled = expit(4 * texture(shape, spacing, rng.uniform(30, 80), rng))
        wanted = wanted + filled * (above * rng.uniform(0.5, 1.3) - wanted)
    patch.image += veins * (wanted - above)
    if not patch.veins_filled and rng.random() < 0.5:  # Arteries run beside the portal veins.
        beside = np.clip(3 * blurred(veins, 2.0), 0, 1) * patch.organ
        patch.image += beside * _arteries(shape, spacing, rng) * rng.uniform(40, 160)


def _arteries(shape: tuple[int, ...], spacing: Array, rng: Generator) -> Array:
    """Tortuous lines about 2 mm wide, from 0 to 1. They lie where two fields are both zero."""
    grain_mm = rng.uniform(6, 14)
    first, second = (texture(shape, spacing, grain_mm, rng) for _ in range(2))
    return np.asarray(np.exp(-(first**2 + second**2) * grain_mm**2 / 2))


def fade_lesions(patch: Patch, rng: Generator, share: float | None = None) -> None:
    """Bring real lesions nearer to the organ's value, with their own shapes, margins and noise.

    They lose `share` of their contrast, but stay visible. Without it they lose a random share, and
    before the veins fill some are turned from dark to bright.
    """
    liver_hu = _organ_level(patch.image, patch.organ, patch.lesion)
    if not patch.lesion.any() or liver_hu is None:
        return
    contrast = blurred(patch.image, 1.5) - liver_hu
    strength = abs(float(np.average(contrast, weights=patch.lesion)))
    most = max(0.0, 1 - _FADED_TO_HU / (strength + 1e-3))
    may_turn = share is None and not patch.veins_filled and strength > 2 * _FADED_TO_HU
    share = rng.random() * most if share is None else min(share, most)
    if may_turn and rng.random() < 0.5:
        share = 1 + rng.uniform(20, 50) / strength
    # The fat beyond the capsule darkens the blur, so the organ's edge stays as it is.
    around = np.clip(3 * blurred(patch.lesion, 2.0), 0, 1) * blurred(patch.organ, 1.5) ** 4
    patch.image -= share * around * contrast


def paint_lesions(
    patch: Patch, sizes_mm: tuple[float, float], rng: Generator, tumours: Sequence[Volume] = ()
) -> None:
    """Add a few lesions of random size and look, which cross the patch's middle slices.

    `tumours` are blocks from inside real masses, whose texture some of the lesions take.
    """
    depth = len(patch.image)
    middle = (slice(depth // 3, depth - depth // 3), slice(None, None, 2), slice(None, None, 2))
    places = np.argwhere((patch.organ[middle] > 0.9) & (patch.lesion[middle] == 0)) * (1, 2, 2)
    if len(places) < 12:
        return
    outside = patch.organ[middle] < 0.5
    capsule = np.argwhere(ndimage.maximum_filter(outside, (1, 5, 5)) & ~outside) * (1, 2, 2)
    last: tuple[Array, float] | None = None
    for _ in range(rng.choice([1, 2, 3, 5], p=[0.4, 0.33, 0.2, 0.07])):
        look, diameter = _look_and_size(sizes_mm, patch.veins_filled, rng)
        on_capsule = len(capsule) > 0 and rng.random() < _ON_CAPSULE
        place = rng.choice(capsule if on_capsule else places)
        centre = np.add(place, (depth // 3, 0, 0)) * patch.spacing
        centre[0] += rng.uniform(-0.45, 0.45) * diameter
        if last and rng.random() < _BESIDE_THE_LAST:  # Lesions that touch must stay two.
            towards = (centre - last[0]) / (np.linalg.norm(centre - last[0]) + 1e-6)
            centre = last[0] + towards * (last[1] + diameter) * rng.uniform(0.42, 0.55)
        if diameter > _SWELLING_MM and last is None and rng.random() < 0.7:
            swell(patch, centre, diameter, rng)
            if rng.random() < 0.1:  # A large lobe alone is no lesion.
                return
        # A bulging cyst would pass for the gallbladder, and a bulging rim for bowel.
        may_bulge = on_capsule and diameter > _BULGING_MM and look not in ("cyst", "rimmed")
        bulges = may_bulge and rng.random() < _BULGING
        is_real = bool(tumours) and rng.random() < _OF_REAL_TISSUE
        tissue = tumours[int(rng.integers(len(tumours)))] if is_real else None
        paint_lesion(patch, centre, diameter, look, rng, bulges, tissue)
        last = centre, diameter


def _look_and_size(
    sizes_mm: tuple[float, float], veins_filled: bool, rng: Generator
) -> tuple[Look, float]:
    smallest, largest = sizes_mm
    look = LOOKS[rng.choice(len(LOOKS), p=_LOOK_SHARES if veins_filled else _EARLY_LOOK_SHARES)]
    if look in ("mosaic", "faint"):
        smallest = max(smallest, _SMALLEST_MOSAIC_MM)
    elif look not in ("dark", "cyst"):
        smallest = max(smallest, _SMALLEST_STRUCTURED_MM)
    # Even in the logarithm, tilted towards the small lesions that are commonest.
    diameter = smallest * max(1, largest / smallest) ** rng.beta(1.2, 2.0)
    if diameter > _SWELLING_MM and rng.random() < diameter / 200:  # Few large masses are even.
        look = "mosaic"
    return look, diameter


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
    patch: Patch,
    centre: Array,
    diameter: float,
    look: Look,
    rng: Generator,
    bulges: bool = False,
    tissue: Volume | None = None,
) -> None:
    """Paint one lesion into the patch, unless another is in the way.

    Args:
        centre: Millimetres from the first voxel, along z, y and x.
        diameter: In millimetres.
        bulges: It also takes the place of the fat around the organ.
        tissue: The inside of a real mass, from which a mosaic takes its texture.
    """
    reach = 0.7 * diameter + 4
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
    inside, taken = cover >= 0.45, lesion > 0
    healthy = (organ > 0.9) & ~taken
    if not (inside.any() and healthy.any()) or taken[inside].mean() > _MOST_OVERLAP:
        return
    if taken.any():  # A seam in the mask keeps it apart from the lesions that it touches.
        cover, inside = cover * (1 - lesion), inside & ~ndimage.maximum_filter(taken, 3)
    noise, some = image - smooth, slice(None, None, healthy.sum() // 1000 + 1)
    level = float(np.median(smooth[healthy][some]))
    spread = 1.5 * float(np.median(np.abs(noise[healthy][some])))
    depth = depths.mean(axis=0)
    if look == "mosaic":
        contrast = _mosaic(depth, diameter, patch.spacing, tissue, rng)
    else:
        contrast = _contrast(look, depth, diameter, patch.spacing, rng)
    # Lesions displace most vessels, but partial volume at the organ's edge still darkens them.
    through = np.minimum(smooth - level, 0) * 0.7 + np.maximum(
        smooth - level, 0
    ) * rng.random() ** 2 * (diameter < _SWELLING_MM)
    detail = through + noise.clip(-2.5 * spread, 2.5 * spread)
    if bulges or diameter > _SWELLING_MM:  # Neither the old edge nor the vessels may show.
        # Plain liver keeps its own noise, or a change of grain would give the lesion away.
        deep = (blurred(organ, 2.0) > 0.97) & (np.abs(smooth - level) < 12)
        detail = np.where(deep, detail, spread * grain(patch.image.shape, rng)[region])
    image += cover * (np.maximum(level + contrast + detail, patch.floor) - image)
    organ += beyond
    # The organ's edge or a neighbour can cut splinters off it, which are no lesions to box.
    pieces, _ = ndimage.label(inside)
    whole = inside & (pieces == np.bincount(pieces[inside], minlength=1).argmax())
    lesion[whole], patch.ignored[region][inside & ~whole] = 1, 1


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
    lobes = texture(radius.shape[1:], spacing, diameter / rng.uniform(2, 5), rng)
    roughness = rng.uniform(0, 0.03 if look == "cyst" else 0.09) * diameter
    return np.asarray(diameter / 2 - radius + roughness * lobes)


def _offsets_mm(region: tuple[slice, ...], spacing: Array, centre: Array) -> list[Array]:
    """From `centre` along z, y and x, in shapes that broadcast over the region."""
    axes = zip(np.ogrid[region], spacing, centre, strict=True)
    return [(axis * step - middle).astype(np.float32) for axis, step, middle in axes]


def _faintest_hu(diameter: float) -> float:
    """Fainter lesions teach the network to flag any quiet stretch of liver between its vessels."""
    return float(np.clip(260 / diameter, 10, 30))


def _contrast(look: Look, depth: Array, diameter: float, spacing: Array, rng: Generator) -> Array:
    """Hounsfield units above the organ, voxel by voxel, for any look but a mosaic."""
    if look == "cyst":
        return np.full(depth.shape, -rng.uniform(50, 115), np.float32)
    faintest = _faintest_hu(diameter)
    mottle = texture(depth.shape, spacing, rng.uniform(3, 5 + diameter / 5), rng)
    if look == "faint":
        return np.asarray(mottle * rng.uniform(2, 9) - faintest * rng.uniform(1, 1.8))
    strength = 1.3 * faintest * (65 / faintest) ** rng.random()
    contrast = strength * (mottle * rng.uniform(0, min(0.5, 0.2 + diameter / 100)) - 1)
    if look == "bright":
        return np.asarray(-contrast * rng.uniform(0.7, 1.0))
    if look == "rimmed":
        rim = expit((rng.uniform(1.2, 2 + diameter / 12) - depth) / 0.6)
        return np.asarray(contrast * (1 - rim) + rim * rng.uniform(10, 55))
    if look == "necrotic":
        core = expit((depth + mottle * diameter / 12 - diameter * rng.uniform(0.1, 0.33)) / 1.2)
        shell = contrast * rng.choice([0.7, 0.9, -0.7]).item()
        return np.asarray(shell * (1 - core) - core * rng.uniform(40, 85))
    return np.asarray(contrast)


def _mosaic(
    depth: Array, diameter: float, spacing: Array, tissue: Volume | None, rng: Generator
) -> Array:
    """A hepatocellular carcinoma: uneven tissue, whose mean may equal the liver's."""
    level = rng.choice([-1, 1], p=[0.55, 0.45]).item() * rng.uniform(2, 35)
    if tissue is None:
        contrast = level + _nodules_in_nodule(depth, diameter, spacing, level, rng)
    else:
        contrast = level + _transplanted(tissue, depth.shape, spacing, rng) * rng.uniform(0.7, 1.4)
    if rng.random() < 0.45:  # The capsule is dark while the tumour is bright, and the reverse.
        rim = expit((rng.uniform(1, 3) - depth) / 0.6)
        contrast += rim * (-float(np.sign(level)) * rng.uniform(0, 22) - contrast)
    strength = float(np.sqrt(np.average(contrast**2, weights=(depth > 0) + 1e-6)))
    return np.asarray(contrast * max(1, 1.2 * _faintest_hu(diameter) / strength), np.float32)


def _nodules_in_nodule(
    depth: Array, diameter: float, spacing: Array, level: float, rng: Generator
) -> Array:
    """Hounsfield units around the tumour's `level`, with septa, necrosis and arteries."""

    def field(grain_mm: float) -> Array:
        return texture(depth.shape, spacing, grain_mm, rng)

    nodules = np.stack([field(diameter / rng.uniform(2, 6) + 3) for _ in range(3)])
    shares = softmax(nodules * rng.uniform(3, 14), axis=0)
    contrast = np.tensordot(rng.normal(0, rng.uniform(3, 18), 3).astype(np.float32), shares, 1)
    contrast += (1 - shares.max(axis=0)) * rng.uniform(-35, 15)  # Septa.
    contrast += field(rng.uniform(2.5, 8)) * rng.uniform(0, 13 + 0.25 * max(level, 0))
    if rng.random() < 0.4:  # Necrosis.
        pockets = field(diameter / rng.uniform(3, 8)) + 0.4 * field(5) + 2 * depth / diameter
        contrast -= expit((pockets - rng.uniform(0.7, 1.5)) / 0.15) * (level + rng.uniform(25, 60))
    if level > -15 and rng.random() < 0.5:
        feeding = expit(3 * field(diameter / 3)) * rng.uniform(30, 130)
        contrast += _arteries(depth.shape, spacing, rng) * feeding
    if rng.random() < 0.06:  # Lipiodol, after chemoembolisation.
        contrast += 150 * expit((field(4) + field(diameter / 3) - rng.uniform(0, 1.2)) / 0.2)
    return contrast


def _transplanted(tissue: Volume, shape: tuple[int, ...], spacing: Array, rng: Generator) -> Array:
    """A real mass's texture around its own mean, shrunk by up to a half, in mirror images."""
    half_mm = np.divide(tissue.bounds.size, 2)[::-1]
    steps = spacing * rng.uniform(1, 2) / half_mm * rng.choice([-1, 1], 3)
    axes = (
        rng.uniform(-1, 1) + step * torch.arange(n) for step, n in zip(steps, shape, strict=True)
    )
    grid = torch.stack(torch.meshgrid(*axes, indexing="ij")[::-1], -1)
    values = torch.from_numpy(tissue.voxels)[None, None]
    sampled = functional.grid_sample(values, grid[None], "bilinear", "reflection", False)[0, 0]
    return (sampled - sampled.mean()).numpy()
