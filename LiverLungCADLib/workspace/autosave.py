"""Saving an open case after each edit, without ever writing over another reader's work."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from ..core.labels import Labels
from .results import keep_before_import, save_labels
from .store import (
    LABELS_FILE,
    LabelsError,
    keep_copy,
    keep_labels,
    labels_in,
    locked,
    missing_outline_notices,
    stored_bytes,
)


class Autosave:
    """A case's folder, and what this program last saw of the labels in it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.notices: list[str] = []
        """For the reader, on the versions that were set aside."""
        self.exports: dict[str, str] = {}
        """As the folder's labels have them, whatever is undone in memory."""
        self._on_disk: bytes | None = None
        self._set_aside: Path | None = None

    @property
    def has_labels(self) -> bool:
        """Whether the folder held labels when it was last read or written."""
        return self._on_disk is not None

    @property
    def is_outdated(self) -> bool:
        """Whether the labels on disk have changed or gone since they were read or written here."""
        return stored_bytes(self.folder) != self._on_disk

    @property
    def changed_elsewhere(self) -> bool:
        """Whether someone else has saved the case since then."""
        try:
            return stored_bytes(self.folder) not in (None, self._on_disk)
        except OSError:  # The next save will say what is wrong with the folder.
            return False

    def read(self) -> Labels | None:
        """The folder's labels, which the next `write` may then replace. None if it has none."""
        # Before the labels, so that a save in between shows as a conflict and is not missed.
        found, labels = stored_bytes(self.folder), labels_in(self.folder)
        if labels is not None:
            self._on_disk, self.exports = found, labels.exports
            self.tell(missing_outline_notices(labels))
        return labels

    def write(self, labels: Labels, files: Mapping[str, bytes] | None = None) -> Labels:
        """Save the labels with `files` beside them, and return them as they are stored."""
        with locked(self.folder):
            self._keep_others_version(labels)
            saved = save_labels(replace(labels, exports=self.exports), self.folder, files)
            self._on_disk, self.exports = stored_bytes(self.folder), saved.labels.exports
        self.tell(saved.notices)
        self._replace_set_aside(None)
        return saved.labels

    def protect_stored(self) -> None:
        """Have the next `write` keep a copy of what is on disk, as of another reader's version."""
        self._on_disk = None

    def keep_older(self, labels: Labels, source: str) -> None:
        """Set labels aside that lost to newer ones. `source` says where they came from."""
        with locked(self.folder):
            copy = keep_labels(labels, self.folder, "older")
        self.notices.append(f"The {source} held older labels. They are kept as {copy}.")

    def keep_replaced(self, labels: Labels) -> None:
        """Set labels aside before an import replaces a reader's outline in them."""
        with locked(self.folder):
            self.tell([keep_before_import(labels, self.folder)])

    def tell(self, notices: list[str]) -> None:
        """Add to the `notices` those that are new."""
        self.notices += [notice for notice in notices if notice not in self.notices]

    def _keep_others_version(self, ours: Labels) -> None:
        found, path = stored_bytes(self.folder), self.folder / LABELS_FILE
        if found is None or found == self._on_disk:
            return
        try:
            self.exports = (labels_in(self.folder) or ours).exports
        except LabelsError as error:
            # Only the program that wrote it knows what it holds, so ours is the one to give way.
            copy = keep_labels(ours, self.folder, "conflict")
            self._replace_set_aside(copy)
            raise LabelsError(f"{error} It is left as it is; your work is in {copy}.") from error
        copy = keep_copy(found, path, "conflict")
        self.notices.append(
            f"Another reader or program changed these labels meanwhile. That version is kept "
            f"as {copy}; use Import to add its findings."
        )
        self._on_disk = found

    def _replace_set_aside(self, copy: Path | None) -> None:
        if self._set_aside and self._set_aside != copy:
            self._set_aside.unlink(missing_ok=True)
        self._set_aside = copy
