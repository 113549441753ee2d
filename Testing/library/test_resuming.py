"""Training in several processes, and going on after a kill or a full disk."""

import errno
import os
import signal
import subprocess
import sys

import pytest
from test_classifier_training import BRIEF, options, pictures

import made_task
from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.registry.card import read_card
from LiverLungCADLib.training.fit import RunFolder, write_curves
from LiverLungCADLib.training.ranks import Ranks
from made_files import held_open
from made_task import fit_line


@pytest.mark.slow
def test_two_processes_share_the_samples_and_resume_after_a_kill(tmp_path):
    out, paths = tmp_path / "run", {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, made_task.__file__, out, tmp_path / "first"]
    # The pipe closes only when the second process has ended too.
    killed = subprocess.run(command, env=paths, capture_output=True, timeout=300)
    assert killed.returncode == -signal.SIGKILL, killed.stderr.decode()
    (out / f".checkpoint.ckpt.{'0' * 32}.tmp").write_bytes(b"half")

    weights = fit_line(out, tmp_path / "second", Ranks(processes=2))
    one, other = (set(file.read_text().split()) for file in (tmp_path / "second").iterdir())
    assert len(one) == len(other) == 8
    assert one | other == {f"{epoch}-{index}" for epoch in (1, 2) for index in range(8)}
    assert weights == pytest.approx(fit_line(tmp_path / "alone", tmp_path / "third"), abs=1e-6)
    assert {file.stem for file in out.iterdir()} == {"checkpoint", "curves", "run"}
    together, alone = (
        [float(row.split(",")[3]) for row in (folder / "curves.csv").read_text().splitlines()[1:]]
        for folder in (out, tmp_path / "alone")
    )
    assert together == pytest.approx(alone, rel=1e-3)


def test_only_the_first_machine_writes(tmp_path):
    second = Ranks(1, 2, 1, "127.0.0.1:1")
    assert RunFolder.of(tmp_path / "run", (), ()).claim(second.writes)
    assert not (tmp_path / "run").exists()


def test_a_run_that_lacks_only_its_card_completes(tmp_path, run, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    data = pictures(tmp_path / "data", ["HCC", "Hema"])
    train = ["train", "firenet-paper", "--data", data, *options(*BRIEF, "refinements=['none']")]
    run(*train, "--out", tmp_path / "whole")
    with monkeypatch.context() as patch:
        patch.setattr("LiverLungCADLib.training.fit.save_model", full)
        assert "No space" in run(*train, "--out", tmp_path / "cut", status=2).output
    assert "Training..." not in run(*train, "--out", tmp_path / "cut").output
    whole, cut = (read_card(tmp_path / name) for name in ("whole", "cut"))
    assert whole.weights_sha256 == cut.weights_sha256
    assert not (tmp_path / "cut" / "checkpoint.ckpt").exists()


def test_an_unfinished_run_of_an_earlier_release_is_named_and_kept(tmp_path):
    (tmp_path / "run.json").write_text('[{"kind": "unet"}]')
    (tmp_path / "checkpoint.ckpt").write_bytes(b"old")
    with pytest.raises(InputError, match="another release"):
        RunFolder.of(tmp_path, (), ()).claim(True)
    assert (tmp_path / "checkpoint.ckpt").read_bytes() == b"old"


def test_curves_that_are_open_elsewhere_do_not_end_a_training(tmp_path):
    history = [{"epoch": epoch, "training": 1 / epoch} for epoch in (1, 2)]
    write_curves(history[:1], tmp_path)
    with held_open(tmp_path / "curves.csv", tmp_path / "curves.png"):
        write_curves(history, tmp_path)
    assert (tmp_path / "curves-while-open.csv").read_text().split()[-1] == "2,0.5"
    write_curves(history, tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["curves.csv", "curves.png"]
