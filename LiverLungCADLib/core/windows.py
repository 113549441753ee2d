"""The grey scales in which readers look at each organ."""

from .lesion_types import Organ

WINDOWS_HU: dict[Organ, tuple[int, int]] = {"liver": (-45, 205), "lung": (-1350, 150)}
