"""A study: the volumes of one sitting, each with its phase and its organ, in one frame.

Detection, evaluation, data sets, measuring, follow-up and export all work on these two records.
`inference.case.assemble_case` finds the phases and their shifts, and labels then remember them.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from ..core.errors import InputError
from ..core.labels import CaseVolume, Labels
from ..core.phase import Phase, phase_in_words
from ..core.volume import Volume
from .masks import organ_median_if_shown
from .readers.source import Source
from .resample import along_patient_axes


class NoOrgan(InputError):
    """The volume is CT, but not of the organ."""


@dataclass(frozen=True, eq=False)
class Scan:
    """One volume of a study."""

    source: Source
    """Its description. The files that it was read from may be gone."""
    record: CaseVolume
    """What the labels keep of it."""
    volume: Volume
    """In Hounsfield units, along the patient's axes."""
    mask: Volume | None = None
    """The organ's coarse outline, if that was looked for and found."""

    @classmethod
    def of(cls, volume: Volume, phase: Phase | None = None, mask: Volume | None = None) -> Self:
        """The scan of a volume in memory, whose grid may have any orientation."""
        record = CaseVolume.of(volume, phase)
        return cls(Source.of(volume, "image"), record, along_patient_axes(volume), mask)

    @property
    def phase(self) -> Phase | None:
        """Its contrast phase, if that is known."""
        return self.record.phase

    @property
    def organ(self) -> Volume:
        """`mask`, for the steps that cannot do without it."""
        if self.mask is None:
            raise NoOrgan(f"The organ was not found in {self.source.name}.")
        return self.mask

    @cached_property
    def organ_hu(self) -> float | None:
        """The organ's median. None without a mask, or if this volume does not reach it."""
        return organ_median_if_shown(self.volume, self.mask) if self.mask else None

    @property
    def title(self) -> str:
        """Such as "portal phase (75 slices)". It holds nothing from the tags or the path."""
        slices = f"{self.source.slices} slices"
        phase = phase_in_words(self.phase, self.record.turn)
        return f"{phase} phase ({slices})" if phase else f"scan of {slices}"

    def placed(self, record: CaseVolume) -> Self:
        """The unmoved scan under `record`, and moved by its shift into the reference's frame."""
        volume, mask = self.volume.moved(record.shift_mm), self.mask
        return replace(
            self, record=record, volume=volume, mask=mask and mask.moved(record.shift_mm)
        )


@dataclass(frozen=True)
class Study:
    """The scans of one sitting, aligned on the organ."""

    scans: tuple[Scan, ...]
    """The reference first. All lie in its frame."""
    notes: tuple[str, ...] = ()
    """On the volumes that were left out."""

    def all_notes(self) -> list[str]:
        """Its own, and those that reading each scan gave."""
        return [*self.notes, *(note for scan in self.scans for note in scan.volume.notes)]

    @classmethod
    def as_labelled(cls, labels: Labels, scans: Iterable[Scan]) -> Self:
        """Those of some unmoved scans that the labels know, with the labels' phases and shifts."""
        known = ((scan, labels.volume_matching(scan.record.identity)) for scan in scans)
        placed = [scan.placed(record) for scan, record in known if record]
        return cls(tuple(sorted(placed, key=lambda scan: labels.volumes.index(scan.record))))

    @property
    def reference(self) -> Scan:
        """The scan in whose LPS millimetres all positions are given."""
        return self.scans[0]

    @property
    def in_time_order(self) -> list[Scan]:
        """The scans in the order in which they were acquired."""
        return sorted(self.scans, key=lambda scan: scan.record.time_order)

    def showing(self, phases: Sequence[Phase]) -> list[Scan]:
        """The scans of the `phases` in which a lesion was seen, or else all of them."""
        return [scan for scan in self.scans if scan.phase in phases] or list(self.scans)
