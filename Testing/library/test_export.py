"""Reports, the cohort table, label maps, data lists, and the command."""

import csv
import io
import json
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser
from typing import get_args

import numpy as np
import pytest

from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.edits import Editor
from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.core.finding import Prediction
from LiverLungCADLib.core.labels import ReviewStatus
from LiverLungCADLib.imaging.measure import measure
from LiverLungCADLib.imaging.readers.volume_files import write_volume
from LiverLungCADLib.imaging.survey import read_ct_file, read_mask
from LiverLungCADLib.labels.export import SUFFIXES
from LiverLungCADLib.labels.export.formats import export_case
from LiverLungCADLib.reporting.report import report_text, with_dictation
from LiverLungCADLib.workspace.location import add_paths
from made_cases import reviewed, run_export, save_case
from made_ct import AFFINE, MARKERS, dicom_images, render, reordered, write_dicom
from made_labels import CUBOIDS, results_for

SCAN = render()
EVERY_FORMAT = ("--format", ",".join(SUFFIXES))
MARKUP = '=1+1</td><script>x</script><img src="x"> {{ 7*7 }} 肝'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.text, self.tags, self.links = "", set(), []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def scan(tmp_path):
    return write_dicom(dicom_images(SCAN), tmp_path / "Phantom MADE-1")


def exported(labels, scan, form, patient=""):
    path = scan.parent / f"export{SUFFIXES[form][0]}"
    export_case(save_case(labels, scan.parent / "case", scan, patient), form, path)
    return path


def rows(path):
    return list(csv.DictReader(io.StringIO(path.read_text("utf-8"))))


@pytest.mark.parametrize("form", ["sr", "html", "text", "csv"])
def test_reports_hold_accepted_and_drawn_findings_only(scan, form):
    labels = results_for(SCAN, scores=(0.9, 0.8, 0.7))
    for edit in (
        lambda editor: editor.reject(["liver-1"]),
        lambda editor: editor.accept(["liver-3"]),
        lambda editor: editor.draw(CUBOIDS[0].moved((20, 0, 0))),
    ):
        labels = labels.with_organ("liver", edit(Editor("liver", labels.of("liver"), "reader")))
    content = exported(labels, scan, form).read_bytes()
    name = b"Lesion %d" if form == "text" else b"liver-%d"
    assert [number for number in range(1, 5) if name % number in content] == (
        [1, 2] if form == "text" else [3, 4]
    )
    if form == "csv":
        assert b"in progress,no,no,,2,1," in content
    else:
        assert b"NOT FINISHED" in content and b"1 unreviewed proposal(s) are left out" in content


@pytest.mark.parametrize("status", get_args(ReviewStatus))
def test_no_findings_reads_as_normal_only_when_the_reader_confirmed_it(scan, status):
    labels, normal = reviewed(scan, [], status), status == "confirmed normal"
    for text in (report_text(labels), Page(exported(labels, scan, "html")).text):
        assert ("confirmed the liver as normal" in text) == normal
        assert ("does not mean that the liver is normal" in text) != normal
        assert ("NOT FINISHED" in text) != (status in ("done", "confirmed normal"))
    (row,) = rows(exported(labels, scan, "csv"))
    assert (row["review"], row["confirmed_normal"] == "yes") == (status, normal)


def test_a_finding_outweighs_an_earlier_confirmed_normal(scan):
    assert "as normal" not in report_text(reviewed(scan, status="confirmed normal"))


@pytest.mark.parametrize("form", ["sr", "html", "text", "csv"])
def test_the_readers_own_words_are_in_every_report_and_stay_text(scan, form):
    labels = reviewed(scan)
    words = with_dictation(labels, "liver", impression=f"{MARKUP} One.", general_findings="Two.")
    path = exported(labels.with_organ("liver", words), scan, form)
    assert b" One." in path.read_bytes() and b"Two." in path.read_bytes()
    assert form != "html" or "script" not in Page(path).tags
    assert form != "csv" or rows(path)[0]["readers_impression"] == f"'{MARKUP} One."


def test_notes_and_names_stay_text(scan):
    predictions = (Prediction(MARKUP, "type", "cyst"),)
    labels = reviewed(
        scan, CUBOIDS[:1], reader=MARKUP, note=MARKUP, type=MARKUP, predictions=predictions
    )
    page = Page(exported(labels, scan, "html", MARKUP))
    assert page.text.count(MARKUP) == 9 and "script" not in page.tags
    assert all(link.startswith("data:image/png;base64,") for link in page.links)
    (row,) = rows(exported(labels, scan, "csv", MARKUP))
    assert {row[name] for name in ("note", "type", "reader", "patient")} == {f"'{MARKUP}"}
    assert float(row["min_l"]) == CUBOIDS[0].low[0]


@pytest.mark.parametrize("form", ["html", "csv"])
def test_a_suggestion_names_its_model_and_keeps_the_mark_of_simulation(scan, form):
    prediction = Prediction(
        "phantom-typer", "type", "HCC", {"HCC": 0.9, "cyst": 0.1}, simulated=True
    )
    text = exported(reviewed(scan, predictions=(prediction,)), scan, form).read_text("utf-8")
    assert "HCC (simulated)" in text and "phantom-typer" in text


@pytest.mark.parametrize(("shear", "suffix"), [(0, ".nii.gz"), (0.6, ".nrrd")])
def test_a_label_map_lies_voxel_for_voxel_on_the_stored_scan(tmp_path, shear, suffix):
    affine = AFFINE.copy()
    affine[2, 1] = shear
    scan, path = tmp_path / f"a{suffix}", tmp_path / f"map{suffix}"
    write_volume(reordered(render(affine), (1, 0, 2), (True, False, True)), scan)
    boxes = [Cuboid.centred(centre, (9.2, 9.2, 9.2)) for centre in MARKERS.values()]
    export_case(save_case(reviewed(scan, boxes), tmp_path / "case", scan), "labelmap", path)
    mask, ct = read_mask(path), read_ct_file(scan)
    np.testing.assert_allclose(mask.affine, ct.affine, atol=1e-4)
    legend = json.loads(path.with_name(f"{path.name}.json").read_bytes())
    for value, (number, entry) in zip(MARKERS, legend["values"].items(), strict=True):
        assert entry["id"] == f"liver-{number}" and (ct.voxels == value).any()
        np.testing.assert_array_equal(mask.voxels == int(number), ct.voxels == value)


def test_a_label_map_keeps_a_thin_box_inside_a_mass_and_omits_one_beyond_the_scan(scan):
    boxes = [Cuboid((0, 0, -90.5), (8, 8, -90)), SCAN.bounds, Cuboid((0, 0, -30), (8, 8, -20))]
    mask = read_mask(exported(reviewed(scan, boxes), scan, "labelmap"))
    assert np.unique(mask.voxels).tolist() == [1, 2]
    assert set(np.argwhere(mask.voxels == 1)[:, 0]) == {3}


def test_monai_finds_each_lesion_in_its_box(tmp_path):
    from monai.apps.detection.transforms import dictionary as detection
    from monai.data import load_decathlon_datalist
    from monai.transforms import Compose, EnsureTyped, LoadImaged, Orientationd

    scan = write_dicom(dicom_images(reordered(SCAN, flips=(False, True, True))), tmp_path / "ct")
    save_case(reviewed(scan), tmp_path / "all" / "a", scan)
    save_case(reviewed(scan, [], "confirmed normal"), tmp_path / "all" / "b", scan)
    save_case(reviewed(scan, status="in progress"), tmp_path / "all" / "c", scan)
    assert "1 left out" in run_export(tmp_path / "all", "--format", "monai", "--out", tmp_path)
    load = Compose(
        [
            LoadImaged("image", ensure_channel_first=True),
            EnsureTyped(["image", "box", "label"]),
            detection.StandardizeEmptyBoxd("box", "image"),
            Orientationd("image", "RAS", labels=None),
            detection.ConvertBoxToStandardModed("box", "cccwhd"),
            detection.AffineBoxToImageCoordinated("box", "image", affine_lps_to_ras=True),
        ]
    )
    lesions, normal = map(load, load_decathlon_datalist(tmp_path / "monai-liver.json"))
    assert normal["box"].shape == (0, 6) and lesions["label"].tolist() == [0, 0, 0]
    for box, value in zip(lesions["box"].numpy(), MARKERS, strict=True):
        voxels = np.argwhere(lesions["image"][0].numpy() == value)
        np.testing.assert_allclose(box, [*voxels.min(0) - 0.5, *voxels.max(0) + 0.5], atol=1e-3)


@pytest.mark.parametrize("form", ["labelmap", "monai"])
def test_an_unreviewed_case_never_becomes_a_negative(scan, form):
    with pytest.raises(InputError, match="not finished"):
        exported(results_for(SCAN), scan, form)


def test_bad_cases_do_not_stop_the_rest_and_no_name_comes_from_the_tags(tmp_path, scan):
    workspace, out = tmp_path / "workspace", tmp_path / "out"
    (save_case(reviewed(scan), workspace / "1", scan) / "labels.json").write_text("{")
    save_case(results := reviewed(scan), workspace / "2", tmp_path / "gone")
    save_case(results, workspace / "3", scan)
    output = run_export(workspace, *EVERY_FORMAT, "--out", out, status=1)
    assert "Cannot read" in output and "gone does not exist" in output
    name = results.volumes[0].identity.short
    files = {path.relative_to(out).as_posix(): path for path in out.rglob("*") if path.is_file()}
    ends = (".dcm", ".html", ".txt", "-labelmap.nii.gz", "-labelmap.nii.gz.json")
    ends += ("-seg.dcm", "-outlines.nii.gz", "-outlines.nii.gz.json")
    cohort = {"cohort.csv", "monai-liver.json", f"images/{name}-2.nii.gz"}
    records = ("labels.json", "findings.csv", "findings.mrk.json")
    copies = {f"{name}{number}/{file}" for number in ("", "-2") for file in records}
    assert files.keys() == copies | {f"{name}.txt", *(f"{name}-2{end}" for end in ends), *cohort}
    naming = {file for file, path in files.items() if b"MADE-1" in path.read_bytes()}
    assert naming == {f"{name}-2.dcm", f"{name}-2-seg.dcm"}
    table = [(row["case"], row["review"]) for row in rows(out / "cohort.csv")]
    assert table == [("1", "unreadable"), *[("2", "done")] * 3, *[("3", "done")] * 3]


def test_the_results_of_detect_need_their_scan_named(tmp_path, scan, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_case(reviewed(scan), tmp_path / "case")
    assert "--ct" in run_export("case", "--out", "out", status=2)
    write_dicom(dicom_images(render(body=90)), tmp_path / "other")
    for name in ("a.html", "a.dcm", "a.nrrd", "a.json"):
        assert "is not in" in run_export("case", "--out", name, "--ct", "other", status=2)
        assert not (tmp_path / name).exists()
        run_export("case", "--out", name, "--ct", scan.name)
        assert (tmp_path / name).is_file()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nowhere", "--out", "out"], "does not exist"),
        (["Phantom MADE-1", "--out", "out"], "no labels.json"),
        (["case", "--out", "out", "--format", "pdf"], "Unknown format 'pdf'"),
        (["case", "--out", "a.txt", "--format", "SR"], "must end in .dcm"),
        (["case", "--out", "a.txt", *EVERY_FORMAT], "must name a folder"),
        (["case", "--out", "case/labels.json"], "a case's own file"),
        (["case", "--out", "case/slices.csv"], "a case's own file"),
        (["case", "--out", "Phantom MADE-1/0001.dcm"], "is not replaced"),
    ],
)
def test_bad_requests_are_refused_and_change_nothing(tmp_path, scan, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    save_case(reviewed(scan), tmp_path / "case", scan)

    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    before = files()
    assert cause in run_export(*arguments, status=2)
    assert files() == before


def test_one_organ_can_be_exported_alone(tmp_path, scan):
    labels = reviewed(scan)
    labels = labels.with_organ("lung", replace(labels.of("liver"), findings=(), review=None))
    folder = save_case(labels, tmp_path / "case")
    assert "lung is not finished" in run_export(folder, "--out", tmp_path / "a.txt")
    run_export(folder, "--out", tmp_path / "a.txt", "--organ", "liver")
    assert "LUNG" not in (tmp_path / "a.txt").read_text()


def test_what_slicer_imports_needs_neither_jinja2_nor_highdicom():
    modules = ("importers.findings", "importers.structured_report", "labels.export.formats")
    imports = ", ".join(f"LiverLungCADLib.{module}" for module in modules)
    script = f"import sys; sys.modules.update(jinja2=None, highdicom=None); import {imports}"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("form", ["csv", "text", "sr"])
@pytest.mark.parametrize("is_faint", [False, True])
def test_a_size_that_was_guessed_from_the_box_says_so(scan, form, is_faint):
    box = CUBOIDS[0].moved((20, 15, 0)) if is_faint else CUBOIDS[0]
    outline = None if is_faint else SCAN.cropped(box)
    sizes = measure(box, [(None, SCAN)], None, outline=outline)
    path = exported(reviewed(scan, [box], measurements=sizes), scan, form)
    if form == "csv":
        assert rows(path)[0]["size_from"] == ("box" if is_faint else "outline")
    else:
        assert ({"text": b"estimated", "sr": b"414135002"}[form] in path.read_bytes()) == is_faint


def test_a_report_names_the_patient_although_one_of_the_scans_paths_is_gone(scan, tmp_path):
    folder = save_case(results_for(read_ct_file(scan)), tmp_path / "case", scan, "")
    export_case(folder, "text", before := tmp_path / "before.txt", name_patient=True)
    add_paths([tmp_path / "a disc that was taken out"], folder)
    export_case(folder, "text", after := tmp_path / "after.txt", name_patient=True)
    assert "MADE-1" in before.read_text("utf-8")
    assert after.read_text("utf-8") == before.read_text("utf-8")
