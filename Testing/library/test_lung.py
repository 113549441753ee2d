"""Finding the lungs, pasting nodules, and `detect --organ lung`."""

from dataclasses import replace

import numpy as np
import pytest

from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.volume import Volume, grid_affine
from LiverLungCADLib.datasets.layouts import read_data_set
from LiverLungCADLib.datasets.nodule_crops import NoduleCrop
from LiverLungCADLib.imaging.masks import radii_in
from LiverLungCADLib.imaging.readers.volume_files import write_volume
from LiverLungCADLib.imaging.resample import mask_on_grid
from LiverLungCADLib.organs.lung.segment import airless_notes, find_lungs, side_of
from LiverLungCADLib.reporting.summary import FindingSummary
from LiverLungCADLib.synthetic.paste import as_donor, paste
from LiverLungCADLib.synthetic.patch import Patch
from LiverLungCADLib.synthetic.phantom import DEMO_NODULES, make_phantom
from LiverLungCADLib.workspace.store import read_labels
from made_ct import SHARED, needs_shared_data, reordered

CHEST = Cuboid((-180, -140, 30), (180, 150, 240))


def holds(mask, point):
    return mask.bounds.contains(point) and mask.cropped(Cuboid.centred(point, 0.1)).voxels.all()


@pytest.fixture
def detect(run, tmp_path):
    def command(*scans, status=0):
        paths = [tmp_path / f"{number}.nii" for number in range(len(scans))]
        for scan, path in zip(scans, paths, strict=True):
            write_volume(scan, path)
        result = run("detect", *paths, "--organ", "lung", "--out", tmp_path / "out", status=status)
        return result.output if status else read_labels(tmp_path / "out" / "labels.json").of("lung")

    return command


@pytest.mark.parametrize("width", [360, 230])
def test_the_lungs_hold_their_nodules_and_no_other_air(phantom, width):
    lungs = find_lungs(phantom.volume.cropped(Cuboid.centred((0, 0, 0), (width, 400, 600))))
    assert all(holds(lungs, nodule.centre) for nodule in DEMO_NODULES)
    assert not any(holds(lungs, point) for point in ((66, -45, 2), (0, -135, 120), (-88, 0, 8)))
    assert [side_of(nodule.centre, lungs, phantom.volume) for nodule in DEMO_NODULES] == [
        "right",
        "left",
    ]
    assert airless_notes(lungs, phantom.volume) == []


@pytest.mark.parametrize("airless", ["right", "left"])
def test_an_airless_lung_is_named_and_does_not_change_sides(phantom, airless):
    scan = replace(phantom.volume, voxels=phantom.volume.voxels.copy())
    half = Cuboid((-180, -140, -300), (0, 150, 300)).moved((180 * (airless == "left"), 0, 0))
    lung = scan.voxels[scan.region_of(half)]
    lung[mask_on_grid(find_lungs(scan), scan.cropped(half)) > 0] = 15
    lungs = find_lungs(scan)
    other = DEMO_NODULES[airless == "right"]
    assert {side_of(other.centre, lungs, scan), airless} == {"left", "right"}
    (note,) = airless_notes(lungs, scan)
    assert note.startswith(f"The {airless} side holds") and "not searched" in note


def test_a_scan_of_bowel_gas_alone_is_refused(phantom, detect):
    belly = phantom.volume.cropped(Cuboid((-180, -140, -170), (180, 150, -40)))
    assert "No lung was found" in detect(belly, status=2)


def test_nodules_and_a_mass_on_the_pleura_are_one_finding_each(detect):
    mass = replace(DEMO_NODULES[1], centre=(100, 35, 115), size=(70, 76, 66))
    scan = make_phantom(nodules=[DEMO_NODULES[0], mass]).volume.cropped(CHEST)
    # The bases of the lungs, in a volume of their own, must not displace the chest.
    bases = scan.cropped(Cuboid(CHEST.low, (180, 150, 90)))
    labels = detect(bases, reordered(scan, (2, 0, 1), (True, False, True)))
    for lesion, side in ((DEMO_NODULES[0], "right"), (mass, "left")):
        (found,) = (one for one in labels.reported() if one.cuboid.overlap_mm3(lesion.cuboid))
        assert found.cuboid.iou(lesion.cuboid) > 0.3 and found.measurements.side == side
        assert (
            (found.malignancy is None)
            == (FindingSummary.of(found, "lung").type == "mass")
            == (lesion is mass)
        )
    assert any("not pathology" in note for note in labels.notes)


@pytest.mark.parametrize("zoom", [0.7, 1, 4])
def test_a_pasted_nodule_has_its_size_and_a_decoy_has_no_label(zoom):
    grid = Volume(np.zeros((9, 60, 60)), grid_affine((0.7, 0.7, 1.25), (0, 0, 0)))
    inside = radii_in(grid, Cuboid.centred(grid.bounds.centre, [8] * 3)) <= 1
    crop = NoduleCrop(
        "p", 0, "", *(replace(grid, voxels=v) for v in (inside * 840 - 800, inside)), None
    )
    for is_decoy in (False, True)[: 1 + (zoom < 2)]:
        lung = np.ones((24, 64, 64), np.float32)
        patch = Patch(lung * -870, lung, lung * 0, np.array([2.5, 1.1, 1.1]), -1024)
        assert paste(
            patch,
            as_donor(crop),
            np.array([30, 35, 35]),
            zoom,
            np.random.default_rng(1),
            is_decoy=is_decoy,
        )
        diameter = np.cbrt(6 / np.pi * patch.lesion.sum() * patch.spacing.prod())
        assert diameter == pytest.approx(0 if is_decoy else 8 * zoom, rel=0.2)
        assert patch.image.max() == pytest.approx(
            -800 if is_decoy else 40, abs=120 - 110 * is_decoy
        )


@needs_shared_data
def test_every_real_lesion_lies_in_the_lungs_on_its_side():
    for scan in read_data_set(SHARED / "lung-scans", "lung").scans:
        truth = scan.read()
        lungs = find_lungs(truth.image)
        for cuboid in (*truth.cuboids, *truth.doubtful):
            assert lungs.cropped(cuboid).voxels.mean() > 0.2, scan.name
            is_left = cuboid.centre[0] > lungs.bounds.centre[0]
            assert side_of(cuboid.centre, lungs, truth.image) == ("left" if is_left else "right")
