"""`batch` with a mask for each case, up to the worklist: many small cases, and a few large ones."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.common import clinical_size_scan, in_new_process, seconds
from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.imaging.masks import radii_in
from LiverLungCADLib.imaging.readers.volume_files import write_volume
from LiverLungCADLib.synthetic.phantom import DEMO_LESIONS, make_phantom
from LiverLungCADLib.workspace.cases import read_worklist


def measure(scan, count):
    mask = replace(scan, voxels=np.zeros(scan.voxels.shape, np.uint8))
    for centre in ((-100, -20, 0), (-70, 20, 20), (-50, -40, -20)):
        part = mask.cropped(cuboid := Cuboid.centred(centre, (24, 24, 24)))
        part.voxels[radii_in(part, cuboid) <= 1] = 1
    with TemporaryDirectory() as name:
        folder = Path(name)
        write_volume(mask, folder / "mask.nii.gz")
        for number in range(count):
            scan.voxels[0, 0, 0] = number  # Each is another scan.
            write_volume(scan, folder / f"{number}.nii.gz")
        rows = "".join(f"{number}.nii.gz,mask.nii.gz\n" for number in range(count))
        (folder / "cases.csv").write_text(f"path,mask\n{rows}")
        command = ("batch", folder / "cases.csv", "--organ", "liver", "--out", folder / "out")
        wall, _, processor = in_new_process("-m", "LiverLungCADLib", *command)
        wall += seconds(lambda: read_worklist(folder / "out", "liver"))
        assert [entry.findings for entry in read_worklist(folder / "out", "liver")] == [3] * count
    size = " x ".join(map(str, scan.size))
    print(
        f"{count} cases of {size}: {wall:.1f} s, {processor:.1f} s of the processor; "
        f"a case: {wall / count:.2f} s and {processor / count:.2f} s",
        flush=True,
    )


small = make_phantom(1, spacing=(2.5, 2.5, 5), lesions=DEMO_LESIONS[:2], nodules=()).volume
for cases in (50, 200):
    measure(small, cases)
measure(clinical_size_scan(), 6)
