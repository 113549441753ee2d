"""Training and evaluation, on tiny recipes. They test the machinery, not accuracy."""

import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
import torchvision
from PIL import Image

from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.core.finding import Proposal
from LiverLungCADLib.core.identity import ScanIdentity
from LiverLungCADLib.core.volume import Volume, grid_affine
from LiverLungCADLib.datasets.layouts import read_data_set
from LiverLungCADLib.datasets.scans import DataSet, GroundTruth, KnownLesion, LabelledScan
from LiverLungCADLib.evaluation.detectors import DetectorRun
from LiverLungCADLib.evaluation.metrics import match
from LiverLungCADLib.evaluation.report import write_mistakes
from LiverLungCADLib.imaging.readers.volume_files import write_volume
from LiverLungCADLib.imaging.survey import read_mask
from LiverLungCADLib.models.device import choose_device
from LiverLungCADLib.models.folder import build_network, load_model
from LiverLungCADLib.models.in_torch import in_torch
from LiverLungCADLib.models.ready import ready_model
from LiverLungCADLib.registry.card import CARD_VERSION, read_card
from LiverLungCADLib.registry.store import SHIPPED
from LiverLungCADLib.reporting.markups import STATUS_COLOURS
from LiverLungCADLib.synthetic.paint import fade_lesions, paint_lesion
from LiverLungCADLib.synthetic.patch import Patch
from LiverLungCADLib.training import fine_tuning
from LiverLungCADLib.training.detectors import train_detector
from LiverLungCADLib.training.fit import Machine
from LiverLungCADLib.training.loop import Loop
from LiverLungCADLib.training.recipe import Augmentation
from LiverLungCADLib.training.recipe_files import read_recipe
from LiverLungCADLib.training.samples.of_scans import Samples
from LiverLungCADLib.training.samples.scans import prepare_scan
from LiverLungCADLib.training.training_set import TrainingSet
from LiverLungCADLib.util.records import to_json
from made_search import found_in

CPU = Machine(choose_device("cpu"))
CASES = "case,patient,fold\ns0,a,0\ns1,a,0\ns2,b,1\ns3,c,1\n"
TINY = [
    *("optimisation.pretrained=''", "optimisation.epochs=2", "optimisation.batch_size=2"),
    *("optimisation.patches_per_epoch=4", "input.pixel_mm=4", "input.slice_mm=8"),
    *("sampling.patch=[3, 64, 64]", "quantise=false"),
]
SHORT = [
    *(*TINY, "optimisation.epochs=1", "optimisation.batch_size=4"),
    *("optimisation.patches_per_epoch=400", "architecture.mask_head=false"),
    *("architecture.channels=16", "architecture.smallest_anchor=8", "sampling.patch=[3, 32, 32]"),
    *("sampling.painted=0", "sampling.on_lesion=0.8", "optimisation.mirror_images=1"),
]


def plain_liver_with_a_lesion(region):
    mask = np.ones((16, 32, 32), np.uint8)
    mask[region] = 2
    voxels = np.random.default_rng(0).normal(np.where(mask == 2, -20, 90), 5).astype(np.int16)
    image, mask = (Volume(values, grid_affine((4, 4, 8), (0, 0, 0))) for values in (voxels, mask))
    lesions = (KnownLesion(image.cuboid_of(region)),)
    return GroundTruth(ScanIdentity.of(image), ((None, image),), mask, lesions)


def prepared(data, recipe, folder):
    truth = read_data_set(data).scans[0].read()
    return prepare_scan(truth, truth.image, "a", recipe, folder / "scan.npy")


def test_the_paper_recipe_is_the_papers(data, tmp_path):
    recipe = read_recipe("paper")
    scans = read_data_set(data)
    one = replace(scans, scans=scans.scans[:1])
    task = TrainingSet.prepare(recipe, one, (), tmp_path).task(recipe)
    network, settings = task.network, recipe.optimisation
    assert len(network.model.backbone.resnet.layer3) == 23
    assert network.model.rpn.anchor_generator.num_anchors_per_location() == [9] * 5
    assert network.model.roi_heads.nms_thresh == 0.5
    assert recipe.sampling.patch == (3, 512, 512)
    assert (settings.optimiser, settings.epochs, settings.batch_size) == ("adam", 200, 8)
    loop = Loop(task, 0, None, None)
    rates = [loop.rate_factor(epoch * loop.steps_per_epoch) for epoch in (0, 39, 40, 80, 120, 199)]
    assert np.multiply(rates, settings.learning_rate) == pytest.approx(
        [1e-3, 1e-3, 1e-4, 1e-5, 1e-6, 1e-6]
    )


def test_a_recipe_file_changes_its_base(tmp_path):
    (tmp_path / "mine.toml").write_text('\ufeffbase = "paper"\r\n[architecture]\r\nslices = 1\r\n')
    recipe = read_recipe(str(tmp_path / "mine.toml"), ["architecture.backbone=resnet50"])
    expected = replace(read_recipe("paper").architecture, slices=1, backbone="resnet50")
    assert (recipe.name, recipe.architecture) == ("mine", expected)


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("architecture.fnp=false", "architecture.fnp is unknown"),
        ("optimisation.epochs=many", "epochs must be a whole number"),
        ("optimisation.epochs=0", "above zero"),
        ("augmentation.flip=2", "from 0 to 1"),
        ("architecture.kind=yolo", "one of unet"),
        ("epochs", "name=value"),
    ],
)
def test_a_wrong_setting_is_named(setting, cause):
    with pytest.raises(InputError, match=cause):
        read_recipe("liver-detector", [setting])


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (CASES.replace("s1,a,0", "s1,A ,1"), "line 3: patient A is in two folds"),
        (CASES.replace("s3,c,1\n", ""), "patient of s3"),
        (CASES.replace("s2,b", "s2,"), "line 4: s2 has no patient"),
    ],
)
def test_a_table_that_could_leak_a_patient_is_refused(data, tmp_path, table, cause):
    (shutil.copytree(data, tmp_path / "data") / "cases.csv").write_text(table)
    with pytest.raises(InputError, match=cause):
        read_data_set(tmp_path / "data")


def test_folds_that_are_dealt_out_keep_a_patient_together(data, tmp_path):
    (shutil.copytree(data, tmp_path / "d") / "cases.csv").write_text(
        "Case;Patient\ns0;a\ns1;a\ns2;b\ns3;c"
    )
    folds = [scan.fold for scan in read_data_set(tmp_path / "d").scans]
    assert folds[0] == folds[1] and len(set(folds)) == 3


def test_boxes_follow_their_lesions_through_augmentation(data, tmp_path):
    recipe = read_recipe("liver-detector", ["sampling.painted=0", "sampling.on_lesion=1"])
    samples = Samples([prepared(data, recipe, tmp_path)], recipe, 30, epoch=0)
    contrasts = []
    for sample in (samples[index] for index in range(30)):
        image, organ = sample["images"][0, 1], sample["masks"][0, 0, 0]
        for x0, y0, x1, y1 in sample["boxes"].int().tolist():
            if min(x0, y0, 128 - x1, 128 - y1) > 0 and min(x1 - x0, y1 - y0) > 10:
                middle = image[(y0 + y1) // 2, (x0 + x1) // 2]
                contrasts.append(middle - image[organ > 0.9].quantile(0.75))
    assert len(contrasts) > 10 and np.quantile(contrasts, 0.9) < -0.3


@pytest.mark.parametrize("name", vars(Augmentation()))
def test_every_augmentation_changes_patches(data, tmp_path, name):
    plain = replace(
        read_recipe("liver-detector", [*TINY, "input.slice_mm=5"]), augmentation=Augmentation()
    )
    plain = replace(plain, sampling=replace(plain.sampling, painted=0.0))
    strength = {"rotation_degrees": 30, "zoom_limit": 1.3}.get(name, 1)
    changed = replace(plain, augmentation=Augmentation(**{name: strength}))
    scans = [prepared(data, plain, tmp_path)]
    one, same, other = (
        torch.cat([Samples(scans, recipe, 4, 0)[index]["images"] for index in range(4)])
        for recipe in (plain, plain, changed)
    )
    assert torch.equal(one, same) and not torch.equal(one, other)


@pytest.mark.parametrize(
    ("look", "core", "edge"),
    [("dark", -1, -1), ("cyst", -1, -1), ("bright", 1, 1), ("rimmed", -1, 1), ("necrotic", -1, 0)],
)
def test_painted_lesions_have_their_look_and_stay_in_the_organ(look, core, edge):
    organ = np.ones((3, 96, 96), np.float32)
    organ[:, :, 60:] = 0
    patch = Patch(organ * 90, organ, organ * 0, np.array([2.5, 1, 1]), floor=-40)
    paint_lesion(patch, np.array([2.5, 48, 48]), 44, look, np.random.default_rng(3))
    row = patch.image[1, 48, patch.lesion[1, 48] > 0] - 90
    assert np.sign(patch.image[1, 48, 48] - 90) == core
    assert not edge or np.sign(row[0]) == edge
    assert not patch.lesion[:, :, 60:].any() and not patch.image[:, :, 60:].any()


@pytest.mark.parametrize("seed", range(5))
def test_a_bulging_lesion_takes_the_place_of_fat_and_spares_a_rib(seed):
    organ = np.ones((3, 96, 96), np.float32)
    organ[:, :, 50:] = 0
    image = organ * 130 - 40
    image[:, :30, 58:] = 160
    patch = Patch(image, organ, organ * 0, np.array([2.5, 1, 1]), floor=-40)
    paint_lesion(patch, np.array([2.5, 42, 48]), 50, "dark", np.random.default_rng(seed), True)
    assert patch.lesion[1, 42, 40:60].all() and patch.organ[1, 42, 40:60].min() > 0.9
    assert patch.image[1, 42, 52:60].mean() > -15
    assert not patch.lesion[:, :27, 61:].any() and patch.image[:, :26, 62:].min() > 159


@pytest.mark.parametrize("own_hu", [20, 82, 150])
def test_fading_brings_a_lesion_nearer_to_the_liver_and_leaves_it_visible(own_hu):
    lesion = np.zeros((3, 64, 64), np.float32)
    lesion[:, 16:48, 16:48] = 1
    own, contrasts = own_hu - 90, []
    for seed in range(20):
        patch = Patch(90 + own * lesion, np.ones_like(lesion), lesion, np.ones(3), floor=-40)
        fade_lesions(patch, np.random.default_rng(seed))
        assert (patch.image[:, :6] == 90).all()
        contrasts.append((patch.image[1, 32, 32] - 90) * np.sign(own))
    assert min(16, abs(own)) - 0.01 <= min(contrasts) <= 25 and max(contrasts) <= abs(own)


@pytest.mark.slow
def test_an_interrupted_run_resumes_to_the_same_weights(data, tmp_path):
    def interrupt(stage, done):
        if stage == "Training" and done == 1:
            raise OSError("The power failed")

    recipe, scans = read_recipe("liver-detector", TINY), read_data_set(data)
    train_detector(recipe, scans, tmp_path / "whole", CPU, fold=1)
    with pytest.raises(OSError, match="power"):
        train_detector(recipe, scans, tmp_path / "cut", CPU, 1, interrupt)
    with pytest.raises(InputError, match="another recipe"):
        train_detector(replace(recipe, seed=5), scans, tmp_path / "cut", CPU, fold=1)
    steps = []
    train_detector(recipe, scans, tmp_path / "cut", CPU, 1, lambda *step: steps.append(step))
    assert [done for stage, done in steps if stage == "Training"] == [0.75, 1]
    whole, cut = (read_card(tmp_path / name) for name in ("whole", "cut"))
    assert whole.weights_sha256 == cut.weights_sha256
    assert (cut.training.patients, len(cut.training.scans), cut.training.fold) == (1, 2, 1)
    assert len((tmp_path / "cut" / "curves.csv").read_text().splitlines()) == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        ["architecture.slices=1"],
        [
            "architecture.fpn=false",
            "input.pixel_mm=2",
            "sampling.patch=[3, 64, 64]",
            "architecture.smallest_anchor=12",
            "optimisation.patches_per_epoch=1200",  # One coarse map learns more slowly.
        ],
        ["architecture.nms=false", "optimisation.head_std=0.01", "optimisation.schedule=steps"],
        ["architecture.kind=retinanet"],
    ],
)
def test_the_papers_comparisons_learn_to_box_a_lesion(tmp_path, settings):
    """The lesion to find lies elsewhere, and off the diagonals, so that swapped axes miss it."""
    taught = plain_liver_with_a_lesion(np.s_[6:10, 12:20, 10:22])
    truth = plain_liver_with_a_lesion(np.s_[4:8, 6:14, 16:28])
    recipe = read_recipe("liver-detector", [*SHORT, *settings])
    recipe = replace(recipe, augmentation=Augmentation())
    scans = DataSet("", (LabelledScan("s", "a", 0, lambda: taught),))
    model = ready_model(*train_detector(recipe, scans, tmp_path, CPU), CPU.device)
    assert model.card.architecture == recipe.architecture
    (best, _), *_ = found_in(truth.image, truth.mask, model)
    assert best.iou(truth.cuboids[0]) > 0.3


@pytest.mark.slow
def test_the_3d_comparison_trains_and_its_boxes_keep_their_axes(tmp_path, monkeypatch):
    """It learns too slowly for a test, so in the end the dark voxels' box stands in for it."""

    def dark_box(image):
        voxels = (image < 0).logical_and(image > -1.899).nonzero()
        return torch.cat([voxels.amin(0), voxels.amax(0) + 1])[None].float()

    truth = plain_liver_with_a_lesion(np.s_[4:8, 6:14, 16:28])
    settings = ["architecture.kind=retinanet_3d", "architecture.channels=8"]
    settings += ["sampling.patch=[32, 32, 32]", "sampling.on_lesion=1"]
    settings += ["optimisation.batch_size=1", "optimisation.patches_per_epoch=2"]
    recipe = replace(
        read_recipe("liver-detector", [*SHORT, *settings]), augmentation=Augmentation()
    )
    scans = [prepare_scan(truth, truth.image, "a", recipe, tmp_path / "scan.npy")]
    sample = Samples(scans, recipe, 1, 0)[0]
    assert torch.allclose(sample["boxes"], dark_box(sample["images"][0]), atol=1)
    data = DataSet("", (LabelledScan("s", "a", 0, lambda: truth),))
    model = load_model(*train_detector(recipe, data, tmp_path / "model", CPU))
    forward = type(model.network.model).forward

    def answer(self, images, **options):
        (own,) = forward(self, images, **options)
        return [own | {"boxes": dark_box(images[0, 0]), "labels_scores": torch.ones(1)}]

    monkeypatch.setattr(type(model.network.model), "forward", answer)
    model = in_torch(model, CPU.device)
    ((cuboid, _),) = found_in(truth.image, truth.mask, model)
    assert cuboid.iou(truth.cuboids[0]) > 0.9


@pytest.mark.slow
def test_folds_and_repeats_are_scored_only_on_patients_held_out(data, tmp_path, run):
    options = [part for setting in [*TINY, "repeats=2"] for part in ("--set", setting)]
    run("train", "liver-detector", "--data", data, "--fold", 0, "--out", tmp_path / "run", *options)
    assert (
        "over its seeds"
        in run("evaluate", tmp_path / "run", "--data", data, "--out", tmp_path).output
    )
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert [(r["seed"], r["scans"], r["patients"], r["lesions"]) for r in metrics["runs"]] == [
        (0, 2, 1, 4),
        (1, 2, 1, 4),
    ]
    mean = np.mean([one["figures"]["ap"] for one in metrics["runs"]])
    assert metrics["repeats"]["liver-detector"]["ap"]["mean"] == pytest.approx(mean, abs=1e-3)
    assert len({read_card(folder).weights_sha256 for folder in tmp_path.glob("run/seed-*")}) == 2


def test_a_model_is_never_scored_on_its_own_patients(data, tmp_path, run):
    recipe, scans = read_recipe("liver-detector", TINY), read_data_set(data)
    train_detector(recipe, replace(scans, scans=scans.scans[1:]), tmp_path, CPU)
    output = run("evaluate", tmp_path, "--data", data, "--out", tmp_path, status=2).output
    assert "trained on every patient" in output


@pytest.mark.slow
def test_evaluate_counts_the_shipped_models_hits(data, tmp_path, run):
    copy = shutil.copytree(SHIPPED / "liver-detector", tmp_path / "copy")
    run("evaluate", "liver-detector", "--data", data, "--out", tmp_path, "--record-in", copy)
    assert read_card(copy).results["lesions"] == 6
    (metrics,) = json.loads((tmp_path / "metrics.json").read_text())["runs"]
    assert (metrics["scans"], metrics["lesions"], metrics["figures"]["recall"]) == (4, 6, 1)
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_detectors_of_different_seeds_are_one_model_set(data, tmp_path, run):
    for seed, sizes in enumerate([(1, 30), (30, 300)]):
        folder = shutil.copytree(SHIPPED / "liver-detector", tmp_path / "team" / str(seed))
        card = read_card(folder)
        record = replace(card.training, seed=seed)
        card = replace(card, name=f"part-{seed}", sizes_mm=sizes, training=record)
        (folder / "card.json").write_bytes(to_json(card, CARD_VERSION))
    run("evaluate", tmp_path / "team", "--together", "--data", data, "--out", tmp_path)
    runs = json.loads((tmp_path / "metrics.json").read_text())["runs"]
    assert [one["name"] for one in runs] == ["part-0 + part-1"]


@pytest.mark.slow
def test_evaluate_draws_the_mistakes_and_says_where_they_lie(data, tmp_path, run):
    """The first scan's mask is replaced by one with the lesions 60 mm further down."""
    moved = shutil.copytree(data, tmp_path / "data")
    mask = read_mask(moved / "labelsTr/s0.nii.gz")
    write_volume(replace(mask, voxels=np.roll(mask.voxels, -12, 0)), moved / "labelsTr/s0.nii.gz")
    run("evaluate", "liver-detector", "--pictures", "--data", moved, "--out", tmp_path)
    with (tmp_path / "detections.csv").open() as table:
        rows = [row for row in csv.DictReader(table) if row["case"] == "s0"]
    missed, false = (
        [float(row["min_s"]) for row in rows if row["outcome"] == outcome]
        for outcome in ("missed", "false")
    )
    assert len(missed) == 2
    assert all(np.abs(np.subtract(false, low + 60)).min() <= 5 for low in missed)
    picture = tmp_path / "mistakes" / "1-s0.png"
    colours = {colour for _, colour in Image.open(picture).getcolors(10**6)}
    for status in ("drawn", "rejected"):
        assert tuple(round(255 * part) for part in STATUS_COLOURS[status]) in colours


def test_the_picture_of_a_mistake_goes_when_the_mistake_does(tmp_path):
    truth = plain_liver_with_a_lesion(np.s_[4:8, 4:12, 16:28])
    scans = DataSet("", (LabelledScan("s", "a", 0, lambda: truth),))
    for proposals, pictures in (([], 1), ([Proposal(truth.cuboids[0], 0.9, "d")], 0)):
        run = DetectorRun("liver", 0, results=[match("s", "a", truth.cuboids, proposals)])
        write_mistakes([run], scans, tmp_path)
        assert len(list(tmp_path.glob("mistakes/*.png"))) == pictures


def test_the_organ_segmenter_trains(data, tmp_path):
    recipe = read_recipe(
        "liver-finder", [*TINY, "sampling.patch=[32, 32, 32]", "sampling.phantoms=0"]
    )
    (folder,) = train_detector(recipe, read_data_set(data), tmp_path, CPU, fold=1)
    assert load_model(folder).card.task == "find_organ"


def test_a_backbone_starts_from_its_file_or_not_at_all(tmp_path, monkeypatch):
    def offline(*arguments):
        raise ConnectionError

    recipe, weights = read_recipe("liver-detector"), torchvision.models.resnet18().state_dict()
    safetensors.torch.save_file(weights, path := tmp_path / "model.safetensors")
    network = build_network(recipe.architecture)
    fine_tuning.initialise(network, replace(recipe.optimisation, pretrained=str(path)))
    assert torch.equal(network.model.backbone.resnet.conv1.weight, weights["conv1.weight"])
    monkeypatch.setattr(fine_tuning, "hf_hub_download", offline)
    with pytest.raises(InputError, match=r"setting optimisation\.pretrained="):
        fine_tuning.initialise(network, recipe.optimisation)
