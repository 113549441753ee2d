"""The contrast phases of a liver CT."""

from collections.abc import Sequence
from typing import Literal, get_args

Phase = Literal["unenhanced", "arterial", "portal", "delayed"]
PHASES: tuple[Phase, ...] = get_args(Phase)
"""In the order of acquisition."""

PREFERRED_PHASES: tuple[Phase | None, ...] = ("portal", None, "delayed", "arterial", "unenhanced")
"""The first of these that a case has becomes its reference. None is an unknown phase."""

EARLY_PHASES: tuple[Phase, ...] = ("unenhanced", "arterial")
"""Contrast medium has not yet filled the liver's veins, so they are as dark as lesions."""

_OTHER_NAMES: dict[Phase, tuple[str, ...]] = {
    "unenhanced": ("non_contrast", "noncontrast", "native", "plain", "nc"),
    "arterial": ("art",),
    "portal": ("portal_venous", "venous", "pvp", "pv"),
    "delayed": ("delay",),
}
PHASE_SPELLINGS: dict[Phase, tuple[str, ...]] = {
    phase: tuple(name + ending for ending in ("", "_phase") for name in (phase, *others))
    for phase, others in _OTHER_NAMES.items()
}
"""What a user may write for each phase, in a cell, a column's name, an option or a call."""


def time_order(phase: Phase | None) -> int:
    """A sort key: as acquired, with an unknown phase last."""
    return (*PHASES, None).index(phase)


def turns(phases: Sequence[Phase | None]) -> list[int]:
    """Number the volumes that share a phase from 1, in the given order. The others get 0."""
    return [
        phases[: place + 1].count(phase) if phase and phases.count(phase) > 1 else 0
        for place, phase in enumerate(phases)
    ]


def phase_in_words(phase: Phase | None, turn: int = 0) -> str:
    """Such as "portal", "late arterial" or "delayed 2". Empty for an unknown phase."""
    if phase == "arterial" and turn in (1, 2):
        return f"{'early' if turn == 1 else 'late'} arterial"
    return f"{phase} {turn}" if phase and turn else phase or ""


def phase_named(text: str) -> Phase | None:
    """The phase that someone typed, as in "Portal venous", "non-contrast" or "PVP phase"."""
    typed = "_".join(text.lower().replace("-", " ").replace("_", " ").split())
    return next((phase for phase in PHASES if typed in PHASE_SPELLINGS[phase]), None)
