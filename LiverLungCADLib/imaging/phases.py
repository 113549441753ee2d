"""Telling contrast phases apart by their description, their timing and their enhancement."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import ndimage

from ..core.cuboid import Cuboid
from ..core.phase import PHASES, Phase
from ..core.volume import Array, Volume
from .readers.source import Acquisition, in_words
from .resample import mask_on_grid, with_spacing

# "AP" is left out: it means abdomen and pelvis as often as arterial phase.
_WORDS: dict[Phase, str] = {
    "unenhanced": r"un ?enhanced|non ?(contrast|con|enhanced)|pre ?contrast|native?"
    r"|nect|(without|no|w o|wo) (iv )?(contrast|con)",
    "arterial": r"art|arterial|arteriell?e?|hap|lap",
    "portal": r"portal|porto ?venous|portalven\w+|venous|ven[oö]e?s|pvp?",
    "delayed": r"delay(ed)?|equilibrium|late(?! (art|port|ven))",
}
# These name a whole examination, and the scanner copies them to each of its series.
_WITH, _WITHOUT = "(w|with|post)", "(wo|w o|without|pre)"
_WITH_AND_WITHOUT = rf"\b({_WITH} (and |or )?{_WITHOUT}|{_WITHOUT} (and |or )?{_WITH}|wwo|wow)\b"
_STATED_TIME = (
    r"(?<![a-z\d.,])(\d+(?:[.,]\d+)?)[ _-]?(s|secs?|seconds?|sek|mins?|minutes?)(?![a-z])"
)
# These may also mean "before treatment" or anything else, so the image overrules them.
_VAGUELY_UNENHANCED = r"\b(pre|nc)\b"
_LATEST_SECONDS: dict[Phase, float] = {"unenhanced": 0, "arterial": 48, "portal": 115}
_LONGEST_PASS_SECONDS = 15
_ONE_MOMENT_SECONDS = 1
_GRID_MM = 2.5


@dataclass(frozen=True)
class EnhancementStats:
    """Hounsfield units that contrast medium changes."""

    liver: float
    liver_vessels: float
    """The brightest structures in the liver, above its median."""
    aorta: float
    clipped: bool
    """Whether the file's values end too low to show a bright aorta."""
    air: Array = field(default_factory=lambda: np.zeros(1, bool), compare=False, repr=False)
    """Where a sample of the whole volume is air. Breath and bowel gas move it between passes."""

    @property
    def phase(self) -> Phase | None:
        """The phase that these values suggest. None if clipping hides it."""
        # In a thin patient a vertebra can pass for the aorta, so a plain liver also decides.
        plain_liver = self.liver < 78 and self.liver_vessels < 13
        # Lipiodol and calcium pass for bright vessels, so a liver of plain value excuses those.
        plain_aorta = self.aorta < 70 and (self.liver_vessels < 30 or 40 <= self.liver < 78)
        if plain_liver or plain_aorta:
            return "unenhanced"
        if self.clipped:
            return "portal" if self.liver_vessels >= 22 else None
        if self.aorta > 190 and self.aorta - self.liver > 100:
            return "arterial"
        return "delayed" if self.liver_vessels < 22 and self.aorta < 125 else "portal"

    @property
    def is_surely_enhanced(self) -> bool:
        """Whether contrast medium is plain enough to overrule the description."""
        return self.aorta > 120 and self.liver_vessels >= 22 and self.phase != "unenhanced"

    def is_unmoved_from(self, other: "EnhancementStats") -> bool:
        """Whether the air lies in the same voxels, as in two reconstructions of one pass."""
        return self.air.shape == other.air.shape and bool(np.mean(self.air != other.air) < 0.001)

    def resembles(self, other: "EnhancementStats") -> bool:
        """Whether the two may be reconstructions of one pass of the scanner."""
        return abs(self.liver - other.liver) <= 4 and abs(self.aorta - other.aorta) <= 0.08 * max(
            self.aorta, 100
        )


def enhancement_stats(volume: Volume, liver: Volume) -> EnhancementStats:
    """Measure the liver and the aorta in an axis-aligned volume. `liver` is a trimmed mask."""
    bounds = liver.bounds
    around = volume.cropped(Cuboid(bounds.low, bounds.moved((120, 25, 0)).high))
    grid = with_spacing(around, (_GRID_MM, _GRID_MM, max(5.0, around.spacing[2])), (-200, 700))
    smooth = ndimage.gaussian_filter(grid.voxels, 0.7, axes=(1, 2))
    inside = mask_on_grid(liver, grid) > 0
    core = ndimage.binary_erosion(inside, np.ones((1, 3, 3)), iterations=3)
    level, bright = np.percentile(smooth[core if core.sum() > 100 else inside], [50, 99.3])
    clipped = bool(grid.voxels.max() <= 260)
    air = volume.voxels[::3, ::4, ::4] < -500
    return EnhancementStats(
        float(level), float(bright - level), _aorta_hu(grid, smooth, bounds), clipped, air
    )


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
    words = in_words(acquisition.description)
    named = {phase for phase in PHASES if re.search(rf"\b({_WORDS[phase]})\b", words)}
    if re.search(_WITH_AND_WITHOUT, words):
        named.discard("unenhanced")
    if timed := _phase_at(_stated_seconds(acquisition)):
        # In "70 sec delay", the delay is only the wait after the injection.
        named = named - {"delayed"} or {timed}
    return named.pop() if len(named) == 1 else None


def _stated_seconds(acquisition: Acquisition) -> float | None:
    times = {
        float(number.replace(",", ".")) * (60 if unit.startswith("m") else 1)
        for number, unit in re.findall(_STATED_TIME, acquisition.description.lower())
    }
    delays = [seconds for seconds in times if seconds >= 10]  # Less is the time of a rotation.
    return delays[0] if len(delays) == 1 else None


def _phase_at(seconds: float | None) -> Phase | None:
    # Under ten seconds, the scanner has recorded its own start and not the injection's.
    if seconds is None or 0 <= seconds < 10 or abs(seconds) > 1800:
        return None
    return next((phase for phase, last in _LATEST_SECONDS.items() if seconds <= last), "delayed")


def _seconds_apart(first: Acquisition, other: Acquisition) -> float | None:
    times = first.second_of_day, other.second_of_day
    return abs(times[0] - times[1]) if times[0] and times[1] else None


def are_separate_passes(first: Acquisition, other: Acquisition) -> bool:
    """Whether the tags show that two volumes are more than reconstructions of one pass."""
    real = [volume for volume in (first, other) if not volume.is_virtually_unenhanced]
    if len({described_phase(volume) for volume in real} - {None}) > 1:
        return True
    if len(first.order) < 3 or len(other.order) < 3:
        return False
    far_apart = (_seconds_apart(first, other) or 0) > _LONGEST_PASS_SECONDS
    (_, series, rank), (_, other_series, other_rank) = first.order, other.order
    alike = first.reconstruction == other.reconstruction and first.description == other.description
    return far_apart or (series == other_series and rank != other_rank and alike)


def are_one_pass(
    first: tuple[Acquisition, EnhancementStats],
    other: tuple[Acquisition, EnhancementStats],
    one_study: bool,
) -> bool:
    """Whether two volumes of one sitting are reconstructions of the same moment.

    Files that look alike stay two phases, since the user named both; series of `one_study` do not.
    """
    (plainer, stats), (altered, other_stats) = sorted((first, other), key=lambda v: v[0].alteration)
    if are_separate_passes(plainer, altered):
        return False
    if _start_together(plainer, altered) and stats.is_unmoved_from(other_stats):
        return True
    if plainer.alteration:
        if (plainer.alteration, plainer.kev) != (altered.alteration, altered.kev):
            return True
    elif altered.alteration:
        # Its enhancement says little, but an enhanced image is not made from an unenhanced scan.
        return stats.phase != "unenhanced" or other_stats.phase == "unenhanced"
    return one_study and stats.resembles(other_stats)


def _start_together(first: Acquisition, other: Acquisition) -> bool:
    apart = _seconds_apart(first, other)
    is_stand_in = not (first.second_of_day or 0) % 3600  # Anonymisers write a whole hour.
    if apart is None or is_stand_in:
        return False
    return apart <= _ONE_MOMENT_SECONDS and first.number == other.number


def time_within_phase(acquisition: Acquisition, stats: EnhancementStats) -> tuple[object, ...]:
    """Sorts the volumes of one phase by time: by the clock, their words, numbers or HU."""
    words = in_words(acquisition.description).split()
    lateness = ("late" in words or "lap" in words) - ("early" in words or "eap" in words)
    # The liver fills during the arterial phase, and afterwards the aorta empties.
    by_enhancement = stats.liver if stats.phase == "arterial" else 1000 - stats.aorta
    seconds = _stated_seconds(acquisition) or 0
    return acquisition.second_of_day or 0, lateness, seconds, acquisition.order, by_enhancement


def name_phases(
    volumes: Sequence[tuple[Acquisition, EnhancementStats | None]],
) -> list[Phase | None]:
    """The phase of each of one study's volumes. Without its stats, only the tags count."""
    phases: list[Phase | None] = []
    guessed = []
    for number, (acquisition, stats) in enumerate(volumes):
        if acquisition.alteration == 1:  # Iodine is up to three times brighter, or hardly shows.
            stats = None
        seen, phase = stats.phase if stats else None, described_phase(acquisition)
        if acquisition.is_virtually_unenhanced:
            phase = "unenhanced"
        if phase == "unenhanced" and stats is not None and stats.is_surely_enhanced:
            phase = None
        # The image is sure of the first two phases; the last two differ mostly in time.
        timed = _phase_at(acquisition.seconds_after_contrast)
        phase = phase or (seen if seen in ("unenhanced", "arterial") else timed)
        if phase is None and stats is not None and seen is not None:
            guessed.append((number, stats))
        words = in_words(acquisition.description)
        is_vague = re.search(_VAGUELY_UNENHANCED, words) and not re.search(_WITH_AND_WITHOUT, words)
        if stats is None and is_vague:
            phase = phase or "unenhanced"
        phases.append(phase or seen)
    # Of passes that all look venous, the first is portal, unless it is clearly still arterial.
    passes: list[tuple[EnhancementStats, list[int]]] = []
    for number, stats in sorted(
        guessed, key=lambda guess: (volumes[guess[0]][0].order, -guess[1].aorta)
    ):
        twins = next((numbers for other, numbers in passes if stats.resembles(other)), None)
        if twins is None:
            passes.append((stats, twins := []))
        twins.append(number)
    if len(passes) > 1:
        names: list[Phase] = ["portal"]
        if "arterial" not in phases and passes[0][0].liver < passes[1][0].liver - 8:
            names.insert(0, "arterial")
        for place, (_, numbers) in enumerate(passes):
            for number in numbers:
                phases[number] = names[place] if place < len(names) else "delayed"
    return phases
