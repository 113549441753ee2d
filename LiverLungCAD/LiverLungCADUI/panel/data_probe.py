"""Slicer's Data Probe, which takes its room from the panel above it."""

from typing import Any

import slicer

_ROOMY_PIXELS = 960
"""In a lower window, it would leave the list of findings three rows."""


class DataProbe:
    """In a low window it is folded while our module is shown, unless the reader unfolds it."""

    def __init__(self) -> None:
        self._folded: Any = None
        self._is_wanted = False

    def make_room(self) -> None:
        window = slicer.util.mainWindow()
        if window and window.height < _ROOMY_PIXELS and not self._is_wanted:
            section = slicer.util.findChild(window, "DataProbeCollapsibleWidget")
            if not section.collapsed:
                self._folded, section.collapsed = section, True

    def give_back(self) -> None:
        if section := self._folded:
            self._is_wanted = not section.collapsed
            self._folded, section.collapsed = None, False
