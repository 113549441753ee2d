"""Cutting out of a case what the classifiers need to see of one cuboid."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from LiverLungCADLib.core.card import Organ
from LiverLungCADLib.core.classifier_spec import Framing
from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.jobs import Choice, JobView, OpinionJob
from LiverLungCADLib.core.labels import CaseVolume
from LiverLungCADLib.core.organ_mask import PackedMask
from LiverLungCADLib.core.phase import Phase, time_order
from LiverLungCADLib.core.volume import Volume
from LiverLungCADLib.imaging.masks import organ_median
from LiverLungCADLib.imaging.surroundings import field_size, shown_size

from .parcel import Parcel
from .scene_case import SceneCase

# More than `surroundings` takes, so that it cuts the same voxels as from the whole scan.
_ROOM, _ROOM_MM = 1.5, 10


@dataclass(frozen=True)
class Question:
    """All that an answer depends on. It fits a finding only while none of this has changed."""

    choice: Choice
    cuboid: Cuboid
    diameter_mm: float | None
    volumes: tuple[CaseVolume, ...]
    organ: PackedMask | None


class OpinionJobs:
    """For one case."""

    def __init__(self, case: SceneCase) -> None:
        self._case = case
        self._medians: dict[tuple[Organ, CaseVolume, PackedMask | None], float | None] = {}

    def make(self, question: Question, framings: Sequence[Framing], parcel: Parcel) -> OpinionJob:
        cuboid = question.cuboid
        sizes = [size(cuboid, one) for one in framings for size in (field_size, shown_size)]
        seen = Cuboid.centred(cuboid.centre, _ROOM * np.max(sizes, axis=0) + _ROOM_MM)
        is_levelled = any(one.organ_level_hu is not None for one in framings)
        views, find_organ = [], False
        for record, volume in self._phases(question):
            key = (question.choice.organ, record, question.organ)
            if is_levelled and key not in self._medians:
                if question.organ is None:
                    find_organ = True
                else:
                    self._medians[key] = _median(volume, question.organ.unpack())
            part = volume if find_organ else volume.cropped(seen.grown(volume.spacing))
            views.append(JobView(parcel.grid(part), record.phase, self._medians.get(key)))
        asked = (question.choice, tuple(views), cuboid, question.diameter_mm, find_organ)
        return OpinionJob(*asked, folder=parcel.folder)

    def keep_median(self, question: Question, organ_hu: float | None) -> None:
        """The one that the worker found, so that the whole scan travels only once."""
        ((record, _volume),) = self._phases(question)
        self._medians[question.choice.organ, record, None] = organ_hu

    def _phases(self, question: Question) -> list[tuple[CaseVolume, Volume]]:
        """As detection chooses: one volume for each phase of a liver, and one for the lungs."""
        volumes = [
            (record, one.aligned.moved(record.shift_mm))
            for one, record in zip(self._case.volumes, question.volumes, strict=True)
        ]
        if question.organ is None:  # Nothing has aligned the phases yet.
            showing = [one for one in volumes if one[1].bounds.contains(question.cuboid.centre)]
            return (showing or volumes)[:1]
        if question.choice.organ == "lung":
            return [volumes[self._case.volumes.index(self._case.leading("lung"))]]
        by_phase: dict[Phase | None, tuple[CaseVolume, Volume]] = {}
        for record, volume in volumes:
            if record.phase or not by_phase:
                by_phase.setdefault(record.phase, (record, volume))
        return [by_phase[phase] for phase in sorted(by_phase, key=time_order)]


def _median(volume: Volume, organ: Volume) -> float | None:
    """None for a phase that does not reach the organ."""
    shown = organ.bounds.overlap_mm3(volume.bounds) and organ.cropped(volume.bounds).voxels.any()
    return organ_median(volume, organ) if shown else None
