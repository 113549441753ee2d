"""The contrast phases of a liver CT."""

from typing import Literal, get_args

Phase = Literal["unenhanced", "arterial", "portal", "delayed"]
PHASES: tuple[Phase, ...] = get_args(Phase)
"""In the order of acquisition."""

PREFERRED_PHASES: tuple[Phase | None, ...] = ("portal", None, "delayed", "arterial", "unenhanced")
"""The first of these that a case has becomes its reference. None is an unknown phase."""


def time_order(phase: Phase | None) -> int:
    """A sort key: as acquired, with an unknown phase last."""
    return (*PHASES, None).index(phase)
