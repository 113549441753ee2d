"""Training and scoring classifiers, on tiny recipes. They test the machinery, not accuracy."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
import torchvision
from PIL import Image

from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.core.volume import Volume, grid_affine
from LiverLungCADLib.datasets.layouts import read_data_set, read_examples
from LiverLungCADLib.imaging.readers.volume_files import write_volume
from LiverLungCADLib.inference.classify import tempered
from LiverLungCADLib.inference.slices import classify_slices
from LiverLungCADLib.models.device import choose_device
from LiverLungCADLib.models.folder import load_classifier
from LiverLungCADLib.models.in_torch import in_torch
from LiverLungCADLib.models.networks.classifier import Classifier
from LiverLungCADLib.registry.card import read_card
from LiverLungCADLib.registry.recipes import BUILT_IN
from LiverLungCADLib.training import fine_tuning
from LiverLungCADLib.training.calibration import calibrate
from LiverLungCADLib.training.classifiers import train_classifier
from LiverLungCADLib.training.fit import Machine
from LiverLungCADLib.training.loop import step_seed
from LiverLungCADLib.training.recipe_files import read_recipe
from LiverLungCADLib.training.samples.of_examples import ExampleSamples
from LiverLungCADLib.workspace.store import read_labels
from made_files import held_open

CPU = Machine(choose_device("cpu"))
BRIEF = ["optimisation.epochs=1", "optimisation.batch_size=4", "optimisation.patches_per_epoch=8"]
QUICK_SWARM = ["swarm.particles=6", "swarm.iterations=5"]


def options(*settings):
    return [part for setting in settings for part in ("--set", setting)]


def pictures(folder, classes, patients=4, edge=64):
    """A spot whose brightness tells the class, with a subfolder for each patient."""
    rng = np.random.default_rng(0)
    for number, name in enumerate(classes):
        for patient in range(patients):
            (folder / name / f"{name}{patient}").mkdir(parents=True)
            pixels = rng.normal(60, 8, (edge, edge))
            pixels[edge // 8 : edge // 2, edge // 8 : edge // 2] += (
                150 * number / (len(classes) - 1)
            )
            Image.fromarray(pixels.astype(np.uint8)).save(folder / name / f"{name}{patient}/1.png")
    return folder


@pytest.mark.parametrize("name", sorted(BUILT_IN))
def test_every_built_in_recipe_reads(name):
    assert read_recipe(name).name == name


def test_firenet_is_the_papers():
    recipe = read_recipe("firenet-paper")
    network = Classifier(recipe.architecture, recipe.input, recipe.classes)
    count = sum(one.numel() for one in network.parameters())
    assert count == pytest.approx(790_890, rel=0.03)
    assert [type(part).__name__ for part in network.modules()].count("Fire") == 8
    assert not any(isinstance(part, torch.nn.Linear) for part in network.modules())
    settings = recipe.optimisation
    assert (settings.optimiser, settings.epochs, settings.batch_size) == ("sgd", 175, 64)


def test_the_3d_resnet_is_the_papers():
    recipe = read_recipe("liver-types-paper")
    network = Classifier(recipe.architecture, recipe.input, recipe.classes)
    convolutions = [one for one in network.modules() if isinstance(one, torch.nn.Conv3d)]
    assert sum(one.kernel_size != (1, 1, 1) for one in convolutions) + 1 == 18
    assert (recipe.input.size, len(recipe.classes)) == ((64, 64, 64), 6)
    settings = recipe.optimisation
    assert (settings.milestones, settings.epochs, settings.batch_size) == ((60, 120), 200, 8)


@pytest.mark.parametrize(
    ("name", "is_papers"),
    [("firenet-paper", True), ("liver-types-paper", True), ("liver-types", False)],
)
def test_a_papers_recipe_learns_from_every_patient_by_one_loss(tmp_path, name, is_papers):
    flat = ["architecture.kind=squeezenet", "input.size=[1, 64, 64]", "input.margin=0"]
    recipe = read_recipe(name, [*BRIEF, *QUICK_SWARM, *flat, "input.margin_mm=[0, 0, 0]"])
    data = pictures(tmp_path / "data", ["HCC", "metastasis", "Hema"])
    (folder,) = train_classifier(recipe, read_examples(data, recipe.wanted), tmp_path / "m", CPU)
    assert read_card(folder).training.recipe["examples"] == (12 if is_papers else 9)
    assert ("malignancy" not in (folder / "curves.csv").read_text()) == is_papers


def test_the_elastic_warp_moves_an_example_a_little(tmp_path):
    def sample(chance):
        recipe = read_recipe("firenet-paper", [f"augmentation.elastic={chance}"])
        examples = read_examples(data, recipe.wanted)[1][:1]
        return ExampleSamples(examples, ["HCC"], recipe, 1, 0)[0]["images"].flatten()

    data = pictures(tmp_path, ["cyst", "HCC"], patients=1)
    assert 0.7 < np.corrcoef(sample(0), sample(1))[0, 1] < 0.99
    assert read_recipe("liver-types-paper").augmentation.elastic > 0


def test_no_two_steps_of_any_seeds_draw_alike():
    seeds = (step_seed(seed, step) for seed in range(3) for step in range(50))
    draws = {tuple(torch.rand(2, generator=torch.manual_seed(seed)).tolist()) for seed in seeds}
    assert len(draws) == 150


@pytest.mark.parametrize(
    "kind",
    ["firenet", "resnet18", "squeezenet", "alexnet", "googlenet", "vgg19", "xception", "vgg16_3d"],
)
def test_each_comparison_learns_in_every_layer(kind):
    size = "[32, 32, 32]" if kind.endswith("3d") else "[1, 64, 64]"
    settings = [f"architecture.kind={kind}", "architecture.channels=4", f"input.size={size}"]
    recipe = read_recipe("firenet-paper", settings)
    torch.manual_seed(0)
    network = Classifier(recipe.architecture, recipe.input, recipe.classes)
    batch = {"images": torch.randn(2, *recipe.input.size), "classes": torch.tensor([0, 2])}

    def loss():
        torch.manual_seed(0)  # The same dropout each time.
        terms = network.losses(batch)
        assert terms["probabilities"].shape == (2, 4)
        return terms["class"] + terms["malignancy"]

    (before := loss()).backward()
    for name, weight in network.named_parameters():
        # A bias before a normalisation has no effect, and so no gradient.
        assert weight.grad.isfinite().all() and (weight.ndim == 1 or weight.grad.any()), name
    torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
    torch.optim.SGD(network.parameters(), lr=0.01).step()
    assert loss() < before


def test_a_model_offers_only_the_classes_that_it_saw(tmp_path, run):
    data = pictures(tmp_path / "data", ["HCC", "Hema"])
    settings = options(*BRIEF, *QUICK_SWARM, "repeats=2", "architecture.kind=squeezenet")
    run("train", "firenet-paper", "--data", data, "--fold", 0, "--out", tmp_path / "m", *settings)
    card = read_card(tmp_path / "m" / "seed-0")
    assert (card.classes, card.refinement["method"]) == (("HCC", "hemangioma"), "npso")
    assert (
        "over its seeds"
        in run("evaluate", tmp_path / "m", "--data", data, "--out", tmp_path).output
    )
    first = json.loads((tmp_path / "classes.json").read_text())["runs"][0]
    assert (first["examples"], first["patients"], np.sum(first["confusion"])) == (2, 2, 2)
    assert set(first["by_class"]["HCC"]) >= {"sensitivity", "specificity", "precision", "f1", "auc"}


@pytest.mark.slow
def test_refinements_are_compared_on_true_and_detected_boxes(data, tmp_path, run):
    methods = 'refinements=["npso", "none", "pso", "gradient"]'
    small = ["architecture.kind=resnet18_3d", "architecture.channels=2", "input.size=[8, 16, 16]"]
    settings = options(*BRIEF, *QUICK_SWARM, methods, *small)
    scans = ("--data", data, "--mine-with", "liver-detector")
    run("train", "liver-second-opinion", *scans, "--fold", 0, "--out", tmp_path / "m", *settings)
    run("evaluate", tmp_path / "m", "liver-detector", "--data", data, "--out", tmp_path)
    with (tmp_path / "classes.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["name"].split("-")[-1] for row in rows] == ["opinion", "gradient", "none", "pso"]
    assert all(row["auc_against_tissue"] and row["accuracy_on_detected"] for row in rows)


@pytest.mark.slow
def test_simulated_lesions_mark_the_model_and_its_figures(data, tmp_path, run):
    small = ["input.size=[16, 16, 16]", "architecture.channels=2", 'classes=["HCC", "cyst"]']
    settings = options(*BRIEF, *small)
    run("train", "liver-types-simulated", "--data", data, "--fold", 0, "--out", tmp_path, *settings)
    card = read_card(tmp_path)
    assert card.simulated and len(card.calibration.temperatures) == 3
    assert card.phases == ("unenhanced", "arterial", "portal")
    output = run("evaluate", tmp_path, "--data", data, "--out", tmp_path).output
    assert "on simulated lesions" in output and "Accuracy with 3 phases" in output


def test_simulated_lesions_enhance_as_the_textbook_says(data):
    scans = read_data_set(data)
    wanted = read_recipe("liver-types-simulated").wanted
    _, examples = read_examples(replace(scans, scans=scans.scans[:1]), wanted)

    def contrast(label):
        def one(part, cuboid):
            core = part.cropped(cuboid.grown(-0.25 * np.array(cuboid.size))).voxels
            return np.median(core) - np.median(part.voxels)

        own = (example for example in examples if example.label == label)
        return np.median([[one(p, e.cuboid) for p in e.parts.values()] for e in own], axis=0)

    assert contrast("HCC")[1] > 20 and contrast("HCC")[2] < -10
    assert contrast("FNH")[1] > 20 and contrast("FNH")[2] > -10
    assert contrast("cyst").max() < -25 and contrast("metastasis")[2] < -25


@pytest.mark.slow
def test_an_interrupted_classifier_resumes_to_the_same_weights(tmp_path):
    def interrupt(stage, done):
        if stage == "Training" and done == 1:
            raise OSError("The power failed")

    recipe = read_recipe("firenet-paper", [*BRIEF, *QUICK_SWARM, "optimisation.epochs=2"])
    examples = read_examples(pictures(tmp_path / "data", ["HCC", "healthy"]), recipe.wanted)
    train_classifier(recipe, examples, tmp_path / "whole", CPU)
    with pytest.raises(OSError, match="power"):
        train_classifier(recipe, examples, tmp_path / "cut", CPU, progress=interrupt)
    train_classifier(recipe, examples, tmp_path / "cut", CPU)
    whole, cut = (read_card(tmp_path / name) for name in ("whole", "cut"))
    assert whole.weights_sha256 == cut.weights_sha256


def test_calibration_undoes_overconfidence():
    rng = np.random.default_rng(0)
    true = rng.dirichlet([1, 1, 1], 3000)
    truth = [rng.choice(3, p=row) for row in true]
    stated = tempered(true, 1 / 3)[:, None]
    calibration = calibrate(list(stated), truth, ("HCC", "ICC", "metastasis"), 0.8)
    assert calibration.temperatures[0] == pytest.approx(3, rel=0.15)
    sure = true.max(axis=1) >= calibration.sure_from
    assert (true.argmax(axis=1) == truth)[sure].mean() == pytest.approx(0.8, abs=0.04)


@pytest.fixture(scope="module")
def slice_model(tmp_path_factory, run):
    """The lung paper's recipe on a small network. Its malignant slices have a bright corner."""
    folder = tmp_path_factory.mktemp("slices")
    data = pictures(folder / "data", ["Normal cases", "Malignant cases"], patients=8)
    small = ["architecture.kind=resnet18", "architecture.frozen=false", "input.size=[1, 64, 64]"]
    brief = ["optimisation.pretrained=''", "optimisation.epochs=12", "optimisation.batch_size=12"]
    settings = options(*small, *brief, "augmentation.flip_axes=''")
    run("train", "lung-vgg16", "--data", data, "--fold", 0, "--out", folder / "model", *settings)
    return folder


@pytest.mark.slow
def test_each_epoch_has_the_papers_six_figures(slice_model):
    with (slice_model / "model" / "curves.csv").open() as file:
        rows = list(csv.DictReader(file))
    metrics = ["", "_accuracy", "_auc", "_precision", "_recall", "_f1"]
    assert {side + name for side in ("training", "kept_out") for name in metrics} <= set(rows[0])
    assert (len(rows), rows[-1]["training_accuracy"]) == (12, "1")


@pytest.mark.slow
def test_pictures_get_a_class_and_a_heat_map(slice_model, tmp_path, run):
    model = ("--model", slice_model / "model")
    run("classify", slice_model / "data", *model, "--organ", "lung", "--out", tmp_path)
    with (tmp_path / "slices.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 16 and all(row["class"] in row["file"].lower() for row in rows)
    pictures = (np.asarray(Image.open(tmp_path / rows[n]["heat_map"]), float) for n in (0, -1))
    malignant, normal = ((one[..., 0] - one[..., 2]).mean() for one in pictures)
    assert malignant > 20 > normal

    with held_open(tmp_path / "slices.csv", tmp_path / "heat-1.png"):
        run("classify", slice_model / "data", *model, "--organ", "lung", "--out", tmp_path)
    for name in ("slices{}.csv", "heat-1{}.png"):
        newer, old = (tmp_path / name.format(end) for end in ("-while-open", ""))
        assert newer.read_bytes() == old.read_bytes()


@pytest.mark.slow
def test_grad_cam_puts_its_cuboid_on_what_decided(slice_model):
    """A network that only looks for brightness, on a chest with one bright block."""
    model = load_classifier(slice_model / "model")
    model.network.body = torch.nn.Sequential(torch.nn.AvgPool2d(4), torch.nn.ReLU())
    model.network.last = torch.nn.Conv1d(3, 2, 1)
    model.network.set_last_layer(torch.tensor([[0.0, 0, 0, 3], [900, 0, 0, 0]]))
    chest = Volume(np.full((20, 40, 64), -900), grid_affine((5, 5, 5), (-150, -80, 1000)))
    block = Cuboid((42.5, -42.5, 1022.5), (82.5, -2.5, 1057.5))
    chest.voxels[chest.region_of(block)] = 200
    lungs = replace(chest, voxels=np.ones_like(chest.voxels))
    reading, (proposal,) = classify_slices(
        chest, lungs, in_torch(model, CPU.device), lambda done: None
    )
    assert proposal.cuboid.iou(block) > 0.4 and reading.scan_class == "malignant"
    assert reading.slice_at(1040)["malignant"] > 0.9 > 0.5 > reading.slice_at(1080)["malignant"]


@pytest.mark.slow
def test_a_scan_gets_a_class_for_each_slice_and_its_heat_map(slice_model, phantom, tmp_path, run):
    voxels = phantom.volume.voxels[100::2]
    affine = phantom.volume.moved((0, 0, 250)).affine @ np.diag([1, 1, 2, 1])
    write_volume(Volume(voxels, affine), scan := tmp_path / "chest.nrrd")
    model = ("--model", slice_model / "model")
    output = run("detect", scan, *model, "--organ", "lung", "--out", tmp_path).output
    detection = read_labels(tmp_path / "labels.json").of("lung").detection
    reading, lungs = detection.slice_reading, detection.organ_mask.unpack().bounds
    assert f'gives this scan the class "{reading.scan_class}"' in output
    assert len((tmp_path / "slices.csv").read_text().splitlines()) == len(reading.probabilities) + 1
    assert lungs.share_inside(reading.heat_map.unpack().bounds.grown(5)) == pytest.approx(1)
    assert sum(reading.slice_at(lungs.centre[2]).values()) == pytest.approx(1, abs=1e-3)


def test_a_frozen_backbone_stays_as_it_came_from_its_folder(tmp_path):
    weights = torchvision.models.resnet18().state_dict()
    safetensors.torch.save_file(weights, tmp_path / "model.safetensors")
    small = ["architecture.kind=resnet18", "input.size=[1, 64, 64]"]
    recipe = read_recipe("lung-vgg16", [*BRIEF, *small, f"optimisation.pretrained={tmp_path}"])
    examples = read_examples(pictures(tmp_path / "data", ["normal", "benign"]), recipe.wanted)
    (folder,) = train_classifier(recipe, examples, tmp_path / "model", CPU)
    for name, tensor in load_classifier(folder).network.body.state_dict().items():
        assert torch.allclose(tensor.float(), weights[name].float(), atol=1e-3)
    assert str(tmp_path) not in (folder / "card.json").read_text()


@pytest.mark.parametrize("name", ["lung-vgg19", "lung-xception"])
def test_a_backbone_that_cannot_be_downloaded_says_how_to_supply_it(name, monkeypatch):
    def offline(*arguments, **options):
        raise ConnectionError

    monkeypatch.setattr(fine_tuning, "hf_hub_download", offline)
    monkeypatch.setattr(torch.hub, "load_state_dict_from_url", offline)
    recipe = read_recipe(name, ["input.size=[1, 64, 64]"])
    network = Classifier(recipe.architecture, recipe.input, recipe.classes)
    with pytest.raises(InputError, match=r"https://.*optimisation\.pretrained=FOLDER"):
        fine_tuning.initialise(network, recipe.optimisation)
