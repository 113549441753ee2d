"""Lasting numbers, links and the reader's corrections, with the registration taken as given."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from LiverLungCADLib.core.comparison import Remeasured
from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.core.finding import Finding, Proposal
from LiverLungCADLib.core.labels import Detection, OrganLabels
from LiverLungCADLib.core.packed_maps import PackedWarp
from LiverLungCADLib.core.volume import Volume, grid_affine
from LiverLungCADLib.followup.history import (
    refreshed,
    targets_of,
    tracking_uid,
    with_remeasured,
    without_comparison,
)
from LiverLungCADLib.followup.lesions import lesions_in, sizes_over_time
from LiverLungCADLib.followup.matching import from_prior, to_prior
from LiverLungCADLib.followup.recist import response_of, with_targets
from LiverLungCADLib.organs import organ_named
from LiverLungCADLib.util.records import now
from LiverLungCADLib.workspace.open_case import OpenCase
from LiverLungCADLib.workspace.store import labels_in, read_labels
from made_follow_up import all_gone, ball, compared, edited, links, study, with_fields

FIRST = study("a", (0, 20), (100, 30), (200, 10))
SECOND = study("b", (300, 8), (103, 15), (-2, 40))
RIGHT_OF_150 = Cuboid((-500, -500, -500), (150, 500, 500))


def test_lesions_are_matched_new_or_gone_and_keep_their_numbers():
    labels = compared(FIRST, SECOND)
    assert links(labels) == {
        "1": ("matched", [1], [3]),
        "2": ("matched", [2], [2]),
        "3": ("gone", [3], []),
        "4": ("new", [], [1]),
    }
    grown, shrunk, gone, _ = lesions_in(labels.of("liver"))
    assert (grown.percent, grown.volume_percent, grown.doubling_days) == (100, 700, 33)
    assert (shrunk.percent, shrunk.doubling_days) == (-50, None)
    assert gone.place == Cuboid.centred((200, 0, 0), (10, 10, 10))


def test_what_a_scan_does_not_reach_is_not_covered_and_is_found_again_later():
    short = compared(FIRST, study("b", (0, 20), (100, 30)), covered=RIGHT_OF_150)
    assert links(short)["3"] == ("not covered", [3], [])
    assert links(compared(short, study("c", (201, 12)), prior_covered=RIGHT_OF_150))["3"] == (
        "not covered",
        [],
        [1],
    )


def test_numbers_last_over_four_studies_and_are_never_given_twice():
    third, fourth = study("c", (400, 9), (301, 12), (0, 50)), study("d", (200, 7), (400, 18))
    labels = compared(all_gone(compared(all_gone(compared(FIRST, SECOND)), third)), fourth)
    assert links(labels)["5"] == ("matched", [1], [2])
    assert links(labels)["3"] == ("new", [], [1])  # It has come back.
    lesions = {lesion.name: lesion for lesion in lesions_in(labels.of("liver"))}
    assert [name for name, lesion in lesions.items() if lesion.is_long_gone] == ["2"]
    sizes = sizes_over_time(labels.of("liver"), lesions["1"])
    assert [(days, size and size.long_axis_mm) for days, size in sizes] == [
        (300, 20),
        (200, 40),
        (100, 50),
        (0, None),
    ]


def test_lesions_merge_and_split():
    apart, joined = study("a", (0, 20), (25, 16)), study("b", (12, 50))
    merged = compared(apart, joined)
    assert links(merged) == {"1+2": ("matched", [1, 2], [1])}
    assert lesions_in(merged.of("liver"))[0].prior_size.long_axis_mm == 36
    assert links(compared(joined, apart)) == {"1": ("matched", [1], [1, 2])}
    touching = compared(study("a", (0, 20), (18, 16)), study("b", (8, 23)))
    assert lesions_in(touching.of("liver"))[0].trend(organ_named("liver")) == "stable"
    later = study("c", (0, 22), (25, 10))
    assert links(compared(joined, apart, later)) == {"1": ("matched", [1, 2], [1, 2])}


def test_a_neighbour_of_a_lesion_that_stayed_is_new_and_no_piece_of_it():
    labels = compared(study("a", (0, 60)), study("b", (0, 60), (38, 10)))
    assert links(labels) == {"1": ("matched", [1], [1]), "2": ("new", [], [2])}


def test_close_lesions_are_paired_by_assignment_and_not_by_the_nearest():
    labels = compared(study("a", (0, 8), (10, 8)), study("b", (6, 8), (16, 8)))
    assert links(labels) == {"1": ("matched", [1], [1]), "2": ("matched", [2], [2])}


def test_the_comparison_follows_the_readers_edits():
    labels = compared(FIRST, SECOND)
    labels = edited(labels, lambda e: e.set_calliper("liver-3", ((-25, 0, 0), (25, 0, 0))))
    labels = edited(labels, lambda e: e.draw(lesions_in(e.labels)[2].place))
    labels = edited(labels, lambda e: e.draw(Cuboid.centred((500, 0, 0), (9, 9, 9))))
    drawn = list(links(labels))[-1]
    labels = edited(labels, lambda e: e.reject(["liver-2", "liver-1"]))
    assert lesions_in(labels.of("liver"))[0].percent == 150
    assert links(labels) == {
        "1": ("matched", [1], [3]),
        "2": ("gone", [2], []),
        "3": ("matched", [3], [4]),
        drawn: ("new", [], [5]),
    }


def test_a_corrected_link_is_saved_undone_and_survives_a_new_detection(tmp_path):
    def detection(*balls):
        findings = tuple(
            Finding(f"liver-{n}", "unreviewed", Proposal(ball("", *its).cuboid, 0.9, "made up"))
            for n, its in enumerate(balls, 1)
        )
        found = OrganLabels(findings, Detection(now(), "test", (), 0.5), len(findings))
        return SECOND.with_organ("liver", found)

    case = OpenCase(tmp_path, compared(FIRST, detection((300, 8), (0, 20))))
    case.edit("liver", edited(case.labels, lambda e: e.link("liver-1", [3])).of("liver"))
    assert links(labels_in(tmp_path))["3"] == ("matched", [3], [1])
    case.merge(detection((100, 31), (1, 22), (301, 9)))
    assert links(labels_in(tmp_path)) == {
        "1": ("matched", [1], [2]),
        "2": ("matched", [2], [3]),
        "3": ("matched", [3], [1]),
    }
    case.undo()
    case.undo()
    assert links(labels_in(tmp_path))["3"] == ("gone", [3], [])


def test_the_reader_can_unlink_merge_and_split():
    labels = compared(FIRST, SECOND)
    unlinked = edited(labels, lambda e: e.link("liver-3", []))
    assert links(unlinked)["1"] == ("gone", [1], [])
    assert links(edited(unlinked, lambda e: e.link("liver-3", None))) == links(labels)
    assert links(edited(labels, lambda e: e.link("liver-2", [2, 3])))["2+3"][1] == [2, 3]
    split = edited(
        edited(labels, lambda e: e.link("liver-1", [2])), lambda e: e.link("liver-2", [2])
    )
    assert links(split)["2"] == ("matched", [2], [1, 2])
    with pytest.raises(InputError, match="no lesion 9"):
        edited(labels, lambda e: e.link("liver-1", [9]))


def test_later_changes_to_the_prior_are_taken_over_with_links_and_targets():
    labels = edited(compared(FIRST, SECOND), lambda e: e.link("liver-1", [3]))
    labels = labels.with_organ("liver", with_targets(labels, "liver", [2]))
    # The prior gets a prior of its own, which renumbers its lesions, and a new size.
    first = compared(study("0", (200, 12), (0, 20), (100, 30)), FIRST)
    first = edited(first, lambda e: e.set_calliper("liver-1", ((-16, 0, 0), (16, 0, 0))))
    labels = labels.with_organ("liver", refreshed(labels.of("liver"), first.of("liver"), "liver"))
    assert links(labels) == {
        "1": ("matched", [3], [1]),
        "2": ("matched", [1], [3]),
        "3": ("matched", [2], [2]),
    }
    assert lesions_in(labels.of("liver"))[1].percent == 25
    assert targets_of(labels.of("liver")).numbers == (3,)
    assert targets_of(without_comparison(labels.of("liver"))).numbers == (2,)


def test_ids_of_any_form_get_numbers_of_their_own():
    findings = tuple(ball(name, 50 * n, 10) for n, name in enumerate(["x", "liver-1", "lung-1"]))
    assert len({lesion.name for lesion in lesions_in(OrganLabels(findings))}) == 3


@pytest.mark.parametrize(
    ("organ", "before", "after", "trend"),
    [
        ("liver", 50, 59.9, "stable"),
        ("liver", 50, 60, "larger"),
        ("liver", 50, 40.1, "stable"),
        ("liver", 50, 40, "smaller"),
        ("liver", 6, 8, "stable"),
        ("liver", 6, 8.1, "larger"),
        ("lung", 20, 21.5, "stable"),
        ("lung", 20, 21.6, "larger"),
        ("lung", 80, 83.9, "stable"),
        ("lung", 80, 84, "larger"),
    ],
)
def test_when_a_size_is_stable(organ, before, after, trend):
    labels = compared(study("a", (0, before), organ=organ), study("b", (0, after), organ=organ))
    assert lesions_in(labels.of(organ))[0].trend(organ_named(organ)) == trend


balls = st.lists(st.tuples(st.integers(0, 150), st.integers(3, 40)), max_size=6)


@given(balls, balls, balls)
def test_every_finding_is_in_one_lesion_and_no_number_is_shared(first, second, third):
    labels = compared(study("a", *first), study("b", *second), study("c", *third)).of("liver")
    lesions = lesions_in(labels)
    assert sorted(f.id for lesion in lesions for f in lesion.findings) == sorted(
        finding.id for finding in labels.reported()
    )
    numbers = [number for lesion in lesions for number in lesion.numbers]
    assert len(numbers) == len(set(numbers))
    assert sum(len(lesion.earlier) for lesion in lesions) == len(labels.comparison.prior.lesions)


def test_points_map_there_and_back():
    affine, heights = grid_affine((12, 12, 12), (0, 0, 0)), np.indices((9, 9, 9))[0] * 12.0
    warp = PackedWarp.of(
        [Volume(v, affine) for v in (heights * 0 + 300, heights / 4, -heights / 4)]
    )
    points = np.random.default_rng(0).uniform(0, 96, (20, 3))
    np.testing.assert_allclose(to_prior(warp, (10, 10, 40)), (310, 20, 30))
    np.testing.assert_allclose(from_prior(warp, to_prior(warp, points)), points, atol=0.05)
    with pytest.raises(ValueError, match="damaged"):
        replace(warp, shape=(9, 9, 8))


def test_a_first_study_numbers_its_lesions_from_1_and_its_targets_stay_the_same_lesions():
    labels = edited(FIRST, lambda e: e.reject(["liver-1"]))
    assert {name: now for name, (_, _, now) in links(labels).items()} == {"1": [2], "2": [3]}
    labels = labels.with_organ("liver", with_targets(labels, "liver", [1]))
    later = compared(labels, SECOND)
    labels = edited(labels, lambda e: e.accept(["liver-1"]))
    later = later.with_organ("liver", refreshed(later.of("liver"), labels.of("liver"), "liver"))
    for its in (labels, later):
        assert targets_of(its.of("liver")).numbers == (2,) and response_of(its).baseline_mm == 30


def test_a_case_that_release_0_4_read_keeps_its_numbers():
    labels = read_labels(Path(__file__).parent / "stored" / "case-3" / "labels.json")
    read = [its for its in labels.organs.values() if its.confirmed()]
    assert read and all(its.numbered_by_id for its in read)
    gap = replace(edited(FIRST, lambda e: e.reject(["liver-1"])).of("liver"), numbered_by_id=True)
    assert [lesion.name for lesion in lesions_in(gap)] == ["2", "3"]


def test_a_lesion_keeps_its_tracking_uid_over_time():
    def uids(labels):
        lesions = lesions_in(labels.of("liver"))
        return {its.name: tracking_uid(labels, "liver", f) for its in lesions for f in its.findings}

    first, third = (
        uids(FIRST),
        uids(compared(FIRST, SECOND, study("c", (200, 9), (0, 30), (500, 9)))),
    )
    assert (third["1"], third["3"]) == (first["1"], first["3"])
    assert third["5"] not in first.values()


def test_another_method_of_measuring_is_no_growth():
    """Release 0.3 took a threshold within the box, which made this lesion 22 mm."""
    before = study("a", (0, 30))
    (finding,) = before.of("liver").findings
    older = replace(ball("", 0, 22).measurements, short_axis=None)
    before = with_fields(before, "liver-1", measurements=older)
    before = before.with_organ("liver", with_targets(before, "liver", [1]))
    labels = compared(before, study("b", (0, 30)))
    (lesion,) = lesions_in(labels.of("liver"))
    assert (lesion.trend(organ_named("liver")), lesion.percent) == ("stable", 0)
    assert lesion.doubling_days is None and not lesion.is_measured_alike
    assert response_of(labels).verdict == "stable disease"
    outlined = with_remeasured(
        labels.of("liver"), [Remeasured("liver-1", finding.cuboid, finding.size)]
    )
    (lesion,) = lesions_in(refreshed(outlined, before.of("liver"), "liver"))
    assert lesion.is_measured_alike and lesion.prior_size.long_axis_mm == 30
    by_reader = edited(before, lambda e: e.set_calliper("liver-1", ((-12, 0, 0), (12, 0, 0))))
    (lesion,) = lesions_in(refreshed(outlined, by_reader.of("liver"), "liver"))
    assert (lesion.prior_size.long_axis_mm, lesion.percent) == (24, 25)
