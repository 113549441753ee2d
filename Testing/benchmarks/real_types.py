"""What the type model that learned from simulated lesions says of real HCCs and metastases.

    python -m benchmarks.real_types ../shared/data

The boxes are model-labelled, and the diagnoses are those of the patients' collections. Each
lesion's measured pattern is shown too.
"""

import csv
import sys
from pathlib import Path

import LiverLungCADLib as cad
from LiverLungCADLib.organs.liver import ORGAN, PHANTOM_MODEL
from LiverLungCADLib.reporting.summary import FindingSummary

data = Path(sys.argv[1])
more, models = data / "liver-more", cad.load_models("liver", ["shipped", PHANTOM_MODEL])
rows = list(csv.DictReader((more / "lesions.csv").read_text().splitlines()))
studies = {
    "hcc_007_portal": list(data.glob("liver-three-phase/*.zip")),
    "hcc_009_a_portal": list(more.glob("hcc_009_a_*")),
    "hcc_009_b_portal": list(more.glob("hcc_009_b_*")),
    "hcc_002_arterial": list(more.glob("hcc_002_*")),
    "crlm_1006": list(more.glob("crlm_1006*")),
}
for case, scans in studies.items():
    boxes = [
        cad.Cuboid(
            *(tuple(float(row[f"{end}_{axis}"]) for axis in "lps") for end in ("min", "max"))
        )
        for row in rows
        if row["case"] == case and row["counted"] == "1"
    ]
    for finding in cad.classify(scans, "liver", boxes, models=models).findings:
        form = finding.measurements.suggested_form
        words = FindingSummary(finding, ORGAN)
        print(f"{case}, {words.long_axis}: {words.opinions or 'no answer'}")
        print(f"    {words.features} [{form and ORGAN.reading.evidence(form)}]")
