"""One finding for each lesion, from several phases; and what may hide one."""

import numpy as np
import pytest

from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.finding import Proposal
from LiverLungCADLib.core.volume import Volume, grid_affine
from LiverLungCADLib.inference.classify import View
from LiverLungCADLib.inference.fuse import PhaseDetection, fuse_phases, needs_support
from LiverLungCADLib.inference.propose import joined

MASS = Cuboid.centred((0, 0, 0), (100, 100, 100))


def cube(centre, edge, score=0.9):
    return Proposal(Cuboid.centred(centre, [edge] * 3), score, "")


@pytest.mark.parametrize("mass_scan", [0, 1])
@pytest.mark.parametrize("signs", [(1, 1, 1), (-1, 1, 0), (0, -1, -1)])
def test_a_mass_takes_its_pieces_but_not_a_lesion_in_the_corner_of_its_cuboid(mass_scan, signs):
    mass, piece = cube((0, 0, 0), 100, 0.8), cube((20, -10, 5), 12, 0.6)
    corner = cube(np.multiply(signs, 42), 12, 0.7)
    scans = (mass_scan, 1 - mass_scan, 1 - mass_scan)
    fused = fuse_phases(list(map(PhaseDetection, (mass, piece, corner), scans)), 0.5)
    assert [proposal.cuboid for proposal in fused] == [MASS, corner.cuboid]
    both = joined([piece, corner], [mass], 0.5)
    assert {proposal.cuboid for proposal in both} == {MASS, corner.cuboid}


@pytest.mark.parametrize("scores", [(0.6, 0.2), (0.9, 0.8)])
def test_a_mass_takes_no_lesion_if_it_is_doubtful_or_that_is_distinct(scores):
    lesion, mass = cube((20, 0, 0), 15, scores[0]), cube((0, 0, 0), 100, scores[1])
    fused = fuse_phases([PhaseDetection(mass, 0), PhaseDetection(lesion, 1)], 0.5)
    assert fused == [lesion, mass]


def test_no_sure_proposal_is_lost_in_fusing():
    rng = np.random.default_rng(0)
    for _ in range(100):
        proposals = [
            cube(rng.uniform(-40, 40, 3), rng.uniform(8, 70), rng.random()) for _ in "12345"
        ]
        fused = fuse_phases(list(map(PhaseDetection, proposals, rng.integers(3, size=5))), 0.5)
        for sure in (proposal for proposal in proposals if proposal.score >= 0.5):
            assert any(
                found.score >= round(sure.score, 4) and found.cuboid.overlap_mm3(sure.cuboid)
                for found in fused
            )


def view(phase, top_mm=60, hu=60):
    voxels = np.full((int(top_mm + 60) // 4, 30, 30), hu)
    return View(phase, Volume(voxels, grid_affine((4, 4, 4), (-58, -58, -58))), organ_hu=80)


@pytest.mark.parametrize(
    ("own", "other", "doubted"),
    [
        (view("arterial"), view("portal"), True),
        (view("unenhanced"), view("delayed"), True),
        (view("arterial"), view("portal", top_mm=0), False),
        (view("arterial"), view("portal", top_mm=30), False),
        (view("arterial", hu=120), view("portal"), False),
        (view("arterial"), view("unenhanced"), False),
        (view("delayed"), view("portal"), False),
        (view("delayed"), view("portal", top_mm=0), False),
    ],
)
def test_only_a_later_phase_that_scanned_it_can_overrule_an_early_dark_spot(own, other, doubted):
    assert needs_support(cube((0, 0, 30), 20), own, [other, own]) == doubted


def test_a_mass_is_no_vein():
    views = [view("portal"), view("arterial")]
    assert not needs_support(cube((0, 0, 0), 50), views[1], views)


def test_a_lesion_beside_a_mass_is_not_lost_in_the_coarse_grids_wider_cuboid():
    whole, beside = cube((0, 0, 0), 100), cube((0, 55, 0), 16, 0.7)
    assert joined([whole, beside], [cube((0, 8, 0), 120, 0.8)], 0.5) == [beside, whole]
