"""The awkward files of the reference data, each against its known answer."""

import numpy as np
import pytest

from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.imaging.readers.dicom.passes import mixes_phases, show_the_same
from LiverLungCADLib.imaging.survey import read_ct_file, survey
from LiverLungCADLib.importers.markups import read_markup_boxes
from made_ct import SHARED, assert_markers_in_place, needs_shared_data

pytestmark = needs_shared_data
FORMATS = SHARED / "formats"
BOXES = {1000: (-16, -115, -291), 1500: (28, -100, -273), 2000: (4, -80, -252)}
SERIES = """
    plain reversed negative-spacing-tag feet-first-prone coronal rounded-positions step-and-shoot
    no-extension no-preamble non-ascii zip several-series localizer-inside duplicate-slice
    per-slice-rescale padding-3024 stripped-tags jpeg-lossless jpeg-2000 rle deflate
    jpeg-lossy-12bit multiframe
""".split()
FILES = "plain scaled 4d-one tiny-shear shear-sform-only nan-outside".split()
REPORTED = """
    nrrd-units/ct.nrrd overlapping-passes uid-per-slice legacy-multiframe-us rescale-type-spelling
    decimal-commas hdr-img/ct.hdr nifti-wrong-ending/ct.nii.gz dicomdir-named/DICOMDIR
    detached-header-capitals/CT.MHD sr-unknown-sop-class/ct sr-invalid-uids/ct
""".split()
QUIET = [f"made-{name}" for name in SERIES] + [f"made-volumes/{name}.nii.gz" for name in FILES]
QUIET += [f"reported/{name}" for name in REPORTED]


@pytest.mark.parametrize("name", [*QUIET, "made-volumes/plain.nrrd", "made-volumes/plain.mha"])
def test_the_phantom_is_in_place_without_a_warning(name):
    volume = read_ct_file(FORMATS / name)
    assert_markers_in_place(volume, 0.5 if "shear-" in name else 0.1, BOXES)
    assert not volume.notes
    assert -1024 <= volume.voxels.min() <= -1000


@pytest.mark.parametrize(
    ("name", "note"),
    [
        ("made-missing-slice", "between S = -285 and -279"),
        ("made-truncated-file", "between S = -276 and -270"),
        ("made-volumes/shear-with-qform.nii.gz", "sform is used"),
        ("made-volumes/forms-disagree-code1.nii.gz", "differ by 50 mm"),
        ("made-volumes/forms-disagree-code2.nii.gz", "differ by 50 mm"),
    ],
)
def test_the_phantom_is_in_place_with_a_note(name, note):
    volume = read_ct_file(FORMATS / name)
    assert_markers_in_place(volume, 0.5, BOXES)
    assert note in " ".join(volume.notes)


@pytest.mark.parametrize(
    ("name", "landmark", "value"),
    [
        ("philips-tilt", (0.00, 101.48, 823.16), -553),
        ("siemens-tilt", (0.21, -152.80, -72.84), -973),
        ("ge-uneven", (-13.50, -5.20, 28.11), -781),
        ("dicomdir-disc", (-68.29, -139.09, 3.76), 44),
        ("slicer-seg-nrrd", (-1.90, 21.40, -170.25), 1),
    ],
)
def test_landmarks_of_real_scanners(name, landmark, value):
    volume = read_ct_file(FORMATS / name)
    index = np.rint(volume.to_index(landmark)).astype(int)
    np.testing.assert_allclose(volume.to_patient(index), landmark, atol=0.02)
    assert volume.voxels[tuple(index[::-1])] == value


@pytest.mark.parametrize(
    ("name", "count"),
    [
        *((f"made-two-phases{kind}", 2) for kind in ("", "-untagged", "-offset")),
        ("reported/phases-share-numbers", 2),
        ("made-volumes/4d-three.nii.gz", 3),
        ("made-volumes/three-phases.seq.nrrd", 3),
    ],
)
def test_phases_are_separate_volumes(name, count):
    with survey([FORMATS / name]) as found:
        volumes = [source.read_ct() for source in found.choose()]
    assert [(volume.size[2], volume.spacing[2]) for volume in volumes] == [(20, 3)] * count
    assert_markers_in_place(volumes[0], 0.1, BOXES)
    if count == 2:
        assert [set(volume.voxels[:, 20, 24]) for volume in volumes] == [{40}, {140}]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("siemens-bolus-tracking", "not a volume"),
        ("enhanced-ct-perfusion", "not Hounsfield"),
        ("mr-not-ct", "modality MR"),
        ("sr-tid1500", "a report"),
        ("made-8bit-dicom", "8 bits"),
        ("made-volumes/no-orientation.nii.gz", "left and right"),
        ("made-volumes/8bit-windowed.nii.gz", "8 bits"),
        ("made-volumes/normalised.nii.gz", "normalised"),
        ("made-volumes/offset-1024.nii.gz", "1024"),
        ("reported/metaimage-no-orientation/ct.mhd", "left and right"),
        ("reported/intercept-twice/ct.nii.gz", "offset .by -1024"),
        ("reported/offset-with-padding/ct.nii.gz", "offset .by 8192"),
        ("reported/tar-archive/study.tar.gz", "archive.*unpack"),
        ("reported/mhd-data-file/ct.mhd", "ct.raw, which is missing"),
    ],
)
def test_refusals(name, cause):
    with pytest.raises(InputError, match=cause):
        read_ct_file(FORMATS / name)


def test_a_stated_orientation_puts_left_and_right_in_place():
    volume = read_ct_file(FORMATS / "reported/metaimage-no-orientation/ct.mhd", orientation="RPS")
    a, b = (volume.to_patient(np.argwhere(volume.voxels == v).mean(0)[::-1]) for v in (1000, 1500))
    np.testing.assert_allclose(b - a, (44, 15, 18))


def test_real_phases_are_neither_shuffled_together_nor_joined():
    with survey([SHARED / "liver-three-phase" / "HCC_007.zip"]) as found:
        unenhanced, arterial, portal = (source.read_ct().voxels for source in found.sources)
    assert not any(map(mixes_phases, (unenhanced, arterial, portal, portal[::4])))
    assert mixes_phases(np.where(np.arange(75)[:, None, None] % 2, arterial, portal))
    noise = np.random.default_rng(0).normal(0, 15, portal[30:35].shape)
    assert show_the_same(portal[30:35], portal[30:35] + noise)
    assert not show_the_same(portal[30:35], arterial[30:35])


def test_a_latin_1_name():
    with survey([FORMATS / "made-non-ascii"]) as found:
        assert found.sources[0].patient.startswith("Müller^Phantom")


@pytest.mark.parametrize(
    ("name", "count"), [("three-boxes-lps", 3), ("three-boxes-ras", 3), ("no-center", 1)]
)
def test_markups(name, count):
    boxes = read_markup_boxes(FORMATS / "made-markups" / f"{name}.mrk.json")
    assert [box.cuboid.centre for box in boxes] == list(BOXES.values())[:count]
    assert {box.cuboid.size for box in boxes} == {(6, 7.5, 9)}


def test_a_rotated_box_becomes_the_cuboid_around_it():
    (box,) = read_markup_boxes(FORMATS / "made-markups" / "rotated-box.mrk.json")
    assert (box.cuboid.centre, box.cuboid.size) == (BOXES[1500], (22, 20, 9))
