import gzip
import os
import zlib
from dataclasses import replace

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from isal import isal_zlib
from scipy import ndimage
from scipy.spatial.transform import Rotation

from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.core.identity import ScanIdentity
from LiverLungCADLib.core.volume import Volume
from LiverLungCADLib.imaging.readers.volume_files import write_volume
from LiverLungCADLib.imaging.survey import read_ct_file, survey
from made_ct import (
    AFFINE,
    MARKERS,
    assert_markers_in_place,
    dicom_images,
    render,
    reordered,
    write_dicom,
)

SCAN = render()
TO_RAS = np.diag([-1, -1, 1, 1])
SUFFIXES = (".nii", ".nii.gz", ".nrrd", ".mha")


def nifti(path, voxels=SCAN.voxels, sform=AFFINE, qform=None, kind=nibabel.Nifti1Image):
    image = kind(voxels.T, None)
    image.header.set_zooms((*SCAN.spacing, 1)[: voxels.ndim])
    for form, affine in ((image.set_qform, qform), (image.set_sform, sform)):
        if affine is not None:
            form(TO_RAS @ affine, 1)
    nibabel.save(image, path)
    return path


@given(st.sampled_from(SUFFIXES), st.permutations(range(3)), st.tuples(*[st.booleans()] * 3))
def test_every_format_in_any_axis_order_is_the_same_scan(tmp_path, suffix, order, flips):
    write_volume(reordered(SCAN, order, flips), tmp_path / f"печень{suffix}")
    volume = read_ct_file(tmp_path / f"печень{suffix}")
    assert_markers_in_place(volume)
    assert ScanIdentity.of(volume).matches(ScanIdentity.of(SCAN))


@given(st.tuples(*[st.sampled_from([0, 180, 90, -35, 12.5])] * 3), st.sampled_from([1, -1]))
def test_a_qform_is_read_as_nibabel_wrote_it(tmp_path, angles, handedness):
    affine = AFFINE.copy()
    turn = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
    affine[:3, :3] = turn @ AFFINE[:3, :3] * (1, 1, handedness)
    volume = read_ct_file(nifti(tmp_path / "q.nii", sform=None, qform=affine))
    np.testing.assert_allclose(volume.affine, affine, atol=1e-3)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_shear_is_kept(tmp_path, suffix):
    affine = AFFINE.copy()
    affine[1, 2] = 1.0
    if "nii" in suffix:
        nifti(tmp_path / f"sheared{suffix}", render(affine).voxels, affine)
    else:
        write_volume(render(affine), tmp_path / f"sheared{suffix}")
    np.testing.assert_allclose(
        read_ct_file(tmp_path / f"sheared{suffix}").affine, affine, atol=1e-5
    )


def test_nifti_2_big_endian_and_upper_case_names(tmp_path):
    header = nibabel.Nifti2Header(endianness=">")
    header.set_data_dtype(np.int16)
    nibabel.save(
        nibabel.Nifti2Image(SCAN.voxels.T * 1.0, TO_RAS @ AFFINE, header), tmp_path / "a.nii"
    )
    write_volume(SCAN, tmp_path / "a.nrrd")
    for old, new in (("a.nii", "B.NII"), ("a.nrrd", "B.NRRD")):
        np.testing.assert_array_equal(
            read_ct_file((tmp_path / old).rename(tmp_path / new)).voxels, SCAN.voxels
        )


def test_the_sform_wins_and_a_difference_is_reported(tmp_path):
    volume = read_ct_file(nifti(tmp_path / "a.nii", qform=SCAN.moved((30, 40, 0)).affine))
    assert_markers_in_place(volume)
    assert "differ by 50 mm" in volume.notes[0]


def test_no_orientation_is_refused_until_it_is_stated(tmp_path):
    path = nifti(tmp_path / "a.nii", sform=None)
    with pytest.raises(InputError, match="left and right are unknown"):
        read_ct_file(path)
    with pytest.raises(InputError, match="one each of"):
        read_ct_file(path, orientation="LRS")
    assert read_ct_file(path, orientation="ras").affine.diagonal().tolist() == [-2, -2.5, 3, 1]


def test_nan_is_air(tmp_path):
    voxels = np.where(SCAN.voxels == -1000, np.nan, SCAN.voxels).astype(np.float32)
    np.testing.assert_array_equal(
        read_ct_file(nifti(tmp_path / "a.nii", voxels)).voxels, SCAN.voxels
    )


def test_a_file_with_several_volumes(tmp_path):
    phases = np.stack([render(body=body).voxels for body in (40, 90, 140)])
    sitk.WriteImage(
        sitk.GetImageFromArray(np.moveaxis(phases, 0, -1), True), tmp_path / "a.seq.nrrd"
    )
    for path in (nifti(tmp_path / "a.nii.gz", phases), tmp_path / "a.seq.nrrd"):
        with survey([path]) as found:
            np.testing.assert_array_equal([one.read_ct().voxels for one in found.choose()], phases)


def test_files_found_in_a_folder_are_not_taken_for_one_patient(tmp_path):
    paths = [nifti(tmp_path / name) for name in ("a.nii", "b.nii")]
    with survey(paths) as named, survey([tmp_path]) as found:
        assert len(named.choose()) == 2
        with pytest.raises(InputError, match="may be of different patients"):
            found.choose()


@pytest.mark.parametrize(
    ("voxels", "cause"),
    [
        (SCAN.voxels + 1024, "offset"),
        (np.pad(SCAN.voxels + 1024, 4, constant_values=-2000), "offset"),
        (np.pad(SCAN.voxels + 8192, 4, constant_values=-8192), "offset .by 8192"),
        (SCAN.voxels - 1024, "offset .by -1024"),
        (SCAN.voxels.clip(0, 255), "8 bits"),
        (SCAN.voxels / 1000, "normalised"),
        (SCAN.voxels * 0, "same value"),
        (SCAN.voxels[:1], "not a volume"),
    ],
)
def test_what_is_not_ct_is_refused_with_the_cause(tmp_path, voxels, cause):
    with pytest.raises(InputError, match=cause):
        read_ct_file(nifti(tmp_path / "a.nii", voxels))


def test_ct_that_was_clipped_to_a_soft_tissue_window_is_accepted(tmp_path):
    assert read_ct_file(nifti(tmp_path / "a.nii", SCAN.voxels.clip(-40, 160))).voxels.min() == -40


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("share", [0, 0.05, 0.8])
def test_a_truncated_file_is_refused_by_name(tmp_path, suffix, share):
    noise = np.random.default_rng(0).integers(0, 9, SCAN.voxels.shape, np.int16)
    write_volume(replace(SCAN, voxels=SCAN.voxels + noise), path := tmp_path / f"cut{suffix}")
    os.truncate(path, int(share * path.stat().st_size))
    with pytest.raises(InputError, match=path.name):
        read_ct_file(path)


def test_a_header_past_the_limit_is_refused_before_reading(tmp_path):
    header = nibabel.load(nifti(tmp_path / "a.nii")).header
    header.set_data_shape((4000, 4000, 4000))
    header["vox_offset"] = 352
    (tmp_path / "huge.nii").write_bytes(header.binaryblock + bytes(4))
    with pytest.raises(InputError, match="limit"):
        read_ct_file(tmp_path / "huge.nii")


def test_convert_writes_what_the_product_reads(tmp_path, run):
    folder = write_dicom(dicom_images(reordered(SCAN, (0, 2, 1))), tmp_path / "coronal")
    run("convert", folder, tmp_path / "out.nii.gz")
    image = nibabel.as_closest_canonical(nibabel.load(tmp_path / "out.nii.gz"))
    np.testing.assert_array_equal(image.get_fdata()[::-1, ::-1].T, SCAN.voxels)
    assert (
        "no volume 2" in run("convert", folder, tmp_path / "b.nii", "--volume", 2, status=2).output
    )
    assert not (tmp_path / "b.nii").exists()


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("tilt", [(0, 1.25), (0, -1.25), (2, 2.5)])
def test_a_converted_tilted_scan_opens_in_place_with_itk(tmp_path, run, suffix, tilt):
    affine = AFFINE.copy()
    affine[:2, 2] = tilt
    affine[:2, 3] -= np.multiply(tilt, 8)
    scan = render(affine)
    run("convert", write_dicom(dicom_images(scan), tmp_path / "ct"), tmp_path / f"a{suffix}")
    image = sitk.ReadImage(tmp_path / f"a{suffix}")
    weights = [(voxels - 500.0).clip(0) for voxels in (sitk.GetArrayFromImage(image), scan.voxels)]
    written, given = (ndimage.center_of_mass(weight)[::-1] for weight in weights)
    place = image.TransformContinuousIndexToPhysicalPoint(written)
    np.testing.assert_allclose(place, scan.to_patient(given), atol=0.7)


def test_a_sheared_mask_keeps_its_values_in_nifti(tmp_path):
    affine = AFFINE.copy()
    affine[1, 2] = 1.0
    voxels = render(affine).voxels
    write_volume(Volume(voxels.clip(40).astype(np.uint16), affine), tmp_path / "a.nii")
    written = sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "a.nii"))
    assert [(written == value).sum() for value in MARKERS] == [(voxels == v).sum() for v in MARKERS]


def test_nifti_as_other_programs_leave_it(tmp_path):
    content = nifti(tmp_path / "a.nii").read_bytes()
    (tmp_path / "no-offset.nii").write_bytes(content[:108] + bytes(4) + content[112:])
    (tmp_path / "unpacked.nii.gz").write_bytes(content)
    (tmp_path / "packed.nii").write_bytes(gzip.compress(content))
    nifti(tmp_path / "pair.hdr", kind=nibabel.Nifti1Pair)
    for name in ("no-offset.nii", "unpacked.nii.gz", "packed.nii", "pair.hdr", "pair.img"):
        assert ScanIdentity.of(read_ct_file(tmp_path / name)).matches(ScanIdentity.of(SCAN)), name
    (tmp_path / "pair.img").unlink()
    with pytest.raises(InputError, match=r"pair\.img, which is missing"):
        read_ct_file(tmp_path / "pair.hdr")


def test_analyze_has_no_orientation(tmp_path):
    nibabel.save(nibabel.AnalyzeImage(SCAN.voxels.T, TO_RAS @ AFFINE), tmp_path / "a.hdr")
    with pytest.raises(InputError, match="left and right"):
        read_ct_file(tmp_path / "a.hdr")


def detached(folder, name, *lines):
    (folder / "ct.raw").write_bytes(SCAN.voxels.astype("<i2").tobytes())
    nrrd = ["NRRD0004", "type: short", "dimension: 3", "sizes: 48 40 20", "endian: little"]
    nrrd += ["encoding: raw", *lines, "data file: ct.raw"]
    meta = ["NDims = 3", "DimSize = 48 40 20", "ElementType = MET_SHORT"]
    meta += [*lines, "ElementDataFile = ct.raw"]
    (folder / name).write_text("\n".join([*(meta if "mhd" in name.lower() else nrrd), ""]))
    return folder / name


META_GRID = ("ElementSpacing = 2 2.5 3", "Offset = -40 -20 -100")
META_AXES = "TransformMatrix = 1 0 0 0 1 0 0 0 1"
NRRD_GRID = ("space directions: (2,0,0) (0,2.5,0) (0,0,3)", "space origin: (-40,-20,-100)")
NRRD_IN_CM = ("space directions: (.2,0,0) (0,.25,0) (0,0,.3)", "space origin: (-4,-2,-10)")


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("CT.MHD", (*META_GRID, META_AXES)),
        ("ct.mhd", (*META_GRID, "AnatomicalOrientation = RAI")),
        ("CT.NHDR", ("space: LPS", *NRRD_GRID)),
        ("ct.nhdr", ("space: LPS", *NRRD_IN_CM, 'space units: "cm" "cm" "cm"')),
        ("ct.nhdr", ("space: LPS", *NRRD_GRID, "space units:" + ' "millimeters"' * 3)),
    ],
)
def test_detached_headers(tmp_path, name, lines):
    header = detached(tmp_path, name, *lines)
    assert_markers_in_place(read_ct_file(header))
    data = (tmp_path / "ct.raw").rename(tmp_path / "CT.RAW")
    assert_markers_in_place(read_ct_file(header))
    data.unlink()
    with pytest.raises(InputError, match=r"ct\.raw, which is missing"):
        read_ct_file(header)


@pytest.mark.parametrize(
    ("name", "lines", "cause"),
    [
        ("ct.mhd", META_GRID, "left and right"),
        ("ct.mhd", (*META_GRID, "AnatomicalOrientation = LPI"), "left and right"),
        ("ct.nhdr", ("space: scanner-xyz", *NRRD_GRID), "left and right"),
        ("ct.nhdr", ("spacings: 2 2.5 3",), "left and right"),
        ("ct.mhd", (META_AXES,), "no voxel spacing"),
        ("ct.nhdr", ("space: LPS", *NRRD_GRID, 'space units: "in" "in" "in"'), '"in"'),
    ],
)
def test_geometry_that_a_header_leaves_out_is_not_guessed(tmp_path, name, lines, cause):
    with pytest.raises(InputError, match=cause):
        read_ct_file(detached(tmp_path, name, *lines))
    if cause == "left and right":
        stated = read_ct_file(tmp_path / name, orientation="RPS")
        assert stated.affine.diagonal().tolist() == [-2, 2.5, 3, 1]


def test_a_crop_of_lung_is_not_taken_for_an_offset(tmp_path):
    voxels = np.random.default_rng(0).normal(-900, 90, SCAN.voxels.shape).astype(np.int16)
    assert read_ct_file(nifti(tmp_path / "a.nii", voxels)).voxels.max() == voxels.max()


@pytest.mark.parametrize("inflater", [isal_zlib, zlib], ids=["as installed", "as in Slicer"])
@given(
    st.lists(st.integers(0, 80_000), max_size=3), st.integers(0, 9), st.sampled_from([999, 2**22])
)
def test_gzip_in_any_members_and_pieces_gives_the_same_voxels(
    tmp_path_factory, inflater, cuts, zeros, piece
):
    """bgzip writes many members, and tapes pad with zeros."""
    nifti(plain := tmp_path_factory.mktemp("gzip") / "ct.nii")
    parts = np.split(np.frombuffer(plain.read_bytes(), np.uint8), sorted(cuts))
    packed = bytes(zeros * 100).join(gzip.compress(part.tobytes()) for part in parts)
    (path := plain.with_suffix(".nii.gz")).write_bytes(packed + bytes(zeros))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("LiverLungCADLib.imaging.readers.nifti.PIECE_BYTES", piece)
        patch.setattr("LiverLungCADLib.imaging.readers.nifti.inflater", inflater)
        np.testing.assert_array_equal(read_ct_file(path).voxels, SCAN.voxels)
        for damaged in (packed[:-3], packed[:-6] + bytes([packed[-6] ^ 1]) + packed[-5:]):
            path.write_bytes(damaged)
            with pytest.raises(InputError, match=r"damaged or cut short|cannot be read"):
                read_ct_file(path)
