import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from monai.apps.detection.transforms.dictionary import AffineBoxToWorldCoordinated

from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.core.volume import Volume, grid_affine
from LiverLungCADLib.imaging.readers.volume_files import write_volume
from LiverLungCADLib.imaging.resample import along_patient_axes
from LiverLungCADLib.imaging.survey import read_ct_file
from LiverLungCADLib.models.device import choose_device
from LiverLungCADLib.models.folder import load_model
from LiverLungCADLib.models.in_torch import in_torch
from LiverLungCADLib.models.ready import ready_model
from LiverLungCADLib.registry.store import cards_in
from LiverLungCADLib.synthetic.phantom import make_phantom
from made_bundle import as_monai_runs_it, configuration, write_bundle
from made_ct import MARKERS, render, reordered
from made_search import found_in

CPU = choose_device("cpu")


@pytest.fixture(scope="module")
def weights():
    return as_monai_runs_it(configuration())[0].network.state_dict()


@pytest.fixture
def bundle(tmp_path, weights):
    return write_bundle(tmp_path / "tiny_detection", configuration(), weights)


def found_by(model, path):
    """Rows of low and high LPS corner and score, with the whole scan as the organ."""
    scan = along_patient_axes(read_ct_file(path))
    organ = Volume(np.ones(scan.voxels.shape, np.uint8), scan.affine)
    found = found_in(scan, organ, model)
    return np.array([[*cuboid.low, *cuboid.high, score] for cuboid, score in found])


def in_the_world(boxes, image):
    to_world = AffineBoxToWorldCoordinated("box", "image", affine_lps_to_ras=True)
    return np.asarray(to_world({"box": boxes, "image": image})["box"])


@pytest.mark.parametrize(
    ("axcodes", "pixdim", "window", "order", "flips"),
    [
        ("RAS", (2, 2, 2.5), (64, 64, 64), (0, 1, 2), (False, False, False)),
        ("RAS", (2, 2, 2.5), (32, 32, 32), (2, 0, 1), (True, False, True)),
        ("IRP", (2.5, 2, 2), (64, 64, 64), (1, 0, 2), (False, True, True)),
    ],
)
def test_boxes_and_scores_are_those_of_monai(tmp_path, axcodes, pixdim, window, order, flips):
    config = configuration(axcodes, pixdim, window)
    detector, preprocess = as_monai_runs_it(config)
    folder = write_bundle(tmp_path / "b", config, {"net": detector.network.state_dict()})
    # It comes to 48 x 48 pixels, which neither side has to pad before the network does.
    scan = render(grid_affine((1.5, 2.7, 3), (-40, -20, -100)), (64, 36, 20))
    noise = np.random.default_rng(0).integers(0, 300, scan.voxels.shape, np.int16)
    path = tmp_path / "ct.nii.gz"
    write_volume(reordered(Volume(scan.voxels + noise, scan.affine), order, flips), path)
    image = preprocess({"image": path})["image"]
    with torch.no_grad():
        (theirs,) = detector([image.as_tensor()], use_inferer=image.numel() >= np.prod(window))
    expected = np.column_stack([in_the_world(theirs["box"], image), theirs["label_scores"]])
    ours = found_by(ready_model(folder, CPU), path)
    assert len(ours) == len(expected) >= 5
    np.testing.assert_allclose(ours, expected, atol=2e-3)


class Brightest(torch.nn.Module):
    """In place of the network: a box around the brightest voxels."""

    network = torch.nn.Identity()

    def forward(self, images, use_inferer):
        voxels = torch.argwhere(self.network(images)[0, 0] > 0.95).float()
        box = torch.cat([voxels.amin(0) - 0.5, voxels.amax(0) + 0.5])
        return [{"boxes": box[None], "labels_scores": torch.ones(1)}]


@pytest.mark.parametrize("axcodes", ["RAS", "LPS", "SAL", "PIR"])
def test_a_box_at_a_known_voxel_lands_on_its_place_in_the_patient(tmp_path, weights, axcodes):
    config = configuration(axcodes, (1.0, 1.1, 1.2))
    model = load_model(write_bundle(tmp_path / "b", config, weights))
    model.network.model = Brightest()
    path = tmp_path / "ct.nii.gz"
    write_volume(reordered(render(), (2, 0, 1), (True, True, False)), path)
    image = as_monai_runs_it(config)[1]({"image": path})["image"]
    (theirs,) = in_the_world(Brightest()(image.as_tensor()[None], False)[0]["boxes"], image)
    (ours,) = found_by(in_torch(model, CPU), path)
    np.testing.assert_allclose(ours[:6], theirs, atol=1e-3)
    np.testing.assert_allclose((ours[:3] + ours[3:6]) / 2, MARKERS[2000], atol=0.6)


def test_detect_names_the_bundle_its_hash_and_its_licence(run, tmp_path, weights):
    bundle = write_bundle(tmp_path / "tiny_detection", configuration(pixdim=(5, 5, 8)), weights)
    write_volume(make_phantom(spacing=(3, 3, 5)).volume, scan := tmp_path / "ct.nii.gz")
    run("detect", scan, "--organ", "lung", "--model", bundle, "--min-score", 0, "--out", tmp_path)
    lung = json.loads((tmp_path / "labels.json").read_text())["organs"]["lung"]
    name = "tiny_detection 0.1.2 (MONAI bundle)"
    digest = hashlib.sha256((bundle / "models/best.pt").read_bytes()).hexdigest()
    licence = "Made-up License Version 7; (c) The tests"
    assert [name, digest, licence] in [[*one.values()] for one in lung["detection"]["models"]]
    assert {one["proposal"]["model"] for one in lung["findings"]} == {name}
    wrong = run("detect", scan, "--organ", "liver", "--model", bundle, "--out", "x", status=2)
    assert "for the lung" in " ".join(wrong.output.split())


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("retinanet_detector.RetinaNetDetector", "UNet", "its detector is UNet"),
        ("resnet10", "densenet121", "its backbone is densenet121"),
        ("widen_factor=0.125", "norm='instance'", "norm of resnet10"),
        ("widen_factor=0.125", "widen_factor=900", "at most 2"),
        ('"num_classes": 1', '"num_classes": 3', "num_classes"),
        ('"num_anchors": 2', '"num_anchors": 3', "num_anchors"),
        ("0.15", "0.3/2", "nms_thresh must be a number, not the code"),
        ("set_target_keys", "set_mystery", "set_mystery"),
        ("EnsureTyped", "Flipd", "Flipd in its preprocessing"),
        ('"Orientationd"', '"Orientationd", "_disabled_": true', "no Orientationd"),
        ('"RAS"', '"RAL"', "axcodes"),
        ("[2.0, 2.0, 2.5]", "[0.01, 2.0, 2.5]", "pixdim"),
        ('"clip": true', '"clip": false', "clip"),
        ('"_disabled_": "@is_raw"', '"affine_lps_to_ras": false', "either side"),
        ('"$(not @is_raw)"', '"$flag()"', "depends on code"),
        ('"is_raw": false', '"is_raw": "@is_resampled"', "circle"),
        ("/models/best.pt", "/../best.pt", "a file in the bundle"),
        ("best.pt", "absent.pt", "absent.pt: No such file"),
        ('"imports"', "imports", "inference.json is not JSON"),
    ],
)
def test_a_bundle_that_cannot_be_followed_is_refused_with_the_cause(bundle, old, new, cause):
    path = bundle / "configs/inference.json"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        cards_in([bundle])


@pytest.mark.slow
def test_any_one_wrong_value_is_refused_or_harmless(bundle):
    rng, path, refused = np.random.default_rng(0), bundle / "configs/inference.json", 0
    junk = [None, -1, 0.5, "", "@none", "$", "$f(*x)", "%macro", [], [[]], {}, {"_target_": 3}]
    for _ in range(150):
        holder = config = configuration()
        while True:
            keys = list(holder) if isinstance(holder, dict) else range(len(holder))
            key = keys[rng.integers(len(keys))]
            if not isinstance(holder[key], dict | list) or rng.random() < 0.2:
                break
            holder = holder[key]
        holder[key] = junk[rng.integers(len(junk))]
        path.write_text(json.dumps(config))
        try:
            cards_in([bundle])
        except InputError:
            refused += 1
    assert 30 < refused < 150


def test_no_code_in_a_bundle_is_run(tmp_path, weights):
    mark = tmp_path / "ran"
    touch = f"$open({str(mark)!r}, 'w')"
    config = configuration() | {"imports": [touch], "device": touch, "initialize": [touch]}
    load_model(write_bundle(tmp_path / "b", config, weights))

    class Touches:
        def __reduce__(self):
            return Path.touch, (mark,)

    with pytest.raises(InputError, match="holds code"):
        load_model(write_bundle(tmp_path / "b", config, {"net": Touches()}))
    assert not mark.exists()


def test_missing_weights_are_never_made_up(bundle, weights):
    path = bundle / "models/best.pt"
    whole = path.read_bytes()
    for content in (b"", b"version https://git-lfs", whole[: len(whole) // 2]):
        path.write_bytes(content)
        with pytest.raises(InputError, match="is damaged"):
            load_model(bundle)
    for wrong in (dict(list(weights.items())[1:]), {"other": weights}, [1]):
        torch.save(wrong, path)
        with pytest.raises(InputError, match="does not fit"):
            load_model(bundle)


def test_the_hub_is_asked_only_for_a_model_named_as_on_it(bundle, tmp_path, monkeypatch):
    asked = []

    def download(repository, revision, local_dir, allow_patterns):
        asked.append((repository, revision))
        if repository != "MONAI/tiny":
            raise ConnectionError
        for file in (file for pattern in allow_patterns for file in bundle.glob(pattern)):
            (local_dir / file.relative_to(bundle)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, local_dir / file.relative_to(bundle))

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    monkeypatch.setattr("huggingface_hub.constants.HF_HOME", str(tmp_path / "cache"))
    assert list(cards_in([tmp_path])) == [bundle]
    for name in ("tiny", "MONAI/tiny", "hub:../tiny"):
        with pytest.raises(InputError, match="hub:"):
            cards_in([Path(name)])
    assert not asked
    (folder,) = cards_in([Path("hub:tiny@0.1.2")])
    assert load_model(folder).card.name == "tiny 0.1.2 (MONAI bundle)"
    with pytest.raises(InputError, match="name its folder"):
        cards_in([Path("hub:someone/else")])
    assert asked == [("MONAI/tiny", "0.1.2"), ("someone/else", "main")]


def test_a_large_scan_is_seen_in_bounded_windows_that_shrink_if_memory_is_short(tmp_path, weights):
    config = configuration(pixdim=(0.3, 0.3, 2), window=(512, 512, 192))
    config["inferer"] = {"_target_": "scripts.Inferer", "force_sliding_window": True}
    model, tried, reports = load_model(write_bundle(tmp_path / "b", config, weights)), [], []

    class Cramped(Brightest):
        def forward(self, images, use_inferer):
            tried.append(images.shape[2:])
            if use_inferer or images.numel() > 170 * 180 * 29:
                raise torch.OutOfMemoryError
            if images.max() > 0.95:
                return super().forward(images, use_inferer)
            self.network(images)
            return [{"boxes": torch.empty(0, 6), "labels_scores": torch.empty(0)}]

    model.network.model, scan = Cramped(), render()
    organ = Volume(np.ones(scan.voxels.shape, np.uint8), scan.affine)
    found = found_in(scan, organ, in_torch(model, CPU), reports.append)
    assert reports == [0.25, 0.5, 0.75, 1] and len(tried) > 4 and np.max(tried) <= 256
    ((cuboid, _),) = found
    np.testing.assert_allclose(cuboid.centre, MARKERS[2000], atol=1)
