"""Self-tests of how the module gets on with Slicer's window and its other modules."""

from unittest import TestCase

import qt
import slicer

from LiverLungCADLib.core.outline import Outline
from LiverLungCADLib.core.phase import Phase
from LiverLungCADLib.imaging.measure import ellipsoid_in
from LiverLungCADLib.synthetic.phantom import DEMO_LESIONS

from ..panel.panel import Panel
from ..scene.layouts import layout_node, slice_node
from ..scene.nodes import markup_to_place
from .support import keep_screenshot, let_slicer_settle, open_panel, review_panel, wait_for


def paint_in_segment_editor(test: TestCase) -> None:
    with review_panel(test) as panel:
        _mark_the_lesions(panel)
        *others, selected = panel.logic.findings
        slicer.util.selectModule("SegmentEditor")  # As Slicer's toolbar does.
        let_slicer_settle()
        editor = slicer.util.getModuleWidget("SegmentEditor").editor
        effect = editor.effectByName("Paint")
        brush = effect.defaultModifierLabelmap()
        brush.SetScalarComponentFromDouble(*(n // 2 for n in brush.GetDimensions()), 0, 1)

        def paint() -> None:
            editor.saveStateForUndo()
            effect.modifySelectedSegmentByLabelmap(brush, effect.ModificationModeAdd)

        for step, ids in ((paint, [selected.id]), (editor.undo, []), (editor.redo, [selected.id])):
            step()
            let_slicer_settle()
            test.assertEqual([f.id for f in panel.logic.findings if f.readers_outline], ids)
        keep_screenshot("segment-editor")
        test.assertEqual([f.outline for f in panel.logic.findings[:2]], [f.outline for f in others])


def tidy_the_scene(test: TestCase) -> None:
    with review_panel(test) as panel:
        logic = panel.logic
        points = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode")
        _mark_the_lesions(panel)
        test.assertEqual(markup_to_place()[1], points.GetID())
        before, tree = logic.review.labels, slicer.mrmlScene.GetSubjectHierarchyNode()
        slicer.util.selectModule("Data")
        for item in slicer.util.getSubjectHierarchyItemChildren():
            if tree.GetItemDataNode(item) not in logic.cases.required().nodes:
                tree.RemoveItem(item)
        let_slicer_settle()
        open_panel("LiverLungCAD")
        test.assertEqual(logic.review.labels, before)
        logic.review.delete()  # The Data module's tree now watches each segment go.
        test.assertEqual(logic.overlay.outlines.node.GetSegmentation().GetNumberOfSegments(), 2)


def show_phases_from_a_maximised_view(test: TestCase) -> None:
    with review_panel(test) as panel:
        _mark_the_lesions(panel, "arterial", "unenhanced")
        red = slice_node("Red")
        offset, width = red.GetSliceOffset(), slicer.util.mainWindow().width
        layout_node().AddMaximizedViewNode(slice_node("Green"))
        panel.commands.run("phases")
        let_slicer_settle()
        keep_screenshot("phases")
        test.assertEqual((panel.messages.text, slicer.util.mainWindow().width), ("", width))
        for view in (red, slice_node("LiverLungCADPhase0"), slice_node("LiverLungCADPhase1")):
            test.assertTrue(view.IsMappedInLayout())
            test.assertAlmostEqual(view.GetSliceOffset(), offset)
            test.assertAlmostEqual(view.GetFieldOfView()[1], red.GetFieldOfView()[1], delta=1)
        panel.commands.run("phases")


def keep_the_verdicts_in_place(test: TestCase) -> None:
    with review_panel(test) as panel:
        _mark_the_lesions(panel)
        places = set()
        for has_data_probe in (False, True):
            slicer.util.setDataProbeVisible(has_data_probe)
            let_slicer_settle()
            buttons = (panel.ui.acceptButton, panel.ui.doneButton)
            places.add(tuple(button.mapToGlobal(qt.QPoint(0, 0)).y() for button in buttons))
            for button in buttons:
                test.assertEqual(button.visibleRegion().boundingRect().height(), button.height)
        test.assertEqual(len(places), 1)


def _mark_the_lesions(panel: Panel, *more_phases: Phase) -> None:
    """Open the phantom with its three lesions outlined as by a model. The last is selected."""
    panel.logic.opener.open_demo(["portal", *more_phases])
    for lesion in DEMO_LESIONS:
        panel.logic.review.draw(Outline.of(ellipsoid_in(lesion.cuboid), model="self-test"))
    wait_for(panel)
