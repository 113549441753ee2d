from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.identity import ScanIdentity
from LiverLungCADLib.core.packed_maps import PackedMask
from LiverLungCADLib.core.volume import Volume, grid_affine
from LiverLungCADLib.imaging.masks import distance_to
from LiverLungCADLib.imaging.resample import (
    along_patient_axes,
    as_itk_image,
    mask_on_grid,
    with_spacing,
)
from made_ct import MARKERS, assert_markers_in_place, render, reordered

points = st.tuples(*[st.floats(-500, 500)] * 3)
cuboids = st.builds(Cuboid.centred, points, st.tuples(*[st.floats(1, 900)] * 3))
orders, flips = st.permutations(range(3)), st.tuples(*[st.booleans()] * 3)
SCAN = render()


def test_iou_of_cubes_that_share_half():
    assert Cuboid((0, 0, 0), (2, 2, 2)).iou(Cuboid((1, 0, 0), (3, 2, 2))) == pytest.approx(1 / 3)


@given(cuboids, cuboids)
def test_iou_is_symmetric_and_bounded(one, other):
    assert 0 <= one.iou(other) == other.iou(one) <= one.iou(one) == 1


@pytest.mark.parametrize("high", [(1, 1, 0), (1, -1, 1), (1, 1, np.nan), (1, 1, np.inf)])
def test_a_cuboid_must_have_volume(high):
    with pytest.raises(ValueError, match="no volume"):
        Cuboid((0, 0, 0), high)


def test_cuboids_run_from_voxel_edge_to_voxel_edge():
    first_voxel = (slice(0, 1),) * 3
    assert SCAN.cuboid_of(first_voxel) == Cuboid((-41, -21.25, -101.5), (-39, -18.75, -98.5))
    assert SCAN.region_of(SCAN.cuboid_of(first_voxel)) == first_voxel


@given(orders, flips)
def test_axis_order_changes_neither_the_volume_nor_its_identity(order, flips):
    other = reordered(SCAN, order, flips)
    assert_markers_in_place(other)
    np.testing.assert_array_equal(along_patient_axes(other).voxels, SCAN.voxels)
    np.testing.assert_allclose(along_patient_axes(other).affine, SCAN.affine)
    assert ScanIdentity.of(other) == ScanIdentity.of(SCAN)


@given(st.tuples(*[st.floats(-60, 60)] * 3), st.floats(-0.3, 0.3))
def test_oblique_and_sheared_grids_keep_things_in_place(angles, shear):
    affine = np.eye(4)
    sheared = np.array([[1, 0, 0], [0, 1, shear], [0, 0, 1]])
    affine[:3, :3] = 1.6 * Rotation.from_euler("xyz", angles, degrees=True).as_matrix() @ sheared
    affine[:3, 3] = (5, 27, -73) - affine[:3, :3] @ np.full(3, 32)
    upright = along_patient_axes(render(affine, (64, 64, 64)))
    assert_markers_in_place(upright, 1.6, {2000: MARKERS[2000]})


@given(st.tuples(*[st.floats(0.8, 6)] * 3))
def test_resampling_keeps_bounds_and_positions(spacing):
    marker = replace(SCAN, voxels=(SCAN.voxels == 1500).astype(np.int16))
    result = with_spacing(marker, spacing, (0, 1))
    centre = np.average(np.indices(result.size).T.reshape(-1, 3), 0, result.voxels.ravel())
    np.testing.assert_allclose(result.bounds.corners, SCAN.bounds.corners, atol=1e-3)
    np.testing.assert_allclose(result.to_patient(centre), MARKERS[1500], atol=0.6)


def test_identity_survives_rounding_but_not_a_move_or_another_voxel():
    identity = ScanIdentity.of(SCAN)
    changed = SCAN.voxels.copy()
    changed[3, 20, 20] += 1
    assert identity.matches(ScanIdentity.of(Volume(SCAN.voxels * 1.0, SCAN.affine).moved(1e-3)))
    assert not identity.matches(ScanIdentity.of(SCAN.moved((0, 0, 3))))
    assert not identity.matches(ScanIdentity.of(replace(SCAN, voxels=changed)))


@pytest.mark.parametrize(("uids", "same"), [(("1", "2", "3"), True), (("1", "1", "1"), False)])
def test_uids_identify_a_scan_only_if_each_image_has_its_own(uids, same):
    one = ScanIdentity.of(replace(SCAN, instance_uids=uids))
    other = ScanIdentity.of(replace(render(body=90), instance_uids=uids[::-1]))
    assert one.matches(other) == same


def test_a_packed_mask_unpacks_whole():
    mask = replace(SCAN, voxels=SCAN.voxels > 0)
    unpacked = PackedMask.of(mask).unpack()
    np.testing.assert_array_equal(unpacked.voxels, mask.voxels)
    assert unpacked.bounds == mask.bounds


@given(st.integers(0, 10_000))
def test_a_mask_lands_on_a_parallel_grid_as_simpleitk_would_put_it(seed):
    rng = np.random.default_rng(seed)
    mask, grid = (
        Volume(
            rng.integers(0, 4, rng.integers(1, 12, 3), np.uint8),
            grid_affine(rng.uniform(0.5, 3, 3) * rng.choice([1, 1, -1], 3), rng.normal(0, 3, 3)),
        )
        for _ in range(2)
    )
    images = as_itk_image(mask), as_itk_image(grid)
    expected = sitk.Resample(*images, sitk.Transform(), sitk.sitkNearestNeighbor)
    np.testing.assert_array_equal(mask_on_grid(mask, grid), sitk.GetArrayFromImage(expected))


@pytest.mark.parametrize("seed", range(5))
def test_near_distances_to_a_mask_are_scipys(seed):
    rng = np.random.default_rng(seed)
    mask, spacing = rng.random((9, 20, 17)) < 0.003, rng.uniform(1, 4, 3)
    mask[0, 0, 0] = True
    found, true = distance_to(mask, spacing, 11), ndimage.distance_transform_edt(~mask, spacing)
    np.testing.assert_allclose(found.clip(max=11), true.clip(max=11), atol=1e-4)
