"""Exporting into a folder or a file that holds earlier exports."""

import csv
import io
import json
import os
import sys
from pathlib import Path

import pytest

from LiverLungCADLib.core.edits import Editor
from LiverLungCADLib.imaging.readers.volume_files import write_volume
from LiverLungCADLib.imaging.survey import read_mask
from LiverLungCADLib.importers.findings import import_findings
from LiverLungCADLib.workspace.store import read_labels, write_labels
from made_cases import reviewed, run_export, save_case
from made_ct import render
from made_files import held_open
from made_labels import CUBOIDS

FORMATS = ("--format", "csv,labelmap,monai,text")


@pytest.fixture(autouse=True)
def exported(tmp_path, monkeypatch):
    """Three finished cases of three lesions each, exported a while ago. `c` is `b`'s scan again."""
    monkeypatch.chdir(tmp_path)
    for name, body in (("a", 40), ("b", 50), ("c", 50)):
        write_volume(render(body=body), scan := tmp_path / f"{name}.nii")
        save_case(reviewed(scan), tmp_path / "all" / name, scan, patient="007")
    run_export("all", *FORMATS, "--out", "out")
    for path in tmp_path.rglob("*"):
        os.utime(path, (1, 1))


def reject(folder, ids):
    labels = read_labels(folder / "labels.json")
    liver = Editor("liver", labels.of("liver"), "reader").reject(ids)
    write_labels(labels.with_organ("liver", liver), folder)
    return labels.volumes[0].identity.short


def rows(folder):
    return list(csv.DictReader(io.StringIO((folder / "out/cohort.csv").read_text())))


def ids(folder):
    return ["".join([row["case"], row["id"][-1:]]) for row in rows(folder)]


def box_counts(folder, split="training"):
    entries = json.loads((folder / "out/monai-liver.json").read_bytes())[split]
    return [len(entry["box"]) for entry in entries]


@pytest.mark.parametrize("formats", [FORMATS, ("--format", "csv"), ("--format", "html")])
@pytest.mark.parametrize("case", ["a", "c"])
def test_one_case_is_updated_in_every_file_and_the_others_stay(tmp_path, formats, case):
    before = rows(tmp_path)
    name = reject(tmp_path / "all" / case, ["liver-2"]) + "-2" * (case == "c")
    run_export(f"all/{case}", *formats, "--out", "out")
    assert [row for row in rows(tmp_path) if row["case"] != case] == [
        row for row in before if row["case"] != case
    ]
    assert ids(tmp_path) == [c + n for c in "abc" for n in "123" if c + n != f"{case}2"]
    assert box_counts(tmp_path) == [3 - (c == case) for c in "abc"]
    for path in (tmp_path / "out").glob("*-labelmap.nii.gz"):
        assert read_mask(path).voxels.max() == 3 - (path.name == f"{name}-labelmap.nii.gz")
    texts = (tmp_path / "out").glob("*.txt")
    assert [path.stem for path in texts if "Lesion 3" not in path.read_text()] == [name]


@pytest.mark.parametrize(("formats", "status"), [(FORMATS, 0), (("--format", "labelmap"), 2)])
def test_a_reopened_case_leaves_no_label_map_or_entry_behind(tmp_path, formats, status):
    name = reject(tmp_path / "all/a", ["liver-1", "liver-2", "liver-3"])
    assert "out of date" in run_export("all/a", *formats, "--out", "out", status=status)
    assert not list(tmp_path.rglob(f"{name}-labelmap*"))
    assert box_counts(tmp_path) == [3, 3] and ids(tmp_path)[:2] == ["a", "b1"]


def test_a_report_that_was_not_asked_for_is_kept_when_it_is_renewed(tmp_path):
    name = read_labels(tmp_path / "all/a/labels.json").volumes[0].identity.short
    (report := tmp_path / "out" / f"{name}.txt").write_text("my conclusion")
    os.utime(report, (2, 2))
    reject(tmp_path / "all/a", ["liver-1"])
    run_export("all/a", "--format", "csv", "--out", "out")
    assert [path.read_text() for path in tmp_path.glob("out/outdated/*")] == ["my conclusion"]


def test_a_users_columns_and_split_survive_and_a_renamed_case_is_not_doubled(tmp_path):
    before = rows(tmp_path)
    with (tmp_path / "out/cohort.csv").open("w", newline="") as file:
        lines = ([*(cell.replace(".", ",") for cell in row.values()), "61"] for row in before)
        csv.writer(file, delimiter=";").writerows([[*before[0], "age"], *lines])
    document = json.loads((listing := tmp_path / "out/monai-liver.json").read_bytes())
    document["validation"] = [document["training"].pop(0)]
    listing.write_text(json.dumps(document))
    reject((tmp_path / "all/a").rename(tmp_path / "all/d"), ["liver-1"])
    for file in ("cohort.csv", "monai-liver.json"):
        assert "holds 3 cases" in run_export("all/d", "--out", f"out/{file}")
    assert ids(tmp_path)[:3] == ["d2", "d3", "b1"] and {r["age"] for r in rows(tmp_path)} == {"61"}
    assert [(float(row["min_s"]), row["patient"]) for row in rows(tmp_path)[2:]] == [
        (float(row["min_s"]), "007") for row in before[3:]
    ]
    assert (box_counts(tmp_path), box_counts(tmp_path, "validation")) == ([3, 3], [2])


@pytest.mark.parametrize("name", ["cohort.csv", "monai-liver.json"])
def test_a_table_that_cannot_be_added_to_is_not_replaced(tmp_path, name):
    (tmp_path / "out" / name).write_bytes(b"case,scan,review\n\xe4")
    assert name in run_export("all/a", *FORMATS, "--out", "out", status=2)
    assert (tmp_path / "out" / name).read_bytes().endswith(b"\xe4")


def test_the_cohort_table_gives_each_scan_its_own_boxes_back(tmp_path):
    reject(tmp_path / "all/b", ["liver-1", "liver-2", "liver-3"])
    run_export("all", "--format", "csv", "--out", "out")
    labels = read_labels(tmp_path / "all/a/labels.json")
    found = import_findings(tmp_path / "out/cohort.csv", labels, "liver", render().bounds, "me")
    assert [finding.cuboid for finding in found.of("liver").findings] == CUBOIDS


def test_a_table_that_is_open_elsewhere_is_named(tmp_path):
    with held_open(Path("out/cohort.csv")):
        assert "cohort.csv cannot be replaced. Is it open" in run_export(
            "all", *FORMATS, "--out", "out", status=2
        )


@pytest.mark.skipif(sys.platform != "linux", reason="It limits the size of files as Linux does.")
@pytest.mark.parametrize(
    "name", ["a.nrrd", "a.mha", "map.nii", "a.nii.gz", "a.json", "a.html", "out"]
)
def test_a_full_disk_gives_one_message_and_leaves_every_file_as_it_was(tmp_path, name):
    import resource

    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    before, limits = files(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200, limits[1]))  # In the temp folder too.
    try:
        output = run_export("all/a", *FORMATS * (name == "out"), "--out", name, status=2)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert ("full" in output or "too large" in output) and files() == before
