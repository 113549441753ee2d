"""Liver detectors on livers that none has seen. Usage: unseen_livers DATA DETECTOR...

These are each phase of HCC_007, and the part of the liver that the chest scans show. Nobody marked
lesions in those, so a finding there counts as false, though a few may be cysts. Copies with more
noise and painted masses give the recall of SIMULATED lesions.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.common import labelled_boxes
from LiverLungCADLib import load_models
from LiverLungCADLib.datasets.scans import GroundTruth, mask_from_cuboids
from LiverLungCADLib.evaluation.metrics import detection_metrics
from LiverLungCADLib.evaluation.simulated import with_hard_lesions
from LiverLungCADLib.evaluation.studies import LabelledStudy, StudyLabels
from LiverLungCADLib.imaging.study import NoOrgan
from LiverLungCADLib.imaging.survey import survey
from LiverLungCADLib.inference.case import assemble_case
from LiverLungCADLib.inference.search import proposals_of, search_phases

SEEDS, SMALLEST_MM = range(3), 10
data, detectors = Path(sys.argv[1]), sys.argv[2:]
sets = [load_models("liver", detector) for detector in detectors]


def scans_in(path):
    with survey([path]) as found:
        try:
            return assemble_case(found.choose(), sets[0]).scans
        except NoOrgan:
            return ()


def study_of(name, scans, lesions=(), doubtful=()):
    scan = scans[0]
    mask = mask_from_cuboids(scan.volume, scan.organ, lesions)
    truth = GroundTruth(scan.record.identity, ((scan.phase, scan.volume),), mask, ())
    return LabelledStudy(StudyLabels(name, name, lesions, doubtful, SMALLEST_MM, {}), truth, scans)


def painted_into(study):
    known = [*study.labels.lesions, *study.labels.doubtful]
    for seed in SEEDS:
        hard = with_hard_lesions(study, seed)
        painted = hard.labels.lesions[len(study.labels.lesions) :]
        yield replace(hard, labels=replace(hard.labels, lesions=painted, doubtful=known))


def show(title, studies):
    results = [[] for _ in sets]
    for study in studies:
        for own, models in zip(results, sets, strict=True):
            proposals = proposals_of(search_phases(study.scans, models))
            own.append(study.labels.matched(proposals, "liver"))
    for detector, models, own in zip(detectors, sets, results, strict=True):
        figures = detection_metrics(own, models.threshold_for(None))
        keys = ("recall", "false_positives_per_scan", "ap", "recall_at_1_fp", "mean_iou")
        lesions = sum(len(result.lesions) for result in own)
        cells = ", ".join(f"{key} {np.round(figures[key], 2)}" for key in keys)
        print(f"{title}, {len(own)} scans, {lesions} lesions, {detector}: {cells}", flush=True)


phases = scans_in(data / "liver-three-phase")
boxes = [labelled_boxes(data, "hcc_007_portal", counted) for counted in (True, False)]
hcc = [
    study_of(f"HCC_007 {name}", scans, *boxes)
    for name, scans in {"all phases": phases, **{s.phase: [s] for s in phases[:2]}}.items()
]
for study in hcc:
    show(study.labels.name, [study])
found = {path.name: scans_in(path) for path in sorted(data.glob("lung-*/*.nii.gz"))}
chests = [study_of(name, scans) for name, scans in found.items() if scans]
show("Chests", chests)
show("SIMULATED in HCC_007", (copy for study in hcc for copy in painted_into(study)))
show("SIMULATED in chests", (copy for study in chests for copy in painted_into(study)))
