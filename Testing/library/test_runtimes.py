"""The shipped graphs against their weights, and models that have no graph."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.models import device as devices
from LiverLungCADLib.models.device import Device, MissingPackage
from LiverLungCADLib.models.folder import Model, build_network, save_model
from LiverLungCADLib.models.graph import example_image
from LiverLungCADLib.models.ready import ready
from LiverLungCADLib.models.runtime import Detected
from LiverLungCADLib.models.windows import STRIDE, boxes_in_windows, logits_in_windows, windows
from LiverLungCADLib.registry.archive import export_model, import_model
from LiverLungCADLib.registry.card import Architecture, read_card
from LiverLungCADLib.registry.store import GRAPH_FILE, SHIPPED, has_graph, shipped_cards

TORCH = Device(runtime="torch", full_precision=True)


def outputs_in_both(folder):
    """On two images, of another size than the graph was traced with where it allows one."""
    card = read_card(folder)
    assert has_graph(folder, card)
    image, free = example_image(card)
    image = image.numpy()
    if free:
        image = np.concatenate([image, image[..., :16]], axis=-1)[..., 16:, :]
    if "z" in free:
        image = np.concatenate([image, -image], axis=-3)
    images = np.stack([image, image[..., ::-1] / 2])
    both = (Device(full_precision=True), TORCH)
    return [ready(folder, card, device).network.outputs(images) for device in both]


@pytest.mark.parametrize("folder", shipped_cards(), ids=lambda folder: folder.name)
def test_a_shipped_graph_computes_what_its_weights_do(folder):
    for by_graph, by_torch in zip(*outputs_in_both(folder), strict=True):
        for one, other in zip(by_graph, by_torch, strict=True):
            if one.ndim:  # A checksum is of the whole batch in torch.
                np.testing.assert_allclose(one, other, rtol=1e-3, atol=2e-3)


def test_shipped_models_are_small_and_name_their_source():
    for folder, card in shipped_cards().items():
        assert (folder / GRAPH_FILE).stat().st_size < 0.4e6
        assert (folder / "weights.safetensors").stat().st_size <= 7e6
        assert ("LiTS" if card.organ == "liver" else "LIDC-IDRI") in card.training.data
        assert "research use only" in card.licence.lower()
    assert sum(file.stat().st_size for file in SHIPPED.rglob("*.*")) <= 40e6


@pytest.mark.parametrize("kind", ["faster_rcnn", "retinanet"])
def test_a_saved_detector_gets_a_graph_that_travels_with_it(kind, tmp_path, store):
    architecture = Architecture(kind, channels=32, mask_head=True)
    card = replace(read_card(SHIPPED / "liver-detector"), architecture=architecture)
    save_model(Model(card, build_network(architecture).eval()), tmp_path / "model")
    export_model(tmp_path / "model", tmp_path / "model.zip")
    (by_graph, _), (by_torch, _) = outputs_in_both(import_model(tmp_path / "model.zip"))
    by_graph, by_torch = Detected(*by_graph), Detected(*by_torch)
    np.testing.assert_allclose(by_graph.maps, by_torch.maps, atol=1e-4)
    np.testing.assert_allclose(by_graph.scores[:5], by_torch.scores[:5], atol=1e-4)


def test_a_graph_of_other_weights_is_refused_until_it_is_written_anew(tmp_path, run):
    folder = shutil.copytree(SHIPPED / "lung-mass-detector", tmp_path / "model")
    other = json.loads((SHIPPED / "lung-nodule-detector" / "card.json").read_text())
    other["graph_sha256"] = read_card(folder).graph_sha256
    (folder / "card.json").write_text(json.dumps(other))
    shutil.copy(SHIPPED / "lung-nodule-detector" / "weights.safetensors", folder)
    with pytest.raises(InputError, match="does not fit its card"):
        outputs_in_both(folder)
    run("models", "graph", folder)
    outputs_in_both(folder)


def test_a_model_without_a_graph_runs_in_torch_or_says_what_to_install(tmp_path, monkeypatch):
    folder = shutil.copytree(SHIPPED / "liver-second-opinion", tmp_path / "model")
    card, images = read_card(folder), np.ones((1, 3, 64, 64))
    expected = ready(folder, card, Device()).network(images)
    (folder / GRAPH_FILE).unlink()
    np.testing.assert_allclose(ready(folder, card, Device()).network(images), expected, atol=1e-3)
    monkeypatch.setattr(devices, "find_spec", lambda name: None)
    with pytest.raises(MissingPackage, match=r"no graph .* needs torch.*\[gpu\]"):
        ready(folder, card, Device())


def test_detecting_imports_no_torch_and_starts_no_telemetry():
    code = (
        "import os, sys, LiverLungCADLib as cad, LiverLungCADLib.worker.server\n"
        "from LiverLungCADLib.synthetic.phantom import make_phantom\n"
        "os.environ.pop('ORT_DISABLE_TELEMETRY', None)\n"
        "os.environ['CUDA_VISIBLE_DEVICES'] = ''\n"
        "assert 'onnxruntime' not in sys.modules\n"
        "assert cad.detect(make_phantom(spacing=(2, 2, 5)).volume, 'liver').findings\n"
        "assert os.environ['ORT_DISABLE_TELEMETRY'] == '1'\n"
        "assert not {'torch', 'onnx', 'safetensors'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=SHIPPED.parents[2], check=True)


@given(st.tuples(*[st.integers(1, 200)] * 3), st.sampled_from([48, 64, 96]))
def test_windows_are_bounded_and_their_cores_tile_the_volume(shape, most):
    image = np.random.default_rng(0).random(shape, np.float32)
    parts = windows(shape, (most,) * 3, 16)
    assert all(max(image[window.seen].shape) <= most for window in parts)
    assert all(axis.start % STRIDE == 0 for window in parts for axis in window.seen)
    assert sum(image[window.core].size for window in parts) == image.size
    np.testing.assert_array_equal(logits_in_windows(np.negative, image, parts), -image)


@given(st.tuples(*[st.integers(0, 118)] * 3))
def test_a_lesion_gets_one_whole_box_wherever_the_seams_fall(corner):
    image = np.zeros((128, 128, 128), bool)
    image[tuple(slice(at, at + 10) for at in corner)] = True

    def detect(part):
        places = np.argwhere(part)
        boxes = np.array([[*places.min(0), *places.max(0) + 1]] if len(places) else [], float)
        return Detected(boxes.reshape(-1, 6), np.ones(len(boxes)), np.zeros(()))

    reports = []
    found = boxes_in_windows(detect, image, windows(image.shape, (80,) * 3, 16), reports.append)
    assert found.boxes.tolist() == [[*corner, *np.add(corner, 10)]]
    assert reports == [number / 8 for number in range(1, 9)]
