"""A case that a reader is working on: every change is measured, saved at once, and undoable."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..core.errors import InputError, explain
from ..core.finding import Prediction
from ..core.identity import ScanIdentity
from ..core.labels import LABELS_VERSION, CaseVolume, Labels, OrganLabels
from ..core.lesion_types import OrganName
from ..core.merge import merge_results
from ..core.phase import Phase, time_order
from ..core.records import now, to_json
from ..core.volume import Volume
from ..organs import organ_named
from .location import add_paths
from .store import LABELS_FILE, keep_copy, labels_in, locked, stored_bytes, write_labels


class OpenCase:
    def __init__(self, folder: Path, blank: Labels) -> None:
        """`blank` serves if the folder holds no labels. Nothing is written before a change."""
        self.folder = folder
        # Before the labels, so that a save in between shows as a conflict and is not missed.
        self._on_disk = stored_bytes(folder)
        self.labels = labels_in(folder) or blank
        self.scans: list[tuple[ScanIdentity, Volume]] = []
        """The volumes at hand for measuring, along the patient's axes."""
        self.paths: Sequence[Path] = ()
        """Where the scans were read from."""
        self.save_error: str | None = None
        self.notices: list[str] = []
        self._undone: list[Labels] = []
        self._done: list[Labels] = []
        self._taken_over: list[Labels] = []
        self._changed_here = False

    @property
    def can_undo(self) -> bool:
        return bool(self._done)

    @property
    def can_redo(self) -> bool:
        return bool(self._undone)

    @property
    def changed_elsewhere(self) -> bool:
        """Whether someone else has saved this case since it was read or saved here."""
        try:
            return stored_bytes(self.folder) not in (None, self._on_disk)
        except OSError:  # The next save will say what is wrong with the folder.
            return False

    def locate(self, paths: Sequence[Path]) -> None:
        """They go into `location.json` once the case has labels."""
        self.paths = paths
        if paths and self._on_disk is not None:
            with suppress(OSError):  # The next save tries again, and shows the cause.
                add_paths(paths, self.folder)

    def edit(self, organ: OrganName, changed: OrganLabels) -> None:
        self._apply(self.labels.with_organ(organ, changed), changed != self.labels.of(organ))

    def merge(self, results: Labels) -> None:
        """Take in a detection or imported labels, as one edit."""
        if not self.labels.modified and results.belongs_to(v.identity for v in self.labels.volumes):
            # Nothing is saved yet, so the reference that the models chose can still become ours.
            unused = [v for v in self.labels.volumes if not results.volume_matching(v.identity)]
            self.labels = Labels((*results.volumes, *unused))
        self._apply(merge_results(self.labels, results))

    def take_predictions(
        self, organ: OrganName, predictions: Mapping[str, tuple[Prediction, ...]]
    ) -> None:
        """Of the findings with these ids. It is no edit: there is nothing to undo or to date.

        Looking at a case must not disturb another reader of it, so unless it was changed here,
        they are saved with the next change.
        """
        old = self.labels.of(organ)
        findings = tuple(
            replace(f, predictions=predictions.get(f.id, f.predictions)) for f in old.findings
        )
        self.labels = self.labels.with_organ(organ, replace(old, findings=findings))
        if self._changed_here and not self.changed_elsewhere:
            self.save()

    def set_phase(self, scan: ScanIdentity, phase: Phase | None) -> None:
        old = self.labels.volume_matching(scan)
        volumes = tuple(
            replace(volume, phase=phase, phase_from_user=phase is not None)
            if volume is old
            else volume
            for volume in self.labels.volumes
        )
        self._apply(
            _unmeasured(replace(self.labels, volumes=volumes)), volumes != self.labels.volumes
        )

    def add_volumes(self, volumes: Sequence[CaseVolume]) -> None:
        """They are saved with the next change, and stay unmoved until a detection aligns them."""
        new = tuple(
            volume for volume in volumes if not self.labels.volume_matching(volume.identity)
        )
        for states in (self._done, self._undone):
            states[:] = [replace(state, volumes=state.volumes + new) for state in states]
        self.labels = replace(self.labels, volumes=self.labels.volumes + new)

    def remove_volume(self, scan: ScanIdentity) -> None:
        """For a volume that was added by mistake. Undo does not bring it back."""
        record = self.labels.volume_matching(scan)
        if record is None:
            return
        if record is self.labels.volumes[0] and self.labels.modified:
            raise InputError("The labels were made on this volume, so it stays in the case.")

        def without(labels: Labels) -> Labels:
            others = tuple(
                volume for volume in labels.volumes if volume.identity != record.identity
            )
            return replace(labels, volumes=others or labels.volumes)

        for states in (self._done, self._undone):
            states[:] = map(without, states)
        self.labels = without(self.labels)
        self.scans = [item for item in self.scans if item[0] != scan]
        if self.labels.modified:
            self._become(self._measured(_unmeasured(self.labels)))

    def undo(self) -> None:
        if self._done:
            if any(_same_work(self.labels, other) for other in self._taken_over):
                self._on_disk = None  # This step undoes someone else's work, so a copy is kept.
            self._undone.append(self.labels)
            self._become(self._done.pop())

    def redo(self) -> None:
        if self._undone:
            self._done.append(self.labels)
            self._become(self._undone.pop())

    def meet(self, other: Labels) -> None:
        """Other labels of this case, as from a saved scene: the newer win, the older are copied."""
        if not other.modified or _same_work(other, self.labels):
            return
        older, newer = sorted([other, self.labels], key=lambda labels: labels.modified)
        if older.modified:
            copy = keep_copy(to_json(older, LABELS_VERSION), self.folder / LABELS_FILE, "older")
            source = "scene" if older is other else "workspace"
            self.notices.append(f"The {source} held older labels. They are kept as {copy}.")
        if newer is other:
            self._done.clear()
            self._undone.clear()
            self.labels = newer
            self.save()

    def refresh(self) -> None:
        """Take over what another program saved while this case was not shown."""
        if not self.save_error and (found := stored_bytes(self.folder)) != self._on_disk:
            if (saved := labels_in(self.folder)) is not None:
                self._done.append(self.labels)
                self._undone.clear()
                self._taken_over.append(saved)
                self.labels, self._on_disk, self._changed_here = saved, found, False
            elif self.labels.modified:
                self.save()

    def save(self) -> None:
        """A failure is kept in `save_error` until a later call succeeds."""
        try:
            with locked(self.folder):
                self._keep_others_version()
                write_labels(self.labels, self.folder)
                self._on_disk, self.save_error = stored_bytes(self.folder), None
            if self.paths:
                add_paths(self.paths, self.folder)
        except (OSError, InputError) as error:
            self.save_error = explain(error)

    def _keep_others_version(self) -> None:
        found = stored_bytes(self.folder)
        if found is not None and found != self._on_disk:
            copy = keep_copy(found, self.folder / LABELS_FILE, "conflict")
            self.notices.append(
                f"Another reader or program changed these labels meanwhile. That version is kept "
                f"as {copy}; use Import to add its findings."
            )
            self._on_disk = found

    def _apply(self, labels: Labels, is_change: bool = True) -> None:
        if is_change:
            self._done.append(self.labels)
            self._undone.clear()
            self._become(self._measured(labels))

    def _become(self, labels: Labels) -> None:
        self.labels, self._changed_here = replace(labels, modified=now()), True
        self.save()

    def _measured(self, labels: Labels) -> Labels:
        known = [(record, v) for scan, v in self.scans if (record := labels.volume_matching(scan))]
        known.sort(key=lambda item: time_order(item[0].phase))
        phases = [(record.phase, volume.moved(record.shift_mm)) for record, volume in known]
        for organ, old in labels.organs.items():
            due = {f.id for f in old.findings if not f.measurements and f.status != "deleted"}
            packed = old.detection.organ_mask if due and old.detection else None
            mask = packed.unpack() if packed else None
            findings = tuple(
                replace(
                    finding, measurements=organ_named(organ).measure(finding.cuboid, phases, mask)
                )
                if finding.id in due
                else finding
                for finding in old.findings
            )
            labels = labels.with_organ(organ, replace(old, findings=findings))
        return labels


def _same_work(labels: Labels, other: Labels) -> bool:
    return _without(labels, predictions=()).organs == _without(other, predictions=()).organs


def _unmeasured(labels: Labels) -> Labels:
    return _without(labels, measurements=None, predictions=())


def _without(labels: Labels, **blanks: Any) -> Labels:
    for organ, old in labels.organs.items():
        findings = tuple(replace(finding, **blanks) for finding in old.findings)
        labels = labels.with_organ(organ, replace(old, findings=findings))
    return labels
