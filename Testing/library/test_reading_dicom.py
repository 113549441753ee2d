import copy
import os
import shutil
import zipfile
from dataclasses import replace

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.core.volume import grid_affine
from LiverLungCADLib.imaging.readers import limits
from LiverLungCADLib.imaging.survey import read_ct_file, survey
from made_ct import AFFINE, assert_markers_in_place, dicom_images, render, reordered, write_dicom

SCAN = render()


def surveyed(folder):
    with survey([folder]) as found:
        return [source.read_ct() for source in found.sources], " ".join(found.left_out)


@given(st.permutations(range(3)), st.tuples(*[st.booleans()] * 3), st.permutations(range(48)))
def test_any_plane_direction_and_numbering(tmp_path_factory, order, flips, numbers):
    images = dicom_images(reordered(SCAN, order, flips), SpacingBetweenSlices=-3)
    for image, number in zip(images, numbers, strict=False):
        image.InstanceNumber = number
    volume = read_ct_file(write_dicom(images, tmp_path_factory.mktemp("series")))
    np.testing.assert_array_equal(volume.in_standard_order().voxels, SCAN.voxels)
    assert_markers_in_place(volume)
    assert not volume.notes


@given(st.floats(-25, 25))
def test_a_tilted_gantry_shears_the_grid(tmp_path_factory, degrees):
    affine = AFFINE.copy()
    affine[1:3, 1] = 2.5 * np.cos(np.radians(degrees)), 2.5 * np.sin(np.radians(degrees))
    volume = read_ct_file(
        write_dicom(dicom_images(render(affine)), tmp_path_factory.mktemp("tilt"))
    )
    np.testing.assert_allclose(volume.affine, affine, atol=1e-4)


@given(st.sets(st.integers(1, 18), min_size=1, max_size=5))
def test_missing_slices_are_reported_and_move_nothing(tmp_path_factory, missing):
    images = [image for k, image in enumerate(dicom_images(SCAN)) if k not in missing]
    volume = read_ct_file(write_dicom(images, tmp_path_factory.mktemp("gaps")))
    present = [k for k in range(20) if k not in missing]
    np.testing.assert_allclose(volume.affine, AFFINE, atol=1e-6)
    np.testing.assert_array_equal(volume.voxels[present], SCAN.voxels[present])
    assert "missing" in volume.notes[0]


def test_a_change_of_slice_step_moves_nothing(tmp_path):
    fine = dicom_images(render(grid_affine((2, 2.5, 1), AFFINE[:3, 3]), (48, 40, 58)))
    volume = read_ct_file(write_dicom(fine[:18:3] + fine[18::2], tmp_path))
    assert_markers_in_place(volume, tolerance_mm=1.0)


def test_rounded_positions_and_step_and_shoot_are_one_quiet_volume(tmp_path):
    images = dicom_images(SCAN)
    for k, image in enumerate(images):
        image.AcquisitionNumber = 5 - k // 4
        image.ImagePositionPatient[2] = round(image.ImagePositionPatient[2] + 0.01 * (k % 2), 2)
    (volume,), left_out = surveyed(write_dicom(images, tmp_path))
    assert_markers_in_place(volume)
    assert not volume.notes and not left_out


@pytest.mark.parametrize("offset", [0, 1.5, 3, 9])
@pytest.mark.parametrize("tagged", [True, False])
@pytest.mark.parametrize("turned_round", [True, False])
def test_two_passes_in_one_series_are_two_volumes(tmp_path, offset, tagged, turned_round):
    first = dicom_images(SCAN)
    second = dicom_images(
        render(body=140).moved((0, 0, offset)),
        SeriesInstanceUID=first[0].SeriesInstanceUID,
        AcquisitionNumber=2 if tagged else 1,
    )
    for number, image in enumerate(second[::-1] if turned_round else second, 21):
        image.InstanceNumber = number
    volumes, _ = surveyed(write_dicom(second + first, tmp_path))
    assert [(v.size[2], v.spacing[2], v.voxels[0, 19, 22]) for v in volumes] == [
        (20, 3, 40),
        (20, 3, 140),
    ]
    with pytest.raises(InputError, match="The volumes are"):
        read_ct_file(tmp_path)


def test_phases_with_alternating_numbers_are_two_volumes(tmp_path):
    passes = [dicom_images(render(body=body), SeriesInstanceUID="2.25.3") for body in (40, 140)]
    images = [image for pair in zip(*passes, strict=True) for image in pair]
    for number, image in enumerate(images):
        image.InstanceNumber = number
    volumes, _ = surveyed(write_dicom(images, tmp_path))
    assert [set(volume.voxels[:, 10, 22]) for volume in volumes] == [{40}, {140}]


def two_phases(offset=0):
    volumes = (SCAN, render(body=140).moved((0, 0, offset)))
    return [dicom_images(volume, SeriesInstanceUID="2.25.3") for volume in volumes]


def shuffled(images):
    return [images[n] for n in np.random.default_rng(0).permutation(len(images))]


@pytest.mark.parametrize("offset", [0, 1.5, 9])
@pytest.mark.parametrize(
    ("keyword", "values"),
    [
        ("AcquisitionTime", ("101500", "101545.25")),
        ("AcquisitionDateTime", ("20200101101500", "20200101101545")),
        ("SeriesNumber", (2, 3)),
    ],
)
def test_phases_that_share_their_numbers_are_told_apart(tmp_path, offset, keyword, values):
    passes = two_phases(offset)
    for images, value in zip(passes, values, strict=True):
        for image in images:
            setattr(image, keyword, value)
    volumes, _ = surveyed(write_dicom(shuffled(passes[0] + passes[1]), tmp_path))
    assert [volume.voxels[:, 10, 22].tolist() for volume in volumes] == [[40] * 20, [140] * 20]


@pytest.mark.parametrize("offset", [0, 1.5, 9])
@pytest.mark.parametrize("one_uid", [False, True])
def test_phases_that_nothing_tells_apart_are_refused(tmp_path, offset, one_uid):
    first, second = two_phases(offset)
    for image in (first + second) * one_uid:
        image.SOPInstanceUID = "2.25.4"
    with pytest.raises(InputError, match="each phase as a series of its own"):
        read_ct_file(write_dicom(shuffled(first + second), tmp_path), 1)


def test_a_series_stored_twice_under_new_uids_is_one_volume(tmp_path):
    images = [image for _ in range(2) for image in dicom_images(SCAN, SeriesInstanceUID="2.25.3")]
    np.testing.assert_array_equal(read_ct_file(write_dicom(images, tmp_path)).voxels, SCAN.voxels)


def test_odd_slices_before_even_ones_are_one_volume(tmp_path):
    images = dicom_images(SCAN)
    for number, image in enumerate(images[::2] + images[1::2]):
        image.InstanceNumber = number
    np.testing.assert_array_equal(read_ct_file(write_dicom(images, tmp_path)).voxels, SCAN.voxels)


@pytest.mark.parametrize(
    ("body", "noise", "slices"), [(40, 0, [20]), (40, 12, [20]), (90, 0, [13, 12])]
)
def test_overlapping_passes_are_joined_if_their_shared_images_match(tmp_path, body, noise, slices):
    later = render(body=body)
    grain = np.random.default_rng(0).normal(0, noise, later.voxels.shape).round()
    later = replace(later, voxels=later.voxels + grain)
    images = dicom_images(SCAN, SeriesInstanceUID="2.25.3")[:13]
    images += dicom_images(later, SeriesInstanceUID="2.25.3", AcquisitionNumber=2)[8:]
    volumes, _ = surveyed(write_dicom(images, tmp_path))
    assert [volume.size[2] for volume in volumes] == slices


@pytest.mark.parametrize(
    "keyword", ["SeriesInstanceUID", "FrameOfReferenceUID", "StudyInstanceUID"]
)
def test_a_uid_for_each_slice(tmp_path, keyword):
    images = dicom_images(SCAN)
    for number, image in enumerate(images, 100):
        setattr(image, keyword, f"2.25.{number}")
    if keyword.startswith("Study"):
        with pytest.raises(InputError, match="its own Study Instance UID"):
            read_ct_file(write_dicom(images, tmp_path))
    else:
        assert_markers_in_place(read_ct_file(write_dicom(images, tmp_path)))


@pytest.mark.parametrize("units", ["Houndsfield Unit", "H.U.", "hu", "Unspecified"])
def test_decimal_commas_and_spellings_of_hounsfield(tmp_path, units):
    for path in write_dicom(dicom_images(SCAN, RescaleType=units), tmp_path).iterdir():
        content = path.read_bytes()
        assert b"2.5\\2.0" in content
        path.write_bytes(content.replace(b"2.5\\2.0", b"2,5\\2,0").replace(b"-40.0", b"-40,0"))
    assert_markers_in_place(read_ct_file(tmp_path))


def test_an_original_comes_before_a_finer_derived_series(tmp_path):
    fine = render(grid_affine((2, 2.5, 2), AFFINE[:3, 3]), (48, 40, 30))
    derived = dicom_images(fine, ImageType=["DERIVED", "SECONDARY", "AXIAL"])
    write_dicom(derived + dicom_images(SCAN, SeriesNumber=2), tmp_path)
    assert read_ct_file(tmp_path).size[2] == 20
    with survey([tmp_path]) as found:
        assert min(found.sources, key=lambda source: source.preference).slices == 20


def test_a_disc_named_by_its_index_and_an_archive_that_is_no_zip(tmp_path):
    write_dicom(dicom_images(SCAN), tmp_path / "disc" / "PT0")
    (tmp_path / "disc" / "DICOMDIR").touch()
    assert_markers_in_place(read_ct_file(tmp_path / "disc" / "DICOMDIR"))
    shutil.make_archive(tmp_path / "study", "gztar", tmp_path / "disc")
    with pytest.raises(InputError, match="unpack it first"):
        read_ct_file(tmp_path / "study.tar.gz")


@pytest.mark.parametrize("new_uid", [False, True])
@pytest.mark.parametrize("number", [8, 21])
def test_a_duplicate_is_left_out(tmp_path, new_uid, number):
    images = dicom_images(SCAN)
    twin = copy.deepcopy(images[7])
    twin.SOPInstanceUID, twin.InstanceNumber = "2.25.9" if new_uid else twin.SOPInstanceUID, number
    (volume,), left_out = surveyed(write_dicom([*images, twin], tmp_path))
    np.testing.assert_array_equal(volume.voxels, SCAN.voxels)
    assert "0021.dcm" in left_out


def test_what_lies_beside_the_images_is_named_and_left_out(tmp_path):
    images = dicom_images(SCAN)
    series = images[0].SeriesInstanceUID
    scout = dicom_images(SCAN, SeriesInstanceUID=series, ImageType=["ORIGINAL", "", "LOCALIZER"])[0]
    dose_sheet = dicom_images(SCAN)[0]
    del dose_sheet.ImagePositionPatient
    others = [dicom_images(SCAN, Modality=kind)[0] for kind in ("SEG", "RTSTRUCT", "SR")]
    write_dicom([*images, scout, dose_sheet, *others], tmp_path)
    (tmp_path / "README.TXT").write_text("A viewer is on the disc")
    (volume,), left_out = surveyed(tmp_path)
    np.testing.assert_array_equal(volume.voxels, SCAN.voxels)
    for what in ("scout", "dose sheet", "segmentation", "RTSTRUCT", "report", "README.TXT"):
        assert what in left_out


def test_the_finest_reconstruction_is_chosen(tmp_path):
    thick = render(grid_affine((2, 2.5, 9), AFFINE[:3, 3]), (48, 40, 7))
    write_dicom(dicom_images(thick) + dicom_images(SCAN, SeriesNumber=2), tmp_path)
    assert (read_ct_file(tmp_path).size[2], read_ct_file(tmp_path, 1).size[2]) == (20, 7)


@pytest.mark.parametrize("other", [{"PatientID": "MADE-2"}, {"StudyInstanceUID": "2.25.8"}])
def test_patients_and_studies_are_listed_and_never_mixed(tmp_path, other):
    write_dicom(dicom_images(SCAN) + dicom_images(render(body=90), **other), tmp_path)
    with survey([tmp_path]) as found:
        for numbers in ([], [1, 2]):
            with pytest.raises(InputError, match=r"(?s)several patients.*1: .*2: "):
                found.choose(numbers)
        assert found.choose([2])[0].read_ct().voxels[0, 19, 22] == 90


def test_rescaling_padding_and_unused_bits(tmp_path):
    images = dicom_images(SCAN, PixelRepresentation=0, BitsStored=12, HighBit=11)
    for k, image in enumerate(images):
        image.RescaleSlope, image.RescaleIntercept = 1 + k % 2, -1024 - 2 * k
        stored = (SCAN.voxels[k] - image.RescaleIntercept) // image.RescaleSlope
        stored[:2] = 4095
        image.add_new("PixelPaddingValue", "US", 4095)
        image.PixelData = (stored.astype("<u2") | 0x8000).tobytes()
    volume = read_ct_file(write_dicom(images, tmp_path))
    np.testing.assert_array_equal(volume.voxels[:, 2:], SCAN.voxels[:, 2:])
    assert (volume.voxels[:, :2] == -1024).all()


@pytest.mark.parametrize("syntax", ["RLE", "deflate", "JPEG", "JPEG2000", "no preamble"])
def test_transfer_syntaxes_are_exact(tmp_path, syntax):
    folder = tmp_path / "Müller 肺 печень"
    folder.mkdir()
    for k, image in enumerate(dicom_images(SCAN)):
        if syntax == "RLE":
            image.compress(pydicom.uid.RLELossless)
        elif syntax == "deflate":
            image.file_meta.TransferSyntaxUID = pydicom.uid.DeflatedExplicitVRLittleEndian
        elif syntax.startswith("JPEG"):
            plane = sitk.GetImageFromArray(SCAN.voxels[k] + 1024)
            sitk.WriteImage(plane, tmp_path / "plane.dcm", True, compressor=syntax)
            packed = pydicom.dcmread(tmp_path / "plane.dcm")
            image["PixelData"] = packed["PixelData"]
            image.file_meta.TransferSyntaxUID = packed.file_meta.TransferSyntaxUID
            assert image.file_meta.TransferSyntaxUID.is_compressed
        if syntax == "no preamble":
            del image.file_meta
            image.save_as(folder / f"IM{k}", implicit_vr=True)
        else:
            image.save_as(folder / f"IM{k}", enforce_file_format=True)
    np.testing.assert_array_equal(read_ct_file(folder).voxels, SCAN.voxels)


@pytest.mark.parametrize("order", [range(19, -1, -1), [*range(0, 20, 2), *range(1, 20, 2)]])
def test_a_multi_frame_file(tmp_path, order):
    def item(**values):
        dataset = pydicom.Dataset()
        dataset.update(values)
        return [dataset]

    images = [dicom_images(SCAN, RescaleType="US")[k] for k in order]
    whole = copy.deepcopy(images[0])
    whole.NumberOfFrames, whole.PixelData = 20, b"".join(image.PixelData for image in images)
    whole.SharedFunctionalGroupsSequence = item(PixelMeasuresSequence=item(PixelSpacing=[2.5, 2]))
    whole.PerFrameFunctionalGroupsSequence = [
        item(PlanePositionSequence=item(ImagePositionPatient=image.ImagePositionPatient))[0]
        for image in images
    ]
    del whole.ImagePositionPatient, whole.PixelSpacing
    assert_markers_in_place(read_ct_file(write_dicom([whole], tmp_path)))


@pytest.mark.parametrize("kept_bytes", [150, 500, 2000])
def test_a_truncated_file_is_named_and_reported(tmp_path, kept_bytes):
    os.truncate(write_dicom(dicom_images(SCAN), tmp_path) / "0020.dcm", kept_bytes)
    (volume,), left_out = surveyed(tmp_path)
    assert "0020.dcm" in left_out
    assert "damaged" in volume.notes[0]
    assert_markers_in_place(volume)


def test_a_zip_inside_a_folder(tmp_path):
    write_dicom(dicom_images(SCAN), tmp_path / "study" / "DICOM" / "SE0")
    shutil.make_archive(tmp_path / "disc" / "study", "zip", tmp_path / "study")
    assert_markers_in_place(read_ct_file(tmp_path / "disc"))


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ({"Modality": "MR"}, "modality MR"),
        ({"BitsAllocated": 8, "BitsStored": 8}, "8 bits"),
        ({"RescaleType": "MGML"}, "not Hounsfield"),
        ({"RescaleIntercept": 0}, "offset"),
        ({"RescaleIntercept": -2048}, "applied twice"),
        ({"ImageType": ["DERIVED", "PRIMARY", "AXIAL", "CT_SOM5 MIP"]}, "projection"),
        ({"ImageType": ["DERIVED", "SECONDARY", "MIP_THIN"]}, "projection"),
        ({"ImageType": ["DERIVED", "SECONDARY"], "SeriesDescription": "Ax MinIP 8"}, "projection"),
        ({"ImagePositionPatient": [0, 0, 5]}, "not a volume"),
        ({"PixelSpacing": [0, 0]}, "pixel spacing"),
        ({"Rows": 60_000, "Columns": 60_000}, "limit"),
    ],
)
def test_refusals_name_the_cause(tmp_path, tags, cause):
    with pytest.raises(InputError, match=cause):
        read_ct_file(write_dicom(dicom_images(SCAN, **tags), tmp_path))


def test_limits_on_files_and_unpacked_size(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "large.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("zeros", bytes(2000))
    monkeypatch.setattr(limits, "MOST_UNPACKED_BYTES", 1000)
    monkeypatch.setattr(limits, "MOST_FILES", 10)
    with pytest.raises(InputError, match="unpacks to more than"):
        read_ct_file(tmp_path / "large.zip")
    with pytest.raises(InputError, match="More than 10 files"):
        read_ct_file(write_dicom(dicom_images(SCAN), tmp_path / "series"))


def test_three_thousand_slices(tmp_path):
    voxels = np.resize(np.arange(-1000, 1001, dtype=np.int16), (3000, 4, 4))
    tall = replace(SCAN, voxels=voxels, affine=grid_affine((1, 1, 0.625), (0, 0, -900)))
    volume = read_ct_file(write_dicom(dicom_images(tall), tmp_path))
    np.testing.assert_array_equal(volume.voxels, voxels)
    assert volume.bounds == tall.bounds
