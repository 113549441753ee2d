"""The store of models: activating, rolling back, and zip files. No network is loaded."""

import errno
import hashlib
import json
import os
import shutil
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given
from hypothesis import strategies as st

from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.registry.activation import (
    activate,
    active_cards,
    fill_roles,
    history,
    roll_back,
    select_models,
)
from LiverLungCADLib.registry.archive import MOST_BYTES, export_model, import_model
from LiverLungCADLib.registry.card import (
    CARD_VERSION,
    ClassifierArchitecture,
    ClassifierCard,
    CropSpec,
    read_card,
)
from LiverLungCADLib.registry.store import SHIPPED, STORE_VARIABLE, shipped_cards, stored_folders
from LiverLungCADLib.util.records import to_json

pytestmark = pytest.mark.usefixtures("store")
_SHIPPED = read_card(SHIPPED / "liver-detector")
DETECTOR = replace(_SHIPPED, training=replace(_SHIPPED.training, recipe={}))
TUNED = replace(DETECTOR.training, recipe={"started_from": {}})


def made(folder, card=DETECTOR, **changes):
    """A model in form only, named after its folder."""
    weights = (2).to_bytes(8, "little") + b"{}" + folder.name.encode()
    changes = {
        "name": folder.name,
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
        **changes,
    }
    folder.mkdir(parents=True)
    (folder / "weights.safetensors").write_bytes(weights)
    (folder / "card.json").write_bytes(to_json(replace(card, **changes), CARD_VERSION))
    return folder


def names(model_set):
    return {card.name for card in model_set.values()}


def zipped(path, files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as packed:
        for name, content in files.items():
            packed.writestr(name, content)
    return path


def files_of(folder, prefix=""):
    return {prefix + file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.mark.parametrize("folder", shipped_cards(), ids=lambda folder: folder.name)
def test_a_model_has_the_same_companions_wherever_its_folder_lies(tmp_path, folder):
    organ, copy = read_card(folder).organ, shutil.copytree(folder, tmp_path / "copy")
    assert names(select_models(organ, [copy])) == names(select_models(organ, [folder]))


def test_an_activated_model_is_a_copy_and_replaces_only_its_own_kind(tmp_path):
    shipped = names(select_models("liver"))
    activate(made(tmp_path / "mine"))
    (tmp_path / "mine" / "card.json").unlink()
    assert names(select_models("liver")) == shipped - {"liver-detector"} | {"mine"}
    assert names(select_models("liver", [Path("shipped")])) == shipped
    assert fill_roles("liver", {}) == select_models("liver")
    activate(Path("liver-detector"))
    assert names(select_models("liver")) == shipped


def test_a_member_of_a_team_leaves_the_others_in_it(tmp_path):
    nodules, masses = ({"organ": "lung", "sizes_mm": sizes} for sizes in ((1, 9), (9, 99)))
    activate(made(tmp_path / "nodules", **nodules))
    activate(made(tmp_path / "masses", **masses))
    tuned = made(tmp_path / "tuned", training=TUNED, **nodules)
    own = {"nodules", "masses", "tuned", "other"}
    assert names(select_models("lung", [tuned])) & own == {"tuned", "masses"}
    other = made(tmp_path / "other", **nodules)
    assert names(select_models("lung", [other])) & own == {"other", "masses"}
    assert "masses" not in names(select_models("lung", [Path("lung-nodule-detector")]))
    activate(tuned)
    assert names(select_models("lung")) & own == {"tuned", "masses"}


@pytest.mark.parametrize("name", ["lung-mass-detector", "lung-nodule-detector"])
def test_naming_one_of_the_lungs_detectors_keeps_the_other(name):
    assert names(select_models("lung", [Path(name)])) == names(select_models("lung"))


@given(st.lists(st.tuples(st.sampled_from(["liver", "lung"]), st.booleans()), max_size=7))
def test_rolling_back_undoes_an_organs_activations_in_reverse(moves):
    with TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv(STORE_VARIABLE, f"{folder}/store")
        stacks = {organ: [names(active_cards(organ))] for organ in ("liver", "lung")}
        for number, (organ, forward) in enumerate(moves):
            if forward:
                activate(made(Path(folder, f"m{number}"), organ=organ))
                others = {name for name in stacks[organ][0] if not name.endswith("-detector")}
                stacks[organ].append(others | {f"m{number}"})
            elif len(stacks[organ]) > 1:
                roll_back(organ)
                stacks[organ].pop()
            else:
                with pytest.raises(InputError, match="nothing to roll back"):
                    roll_back(organ)
            assert all(names(active_cards(one)) == stack[-1] for one, stack in stacks.items())


def test_a_simulated_model_cannot_become_the_default(tmp_path):
    card = ClassifierCard(
        **{name: getattr(DETECTOR, name) for name in ("name", "organ", "training", "licence")},
        **{"task": "classify", "question": "type", "classes": ("HCC", "cyst"), "simulated": True},
        weights_sha256="",
        architecture=ClassifierArchitecture("firenet"),
        input=CropSpec((0, 1), (1, 64, 64)),
    )
    with pytest.raises(InputError, match="simulated"):
        activate(import_model(made(tmp_path / "painted", card)))
    assert not history()


@pytest.mark.parametrize("good_writes", [0, 1, 2])
def test_a_full_disk_leaves_the_last_good_model_active(tmp_path, monkeypatch, store, good_writes):
    activate(made(tmp_path / "good"))
    left = iter(range(good_writes))

    def fsync(file):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match="No space"):
        activate(made(tmp_path / "next"))
    assert "good" in names(active_cards("liver")) and len(history()) == 1
    assert not list(store.rglob("*.tmp"))


def test_a_lost_active_model_is_named_and_can_be_rolled_back(tmp_path, store, run):
    (store / activate(made(tmp_path / "mine")).model / "card.json").unlink()
    assert "is missing" in run("models", "list", status=2).output
    assert "liver-detector (shipped)" in run("models", "rollback").output
    assert "roll back" in run("models", "history").output


def test_a_newer_history_is_refused_and_kept(tmp_path, store):
    store.mkdir()
    (store / "history.json").write_text(content := json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match="update LiverLungCAD"):
        activate(made(tmp_path / "mine"))
    assert (store / "history.json").read_text() == content


def test_weights_that_do_not_fit_their_card_are_not_activated(tmp_path, run):
    assert "does not fit" in run("models", "activate", made(tmp_path / "mine"), status=2).output
    assert not history()


def test_a_model_travels_as_a_zip_with_nothing_else_of_its_folder(tmp_path, run, store):
    folder = made(tmp_path / "mine", name="../../Mine [b]")
    expected = files_of(folder)
    (folder / "run.json").write_text("{}")
    run("models", "export", folder, "--out", tmp_path / "m.zip")
    assert "exists" in run("models", "export", folder, "--out", tmp_path / "m.zip", status=2).output
    run("models", "import", tmp_path / "m.zip")
    (stored,) = stored_folders()
    assert files_of(stored) == expected and stored.parent == store and not history()
    assert stored.name in run("models", "list").output
    assert "../../Mine [b]" in run("models", "show", stored.name).output


@pytest.mark.parametrize("prefix", ["My model/", "models\\mine\\"])
def test_a_folder_that_a_user_zipped_is_imported(tmp_path, prefix):
    folder = made(tmp_path / "mine")
    extras = {"__MACOSX/._card.json": b"", f"{prefix}compared/pso/card.json": b"{}"}
    archive = zipped(tmp_path / "m.zip", files_of(folder, prefix) | extras)
    assert files_of(import_model(archive)) == files_of(folder)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"../outside": b""}, "unsafe"),
        ({"/outside": b""}, "unsafe"),
        ({"C:\\outside": b""}, "unsafe"),
        ({"weights.safetensors": b"other"}, "damaged"),
        ({"weights.safetensors": bytes(20_000)}, "larger than"),
        ({"card.json": b"[]"}, r"m\.zip.card\.json"),
        ({f"{number}": b"" for number in range(200)}, "more than 200"),
    ],
)
def test_a_bad_archive_is_refused_and_stores_nothing(tmp_path, monkeypatch, store, changes, cause):
    monkeypatch.setitem(MOST_BYTES, "weights.safetensors", 10_000)
    with pytest.raises(InputError, match=cause):
        import_model(zipped(tmp_path / "m.zip", files_of(made(tmp_path / "mine")) | changes))
    assert not store.exists()


def test_a_damaged_zip_gives_a_message_or_the_same_model(tmp_path):
    export_model(folder := made(tmp_path / "mine"), archive := tmp_path / "m.zip")
    whole = archive.read_bytes()
    for place in (*range(0, 130, 3), *range(len(whole) - 150, len(whole), 2)):
        archive.write_bytes(whole[:place] + bytes([whole[place] ^ 0xFF]) + whole[place + 1 :])
        try:
            assert files_of(import_model(archive)) == files_of(folder)
        except InputError as error:
            assert "m.zip" in str(error)


def test_slicers_process_can_manage_models_without_torch():
    script = (
        "import sys; from LiverLungCADLib.registry import activation, archive, "
        "recipes, trainings; assert activation.list_models() and recipes.list_recipes(); "
        "assert not {'torch', 'safetensors', 'typer'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=SHIPPED.parents[2])
