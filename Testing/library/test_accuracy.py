"""The shipped models on real scans: a guard against getting worse, and no measure of accuracy.

No model has seen HCC_007, the liver's detector none of the chests, and the lung's no abdomen. The
other tests use patients that the detectors learned from.
"""

from dataclasses import replace

import numpy as np
import pytest

import LiverLungCADLib as cad
from LiverLungCADLib.datasets.layouts import read_data_set
from LiverLungCADLib.evaluation.metrics import detection_metrics
from LiverLungCADLib.evaluation.studies import score_study
from LiverLungCADLib.inference.model_set import ModelSet
from LiverLungCADLib.models.device import choose_device
from made_ct import SHARED, needs_shared_data

pytestmark = [needs_shared_data, pytest.mark.slow]
MASS_OF_HCC_007 = cad.Cuboid((-157, -84, -181), (-62, 33, -66))
BEHIND_THE_MASS = cad.Cuboid((-123, 36, -160), (-105, 54, -141))


def searched(folder, organ, *prefixes, phase=None):
    models = ModelSet.load(organ, choose_device("cpu"))
    data = read_data_set(SHARED / folder, organ)
    data = replace(data, scans=[scan for scan in data.scans if scan.name.startswith(prefixes)])
    found = [
        score_study([(scan, scan.read()) for scan in study], models, phase)
        for study in data.studies
    ]
    results = [study.result for study in found]
    return results, detection_metrics(results, models.detectors_for(phase)[0].card.threshold)


def test_the_held_out_hcc_study_gives_its_mass_first_and_the_lesion_behind_it():
    first, *others = cad.detect(SHARED / "liver-three-phase", organ="liver").findings
    assert first.cuboid.iou(MASS_OF_HCC_007) > 0.6
    wrong = [finding for finding in others if finding.cuboid.iou(BEHIND_THE_MASS) < 0.3]
    assert len(wrong) == len(others) - 1
    assert sum(finding.cuboid.axial_edge_mm >= 10 for finding in wrong) <= 1


@pytest.mark.parametrize("volume", [2, 3], ids=["arterial", "portal"])
def test_one_phase_of_the_held_out_study_shows_its_mass_as_one_finding(volume):
    findings = cad.detect(SHARED / "liver-three-phase", organ="liver", volumes=[volume]).findings
    (mass,) = (finding for finding in findings if finding.cuboid.axial_edge_mm > 50)
    assert mass.cuboid.iou(MASS_OF_HCC_007) > 0.6


def test_a_click_off_centre_sizes_each_lesion_of_the_held_out_study():
    lesions = MASS_OF_HCC_007, BEHIND_THE_MASS
    clicks = [np.add(lesion.centre, np.multiply(lesion.size, 0.12)) for lesion in lesions]
    findings = cad.classify(SHARED / "liver-three-phase", "liver", points=clicks).findings
    sizes = sorted((finding.cuboid.axial_edge_mm for finding in findings), reverse=True)
    assert sizes == pytest.approx([lesion.axial_edge_mm for lesion in lesions], rel=0.25)


def test_the_livers_of_unseen_chests_give_few_findings():
    chests = sorted(SHARED.glob("lung-scans/LIDC-IDRI-*.nii.gz"))
    findings = [finding for chest in chests for finding in cad.detect(chest, "liver").findings]
    assert len(chests) == 6
    assert sum(finding.cuboid.axial_edge_mm >= 10 for finding in findings) <= 2 * len(chests)


@pytest.mark.parametrize("phase", [None, "arterial"])
def test_each_liver_mass_is_one_finding(phase):
    results, metrics = searched("liver-more", "liver", "hcc_002", "hcc_009_a", "panc", phase=phase)
    masses = [lesion for result in results for lesion in result.lesions if lesion.size_mm > 30]
    assert len(masses) == 2 and all(mass.iou > 0.4 for mass in masses)
    assert metrics["recall"] == 1 and metrics["false_positives_per_scan"] <= 1


def test_the_lesions_of_lits_patients_are_found():
    names = [f"liver_{number}" for number in (5, 6, 7, 8, 9, 10, 18, 29, 34, 50)]
    results, metrics = searched("liver-lits", "liver", *names)
    assert len(results) == len(names)
    assert metrics["ap"] >= 0.85 and metrics["recall"] >= 0.85 and metrics["mean_iou"] > 0.6
    assert metrics["false_positives_per_scan"] <= 1.25


def test_lung_lesions_are_found_among_scars_and_ground_glass():
    _, metrics = searched("lung-more", "lung", "CPTAC", "Lung-PET", "RICORD", "LIDC-IDRI-0028")
    assert metrics["recall"] == 1 and metrics["false_positives_per_scan"] <= 0.5


def test_the_lung_bases_of_unseen_abdomens_give_few_findings():
    abdomens = sorted(SHARED.glob("liver-more/hcc_*_portal.nii.gz"))
    findings = [finding for scan in abdomens for finding in cad.detect(scan, "lung").findings]
    assert len(abdomens) == 3 and len(findings) <= 3 * len(abdomens)
    assert sum(finding.cuboid.axial_edge_mm >= 10 for finding in findings) <= 1


def test_a_whole_body_gives_its_lung_mass_and_nothing_in_the_head_or_the_bowel():
    findings = cad.detect(SHARED / "lung-more" / "whole-body.nii.gz", organ="lung").findings
    assert findings[0].cuboid.iou(cad.Cuboid((-110, 12, -765), (-45, 74, -720))) > 0.4
    assert findings[0].measurements.side == "right"
    assert all(-900 < finding.cuboid.centre[2] < -580 for finding in findings)
