"""From a detector's boxes on slices, or from its map, to one cuboid for each lesion."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.volume import Volume, grid_affine
from LiverLungCADLib.inference.candidates import extract_candidates
from LiverLungCADLib.inference.click import cuboid_at
from LiverLungCADLib.inference.detector import RawDetections
from LiverLungCADLib.registry.card import Scoring

GRID = Volume(np.zeros((50, 100, 100)), grid_affine((1, 1, 2), (0.5, 0.5, 1)))
EVERYWHERE = np.ones(GRID.voxels.shape, bool)


def ball(centre, radius):
    return np.linalg.norm(GRID.to_patient(np.indices(GRID.size).T) - centre, axis=-1) <= radius


def from_boxes(lesions, search=EVERYWHERE, score=0.9):
    """The candidates of a detector that boxes and outlines these masks perfectly."""
    raw = boxes_of(lesions, [score] * len(lesions))
    raw = replace(raw, organ=search, search=search, lesion_map=score * np.any(lesions, axis=0))
    return extract_candidates(raw, "boxes on slices")


def from_map(lesion_map, organ=EVERYWHERE):
    return extract_candidates(RawDetections(GRID, organ, organ, lesion_map=lesion_map), "maps")


def test_a_lesion_gets_its_smallest_cuboid():
    (candidate,) = from_boxes([ball((30, 40, 50), 12)])
    assert candidate.cuboid == Cuboid((18, 28, 38), (42, 52, 62))


def test_one_wide_slice_does_not_inflate_it():
    lesion = ball((30, 40, 50), 12)
    lesion[25, 39:41, 30:60] = True
    (candidate,) = from_boxes([lesion])
    assert candidate.cuboid.high[0] == 42


@pytest.mark.parametrize("step", [(23, 0, 0), (0, 0, 23), (13, 13, 14)])
def test_lesions_that_touch_stay_apart(step):
    centres = [np.array((30, 40, 40)), np.add((30, 40, 40), step)]
    found = [own.cuboid for own in from_boxes([ball(centre, 12) for centre in centres])]
    assert len(found) == 2
    for centre in centres:
        assert max(map(Cuboid.centred(centre, (24, 24, 24)).iou, found)) > 0.75


def test_a_mass_keeps_its_size_where_the_map_joins_it_to_its_neighbour():
    found = from_boxes([ball((33, 50, 50), 31), ball((80, 50, 50), 19)])
    assert sorted(own.cuboid.size[0] for own in found) == pytest.approx([38, 62], abs=2)


def test_a_lobed_mass_is_one_candidate():
    mass = ball((40, 45, 40), 28) | ball((62, 55, 58), 24) | ball((35, 60, 70), 18)
    assert len(from_boxes([mass])) == 1


def test_what_lies_outside_the_organ_is_dropped():
    lesions, organ = [ball((30, 40, 50), 8), ball((80, 80, 50), 8)], ball((30, 40, 50), 25)
    for found in (from_boxes(lesions, organ), from_map(0.9 * np.any(lesions, axis=0), organ)):
        assert [own.cuboid.centre for own in found] == [(30, 40, 50)]


def test_a_larger_lesion_never_scores_lower():
    rng = np.random.default_rng(0)
    for score in (0.3, 0.9):
        evidence = [
            from_boxes([ball((50, 50, 50), r)], score=score)[0].evidence for r in (6, 15, 45)
        ]
        for _ in range(20):
            scoring = Scoring(rng.normal(), *rng.uniform(0, 2, 4))
            assert (np.diff([own.log_odds(scoring) for own in evidence]) > -1e-9).all()


def test_a_weight_that_would_punish_evidence_is_refused():
    with pytest.raises(ValueError, match="depth must be from 0"):
        Scoring(depth=-0.1)


@pytest.mark.parametrize("peak", [0.12, 0.99])
def test_a_faint_nodule_gets_the_same_cuboid_as_a_sure_one(peak):
    (candidate,) = from_map(peak * np.maximum(ball((30, 40, 50), 6), 0.3 * ball((30, 40, 50), 9)))
    assert candidate.cuboid == Cuboid((24, 34, 44), (36, 46, 56))


def boxes_of(lesions, scores):
    rows = [
        (z, rows.start, columns.start, z + 1, rows.stop, columns.stop, score)
        for lesion, score in zip(lesions, scores, strict=True)
        for z, plane in enumerate(lesion)
        for rows, columns in ndimage.find_objects(plane.astype(int))
    ]
    table = np.reshape(rows, (-1, 7)).astype(float)
    return RawDetections(GRID, EVERYWHERE, EVERYWHERE, table[:, :6], table[:, 6])


def test_a_click_takes_the_faint_boxes_around_it_and_not_the_sure_ones_beside_it():
    faint = boxes_of([ball((30, 40, 50), 20), ball((62, 40, 50), 12)], [0.04, 0.99])
    cuboid, shown = cuboid_at((34, 37, 53), [boxes_of([], []), faint])
    assert cuboid.iou(Cuboid.centred((30, 40, 50), [40] * 3)) > 0.7 and shown == [False, True]
    assert cuboid_at((80, 85, 50), [faint]) is None


def test_a_candidate_from_a_map_carries_its_own_outline_alone():
    lesions = [ball((40, 40, 40), 20), ball((58, 58, 56), 3)]
    found = from_map(0.9 * np.any(lesions, axis=0))
    voxels = sorted(np.count_nonzero(own.outline.voxels) for own in found)
    assert voxels == sorted(lesion.sum() for lesion in lesions)
