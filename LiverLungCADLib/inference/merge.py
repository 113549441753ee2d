"""Making one scored lesion of the candidates of all phases and detectors.

Nothing here knows the score from which a reader is shown a finding, so lowering that only adds.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit, logit

from ..core.cuboid import Cuboid
from ..core.finding import Proposal
from ..core.matching import ACROSS_SEARCHES, PARTS_OF_GIANT, PIECE_OF_MASS
from ..core.phase import PHASES, Phase
from ..registry.card import ModelCard
from .candidates import Candidate

LOWEST_KEPT_SCORE = 0.05
"""Proposals from here up to the threshold are kept in the labels, for a reader who lowers it."""
AS_SURE = 0.5
"""A candidate with this share of another's score is about as sure as that one."""
_UNSEEN = float(logit(0.02))
"""The log odds in a phase that shows nothing at a place."""
SCANNED_SHARE = 0.8
GIANT_MM, FAINTEST_PART = 90, 0.15
"""From this width and this score, a cuboid may be one part of a giant mass."""


@dataclass(frozen=True, eq=False)
class Search:
    """One detector's candidates in one volume of a case."""

    card: ModelCard
    phase: Phase | None
    scanned: Cuboid
    """The volume's bounds."""
    candidates: Sequence[Candidate]
    volume: int = 0
    """The volume's place in its case. The reference is 0."""


@dataclass(frozen=True, eq=False)
class Sighting:
    """A candidate, and the search that gave it."""

    candidate: Candidate
    search: Search
    log_odds: float

    @property
    def score(self) -> float:
        """The probability of a lesion, from this sighting alone."""
        return float(expit(self.log_odds))


@dataclass(eq=False)
class Lesion:
    """The sightings of one lesion."""

    sightings: list[Sighting]
    """Best first."""
    cuboid: Cuboid
    second_phase: float = 0.0
    """The log odds in the second best volume that scanned its place, or zero if none did."""
    pieces: list["Lesion"] = field(default_factory=list)

    @property
    def score(self) -> float:
        """The probability of a lesion, from all phases. A mass is as sure as its surest piece."""
        best = self.sightings[0]
        own = expit(best.log_odds + best.search.card.scoring.second_phase * self.second_phase)
        return max([float(own), *(piece.score for piece in self.pieces)])

    @property
    def proposal(self) -> Proposal:
        """As the labels hold it, with the phases that show it about as well as the best does."""
        best = self.sightings[0]
        seen = {own.search.phase for own in self.sightings if own.score >= AS_SURE * best.score}
        phases = tuple(phase for phase in PHASES if phase in seen)
        return Proposal(self.cuboid, round(self.score, 4), best.search.card.name, phases)

    def includes(self, other: Cuboid) -> bool:
        """Whether that is a piece of this mass. A satellite that its outline leaves out is none."""
        outlines = (sighting.candidate.outline for sighting in self.sightings)
        return PIECE_OF_MASS.covers(self.cuboid, other) and any(
            outline is None or outline.cropped(other).voxels.any() for outline in outlines
        )


def merge_searches(searches: Sequence[Search]) -> list[Lesion]:
    """The lesions of a case, best score first.

    The first search leads. Other detectors' scores are shifted so that their own thresholds fall
    on the leading one's, which is the case's.
    """
    sightings = [
        Sighting(candidate, search, candidate.evidence.log_odds(search.card.scoring) + shift)
        for search in searches
        for shift in [_odds_of_threshold(searches[0].card) - _odds_of_threshold(search.card)]
        for candidate in search.candidates
    ]
    credible = (sighting for sighting in sightings if sighting.log_odds > _UNSEEN)
    lesions = [_lesion_of(group, searches) for group in _same_lesions(list(credible))]
    return sorted(_without_pieces(_giants_joined(lesions)), key=lambda lesion: -lesion.score)


def _odds_of_threshold(card: ModelCard) -> float:
    return float(logit(np.clip(card.threshold, 1e-9, 1 - 1e-9)))


def _same_lesions(sightings: Sequence[Sighting]) -> list[list[Sighting]]:
    """Each joins the better sighting that it overlaps most, if they show one lesion."""
    groups: list[list[Sighting]] = []
    for sighting in sorted(sightings, key=lambda sighting: -sighting.log_odds):
        cuboid = sighting.candidate.cuboid
        best = max(groups, key=lambda group: cuboid.iou(group[0].candidate.cuboid), default=None)
        if best and ACROSS_SEARCHES.matches(best[0].candidate.cuboid, cuboid):
            best.append(sighting)
        else:
            groups.append([sighting])
    return groups


def _lesion_of(group: list[Sighting], searches: Sequence[Search]) -> Lesion:
    best = group[0]
    sure = [sighting for sighting in group if sighting.score >= AS_SURE * best.score]
    cuboid = max(sure, key=lambda sighting: sighting.score * _fits(sighting)).candidate.cuboid
    others = {
        search.volume
        for search in searches
        if search.volume != best.search.volume
        and cuboid.share_inside(search.scanned) >= SCANNED_SHARE
    }
    seen = (sighting.log_odds for sighting in group if sighting.search.volume in others)
    return Lesion(group, cuboid, max(seen, default=_UNSEEN) if others else 0.0)


def _fits(sighting: Sighting) -> float:
    """A detector's cuboid is trusted less beyond the sizes that it is for."""
    size = sighting.candidate.cuboid.axial_edge_mm
    return 1.0 if size <= max(sighting.search.card.sizes_mm or [size]) else AS_SURE


def _giants_joined(lesions: Sequence[Lesion]) -> list[Lesion]:
    """Boxes hold only parts of a giant mass. The surest part's cuboid grows to span the others."""
    giants: list[Lesion] = []
    others = []
    for lesion in sorted(lesions, key=lambda lesion: -lesion.score):
        cuboid, is_boxed = lesion.cuboid, lesion.sightings[0].candidate.outline is None
        if not is_boxed or cuboid.axial_edge_mm < GIANT_MM or lesion.score < FAINTEST_PART:
            others.append(lesion)
        elif giant := next((g for g in giants if PARTS_OF_GIANT.matches(g.cuboid, cuboid)), None):
            giant.cuboid = Cuboid.around([*giant.cuboid.corners, *cuboid.corners])
        else:
            giants.append(lesion)
    return giants + others


def _without_pieces(lesions: Sequence[Lesion]) -> list[Lesion]:
    """A mass is one finding. Only what is far surer than the mass around it stays apart."""
    whole: list[Lesion] = []
    for lesion in sorted(lesions, key=lambda lesion: -lesion.cuboid.volume_mm3):
        around = (mass for mass in whole if mass.includes(lesion.cuboid))
        mass = max(around, key=lambda mass: mass.score, default=None)
        if mass and mass.score >= AS_SURE * lesion.score:
            mass.pieces.append(lesion)
        else:
            whole.append(lesion)
    return whole
