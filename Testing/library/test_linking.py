"""From boxes and outlines on slices to one cuboid for each lesion."""

import numpy as np
import pytest
from scipy import ndimage

from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.volume import Volume, grid_affine
from LiverLungCADLib.inference.search.evidence import Evidence
from LiverLungCADLib.inference.search.link import link_lesions

GRID = Volume(np.zeros((50, 100, 100)), grid_affine((1, 1, 2), (0.5, 0.5, 1)))
both_ways = pytest.mark.parametrize("outlined", [False, True], ids=["boxes", "mask head"])


def ball(centre, radius):
    return np.linalg.norm(GRID.to_patient(np.indices(GRID.size).T) - centre, axis=-1) <= radius


def linked(lesions, outlined, search=True, faint=False):
    """What a perfect detector would see of these masks, linked. It is unsure of what is `faint`."""
    boxes = [
        (z, rows.start, columns.start, z + 1, rows.stop, columns.stop)
        for lesion in lesions
        for z, plane in enumerate(lesion)
        for rows, columns in ndimage.find_objects(plane.astype(int))
    ]
    lesion_map = np.maximum(0.9999 * np.any(lesions, axis=0), 0.5 * faint) if outlined else None
    search = np.broadcast_to(search, GRID.voxels.shape)
    scan = Volume(90.0 - 50 * np.any(lesions, axis=0), GRID.affine)
    scores = np.full(len(boxes), 0.9)
    evidence = Evidence(
        scan, search, search, np.array(boxes, float), scores, lesion_map, by_slice=True
    )
    return [cuboid for cuboid, score in link_lesions(evidence) if score > 0.5]


@both_ways
def test_a_lesion_gets_its_smallest_cuboid(outlined):
    (cuboid,) = linked([ball((30, 40, 50), 12)], outlined)
    assert cuboid == Cuboid((18, 28, 38), (42, 52, 62))


@both_ways
def test_one_wide_slice_does_not_inflate_it(outlined):
    lesion = ball((30, 40, 50), 12)
    lesion[25, 39:41, 30:60] = True
    (cuboid,) = linked([lesion], outlined)
    assert cuboid.high[0] == 42


@both_ways
@pytest.mark.parametrize("step", [(23, 0, 0), (0, 0, 23), (13, 13, 14)])
def test_lesions_that_touch_stay_apart(outlined, step):
    centres = [np.array((30, 40, 40)), np.add((30, 40, 40), step)]
    found = linked([ball(centre, 12) for centre in centres], outlined)
    assert len(found) == 2
    for centre in centres:
        assert max(map(Cuboid.centred(centre, (24, 24, 24)).iou, found)) > 0.75


def test_a_faint_bridge_does_not_join_two_lesions():
    centres = [(25, 40, 40), (55, 40, 40)]
    found = linked([ball(one, 8) for one in centres], True, faint=ball((40, 40, 40), 10))
    assert len(found) == 2
    for centre in centres:
        assert max(map(Cuboid.centred(centre, (16, 16, 16)).iou, found)) > 0.6


def test_a_faint_halo_widens_a_lesion_by_a_few_millimetres_at_most():
    (cuboid,) = linked([ball((50, 50, 50), 15)], True, faint=ball((50, 50, 50), 24))
    assert max(cuboid.size) <= 30 + 2 * 4


def test_a_patchy_mass_is_one_finding():
    patches = [ball((34, 50, 50), 13), ball((64, 50, 50), 13)]
    (cuboid,) = linked(patches, True, faint=ball((49, 50, 50), 28))
    assert cuboid.size[0] >= 56


@both_ways
def test_a_lobed_mass_is_one_finding(outlined):
    mass = ball((40, 45, 40), 28) | ball((62, 55, 58), 24) | ball((35, 60, 70), 18)
    assert len(linked([mass], outlined)) == 1


@both_ways
def test_what_lies_outside_the_organ_is_dropped(outlined):
    organ = ball((30, 40, 50), 25)
    (cuboid,) = linked([ball((30, 40, 50), 8), ball((80, 80, 50), 8)], outlined, organ)
    assert cuboid.centre == (30, 40, 50)
