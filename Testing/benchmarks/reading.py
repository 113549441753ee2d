"""The DICOM reader against SimpleITK's plain series reader, and from 300 to 3,000 slices."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import SimpleITK as sitk

from benchmarks.common import clinical_size_scan, in_new_process, seconds
from LiverLungCADLib.imaging.survey import read_ct
from made_ct import dicom_images, write_dicom

READ = (
    "import sys, pathlib, LiverLungCADLib.imaging.survey as r; r.read_ct(pathlib.Path(sys.argv[1]))"
)


def plain(folder):
    names = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder), recursive=True)
    return sitk.ReadImage(names)


scan = clinical_size_scan()
with TemporaryDirectory() as name:
    folder = Path(name)
    for part in range(10):
        images = dicom_images(scan.moved((0, 0, 300 * part)), SeriesInstanceUID="2.25.1")
        for image in images:  # Half a millimetre apart, so that 3,000 fit in a person.
            image.ImagePositionPatient[2] = round(image.ImagePositionPatient[2] / 2, 3)
            image.InstanceNumber += 300 * part
        write_dicom(images, folder / str(part))
    os.sync()
    ours, theirs = (seconds(lambda read=read: read(folder / "0"), 9) for read in (read_ct, plain))
    print(f"300 slices: {ours:.2f} s, {ours / theirs:.2f} times SimpleITK's {theirs:.2f} s")
    long = seconds(lambda: read_ct(folder), 5)
    print(f"3,000 slices: {long:.2f} s, {long / ours:.1f} times as long")
    print(f"SimpleITK: {seconds(lambda: plain(folder), 3) / theirs:.1f} times as long")
    small, large = (in_new_process("-c", READ, path)[1] for path in (folder / "0", folder))
    print(f"memory: {small:.2f} GB and {large:.2f} GB, {large / small:.1f} times as much")
