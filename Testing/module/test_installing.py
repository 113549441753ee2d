"""The offers to install. A stand-in for pip runs as the real one would, and fetches nothing."""

import json
import os
import sys
from importlib import metadata

import pytest
import slicer

from slicer_host.hands import wait_until

PIP = """
import json, os, re, sys
from pathlib import Path
folder = Path(__file__).parent
with open(folder / "calls", "a") as calls:
    print(json.dumps([Path(__file__).stem, *sys.argv[1:]]), file=calls)
print("Downloading something-1.0.whl (20 MB)", "Progress 5 of 20", sep="\\n")
if failure := os.environ.get("PIP_FAILURE"):
    sys.exit(failure)
for name in (re.match(r"[\\w-]+", word)[0] for word in sys.argv[2:] if ">=" in word):
    (folder / f"{name}.version").write_text(os.environ.get("PIP_VERSION", "99.0"))
"""


class Pip:
    def __init__(self, folder):
        self.folder, self.questions, self.consent = folder, [], True

    def has(self, **versions):
        """None for a package that is missing."""
        for name, version in versions.items():
            (self.folder / f"{name}.version").write_text(version or "")

    def installed(self):
        """For each call, the program and what it was asked for, without options and pins."""
        calls = self.folder / "calls"
        lines = calls.read_text().splitlines() if calls.exists() else []
        return [[w for n, w in enumerate(json.loads(line)) if not n or ">=" in w] for line in lines]


@pytest.fixture
def pip(window, tmp_path, monkeypatch):
    (pip := Pip(tmp_path / "site")).folder.mkdir()
    for name in ("pip", "light_the_torch"):
        (pip.folder / f"{name}.py").write_text(PIP)
    real = metadata.version

    def version(name):
        if not (file := pip.folder / f"{name}.version").exists():
            return real(name)
        if not file.read_text():
            raise metadata.PackageNotFoundError(name)
        return file.read_text()

    def ask(question):
        pip.questions.append(question)
        return pip.consent

    monkeypatch.setattr(metadata, "version", version)
    monkeypatch.setenv("PYTHONPATH", str(pip.folder))
    monkeypatch.setattr(slicer.app, "_testing", False)
    monkeypatch.setattr(slicer.util, "confirmOkCancelDisplay", ask)
    return pip


@pytest.fixture
def searches(logic, scan, monkeypatch):
    monkeypatch.setattr(logic.detection, "start", (started := []).append)
    return started


def finish(installer):
    wait_until(lambda: installer.progress is None, 60)


def test_detect_installs_the_runtime_alone_shows_progress_and_goes_on(panel, logic, pip, searches):
    pip.has(onnxruntime=None, torch=None, safetensors=None)
    pip.consent = False
    panel.ui.detectButton.click()
    assert "20 MB" in pip.questions[0] and "work without" in panel.messages.text
    assert not pip.installed() and not searches
    pip.consent, shown = True, []
    logic.installer.progressed.connect(lambda: shown.append(panel.ui.progressBar.text))
    panel.ui.detectButton.click()
    assert panel.ui.progressBar.visible
    finish(logic.installer)
    assert pip.installed() == [["pip", "onnxruntime>=1.23"]] and len(searches) == 1
    assert "Downloading something: 25%" in shown and panel.ui.detectButton.visible
    assert f"numpy=={metadata.version('numpy')}" in (pip.folder / "calls").read_text()


def test_no_second_install_starts_from_either_module(window, panel, logic, pip, searches, store):
    from LiverLungCADUI.jobs.install import for_training

    pip.has(onnxruntime="1.16.0")
    panel.ui.detectButton.click()
    panel.commands.run("detect")
    training = window.open_training()
    training.guard(lambda: training.activity.installer.ensure(for_training()))()
    assert all("being installed" in its.messages.text for its in (panel, training))
    finish(logic.installer)
    assert len(pip.installed()) == len(pip.questions) == len(searches) == 1


def test_another_extensions_gpu_build_of_the_runtime_is_left_alone(panel, pip, searches):
    pip.has(**{"onnxruntime": None, "onnxruntime-gpu": "1.23.0"})
    panel.ui.detectButton.click()
    assert searches and not pip.questions


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("PIP_FAILURE", "NewConnectionError: no route", "cannot be reached"),
        ("PIP_FAILURE", "ERROR: [Errno 28] No space left on device", "disk is full"),
        ("PIP_FAILURE", "ERROR: No matching distribution found", "No version fits"),
        ("PIP_FAILURE", "ERROR: <b>something new</b>", "<b>something new</b>"),
        ("PIP_VERSION", "1.16.0", "Still missing: onnxruntime>=1.23"),
    ],
)
def test_a_failure_is_explained_and_can_be_tried_again(
    panel, logic, pip, searches, monkeypatch, variable, value, cause
):
    pip.has(onnxruntime=None)
    monkeypatch.setenv(variable, value)
    panel.ui.detectButton.click()
    finish(logic.installer)
    assert cause in panel.ui.messageLabel.text and not searches
    monkeypatch.delenv(variable)
    panel.ui.detectButton.click()
    finish(logic.installer)
    assert searches


def test_the_gpu_is_offered_with_a_driver_and_replaces_a_torch_for_the_processor(
    panel, logic, pip, monkeypatch
):
    pip.has(torch="2.8.0+cpu", torchvision=None)
    button = panel.detect.processor.ui.gpuButton
    monkeypatch.setenv("PATH", os.environ["PATH"].split(os.pathsep)[0])
    panel.enter()
    assert button.isHidden()
    (pip.folder / "nvidia-smi").touch(0o755)
    monkeypatch.setenv("PATH", str(pip.folder), os.pathsep)
    panel.enter()
    button.click()
    finish(logic.installer)
    assert "3 GB" in pip.questions[0] and button.isHidden()
    assert pip.installed() == [
        ["pip", "light-the-torch>=0.8"],
        ["light_the_torch", "torch>=2.6,!=2.8.0+cpu", "torchvision>=0.21"],
    ]


def test_training_gets_torch_before_what_would_bring_another(logic, pip):
    from LiverLungCADUI.jobs.install import for_training

    pip.has(torch="2.2.2", lightning=None, timm=None)
    logic.installer.ensure(for_training(["xception"]))
    finish(logic.installer)
    assert pip.installed()[1:] == [
        ["light_the_torch", "torch>=2.6"],
        ["pip", "lightning>=2.6", "timm>=1.0"],
    ]


def test_a_mac_trains_in_another_python(panel, logic, pip, tmp_path, monkeypatch):
    from LiverLungCADUI.jobs.install import for_training
    from LiverLungCADUI.logic.settings import OTHER_PYTHON

    def enter(text):
        field.setText(text)
        field.editingFinished.emit()

    field, started = panel.detect.processor.ui.pythonField, []
    train = panel.guard(lambda: logic.installer.ensure(for_training(), lambda: started.append(1)))
    pip.has(torch=None)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        train()
    assert "another Python" in panel.messages.text and not pip.questions
    for path, cause in ((tmp_path / "gone", "was not found"), ("/bin/false", "is no Python with")):
        enter(str(path))
        assert cause in panel.messages.text and field.text == OTHER_PYTHON.get() == ""
    enter(f' "{sys.prefix}" ')
    train()
    assert started and OTHER_PYTHON.get() == f"{sys.prefix}/bin/python"
    enter("")
    assert not for_training().is_met
