"""Pasting real nodules into real lungs, at any place and scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from numpy.random import Generator
from scipy import ndimage
from scipy.special import expit
from torch.nn import functional

from ..core.volume import Array, Volume
from ..imaging.resample import with_spacing
from .patch import Patch, blurred, texture

_DONOR_MM = (0.8, 0.8, 1.25)
_AIR_HU, _SOLID_HU = -650, -250
_LARGEST_TRUE_ZOOM = 1.8
_FAINTEST_HU = 80
_GROUND_GLASS_HU = -450
_GROUND_GLASS_WEIGHT, _THINNED_SHARE = 3, 0.25
"""Few donors are ground glass, so they are drawn more often, and some solid ones are thinned."""
_SMALL_MM = 10
_OUTSIDE = torch.tensor([[-900.0], [-12.0]])
"""What lies beyond a crop: lung, far from the nodule."""
_TRIES = 200


class OutlinedNodule(Protocol):
    """A crop of CT around one nodule, and the nodule's mask on the same grid."""

    @property
    def image(self) -> Volume: ...
    @property
    def mask(self) -> Volume: ...
    @property
    def diameter_mm(self) -> float: ...


@dataclass(frozen=True, eq=False)
class Donor:
    """A real nodule, prepared to be pasted at any place and scale."""

    layers: torch.Tensor
    """(2, z, y, x): Hounsfield units, and millimetres below the surface, less `_OUTSIDE`."""
    spacing: Array
    centre: Array
    """Of the nodule, in millimetres from the first voxel, along z, y and x."""
    reach: float
    diameter: float
    is_ground_glass: bool


def as_donor(crop: OutlinedNodule) -> Donor:
    """Prepare an outlined nodule for pasting."""
    image = with_spacing(crop.image, _DONOR_MM, (-1024, 1000))
    inside = with_spacing(crop.mask, _DONOR_MM, (0, 1)).voxels
    spacing = image.spacing[::-1]
    # Crops end at the nodule's top and bottom, so beyond them lies lung.
    around = ((2, 2), (0, 0), (0, 0))
    values = np.pad(image.voxels, around, constant_values=np.quantile(image.voxels, 0.2))
    inside = np.pad(inside >= min(0.5, inside.max()), around)
    outward, inward = (ndimage.distance_transform_edt(m, spacing) for m in (~inside, inside))
    depth = np.where(inside, inward - 0.4, 0.4 - outward)
    points = np.argwhere(inside) * spacing
    centre = (points.min(axis=0) + points.max(axis=0)) / 2
    reach = float(np.linalg.norm(points - centre, axis=1).max())
    layers = (
        torch.from_numpy(np.stack([values, depth]).astype(np.float32)) - _OUTSIDE[..., None, None]
    )
    is_faint = bool(np.median(values[inside]) < _GROUND_GLASS_HU)
    return Donor(layers, spacing, centre.astype(np.float32), reach, crop.diameter_mm, is_faint)


def paste_nodules(
    patch: Patch, donors: Sequence[Donor], sizes_mm: tuple[float, float], rng: Generator
) -> None:
    """Add nodules, and as many pieces of their donors' plain lung, so that seams teach nothing."""
    smallest, largest = sizes_mm
    diameters = np.array([donor.diameter for donor in donors])
    weights = np.where([donor.is_ground_glass for donor in donors], _GROUND_GLASS_WEIGHT, 1)
    for _ in range(rng.integers(1, 2 + int(20 / smallest))):
        diameter = smallest * (largest / smallest) ** rng.beta(1.0, 1.7)
        # A donor of about the size wanted; for a mass, any of the larger ones.
        nearness = weights * np.exp(-((np.log(diameters / min(diameter, 20)) / 0.25) ** 2)) + 1e-9
        donor = donors[rng.choice(len(donors), p=nearness / nearness.sum())]
        zoom = diameter / donor.diameter
        if (centre := find_place(patch, diameter, rng)) is not None:
            is_nodule = zoom <= _LARGEST_TRUE_ZOOM and not donor.is_ground_glass
            thinned = is_nodule and rng.random() < _THINNED_SHARE
            paste(patch, donor, centre, zoom, rng, thinned=thinned)
        if diameter <= _SMALL_MM and (centre := find_place(patch, diameter, rng)) is not None:
            paste(patch, donor, centre, zoom, rng, is_decoy=True)


def find_place(patch: Patch, diameter: float, rng: Generator) -> Array | None:
    """Millimetres from the first voxel: in open lung, beside a vessel, or on the pleura."""
    points = rng.integers(1, np.array(patch.image.shape) - 1, (_TRIES, 3))
    at, kind = tuple(points.T), rng.choice(["free", "vessel", "pleura"], p=[0.5, 0.2, 0.3])
    usable = (patch.organ[at] > 0.9) & (patch.lesion[at] == 0)
    usable &= (patch.image[at] < _AIR_HU) != (kind == "vessel")
    if not usable.any():
        return None
    start, direction = points[usable.argmax()] * patch.spacing, rng.normal(size=3)
    direction /= np.linalg.norm(direction)
    if kind == "vessel":
        start = start + direction * diameter * rng.uniform(0.3, 0.7)
    if kind == "pleura":
        path = np.rint((start + direction * np.arange(60)[:, None]) / patch.spacing).astype(int)
        path = tuple(path.clip(0, np.array(patch.image.shape) - 1).T)
        if (wall := (patch.organ[path] < 0.9) & (patch.image[path] > _SOLID_HU)).any():
            start = start + direction * (wall.argmax() - 1 - diameter * rng.uniform(0.15, 0.6))
    voxel = tuple(
        np.rint(start / patch.spacing).astype(int).clip(0, np.array(patch.image.shape) - 1)
    )
    return start if patch.organ[voxel] > 0.5 and patch.image[voxel] < _SOLID_HU else None


def paste(
    patch: Patch,
    donor: Donor,
    centre: Array,
    zoom: float,
    rng: Generator,
    *,
    is_decoy: bool = False,
    thinned: bool = False,
) -> bool:
    """Paste one nodule into the patch.

    Args:
        centre: Millimetres from the first voxel, along z, y and x.
        zoom: The factor by which the donor is enlarged.
        is_decoy: Take plain lung from beside the donor's nodule, and label nothing.
        thinned: Turn a solid nodule into ground glass.

    Returns:
        False where it would not show, or a lesion is in the way.
    """
    rim_mm = rng.uniform(1.0, 2.5)
    reach = (donor.reach * 1.05 + rim_mm + 0.5) * zoom
    start = np.maximum(np.ceil((centre - reach) / patch.spacing), 0).astype(int)
    stop = np.minimum((centre + reach) // patch.spacing + 1, patch.image.shape).astype(int)
    if (stop <= start).any():
        return False
    region = tuple(map(slice, start, stop))
    image, organ, lesion = patch.image[region], patch.organ[region], patch.lesion[region]
    # A small nodule can lie between the middles of two slices.
    heights = (-0.25, 0.25) if donor.diameter * zoom <= _SMALL_MM else (0.0,)
    places = _offsets(region, heights, patch.spacing, centre) @ _turn(zoom, rng) + donor.centre
    values, depth = _sampled(donor, places)
    if is_decoy:
        angle = rng.uniform(0, 2 * np.pi)
        away = (2 * donor.reach + 2 * rim_mm + 2) * np.array([0, np.sin(angle), np.cos(angle)])
        values, depth_there = _sampled(donor, places + away)
        taken = depth > -rim_mm - 1
        if not taken.any() or depth_there[taken].max() > -1 or values[taken].max() > _SOLID_HU:
            return False
    if zoom > _LARGEST_TRUE_ZOOM:
        values, depth = _as_mass(values, depth * zoom, donor.diameter * zoom, patch.spacing, rng)
    blend = np.clip((depth + rim_mm + 1) / 2, 0, 1)
    shared = np.clip(depth + 0.5, 0, 1).mean(axis=0) >= 0.45
    inside = shared & (organ > 0.5)
    if (lesion[blend.max(axis=0) > 0] > 0).any():
        return False
    if not is_decoy and (image[inside] < _SOLID_HU).sum() < max(3, 0.45 * shared.sum()):
        return False
    # Only what is denser shows, so vessels and the chest wall stay where they are.
    added = (blend * np.maximum(values - image, 0)).mean(axis=0) * np.clip(4 * organ, 0, 1)
    if thinned and added[inside].any():
        added = _as_ground_glass(added, inside, donor.diameter * zoom, patch.spacing, rng)
    if not is_decoy and added[inside].mean() < _FAINTEST_HU:
        return False
    image += added
    lesion[inside] = not is_decoy
    return True


def _offsets(
    region: tuple[slice, ...], heights: tuple[float, ...], spacing: Array, centre: Array
) -> Array:
    """(heights, z, y, x, 3): millimetres from `centre`, at some heights within each slice."""
    z, y, x = np.ogrid[region]
    offsets = np.empty((len(heights), z.size, y.size, x.size, 3), np.float32)
    for axis, index in enumerate((z + np.reshape(heights, (-1, 1, 1, 1)), y, x)):
        offsets[..., axis] = index * spacing[axis] - centre[axis]
    return offsets


def _turn(zoom: float, rng: Generator) -> Array:
    """Within the slice, with flips and a little stretch."""
    angle = rng.uniform(0, 2 * np.pi)
    turn = [[1, 0, 0], [0, np.cos(angle), -np.sin(angle)], [0, np.sin(angle), np.cos(angle)]]
    return np.asarray(turn * rng.choice([-1, 1], 3) * rng.uniform(0.9, 1.15, 3) / zoom, np.float32)


def _sampled(donor: Donor, places: Array) -> Array:
    """Both of the donor's layers at `places`, which are millimetres from its first voxel."""
    extent = (np.array(donor.layers.shape[1:]) - 1) * donor.spacing
    grid = torch.from_numpy(places).float() * torch.tensor(2 / extent).float() - 1
    layers = functional.grid_sample(
        donor.layers[None], grid.flip(-1).flatten(0, 1)[None], align_corners=True
    )
    return np.asarray((layers.reshape(2, -1) + _OUTSIDE).reshape(2, *places.shape[:-1]).numpy())


def _as_ground_glass(
    added: Array, inside: Array, diameter: float, spacing: Array, rng: Generator
) -> Array:
    """The Hounsfield units that a nodule adds to the lung, made hazy. Some keep a solid part."""
    haze = blurred(added, rng.uniform(0.4, 0.6 + diameter / 20))
    haze *= 1 + texture(added.shape, spacing, rng.uniform(2, 6), rng) * rng.uniform(0, 0.35)
    haze *= rng.uniform(max(100, 900 / diameter), 400) / haze[inside].mean()
    if diameter > _SMALL_MM and rng.random() < 0.3:
        solid = expit(5 * (texture(added.shape, spacing, diameter / 3, rng) - 0.6))
        haze += solid * blurred(inside, 1.5) ** 3 * (added - haze)
    return haze.clip(0)


def _as_mass(
    values: Array, depth: Array, diameter: float, spacing: Array, rng: Generator
) -> tuple[Array, Array]:
    """Enlarging would blur a nodule, so only its outline and halo are kept, around soft tissue."""
    shape = depth.shape[1:]

    def field(grain_mm: float) -> Array:
        return texture(shape, spacing, grain_mm, rng)

    depth = depth + field(diameter / rng.uniform(2, 8)) * diameter * rng.uniform(0, 0.06)
    tissue = rng.uniform(5, 75) + field(rng.uniform(4, 20)) * rng.uniform(3, 25)
    if rng.random() < 0.12:
        cavity = expit(
            depth + field(diameter / 4) * diameter / 10 - rng.uniform(0.15, 0.35) * diameter
        )
        tissue = tissue - 900 * cavity
    halo = -900 + (np.minimum(values, _SOLID_HU) + 900) * rng.random()
    cover = expit(depth / rng.uniform(0.4, 1.5))
    return cover * tissue + (1 - cover) * halo, depth
