"""Which of the scans that models learned from are among some patients' scans."""

from collections import defaultdict
from collections.abc import Iterable

from ..registry.card import Card
from ..util.progress import Progress, silent, tracked
from .examples import Example
from .landmarks import FingerprintIndex, Landmarks
from .scans import DataSet, GroundTruth, LabelledScan


class Recogniser:
    """Gives a scan the voxel hashes to compare with cards: its own, and those it is a copy of."""

    def __init__(self, cards: Iterable[Card] = ()) -> None:
        known = {scan: mark for card in cards for scan, mark in card.training.fingerprints.items()}
        self._index = FingerprintIndex(known) if known else None

    def hashes_of(self, scan: LabelledScan, truth: GroundTruth) -> set[str]:
        """Those of one scan, in any of its phases."""
        hashes = {truth.identity.voxels_sha256, scan.stands_for} - {""}
        if self._index is not None:
            for _, volume in truth.phases:
                hashes |= self._index.matches(Landmarks.of(volume))
        return hashes

    def by_patient(
        self, data: DataSet | Iterable[Example], progress: Progress = silent
    ) -> dict[str, set[str]]:
        """Those of all of each patient's scans."""
        hashes: dict[str, set[str]] = defaultdict(set)
        if isinstance(data, DataSet):
            for scan in tracked(data.scans, "Identifying scans", progress):
                hashes[scan.patient] |= self.hashes_of(scan, scan.read())
            return hashes
        for patient, digest, landmarks in {(e.patient, e.scan, e.landmarks) for e in data}:
            copied = self._index.matches(landmarks) if self._index and landmarks else ()
            hashes[patient] |= {digest, *copied}
        return hashes
