"""How findings get outlines, segments and image numbers. Plain rules stand in for the outliner."""

import csv
from dataclasses import replace

import numpy as np
import pytest

import LiverLungCADLib as cad
from LiverLungCADLib.core.labels import CaseVolume
from LiverLungCADLib.core.outline import PLAIN_BOX_MM, Prompt
from LiverLungCADLib.core.volume import grid_affine
from LiverLungCADLib.imaging.study import Scan, Study
from LiverLungCADLib.inference.assess import Assessment
from LiverLungCADLib.inference.marked import NOTHING_AT_CLICK
from LiverLungCADLib.models.device import MissingPackage
from LiverLungCADLib.models.ready import InferenceModel
from LiverLungCADLib.registry.card import InputSpec
from LiverLungCADLib.util.progress import silent
from LiverLungCADLib.worker import jobs, server
from LiverLungCADLib.worker.protocol import (
    Assessed,
    AssessJob,
    JobVolume,
    LacksVolumes,
    Message,
    ModelSelection,
    OutlineJob,
)
from made_ct import MARKERS, dicom_images, render, write_dicom

SCAN = render(grid_affine((1, 1, 1.5), (-40, -20, -100)), (96, 100, 40))
PLAIN, AIR, OUTSIDE = (25, 45, -90), (-38, -18, -70), (0, 0, 100)


def with_outliner(models, network):
    card = replace(models.segmenter.card, name="rule", input=InputSpec((0, 800), 1, 1))
    return replace(models, outliner=InferenceModel(card, network), classifiers=())


@pytest.fixture
def bright(models):
    """It outlines whatever is bright."""
    return with_outliner(models, lambda images: 5 * images[:, 0])


def test_detection_outlines_each_proposal_and_says_where_it_is(models, phantom, tmp_path):
    fills_box = with_outliner(models, lambda images: 10 * images[:, 3] - 5)
    images = dicom_images(phantom.volume, SeriesNumber=7)
    result = cad.detect(write_dicom(images, tmp_path / "dicom"), "liver", models=fills_box)
    assert all(finding.outline.model == "rule" for finding in result.labels.of("liver").findings)
    for finding in result.findings:
        assert finding.outline.cuboid.iou(finding.cuboid) > 0.7
        assert finding.volume_ml == pytest.approx(finding.outline.cuboid.volume_mm3 / 1e3, rel=0.15)
    result.save(tmp_path / "out")
    rows = csv.DictReader((tmp_path / "out" / "findings.csv").read_text("utf-8-sig").splitlines())
    segments = {}
    for finding, row in zip(result.findings, rows, strict=True):
        height = images[int(row["image"]) - 1].ImagePositionPatient[2]
        assert row["series"] == "7" and abs(height - finding.long_axis[0][2]) < 2.6
        segments[finding.id] = row["segment"]
    # The phantom's metastasis and cyst lie right of the midline.
    for lesion in phantom.lesions[:2]:
        (finding,) = (own for own in result.findings if own.cuboid.iou(lesion.cuboid) > 0.3)
        assert segments[finding.id][0] in "45678"
    assert all(segments.values())


def test_without_an_outliner_sizes_are_marked_as_estimated(models, phantom):
    result = cad.detect(phantom.volume, "liver", models=replace(models, outliner=None))
    assert result.findings and all(finding.is_estimated for finding in result.findings)


def test_a_loose_box_and_a_click_give_the_lesions_own_size(bright):
    centre = MARKERS[1500]
    (boxed,) = cad.classify(
        SCAN, "liver", cad.Cuboid.centred(centre, [16] * 3), models=bright
    ).findings
    (clicked,) = cad.classify(SCAN, "liver", points=np.add(centre, 2), models=bright).findings
    assert boxed.cuboid.size == (16, 16, 16) and clicked.cuboid == clicked.outline.cuboid
    for finding in (boxed, clicked):
        np.testing.assert_allclose(finding.outline.cuboid.centre, centre, atol=0.8)
        assert finding.volume_ml == pytest.approx(0.85, rel=0.3) and not finding.is_estimated


def test_a_click_on_plain_tissue_gets_a_small_box_that_says_so(bright, tmp_path):
    (table := tmp_path / "points.csv").write_text("L;P;S\n20;25;-73\n25;45;-90\n")
    result = cad.classify(SCAN, "liver", points=table, models=bright)
    lesion, plain = result.labels.of("liver").findings
    assert plain.cuboid == cad.Cuboid.centred(PLAIN, [PLAIN_BOX_MM] * 3) and plain.is_estimated
    assert (lesion.note, plain.note) == ("", NOTHING_AT_CLICK)


@pytest.mark.parametrize(
    ("marks", "cause"),
    [
        ({"points": [PLAIN, AIR]}, r"Point 2, at LPS \(-38, -18, -70\) mm: .* in air"),
        ({"points": [OUTSIDE]}, "outside the scan"),
        ({"points": [(1, 2)]}, "three numbers"),
        ({"points": [(1, 2, float("nan"))]}, "three numbers"),
        ({"points": "absent.csv"}, "no file of points"),
        ({"points": [PLAIN], "boxes": [SCAN.bounds]}, "not both"),
    ],
)
def test_marks_that_cannot_be_used_are_refused_with_the_cause(bright, marks, cause):
    with pytest.raises(cad.InputError, match=cause):
        cad.classify(SCAN, "liver", models=bright, **marks)


def test_only_the_thin_phases_that_show_a_lesion_outline_it(models):
    batches = []

    def network(images):
        batches.append(len(images))
        return 5 * images[:, 0]

    thick = render(grid_affine((1, 1, 6), (-40, -20, -97)), (96, 100, 10))
    arterial = render(grid_affine((2, 2, 2), (-40, -20, -99)), (48, 50, 30))
    scans = Scan.of(SCAN, "portal"), Scan.of(arterial, "arterial"), Scan.of(thick, "unenhanced")
    assess = Assessment(Study(scans), with_outliner(models, network))
    prompt = Prompt(box=cad.Cuboid.centred(MARKERS[1500], [14] * 3))
    grids = [
        assess.outline(prompt, seen).mask.spacing[2] for seen in ((), ["arterial"], ["unenhanced"])
    ]
    assert batches == [2, 1, 1] and grids == [1.5, 2, 6]


def test_the_worker_needs_a_scan_only_once(bright, tmp_path, monkeypatch):
    def answer_to(job):
        sent = Message.from_line(Message(1, job).to_line()).content
        return server.serve(sent, tmp_path, silent)

    monkeypatch.setattr(jobs.detection, "load_models", lambda *_, **__: bright)
    volume = JobVolume("once", tuple(map(tuple, SCAN.affine.tolist())), CaseVolume.of(SCAN))
    click = Prompt((MARKERS[1000],))
    job = OutlineJob((volume,), ModelSelection("liver", device="for this test"), None, click)
    assert answer_to(job) == LacksVolumes() and not tmp_path.exists()
    tmp_path.mkdir()
    np.save(tmp_path / "once.npy", SCAN.voxels)
    assert answer_to(AssessJob(job.volumes, job.choice, None)) == Assessed()
    outline = answer_to(job).outline
    assert outline.prompt == click and outline.cuboid.contains(MARKERS[1000])
    assert answer_to(replace(job, prompt=Prompt((PLAIN,)))).outline is None
    assert "in air" in answer_to(replace(job, prompt=Prompt((AIR,)))).cause


@pytest.mark.parametrize("kind", [MissingPackage, ModuleNotFoundError])
def test_the_worker_names_a_package_that_it_lacks(kind, tmp_path, monkeypatch):
    def load(*_, **__):
        raise kind("No such module", name="torch")

    monkeypatch.setattr(jobs.detection, "load_models", load)
    job = AssessJob((), ModelSelection("liver", device="without torch"), None)
    assert "needs torch" in server.serve(job, tmp_path, silent).cause
