"""The contrast phases of a liver CT."""

from typing import Literal, get_args

Phase = Literal["unenhanced", "arterial", "portal", "delayed"]
PHASES: tuple[Phase, ...] = get_args(Phase)
"""In the order of acquisition."""

PREFERRED_PHASES: tuple[Phase | None, ...] = ("portal", None, "delayed", "arterial", "unenhanced")
"""The first of these that a case has becomes its reference. None is an unknown phase."""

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


def phase_named(text: str) -> Phase | None:
    """The phase that someone typed, as in "Portal venous", "non-contrast" or "PVP phase"."""
    typed = "_".join(text.lower().replace("-", " ").replace("_", " ").split())
    return next((phase for phase in PHASES if typed in PHASE_SPELLINGS[phase]), None)
