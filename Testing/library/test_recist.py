"""RECIST 1.1: each row and boundary, and what the sums are made of."""

from dataclasses import replace

import pytest

from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.core.labels import CaseVolume
from LiverLungCADLib.core.measurements import Form
from LiverLungCADLib.core.volume import grid_affine
from LiverLungCADLib.followup.recist import (
    response_of,
    verdict_of,
    viable_response_of,
    with_targets,
)
from made_ct import render
from made_follow_up import all_gone, compared, described, study, with_fields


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
        (3, 100, 0, False, "partial response"),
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
    assert response_of(all_gone(compared(BASELINE, later))).sum_mm == 3
    boxed = with_fields(later, "liver-1", measurements=None)
    response = response_of(all_gone(compared(BASELINE, boxed)))
    assert response.sum_mm == 5 and "goes by its boxes" in response.in_words


def test_a_target_has_gone_only_once_the_reader_says_so():
    assert response_of(all_gone(compared(BASELINE, study("b")))).verdict == "complete response"
    waiting = response_of(compared(BASELINE, study("b")))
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
        ({"form": Form({"water": "water"}), "type": "metastasis"}, "progressive disease"),
        ({"progression": "equivocal"}, "stable disease"),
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


def over_time(*visits, targets=(1,)):
    """Each visit is its lesions' diameters, with 0 for one that the reader calls gone."""
    labels = None
    for name, sizes in enumerate(visits):
        later = study(str(name), *((200 * n, mm) for n, mm in enumerate(sizes) if mm))
        labels = all_gone(compared(labels, later)) if labels else targeted(later, *targets)
    return labels


@pytest.mark.parametrize(
    ("visits", "verdict", "remark"),
    [
        ([[100], [68], [69], [75]], "partial response", "stands until progression"),
        ([[100], [130], [105]], "stable disease", "an earlier study showed progressive"),
        ([[35, 30], [22, 120]], "not evaluable", "lesion 2 grew from 30 to 120 mm"),
        ([[35, 30], [0, 30]], "partial response", "not every non-target"),
        ([[35, 30], [0, 30], [3, 30]], "partial response", ""),
        ([[35, 30], [0, 0]], "complete response", ""),
        ([[35, 30], [0, 0], [0, 20]], "progressive disease", "lesion 2 is back"),
        ([[35, 30], [0, 0], [3, 0]], "progressive disease", "a target is back"),
        ([[40], [20, 2]], "not evaluable", "lesion 2 is new and not yet judged"),
    ],
)
def test_the_response_takes_in_earlier_visits_and_non_targets(visits, verdict, remark):
    response = response_of(over_time(*visits))
    assert response.verdict == verdict and remark in response.in_words


@pytest.mark.parametrize("visits", [[[35, 30], [22, 120]], [[40], [20, 2]]])
@pytest.mark.parametrize(
    ("answer", "verdict"),
    [("unequivocal", "progressive disease"), ("equivocal", "partial response")],
)
def test_the_reader_judges_a_non_target_or_a_tiny_new_lesion(visits, answer, verdict):
    assert response_of(described(over_time(*visits), 2, progression=answer)).verdict == verdict


def test_a_lesion_in_an_organ_that_was_not_read_at_baseline_is_not_passed_over():
    lung = described(study("1", (0, 25), organ="lung"), 1, type="malignant").of("lung")
    response = response_of(over_time([100], [60]).with_organ("lung", lung))
    assert response.verdict == "not evaluable" and "not read at baseline" in response.in_words


def test_a_new_calcified_nodule_that_is_typed_malignant_is_progression():
    before = targeted(study("a", (0, 40), organ="lung"), 1, organ="lung")
    later = study("b", (0, 20), (100, 8), organ="lung")
    later = described(later, 2, type="malignant", kind="calcified")
    assert response_of(compared(before, later)).verdict == "progressive disease"


def test_a_cyst_is_no_target_but_a_cystic_metastasis_is():
    with pytest.raises(InputError, match="lesion 1 is benign"):
        targeted(described(study("a", (0, 30)), 1, type="cyst"), 1)
    cystic = described(study("a", (0, 30)), 1, type="metastasis", water="water")
    assert response_of(targeted(cystic, 1)).sum_mm == 30


@pytest.mark.parametrize(
    ("said", "verdict"),
    [
        ({"judgement": "treated"}, "not evaluable"),
        ({"judgement": "treated, nonviable"}, "complete response"),
        ({"judgement": "treated, viable"}, "not evaluable"),
        (
            {"judgement": "treated, viable", "viable_calliper": ((0, 0, 0), (21, 0, 0))},
            "partial response",
        ),
        (
            {"judgement": "treated, viable", "viable_calliper": ((0, 0, 0), (36, 0, 0))},
            "progressive disease",
        ),
    ],
)
def test_a_treated_target_goes_by_its_viable_part_and_its_zone_is_no_progression(said, verdict):
    labels = over_time([30], [45])
    assert viable_response_of(labels) is None
    labels = described(labels, 1, **said)
    assert viable_response_of(labels).verdict == verdict
    assert response_of(labels).verdict == "not evaluable"
    assert "treated locally" in response_of(labels).in_words
