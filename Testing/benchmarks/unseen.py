"""Trying detectors on an organ in scans that were collected for another."""

import numpy as np

from benchmarks.common import labelled_boxes
from LiverLungCADLib import load_models
from LiverLungCADLib.datasets.scans import GroundTruth, mask_from_cuboids
from LiverLungCADLib.evaluation.metrics import detection_metrics
from LiverLungCADLib.evaluation.studies import LabelledStudy, StudyLabels
from LiverLungCADLib.imaging.study import NoOrgan
from LiverLungCADLib.imaging.survey import survey
from LiverLungCADLib.inference.case import assemble_case
from LiverLungCADLib.inference.search import proposals_of, search_phases

FIGURES = ("recall", "false_positives_per_scan", "ap", "recall_at_1_fp", "mean_iou")


class Trial:
    """Some detectors of one organ, side by side. Findings from `smallest_mm` up can be false."""

    def __init__(self, organ, detectors, smallest_mm):
        self.organ, self.smallest_mm = organ, smallest_mm
        self.sets = {detector: load_models(organ, detector) for detector in detectors}

    def scans_in(self, path):
        with survey([path]) as found:
            try:
                return assemble_case(found.choose(), next(iter(self.sets.values()))).scans
            except NoOrgan:
                return ()

    def study_of(self, name, scans, lesions=(), doubtful=()):
        scan = scans[0]
        mask = mask_from_cuboids(scan.volume, scan.organ, lesions)
        truth = GroundTruth(scan.record.identity, ((scan.phase, scan.volume),), mask, ())
        labels = StudyLabels(name, name, lesions, doubtful, self.smallest_mm, {})
        return LabelledStudy(labels, truth, scans)

    def livers(self, data):
        """HCC_007 with all its phases and with single ones, and the livers that chests show."""
        phases = self.scans_in(data / "liver-three-phase")
        boxes = [labelled_boxes(data, "hcc_007_portal", counted) for counted in (True, False)]
        hcc = [
            self.study_of(f"HCC_007 {name}", scans, *boxes)
            for name, scans in {"all phases": phases, **{s.phase: [s] for s in phases[:2]}}.items()
        ]
        found = {path.name: self.scans_in(path) for path in sorted(data.glob("lung-*/*.nii.gz"))}
        return hcc, [self.study_of(name, scans) for name, scans in found.items() if scans]

    def show(self, title, studies):
        results = {detector: [] for detector in self.sets}
        for study in studies:
            for detector, models in self.sets.items():
                proposals = proposals_of(search_phases(study.scans, models))
                results[detector].append(study.labels.matched(proposals, self.organ))
        for detector, own in results.items():
            figures = detection_metrics(own, self.sets[detector].threshold_for(None))
            lesions = sum(len(result.lesions) for result in own)
            cells = ", ".join(f"{key} {np.round(figures[key], 2)}" for key in FIGURES)
            print(f"{title}, {len(own)} scans, {lesions} lesions, {detector}: {cells}", flush=True)
