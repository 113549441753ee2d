"""Comparing two studies of one organ, once they have passed for one patient's, in order."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np

from ..core.comparison import EarlierStudy, PriorComparison
from ..core.cuboid import Cuboid
from ..core.errors import InputError
from ..core.labels import Labels
from ..core.lesion_types import OrganName
from ..core.volume import Volume
from ..imaging.resample import with_spacing
from ..imaging.same_session import Match, SpineRegion, match_spines
from ..imaging.study import Scan
from ..organs import organ_named
from .alignment import GRID_MM, Alignment, align
from .history import studies_up_to

_LONGEST_DAYS = 36500
_MARGIN_MM, _AROUND_LESIONS_MM = 30, 80
# Set between the groups that `benchmarks.follow_up_pairs` measures.
_SAME_PATIENT, _ALIGNED = 0.7, 0.6
_OVERRIDE = "--same-patient"


@dataclass(frozen=True, eq=False)
class Timepoint:
    """One organ in one study: the labels, one volume, and what is known of whose it is."""

    organ: OrganName
    labels: Labels
    scan: Scan
    """In the frame of the labels."""
    patient_key: str = ""
    """The user's own. Like the date, it is empty if it is not known."""
    date: str = ""
    """ISO."""

    @property
    def volume(self) -> Volume:
        """The scan's voxels."""
        return self.scan.volume

    @property
    def slice_mm(self) -> float:
        """The distance between its slices."""
        return round(float(self.volume.spacing[2]), 2)

    @cached_property
    def mask(self) -> Volume | None:
        """The organ's outline, if a detection left one or it needs no network."""
        detection, segment = self.labels.of(self.organ).detection, organ_named(self.organ).segment
        if detection and detection.organ_mask:
            return detection.organ_mask.unpack()
        return segment(self.volume) if segment else None

    @property
    def region(self) -> Cuboid:
        """Where the organ lies. Without its outline, the surroundings of its lesions."""
        if self.mask:
            return self.mask.bounds
        corners = [finding.cuboid.corners for finding in self.labels.of(self.organ).reported()]
        around = Cuboid.around(np.concatenate(corners or [self.volume.bounds.corners]))
        return self.volume.cropped(around.grown(_AROUND_LESIONS_MM)).bounds

    def coarse(self) -> Volume:
        """What the registration sees. Without an outline, the organ may lie anywhere."""
        part = self.volume.cropped(self.region.grown(_MARGIN_MM)) if self.mask else self.volume
        return with_spacing(part, [GRID_MM] * 3, organ_named(self.organ).tissue.seen_hu)


def compare_studies(
    current: Timepoint, prior: Timepoint, days: int | None = None, *, same_patient: bool = False
) -> PriorComparison:
    """Register the prior's organ to this study's. `history.with_comparison` takes it in.

    Args:
        days: Between the studies. It wins over their dates.
        same_patient: The user vouches for that, whatever the tags and the images say.

    Raises:
        InputError: They are not two studies of one patient in this order, or do not align.
    """
    check_two_studies(current.labels, prior.labels)
    study_uid = current.scan.source.study
    if study_uid and (study_uid, current.date) == (prior.scan.source.study, prior.date):
        if days is None:  # An anonymiser may give all studies one UID and one date.
            raise InputError(
                "The two scans belong to one study: they have the same study UID and date. If "
                "they are of two visits, give the days between them.",
                "--days N",
            )
    if not same_patient:
        _check_names(current, prior)
    days = _interval(current, prior, days)
    alignment = _aligned(current, prior)
    backs = match_spines(*(SpineRegion.of(scan.volume, scan.region) for scan in (current, prior)))
    notes = _check_images(current, prior, days, alignment, backs, same_patient)
    identity, covered = prior.labels.volumes[0].identity, prior.volume.bounds
    study = EarlierStudy(identity, days, prior.scan.phase, prior.slice_mm, covered, False, ())
    studies = studies_up_to(study, prior.labels.of(prior.organ), prior.organ)
    return PriorComparison(
        studies,
        alignment.warp,
        current.scan.phase,
        current.slice_mm,
        current.volume.bounds,
        notes=notes,
    )


def check_two_studies(current: Labels, prior: Labels) -> None:
    """Refuse what the labels alone rule out, before any scan is read."""
    if current.belongs_to(volume.identity for volume in prior.volumes):
        raise InputError("These are the same study twice. Choose an earlier study as the prior.")
    comparisons = (labels.comparison for labels in prior.organs.values() if labels.comparison)
    if current.belongs_to(study.scan for made in comparisons for study in made.studies):
        raise InputError(
            "The studies are in the wrong order: the prior was itself compared with this one, as "
            "the earlier of the two."
        )


def _check_names(current: Timepoint, prior: Timepoint) -> None:
    """The user's keys win over the tags, which differ between hospitals."""
    keys = current.patient_key, prior.patient_key
    for now, before in (keys, (current.scan.source.patient, prior.scan.source.patient)):
        if now and before:
            if now.casefold() == before.casefold():
                return
            raise InputError(
                f"The prior is of another patient: {before}, and not {now}. If both are one "
                "patient's all the same, say so.",
                _OVERRIDE,
            )


def _interval(current: Timepoint, prior: Timepoint, days: int | None) -> int | None:
    if days is not None and not 0 < days <= _LONGEST_DAYS:
        raise InputError(
            f"The days between the studies must be from 1 to {_LONGEST_DAYS}, not {days}. The "
            "prior is the earlier study."
        )
    if not (current.date and prior.date):
        return days
    by_dates = _days_by_dates(current, prior)
    if by_dates < 0 and days is None:
        raise InputError(
            f"The studies are in the wrong order: the prior is of {prior.date}, which is after "
            f"{current.date}. Swap them or, if the dates were altered, give the days between them.",
            "--days N",
        )
    return days or by_dates or None


def _days_by_dates(current: Timepoint, prior: Timepoint) -> int:
    return (date.fromisoformat(current.date) - date.fromisoformat(prior.date)).days


def _aligned(current: Timepoint, prior: Timepoint) -> Alignment:
    grid, (low, high) = current.coarse(), organ_named(current.organ).tissue.healthy_hu
    organ = current.mask or Volume((grid.voxels > low) & (grid.voxels < high), grid.affine)
    return align(grid, prior.coarse(), current.region, organ)


def _check_images(
    current: Timepoint,
    prior: Timepoint,
    days: int | None,
    alignment: Alignment,
    backs: Match,
    same_patient: bool,
) -> tuple[str, ...]:
    """Returns the notes on what the images leave in doubt."""
    is_alike = alignment.agreement > 0 and alignment.likeness + backs.likeness >= _SAME_PATIENT
    if not (is_alike or same_patient):
        raise InputError(
            f"The prior seems to be of another patient: neither the back nor the vessels of the "
            f"{current.organ} match. Surgery, another contrast phase or scans that hardly overlap "
            "can look so too. If both are one patient's, say so.",
            _OVERRIDE,
        )
    if not alignment.agreement >= _ALIGNED:
        raise InputError(
            f"The registration failed: the {current.organ} of the prior does not fit on this one, "
            "so no lesion was linked. Check that both scans show the same part of it."
        )
    phases = [prior.scan.phase, current.scan.phase]
    phases_differ = all(phases) and phases[0] != phases[1]
    if phases_differ and days is None and backs.is_same_sitting("unenhanced" in phases):
        raise InputError(
            "These seem to be two phases of the same study: the patient lies exactly alike in "
            "them. If they are of two visits, give the days between them.",
            "--days N",
        )
    notes = ["The images do not confirm that the prior is this patient's."] if not is_alike else []
    if current.date and prior.date and (days or 0) != _days_by_dates(current, prior):
        notes.append("The days between the studies are as given, and not as their dates have it.")
    if phases_differ and organ_named(current.organ).multiphase:
        notes.append(f"The prior is {phases[0]} and this scan {phases[1]}, which can alter sizes.")
    return tuple(notes)
