"""Each command on the page of the papers trains, with fewer steps and a smaller backbone."""

import re
import shlex
from pathlib import Path

import pytest
from test_classifier_training import QUICK_SWARM, options, pictures

from LiverLungCADLib.registry.card import read_card
from LiverLungCADLib.registry.store import find_models
from LiverLungCADLib.reporting.table import COORDINATES
from LiverLungCADLib.synthetic.phantom import DEMO_LESIONS
from LiverLungCADLib.training.recipe_files import read_recipe
from LiverLungCADLib.util.tables import to_csv

PAGE = (Path(__file__).parents[2] / "docs" / "papers.md").read_text("utf-8")
COMMANDS = [shlex.split(line) for line in re.findall(r"(?m)^liverlungcad (train .+)", PAGE)]
FEW_STEPS = ["epochs=1", "batch_size=2", "patches_per_epoch=2", "pretrained=''"]
SMALL_DETECTOR = [
    *("architecture.backbone=resnet18", "architecture.channels=8", "architecture.proposals=16"),
    *("architecture.box_head_width=16", "input.pixel_mm=4", "input.slice_mm=8"),
]


@pytest.fixture(scope="module")
def typed_lesions(data, tmp_path_factory):
    rows = [("patient", "fold", "class", "file", *COORDINATES)] + [
        (number, number % 2, kind, data / f"imagesTr/s{number}.nii.gz", *box.low, *box.high)
        for number in range(3)
        for kind, box in (("HCC", DEMO_LESIONS[0].cuboid), ("cyst", DEMO_LESIONS[1].cuboid))
    ]
    manifest = tmp_path_factory.mktemp("typed") / "manifest.csv"
    manifest.write_bytes(to_csv(rows[0], rows[1:]))
    return manifest.parent


def test_the_page_has_every_method_and_comparison():
    assert len(COMMANDS) == 17


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS, ids=lambda words: words[words.index("--out") + 1])
def test_a_command_trains_the_network_that_it_names(command, data, typed_lesions, tmp_path, run):
    given = [command[at + 1] for at, word in enumerate(command) if word == "--set"]
    recipe, small = read_recipe(command[1], given), [f"optimisation.{own}" for own in FEW_STEPS]
    out = command[command.index("--out") + 1]
    places = {"SCANS": data, "LESIONS": typed_lesions, out: tmp_path / "out"}
    if "SCANS" in command:
        small += [*SMALL_DETECTOR, f"sampling.patch=[{recipe.sampling.patch[0]}, 32, 32]"]
    else:
        small += [*QUICK_SWARM, "architecture.channels=4"]
        places["PICTURES"] = pictures(tmp_path / "pictures", recipe.classes[:2])
    run(*(places.get(word, word) for word in command), *options(*small), "--device", "cpu")
    kinds = {read_card(folder).architecture.kind for folder in find_models([tmp_path / "out"])}
    assert kinds == {recipe.architecture.kind}
