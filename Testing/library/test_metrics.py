from functools import partial

import numpy as np
import pytest

from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.finding import Proposal
from LiverLungCADLib.evaluation.metrics import bootstrap, detection_metrics, match, of_size


def cube(place, edge=20):
    return Cuboid.centred((100 * place, 0, 0), (edge,) * 3)


def scan(truth, found, patient="a"):
    return match("case", patient, truth, [Proposal(cuboid, score, "") for cuboid, score in found])


def test_figures_worked_out_by_hand():
    results = [
        scan([cube(0), cube(1), cube(2)], [(cube(0), 0.9), (cube(5), 0.8), (cube(1, 10), 0.6)]),
        scan([cube(0, 60)], [(cube(0, 60), 0.3)], "b"),
        scan([], [(cube(0), 0.2)], "c"),
    ]
    expected = {
        "ap": (1 + 2 / 3 + 3 / 4) / 4,
        "precision": 2 / 3,
        "recall": 2 / 4,
        "f1": 4 / 7,
        "mean_iou": (1 + 1 / 8) / 2,
        "mean_patient_recall": (2 / 3 + 0) / 2,
        "false_positives_per_scan": 1 / 3,
        "recall_at_0.25_fp": 1 / 4,
        "recall_at_0.5_fp": 3 / 4,
    }
    found = detection_metrics(results, threshold=0.5)
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert detection_metrics(of_size(results, 50, np.inf), 0.1)["precision"] == 1


def test_matching_is_one_to_one_and_best_score_first():
    result = scan([cube(0)], [(cube(0), 0.5), (cube(0, 12), 0.9)])
    assert [lesion.score for lesion in result.lesions] == [0.9]
    assert [wrong.score for wrong in result.false_positives] == [0.5]


def test_an_iou_below_a_tenth_is_a_miss():
    result = scan([cube(0)], [(cube(0, 9), 0.9)])
    assert (result.lesions[0].iou, len(result.false_positives)) == (0, 1)


def test_a_hit_on_a_small_lesion_is_neither_right_nor_wrong():
    result = scan([cube(0, 9)], [(cube(0, 9), 0.9)])
    assert result.lesions == result.false_positives == ()


def test_equal_scores_give_no_credit_for_their_order():
    assert detection_metrics([scan([cube(0)], [(cube(0), 1.0), (cube(1), 1.0)])], 0.5)["ap"] == 0.5


def test_intervals_draw_patients_and_not_scans():
    results = [scan([cube(0)], [(cube(0), 0.9)])] * 20 + [scan([cube(0)], [], "b")] * 20
    assert bootstrap(results, partial(detection_metrics, threshold=0.5), 200)["recall"] == (0, 1)
