"""Cutting a finding in two, and which finding a click means."""

from dataclasses import replace

import numpy as np
import pytest

from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.edits import Editor
from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.core.merge import merge_results
from LiverLungCADLib.core.outline import Outline, Plane, union
from LiverLungCADLib.core.pointing import finding_at, finding_repeated_by
from LiverLungCADLib.imaging.measure import ellipsoid_in
from LiverLungCADLib.workspace.cases import read_entry
from LiverLungCADLib.workspace.store import write_labels
from made_ct import render
from made_labels import results_for

BOX = Cuboid.centred((0, 20, -70), (30, 30, 30))
CORNER = (13, 33, -57)


def ball(box):
    return Outline.of(ellipsoid_in(box, 30), model="outliner")


def proposed(boxes=(BOX,), scores=(0.9,), outlined=True):
    results = results_for(render(), boxes, scores)
    return results.map_findings(lambda f: f.offered(ball(f.cuboid) if outlined else None))


def editor(labels):
    return Editor("liver", labels, "A. B.")


def test_the_larger_part_keeps_the_finding_and_no_voxel_is_lost():
    typed = editor(proposed().of("liver")).set_type("liver-1", "HCC")
    measured = editor(typed).set_calliper("liver-1", ((-15, 20, -70), (15, 20, -70)))
    kept, part = editor(measured).cut("liver-1", Plane((5, 0, 0), (1, 0, 0))).findings
    assert (kept.cuboid.low[0], kept.cuboid.high[0], part.cuboid.high[0]) == (-15, 5, 15)
    assert (kept.status, kept.type, kept.calliper) == ("accepted", "HCC", None)
    assert (part.id, part.status, part.type) == ("liver-2", "drawn", None)
    assert kept.outline.reader == part.outline.reader == "A. B."
    assert union([kept.outline, part.outline]).is_like(ball(BOX))
    assert [f.history[-1].action for f in (kept, part)] == ["cut off liver-2", "cut from liver-1"]


@pytest.mark.parametrize("normal", [(1, 0, 0), (1, 1, 0), (1, 1, 1)])
def test_the_parts_count_as_two_lesions_also_after_a_new_detection(normal):
    results = proposed()
    cut = editor(results.of("liver")).cut("liver-1", Plane(BOX.centre, normal))
    again = merge_results(results.with_organ("liver", cut), results).of("liver")
    for labels in (cut, again):
        assert {finding.id for finding in labels.reported()} == {"liver-1", "liver-2"}


def test_a_cut_makes_no_lesion_of_a_rejected_proposal():
    rejected = editor(proposed().of("liver")).reject(["liver-1"])
    cut = editor(rejected).cut("liver-1", Plane(BOX.centre, (1, 0, 0)))
    assert [finding.status for finding in cut.findings] == ["rejected", "rejected"]


@pytest.mark.parametrize(("outlined", "cause"), [(True, "does not cross"), (False, "no outline")])
def test_a_cut_that_cannot_be_made_says_why(outlined, cause):
    with pytest.raises(InputError, match=cause):
        editor(proposed(outlined=outlined).of("liver")).cut("liver-1", Plane(CORNER, (1, 1, 1)))


@pytest.mark.parametrize("outlined", [True, False])
def test_a_click_means_the_lesion_and_not_the_corner_of_its_box(outlined):
    labels = proposed(scores=(0.1,), outlined=outlined).of("liver")
    assert finding_at(labels, (12, 20, -70)).id == "liver-1"
    assert finding_at(labels, CORNER) is None
    assert finding_repeated_by(labels, CORNER, ball(Cuboid.centred(CORNER, (4, 4, 4)))) is None
    assert finding_repeated_by(labels, CORNER, ball(BOX.grown(3))).id == "liver-1"
    assert finding_repeated_by(labels, CORNER, None).id == "liver-1"


def test_a_click_prefers_a_listed_finding_and_then_the_smallest():
    boxes = [BOX, BOX.grown(-8), BOX.grown(-12)]
    assert finding_at(proposed(boxes, (0.9, 0.8, 0.1)).of("liver"), BOX.centre).id == "liver-2"


@pytest.mark.parametrize(("status", "is_repeated"), [("rejected", True), ("deleted", False)])
def test_a_lesion_can_be_added_within_a_wrong_proposal(status, is_repeated):
    labels = proposed().map_findings(lambda f: replace(f, status=status)).of("liver")
    small = ball(Cuboid.centred(BOX.centre, np.full(3, 6)))
    assert finding_at(labels, BOX.centre) is None
    assert finding_repeated_by(labels, BOX.centre, small) is None
    assert bool(finding_repeated_by(labels, BOX.centre, ball(BOX))) == is_repeated


def test_the_worklist_counts_both_parts_of_a_slanting_cut(tmp_path):
    labels = proposed()
    cut = editor(labels.of("liver")).cut("liver-1", Plane(BOX.centre, (1, 1, 1)))
    write_labels(labels.with_organ("liver", cut), tmp_path)
    assert read_entry(tmp_path, "liver").findings == len(cut.reported()) == 2
