"""An export that comes back changes nothing, whatever the scan's grid and however old it is."""

import json
from dataclasses import replace

import numpy as np
import pydicom
import pytest
from scipy.spatial.transform import Rotation
from test_export_sr import EVERYWHERE

from LiverLungCADLib.core.edits import Editor
from LiverLungCADLib.core.labels import Labels
from LiverLungCADLib.core.merge import merge_results
from LiverLungCADLib.core.outline import Outline
from LiverLungCADLib.imaging.measure import ellipsoid_in
from LiverLungCADLib.imaging.readers.volume_files import write_volume
from LiverLungCADLib.imaging.survey import read_mask
from LiverLungCADLib.importers.findings import export_findings, import_findings
from LiverLungCADLib.labels.export.formats import export_case
from LiverLungCADLib.util.records import now
from LiverLungCADLib.workspace.measuring import with_measurements
from LiverLungCADLib.workspace.open_case import OpenCase
from LiverLungCADLib.workspace.store import labels_in, read_labels
from made_cases import reviewed, save_case
from made_ct import AFFINE, dicom_images, render, write_dicom
from made_masks import scans_at

LONG_TYPE = "combined hepatocellular and cholangiocellular carcinoma, after ablation"
FILES = {
    "seg.dcm": "seg",
    "sr.dcm": "sr",
    "outlines.nii.gz": "outlines",
    "outlines.nrrd": "outlines",
    "boxes.nii.gz": "labelmap",
    "cohort.csv": "csv",
}


def write_scan(kind, random, folder):
    affine = AFFINE.copy()
    if kind == "oblique":
        turn = Rotation.from_euler("xyz", random.uniform(4, 10, 3), degrees=True)
        affine[:3, :3] = turn.as_matrix() @ affine[:3, :3]
    elif kind == "tilted":
        tilt = Rotation.from_euler("x", random.uniform(5, 12), degrees=True)
        affine[:3, 1] = tilt.apply(affine[:3, 1])
    images = dicom_images(render(affine, (48, 40, 24)))
    missing = random.choice(range(1, 18), 4, replace=False) if kind == "uneven" else ()
    return write_dicom([one for n, one in enumerate(images) if n not in missing], folder)


def blob(cuboid, random):
    return ellipsoid_in(cuboid.grown(random.uniform(0, 3)).moved(random.uniform(-1, 1, 3)), 9)


class Case:
    """Three findings, outlined by a model, by a reader and by nobody, in each format."""

    def __init__(self, tmp_path, kind, seed):
        self.random = np.random.default_rng(seed)
        self.scans = scans_at(ct := write_scan(kind, self.random, tmp_path / "ct"))
        self.labels = replace(reviewed(ct, type=LONG_TYPE), modified=now())
        first, second, _ = self.labels.of("liver").findings
        outline = Outline.of(blob(first.cuboid, self.random), model="outliner")
        self.labels = self.labels.map_findings(lambda f: f.offered(outline) if f is first else f)
        self.edit("set_outline", second.id, blob(second.cuboid, self.random))
        self.folder = save_case(self.labels, tmp_path / "case", ct)
        self.files = {name: tmp_path / name for name in (*FILES, "a.mrk.json")}
        for name, form in FILES.items():
            export_case(self.folder, form, self.files[name])
        export_findings(self.labels, self.files["a.mrk.json"])
        export_case(self.folder, "labels", tmp_path / "copy")
        self.files["labels"] = tmp_path / "copy" / "labels.json"

    def edit(self, name, *arguments):
        liver = getattr(Editor("liver", self.labels.of("liver"), "reader"), name)(*arguments)
        self.labels = with_measurements(self.labels.with_organ("liver", liver), self.scans)

    def edit_at_random(self):
        finding = self.labels.of("liver").findings[self.random.integers(3)]
        edits = [
            ("set_outline", finding.id, blob(finding.cuboid, self.random)),
            ("set_outline", finding.id, None),
            ("set_type", finding.id, "cyst"),
            ("set_type", finding.id, None),
            ("reshape", finding.id, finding.cuboid.moved(self.random.uniform(-9, 9, 3))),
            ("reject", [finding.id]),
            ("delete", [finding.id]),
        ]
        self.edit(*edits[self.random.integers(len(edits))])

    def read(self, name):
        into = Labels(self.labels.volumes)
        return import_findings(self.files[name], into, "liver", EVERYWHERE, "me", scans=self.scans)

    def findings_after(self, imported):
        return {f.id: f for f in merge_results(self.labels, imported).of("liver").findings}

    @property
    def findings(self):
        return {finding.id: finding for finding in self.labels.of("liver").findings}


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("kind", ["plain", "oblique", "tilted", "uneven"])
def test_an_export_changes_nothing_and_undoes_no_later_edit(tmp_path, kind, seed):
    case = Case(tmp_path, kind, seed)
    imports = {name: case.read(name) for name in case.files}
    for name in ("seg.dcm", "outlines.nii.gz", "outlines.nrrd"):  # Also into an empty case.
        back = {(f.cuboid, f.outline, f.type) for f in imports[name].of("liver").findings}
        assert back == {(f.cuboid, f.outline, f.type) for f in case.findings.values()}, name
    for _ in range(10):
        for name, imported in imports.items():
            assert case.findings_after(imported) == case.findings, name
        case.edit_at_random()


def test_an_edited_export_changes_that_outline_alone_and_the_old_one_is_kept(tmp_path):
    case = Case(tmp_path, "plain", 1)
    before, unedited = case.findings, case.read("outlines.nrrd")
    mask = read_mask(path := case.files["outlines.nrrd"])
    mask.voxels[np.roll(mask.voxels == 2, 2, axis=2)] = 2
    write_volume(mask, path)
    work = OpenCase(case.folder, None)
    work.scans = case.scans
    work.merge(case.read("outlines.nrrd"))
    work.merge(unedited)
    after = {finding.id: finding for finding in labels_in(case.folder).of("liver").findings}
    assert [name for name in before if before[name].outline != after[name].outline] == ["liver-2"]
    assert after["liver-2"].volume_ml > before["liver-2"].volume_ml
    (copy,) = case.folder.glob("labels-older-*")
    assert read_labels(copy).organs == case.labels.organs and copy.name in work.notices[0]


def test_an_export_without_records_changes_no_known_finding(tmp_path):
    case = Case(tmp_path, "oblique", 1)
    seg = pydicom.dcmread(case.files["seg.dcm"])
    seg.remove_private_tags()
    seg.save_as(case.files["seg.dcm"])
    legend = json.loads((path := tmp_path / "outlines.nii.gz.json").read_bytes())
    for entry in legend["values"].values():
        del entry["record"]
    path.write_text(json.dumps(legend))
    case.edit("set_type", "liver-1", "cyst")
    case.edit("set_outline", "liver-2", blob(case.findings["liver-2"].cuboid, case.random))
    for name in ("seg.dcm", "outlines.nii.gz"):
        assert case.findings_after(imported := case.read(name)) == case.findings
        assert imported.of("liver").findings[0].outline.model == "outliner"
