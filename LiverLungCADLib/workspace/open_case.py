"""A case that a reader is working on: every change is measured, saved at once, and undoable."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..core.comparison import Remeasured
from ..core.cuboid import Cuboid
from ..core.edits import is_outline_correction
from ..core.errors import InputError, explain
from ..core.finding import Finding, Prediction
from ..core.identity import ScanIdentity
from ..core.labels import CaseVolume, Labels, OrganLabels, with_turns
from ..core.lesion_types import OrganName
from ..core.merge import merge_results, replaces_readers_outline
from ..core.outline import Outline
from ..core.phase import Phase
from ..core.volume import Volume
from ..followup.history import with_remeasured
from ..imaging.readers.source import Source
from ..imaging.study import Scan, Study
from ..reporting.pictures import overview_png
from ..util.records import now
from .autosave import Autosave
from .location import LostSalt, add_paths
from .measuring import with_measurements
from .results import OVERVIEW_FILE, is_measured_again


class OpenCase:
    """A case's labels in memory, with their folder and the states that undo returns to."""

    def __init__(self, folder: Path, blank: Labels) -> None:
        """Open the labels in `folder`, or else `blank`. Nothing is written before a change."""
        self.folder, self._disk = folder, Autosave(folder)
        self.labels = self._disk.read() or blank
        self.scans: list[Scan] = []
        """Those at hand for measuring, unmoved."""
        self.paths: Sequence[Path] = ()
        """Where the scans were read from."""
        self.source: Source | None = None
        """One of them, for its patient and date."""
        self.save_error: str | None = None
        self.on_change: Callable[[], object] | None = None
        """Called whenever `labels` are others, or a save was tried."""
        self._undone: list[Labels] = []
        self._done: list[Labels] = []
        self._taken_over: list[Labels] = []
        self._changed_here = False

    @property
    def notices(self) -> list[str]:
        """For the reader, on files and versions that were set aside."""
        return self._disk.notices

    @property
    def can_undo(self) -> bool:
        """Whether there is an edit to take back."""
        return bool(self._done)

    @property
    def can_redo(self) -> bool:
        """Whether there is an undone edit to make again."""
        return bool(self._undone)

    @property
    def changed_elsewhere(self) -> bool:
        """Whether someone else has saved this case since it was read or saved here."""
        return self._disk.changed_elsewhere

    def locate(self, paths: Sequence[Path], source: Source | None = None) -> None:
        """Note the scans' paths, and the patient and date of `source`, for `location.json`."""
        self.paths, self.source = paths, source or self.source
        if self._disk.has_labels:
            with suppress(OSError):  # The next save tries again, and shows the cause.
                self._save_location()

    def edit(self, organ: OrganName, changed: OrganLabels) -> None:
        """Take what an `Editor` returned as one step: measure it, save it, and allow undo."""
        self._apply(self.labels.with_organ(organ, changed), changed != self.labels.of(organ))

    def merge(self, results: Labels) -> None:
        """Take in a detection or imported labels, as one edit."""
        if not self.labels.modified and results.belongs_to(v.identity for v in self.labels.volumes):
            # Nothing is saved yet, so the reference that the models chose can still become ours.
            unused = [v for v in self.labels.volumes if not results.volume_matching(v.identity)]
            self.labels = Labels((*results.volumes, *unused))
        merged = merge_results(self.labels, results)
        if replaces_readers_outline(self.labels, merged):
            self._disk.keep_replaced(self.labels)
        realigned = merged.volumes != self.labels.volumes

        def outdated(finding: Finding) -> Finding:
            if not is_measured_again(finding):
                return finding
            return replace(
                finding, measurements=None, predictions=() if realigned else finding.predictions
            )

        for organ, new in results.organs.items():
            # The phases, their alignment and the organ's outline all bear on a measurement.
            if realigned or (new.detection and self.scans):
                merged = merged.map_findings(outdated, organ)
        self._apply(merged)

    def take_predictions(
        self, organ: OrganName, predictions: Mapping[str, tuple[Prediction, ...]]
    ) -> None:
        """Give the findings with these ids their predictions. It is no edit, and has no undo.

        Looking at a case must not disturb another reader of it, so unless it was changed here,
        they are saved with the next change.
        """
        self._take(
            self.labels.map_findings(
                lambda f: replace(f, predictions=predictions[f.id]) if f.id in predictions else f,
                organ,
            )
        )

    def take_outlines(self, organ: OrganName, outlines: Mapping[Cuboid, Outline]) -> None:
        """Give a model's outlines to the findings that still have their boxes, and no outline.

        They are measured at once. As with `take_predictions`, it is no edit.
        """
        offered = self.labels.map_findings(lambda f: f.offered(outlines.get(f.cuboid)), organ)
        self._take(with_measurements(offered, self.scans))

    def take_remeasured(self, organ: OrganName, sizes: Sequence[Remeasured]) -> None:
        """A model's sizes of the prior's lesions. As with `take_predictions`, it is no edit."""
        self._take(self.labels.with_organ(organ, with_remeasured(self.labels.of(organ), sizes)))

    def set_phase(self, scan: ScanIdentity, phase: Phase | None) -> None:
        """Name a volume's phase, or with None clear it. Every finding is measured anew."""
        old = self.labels.volume_matching(scan)
        volumes = tuple(
            replace(volume, phase=phase, phase_from_user=phase is not None)
            if volume is old
            else volume
            for volume in self.labels.volumes
        )
        volumes = with_turns(volumes)
        self._apply(
            _unmeasured(replace(self.labels, volumes=volumes)), volumes != self.labels.volumes
        )

    def add_volumes(self, volumes: Sequence[CaseVolume]) -> None:
        """Add phases. They are saved with the next change, and aligned by the next detection."""
        new = tuple(
            volume for volume in volumes if not self.labels.volume_matching(volume.identity)
        )
        for states in (self._done, self._undone):
            states[:] = [replace(state, volumes=state.volumes + new) for state in states]
        self.labels = replace(self.labels, volumes=self.labels.volumes + new)
        self._announce()

    def remove_volume(self, scan: ScanIdentity) -> None:
        """Take out a volume that was added by mistake. Undo does not bring it back."""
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
        self.scans = [own for own in self.scans if own.record.identity != scan]
        if self.labels.modified:
            self._commit(with_measurements(_unmeasured(self.labels), self.scans))
        else:
            self._announce()

    def undo(self) -> None:
        """Return to the state before the latest step, if there is one."""
        if self._done:
            if any(_same_work(self.labels, other) for other in self._taken_over):
                self._disk.protect_stored()  # This step undoes someone else's work.
            self._undone.append(self.labels)
            self._return_to(self._done.pop())

    def undo_to_outline(self, organ: OrganName, finding_id: str, mask: Volume | None) -> bool:
        """Undo the latest corrections of a finding's outline, if that makes it this `mask` again.

        Returns whether it did. Taken as a further correction, a model's outline would become the
        reader's.
        """
        later, outline = self.labels.of(organ).finding(finding_id), mask and Outline.of(mask)
        for steps, state in enumerate(reversed(self._done), 1):
            earlier = next((f for f in state.of(organ).findings if f.id == finding_id), None)
            if earlier is None or not is_outline_correction(earlier, later):
                break
            if outline.is_like(earlier.outline) if outline else earlier.outline is None:
                for _ in range(steps):
                    self.undo()
                return True
            later = earlier
        return False

    def redo(self) -> None:
        """Make the latest undone step again, if there is one."""
        if self._undone:
            self._done.append(self.labels)
            self._return_to(self._undone.pop())

    def reconcile(self, other: Labels) -> None:
        """Other labels of this case, as from a saved scene: the newer win, the older are copied."""
        if not other.modified or _same_work(other, self.labels):
            return
        older, newer = sorted([other, self.labels], key=lambda labels: labels.modified)
        if older.modified:
            self._disk.keep_older(older, "scene" if older is other else "workspace")
        if newer is other:
            self._done.clear()
            self._undone.clear()
            self.labels = newer
            self.save()

    def refresh(self) -> None:
        """Take over what another program saved while this case was not shown."""
        if not self.save_error and self._disk.is_outdated:
            if (saved := self._disk.read()) is not None:
                self._done.append(self.labels)
                self._undone.clear()
                self._taken_over.append(saved)
                self.labels, self._changed_here = saved, False
                self._announce()
            elif self.labels.modified:
                self.save()

    def save(self, files: Mapping[str, bytes] | None = None) -> None:
        """Write the labels and `files`. A failure is kept in `save_error` until a call succeeds."""
        try:
            self.labels, self.save_error = self._disk.write(self.labels, files), None
            self._save_location()
        except (OSError, InputError) as error:
            self.save_error = explain(error)
        self._announce()

    def close(self) -> None:
        """Draw the picture that an edit removed, which takes too long to do after each."""
        is_due = OVERVIEW_FILE in self._disk.exports and self._changed_here and self.labels.organs
        volumes = [scan.volume for scan in Study.as_labelled(self.labels, self.scans).scans]
        if is_due and volumes and not self.changed_elsewhere:
            organ, its = max(
                self.labels.organs.items(),
                key=lambda item: item[1].detection.at if item[1].detection else "",
            )
            centres = [finding.cuboid.centre for finding in its.reported()]
            shown = max(volumes, key=lambda v: sum(map(v.bounds.contains, centres)))
            self.save({OVERVIEW_FILE: overview_png(shown, organ, its)})
        self.scans = []

    def _save_location(self) -> None:
        if self.paths or self.source:
            try:
                add_paths(self.paths, self.folder, self.source)
            except LostSalt as error:  # The labels and the paths are saved all the same.
                self._disk.tell([str(error)])

    def _apply(self, labels: Labels, is_change: bool = True) -> None:
        if is_change:
            self._done.append(self.labels)
            self._undone.clear()
            self._commit(with_measurements(labels, self.scans))

    def _take(self, labels: Labels) -> None:
        self.labels = labels
        if self._changed_here and not self.changed_elsewhere:
            self.save()
        else:
            self._announce()

    def _announce(self) -> None:
        if self.on_change:
            self.on_change()

    def _return_to(self, state: Labels) -> None:
        """Go to another state, but keep the outlines that a model has made of its boxes since."""

        def outlined(finding: Finding) -> Finding:
            later = current.get(finding.id, finding)
            if later is finding or later.readers_outline or later.cuboid != finding.cuboid:
                return finding
            return finding.offered(later.outline) if finding.awaits_outline else finding

        current = {f.id: f for its in self.labels.organs.values() for f in its.findings}
        self._commit(with_measurements(state.map_findings(outlined), self.scans))

    def _commit(self, labels: Labels) -> None:
        self.labels, self._changed_here = replace(labels, modified=now()), True
        self.save()


def _same_work(labels: Labels, other: Labels) -> bool:
    def work(finding: Finding) -> Finding:
        finding = replace(finding, outline=finding.readers_outline, missing_outline=None)
        return replace(finding, predictions=(), measurements=None)

    return labels.map_findings(work).organs == other.map_findings(work).organs


def _unmeasured(labels: Labels) -> Labels:
    return labels.map_findings(
        lambda f: f if f.lacks_outline_file else replace(f, measurements=None, predictions=())
    )
