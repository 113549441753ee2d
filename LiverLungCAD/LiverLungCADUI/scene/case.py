"""A case whose volumes are in the scene, and its record in saved scenes."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.core.labels import LABELS_VERSION, CaseVolume, Labels
from LiverLungCADLib.core.lesion_types import OrganName
from LiverLungCADLib.organs import organ_named
from LiverLungCADLib.util.records import from_json, to_json
from LiverLungCADLib.worker.protocol import JobVolume
from LiverLungCADLib.workspace.location import Location, location_in
from LiverLungCADLib.workspace.open_case import OpenCase
from LiverLungCADLib.workspace.saved_case import LoadedCase

from ..words import patient_name, short_name
from .frame import SceneFrame
from .observers import remove_nodes
from .volume import SceneVolume

_MODULE = "LiverLungCAD"
_VOLUME = "Volume"
_NEARLY_ALL = 0.85


class SceneCase:
    """The open case: its volume nodes, and in `work` its labels."""

    def __init__(
        self, volumes: Sequence[SceneVolume], work: OpenCase, left_out: Sequence[str]
    ) -> None:
        self._volumes, self.work, self.left_out = list(volumes), work, left_out
        self.record_node: Any = None
        work.scans = [volume.as_scan() for volume in volumes]
        first, paths = self.volumes[0], (path for volume in self.volumes for path in volume.paths)
        work.locate(list(dict.fromkeys(paths)), first.source)
        location = location_in(work.folder)
        name = location and (location.patient or short_name(location.name))
        self.patient = patient_name(first.study.patient) or name or first.name
        self.date = first.study.day or (location.study_date if location else "")
        self.title = ", ".join(filter(None, [self.patient, self.date]))
        """Whose case it is, and of which day."""

    @property
    def labels(self) -> Labels:
        return self.work.labels

    @property
    def volumes(self) -> list[SceneVolume]:
        """In the order of the labels, so the reference comes first if it is loaded."""
        return sorted(
            self._volumes, key=lambda volume: self.labels.volumes.index(self.record(volume))
        )

    @property
    def nodes(self) -> list[Any]:
        return [volume.node for volume in self.volumes]

    def record(self, volume: SceneVolume) -> CaseVolume:
        """The labels' entry for a volume. One that they lack is added."""
        if self.labels.volume_matching(volume.identity) is None:
            self.work.add_volumes([volume.new_record()])
        record = self.labels.volume_matching(volume.identity)
        assert record is not None
        return record

    @property
    def frame(self) -> SceneFrame:
        first = self.volumes[0]
        return SceneFrame(first.user_transform, self.record(first).shift_mm)

    @property
    def field(self) -> Cuboid:
        """All that the volumes cover, in the case's millimetres."""
        parts = [
            volume.aligned.bounds.moved(self.record(volume).shift_mm) for volume in self._volumes
        ]
        return Cuboid.around(np.concatenate([part.corners for part in parts]))

    def leading(self, organ: OrganName) -> SceneVolume:
        """The reference, or, for an organ that is searched in one volume, that volume."""
        volumes, mask = self.volumes, self.labels.of(organ).organ_mask
        if organ_named(organ).multiphase or len(volumes) == 1 or mask is None:
            return volumes[0]
        bounds = mask.unpack().bounds
        whole = [
            volume
            for volume in volumes
            if bounds.share_inside(volume.aligned.bounds.moved(self.record(volume).shift_mm))
            > _NEARLY_ALL
        ]
        return min(whole, key=lambda volume: volume.source.preference, default=volumes[0])

    def unaligned(self, volume: SceneVolume | None) -> str:
        """A phase's short identity if it awaits alignment, so that a box on it can follow that."""
        record = volume and self.record(volume)
        return record.identity.short if record and record.awaits_alignment else ""

    def searched(self, organ: OrganName, drawn_on: str = "") -> list[SceneVolume]:
        """The volumes that the models see of a finding: those that a detection used.

        `drawn_on` is the finding's. A box on a phase that is not aligned yet fits that one alone.
        """
        own = [volume for volume in self.volumes if drawn_on and self.unaligned(volume) == drawn_on]
        aligned = [volume for volume in self.volumes if not self.unaligned(volume)]
        if own or not (aligned and organ_named(organ).multiphase):
            return own or [self.leading(organ)]
        return aligned

    def for_job(self, volumes: Iterable[SceneVolume]) -> tuple[JobVolume, ...]:
        """Their descriptions for the worker."""
        return tuple(
            JobVolume(
                volume.key,
                tuple(map(tuple, volume.volume.affine.tolist())),
                self.record(volume),
                volume.name,
                volume.study.uid,
                volume.acquisition,
                volume.volume.instance_uids,
                volume.volume.notes,
            )
            for volume in volumes
        )

    def as_saved(self) -> LoadedCase:
        """As the library's follow-up takes a case, with the volumes at hand."""
        sources = {self.record(v).identity.voxels_sha256: v.source for v in self._volumes}
        location = location_in(self.work.folder) or Location(())
        return LoadedCase(self.work.folder, self.labels, location, sources)

    def align_phases(self) -> None:
        frame = self.frame
        for volume in self.volumes:
            volume.align(np.subtract(self.record(volume).shift_mm, frame.shift_mm), frame.parent)

    def claim_record(self) -> None:
        """Give the case one node in the scene, so that a saved scene carries its labels along."""
        for record in scene_records():
            record.SetParameter("Current", "")
        remove_nodes(*records_of(self.nodes))
        self.record_node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScriptedModuleNode", _MODULE)
        self.record_node.SetAttribute("ModuleName", _MODULE)
        self.record_node.SetParameter("Current", "true")
        for node in self.nodes:
            self.record_node.AddNodeReferenceID(_VOLUME, node.GetID())

    def update_record(self) -> None:
        """After every change: a scene can be saved without any event to announce it."""
        # Hexadecimal passes through the scene file's escaping whatever a note holds.
        self.record_node.SetParameter("Labels", to_json(self.labels, LABELS_VERSION).hex())


def records_of(volumes: Sequence[Any]) -> list[Any]:
    """The record nodes that refer to any of these volume nodes."""
    return [record for record in scene_records() if set(record_volumes(record)) & set(volumes)]


def scene_records() -> list[Any]:
    """The scene's record nodes: each holds one case's labels, and refers to its volumes."""
    nodes = slicer.util.getNodesByClass("vtkMRMLScriptedModuleNode")
    ours = [node for node in nodes if node.GetAttribute("ModuleName") == _MODULE]
    return [node for node in ours if not node.GetSingletonTag()]  # That one holds the parameters.


def record_volumes(record: Any) -> list[Any]:
    count = record.GetNumberOfNodeReferences(_VOLUME)
    return list(filter(None, (record.GetNthNodeReference(_VOLUME, n) for n in range(count))))


def record_labels(record: Any) -> Labels:
    """The labels in a record node. Raises InputError if they cannot be read."""
    try:
        return from_json(Labels, bytes.fromhex(record.GetParameter("Labels")), LABELS_VERSION)
    except ValueError as error:
        message = _("The labels in this scene cannot be read: {cause}.")
        raise InputError(message.format(cause=error)) from error
