"""The form for a liver lesion, and the pattern of enhancement that fills it in."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ...core.cuboid import Cuboid
from ...core.measurements import Enhancement, Form, Measurements
from ...core.phase import phase_in_words
from ...core.volume import Array, Volume
from ...imaging.resample import mask_on_grid, resample_to_box
from ..reading import FormField, IntervalChange, Phases


def _yes_or_no(key: str, caption: str) -> FormField:
    return FormField(key, caption, {"no": "", "yes": caption.lower()})


WATER = FormField(
    "water",
    "Water density",
    {
        "no": "",
        "water": "water density (typical of a cyst)",
        "water, not enhancing": "water density without enhancement (typical of a cyst)",
    },
)
ARTERIAL = FormField(
    "arterial",
    "Arterial hyperenhancement",
    {"none": "", "non-rim": "arterial hyperenhancement", "rim": "rim enhancement"},
)
WASHOUT = _yes_or_no("washout", "Washout")
FILLING = _yes_or_no("filling", "Filling in")
CAPSULE = _yes_or_no("capsule", "Enhancing capsule")
GROWTH = _yes_or_no("growth", "Threshold growth")
JUDGEMENT = FormField(
    "judgement",
    "Your own judgement",
    {
        "none": "",
        "definitely benign": "definitely benign",
        "probably benign": "probably benign",
        "malignant, not typical of HCC": "malignant, not typical of HCC",
        "tumour in vein": "tumour in vein",
        "treated": "treated",
    },
)
FIELDS = (WATER, ARTERIAL, WASHOUT, FILLING, CAPSULE, GROWTH, JUDGEMENT)

_WATER_HU, _UNIFORM_BELOW_HU = (-10, 20), 35
_VISIBLE_HU, _ENHANCING_HU = 10, 20
_RIM_TO, _CORE_FROM = 0.35, 0.55
"""Shares of the depth of the lesion's deepest point."""
_FINEST_MM, _MOST_VOXELS_ALONG = 2.0, 24
_WINDOW = (-100, 400)
_GROWTH, _GROWTH_DAYS = 1.5, 184


@dataclass(frozen=True)
class _PhaseValues:
    """A lesion's voxels in one phase, in the same order in every phase."""

    name: str
    enhancement: Enhancement
    values: Array
    liver_hu: float

    def above_liver(self, part: Array) -> float:
        return float(np.median(self.values[part])) - self.liver_hu


def suggest_pattern(sizes: Measurements, outline: Volume | None, phases: Phases) -> Form | None:
    """It answers only what the phases at hand can show, and never the capsule."""
    if outline is None:  # A loose box would mix liver into every part of the lesion.
        return None
    showing = [volume for _, volume in phases if volume.bounds.contains(outline.bounds.centre)]
    grids = [_coarse(volume, outline.bounds) for volume in showing]
    inside = mask_on_grid(outline, grids[0]) > 0
    depth = ndimage.distance_transform_edt(np.pad(inside, 1), grids[0].spacing[::-1])
    depth = depth[1:-1, 1:-1, 1:-1][inside]
    seen = [
        _PhaseValues(phase_in_words(e.phase, e.turn) or "scan", e, grid.voxels[inside], e.organ_hu)
        for e, grid in zip(sizes.enhancement, grids, strict=True)
        if e.organ_hu is not None
    ]
    if not seen or not depth.size:
        return None
    rim = depth <= max(_RIM_TO * depth.max(), depth.min())
    core = depth >= _CORE_FROM * depth.max()
    form = Form({WATER.key: _water(seen, core)})
    for phase in seen:
        form.numbers[f"{phase.name}: lesion HU"] = phase.enhancement.lesion_hu
        form.numbers[f"{phase.name}: liver HU"] = phase.liver_hu
    if sizes.phases_aligned:
        _add_enhancement(form, seen, rim, core)
    return form


def _coarse(volume: Volume, box: Cuboid) -> Volume:
    """Voxels large enough to average the noise away."""
    size = np.clip(np.divide(box.size, _FINEST_MM).round(), 3, _MOST_VOXELS_ALONG).astype(int)
    return resample_to_box(volume, box, size, _WINDOW)


def _water(seen: list[_PhaseValues], core: Array) -> str:
    densities = [phase.enhancement.lesion_hu for phase in seen]
    is_uniform = all(np.quantile(phase.values[core], 0.9) < _UNIFORM_BELOW_HU for phase in seen)
    if not (is_uniform and _WATER_HU[0] <= min(densities) <= _WATER_HU[1]):
        return "no"
    names = {phase.enhancement.phase for phase in seen}
    if "unenhanced" in names and names & {"portal", "delayed"}:
        return "water, not enhancing" if np.ptp(densities) <= _ENHANCING_HU else "no"
    return "water" if max(densities) <= _WATER_HU[1] else "no"


def _add_enhancement(form: Form, seen: list[_PhaseValues], rim: Array, core: Array) -> None:
    plain, arterial, later = (
        [phase for phase in seen if phase.enhancement.phase in names]
        for names in (["unenhanced"], ["arterial"], ["portal", "delayed"])
    )
    if arterial:
        # The late arterial phase shows tumours best. A part that enhances is enough.
        early = arterial[-1]
        bright = early.values >= np.median(early.values)
        parts = {"rim": rim, "centre": core, "brighter half": bright}
        above = {name: early.above_liver(part) for name, part in parts.items()}
        form.numbers.update({f"arterial: {name} less liver": round(above[name]) for name in parts})
        # Calcium and lipiodol are bright without contrast medium.
        gains = [np.median((early.values - phase.values)[bright]) for phase in plain]
        if above["brighter half"] < _VISIBLE_HU or min(gains, default=np.inf) < _ENHANCING_HU:
            form.answers[ARTERIAL.key] = "none"
        else:
            is_rim = above["centre"] < min(_VISIBLE_HU, above["rim"] - _ENHANCING_HU)
            form.answers[ARTERIAL.key] = "rim" if is_rim else "non-rim"
        if later:
            # Washout at the edge alone does not count.
            part = bright & ~rim if (bright & ~rim).any() else core
            late = min(phase.above_liver(part) for phase in later)
            form.numbers["later: the bright part less liver"] = round(late)
            washes_out = late <= -_VISIBLE_HU < early.above_liver(part)
            form.answers[WASHOUT.key] = "yes" if washes_out else "no"
    if len(enhanced := arterial[-1:] + later) > 1:
        first, last = enhanced[-2:]
        gain = float(np.median(last.values[core]) - np.median(first.values[core]))
        form.numbers[f"centre's gain from {first.name} to {last.name}"] = round(gain)
        was, closing = first.above_liver(core), last.above_liver(core) - first.above_liver(core)
        fills = was <= -_VISIBLE_HU and closing >= _VISIBLE_HU and gain >= _ENHANCING_HU
        form.answers[FILLING.key] = "yes" if fills else "no"


def suggest_growth(course: IntervalChange | None) -> dict[str, str]:
    """Threshold growth is 50% or more within six months. A new lesion has not grown."""
    if course is None or course.prior_size is None:
        return {GROWTH.key: "no"}
    if round(course.size.long_axis_mm - _GROWTH * course.prior_size.long_axis_mm, 3) < 0:
        return {GROWTH.key: "no"}
    if course.days is None:
        return {}
    return {GROWTH.key: "yes" if course.days <= _GROWTH_DAYS else "no"}
