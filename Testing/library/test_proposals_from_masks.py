"""Another program's lesions as proposals: in `detect`, in `batch` and in Python."""

from dataclasses import replace

import numpy as np
import pytest
from test_masks import write_segmentation

import LiverLungCADLib as cad
from LiverLungCADLib.core.edits import Editor
from LiverLungCADLib.imaging.readers.volume_files import write_volume
from LiverLungCADLib.imaging.resample import as_itk_image
from LiverLungCADLib.synthetic.phantom import DEMO_LESIONS, make_phantom
from LiverLungCADLib.workspace.cases import read_worklist
from LiverLungCADLib.workspace.store import write_labels
from made_ct import render

PHANTOM = make_phantom(1, spacing=(2.5, 2.5, 5), lesions=DEMO_LESIONS[:2], nodules=())
CT, MASK = PHANTOM.volume, PHANTOM.mask
TUMOURS = replace(MASK, voxels=(MASK.voxels == 2).astype(np.uint8))


def test_a_masks_lesions_are_unreviewed_proposals_with_its_outlines(tmp_path, run):
    write_volume(CT, ct := tmp_path / "ct.nii")
    write_volume(MASK, mask := tmp_path / "Doe.nii.gz")
    out = tmp_path / "out"
    shown = run(
        "detect", ct, "--organ", "liver", "--mask", mask, "--made-by", "nnU-Net", "--out", out
    )
    liver = cad.load_labels(out).of("liver")
    assert liver.review_status == "unreviewed" and "value 1" in shown.output
    assert [(f.proposal.model, f.outline.model) for f in liver.reported()] == [("nnU-Net",) * 2] * 2
    total_ml = TUMOURS.voxels.sum() * TUMOURS.voxel_ml
    assert sum(f.volume_ml for f in liver.findings) == pytest.approx(total_ml, abs=0.02)
    assert "liver-detector" not in [model.name for model in liver.detection.models]
    assert "Doe" not in (out / "labels.json").read_text()


def test_a_newer_mask_replaces_the_proposals_and_keeps_a_readers_work(tmp_path, models):
    labels = cad.detect(CT, "liver", mask=as_itk_image(MASK), models=models).save(tmp_path).labels
    liver = Editor("liver", labels.of("liver"), "me").set_type("liver-1", "HCC")
    write_labels(labels.with_organ("liver", liver), tmp_path)
    for voxels in (np.minimum(MASK.voxels, 1), MASK.voxels * 0):  # The liver alone, and nothing.
        result = cad.detect(CT, "liver", mask=replace(MASK, voxels=voxels), models=models)
        assert result.findings == []
        assert result.save(tmp_path).labels.of("liver").findings == liver.findings[:1]


def test_labels_pick_from_a_map_of_many_organs(tmp_path, models):
    others = replace(MASK, voxels=(CT.voxels > 400).astype(np.uint8) * (MASK.voxels == 0))
    path = write_segmentation(tmp_path / "a.seg.nrrd", [{"Humerus": others, "Focus A": TUMOURS}])
    for labels, count in (("focus_a", 2), (2, 2), ([7], 0)):
        assert (
            len(cad.detect(CT, "liver", mask=path, labels=labels, models=models).findings) == count
        )
    for labels, cause in (((), "may or may not"), ("tumour", "no segment named 'tumour'")):
        with pytest.raises(cad.InputError, match=cause):
            cad.detect(CT, "liver", mask=path, labels=labels, models=models)


def test_a_scan_need_not_show_the_organ():
    scan = render()
    result = cad.detect(scan, "lung", mask=replace(scan, voxels=scan.voxels == 1000))
    assert len(result.findings) == 1 and "No lung was found" in result.notes[0]


def test_classify_takes_a_readers_mask_from_memory(models):
    result = cad.classify(CT, "liver", as_itk_image(TUMOURS), models=models)
    assert [finding.status for finding in result.findings] == ["drawn"] * 2
    with pytest.raises(cad.InputError, match="know where they lie"):
        cad.classify(CT, "liver", TUMOURS.voxels, models=models)


def test_a_batch_takes_masks_from_its_list_and_notices_a_newer_one(tmp_path):
    for name, mask in {"a": MASK, "b": MASK.moved((9, 0, 0))}.items():
        write_volume(replace(CT, voxels=CT.voxels + (name == "b")), tmp_path / f"{name}.nii")
        write_volume(mask, tmp_path / f"Doe-{name}.nii")
    rows = "".join(f"{name},P,{name}.nii,Doe-{name}.nii,7\n" for name in "ab")
    (cases := tmp_path / "cases.csv").write_text(f"Case ID,Patient ID,Path,Mask,Ward\n{rows}")
    with pytest.warns(UserWarning, match="'Ward'|Input 2 failed"):
        first, second = cad.batch(cases, "liver", out := tmp_path / "w", labels=2).summary()
    assert first["findings"] == "2" and second["problem"].startswith("Its mask has this scan's")
    write_volume(replace(MASK, voxels=MASK.voxels * 0), tmp_path / "Doe-b.nii")
    run = cad.batch(cases, "liver", out, labels=2, log=print)
    assert run.totals == "1 already done, 1 detected"
    assert [(entry.name, entry.findings) for entry in read_worklist(out, "liver")] == [
        ("a", 2),
        ("b", 0),
    ]
