"""`batch`: finding the cases, doing them, and resuming."""

import csv
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from LiverLungCADLib.api.saved import export
from LiverLungCADLib.batches import case, runners
from LiverLungCADLib.batches.inputs import CaseInput, find_case_inputs, read_case_list
from LiverLungCADLib.batches.run import BatchRun
from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.edits import Editor
from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.imaging.readers.volume_files import write_volume
from LiverLungCADLib.registry.store import SHIPPED
from LiverLungCADLib.synthetic.phantom import make_phantom
from LiverLungCADLib.util.tables import read_rows
from LiverLungCADLib.util.threads import cores
from LiverLungCADLib.workspace.location import read_location, read_study
from LiverLungCADLib.workspace.store import read_labels, write_labels
from made_ct import dicom_images, render, write_dicom
from made_files import contents_of, held_open

JANE = {"PatientName": "Roe^Jane", "PatientID": "MRN4711", "StudyInstanceUID": "2.25.8"}


@cache
def liver(shift=0, phase="portal"):
    """Another `shift` makes another scan."""
    return _phantom(phase).cropped(Cuboid((-160 + 2 * shift, -110, -45), (70, 110, 30)))


@cache
def _phantom(phase):
    return make_phantom(0, phase).volume


@pytest.fixture
def scans(tmp_path):
    (tmp_path / "scans").mkdir()
    write_volume(liver(), tmp_path / "scans" / "a.nii")
    return tmp_path / "scans"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def batch(run, out, monkeypatch):
    # It spares each test the start of another process.
    monkeypatch.setattr("LiverLungCADLib.batches.run.LocalRunner", runners.InProcessRunner)

    def command(path, *options, status=0, out=out):
        return run("batch", path, "--organ", "liver", "--out", out, *options, status=status).output

    return command


def summary(out, column):
    with (out / "summary-liver.csv").open() as file:
        return [row[column] for row in csv.DictReader(file)]


def proposals(out):
    labels = {path.parent.name: read_labels(path) for path in out.glob("*/labels.json")}
    return {name: [f.proposal for f in one.of("liver").findings] for name, one in labels.items()}


def edit(out, change):
    (path,) = out.glob("*/labels.json")
    labels = read_labels(path)
    changed = change(Editor("liver", labels.of("liver"), "reader"))
    write_labels(labels.with_organ("liver", changed), path.parent)
    return path


def test_a_tree_is_split_by_study_and_by_file(tmp_path):
    write_dicom(dicom_images(render()), tmp_path / "one" / "arterial")
    write_dicom(dicom_images(render()), tmp_path / "one" / "portal")
    write_dicom(dicom_images(render(), **JANE), tmp_path / "flat", "j")
    write_dicom(dicom_images(render(), **{**JANE, "PatientID": "other"}), tmp_path / "flat", "k")
    write_dicom(dicom_images(render(), Modality="MR"), tmp_path / "mr")
    for name in "xy":
        write_dicom(dicom_images(render(), StudyInstanceUID=""), tmp_path / f"no uid {name}")
        write_volume(render(), tmp_path / f"{name}.nrrd")
    (tmp_path / "out").mkdir()
    write_volume(render(), tmp_path / "out" / "mask.nrrd")
    (tmp_path / "loop").symlink_to(tmp_path)
    cases, left_out = find_case_inputs(tmp_path, tmp_path / "out")
    assert [(one.name, len(one.paths)) for one in cases] == [
        *[("flat", 20), ("flat", 20), ("no uid x", 1), ("no uid y", 1), ("one", 2)],
        *[("x.nrrd", 1), ("y.nrrd", 1)],
    ]
    assert [{path.name[0] for path in one.paths} for one in cases[:2]] == [{"j"}, {"k"}]
    assert left_out == {"modality MR, not CT": 20}


def test_bad_cases_stop_nothing_and_no_patient_is_named(batch, scans, out, tmp_path):
    write_dicom(dicom_images(liver(1), **JANE), tmp_path / "zipped", "j")
    write_dicom(dicom_images(liver(2)), tmp_path / "zipped", "m")
    write_volume(liver(3), tmp_path / "zipped" / "c.nii")
    shutil.make_archive(scans / "Roe MRN4711", "zip", tmp_path / "zipped")
    no_liver = dicom_images(render(), **{**JANE, "StudyInstanceUID": "2.25.9"})
    write_dicom(no_liver, scans / "Jane Roe")
    cut = write_dicom(dicom_images(render(), **JANE)[:1], scans / "MRN4711") / "0001.dcm"
    cut.write_bytes(cut.read_bytes()[:-99])
    (scans / "Roe.nii.gz").write_bytes(b"not a scan")
    log = batch(scans, status=1)
    assert sorted(summary(out, "result")) == 4 * ["detected"] + 3 * ["failed"]
    assert "No liver was found" in log and "Roe.nii.gz" in (out / "inputs-liver.csv").read_text()
    export(out, tmp_path / "tables", unreviewed=True)
    rows = read_rows(cohort := tmp_path / "tables" / "cohort.csv", ["case"])
    assert [row.text("review") for row in rows if not row.text("id")] == 3 * ["failed"]
    assert len({row.text("patient") for row in rows} - {""}) == 2
    public = [
        cohort,
        out / "summary-liver.csv",
        *out.glob("*/labels.json"),
        *out.glob("*/findings.*"),
    ]
    texts = [log, *(str(p.relative_to(out)) for p in out.rglob("*")), *map(Path.read_text, public)]
    assert not [word for word in ("Roe", "Jane", "MRN4711", "MADE-1") if word in "".join(texts)]
    for folder in proposals(out):
        labels = read_labels(out / folder / "labels.json")
        assert len(read_study(labels, read_location(out / folder), out / folder).scans) == 1
        assert len(labels.volumes) == 1 and labels.of("liver").reported()


def test_a_list_joins_phases_and_keeps_the_patients_key(batch, scans, out, tmp_path):
    write_dicom(dicom_images(liver(0, "arterial")), scans / "early")
    listed = scans / "cases.csv"
    listed.write_text(
        "Case;Patient;Path;Phase\n=1;007;a.nii;portal\n=1;;.\\early;Delayed\n2;8;gone.nii;\n"
    )
    assert "never mixed" in batch(listed, status=2)  # Nothing says whose the volume file is.
    write_volume(liver(0, "arterial"), scans / "early.nii")
    listed.write_text(listed.read_text().replace("early", "early.nii"))
    assert "does not exist" in batch(listed, status=1)
    assert "'=1" in (out / "inputs-liver.csv").read_text()
    moved = tmp_path.rename(tmp_path.with_name(f"{tmp_path.name} moved"))
    (path,) = moved.glob("out/*/labels.json")
    location = read_location(path.parent)
    assert (location.name, location.patient) == ("=1", "007")
    volumes = read_study(read_labels(path), location, path.parent).scans
    assert [one.record.phase for one in volumes] == ["portal", "delayed"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("where\na.nii", "columns path"),
        ("case,patient,path\n1,a,x.nii\n1,b,y.nii", "line 3: one case is given to several"),
        ("case,path\n1,", "line 2 has no path"),
        ("path,phase\nx.nii,venus", "line 2: phase must be"),
        ("path\n", "no CT case"),
    ],
)
def test_a_wrong_list_is_refused_before_any_work(batch, tmp_path, out, text, cause):
    (tmp_path / "cases.csv").write_text(text)
    assert cause in batch(tmp_path / "cases.csv", status=2)
    assert not out.exists()


def test_rows_whose_case_is_missing_in_other_words_stay_apart(tmp_path):
    rows = (f"{name},{name}{n}.nii" for name in ("n/a", "#N/A", "NaN", "-") for n in (1, 2))
    (tmp_path / "cases.csv").write_text("\n".join(["case,path", *rows]))
    assert len(read_case_list(tmp_path / "cases.csv")) == 8


@given(st.lists(st.sampled_from(["", "1", "01", "a,b", "größer"]), max_size=8))
def test_each_row_lands_in_its_case_and_no_other(tmp_path_factory, names):
    path = tmp_path_factory.mktemp("list") / "cases.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("path", "case"), *enumerate(names)])
    groups = [[int(one.name) for one in found.paths] for found in read_case_list(path)]
    assert sorted(row for group in groups for row in group) == list(range(len(names)))
    assert all(len({names[row] or row for row in group}) == 1 for group in groups)
    assert len(groups) == len({name or row for row, name in enumerate(names)})


@pytest.mark.slow
def test_a_second_run_does_only_what_is_new_changed_or_missing(batch, scans, out):
    write_volume(liver(1), scans / "b.nii")
    write_volume(liver(2), scans / "c.nii")
    batch(scans)
    write_volume(liver(3), scans / "b.nii")
    (out / summary(out, "folder")[2] / "labels.json").unlink()
    batch(scans)
    assert summary(out, "result") == ["already done", "detected", "detected"]


def test_corrections_survive_and_a_finished_case_is_left_alone(batch, scans, out):
    batch(scans)
    edit(out, lambda editor: editor.reject(["liver-1"]))
    path = edit(out, lambda editor: editor.draw(Cuboid.centred((0, 0, 0), (9, 9, 9))))
    work = [one for one in read_labels(path).of("liver").findings if one.has_readers_work]
    batch(scans, "--min-score", 1)
    assert summary(out, "result") == ["detected"]
    finished = edit(out, lambda editor: editor.set_status("done")).read_bytes()
    (scans / "a.nii").rename(scans / "renamed.nii")
    batch(scans)
    assert summary(out, "result") == ["left as reviewed"] and path.read_bytes() == finished
    assert read_location(path.parent).paths == (str(scans / "renamed.nii"),)
    batch(scans, "--again")
    assert summary(out, "review") == ["in progress"]
    for before in work:
        after = read_labels(path).of("liver").finding(before.id)
        assert after.outline.model == "liver-outliner"
        by_models = ("measurements", "predictions", "outline")
        assert replace(after, **{name: getattr(before, name) for name in by_models}) == before


def test_a_full_disk_stops_the_batch_and_leaves_the_last_good_labels(
    batch, scans, out, monkeypatch
):
    batch(scans)
    path = edit(out, lambda editor: editor.accept(["liver-1"]))
    before = contents_of(path.parent)

    def fsync(descriptor):
        if list(path.parent.glob(".labels.json.*")):
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    assert "No space left" in batch(scans, "--again", status=2)
    assert contents_of(path.parent) == before


@pytest.mark.slow
def test_a_killed_batch_resumes_with_the_same_results(batch, scans, out, tmp_path):
    for number in (1, 2):
        write_volume(liver(number), scans / f"b{number}.nii")
    command = [sys.executable, "-m", "LiverLungCADLib", "batch", scans, "--organ", "liver"]
    with subprocess.Popen([*command, "--out", out], stderr=subprocess.PIPE) as process:
        assert any(b"Input 1 detected" in line for line in process.stderr)
        time.sleep(0.1)
        process.kill()
        process.stderr.read()  # It ends only when the process that does the cases has too.
    assert "waiting" in summary(out, "result")
    batch(scans)
    assert summary(out, "result")[::2] == ["already done", "detected"]
    batch(scans, out=tmp_path / "unbroken")
    assert proposals(out) == proposals(tmp_path / "unbroken") and len(proposals(out)) == 3


class Crash:
    def __reduce__(self):
        return os._exit, (1,)


def test_a_crash_costs_only_its_own_case(out):
    runner, nothing = runners.LocalRunner(), CaseInput("", ())
    cases = {1: replace(nothing, name=Crash()), 2: nothing}
    outcomes = dict(runner.do_cases(cases, case.BatchSettings("liver", out)))
    runner.close()
    assert "crashed" in outcomes[1].problem and "does not see the folder" in outcomes[2].problem


@pytest.mark.slow
def test_a_cluster_gives_the_same_results(batch, scans, out, tmp_path):
    from distributed import LocalCluster

    write_volume(liver(1), scans / "b.nii")
    (scans / "c.nii").write_bytes(b"not a scan")
    batch(scans, status=1)
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **local) as cluster:
        options = ("--cluster", cluster.scheduler_address)
        assert "Ran on the cluster" in batch(scans, *options, status=1, out=tmp_path / "spread")
        assert "no model folder" in batch(scans, *options, "--model", out / "none", status=2)
    assert proposals(tmp_path / "spread") == proposals(out) and len(proposals(out)) == 2
    assert summary(tmp_path / "spread", "problem") == summary(out, "problem")


def test_a_cluster_without_dask_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"\[cluster\]"):
        runners.ClusterRunner("")


@pytest.mark.parametrize("name", ["Mean", "Sum", "Total", "average"])
def test_a_case_may_have_the_name_of_a_total_row(tmp_path, name):
    (path := tmp_path / "cases.csv").write_text(
        f"case,path\nA,a.nii\n{name},b.nii\nTotal,2\nTotal,"
    )
    assert [found.name for found in read_case_list(path)] == ["A", name]
    path.write_text(f"path\na.nii\n{name}")
    assert [found.name for found in read_case_list(path)] == ["a.nii", name]


def test_a_threshold_that_was_edited_in_the_card_takes_effect(batch, scans, out, tmp_path):
    model = shutil.copytree(SHIPPED / "liver-detector", tmp_path / "model")
    batch(scans, "--model", model)
    assert summary(out, "findings") != ["0"]
    card = json.loads((model / "card.json").read_bytes())
    (model / "card.json").write_text(json.dumps(card | {"threshold": 1.0}))
    batch(scans, "--model", model)
    assert (summary(out, "result"), summary(out, "findings")) == (["detected"], ["0"])


def test_missing_slices_show_in_the_log_and_in_a_summary_that_is_open(batch, tmp_path, out):
    images = dicom_images(liver())
    scan = write_dicom(images[:10] + images[12:], tmp_path / "gap")
    assert "missing" in batch(scan) and "missing" in summary(out, "notes")[0]
    with held_open(out / "summary-liver.csv"):
        assert "is open in another program" in batch(scan)
    text = (out / "summary-liver-while-open.csv").read_text()
    assert "already done" in text and "missing" in text


def test_a_worker_with_other_models_searches_nothing(batch, scans, out, monkeypatch):
    monkeypatch.setattr(f"{BatchRun.__module__}.method_of", lambda settings: "another machine's")
    assert "other models" in batch(scans, status=2) and not proposals(out)


@contextmanager
def dask_cluster(folder, *worker_options):
    """A scheduler and a worker as the manual starts them, each a process of its own."""
    from distributed import Client

    manual = (Path(__file__).parents[2] / "docs" / "batch.md").read_text()
    commands = [line.split("#")[0] for line in manual.splitlines() if line.startswith("dask ")]
    scheduler, worker = (line.replace("ADDRESS", "127.0.0.1").split() for line in commands)
    file, page = folder / "scheduler.json", ("--dashboard-address", "127.0.0.1:0")
    environment = {name: value for name, value in os.environ.items() if "NUM_THREADS" not in name}
    with ExitStack() as stack:

        def start(*arguments):
            command = [sys.executable, "-m", *arguments, *page]
            process = stack.enter_context(subprocess.Popen(command, env=environment, cwd=folder))
            stack.callback(process.terminate)

        start(*scheduler, "--port", "0", "--scheduler-file", file)
        client = stack.enter_context(Client(scheduler_file=file, timeout=60, set_as_default=False))
        worker[2] = client.scheduler.address
        start(*worker, "--host", "127.0.0.1", *worker_options)
        client.wait_for_workers(1, timeout=120)
        yield client


@pytest.mark.slow
def test_the_manuals_cluster_does_a_case_with_all_its_memory_and_cores(batch, scans, out, tmp_path):
    from dask.system import CPU_COUNT
    from torch import get_num_threads

    with dask_cluster(tmp_path) as client:
        batch(scans, "--cluster", client.scheduler.address)
        (worker,) = client.scheduler_info(n_workers=-1)["workers"].values()
        assert not worker["memory_limit"]
        assert client.submit(get_num_threads).result() == CPU_COUNT
        assert client.submit(cores).result() == CPU_COUNT
    assert summary(out, "result") == ["detected"] and summary(out, "findings") != ["0"]


@pytest.mark.slow
def test_a_cluster_that_cannot_work_ends_the_batch(batch, scans, tmp_path, monkeypatch):
    monkeypatch.setattr(runners, "PATIENCE_SECONDS", 1)
    with dask_cluster(tmp_path, "--memory-limit", "1GiB") as client:
        options = ("--cluster", client.scheduler.address)
        assert "1.1 GB of memory" in batch(scans, *options, status=2)
        client.retire_workers(
            list(client.scheduler_info(n_workers=-1)["workers"]), close_workers=True
        )
        assert "has no worker" in batch(scans, *options, status=2)


@pytest.mark.parametrize(("opening", "closing"), [("```csv", "```"), ("~~~", "~~~ ")])
def test_the_markdown_fence_around_a_list_is_no_case(tmp_path, opening, closing):
    (tmp_path / "list.csv").write_text(f"{opening}\npath,case\na.nii,A\nb.nii,B\n{closing}\n")
    assert [case.name for case in read_case_list(tmp_path / "list.csv")] == ["A", "B"]
