"""What the benchmarks share. Their figures are ratios within one run, on a quiet machine."""

import subprocess
import sys
import time
from dataclasses import replace
from tempfile import TemporaryDirectory

import numpy as np
from scipy import ndimage

from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.finding import Finding, Proposal
from LiverLungCADLib.core.labels import CaseVolume, Detection, Labels, OrganLabels
from LiverLungCADLib.core.volume import grid_affine
from LiverLungCADLib.synthetic.phantom import make_phantom
from LiverLungCADLib.util.records import now
from LiverLungCADLib.util.tables import read_rows


def seconds(action, repeats=1):
    """The median of several runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def in_new_process(*arguments):
    """The `cost_of` a fresh Python with these arguments."""
    return cost_of(sys.executable, *arguments)


def cost_of(*command):
    """Its seconds, its peak gigabytes and the processor's seconds."""
    # A forked child inherits its parent's peak, so a small go-between starts it.
    output = subprocess.check_output([sys.executable, "-S", "-c", _GO_BETWEEN, *map(str, command)])
    return tuple(map(float, output.split()))


_GO_BETWEEN = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, capture_output=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, used.ru_maxrss * 1024 / 1e9, used.ru_utime + used.ru_stime)
"""


def cold_detect(ct, organ, repeats=3):
    """As `in_new_process`: the medians for the whole command, each time into a new folder."""
    runs = []
    for _ in range(repeats):
        with TemporaryDirectory() as out:
            command = ("-m", "LiverLungCADLib", "detect", ct, "--organ", organ, "--out", out)
            runs.append(in_new_process(*command))
    return tuple(np.median(runs, axis=0))


def clinical_size_scan(organ="liver", phase="portal"):
    """512 x 512 x 300 voxels of 0.7 x 0.7 x 1 mm: the phantom's abdomen, or its chest stretched."""
    bottom, top = (-170, 130) if organ == "liver" else (30, 240)
    coarse = make_phantom(0, phase=phase).volume.cropped(
        Cuboid((-180, -140, bottom), (180, 150, top))
    )
    square = np.pad(coarse.voxels, ((0, 0), (28, 28), (0, 0)), constant_values=-1000)
    voxels = ndimage.zoom(square, np.divide((300, 512, 512), square.shape), order=1)
    return replace(
        coarse, voxels=voxels, affine=grid_affine((360 / 512, 360 / 512, 1), (-180, -175, -170))
    )


def labelled_boxes(data, case, counted):
    """A scan's boxes in liver-more/lesions.csv: its lesions, or else what counts neither way."""
    return [
        Cuboid(*([row.number(f"{end}_{axis}") for axis in "lps"] for end in ("min", "max")))
        for row in read_rows(data / "liver-more" / "lesions.csv", ("case",))
        if row.text("case") == case and (row.text("counted") == "1") == counted
    ]


def earlier_scan(scan):
    """The same patient in another breath, and elsewhere on the table."""
    return replace(scan, affine=grid_affine((0.98, 1.02, 1.05), (8, -6, -25)) @ scan.affine)


def scattered_proposals(scan, count, sizes_mm, lowest_score):
    """Labels of a `clinical_size_scan`, with boxes at random places of its liver."""
    rng = np.random.default_rng(0)
    places = rng.uniform((-130, -60, -50), (-30, 50, 45), (count, 3))
    cuboids = (Cuboid.centred(place, rng.uniform(*sizes_mm, 3)) for place in places)
    scores = np.linspace(1, lowest_score, count).tolist()
    findings = tuple(
        Finding(f"liver-{number}", "unreviewed", Proposal(cuboid, score, "made up"))
        for number, (cuboid, score) in enumerate(zip(cuboids, scores, strict=True), 1)
    )
    organ = OrganLabels(findings, Detection(now(), "test", (), threshold=0.5), count)
    return Labels((CaseVolume.of(scan),), {"liver": organ})
