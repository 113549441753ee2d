"""One scored finding for each lesion, from several phases and detectors; and what may hide one."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.special import logit

from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.volume import Volume, grid_affine
from LiverLungCADLib.inference.candidates import Candidate, Evidence
from LiverLungCADLib.inference.merge import Search
from LiverLungCADLib.inference.search import proposals_of
from LiverLungCADLib.registry.card import Scoring
from LiverLungCADLib.registry.store import find_model

CARD = replace(
    find_model(Path("liver-detector"))[1], scoring=Scoring(second_phase=0.4), threshold=0.5
)
WHOLE = Cuboid.centred((0, 0, 0), (400, 400, 400))
PHASES = ("portal", "arterial", "unenhanced")


def cube(centre, edge, score=0.9):
    return Candidate(Cuboid.centred(centre, [edge] * 3), Evidence(boxes=logit(score)))


def phases(*candidates):
    return [Search(CARD, PHASES[n], WHOLE, own, n) for n, own in enumerate(candidates)]


def cuboids(searches):
    return [proposal.cuboid for proposal in proposals_of(searches)]


@pytest.mark.parametrize("signs", [(1, 1, 1), (-1, 1, 0), (0, -1, -1)])
def test_a_mass_takes_its_pieces_but_not_a_lesion_in_the_corner_of_its_cuboid(signs):
    mass, piece = cube((0, 0, 0), 100, 0.8), cube((20, -10, 5), 12, 0.6)
    corner = cube(np.multiply(signs, 42), 12, 0.7)
    assert cuboids(phases([piece, corner, mass])) == [mass.cuboid, corner.cuboid]
    assert cuboids(phases([mass, corner], [piece, corner, mass])) == [mass.cuboid, corner.cuboid]


def test_a_mass_with_an_outline_takes_what_touches_it_but_not_a_satellite():
    voxels = np.ones((20, 20, 20))
    voxels[:, 10:, 10:] = 0
    outline = Volume(voxels, grid_affine((5, 5, 5), (-47.5, -47.5, -47.5)))
    mass = replace(cube((0, 0, 0), 100), outline=outline)
    satellite, at_its_edge = cube((20, 20, 0), 12, 0.7), cube((2, 30, 0), 12, 0.6)
    assert cuboids(phases([mass, satellite, at_its_edge])) == [mass.cuboid, satellite.cuboid]


def test_a_doubtful_mass_does_not_swallow_a_sure_lesion():
    lesion, mass = cube((20, 0, 0), 15, 0.6), cube((0, 0, 0), 100, 0.2)
    assert cuboids(phases([mass, lesion])) == [lesion.cuboid, mass.cuboid]


def test_masses_that_touch_stay_apart_in_several_phases():
    masses = [cube((0, 0, 0), 66, 0.9), cube((52, 0, 0), 50, 0.8)]
    assert cuboids(phases(masses, masses[::-1])) == [mass.cuboid for mass in masses]


def test_the_parts_of_a_giant_mass_become_one_cuboid_with_the_best_score():
    sure, lobe = cube((0, 0, 0), 100, 0.95), cube((65, 0, 0), 100, 0.3)
    (found,) = proposals_of(phases([lobe, sure]))
    assert found.cuboid == Cuboid((-50, -50, -50), (115, 50, 50))
    assert found.score == 0.95


@pytest.mark.parametrize(
    "other",
    [cube((90, 0, 0), 100, 0.8), cube((55, 0, 0), 70, 0.8), cube((65, 0, 0), 100, 0.1)],
    ids=["only touching", "smaller", "doubtful"],
)
def test_a_giant_mass_keeps_its_cuboid_beside_another(other):
    giant = cube((0, 0, 0), 100, 0.95)
    assert cuboids(phases([giant, other])) == [giant.cuboid, other.cuboid]


def test_a_faint_wider_candidate_does_not_change_a_sure_lesions_cuboid():
    sure, faint = cube((0, 0, 0), 66, 0.95), cube((5, 0, 0), 80, 0.2)
    assert cuboids(phases([sure], [faint])) == [sure.cuboid]


def test_a_lower_score_only_adds_and_no_sure_candidate_is_lost():
    rng = np.random.default_rng(0)
    for _ in range(100):
        cubes = [cube(rng.uniform(-40, 40, 3), rng.uniform(8, 70), rng.random()) for _ in "123456"]
        searches = phases(cubes[:3], cubes[3:])
        shown = proposals_of(searches, 0.5)
        assert proposals_of(searches, 0.1)[: len(shown)] == shown
        for sure in (own for own in cubes if own.evidence.boxes > logit(0.9)):
            assert any(found.cuboid.overlap_mm3(sure.cuboid) for found in shown)


def test_a_second_phase_counts_only_if_it_scanned_the_place():
    lesion = cube((0, 0, 0), 20, 0.7)
    portal, blank = phases([lesion], [])
    elsewhere = replace(blank, scanned=WHOLE.moved((0, 0, 300)))
    (alone,), (unscanned,) = proposals_of([portal]), proposals_of([portal, elsewhere])
    (unseen,), (twice,) = proposals_of([portal, blank]), proposals_of(phases([lesion], [lesion]))
    assert unseen.score < alone.score == unscanned.score == 0.7 < twice.score
    assert (unseen.phases, twice.phases) == (("portal",), ("arterial", "portal"))


@pytest.mark.parametrize(("score", "is_shown"), [(0.75, False), (0.85, True)])
def test_a_second_detector_is_judged_by_its_own_threshold(score, is_shown):
    leading = Search(replace(CARD, threshold=0.3), None, WHOLE, [])
    second = Search(replace(CARD, threshold=0.8), None, WHOLE, [cube((0, 0, 0), 50, score)])
    assert bool(proposals_of([leading, second], 0.3)) == is_shown
