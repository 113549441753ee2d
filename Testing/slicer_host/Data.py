"""Slicer's Data module, as somewhere else to be. Its tree is the scene's Subject Hierarchy."""

from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleWidget


class Data(ScriptedLoadableModule):
    pass


class DataWidget(ScriptedLoadableModuleWidget):
    def enter(self):
        pass

    exit = enter
