"""RECIST 1.1: each row and boundary, and what the sums are made of."""

from dataclasses import replace

import pytest

from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.core.labels import CaseVolume
from LiverLungCADLib.core.measurements import Form
from LiverLungCADLib.core.volume import grid_affine
from LiverLungCADLib.followup.recist import response_of, verdict_of, with_targets
from made_ct import render
from made_follow_up import compared, study, with_fields


def targeted(labels, *numbers, organ="liver", baseline=""):
    return labels.with_organ(organ, with_targets(labels, organ, numbers, baseline))


BASELINE = targeted(study("a", (0, 60), (100, 40), (200, 12)), 1, 2)


@pytest.mark.parametrize(
    ("now", "baseline", "nadir", "new_lesion", "verdict"),
    [
        (0, 100, 100, False, "complete response"),
        (0, 100, 0, False, "complete response"),
        (0.1, 100, 100, False, "partial response"),
        (70, 100, 100, False, "partial response"),
        (23.1, 33, 33, False, "partial response"),
        (70.1, 100, 100, False, "stable disease"),
        (119.9, 100, 100, False, "stable disease"),
        (120, 100, 100, False, "progressive disease"),
        (39.6, 33, 33, False, "progressive disease"),
        (16.9, 12, 12, False, "stable disease"),
        (17, 12, 12, False, "progressive disease"),
        (59.9, 100, 50, False, "partial response"),
        (60, 100, 50, False, "progressive disease"),
        (3, 100, 0, False, "progressive disease"),
        (0, 100, 100, True, "progressive disease"),
    ],
)
def test_the_rule(now, baseline, nadir, new_lesion, verdict):
    assert verdict_of(now, baseline, nadir, new_lesion) == verdict


def test_sums_baseline_and_nadir_over_three_studies():
    assert response_of(study("a", (0, 60))) is None
    assert response_of(BASELINE).in_words == "baseline (sum 100 mm)"
    second, third = study("b", (100, 20), (0, 30)), study("c", (0, 40), (100, 21))
    assert response_of(compared(BASELINE, second)).verdict == "partial response"
    assert response_of(compared(BASELINE, second, third)).in_words == (
        "progressive disease (sum 61 mm; baseline 100 mm, -39.0%; nadir 50 mm, +22.0%)"
    )


def test_targets_can_be_picked_later_and_a_new_baseline_set():
    studies = study("a", (0, 60)), study("b", (0, 30)), study("c", (0, 31))
    labels = compared(*studies)
    assert response_of(targeted(labels, 1)).verdict == "partial response"
    restarted = targeted(labels, 1, baseline=studies[1].volumes[0].identity.short)
    assert response_of(restarted).verdict == "stable disease"
    assert response_of(targeted(compared(BASELINE, studies[1]))) is None


@pytest.mark.parametrize(
    ("size", "slice_mm", "allowed"),
    [(9.9, 1, False), (10, 5, True), (13.9, 7, False), (14, 7, True)],
)
def test_a_target_must_be_measurable_at_baseline(size, slice_mm, allowed):
    labels = compared(study("a", (0, size)), study("b", (0, 30)), slice_mm=slice_mm)
    if allowed:
        assert response_of(targeted(labels, 1)).baseline_mm == size
    else:
        with pytest.raises(InputError, match=f"measures {size} mm at baseline"):
            targeted(labels, 1)


def test_two_targets_an_organ_and_none_that_is_new_or_unreviewed():
    with pytest.raises(InputError, match="allows 2 targets"):
        targeted(BASELINE, 1, 2, 3)
    with pytest.raises(InputError, match="lesion 4 is not accepted or drawn in the baseline"):
        targeted(compared(BASELINE, study("b", (300, 20))), 4)
    with pytest.raises(InputError, match="lesion 3 is not accepted"):
        targeted(with_fields(BASELINE, "liver-3", status="unreviewed"), 3)


def test_both_organs_share_one_sum():
    def both(name, liver_mm, lung_mm):
        lung = study(name, (0, lung_mm), organ="lung").of("lung")
        return study(name, (0, liver_mm)).with_organ("lung", lung)

    baseline = targeted(targeted(both("a", 50, 50), 1), 1, organ="lung")
    response = response_of(compared(baseline, both("b", 65, 40)))
    assert (response.verdict, response.sum_mm) == ("stable disease", 105)


def test_pieces_add_up_and_merged_targets_count_once():
    split = compared(BASELINE, study("b", (-16, 20), (16, 15), (100, 40)))
    assert response_of(split).sum_mm == 75
    close = targeted(study("a", (0, 20), (25, 20)), 1, 2)
    assert response_of(compared(close, study("b", (12, 44)))).sum_mm == 44
    one = response_of(compared(targeted(close, 1), study("b", (12, 44))))
    assert one.remarks == ("a target has merged with a non-target lesion",)
    again = [study("b", (12, 44)), study("c", (0, 20), (25, 20))]
    assert response_of(compared(targeted(close, 1), *again)).verdict == "not evaluable"
    assert response_of(compared(close, *again)).sum_mm == 40


def test_a_target_too_small_to_measure_counts_5_mm_and_one_that_is_measured_its_size():
    later = study("b", (0, 3))
    assert response_of(compared(BASELINE, later)).sum_mm == 3
    response = response_of(compared(BASELINE, with_fields(later, "liver-1", measurements=None)))
    assert response.sum_mm == 5 and "estimated" in response.in_words


def test_a_target_has_gone_only_once_the_review_is_finished():
    assert response_of(compared(BASELINE, study("b"))).verdict == "complete response"
    waiting = response_of(compared(BASELINE, study("b", finished=False)))
    assert (waiting.verdict, waiting.sum_mm) == ("not evaluable", None)


@pytest.mark.parametrize(
    ("size", "verdict"), [(119, "not evaluable"), (120, "progressive disease")]
)
def test_a_target_beyond_the_scan_leaves_only_progression_to_be_told(size, verdict):
    covered = Cuboid((-99, -99, -99), (70, 99, 99))
    assert (
        response_of(compared(BASELINE, study("b", (0, size)), covered=covered)).verdict == verdict
    )


@pytest.mark.parametrize(
    ("fields", "verdict"),
    [
        ({}, "progressive disease"),
        ({"status": "unreviewed"}, "stable disease"),
        ({"type": "cyst"}, "stable disease"),
        ({"form": Form({"water": "water"})}, "stable disease"),
    ],
)
def test_a_new_lesion_is_progression_if_confirmed_and_not_benign(fields, verdict):
    later = with_fields(study("b", (0, 60), (100, 40), (300, 6)), "liver-3", **fields)
    assert response_of(compared(BASELINE, later)).verdict == verdict


def test_a_lesion_that_an_unfinished_baseline_lacks_is_not_called_new():
    unfinished = BASELINE.with_organ("liver", replace(BASELINE.of("liver"), review=None))
    later = study("b", (0, 60), (100, 40), (300, 6))
    assert response_of(compared(unfinished, later)).verdict == "not evaluable"


def test_a_target_of_a_first_study_must_be_twice_as_long_as_a_slice_is_thick():
    labels = study("a", (0, 15), (100, 17))
    thick = render(grid_affine((1, 1, 8), (0, 0, 0)), (20, 20, 6))
    volume = replace(labels.volumes[0], slice_mm=CaseVolume.of(thick).slice_mm)
    labels = replace(labels, volumes=(volume,))
    with pytest.raises(InputError, match="measures 15 mm at baseline, and needs 16"):
        with_targets(labels, "liver", [1])
    assert with_targets(labels, "liver", [2]).targets.numbers == (2,)
