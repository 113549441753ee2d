"""Beside pyliverlesionseg 0.3. Usage: peer DATA ITS_PREDICT_COMMAND DETECTOR

It needs Python 3.6, so install it apart. Both programs search each portal scan of liver-more from
which DETECTOR did not learn, and that of HCC_007. The peer's mask becomes findings as with
`detect --mask`. The boxes are model-labelled, and false findings count from 10 mm.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import LiverLungCADLib as cad
from benchmarks.common import cost_of, in_new_process, labelled_boxes
from LiverLungCADLib.core.identity import ScanIdentity
from LiverLungCADLib.evaluation.metrics import match
from LiverLungCADLib.imaging.readers.volume_files import write_volume
from LiverLungCADLib.util.tables import read_rows

data, peer, detector = Path(sys.argv[1]), sys.argv[2], sys.argv[3]
seen = cad.load_models("liver", detector).detectors[0].card.training.scans


def unseen_scans():
    for row in read_rows(data / "liver-more" / "cases.csv", ("case",)):
        scan = cad.read_ct(data / "liver-more" / f"{row.text('case')}.nii.gz")
        if row.text("phase") == "portal" and ScanIdentity.of(scan).voxels_sha256 not in seen:
            yield row.text("case"), scan
    yield "hcc_007_portal", cad.read_ct(data / "liver-three-phase", volume=3)


def show(case, program, cost, findings):
    lesions, doubtful = (labelled_boxes(data, case, counted) for counted in (True, False))
    result = match(case, case, lesions, [f.proposal for f in findings], doubtful, "liver", 10)
    found = [
        f"{lesion.size_mm:.0f} mm, IoU {lesion.iou:.2f}" for lesion in result.lesions if lesion.iou
    ]
    print(
        f"{case}, {program}: {cost[2]:.1f} s of processor time, {cost[1]:.2f} GB; found "
        f"{len(found)} of {len(result.lesions)} {found}; {len(result.false_positives)} false",
        flush=True,
    )


for case, scan in unseen_scans():
    with TemporaryDirectory() as name:
        write_volume(scan, ct := Path(name, "ct.nii.gz"))
        options = ("--organ", "liver", "--model", detector, "--out", out := Path(name, "ours"))
        cost = in_new_process("-m", "LiverLungCADLib", "detect", ct, *options)
        show(case, "ours", cost, cad.load_labels(out).of("liver").reported())
        cost = cost_of(peer, ct, "--seg_lesion", "--input_nifti", "--Modality", "CT")
        mask = Path(f"{ct}_cnn_pred_liver_lesions.nii.gz")
        show(case, "pyliverlesionseg", cost, cad.detect(ct, "liver", mask=mask, labels=1).findings)
