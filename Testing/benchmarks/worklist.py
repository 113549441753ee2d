"""Opening a worklist of 2,000 cases with 20 findings each, and moving on."""

import shutil
from dataclasses import replace

from benchmarks.common import clinical_size_scan, scattered_proposals
from benchmarks.window import HEADINGS, open_window, timed
from LiverLungCADLib.core.labels import Labels
from LiverLungCADLib.imaging.readers.volume_files import write_volume
from LiverLungCADLib.imaging.study import Scan
from LiverLungCADLib.workspace.location import Location, write_location
from LiverLungCADLib.workspace.open_case import OpenCase

with open_window() as (panel, folder):
    logic, scan = panel.logic, clinical_size_scan()
    write_volume(scan, folder / "scan.nrrd")
    results = scattered_proposals(scan, 20, (8, 40), 0.1)
    first = OpenCase(folder / "first", Labels(results.volumes))
    first.scans = [Scan.of(scan)]
    first.merge(results)
    location = Location((str(folder / "scan.nrrd"),))
    for number in range(2000):
        case = shutil.copytree(first.folder, folder / "cases" / str(number))
        write_location(replace(location, name=f"case {number}"), case)
    size = (first.folder / "labels.json").stat().st_size / 1000
    print(f"| 2,000 cases of {size:.0f} kB | {HEADINGS}")
    listing = timed(lambda: logic.cases.set_workspace(folder / "cases"))
    print(f"| list them, from the disk's cache | {listing} |")
    assert panel.ui.casesTable.rowCount == 2000
    print(f"| open the first | {timed(lambda: logic.worklist.step(1))} |")
    timed(lambda: None, lambda: logic.is_settled and not logic.worklist.loader.is_reading)
    print(f"| accept | {timed(logic.review.accept, repeats=5)} |")
    print(f"| open the next, which was read ahead | {timed(lambda: logic.worklist.step(1))} |")
