"""Telling contrast phases apart by their description, their timing and their look."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..core.cuboid import Cuboid
from ..core.phase import PHASES, Phase
from ..core.volume import Array, Volume
from .readers.source import Acquisition
from .resample import mask_on_grid, with_spacing

# "AP" is left out: it means abdomen and pelvis as often as arterial phase.
_WORDS: dict[Phase, str] = {
    "unenhanced": r"un ?enhanced|non ?(contrast|con|enhanced)|pre ?contrast|native?"
    r"|nect|(without|no|w o|wo) (iv )?contrast",
    "arterial": r"art|arterial|arteriell?e?|hap|lap",
    "portal": r"portal|porto ?venous|portalven\w+|venous|ven[oö]e?s|pvp?",
    "delayed": r"delay(ed)?|equilibrium|late(?! art)|\d+ ?min",
}
# These may also mean "before treatment" or anything else, so the image overrules them.
_VAGUELY_UNENHANCED = r"\b(pre|nc)\b"
_LATEST_SECONDS: dict[Phase, float] = {"unenhanced": 0, "arterial": 48, "portal": 115}
_LONGEST_PASS_SECONDS = 15
_GRID_MM = 2.5


@dataclass(frozen=True)
class Look:
    """Hounsfield units that contrast medium changes."""

    liver: float
    liver_vessels: float
    """The brightest structures in the liver, above its median."""
    aorta: float
    clipped: bool
    """Whether the file's values end too low to show a bright aorta."""

    @property
    def phase(self) -> Phase | None:
        # In a thin patient a vertebra can pass for the aorta, so a plain liver also decides.
        plain_liver = self.liver < 78 and self.liver_vessels < 13
        if plain_liver or (self.aorta < 70 and self.liver_vessels < 30):
            return "unenhanced"
        if self.clipped:
            return "portal" if self.liver_vessels >= 22 else None
        if self.aorta > 190 and self.aorta - self.liver > 100:
            return "arterial"
        return "delayed" if self.liver_vessels < 22 and self.aorta < 125 else "portal"

    def resembles(self, other: "Look") -> bool:
        """Whether the two may be reconstructions of one pass of the scanner."""
        return abs(self.liver - other.liver) <= 4 and abs(self.aorta - other.aorta) <= 0.08 * max(
            self.aorta, 100
        )


def look_of(volume: Volume, liver: Volume) -> Look:
    """`volume` is axis-aligned, and `liver` is a mask cut to the liver's bounds."""
    bounds = liver.bounds
    around = volume.cropped(Cuboid(bounds.low, bounds.moved((120, 25, 0)).high))
    grid = with_spacing(around, (_GRID_MM, _GRID_MM, max(5.0, around.spacing[2])), (-200, 700))
    smooth = ndimage.gaussian_filter(grid.voxels, 0.7, axes=(1, 2))
    inside = mask_on_grid(liver, grid) > 0
    core = ndimage.binary_erosion(inside, np.ones((1, 3, 3)), iterations=3)
    level, bright = np.percentile(smooth[core if core.sum() > 100 else inside], [50, 99.3])
    clipped = bool(grid.voxels.max() <= 260)
    return Look(float(level), float(bright - level), _aorta_hu(grid, smooth, bounds), clipped)


def _aorta_hu(grid: Volume, smooth: Array, liver: Cuboid) -> float:
    """The aorta is an even disc with fat or lung around it, in the same place slice after slice."""
    (right, front, bottom), (_, back, top) = liver.low, liver.high
    middle = grid.cropped(
        Cuboid((right + 95, (front + back) / 2, bottom), (right + 215, back + 25, top))
    )
    bone = ndimage.maximum_filter(middle.voxels, (1, 3, 3)) > 230
    density = ndimage.gaussian_filter(bone.mean(axis=0), 14 / _GRID_MM, mode="constant")
    row, column = np.unravel_index(density.argmax(), density.shape)
    x, y, _ = middle.to_patient((column, row, 0))
    region = grid.region_of(Cuboid((x - 15, y - 70, bottom), (x + 48, y, top)))
    # Below this level contrast medium changes little, so every phase gives the same place.
    tissue = smooth.clip(-60, 45)
    radii = np.hypot(*np.ogrid[-8:9, -8:9]) * _GRID_MM
    ring = (radii >= 14) & (radii <= 20)
    around = ndimage.correlate(tissue, (ring / ring.sum())[None])[region]
    highest, lowest = (
        find(smooth, (1, 5, 5))[region] for find in (ndimage.maximum_filter, ndimage.minimum_filter)
    )
    likeness = lowest.clip(-60, 35) - around - 40 * (highest - lowest) / (np.abs(highest) + 50)
    steady = ndimage.uniform_filter1d(likeness, max(1, round(40 / grid.spacing[2])), axis=0)
    places = steady.reshape(len(steady), -1).argmax(axis=1)
    values = smooth[region].reshape(len(steady), -1)[np.arange(len(steady)), places]
    return float(np.quantile(values, 0.65))


def described_phase(acquisition: Acquisition) -> Phase | None:
    """The phase that a description or file name states, if it states only one."""
    words = _words(acquisition)
    named = [phase for phase in PHASES if re.search(rf"\b({_WORDS[phase]})\b", words)]
    return named[0] if len(named) == 1 else None


def _words(acquisition: Acquisition) -> str:
    return re.sub(r"[\W_]+", " ", acquisition.description.lower())


def are_separate_passes(first: Acquisition, other: Acquisition) -> bool:
    """Whether the tags show that two volumes are more than reconstructions of one pass."""
    if len({described_phase(first), described_phase(other)} - {None}) > 1:
        return True
    if len(first.order) < 3 or len(other.order) < 3:
        return False
    (time, series, rank), (other_time, other_series, other_rank) = first.order, other.order
    far_apart = min(time, other_time) > 0 and abs(time - other_time) > _LONGEST_PASS_SECONDS
    return far_apart or (series == other_series and rank != other_rank)


def timed_phase(acquisition: Acquisition) -> Phase | None:
    seconds = acquisition.seconds_after_contrast
    # Under ten seconds, the scanner has recorded its own start and not the injection's.
    if seconds is None or 0 <= seconds < 10 or abs(seconds) > 1800:
        return None
    return next((phase for phase, last in _LATEST_SECONDS.items() if seconds <= last), "delayed")


def name_phases(volumes: Sequence[tuple[Acquisition, Look | None]]) -> list[Phase | None]:
    """The phase of each of one study's volumes. Without a look, only the tags speak."""
    phases: list[Phase | None] = []
    guessed = []
    for number, (acquisition, look) in enumerate(volumes):
        seen, phase = look.phase if look else None, described_phase(acquisition)
        # The look is sure of the first two phases; the last two differ mostly in time.
        phase = phase or (seen if seen in ("unenhanced", "arterial") else timed_phase(acquisition))
        if phase is None and look is not None and seen is not None:
            guessed.append((number, look))
        if look is None and re.search(_VAGUELY_UNENHANCED, _words(acquisition)):
            phase = phase or "unenhanced"
        phases.append(phase or seen)
    # Of passes that all look venous, the first is portal, unless it is clearly still arterial.
    passes: list[tuple[Look, list[int]]] = []
    for number, look in sorted(
        guessed, key=lambda guess: (volumes[guess[0]][0].order, -guess[1].aorta)
    ):
        twins = next((numbers for other, numbers in passes if look.resembles(other)), None)
        if twins is None:
            passes.append((look, twins := []))
        twins.append(number)
    if len(passes) > 1:
        names = [*PHASES[2:], *PHASES[3:] * len(passes)]
        if "arterial" not in phases and passes[0][0].liver < passes[1][0].liver - 8:
            names.insert(0, "arterial")
        for (_, numbers), name in zip(passes, names, strict=False):
            for number in numbers:
                phases[number] = name
    return phases
