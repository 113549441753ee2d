"""Which case is open, and keeping its labels safe through all that can happen to a scene."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _

from LiverLungCADLib.core.errors import InputError, explain
from LiverLungCADLib.core.labels import Labels
from LiverLungCADLib.core.phase import PREFERRED_PHASES, Phase
from LiverLungCADLib.imaging.phases import name_phases
from LiverLungCADLib.workspace.cases import case_folders, new_case_folder
from LiverLungCADLib.workspace.open_case import OpenCase

from ..scene.case import SceneCase, record_labels, record_volumes, records_of, scene_records
from ..scene.observers import Observers, Signal, remove_nodes, timer
from ..scene.volume import SceneVolume, remove_scan


class Cases:
    """Opens and closes cases. `current` is the open one."""

    def __init__(self, workspace: Path) -> None:
        self.workspace = workspace
        self.current: SceneCase | None = None
        self.message = ""
        self.opened, self.closing, self.workspace_changed = Signal(), Signal(), Signal()
        self.labels_changed = Signal()
        """At once, also as a case opens or closes: for all that is worked out from the labels."""
        self.changed = Signal()
        """A step has changed the case, its findings or the selection: for all that shows them."""
        self.told = Signal()
        """There is another `message` or alarm."""
        # Kept after they close: a job may still answer, a save may be owed, and undo goes on.
        self._known: list[OpenCase] = []
        self._scene, self._volumes = Observers(), Observers()
        self._check = timer(0, self._check_volumes)
        self._restore = timer(0, self.restore)
        self.is_restoring = False
        """The case that opens now is the one that was open when the scene was saved."""
        self.saved_elsewhere = False
        """Someone else has saved the open case since it was read here."""
        self._retry = timer(2000, self._look_at_the_disk, repeating=True)
        self._retry.start()
        scene = slicer.mrmlScene
        self._scene.add(scene, scene.StartCloseEvent, self.close)
        self._scene.add(scene, scene.EndImportEvent, self._restore.start)
        self._scene.add(scene, scene.NodeRemovedEvent, self._check.start)
        self.labels_changed.connect(self._update_record)

    @property
    def unsaved(self) -> list[OpenCase]:
        """The cases whose last save failed, open or not."""
        return [work for work in self._known if work.save_error]

    def required(self) -> SceneCase:
        """The open case. Raises InputError if there is none."""
        if self.current is None:
            raise InputError(_("No case is open."))
        return self.current

    def tell(self, message: str) -> None:
        """Show a message in the panel. An empty one clears it."""
        self.message = message
        self.told.emit()

    def open(
        self, nodes: Sequence[Any], folder: Path | None = None, left_out: Sequence[str] = ()
    ) -> None:
        """Open the case of these volumes; of equally good references, the first is taken.

        `folder` holds their labels. Without it, the workspace is searched. `left_out` says what
        else was found beside them.
        """
        records = records_of(nodes)
        nodes = list(
            dict.fromkeys([*nodes, *(n for record in records for n in record_volumes(record))])
        )
        volumes = _without_twins([SceneVolume(node) for node in nodes])
        if len({volume.study.uid for volume in volumes} - {""}) > 1:
            raise InputError(_("These volumes are of different studies, which are never mixed."))
        work, message = self._work_for(volumes, folder)
        own = self.current.record_node if self.current else None
        for labels in (record_labels(record) for record in records if record is not own):
            if labels.belongs_to(volume.identity for volume in volumes):
                work.reconcile(labels)
        self.close()
        self.current, self.message = SceneCase(volumes, work, left_out), message
        self.current.claim_record()
        work.on_change = self.labels_changed.emit
        self.labels_changed.emit()
        for node in self.current.nodes:
            for event in (vtk.vtkCommand.ModifiedEvent, node.ImageDataModifiedEvent):
                self._volumes.add(node, event, self._check.start)
            self._volumes.add(node, node.TransformModifiedEvent, self._check.start)
        self.opened.emit()
        self.changed.emit()

    def close(self) -> None:
        """Close the open case, if any. Its volumes stay in the scene."""
        if self.current is not None:
            self.closing.emit()
            self._volumes.clear()
            self.current.work.close()
            self.current.work.on_change = None
            self.current, self.message, self.saved_elsewhere = None, "", False
            self.labels_changed.emit()
            self.changed.emit()

    def unload(self, nodes: Sequence[Any]) -> None:
        """Take volumes out of the scene, unless the open case needs them."""
        idle = [node for node in nodes if not (self.current and node in self.current.nodes)]
        remove_nodes(*records_of(idle))
        for node in idle:
            remove_scan(node)

    def set_phase(self, volume: SceneVolume, phase: Phase | None) -> None:
        self.required().work.set_phase(volume.identity, phase)
        self.changed.emit()

    def drop(self, volume: SceneVolume) -> None:
        """Take a volume out of the open case. It stays in the scene."""
        if self.current is not None and len(self.current.volumes) > 1:
            others = [node for node in self.current.nodes if node is not volume.node]
            self.current.work.remove_volume(volume.identity)
            volume.align(np.zeros(3), volume.user_transform)
            self._reopen(others)

    def restore(self) -> None:
        """Reopen the case that was open when the scene was saved or the module reloaded."""
        records = [record for record in scene_records() if record_volumes(record)]
        records = [record for record in records if record.GetParameter("Current")]
        if records and (self.current is None or records[-1] is not self.current.record_node):
            nodes = record_volumes(records[-1])
            self.close()
            self.is_restoring = True
            try:
                self.open(nodes)
            except (InputError, OSError) as error:
                self.tell(explain(error))
            finally:
                self.is_restoring = False

    def set_workspace(self, workspace: Path) -> None:
        """The open case, and any that could not be saved, go on in the new workspace."""
        nodes = self.current.nodes if self.current else []
        self.close()
        self.workspace, self._known = workspace, self.unsaved
        for old in self.unsaved:
            self._known.remove(old)
            work = self._saved_or_new(old.labels)[0]
            work.locate(old.paths)
            work.reconcile(old.labels)
        try:
            if nodes:
                self.open(nodes)
        finally:
            self.workspace_changed.emit()
            self.changed.emit()

    def retry_saves(self) -> None:
        if failed := self.unsaved:
            for work in failed:
                work.save()
            self.changed.emit()

    def shut_down(self) -> None:
        """Close the case, try any failed saves once more, and stop watching the scene."""
        self.close()
        self.retry_saves()
        self._scene.clear()
        for running in (self._check, self._restore, self._retry):
            running.stop()

    def _look_at_the_disk(self) -> None:
        self.retry_saves()
        if self.current and self.current.work.changed_elsewhere and not self.saved_elsewhere:
            self.saved_elsewhere = True
            self.told.emit()

    def _update_record(self) -> None:
        if self.current is not None:
            self.current.update_record()
            self.saved_elsewhere = self.current.work.changed_elsewhere

    def _work_for(self, volumes: list[SceneVolume], folder: Path | None) -> tuple[OpenCase, str]:
        phases = name_phases([(volume.acquisition, None) for volume in volumes])
        records = [volume.new_record(phase) for volume, phase in zip(volumes, phases, strict=True)]
        records.sort(key=lambda record: PREFERRED_PHASES.index(record.phase))
        work, others = self._saved_or_new(Labels(tuple(records)), folder)
        work.add_volumes(records)
        message = _("There are more labels of this scan in {folders}. Use Import to add them.")
        return work, message.format(folders=", ".join(map(str, others))) if others else ""

    def _saved_or_new(
        self, labels: Labels, folder: Path | None = None
    ) -> tuple[OpenCase, list[Path]]:
        scans = [volume.identity for volume in labels.volumes]
        folders = [folder] if folder else case_folders(self.workspace, scans)
        latest_first = (known for known in reversed(self._known) if folder in (None, known.folder))
        work = next((known for known in latest_first if known.labels.belongs_to(scans)), None)
        if work is not None and folders and not work.labels.modified and work.folder not in folders:
            self._known.remove(work)
            work = None
        if work is None:
            taken = [known.folder for known in self._known]
            folder = folders[0] if folders else new_case_folder(self.workspace, scans[0], taken)
            work = OpenCase(folder, Labels(labels.volumes))
        self._known = [*(known for known in self._known if known is not work), work]
        work.refresh()
        return work, [folder for folder in folders if folder != work.folder]

    def _reopen(self, nodes: list[Any]) -> None:
        """Go on with only some of the case's volumes, or with none."""
        record = self.current.record_node if self.current else None
        self.close()
        remove_nodes(record)
        if nodes:
            self.open(nodes)

    def _check_volumes(self) -> None:
        """Labels belong to the voxels that were opened, not to the node that held them."""
        if self.current is None:
            return
        intact = [volume.node for volume in self.current.volumes if volume.is_intact]
        if len(intact) == len(self.current.volumes):
            self.changed.emit()
            return
        self._reopen(intact)
        if not intact:
            self.tell(
                _("The scan was changed or removed, so its case was closed. Its labels are saved.")
            )


def _without_twins(volumes: list[SceneVolume]) -> list[SceneVolume]:
    """Of a series that was loaded twice, only the first node."""
    return [
        volume
        for place, volume in enumerate(volumes)
        if not any(volume.identity.matches(other.identity) for other in volumes[:place])
    ]
