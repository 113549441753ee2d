"""How every pair of volumes in the reference data fares in the check for one body and sitting."""

import csv
import re
import sys
from collections import defaultdict
from itertools import combinations
from pathlib import Path
from types import SimpleNamespace

from LiverLungCADLib.imaging.same_session import match_spines
from LiverLungCADLib.imaging.study import NoOrgan
from LiverLungCADLib.imaging.survey import survey
from LiverLungCADLib.inference.case import read_scan, spans_injection
from LiverLungCADLib.inference.model_set import shipped_segmenter

data, organ = Path(sys.argv[1]), sys.argv[2]
is_liver = organ == "liver"
segmenter = shipped_segmenter("liver") if is_liver else None
listed = csv.DictReader((data / "liver-lits" / "cases.csv").read_text().splitlines())
patients = {row["case"]: row["patient"] for row in listed}
patterns = ["liver-more/*.nii.gz", "liver-three-phase/*.zip"]
patterns += ["liver-lits/imagesTr/*.nii.gz" if is_liver else "lung-*/*.nii.gz"]

scans = []
for path in (path for pattern in patterns for path in sorted(data.glob(pattern))):
    sitting = re.sub(r"(_unenhanced|_arterial|_portal)?\..*", "", path.name)
    sitting = sitting.replace("whole-body", "NSCLC-Interobserver1-interobs05")
    patient = patients.get(sitting, re.sub("_[ab]$", "", sitting))
    with survey([path]) as found:
        for source in found.sources:
            try:
                scan = read_scan(source, organ, segmenter)
            except NoOrgan:
                continue
            summary = SimpleNamespace(spine=scan.spine, stats=scan.stats if is_liver else None)
            scans.append((path.name, patient, sitting, summary))

groups = defaultdict(list)
for (name, patient, sitting, scan), (other_name, *owner, other) in combinations(scans, 2):
    group = "one sitting" if sitting == owner[1] else "other dates"
    match = match_spines(scan.spine, other.spine)
    accepted = match.is_same_sitting(spans_injection(scan, other, is_liver))
    pair = (match.likeness, accepted, match.is_same_body, f"{name} and {other_name}")
    groups[group if patient == owner[0] else "other patients"].append(pair)
print(f"{organ}: {len(scans)} volumes")
for group, pairs in groups.items():
    (least, *_), (most, *_, closest) = min(pairs), max(pairs)
    print(
        f"{group}: {len(pairs)} pairs, {sum(pair[1] for pair in pairs)} accepted, "
        f"{sum(pair[2] for pair in pairs)} taken for one body; "
        f"likeness {least:.2f} to {most:.2f} ({closest})"
    )
