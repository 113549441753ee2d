"""Outlines out to label maps and DICOM SEG, and masks in as findings."""

import json
import subprocess
from dataclasses import replace

import highdicom
import numpy as np
import pytest
import SimpleITK as sitk
from test_export_sr import EVERYWHERE, SCAN, SOURCES, lesions, needs_dciodvfy

from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.edits import Editor
from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.core.identity import ScanIdentity
from LiverLungCADLib.core.labels import CaseVolume, Labels
from LiverLungCADLib.core.merge import merge_results
from LiverLungCADLib.core.outline import Outline
from LiverLungCADLib.core.volume import Volume, grid_affine
from LiverLungCADLib.imaging.readers.volume_files import write_volume
from LiverLungCADLib.imaging.resample import along_patient_axes, as_itk_image, mask_on_grid
from LiverLungCADLib.imaging.survey import read_ct_file
from LiverLungCADLib.importers.findings import import_findings
from LiverLungCADLib.importers.mask_files import read_segments
from LiverLungCADLib.importers.segment_names import Meaning, meaning_of
from LiverLungCADLib.labels.export.formats import export_case
from LiverLungCADLib.workspace.store import read_labels
from made_cases import reviewed, run_export, save_case
from made_ct import MARKERS, SHARED, dicom_images, needs_shared_data, render, reordered, write_dicom
from made_labels import CUBOIDS
from made_masks import scans_at

BLANK = Labels((CaseVolume(ScanIdentity.of(SCAN)),))
MASKS = [Volume((SCAN.voxels == value).astype(np.uint8), SCAN.affine) for value in MARKERS]
OUTLINES = [Outline.of(mask, model="outliner") for mask in MASKS]


def outlined(scan, **of_the_first):
    outlines = dict(zip(CUBOIDS, OUTLINES, strict=True))
    labels = reviewed(scan, **of_the_first)
    return labels.map_findings(lambda finding: finding.offered(outlines[finding.cuboid]))


def imported(path, into=BLANK, ct=SCAN, **more):
    return import_findings(path, into, "liver", EVERYWHERE, "importer", scans=scans_at(ct), **more)


def shapes(labels):
    return {finding.outline.mask for finding in labels.of("liver").findings}


def write_segmentation(path, layers):
    """`layers` has for each a dict from names to masks on one grid."""
    maps, fields = [], []
    for layer, masks in enumerate(layers):
        grid = next(iter(masks.values()))
        values = sum(n * mask.voxels for n, mask in enumerate(masks.values(), 1))
        maps.append(as_itk_image(Volume(values.astype(np.uint8), grid.affine)))
        fields += [{"Name": n, "Layer": layer, "LabelValue": v} for v, n in enumerate(masks, 1)]
    image = sitk.Compose(maps) if len(maps) > 1 else maps[0]
    for number, its in enumerate(fields):
        for key, value in its.items():
            image.SetMetaData(f"Segment{number}_{key}", str(value))
    sitk.WriteImage(image, str(path))
    return path


@pytest.fixture
def scan(tmp_path):
    return write_dicom(dicom_images(SCAN), tmp_path / "ct")


@pytest.mark.parametrize(
    ("form", "name"), [("outlines", "*-outlines.nii.gz"), ("seg", "*-seg.dcm")]
)
def test_outlines_and_a_teams_own_type_come_back_and_add_nothing(tmp_path, scan, form, name):
    labels = outlined(scan, type="Adénome hépatique")
    run_export(
        save_case(labels, tmp_path / "case", scan), "--format", form, "--out", tmp_path / "out"
    )
    (path,) = (tmp_path / "out").glob(name)
    back = imported(path)
    assert shapes(back) == shapes(labels)
    assert [f.type for f in back.of("liver").findings] == ["Adénome hépatique", None, None]
    assert merge_results(labels, imported(path, labels)).organs == labels.organs
    with pytest.raises(InputError, match="another scan"):
        imported(path, ct=replace(SCAN, voxels=SCAN.voxels + 1))


@pytest.mark.parametrize(("form", "name"), [("outlines", "map.nii.gz"), ("seg", "seg.dcm")])
def test_a_finding_without_an_outline_is_marked_and_comes_back_without_one(
    tmp_path, scan, form, name
):
    export_case(save_case(reviewed(scan), tmp_path / "case", scan), form, path := tmp_path / name)
    assert [segment.name for segment in read_segments(path).segments] == [
        f"liver-{n} (estimated)" for n in (1, 2, 3)
    ]
    assert [finding.outline for finding in imported(path).of("liver").findings] == [None] * 3
    if form == "outlines":
        legend = json.loads((tmp_path / f"{name}.json").read_bytes())
        assert legend["values"]["1"]["outlined_by"] == "estimated from the box"


@needs_dciodvfy
@pytest.mark.filterwarnings("ignore:Invalid value")
@pytest.mark.parametrize("kind", SOURCES)
def test_a_seg_is_valid_lies_on_its_lesions_and_shares_the_srs_uids(tmp_path, kind):
    scan = write_dicom(images := SOURCES[kind](), tmp_path / "ct")
    folder = save_case(outlined(scan, type="HCC"), tmp_path / "case", scan)
    for form in ("seg", "sr"):
        export_case(folder, form, tmp_path / f"{form}.dcm")
    done = subprocess.run(["dciodvfy", tmp_path / "seg.dcm"], capture_output=True, errors="replace")
    lines = done.stderr.splitlines()
    assert "Segmentation" in lines and [line for line in lines if "Error" in line] == []
    seg = highdicom.seg.segread(tmp_path / "seg.dcm")
    assert str(seg.PatientName) == str(images[0].PatientName)
    assert [s.TrackingUID for s in seg.SegmentSequence] == [
        g.tracking_uid for g in lesions(tmp_path / "sr.dcm")
    ]
    pixels = {
        image.SOPInstanceUID: image.pixel_array.reshape(-1, seg.Rows, seg.Columns) - 1024
        for image in images
    }
    for frame, inside in zip(seg.PerFrameFunctionalGroupsSequence, seg.pixel_array, strict=True):
        source = frame.DerivationImageSequence[0].SourceImageSequence[0]
        plane = pixels[source.ReferencedSOPInstanceUID][source.get("ReferencedFrameNumber", 1) - 1]
        value = [*MARKERS][frame.SegmentIdentificationSequence[0].ReferencedSegmentNumber - 1]
        assert (plane[inside > 0] == value).mean() > (0.5 if kind == "tilted" else 0.99)
    for segment, centre in zip(
        read_segments(tmp_path / "seg.dcm").segments, MARKERS.values(), strict=True
    ):
        assert segment.mask.bounds.centre == pytest.approx(centre, abs=2)


def test_a_seg_whose_frames_do_not_start_on_bytes_comes_back(tmp_path):
    scan = write_dicom(dicom_images(render(size=(47, 39, 20))), tmp_path / "ct")
    export_case(
        save_case(labels := outlined(scan), tmp_path / "case", scan), "seg", tmp_path / "s.dcm"
    )
    assert shapes(imported(tmp_path / "s.dcm", labels, scan)) == shapes(labels)


def test_a_normal_case_gets_no_seg(tmp_path, scan):
    folder = save_case(reviewed(scan, [], "confirmed normal"), tmp_path / "case", scan)
    with pytest.raises(InputError, match="a SEG needs one"):
        export_case(folder, "seg", tmp_path / "seg.dcm")


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32])
@pytest.mark.parametrize("values", [(1, 1, 1), (7, 2, 90)])
def test_a_binary_or_instance_mask_gives_a_finding_for_each_lesion(tmp_path, values, dtype):
    voxels = sum(value * mask.voxels for value, mask in zip(values, MASKS, strict=True))
    stored = reordered(Volume(voxels.astype(dtype), SCAN.affine), (1, 0, 2), (True, False, True))
    write_volume(stored, path := tmp_path / "mask.nii.gz")
    findings = (labels := imported(path)).of("liver").findings
    assert shapes(labels) == {outline.mask for outline in OUTLINES}
    assert all(f.cuboid == f.outline.cuboid and f.outline.reader == "importer" for f in findings)
    once = merge_results(BLANK, labels)
    assert merge_results(once, imported(path)).organs == once.organs


def test_a_cropped_segmentation_in_layers_is_read_by_its_names(tmp_path):
    around = Cuboid.around(np.vstack([cuboid.corners for cuboid in CUBOIDS]))
    first, second, third = (mask.cropped(around) for mask in MASKS)
    liver = replace(first, voxels=np.ones_like(first.voxels))
    layers = [{"Tumor": first, "Adenoma 2": second, "hepatic vein": third}, {"Liver": liver}]
    path = write_segmentation(tmp_path / "a.seg.nrrd", layers)
    with pytest.raises(InputError, match="'Adenoma 2', which may or may not be a lesion"):
        imported(path)
    findings = imported(path, own_types=["adenoma"]).of("liver").findings
    assert [(f.outline.mask, f.type) for f in findings] == [
        (OUTLINES[0].mask, None),
        (OUTLINES[1].mask, "adenoma"),
    ]


def test_the_classify_command_knows_the_workspaces_lesion_types(tmp_path, run):
    scan = along_patient_axes(render())
    mask = replace(scan, voxels=(scan.voxels > 1700).astype(np.uint8))
    write_volume(scan, ct := tmp_path / "ct.nii")
    boxes = write_segmentation(tmp_path / "a.seg.nrrd", [{"Adenoma": mask}])
    (tmp_path / "lesion-types.csv").write_text("type\nadenoma\n")
    run("classify", ct, "--organ", "liver", "--boxes", boxes, "--out", tmp_path / "case")
    (finding,) = read_labels(tmp_path / "case" / "labels.json").of("liver").findings
    assert finding.type == "adenoma"


def test_an_unnamed_organ_is_not_taken_for_a_lesion(tmp_path):
    grid = Volume(np.zeros((40, 40, 40), np.uint8), grid_affine((4, 4, 4), (0, 0, 0)))
    case = Labels((CaseVolume(ScanIdentity.of(grid)),))
    grid.voxels[5:35, 5:35, 5:35] = 1
    write_volume(grid, path := tmp_path / "mask.nrrd")
    with pytest.raises(InputError, match="1,728 ml, so it may be the liver"):
        imported(path, case, grid)
    grid.voxels[10:15, 10:15, 10:15] = 2
    write_volume(grid, path)
    assert [f.cuboid.size for f in imported(path, case, grid).of("liver").findings] == [
        (20, 20, 20)
    ]


def test_a_corrected_mask_replaces_the_outline_once_and_keeps_the_readers_words(tmp_path, scan):
    labels = outlined(scan, note="watch")
    write_volume(
        grown := Volume(MASKS[0].voxels | np.roll(MASKS[0].voxels, 1, 2), SCAN.affine),
        path := tmp_path / "m.nii",
    )
    merged = merge_results(labels, imported(path, labels))
    first, *others = merged.of("liver").findings
    assert (first.outline.mask, first.note, len(others)) == (Outline.of(grown).mask, "watch", 2)
    later = merged.with_organ(
        "liver", Editor("liver", merged.of("liver"), "r").set_outline("liver-1", MASKS[0])
    )
    assert merge_results(later, imported(path, later)).organs == later.organs


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        (MASKS[0].moved((0.7, 0, 31)), "this scan's shape, but not its spacing, origin"),
        (MASKS[0].cropped(CUBOIDS[0].grown(9)).moved((0.7, 0, 0)), "covers only part"),
        (
            replace(
                SCAN, voxels=np.random.default_rng(0).integers(255, size=(20, 40, 48), dtype="u1")
            ),
            "as in a scan",
        ),
        (SCAN, "is no mask: its values run from -1000"),
        (replace(SCAN, voxels=MASKS[0].voxels * np.float32(0.6)), "fractions"),
        (replace(SCAN, voxels=MASKS[0].voxels * 0), "holds no lesion"),
    ],
)
def test_what_is_no_mask_of_this_scan_is_refused(tmp_path, stored, message):
    write_volume(stored, path := tmp_path / "mask.nii.gz")
    with pytest.raises(InputError, match=message):
        imported(path)


def test_a_seg_that_is_cut_short_is_refused(tmp_path, scan):
    export_case(
        save_case(outlined(scan), tmp_path / "case", scan), "seg", path := tmp_path / "s.dcm"
    )
    whole = path.read_bytes()
    for length in range(0, len(whole) - 20, 701):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError):
            imported(path)


@pytest.mark.parametrize(
    ("name", "meaning"),
    [
        ("LiverTumor_2", Meaning("lesion", "liver")),
        ("HCC2", Meaning("lesion", None, "HCC")),
        ("kidney cyst", Meaning("other")),
        ("non-tumour liver", Meaning("organ", "liver")),
        ("left lung", Meaning("organ", "lung")),
        ("hepatic vessel", Meaning("other")),
        ("Segment_1", Meaning("unnamed")),
        ("Ignore", Meaning("ignored")),
        ("liver_and_tumor", Meaning("organ", "liver")),
        ("Tumour + liver", Meaning("organ", "liver")),
        ("PTV tumour", Meaning("other")),
        ("hepatocellular and biliary carcinoma", Meaning("lesion")),
        ("sphere", Meaning("unknown")),
    ],
)
def test_what_a_segments_name_means(name, meaning):
    assert meaning_of(name, "liver") == meaning


@needs_shared_data
def test_slicers_own_segmentations_lie_on_their_scan():
    folder = SHARED / "formats" / "slicer-seg-nrrd"
    ct = along_patient_axes(read_ct_file(folder / "CTChest4.nrrd"))
    segments = {
        s.name: s for s in read_segments(folder / "SegmentationOverlapping.seg.nrrd").segments
    }
    assert len(segments) == 8 and "overlapping sphere" in segments
    assert np.median(ct.voxels[mask_on_grid(segments["left lung"].mask, ct) > 0]) < -700
    with pytest.raises(InputError, match="holds no lesion, only 'ribs'"):
        imported(folder / "Segmentation.seg.nrrd", ct=folder / "CTChest4.nrrd")
