"""The same labelled scans, written in each layout that teams hold.

A case is a name, a scan along the patient's axes, and a mask of 1 for the liver and 2 for lesions.
"""

import json

import highdicom
import numpy as np
import openpyxl
import SimpleITK as sitk
from pydicom.sr.codedict import codes
from pydicom.uid import generate_uid
from scipy import ndimage

from LiverLungCADLib.core.volume import Volume
from LiverLungCADLib.datasets.scans import lesion_cuboids
from LiverLungCADLib.imaging.readers.volume_files import write_volume
from LiverLungCADLib.imaging.resample import as_itk_image
from LiverLungCADLib.reporting.table import COORDINATES
from made_ct import dicom_images, reordered, write_dicom


def write(volume, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    write_volume(volume, path)


def with_values(mask, voxels):
    return Volume(voxels.astype(np.uint8), mask.affine)


def instances(mask):
    return with_values(mask, ndimage.label(mask.voxels == 2, np.ones((3, 3, 3)))[0])


def write_task(folder, cases, listing, relabel=lambda mask: mask, root=".", channel="_0000"):
    for name, scan, mask in cases:
        write(scan, folder / root / f"imagesTr/{name}{channel}.nii")
        write(relabel(mask), folder / root / f"labelsTr/{name}.nii")
    (folder / "dataset.json").write_text(json.dumps(listing))
    return folder


def pairs(cases):
    return [{"image": f"./imagesTr/{n}.nii", "label": f"./labelsTr/{n}.nii"} for n, *_ in cases]


def decathlon(folder, cases, channel=""):
    labels = {"0": "background", "1": "liver", "2": "cancer"}
    write_task(folder, cases, {"labels": labels, "training": pairs(cases)}, channel=channel)


def nnunet_1(folder, cases):
    decathlon(folder, cases, channel="_0000")


def nnunet_2(folder, cases):
    """The tumour comes first."""
    labels = {"background": 0, "Tumor": 1, "liver": 2}
    listing = {"channel_names": {"0": "CT"}, "labels": labels, "file_ending": ".nii"}
    write_task(folder, cases, listing, lambda mask: with_values(mask, -mask.voxels.astype(int) % 3))


def nnunet_regions(folder, cases):
    write_task(folder, cases, {"labels": {"background": 0, "whole liver": [1, 2], "tumour": 2}})


def tumours_alone(folder, cases):
    listing = {"labels": {"0": "background", "1": "tumour"}}
    write_task(folder, cases, listing, lambda mask: with_values(mask, mask.voxels == 2))


def instance_masks(folder, cases):
    write_task(folder, cases, {"instances": True}, instances)


def nndetection(folder, cases):
    listing = {"task": "Task000_Made", "labels": {"0": "lesion"}, "modalities": {"0": "CT"}}
    write_task(folder, cases, listing, instances, root="raw_splitted")
    for name, _, mask in cases:
        classes = dict.fromkeys(range(1, len(lesion_cuboids(mask)) + 1), 0)
        path = folder / f"raw_splitted/labelsTr/{name}.json"
        path.write_text(json.dumps({"instances": classes}))


def write_slicer(mask, path, names):
    """`names` are those of the values from 1 up."""
    image = as_itk_image(mask)
    for number, name in enumerate(names):
        for key, text in {"Name": name, "Layer": 0, "LabelValue": number + 1}.items():
            image.SetMetaData(f"Segment{number}_{key}", str(text))
    path.parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(image, str(path))


def slicer(folder, cases):
    """The tumour comes first, and the file is cut to its segments and stored in another order."""
    for name, scan, mask in cases:
        write(scan, folder / f"{name}.nii")
        swapped = with_values(mask, -mask.voxels.astype(int) % 3).trimmed()
        stored = reordered(swapped, (1, 0, 2), (True, False, False))
        write_slicer(stored, folder / f"{name}.seg.nrrd", ["Tumor", "Liver"])


def slicer_with_dicom(folder, cases):
    for name, scan, mask in cases:
        write_dicom(dicom_images(scan, PatientID=name), folder / name / "CT")
        write_slicer(mask, folder / name / "Segmentation.seg.nrrd", ["liver", "lesions"])


def write_seg(images, mask, path, names):
    tissue = codes.SCT.Tissue
    for image in images:
        image.update(dict.fromkeys(("PatientBirthDate", "PatientSex", "AccessionNumber"), ""))
        image.update(dict.fromkeys(("StudyID", "StudyDate", "StudyTime"), ""))
        image.update({"FrameOfReferenceUID": "2.25.8", "SliceThickness": round(mask.spacing[2], 4)})
    segments = [
        highdicom.seg.SegmentDescription(number, name, tissue, tissue, "MANUAL")
        for number, name in enumerate(names, 1)
    ]
    device = ("tests", "made", "1", "1")
    uids = (generate_uid(), 9, generate_uid(), 1)
    highdicom.seg.Segmentation(images, mask.voxels, "BINARY", segments, *uids, *device).save_as(
        path
    )


def dicom_seg(folder, cases):
    for name, scan, mask in cases:
        images = dicom_images(scan, PatientID=name)
        write_dicom(images, folder / name / "CT")
        write_seg(
            images, with_values(mask, mask.voxels), folder / name / "1.dcm", ["Liver", "Mass"]
        )


def box_rows(cases):
    for name, _, mask in cases:
        yield from ([name, *cuboid.low, *cuboid.high] for cuboid in lesion_cuboids(mask))


def boxes(folder, cases):
    for name, scan, _ in cases:
        write(scan, folder / f"{name}.nii")
    rows = [["case", *COORDINATES], *box_rows(cases)]
    (folder / "lesions.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))


def write_workbook(rows, path):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)


def boxes_in_a_workbook_with_dicom(folder, cases):
    for name, scan, _ in cases:
        write_dicom(dicom_images(scan, PatientID=name), folder / name)
    write_workbook([["Case", *COORDINATES], *box_rows(cases)], folder / "lesions.xlsx")


WITH_LIVER = (decathlon, nnunet_1, nnunet_2, nnunet_regions, slicer, slicer_with_dicom, dicom_seg)
WITH_OUTLINES = (*WITH_LIVER, tumours_alone, instance_masks, nndetection)
LAYOUTS = (*WITH_OUTLINES, boxes, boxes_in_a_workbook_with_dicom)
