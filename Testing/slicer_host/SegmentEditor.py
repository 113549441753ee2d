"""Slicer's Segment Editor module: its real logic, without its widgets."""

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleWidget


class SegmentEditor(ScriptedLoadableModule):
    pass


class Effect:
    """qSlicerSegmentEditorAbstractEffect."""

    ModificationModeAdd = slicer.vtkSlicerSegmentEditorLogic.ModificationModeAdd
    ModificationModeRemove = slicer.vtkSlicerSegmentEditorLogic.ModificationModeRemove

    def __init__(self, logic, name):
        self._logic, self._name = logic, name

    def defaultModifierLabelmap(self):
        self._logic.ResetModifierLabelmapToDefault()
        return self._logic.GetModifierLabelmap()

    def modifySelectedSegmentByLabelmap(self, brush, mode):
        logic = self._logic
        logic.GetSegmentEditorNode().SetActiveEffectName(self._name)
        segment = (logic.GetSegmentationNode(), logic.GetCurrentSegmentID())
        logic.ModifySegmentByLabelmap(*segment, brush, mode, False, False)


class qMRMLSegmentEditorWidget:
    def __init__(self):
        self.logic = logic = slicer.vtkSlicerSegmentEditorLogic()
        logic.SetMRMLApplicationLogic(slicer.app.applicationLogic())
        logic.SetMRMLScene(slicer.mrmlScene)
        self.setSourceVolumeNode = logic.SetSourceVolumeNode
        self.setCurrentSegmentID = logic.SetCurrentSegmentID
        self.saveStateForUndo, self.undo, self.redo = logic.SaveStateForUndo, logic.Undo, logic.Redo

    def setSegmentationNode(self, node):
        """It starts on the first segment."""
        if node is not self.logic.GetSegmentationNode():
            self.logic.SetSegmentationNode(node)
            if node and (ids := node.GetSegmentation().GetSegmentIDs()):
                role = node.GetReferenceImageGeometryReferenceRole()
                self.setSourceVolumeNode(node.GetNodeReference(role))
                self.setCurrentSegmentID(ids[0])

    def setUndoEnabled(self, enabled):
        assert enabled, "The host has only this setting."
        self.logic.ClearUndoState()

    def effectByName(self, name):
        return Effect(self.logic, name)


class SegmentEditorWidget(ScriptedLoadableModuleWidget):
    def setup(self):
        self.editor = qMRMLSegmentEditorWidget()

    def enter(self):
        scene, kind = slicer.mrmlScene, "vtkMRMLSegmentEditorNode"
        if (node := scene.GetSingletonNode("SegmentEditor", kind)) is None:
            node = getattr(slicer, kind)()
            node.SetSingletonTag("SegmentEditor")
            scene.AddNode(node)
        self.editor.logic.SetSegmentEditorNode(node)
        if node.GetSegmentationNode() is None:
            first = scene.GetFirstNode(None, "vtkMRMLSegmentationNode")
            self.editor.setSegmentationNode(
                first or scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
            )

    def exit(self):
        self.editor.logic.GetSegmentEditorNode().SetActiveEffectName("")
