"""The pattern of enhancement that fills in a liver lesion's form.

A sign is suggested only where the lesion's and the liver's Hounsfield units, as the reader is
shown them, differ by more than noise and misalignment can explain. No voxel is ever picked for its
value, as that would pick the noise. What is not clear stays unanswered.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from ...core.measurements import Enhancement, Form, Measurements
from ...core.phase import phase_in_words
from ...core.volume import Array, Volume
from ...imaging.resample import mask_on_grid, resample_to_box
from ..reading import Phases
from .form import ARTERIAL, FILLING, WASHOUT, WATER

_WATER_HU, _UNIFORM_BELOW_HU = (-10, 20), 35
_VISIBLE_HU, _CLEAR_HU, _ENHANCING_HU = 10, 15, 20
_STANDARD_ERRORS = 3
_MISALIGNED_MM = 3
_DENSE_ABOVE_LIVER_HU, _DENSE_SHARE = 40, 0.02
"""Lipiodol and calcium, in the unenhanced phase."""
_RIM_TO, _CORE_FROM = 0.35, 0.55
"""Shares of the depth of the lesion's deepest point."""
_LARGEST_TARGET_MM = 50
"""In a larger mass, a dark centre is as likely to be necrosis."""
_FINEST_MM, _MOST_VOXELS_ALONG = 2.0, 32
_WINDOW = (-100, 400)
_MARGIN = "least difference for a sign, HU"


@dataclass(frozen=True, eq=False)
class _Parts:
    """Masks of a lesion, on the grid that all its phases share."""

    whole: Array
    rim: Array
    core: Array
    displaced: list[Array]
    """The whole, where it would lie in a phase that is a little out of line."""

    @classmethod
    def of(cls, inside: Array, spacing: Array) -> "_Parts":
        depth = ndimage.distance_transform_edt(np.pad(inside, 1), spacing)[1:-1, 1:-1, 1:-1]
        rim = inside & (depth <= max(_RIM_TO * depth.max(), depth[inside].min()))
        steps = np.maximum(1, (_MISALIGNED_MM / spacing).astype(int))
        displaced = [
            np.roll(inside, sign * step, axis)
            for axis, step in enumerate(steps)
            for sign in (1, -1)
        ]
        return cls(inside, rim, depth >= _CORE_FROM * depth.max(), displaced)

    def quadrants_of_rim(self) -> list[Array]:
        _, rows, columns = np.meshgrid(*map(np.arange, self.whole.shape), indexing="ij")
        quadrant = 2 * (rows > rows[self.whole].mean()) + (columns > columns[self.whole].mean())
        return [part for n in range(4) if (part := self.rim & (quadrant == n)).any()]


@dataclass(frozen=True, eq=False)
class _PhaseValues:
    """A lesion and its surroundings in one phase."""

    enhancement: Enhancement
    liver_hu: float
    voxels: Array
    parts: _Parts

    @property
    def name(self) -> str:
        return phase_in_words(self.enhancement.phase, self.enhancement.turn) or "scan"

    @property
    def contrast(self) -> float:
        return self.enhancement.lesion_hu - self.liver_hu

    @cached_property
    def noise_hu(self) -> float:
        """Of one voxel, from the differences between neighbours."""
        return float(1.05 * np.median(np.abs(np.diff(self.voxels, axis=2))))

    def margin(self, part: Array) -> float:
        """The least difference from the liver that counts. Neighbours share much of their noise."""
        return float(_CLEAR_HU + _STANDARD_ERRORS * self.noise_hu / np.sqrt(part.sum() / 4))

    def above_liver(self, part: Array) -> float:
        return float(np.median(self.voxels[part])) - self.liver_hu

    def is_clearly(self, sign: int) -> bool:
        """Brighter (1) or darker (-1): by its mean, in most of it, and also if it is displaced."""
        whole = self.parts.whole
        in_place = min(sign * self.contrast, sign * self.above_liver(whole))
        displaced = min(sign * self.above_liver(part) for part in self.parts.displaced)
        return in_place >= self.margin(whole) and displaced >= _VISIBLE_HU

    def share_beyond(self, difference_hu: float) -> float:
        """Of the lesion that is so much brighter than liver or, if that is negative, darker."""
        smooth = ndimage.gaussian_filter(self.voxels, 0.7)[self.parts.whole]
        return float(np.mean((smooth - self.liver_hu) / difference_hu >= 1))


def suggest_pattern(sizes: Measurements, outline: Volume | None, phases: Phases) -> Form | None:
    """It answers only what the phases at hand show clearly, and never the capsule."""
    if outline is None:  # A loose box would mix liver into every part of the lesion.
        return None
    box = outline.bounds.grown(2 * _MISALIGNED_MM)
    size = np.clip(np.divide(box.size, _FINEST_MM).round(), 3, _MOST_VOXELS_ALONG).astype(int)
    showing = (volume for _, volume in phases if volume.bounds.contains(outline.bounds.centre))
    grids = [resample_to_box(volume, box, size, _WINDOW) for volume in showing]
    if not (inside := mask_on_grid(outline, grids[0]) > 0).any():
        return None
    parts = _Parts.of(inside, grids[0].spacing[::-1])
    seen = [
        _PhaseValues(measured, measured.organ_hu, grid.voxels.astype(np.float32), parts)
        for measured, grid in zip(sizes.enhancement, grids, strict=True)
        if measured.organ_hu is not None
    ]
    if not seen:
        return None
    answers = {WATER.key: _water(seen)}
    if sizes.phases_aligned:
        signs = _signs(seen, sizes.long_axis_mm)
        answers |= {key: answer for key, answer in signs.items() if answer}
    numbers = {}
    for phase in seen:
        numbers[f"{phase.name}: lesion HU"] = phase.enhancement.lesion_hu
        numbers[f"{phase.name}: liver HU"] = phase.liver_hu
    numbers[_MARGIN] = round(max(phase.margin(inside) for phase in seen))
    return Form(answers, numbers)


def vetted(form: Form) -> Form:
    """Release 0.4 took no margin for noise, so its signs of enhancement are not offered again."""
    if _MARGIN in form.numbers:
        return form
    return Form({key: text for key, text in form.answers.items() if key == WATER.key}, form.numbers)


def _water(seen: list[_PhaseValues]) -> str:
    densities = [phase.enhancement.lesion_hu for phase in seen]
    is_uniform = all(np.quantile(p.voxels[p.parts.core], 0.9) < _UNIFORM_BELOW_HU for p in seen)
    if not (is_uniform and _WATER_HU[0] <= min(densities) <= _WATER_HU[1]):
        return "no"
    names = {phase.enhancement.phase for phase in seen}
    if "unenhanced" in names and names & {"portal", "delayed"}:
        return "water, not enhancing" if np.ptp(densities) <= _ENHANCING_HU else "no"
    return "water" if max(densities) <= _WATER_HU[1] else "no"


def _signs(seen: list[_PhaseValues], long_axis_mm: float) -> dict[str, str | None]:
    plain, arterial, later = (
        [phase for phase in seen if phase.enhancement.phase in names]
        for names in (["unenhanced"], ["arterial"], ["portal", "delayed"])
    )
    if any(phase.share_beyond(_DENSE_ABOVE_LIVER_HU) > _DENSE_SHARE for phase in plain):
        return {}  # What is bright without contrast medium hides any enhancement.
    signs = {FILLING.key: _filling(*later[-2:]) if len(later) > 1 else None}
    if arterial:  # The late arterial phase shows tumours best.
        signs[ARTERIAL.key] = early = _hyperenhancement(arterial[-1], plain, long_axis_mm)
        signs[WASHOUT.key] = _washout(later, early == "non-rim") if later else None
    return signs


def _hyperenhancement(
    early: _PhaseValues, plain: list[_PhaseValues], long_axis_mm: float
) -> str | None:
    parts, margin = early.parts, early.margin(early.parts.whole)
    if early.share_beyond(_CLEAR_HU) < 0.05 and early.contrast < _VISIBLE_HU:
        return "none"
    if any(early.contrast - phase.contrast < _VISIBLE_HU for phase in plain):
        return None
    centre = early.above_liver(parts.core)
    if centre >= _VISIBLE_HU:
        return "non-rim" if early.is_clearly(1) else None
    is_ring = all(
        early.above_liver(part) >= early.margin(part) for part in parts.quadrants_of_rim()
    )
    is_hollow = early.above_liver(parts.rim) - centre >= margin + _VISIBLE_HU
    return "rim" if is_ring and is_hollow and long_axis_mm <= _LARGEST_TARGET_MM else None


def _washout(later: list[_PhaseValues], has_enhanced: bool) -> str | None:
    if all(p.contrast > -_VISIBLE_HU and p.share_beyond(-_CLEAR_HU) < 0.1 for p in later):
        return "no"
    is_dark = any(p.is_clearly(-1) and p.above_liver(p.parts.core) <= -_VISIBLE_HU for p in later)
    return "yes" if has_enhanced and is_dark else None


def _filling(first: _PhaseValues, last: _PhaseValues) -> str | None:
    """It needs two phases after the arterial: until the portal one, all tissue gains."""
    core = first.parts.core
    margin = max(first.margin(core), last.margin(core))
    gain = float(np.median(last.voxels[core]) - np.median(first.voxels[core]))
    closing = last.above_liver(core) - first.above_liver(core)
    if first.above_liver(core) <= -margin and min(gain, closing) >= margin:
        return "yes"
    return "no" if gain < _VISIBLE_HU else None
