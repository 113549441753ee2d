"""When a case is finished, how the worklist sees it, and readers who share a folder."""

import threading
import time
from contextlib import suppress
from dataclasses import replace
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st

from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.edits import Editor
from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.core.merge import merge_results
from LiverLungCADLib.workspace import results, store
from LiverLungCADLib.workspace.cases import STATUSES, read_entry, read_worklist
from LiverLungCADLib.workspace.location import Location, write_location
from LiverLungCADLib.workspace.open_case import OpenCase
from LiverLungCADLib.workspace.store import read_labels, write_labels
from made_ct import render
from made_labels import results_for

RESULTS = results_for(render())
ELSEWHERE = Cuboid.centred((-20, 40, -60), (8, 8, 8))
BOTH = ["liver-1", "liver-2"]


def edited(labels, *changes, reader="one"):
    for change in changes:
        labels = labels.with_organ("liver", change(Editor("liver", labels.of("liver"), reader)))
    return labels


DONE = edited(RESULTS, lambda e: e.accept(BOTH), lambda e: e.set_status("done"))
NORMAL = edited(RESULTS, lambda e: e.reject(BOTH), lambda e: e.set_status("confirmed normal"))


@pytest.mark.parametrize(
    ("labels", "status", "cause"),
    [
        (RESULTS, "done", "2 unreviewed"),
        (RESULTS, "confirmed normal", "2 unreviewed"),
        (DONE, "confirmed normal", "is not normal"),
        (NORMAL, "done", "confirmed normal"),
    ],
)
def test_a_status_that_the_findings_contradict_is_refused(labels, status, cause):
    with pytest.raises(InputError, match=cause):
        edited(labels, lambda editor: editor.set_status(status))


def test_a_case_stays_finished_until_its_findings_say_otherwise():
    def status(labels):
        return labels.of("liver").review_status

    assert status(edited(DONE, lambda e: e.set_type("liver-1", "cyst"))) == "done"
    assert status(merge_results(DONE, RESULTS)) == "done"
    assert status(merge_results(DONE, results_for(render(), [ELSEWHERE]))) == "in progress"
    assert status(edited(DONE, lambda e: e.delete(BOTH))) == "in progress"
    assert status(edited(NORMAL, lambda e: e.draw(ELSEWHERE))) == "in progress"
    assert status(edited(NORMAL, lambda e: e.accept(["liver-3"]))) == "in progress"


STEPS = [
    lambda e: e.accept([one.id for one in e.labels.reported()]),
    lambda e: e.reject([one.id for one in e.labels.reported()]),
    lambda e: e.set_note(e.labels.findings[-1].id, "look"),
    lambda e: e.draw(ELSEWHERE),
    lambda e: merge_results(
        RESULTS.with_organ("liver", e.labels), results_for(render(), scores=(0.9, 0.9, 0.9))
    ).of("liver"),
    *(lambda e, status=status: e.set_status(status) for status in STATUSES),
]


@given(st.lists(st.sampled_from(STEPS), max_size=12))
def test_no_case_is_falsely_finished_and_the_worklist_agrees(tmp_path_factory, steps):
    folder, labels = tmp_path_factory.mktemp("case"), RESULTS
    for step in steps:
        with suppress(InputError):
            labels = edited(labels, step)
        write_labels(labels, folder)
        liver = labels.of("liver")
        if liver.is_finished:
            assert liver.reported() == liver.confirmed()
            assert bool(liver.confirmed()) == (liver.review_status == "done")
        entry = read_entry(folder, "liver")
        assert (entry.status, entry.findings) == (liver.review_status, len(liver.reported()))


def test_the_worklist_is_in_natural_order_and_shows_damaged_cases(tmp_path):
    write_labels(DONE, tmp_path / "a")
    write_location(Location((), name="Case 10"), tmp_path / "a")
    write_labels(RESULTS, tmp_path / "case 9")
    for name, content in (("x", "{ damaged"), ("y", '{"organs": {"liver": []}}')):
        write_labels(RESULTS, tmp_path / name)
        (tmp_path / name / "labels.json").write_text(content)
    assert [(one.name, one.status, one.reader) for one in read_worklist(tmp_path, "liver")] == [
        *[("case 9", "unreviewed", ""), ("Case 10", "done", "one")],
        *[("x", None, ""), ("y", None, "")],
    ]
    assert read_entry(tmp_path / "a", "lung").status == "unreviewed"


def test_of_readers_who_save_at_the_same_moment_every_version_survives(tmp_path):
    write_labels(RESULTS, tmp_path)
    readers = {str(number): OpenCase(tmp_path, RESULTS) for number in range(6)}
    together = threading.Barrier(len(readers))

    def save(name):
        changed = Editor("liver", RESULTS.of("liver"), name).set_note("liver-1", name)
        together.wait()
        readers[name].edit("liver", changed)

    threads = [threading.Thread(target=save, args=[name]) for name in readers]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    versions = map(read_labels, tmp_path.glob("labels*.json"))
    assert {one.of("liver").finding("liver-1").note for one in versions} == set(readers)
    assert all(one.notices or one.changed_elsewhere for one in readers.values())
    assert read_entry(tmp_path, "liver").conflicts == 5


def test_a_reader_who_saves_while_results_are_drawn_loses_nothing(tmp_path, monkeypatch):
    write_labels(RESULTS, tmp_path)
    waiting = [replace(DONE, modified="now")]

    def overview_png(*_):
        while waiting:
            write_labels(waiting.pop(), tmp_path)
        return b""

    monkeypatch.setattr(results, "overview_png", overview_png)
    labels = results.write_results(RESULTS, "liver", render(), tmp_path).labels
    assert labels.of("liver").confirmed() == DONE.of("liver").confirmed()


def test_the_lock_of_a_killed_program_is_taken_over(tmp_path, monkeypatch):
    monkeypatch.setattr(time, "monotonic", count().__next__)  # A second passes at each look.
    (tmp_path / store.LOCK_FILE).touch()
    OpenCase(tmp_path, RESULTS).edit("liver", DONE.of("liver"))
    assert [path.name for path in tmp_path.iterdir()] == ["labels.json"]
