"""Masks in the forms in which other programs write them."""

import gzip
import json
from dataclasses import replace

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from test_export_sr import EVERYWHERE

import LiverLungCADLib as cad
from LiverLungCADLib.api.reading import read_ct
from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.core.labels import Labels
from LiverLungCADLib.core.volume import Volume, grid_affine
from LiverLungCADLib.datasets.layouts import read_data_set
from LiverLungCADLib.imaging.readers.nifti import FLIP_RAS_LPS
from LiverLungCADLib.imaging.readers.volume_files import write_volume
from LiverLungCADLib.imaging.resample import as_itk_image
from LiverLungCADLib.importers.findings import import_findings
from LiverLungCADLib.importers.mask_files import read_segments
from LiverLungCADLib.util.tables import read_rows
from made_ct import SHARED, dicom_images, needs_shared_data, render, write_dicom
from made_masks import ALTERED, ANATOMY, scans_at, write_rt_struct, write_seg

SCAN = render(size=(47, 39, 20))
VOXEL_ML = SCAN.voxel_ml
FORMS = SHARED / "formats" / "labels"


def block(planes, rows=slice(10, 14), columns=slice(10, 15)):
    voxels = np.zeros(SCAN.voxels.shape, np.uint8)
    voxels[planes, rows, columns] = 1
    return voxels


FIRST, SECOND = block(slice(2, 7)), block(slice(12, 15), slice(20, 22))
BOTH = [100, 30]


def lesions(mask, ct=SCAN, organ="liver"):
    scans = scans_at(ct)
    into = Labels(tuple(scan.record for scan in scans))
    labels = import_findings(mask, into, organ, EVERYWHERE, "me", scans=scans)
    return [finding.outline.unpack() for finding in labels.of(organ).findings]


def volumes_ml(*arguments):
    return sorted((m.voxels.sum() * m.voxel_ml for m in lesions(*arguments)), reverse=True)


def voxel_counts(*arguments):
    return [round(ml / VOXEL_ML) for ml in volumes_ml(*arguments)]


def mass(pixels, label="Tumor"):
    return label, ALTERED, "Mass", pixels


@pytest.mark.parametrize(
    "form",
    [
        {},
        {"measures": {"SliceThickness": 1.5}},
        {"measures": {"SliceThickness": 5}},
        {"measures": {"SpacingBetweenSlices": 1}},
        {"padded": True},
        {"placed": False},
        {"StudyInstanceUID": "2.25.99"},
    ],
)
@pytest.mark.parametrize("missing", [None, 4])
def test_a_segs_frames_lie_on_the_scans_slices(tmp_path, form, missing):
    kept = [plane for plane in range(20) if plane != missing]
    every = dicom_images(SCAN)
    ct = write_dicom(images := [every[plane] for plane in kept], tmp_path / "ct")
    path = write_seg(tmp_path / "s.dcm", images, [mass((FIRST | SECOND)[kept])], **form)
    assert voxel_counts(path, ct) == BOTH
    path = write_seg(path, images, [mass(block([2, 9, 16])[kept])], **form)
    assert voxel_counts(path, ct) == [20, 20, 20]


def test_a_seg_on_thicker_slices_keeps_its_lesion_whole(tmp_path):
    ct = write_dicom(images := dicom_images(SCAN), tmp_path / "ct")
    stated = {"SpacingBetweenSlices": 6}
    path = write_seg(tmp_path / "s.dcm", images, [mass(block([2, 4, 6]))], measures=stated)
    assert voxel_counts(path, ct) == [120]


def test_codes_decide_where_names_do_not(tmp_path):
    ct = write_dicom(images := dicom_images(SCAN), tmp_path / "ct")
    segments = [
        mass(FIRST, "Segment 1"),
        mass(SECOND, "Mine"),
        ("Segment 3", ANATOMY, "Lung", block(9)),
        ("Thy", ANATOMY, "Thymus", block(17)),
    ]
    assert voxel_counts(write_seg(tmp_path / "s.dcm", images, segments), ct) == BOTH
    other = write_dicom(dicom_images(SCAN, StudyInstanceUID="2.25.8"), tmp_path / "other")
    with pytest.raises(InputError, match="another scan"):
        lesions(tmp_path / "s.dcm", other)


def square(plane, first, last):
    corners = [(first, first), (last, first), (last, last), (first, last)]
    return SCAN.to_patient([(i - 0.5, j - 0.5, plane) for i, j in corners])


def test_an_rt_structure_set_is_filled_with_its_holes_for_import_and_training(tmp_path):
    ct = write_dicom(images := dicom_images(SCAN), tmp_path / "p" / "ct")
    ring = [square(plane, *ends) for plane in (4, 5) for ends in ((10, 16), (12, 14))]
    structures = [
        ("Patient", "EXTERNAL", [square(plane, 2, 35) for plane in range(20)]),
        ("Target", "GTV", ring),
        ("PTV tumour", "PTV", [square(plane, 8, 18) for plane in range(3, 7)]),
    ]
    path = write_rt_struct(tmp_path / "p" / "rs.dcm", images, structures)
    assert voxel_counts(path, ct) == voxel_counts(path) == [64]
    (lesion,) = read_data_set(tmp_path).scans[0].read().lesions
    assert lesion.cuboid == SCAN.cuboid_between((10, 10, 4), (16, 16, 6))


def nifti(voxels, affine=SCAN.affine):
    return nibabel.Nifti1Image(voxels.T, FLIP_RAS_LPS @ affine)


def test_names_in_a_nifti_extension_count_in_a_file_and_in_memory(tmp_path):
    image = nifti(block(9) + 2 * (FIRST | SECOND))
    rows = '<Label Key="1">liver_vessels</Label><Label Key="2"><![CDATA[liver_tumor]]></Label>'
    table = f"<CaretExtension><LabelTable>{rows}</LabelTable></CaretExtension>"
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension(0, table.encode()))
    nibabel.save(image, path := tmp_path / "m.nii.gz")
    assert voxel_counts(path) == voxel_counts(image) == BOTH


@pytest.mark.parametrize(
    "image",
    [
        nifti(np.where(FIRST | SECOND, np.float32(1), np.float32("nan"))),
        nifti(np.stack([1 - (FIRST | SECOND), FIRST, SECOND])),
        nifti(np.stack([FIRST, SECOND])),
        nifti(np.pad(FIRST | SECOND, 3), SCAN.moved(-3 * SCAN.spacing).affine),
        nifti((FIRST | SECOND)[2:16], SCAN.moved((0, 0, 6)).affine),
        nifti((FIRST | SECOND)[:16].repeat(2, 0), grid_affine((2, 2.5, 1.5), (-40, -20, -100.75))),
    ],
    ids=["nan", "one-hot", "channels", "padded", "cropped", "finer"],
)
def test_a_label_map_may_have_another_field_or_channels(tmp_path, image):
    nibabel.save(image, path := tmp_path / "m.nii")
    assert voxel_counts(path) == voxel_counts(image) == BOTH


def test_a_segmentation_needs_no_layers_and_may_be_flat_or_empty(tmp_path):
    flat = Volume((block(3) + 2 * block(3, slice(20, 30)))[3:4], SCAN.moved((0, 0, 9)).affine)
    image, path = as_itk_image(flat), tmp_path / "a.seg.nrrd"
    lung = "TerminologyEntry:list~SCT^123037004^Anatomical Structure~SCT^39607008^Lung~^^|"
    fields = {"0_Name": "Nodule", "0_LabelValue": "1", "1_Name": "Segment_2", "1_LabelValue": "2"}
    for key, text in (fields | {"1_Tags": lung}).items():
        image.SetMetaData(f"Segment{key}", text)
    sitk.WriteImage(image, str(path))
    assert voxel_counts(path) == voxel_counts(image) == [20]
    sitk.WriteImage(sitk.Image(1, 1, 1, sitk.sitkUInt8), str(path))
    assert (read_segments(path).segments, read_segments(path).grid) == ([], None)


def test_a_gzipped_pair_is_read(tmp_path):
    nibabel.save(nibabel.Nifti1Pair(SCAN.voxels.T, FLIP_RAS_LPS @ SCAN.affine), tmp_path / "a.img")
    for plain in (tmp_path / "a.hdr", tmp_path / "a.img"):
        plain.with_name(f"{plain.name}.gz").write_bytes(gzip.compress(plain.read_bytes()))
        plain.unlink()
    for name in ("a.hdr.gz", "a.img.gz"):
        assert (read_ct(tmp_path / name).voxels == SCAN.voxels).all()


def test_nnunets_list_of_files_and_nndetections_yaml_are_read(tmp_path):
    write_volume(SCAN, tmp_path / "imagesTr" / "a_0000.nii.gz")
    write_volume(replace(SCAN, voxels=FIRST | SECOND), tmp_path / "labelsTr" / "a.nii.gz")
    (tmp_path / "dataset.yaml").write_text("labels:\n  1: liver tumour\nmodalities:\n  0: CT\n")
    files = {"images": ["../imagesTr/a_0000.nii.gz"], "label": "../labelsTr/a.nii.gz"}
    (other := tmp_path / "other").mkdir()
    listing = {"labels": {"background": 0, "liver tumour": 1}, "dataset": {"case": files}}
    (other / "dataset.json").write_text(json.dumps(listing))
    for folder in (tmp_path, other):
        assert len(read_data_set(folder).scans[0].read().lesions) == 2


TWO_LESIONS, TWO_TUMOURS = [3.23, 1.53], [6.94, 3.32]


@needs_shared_data
@pytest.mark.parametrize(
    ("name", "expected_ml", "tolerance"),
    [
        ("seg-uneven-slices", TWO_LESIONS, 0.3),
        ("seg-single-slices", [0.69, 0.37], 0.01),
        ("rtstruct", TWO_LESIONS, 0.25),
        ("seg-other-grid", TWO_LESIONS, 0.15),
        ("nifti-label-table", TWO_TUMOURS, 0.01),
        ("mask-one-hot", TWO_TUMOURS, 0.01),
        *(
            (name, TWO_LESIONS, 0.01)
            for name in (
                *("seg-slice-thickness", "segment-codes", "seg-padded-frames", "mask-cropped"),
                *("seg-nrrd-no-layer", "seg-other-study-uid", "seg-short-names"),
                *("seg-fractional-ones", "seg-no-image-list", "seg-no-positions"),
                "mask-nan-background",
            )
        ),
    ],
)
def test_other_programs_files_give_their_two_lesions(name, expected_ml, tolerance):
    mask, ct = sorted((FORMS / name).iterdir(), key=lambda path: path.name.startswith("ct."))
    assert volumes_ml(mask, ct) == pytest.approx(expected_ml, rel=tolerance)


@needs_shared_data
@pytest.mark.parametrize(
    "name", ["organ-with-lesions-name", "train-seg-two-passes", "train-seg-no-series"]
)
def test_other_programs_data_sets_give_their_two_lesions(name):
    (scan,) = read_data_set(FORMS / name).scans
    assert len(scan.read().lesions) == 2


@pytest.mark.parametrize("date", ["00010101", "19000101", "99991231"])
def test_empty_parts_of_a_name_and_placeholder_dates_do_not_count(tmp_path, date):
    images = dicom_images(SCAN, PatientName="Quill^Odile^^^=", StudyDate=date)
    (scan,) = scans_at(write_dicom(images, tmp_path))
    assert (scan.source.patient, scan.source.date) == ("Quill^Odile MADE-1", "")


@needs_shared_data
@pytest.mark.parametrize("name", ["turned", "placeholder-date", "name-spelling"])
def test_other_programs_pairs_of_studies_match_their_three_nodules(tmp_path, name):
    folder, scans = FORMS / f"follow-up-{name}", {}
    for study in ("prior", "now"):
        (scans[study],) = folder.glob(f"{study}.[nz]*")
        cad.classify(scans[study], "lung", folder / f"{study}.csv").save(tmp_path / study)
    places = (tmp_path / "prior", tmp_path / "now")
    cad.follow_up(*places, prior_ct=scans["prior"], ct=scans["now"], out=tmp_path / "out")
    rows = read_rows(tmp_path / "out" / "changes.csv", ["change"])
    assert [row.text("change").split(",")[0] for row in rows] == ["matched"] * 3
