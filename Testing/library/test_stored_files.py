"""What users saved with a release opens whole. Never change the files in `stored/`."""

import json
import shutil
from pathlib import Path

import pytest

from LiverLungCADLib.core.labels import LABELS_VERSION
from LiverLungCADLib.registry.activation import history
from LiverLungCADLib.registry.card import read_card
from LiverLungCADLib.util.records import to_json
from LiverLungCADLib.workspace.location import read_location
from LiverLungCADLib.workspace.store import read_labels, write_labels

STORED = Path(__file__).parent / "stored"


def assert_holds(new, old):
    """Everything in `old` is in `new`, whose tables may have more fields."""
    if isinstance(old, dict | list):
        assert isinstance(old, dict) or len(new) == len(old)
        for key in old.keys() - {"format_version"} if isinstance(old, dict) else range(len(old)):
            assert_holds(new[key], old[key])
    else:
        assert new == old


@pytest.mark.parametrize("name", ["labels-1", "labels-2", "case-3/labels"])
def test_labels_survive_being_opened_and_saved(tmp_path, name):
    path = STORED / f"{name}.json"
    write_labels(read_labels(path), tmp_path)
    saved = json.loads((tmp_path / "labels.json").read_bytes())
    assert_holds(saved, json.loads(path.read_bytes()))
    assert saved["format_version"] == LABELS_VERSION > 1


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("card-1", read_card),
        ("card-2-detector", read_card),
        ("card-2-classifier", read_card),
        ("location-1", read_location),
    ],
)
def test_cards_and_locations_open_whole(tmp_path, name, read):
    path = shutil.copy(STORED / f"{name}.json", tmp_path / f"{name.partition('-')[0]}.json")
    stored = json.loads(path.read_bytes())
    stored.pop("rescoring", None)
    assert_holds(json.loads(to_json(read(tmp_path), 0)), stored)


@pytest.mark.parametrize("organ", ["liver", "lung"])
def test_a_detector_with_rules_for_each_scale_keeps_all_but_those(tmp_path, organ):
    path = shutil.copy(STORED / f"card-3-{organ}.json", tmp_path / "card.json")
    stored, card = json.loads(path.read_bytes()), read_card(tmp_path)
    first_scale = stored.pop("scoring")[0]
    del stored["linking"], stored["input"]["scales"]
    assert_holds(json.loads(to_json(card, 0)), stored)
    if organ == "lung":
        assert (card.scoring.bias, card.scoring.map) == (first_scale["bias"], first_scale["peak"])


def test_a_card_with_a_rescoring_weight_still_describes_its_classifier(tmp_path):
    path, stored = tmp_path / "card.json", (STORED / "card-2-classifier.json").read_bytes()
    path.write_bytes(stored)
    unweighted = read_card(tmp_path)
    path.write_text(json.dumps(json.loads(stored) | {"rescoring": 0.2}))
    assert read_card(tmp_path) == unweighted


def test_the_history_of_activations_opens_whole(store):
    store.mkdir()
    path = shutil.copy(STORED / "history-1.json", store / "history.json")
    steps = [json.loads(to_json(step, 0)) for step in history()]
    assert_holds(steps, json.loads(path.read_bytes())["steps"])
