"""What the tags or the file's name say about when and how a volume was taken."""

import re
from dataclasses import dataclass

PROJECTIONS = r"\b(mip|minip|min ip|max ip|maximum|minimum|vrt)\b"
_VIRTUALLY_UNENHANCED = r"\b(vnc|vue|vui|virt\w* (non|un|nat)\w*|mat removed)\b"
_MATERIAL_MAPS = (
    r"\b(iodine (map|overlay|density|no water|water)|z ?eff\w*|eff\w* (z|atomic)|electron density"
    r"|mat (specific|fractional|value based)|subtraction)\b"
)
# Monoenergetic images in this range look like those of an ordinary 120 kV scan.
_ORDINARY_KEV = (60, 80)


def in_words(text: str) -> str:
    """Lower case, with single spaces for all punctuation."""
    return re.sub(r"[\W_]+", " ", text.lower())


@dataclass(frozen=True)
class Acquisition:
    """A volume's description, time and reconstruction, as far as they are known."""

    description: str = ""
    order: tuple[float, ...] = ()
    """Sorts a study's volumes by time. From DICOM: second of the day, series number and pass."""
    seconds_after_contrast: float | None = None
    derived: bool = False
    reconstruction: str = ""
    """The image type and, if it is monoenergetic, the energy, as in "ORIGINAL AXIAL 70 keV"."""
    number: float = 0
    """DICOM's acquisition number; 0 if it is not known."""

    @property
    def second_of_day(self) -> float | None:
        """None also for midnight, which anonymisers write."""
        return (self.order[0] or None) if len(self.order) == 3 else None

    @property
    def kev(self) -> int | None:
        """The energy of a monoenergetic image."""
        match = re.search(r"(?<!\d)(\d{2,3})(?: 0+)? ?kev|\bmono ?e (\d{2,3})\b", self._words)
        return int(match[1] or match[2]) if match else None

    @property
    def is_virtually_unenhanced(self) -> bool:
        """Whether it is a spectral image with the iodine taken out (VNC)."""
        return bool(re.search(_VIRTUALLY_UNENHANCED, self._words))

    @property
    def alteration(self) -> int:
        """How far the values are from ordinary CT.

        0 is ordinary, 1 an unusual energy, 2 iodine taken out, and 3 a map or a projection.
        """
        if re.search(f"{_MATERIAL_MAPS}|{PROJECTIONS}", self._words):
            return 3
        if self.is_virtually_unenhanced:
            return 2
        return int(self.kev is not None and not _ORDINARY_KEV[0] <= self.kev <= _ORDINARY_KEV[1])

    @property
    def _words(self) -> str:
        return in_words(f"{self.description} {self.reconstruction}")
