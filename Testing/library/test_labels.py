"""The record, its edits, and merging new results into it."""

import json
import os
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from LiverLungCADLib.batches.inputs import read_case_list
from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.edits import Editor
from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.core.identity import ScanIdentity
from LiverLungCADLib.core.labels import CaseVolume, Labels
from LiverLungCADLib.core.merge import merge_results
from LiverLungCADLib.core.packed_maps import PackedMask
from LiverLungCADLib.core.phase import phase_named
from LiverLungCADLib.imaging.study import Scan
from LiverLungCADLib.reporting.summary import FindingSummary
from LiverLungCADLib.workspace.cases import case_folders, new_case_folder
from LiverLungCADLib.workspace.location import Location, write_location
from LiverLungCADLib.workspace.open_case import OpenCase
from LiverLungCADLib.workspace.results import write_results
from LiverLungCADLib.workspace.store import read_labels, write_labels
from made_ct import render
from made_files import held_open
from made_labels import CUBOIDS, results_for

SCAN = render()
RESULTS = results_for(SCAN)
IDENTITY = ScanIdentity.of(SCAN)
ELSEWHERE = Cuboid.centred((-20, 40, -60), (8, 8, 8))
EDITS = {
    "accept": lambda editor, one: editor.accept([one]),
    "reject": lambda editor, one: editor.reject([one]),
    "delete": lambda editor, one: editor.delete([one]),
    "type": lambda editor, one: editor.set_type(one, "cyst"),
    "note": lambda editor, one: editor.set_note(one, "größer, 肝"),
    "move": lambda editor, one: editor.reshape(one, editor.labels.finding(one).cuboid.moved(12)),
    "draw": lambda editor, one: editor.draw(ELSEWHERE),
    "merge": lambda editor, one: editor.merge(one, ["liver-1", "liver-2"]),
}
steps = st.lists(st.tuples(st.sampled_from(sorted(EDITS)), st.integers(1, 3)), max_size=8)


def opened(folder):
    case = OpenCase(folder, Labels(RESULTS.volumes))
    case.scans = [Scan.of(SCAN)]
    return case


def edit(case, name, number=1):
    editor = Editor("liver", case.labels.of("liver"), "reader")
    case.edit("liver", EDITS[name](editor, f"liver-{number}"))


@pytest.fixture
def case(tmp_path):
    case = opened(tmp_path / "case")
    case.merge(RESULTS)
    return case


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"format_version": 4', '"format_version": 5', "update LiverLungCAD"),
        ('"unreviewed"', '"maybe"', r"findings\[0\].status must be one of"),
        ('"score": 0.9', '"score": NaN', "score must be a number"),
        ('"note"', '"remark"', "remark is unknown"),
        ('"liver-2"', '"liver-1"', "same id"),
        ("}", "", "labels.json"),
    ],
)
def test_a_damaged_file_is_refused_with_the_place(tmp_path, old, new, cause):
    write_labels(RESULTS, tmp_path)
    path = tmp_path / "labels.json"
    path.write_text(path.read_text().replace(old, new, 1))
    with pytest.raises(InputError, match=cause):
        read_labels(path)


@given(steps)
def test_every_edit_is_saved_and_can_be_undone_and_redone(tmp_path_factory, steps):
    case = opened(tmp_path_factory.mktemp("case"))
    case.merge(RESULTS)
    for name, number in steps:
        edit(case, name, number)
        assert read_labels(case.folder / "labels.json") == case.labels
    final = case.labels.organs
    while case.can_undo:
        case.undo()
    assert not read_labels(case.folder / "labels.json").organs
    while case.can_redo:
        case.redo()
    assert read_labels(case.folder / "labels.json").organs == final


@given(steps)
def test_detecting_again_changes_nothing_that_a_reader_did(tmp_path_factory, steps):
    case = opened(tmp_path_factory.mktemp("case"))
    case.merge(RESULTS)
    for name, number in steps:
        edit(case, name, number)
    before = case.labels.of("liver").findings
    case.merge(results_for(SCAN, [cuboid.moved(0.5) for cuboid in CUBOIDS]))
    after = case.labels.of("liver").findings
    assert [f for f in after if f.has_readers_work] == [f for f in before if f.has_readers_work]
    assert {finding.id for finding in after} <= {finding.id for finding in before}


def test_a_correction_keeps_the_proposal_is_signed_and_is_measured_again(case):
    before = case.labels.of("liver").finding("liver-1")
    edit(case, "move")
    after = case.labels.of("liver").finding("liver-1")
    assert (after.proposal, after.status) == (before.proposal, "accepted")
    assert [(change.action, change.by) for change in after.history] == [("reshaped", "reader")]
    assert before.measurements.enhancement[0].lesion_hu == 1000
    assert after.measurements.enhancement[0].lesion_hu == 40


def test_merging_boxes_keeps_every_note_and_type(case):
    editor = Editor("liver", case.labels.of("liver"), "reader")
    editor = replace(editor, labels=editor.set_type("liver-1", "HCC"))
    editor = replace(editor, labels=editor.set_type("liver-2", "cyst"))
    editor = replace(editor, labels=editor.set_note("liver-2", "new"))
    (merged,) = editor.merge("liver-1", ["liver-2"]).reported()
    assert (merged.type, merged.note) == ("HCC", "new; liver-2 was cyst")
    assert merged.cuboid == Cuboid(CUBOIDS[0].low, CUBOIDS[1].high)


def test_an_id_is_never_given_to_another_lesion(case):
    case.merge(results_for(SCAN, [ELSEWHERE, CUBOIDS[1]]))
    assert [finding.id for finding in case.labels.of("liver").findings] == ["liver-4", "liver-2"]


def test_a_small_lesion_inside_a_judged_mass_is_still_proposed(case):
    case.merge(results_for(SCAN, [CUBOIDS[0].grown(30)]))
    edit(case, "accept", 4)
    case.merge(results_for(SCAN, [CUBOIDS[0].grown(28), CUBOIDS[0]]))
    assert [one.status for one in case.labels.of("liver").findings] == ["accepted", "unreviewed"]


def test_results_in_another_phases_frame_are_moved_into_the_saved_one():
    portal = CaseVolume(ScanIdentity.of(render(body=110)), "portal")
    results = replace(RESULTS, volumes=(portal, CaseVolume(IDENTITY, "arterial", (0, 0, 10))))
    merged = merge_results(Labels((CaseVolume(IDENTITY),)), results)
    assert [(one.phase, one.shift_mm[2]) for one in merged.volumes] == [
        ("arterial", 0),
        ("portal", -10),
    ]
    assert merged.of("liver").findings[0].cuboid == CUBOIDS[0].moved((0, 0, -10))


def test_another_scans_results_are_refused(case):
    with pytest.raises(InputError, match="another scan"):
        case.merge(results_for(render(body=90)))


def test_a_full_disk_leaves_the_last_labels_and_the_save_is_owed(case, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    saved = case.labels
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        edit(case, "accept")
    assert "No space left" in case.save_error
    assert [read_labels(path) for path in case.folder.iterdir()] == [saved]
    case.save()
    assert case.save_error is None
    assert read_labels(case.folder / "labels.json") == case.labels != saved


def test_two_writers_lose_neither_version(case):
    other = opened(case.folder)
    edit(other, "reject", 2)
    edit(case, "accept", 1)
    (copy,) = case.folder.glob("labels-conflict-*.json")
    assert read_labels(copy) == other.labels
    assert copy.name in case.notices[0]


def test_a_workspace_finds_a_case_by_content(case, tmp_path):
    moved = ScanIdentity.of(SCAN.moved(5))
    write_labels(RESULTS, new_case_folder(tmp_path, IDENTITY))
    edit(case, "accept")
    assert case_folders(tmp_path, [IDENTITY]) == [case.folder, tmp_path / IDENTITY.short]
    assert case_folders(tmp_path, [moved]) == []
    assert not new_case_folder(tmp_path, moved).exists()


@pytest.mark.parametrize("typed", ["portal", "Portal venous", "portal-venous phase", " PVP "])
def test_a_phase_is_named_alike_in_every_table(tmp_path, typed):
    (tmp_path / "list.csv").write_text(f"path,phase\nscan.nii,{typed}\n")
    (case,) = read_case_list(tmp_path / "list.csv")
    assert list(case.phases.values()) == [phase_named(typed)] == ["portal"]


@pytest.mark.parametrize("other", ["accept", "note"])
@pytest.mark.parametrize("order", [("liver-1", "liver-2"), ("liver-2", "liver-1")])
def test_merging_with_a_rejected_box_keeps_the_lesion(case, order, other):
    edit(case, "reject", 1)
    edit(case, other, 2)
    editor = Editor("liver", case.labels.of("liver"), "reader")
    (merged,) = editor.merge(order[0], order[1:]).confirmed()
    assert (merged.id, merged.cuboid) == ("liver-2", Cuboid(CUBOIDS[0].low, CUBOIDS[1].high))


@pytest.mark.parametrize("verdict", ["accept", "type", "note"])
def test_a_box_drawn_on_a_proposal_counts_once_until_it_is_moved_away(case, verdict):
    edit(case, verdict, 1)
    proposal = case.labels.of("liver").finding("liver-1")
    liver = Editor("liver", case.labels.of("liver"), "reader").draw(CUBOIDS[0].grown(2))
    (lesion,) = liver.confirmed()
    assert (lesion.id, lesion.type, lesion.note) == ("liver-4", proposal.type, proposal.note)
    assert liver.duplicates == {"liver-1": "liver-4"} and liver.unreviewed_count == 1
    assert liver.notes == ["liver-1 is the same lesion as liver-4."]
    assert len(Editor("liver", liver, "reader").reshape("liver-4", ELSEWHERE).reported()) == 3


@pytest.mark.parametrize("drawn", [CUBOIDS[0].grown(30), CUBOIDS[0].moved((8, 0, 0))])
def test_a_mass_around_a_lesion_and_its_neighbour_are_lesions_of_their_own(case, drawn):
    edit(case, "accept", 1)
    assert len(Editor("liver", case.labels.of("liver"), "reader").draw(drawn).confirmed()) == 2


def test_a_box_drawn_before_the_phases_were_aligned_is_measured_again(tmp_path):
    plain, breathed = render(body=90), SCAN.moved((0, 0, 15))
    plain.voxels[plain.voxels > 90] = 90
    first, second = ScanIdentity.of(plain), ScanIdentity.of(breathed)
    volumes = (CaseVolume(first, "portal"), CaseVolume(second, "arterial", awaits_alignment=True))
    case = OpenCase(tmp_path, Labels(volumes))
    case.scans = [Scan.of(plain), Scan.of(breathed)]
    case.edit("liver", Editor("liver", case.labels.of("liver"), "reader").draw(CUBOIDS[1]))
    before = case.labels

    def look():
        return FindingSummary.of(case.labels.of("liver").findings[0], "liver").enhancement

    assert look() == "similar to liver in arterial and portal (phases not aligned)"
    aligned = (volumes[0], CaseVolume(second, "arterial", (0, 0, -15)))
    case.merge(replace(results_for(plain, []), volumes=aligned))
    assert look() == "brighter than liver in arterial, similar in portal"
    case.merge(before)
    assert case.labels.volumes == aligned


@pytest.fixture
def detected(tmp_path):
    write_results(RESULTS, "liver", SCAN, tmp_path)
    return opened(tmp_path)


def test_the_files_beside_the_labels_follow_a_review(detected, tmp_path):
    picture = (tmp_path / "overview.png").read_bytes()
    for step, listed in [
        (lambda: edit(detected, "reject"), False),
        (detected.undo, True),
        (detected.redo, False),
    ]:
        step()
        for name in ("findings.csv", "findings.mrk.json"):
            assert ("liver-1" in (tmp_path / name).read_text()) == listed
        assert not (tmp_path / "overview.png").exists()
    detected.close()
    assert (tmp_path / "overview.png").read_bytes() != picture
    assert len(list(tmp_path.iterdir())) == 4 and not detected.notices


def test_a_table_that_someone_edited_is_kept(detected, tmp_path):
    (tmp_path / "findings.csv").write_text("my own")
    edit(detected, "reject")
    assert [path.read_text() for path in tmp_path.glob("findings-edited-*")] == ["my own"]


def test_a_table_that_is_open_elsewhere_keeps_no_edit_from_being_saved(detected, tmp_path):
    with held_open(tmp_path / "findings.csv"):
        edit(detected, "reject")
        edit(detected, "accept", 2)
    assert detected.save_error is None and read_labels(tmp_path / "labels.json") == detected.labels
    assert "liver-1" not in (tmp_path / "findings-while-open.csv").read_text()
    detected.close()
    assert [path.name for path in tmp_path.glob("*.csv")] == ["findings.csv"]
    assert "liver-1" not in (tmp_path / "findings.csv").read_text()


def test_a_save_sweeps_what_a_kill_left_and_nothing_else(case):
    for name in (f".labels.json.{'a' * 32}.tmp", f".overview.png.{'0' * 32}.tmp", ".mine.tmp"):
        (case.folder / name).touch()
    edit(case, "accept")
    assert [path.name for path in case.folder.glob(".*")] == [".mine.tmp"]


@pytest.mark.parametrize("arrived", [b'{"format_version": 99}', b'{"format_ver'])
def test_unreadable_labels_that_arrive_are_left_alone_and_no_work_is_lost(case, arrived):
    (path := case.folder / "labels.json").write_bytes(arrived)
    edit(case, "accept", 1)
    edit(case, "reject", 2)
    (copy,) = case.folder.glob("labels-conflict-*.json")
    assert path.read_bytes() == arrived and read_labels(copy) == case.labels
    assert copy.name in case.save_error
    path.unlink()
    case.save()
    assert [read_labels(file) for file in case.folder.iterdir()] == [case.labels]


@pytest.mark.parametrize("arrived", ['{"format_version": 99}', '{"patient": "P-7", "pa'])
def test_an_unreadable_location_is_not_lost(tmp_path, arrived):
    (tmp_path / "location.json").write_text(arrived)
    write_location(Location(("scan.nii",)), tmp_path)
    kept = "location.json" if "99" in arrived else "location-damaged-*.json"
    assert [path.read_text() for path in tmp_path.glob(kept)] == [arrived]


@pytest.mark.parametrize(
    "damage",
    [
        {"bits": "?"},
        {"bits": "AAAA"},
        {"shape": [9, 9, 9]},
        {"shape": [10**6] * 3},
        {"spacing": [1e-9] * 3},
    ],
)
def test_a_damaged_organ_mask_is_named_when_the_labels_are_read(tmp_path, damage):
    write_labels(RESULTS, tmp_path)
    document = json.loads((path := tmp_path / "labels.json").read_bytes())
    document["organs"]["liver"]["detection"]["organ_mask"] = vars(PackedMask.of(SCAN)) | damage
    path.write_text(json.dumps(document))
    with pytest.raises(InputError, match="organ_mask is damaged"):
        read_labels(path)
