"""The record of one case, as `labels.json` holds it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from typing import Literal, Self

import numpy as np

from ..util.records import now
from .comparison import PriorComparison, Targets
from .cuboid import Point, require_within_reach
from .finding import Change, Finding, meanings_of, most_worrying_first
from .identity import ScanIdentity
from .lesion_types import OrganName
from .matching import BOXED_TWICE, IN_LABELS, overlapping
from .packed_maps import PackedMask, SegmentMap, SliceReading
from .phase import Phase, time_order, turns
from .volume import ImageNumbers, Volume

LABELS_VERSION = 4

ReviewStatus = Literal[
    "unreviewed", "in progress", "done", "confirmed normal", "unusable", "second opinion"
]
FINISHED: tuple[ReviewStatus, ...] = ("done", "confirmed normal")
CLOSED: tuple[ReviewStatus, ...] = (*FINISHED, "unusable")
"""No reader needs to look at these again."""


@dataclass(frozen=True)
class CaseVolume:
    """One volume of a case: its identity, its phase and its shift onto the reference."""

    identity: ScanIdentity
    phase: Phase | None = None
    shift_mm: Point = (0.0, 0.0, 0.0)
    """Added to this volume's positions, it gives those of the case's reference."""
    phase_from_user: bool = False
    awaits_alignment: bool = False
    """It was added in Slicer, and no detection has found its shift yet."""
    turn: int = 0
    """Its place in time among several volumes of its phase, from 1."""
    same_sitting: bool = False
    """A detection found it to show the same body, at the same sitting, as the reference."""
    image_numbers: ImageNumbers | None = None
    """If it came from DICOM."""
    slice_mm: float = 0
    """The distance between its axial slices. Zero in labels of version 3 or older."""

    @classmethod
    def of(cls, stored: Volume, phase: Phase | None = None) -> Self:
        """The record of a volume as it was read, before it is aligned."""
        slice_mm = round(float(stored.in_standard_order().affine[2, 2]), 2)
        identity, numbers = ScanIdentity.of(stored), stored.image_numbers
        return cls(identity, phase, image_numbers=numbers, slice_mm=slice_mm)

    def __post_init__(self) -> None:
        require_within_reach("a volume", self.shift_mm, *self.identity.corners)

    @property
    def time_order(self) -> tuple[int, int]:
        """A sort key: by phase as acquired, and then by turn."""
        return time_order(self.phase), self.turn


def with_turns(volumes: Sequence[CaseVolume]) -> tuple[CaseVolume, ...]:
    """The volumes, with those that share a phase numbered from 1, in the order of their turns."""
    in_time = sorted(range(len(volumes)), key=lambda place: volumes[place].time_order)
    turn = dict(zip(in_time, turns([volumes[place].phase for place in in_time]), strict=True))
    return tuple(replace(volume, turn=turn[place]) for place, volume in enumerate(volumes))


@dataclass(frozen=True)
class ModelUsed:
    """A model that took part in a search."""

    name: str
    weights_sha256: str
    licence: str


@dataclass(frozen=True)
class Detection:
    """The latest run of the models."""

    at: str
    software: str
    models: tuple[ModelUsed, ...]
    threshold: float
    notes: tuple[str, ...] = ()
    organ_mask: PackedMask | None = None
    slice_reading: SliceReading | None = None
    segment_map: SegmentMap | None = None


@dataclass(frozen=True)
class Review:
    """Where a reader left the case."""

    status: ReviewStatus
    by: str
    at: str


@dataclass(frozen=True)
class Dictation:
    """A reader's own words in an organ's report."""

    general_findings: str = ""
    impression: str = ""
    """It takes the place of the one that the findings give."""
    written_for: str = ""
    """A checksum of the findings as they were when the reader last wrote."""


NO_GUIDELINE = "none"
"""The indication by which a reader declines the prior's guideline."""


@dataclass(frozen=True)
class OrganLabels:
    """One organ's findings, the latest search of it, and the state of its review."""

    findings: tuple[Finding, ...] = ()
    detection: Detection | None = None
    last_number: int = 0
    """The highest number given to a finding, so that no id ever means two lesions."""
    review: Review | None = None
    indication: str = ""
    """One of the organ's indications, by which a reader chose the guideline.
    Empty goes on with that of the prior study."""
    comparison: PriorComparison | None = None
    targets: Targets | None = None
    """For RECIST. None goes on with those of the prior study."""
    dictation: Dictation | None = None
    numbered_by_id: bool = False
    """Release 0.4 reported finding liver-3 as lesion 3, and a case that it read stays so."""

    def __post_init__(self) -> None:
        if len(self._by_id) < len(self.findings):
            raise ValueError("two findings have the same id")

    def __repr__(self) -> str:
        return f"OrganLabels({self.review_status}, {len(self.reported())} findings)"

    @property
    def threshold(self) -> float:
        """The score from which the latest search reports a proposal."""
        return self.detection.threshold if self.detection else 0.0

    @property
    def organ_mask(self) -> PackedMask | None:
        """The organ's outline, as the latest search found it."""
        return self.detection.organ_mask if self.detection else None

    @property
    def review_status(self) -> ReviewStatus:
        """What a reader set; otherwise "in progress" once any finding is touched."""
        if self.review is not None:
            return self.review.status
        touched = any(finding.has_readers_work for finding in self.findings)
        return "in progress" if touched else "unreviewed"

    @property
    def is_finished(self) -> bool:
        """A reader vouches that `confirmed` holds every lesion."""
        return self.review_status in FINISHED

    @property
    def is_vouched_for(self) -> bool:
        """Finished, and the findings bear that out, which those of an edited file may not."""
        return self.is_finished and self.obstacle_to(self.review_status) is None

    @property
    def is_confirmed_normal(self) -> bool:
        """A reader vouches that there is no lesion."""
        return self.review_status == "confirmed normal" and not self.confirmed()

    @property
    def unreviewed_count(self) -> int:
        """The reported proposals that await a verdict."""
        return len(self.reported()) - len(self.confirmed())

    @property
    def last_reader(self) -> str:
        """Who last changed a finding or the status. Empty if nobody has."""
        acts: list[Change | Review] = [c for finding in self.findings for c in finding.history]
        acts += [self.review] if self.review else []
        return max(acts, key=lambda act: act.at).by if acts else ""

    def obstacle_to(self, status: ReviewStatus) -> str | None:
        """Why the findings do not allow this status, in words for the reader."""
        if status not in FINISHED:
            return None
        confirmed = len(self.confirmed())
        if waiting := self.unreviewed_count:
            return f"Accept or reject the {waiting} unreviewed finding(s) first."
        if status == "confirmed normal" and confirmed:
            return f"A case with {confirmed} accepted or drawn finding(s) is not normal."
        if status == "done" and not confirmed:
            return 'No finding is accepted or drawn. If there is none, choose "confirmed normal".'
        return None

    def reopened_if_due(self) -> "OrganLabels":
        """Back in progress, if the findings no longer bear out that it is finished."""
        if self.review is None or self.obstacle_to(self.review.status) is None:
            return self
        return replace(self, review=Review("in progress", self.review.by, now()))

    @property
    def notes(self) -> list[str]:
        """On the scans, on boxes that count as one, and on what the models' types mean."""
        suggestions = (finding.suggestion for finding in self.reported() if not finding.type)
        meanings = meanings_of(filter(None, suggestions))
        doubles = (f"{box} is the same lesion as {kept}." for box, kept in self.duplicates.items())
        return [*(self.detection.notes if self.detection else ()), *doubles, *meanings]

    def confirmed(self) -> list[Finding]:
        """List the findings that a reader accepted or drew, the most worrying first."""
        return [finding for finding in self.reported() if finding.status != "unreviewed"]

    def reported(self) -> list[Finding]:
        """List what the reader kept or drew, and what is unreviewed and reaches the threshold.

        Each lesion is there once, with whatever the reader wrote on any of its boxes.
        """
        return list(self._reported)

    @cached_property
    def _reported(self) -> list[Finding]:
        threshold = self.threshold
        findings = {f.id: f for f in self.findings if f.is_reported(threshold)}
        for duplicate, kept in self.duplicates.items():
            findings[kept] = findings[kept].with_words_of(findings.pop(duplicate))
        return sorted(findings.values(), key=most_worrying_first)

    @cached_property
    def duplicates(self) -> dict[str, str]:
        """For each further box on a confirmed lesion, the id of the finding that stands for it.

        That is the one with the reader's own edges, or else the first.
        """
        threshold = self.threshold
        findings = [finding for finding in self.findings if finding.is_reported(threshold)]
        findings.sort(key=lambda f: (f.status == "unreviewed", not f.correction))
        cuboids = [finding.cuboid for finding in findings]
        confirmed = sum(finding.status != "unreviewed" for finding in findings)
        duplicates: dict[str, str] = {}
        for place, near in enumerate(overlapping(cuboids, cuboids[:confirmed])):
            for lesion in [findings[earlier] for earlier in near if earlier < place]:
                if lesion.id not in duplicates and _repeats(findings[place], lesion):
                    duplicates[findings[place].id] = lesion.id
                    break
        return duplicates

    def finding(self, finding_id: str) -> Finding:
        """The finding with this id. Raises KeyError if there is none."""
        return self._by_id[finding_id]

    @cached_property
    def _by_id(self) -> dict[str, Finding]:
        return {finding.id: finding for finding in self.findings}


def new_ids(organ: OrganName, labels: OrganLabels) -> Iterator[tuple[str, int]]:
    """Ids that this case has never used, and their numbers."""
    taken = {finding.id for finding in labels.findings}
    numbered = ((f"{organ}-{number}", number) for number in count(labels.last_number + 1))
    return (pair for pair in numbered if pair[0] not in taken)


def _repeats(finding: Finding, lesion: Finding) -> bool:
    if finding.type and lesion.type and finding.type != lesion.type:
        return False
    rule = IN_LABELS if lesion.correction and not finding.correction else BOXED_TWICE
    if not rule.covers(lesion.cuboid, finding.cuboid):
        return False
    # The boxes of the parts of a slanting cut overlap widely.
    ours, theirs = finding.readers_outline, lesion.readers_outline
    return not (ours and theirs and ours.is_apart_from(theirs))


@dataclass(frozen=True)
class Labels:
    """All that is known of one case: its volumes, and each organ's findings and review."""

    volumes: tuple[CaseVolume, ...]
    """The first is the reference: every position in the record is in its LPS millimetres."""
    organs: dict[OrganName, OrganLabels] = field(default_factory=dict)
    modified: str = ""
    """When they last changed; empty until there is something to save."""
    exports: dict[str, str] = field(default_factory=dict)
    """The SHA-256 of files written beside it, to notice when someone has edited one."""

    def __post_init__(self) -> None:
        if not self.volumes:
            raise ValueError("the labels name no scan")

    def __repr__(self) -> str:
        organs = "".join(f", {organ}: {labels!r}" for organ, labels in self.organs.items())
        return f"Labels({self.volumes[0].identity.short}{organs})"

    def of(self, organ: OrganName) -> OrganLabels:
        """Empty for an organ that has been neither searched nor reviewed."""
        return self.organs.get(organ.lower(), OrganLabels())

    def with_organ(self, organ: OrganName, labels: OrganLabels) -> "Labels":
        """A copy in which one organ's labels are replaced."""
        return replace(self, organs={**self.organs, organ: labels})

    def map_findings(
        self, change: Callable[[Finding], Finding], organ: OrganName | None = None
    ) -> "Labels":
        """A copy in which `change` has replaced each finding, of one organ or of all."""
        changed = {
            name: replace(its, findings=tuple(map(change, its.findings)))
            for name, its in self.organs.items()
            if organ in (None, name)
        }
        return replace(self, organs=self.organs | changed)

    def series_and_image(self, finding: Finding) -> tuple[int | None, int | None]:
        """Where a PACS shows its long axis, in the first DICOM volume that reaches it."""
        place = np.array(finding.measured_at)
        for volume in self.volumes:
            if numbers := volume.image_numbers:
                if (image := numbers.at(place - volume.shift_mm)) is not None:
                    return numbers.series, image
        return None, None

    def volume_matching(self, identity: ScanIdentity) -> CaseVolume | None:
        """The case's volume that is this scan, if any."""
        matching = [volume for volume in self.volumes if volume.identity.matches(identity)]
        same_voxels = [v for v in matching if v.identity.voxels_sha256 == identity.voxels_sha256]
        return next(iter(same_voxels or matching), None)

    def belongs_to(self, identities: Iterable[ScanIdentity]) -> bool:
        """Whether these are the labels of a case with these scans. One in common will do."""
        return any(self.volume_matching(identity) for identity in identities)
