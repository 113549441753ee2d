"""Searching a case: every detector on every phase, and one proposal for each lesion."""

from collections.abc import Sequence
from dataclasses import replace

from ..core.finding import Proposal
from ..core.volume import Volume
from ..imaging.study import Scan
from ..util.threads import in_background
from .candidates import extract_candidates
from .detector import RawDetections, Report, run_detector
from .merge import LOWEST_KEPT_SCORE, Search, merge_searches
from .model_set import ModelSet


def search_phases(
    scans: Sequence[Scan], models: ModelSet, report: Report = lambda _: None
) -> list[Search]:
    """Run each detector on each of a study's scans, and give the candidates of each such run."""
    jobs = [
        (number, scan, model)
        for number, scan in enumerate(scans)
        for model in models.detectors_for(scan.phase)
    ]
    searches = []
    for done, (number, scan, model) in enumerate(jobs):

        def step(share: float, done: int = done) -> None:
            report((done + share) / len(jobs))

        raw = run_detector(scan.volume, scan.organ, model, step)
        blank = Search(model.card, scan.phase, scan.volume.bounds, (), number)
        searches.append(in_background(with_candidates, blank, raw, scan.volume))
    return [search.result() for search in searches]


def with_candidates(search: Search, raw: RawDetections, volume: Volume) -> Search:
    """The search with its candidates, whose cuboids lie on the edges of `volume`'s voxels."""
    candidates = [
        replace(candidate, cuboid=volume.cuboid_of(volume.region_of(candidate.cuboid)))
        for candidate in extract_candidates(raw, search.card.architecture.network.gives)
        if candidate.cuboid.axial_edge_mm >= min(search.card.sizes_mm or [0])
    ]
    return replace(search, candidates=candidates)


def proposals_of(searches: Sequence[Search], lowest: float = LOWEST_KEPT_SCORE) -> list[Proposal]:
    """One for each lesion that scores `lowest` or more, best first."""
    proposals = (lesion.proposal for lesion in merge_searches(searches))
    return [proposal for proposal in proposals if proposal.score >= lowest]
