"""The logic, as a script uses it, and its parameter node."""

import subprocess
import sys
from pathlib import Path

import pytest
import slicer

from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.edits import Editor
from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.registry.store import SHIPPED
from made_ct import dicom_images, render, write_dicom
from slicer_host.hands import choose, settle

ROOT = Path(__file__).parents[2]
WITHOUT_A_WINDOW = """
import sys
from pathlib import Path
from slicer_host.application import start
from slicer_host.scripted import Module
application = start(folder := Path(sys.argv[1]), testing=True)
import slicer
layout = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLayoutNode")
Module(sys.argv[2])
slicer.app.complete_startup()
assert layout.IsLayoutDescription(7442) and "SimpleITK" not in sys.modules
slicer.mrmlScene.RemoveNode(layout)

from LiverLungCADLib.imaging.readers.volume_files import write_volume
from LiverLungCADLib.synthetic.phantom import make_phantom
write_volume(make_phantom().volume, folder / "scan.nrrd")

from LiverLungCAD import LiverLungCADLogic
logic = LiverLungCADLogic(folder / "labels", "a script")
logic.open(folder / "scan.nrrd")
first, *others = logic.detect("liver")
logic.review.select([first.id])
logic.review.set_type("cyst")
logic.review.reject_rest()
logic.review.set_status("done")
logic.export("csv", folder / "table.csv")
print(logic.save())
logic.close()
assert not application.allWidgets()
"""


@pytest.mark.slow
def test_a_script_opens_detects_edits_saves_and_exports_with_no_widget(tmp_path):
    module = ROOT / "LiverLungCAD" / "LiverLungCAD.py"
    command = [sys.executable, "-c", WITHOUT_A_WINDOW, tmp_path, module]
    done = subprocess.run(command, cwd=ROOT / "Testing", capture_output=True, text=True)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    assert "a script" in (Path(done.stdout.strip()) / "labels.json").read_text()
    assert "cyst" in (tmp_path / "table.csv").read_text()


def test_a_script_hears_of_what_fails(logic, tmp_path, monkeypatch):
    assert slicer.util.getModuleLogic("LiverLungCAD") is logic
    with pytest.raises(InputError, match="No case is open"):
        logic.detect()
    images = dicom_images(render()) + dicom_images(render(body=90), PatientID="MADE-2")
    with pytest.raises(InputError, match=r"2: Phantom\^Made MADE-2"):
        logic.open(folder := write_dicom(images, tmp_path / "dicom"))
    logic.open(str(folder), volumes=[2])
    with pytest.raises(InputError, match="No liver was found"):
        logic.detect()
    with pytest.raises(InputError, match="The formats are"):
        logic.export("pdf", tmp_path / "report.pdf")
    monkeypatch.setattr(slicer.packaging, "pip_check", lambda requirement: False)
    with pytest.raises(InputError, match="needs onnxruntime"):
        logic.detect()


def test_the_parameter_node_and_the_panel_follow_each_other_and_a_scene_keeps_them(
    window, panel, logic, scan, tmp_path
):
    node, model = logic.getParameterNode(), SHIPPED / "lung-mass-detector"
    node.SetParameter("Threshold", "0.2")
    assert panel.ui.scoreSlider.value == 20 and len(logic.findings) == 3
    choose(panel.ui.organBox, 1)
    choose(panel.ui.modelBox, panel.ui.modelBox.findText(model.name))
    panel.ui.scoreSlider.setValue(65)
    values = [node.GetParameter(name) for name in ("Organ", "Model.lung", "Threshold")]
    assert values == ["lung", model.name, "0.65"]
    slicer.util.saveScene(str(tmp_path / "scene.mrb"))
    slicer.mrmlScene.Clear(0)
    assert (logic.review.organ, logic.parameters.threshold) == ("lung", None)
    logic.models.pick("lung", None)
    logic.review.set_organ("liver")
    slicer.util.loadScene(str(tmp_path / "scene.mrb"))
    settle()
    assert (panel.ui.organBox.currentText, panel.ui.scoreSlider.value) == ("Lung", 65)
    assert logic.models.picked("lung") == model and logic.cases.current


def test_values_that_make_no_sense_here_fall_back_to_the_defaults(logic, scan):
    node = logic.getParameterNode()
    for name, value in {"Organ": "moon", "Threshold": "nan", "Model.liver": "/gone"}.items():
        node.SetParameter(name, value)
    assert (logic.review.organ, logic.review.min_score) == ("liver", 0.5)
    assert logic.models.picked("liver") is None


def test_what_is_worked_out_from_the_labels_follows_them_before_any_step_ends(logic, scan):
    from LiverLungCADUI.scene.case import record_labels

    case, steps = logic.cases.current, []
    logic.cases.changed.connect(lambda: steps.append("changed"))
    editor = Editor("liver", case.labels.of("liver"), "a script")
    case.work.edit("liver", editor.draw(Cuboid.centred((-80, 10, 0), (20, 20, 20))))
    drawn = case.labels.of("liver").findings[-1]
    assert drawn.status == "drawn" and drawn in logic.findings
    assert logic.follow_up.lesion_of(drawn).findings == (drawn,)
    assert logic.worklist.entries[case.work.folder].findings == 3
    assert record_labels(case.record_node).of("liver").findings[-1].id == drawn.id
    logic.cases.tell("A message.")
    logic.overlay.toggle_hidden()
    assert not steps
