"""The logic for a GPU, without one: torch runs on the CPU in its formats, and is made to fail."""

from functools import partial

import numpy as np
import pytest
import torch

from LiverLungCADLib.api.gpu_check import score_changes
from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.core.finding import Finding, Proposal
from LiverLungCADLib.imaging.readers.volume_files import write_volume
from LiverLungCADLib.models import device as devices
from LiverLungCADLib.models import folder as folders
from LiverLungCADLib.models.device import Device, MissingPackage, choose_device
from LiverLungCADLib.models.networks.base import Network
from LiverLungCADLib.models.ready import ready
from LiverLungCADLib.registry.card import read_card
from LiverLungCADLib.registry.store import SHIPPED

FLOAT32 = Device(full_precision=True)
INPUTS = {
    "liver-detector": (2, 3, 48, 64),
    "liver-finder": (1, 16, 16, 256),
    "lung-nodule-detector": (1, 32, 16, 256),
    "liver-second-opinion": (2, 3, 64, 64),
}


def as_gpu(**options):
    return Device(runtime="torch", **options)


def outputs(name, device):
    """The last output of each image, which has a fixed shape."""
    images = np.random.default_rng(0).normal(0, 0.3, INPUTS[name])
    model = ready(SHIPPED / name, read_card(SHIPPED / name), device)
    return np.stack([own[-1] for own in model.network.outputs(images)])


@pytest.fixture
def alter(monkeypatch):
    """Call a function on every network that torch loads."""

    def altering(change):
        def load(folder, card, plain=folders.load_network):
            change(network := plain(folder, card))
            return network

        monkeypatch.setattr(folders, "load_network", load)

    return altering


@pytest.fixture
def card(monkeypatch):
    monkeypatch.setattr(devices, "has_nvidia_card", lambda: True)
    monkeypatch.setattr(devices, "try_out", lambda handle: ("Some card", True))


def test_auto_takes_a_card_that_works(card, monkeypatch):
    assert str(choose_device()) == "GPU, float16 (Some card)" and choose_device().may_fall_back
    assert choose_device().name == "GPU (Some card)"
    named = choose_device("cuda:1", full_precision=True)
    assert (named.handle, named.allows_half, named.may_fall_back) == ("cuda:1", False, False)
    assert not choose_device("cpu").is_gpu
    monkeypatch.setattr(devices, "try_out", lambda handle: ("Old card", False))
    assert str(choose_device()) == "GPU, float32 (Old card)"


def test_a_card_that_fails_gives_way_to_the_cpu_unless_it_was_named(card, monkeypatch):
    def fail(handle):
        raise RuntimeError("no kernel image is available")

    monkeypatch.setattr(devices, "try_out", fail)
    assert str(choose_device()) == "CPU (the GPU failed: no kernel image is available)"
    with pytest.raises(InputError, match="no kernel image"):
        choose_device("cuda")


def test_a_card_without_torch_gets_one_line_on_how_to_use_it(card, monkeypatch):
    monkeypatch.setattr(devices, "find_spec", lambda name: None)
    assert str(choose_device()).startswith("CPU (to use the NVIDIA card, run pip install light-")
    with pytest.raises(MissingPackage, match=r"needs torch.*ltt install"):
        choose_device("cuda")


def test_a_torch_without_cuda_is_told_from_a_broken_card(monkeypatch):
    monkeypatch.setattr(devices, "has_nvidia_card", lambda: True)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    assert "built without CUDA; run pip install light-the-torch" in str(choose_device())


@pytest.mark.parametrize("name", ["liver-detector", "lung-nodule-detector"])
def test_float16_stays_near_float32(name):
    exact, half = outputs(name, FLOAT32), outputs(name, device := as_gpu())
    assert 0 < abs(half - exact).max() < 0.01 * abs(exact).max() + 0.01 and not device.remarks


def spoil(layer_name, always, network):
    def hook(layer, inputs, output):
        is_half = layer.weight.dtype == torch.float16
        return output * float("nan") if always or is_half else output

    network.get_submodule(layer_name).register_forward_hook(hook)


@pytest.mark.parametrize(
    ("name", "layer"),
    [
        ("liver-detector", "model.rpn.head.cls_logits"),
        ("liver-detector", "mask_head.2"),
        ("lung-nodule-detector", "logits"),
    ],
)
def test_an_overflow_in_float16_is_run_again_in_float32(name, layer, alter):
    alter(partial(spoil, layer, False))
    np.testing.assert_allclose(outputs(name, device := as_gpu()), outputs(name, FLOAT32), atol=1e-3)
    assert device.remarks == [f"{name} needed float32"]


@pytest.mark.parametrize(
    ("name", "layer"),
    [
        ("liver-detector", "model.roi_heads.box_predictor.cls_score"),
        ("liver-detector", "model.roi_heads.box_predictor.bbox_pred"),
        ("liver-finder", "logits"),
        ("lung-nodule-detector", "logits"),
        ("liver-second-opinion", "last"),
    ],
)
def test_output_that_is_never_finite_is_an_error_and_not_an_empty_answer(name, layer, alter):
    alter(partial(spoil, layer, True))
    with pytest.raises(InputError, match=f"{name} gave numbers that are not finite"):
        outputs(name, as_gpu(may_fall_back=True))


def test_a_graph_with_broken_weights_ends_detect_with_an_error(phantom, run, tmp_path):
    model = folders.load_model(SHIPPED / "liver-detector")
    model.network.model.roi_heads.box_predictor.cls_score.bias.data[1] = float("nan")
    folders.save_model(model, tmp_path / "model")
    write_volume(phantom.volume, scan := tmp_path / "scan.nii")
    options = ("--organ", "liver", "--model", tmp_path / "model", "--out", tmp_path / "out")
    assert "not finite" in run("detect", scan, *options, status=2).output
    assert not (tmp_path / "out").exists()


def cramp(room, network, error=torch.OutOfMemoryError):
    roomy = network.outputs

    def cramped(images):
        if images.numel() > room:
            raise error
        return roomy(images)

    network.outputs = cramped


@pytest.mark.parametrize("name", INPUTS)
def test_too_little_memory_is_met_with_smaller_pieces(name, alter):
    alter(partial(cramp, 0.9 * np.prod(INPUTS[name])))
    pieces, whole = outputs(name, as_gpu(full_precision=True)), outputs(name, FLOAT32)
    np.testing.assert_allclose(pieces, whole, atol=0.02)


@pytest.mark.parametrize("name", INPUTS)
@pytest.mark.parametrize("when", ["loading", "running"])
def test_with_no_memory_at_all_auto_moves_to_the_cpu(name, when, alter, monkeypatch):
    def full(*arguments):
        raise torch.OutOfMemoryError

    if when == "loading":
        monkeypatch.setattr(Network, "to", full)
    else:
        alter(partial(cramp, 0, error=RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED")))
    device = as_gpu(may_fall_back=True)
    np.testing.assert_array_equal(outputs(name, device), outputs(name, Device()))
    assert f"{name} ran on the CPU" in str(device)
    with pytest.raises(InputError, match="too little memory"):
        outputs(name, as_gpu())


def test_tf32_is_off_while_a_network_runs_and_then_as_the_caller_had_it(alter):
    seen, cudnn = [], torch.backends.cudnn
    alter(lambda net: net.register_forward_pre_hook(lambda *_: seen.append(cudnn.allow_tf32)))
    outputs("liver-finder", as_gpu())
    assert seen == [False] and cudnn.allow_tf32


@pytest.mark.slow
def test_the_check_for_a_gpu_compares_both_runtimes_and_trains(run):
    output = run("check-gpu", "--device", "cpu").output
    assert output.count("They agree.") == 2 and "training took" in output


def test_the_check_counts_a_lost_finding_as_a_large_change():
    def found(at, score):
        return Finding("a", "unreviewed", Proposal(Cuboid.centred((at, 0, 0), [9] * 3), score, ""))

    changes = score_changes([found(0, 0.8), found(50, 0.9)], [found(1, 0.7)])
    assert list(changes) == pytest.approx([0.1, 0.85, 0.1])
