"""Which pairs of real scans pass for one patient's, by their images alone.

    python -m benchmarks.follow_up_pairs ../shared/data

Each patient's scans are compared in turn, and each patient's first with the next two patients'.
The patients of liver-lits are model-labelled, and the threshold was set on these scans.
"""

import csv
import sys
from collections import Counter
from itertools import pairwise
from pathlib import Path

from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.followup.compare import compare_studies
from LiverLungCADLib.imaging.resample import along_patient_axes
from LiverLungCADLib.imaging.survey import read_ct_file
from LiverLungCADLib.inference.model_set import shipped_segmenter
from LiverLungCADLib.inference.segment import segment_organ
from LiverLungCADLib.util.grouping import grouped

from .follow_up_links import study_scan

data = Path(sys.argv[1])
rows = csv.DictReader((data / "liver-lits" / "cases.csv").read_text().splitlines())
livers = [
    [data / "liver-lits" / "imagesTr" / f"{row['case']}.nii.gz" for row in scans]
    for scans in grouped(rows, lambda row: row["patient"]).values()
]
more = [["hcc_009_a_portal", "hcc_009_b_portal"], ["hcc_002_portal"], ["hcc_048"], ["crlm_1006"]]
livers += [[data / "liver-more" / f"{name}.nii.gz" for name in names] for names in more]
lungs = [[path] for path in sorted(data.glob("lung-*/[!w]*.nii.gz"))]

for organ, patients, segmenter in (
    ("liver", livers, shipped_segmenter("liver")),
    ("lung", lungs, None),
):
    scans = {}
    for path in (path for paths in patients for path in paths):
        volume = along_patient_axes(read_ct_file(path))
        scans[path] = study_scan(organ, volume, segment_organ(volume, organ, segmenter), {})
    firsts = [paths[0] for paths in patients]
    groups = {
        "one patient": [pair for paths in patients for pair in pairwise(paths)],
        "two patients": [(a, firsts[n - step]) for n, a in enumerate(firsts) for step in (1, 2)],
    }
    for group, pairs in groups.items():
        outcomes = Counter()
        for prior, current in pairs:
            try:
                compare_studies(scans[current], scans[prior])
                outcomes["accepted"] += 1
            except InputError as error:
                outcomes[str(error).partition(":")[0]] += 1
        print(f"{organ}, {len(pairs)} pairs of {group}: {dict(outcomes)}", flush=True)
