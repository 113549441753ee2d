"""The time and memory of each command, cold. Usage: commands [CT ORGAN]

Without a scan it takes the phantom as DICOM of 512 x 512 x 300: the liver in one phase and in
three, and the lung. The stages of `detect` are those that it reports. Times in brackets are the
processor's.
"""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import LiverLungCADLib as cad
from benchmarks.common import clinical_size_scan, earlier_scan, in_new_process
from made_ct import dicom_images, write_dicom


def cold(name, *arguments):
    taken, peak, used = in_new_process("-m", "LiverLungCADLib", *arguments)
    print(f"{name}: {taken:.2f} s ({used:.2f}), {peak:.2f} GB")


def time_stages(*arguments):
    command, stage = [sys.executable, "-m", "LiverLungCADLib", *arguments], "Starting"
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    began = time.perf_counter()
    with subprocess.Popen(command, **pipes) as process:
        for line in process.stderr:
            print(f"  {stage}: {(now := time.perf_counter()) - began:.2f} s")
            stage, began = line.strip(".\n"), now
    print(f"  {stage}, and leaving: {time.perf_counter() - began:.2f} s")


def time_commands(ct, organ, folder):
    case, found, clicked = (ct, "--organ", organ, "--out"), folder / "found", folder / "clicked"
    cold(f"detect, {organ}", "detect", *case, found)
    time_stages("detect", *case, folder / "stages")
    if not (findings := cad.load_labels(found).of(organ).reported()):
        sys.exit(f"Nothing was found in {ct}. The other commands need a scan with a lesion.")
    best = findings[0].cuboid
    (points := folder / "points.csv").write_text("l,p,s\n{},{},{}\n".format(*best.centre))
    cold("classify --points", "classify", *case, clicked, "--points", points)
    cold("classify --boxes", "classify", *case, folder / "boxed", "--boxes", found / "findings.csv")
    cold("batch", "batch", *case, folder / "batch")
    cold("inspect", "inspect", ct)
    cold("convert", "convert", ct, folder / "ct.nii.gz", "--volume", 1)
    for form in ("html", "csv", "outlines"):
        arguments = (clicked, "--ct", ct, "--format", form, "--out", folder / form)
        cold(f"export --format {form}", "export", *arguments)
    cold("models list", "models", "list")


def time_phantom(organ, folder):
    scan, tags = clinical_size_scan(organ), {"StudyDate": "20260201", "StudyInstanceUID": "2.25.2"}
    time_commands(ct := write_dicom(dicom_images(scan, **tags), folder / "ct" / "1"), organ, folder)
    images = dicom_images(earlier_scan(scan), StudyDate="20260101", StudyInstanceUID="2.25.1")
    cad.detect(prior := write_dicom(images, folder / "prior-ct"), organ).save(folder / "prior")
    scans = ("--prior-ct", prior, "--ct", ct)
    cold(
        "follow-up", "follow-up", folder / "prior", folder / "found", *scans, "--out", folder / "f"
    )
    if organ == "liver":
        for number, phase in enumerate(("arterial", "unenhanced"), 2):
            images = dicom_images(clinical_size_scan(phase=phase), SeriesNumber=number, **tags)
            write_dicom(images, ct.parent / phase)
        cold("detect, three phases", "detect", ct.parent, "--organ", organ, "--out", folder / "3")


for organ in sys.argv[2:] or ("liver", "lung"):
    with TemporaryDirectory() as name:
        if sys.argv[1:]:
            time_commands(Path(sys.argv[1]).resolve(), organ, Path(name))
        else:
            time_phantom(organ, Path(name))
