"""The Subject Hierarchy: a scan's patient, study and series."""

from dataclasses import dataclass
from typing import Any

import slicer
from slicer.i18n import tr as _

_OURS = "LiverLungCAD.item"
_DATE = "DICOM.StudyDate"


@dataclass(frozen=True)
class DicomStudy:
    """Whose a scan is, as its DICOM tags say. For the screen, and to keep studies apart."""

    uid: str = ""
    patient: str = ""
    date: str = ""
    """As DICOM writes it: 20260131."""

    @property
    def day(self) -> str:
        """Such as 2026-01-31."""
        date = self.date
        return f"{date[:4]}-{date[4:6]}-{date[6:]}" if len(date) == 8 else date


def _tree() -> Any:
    return slicer.mrmlScene.GetSubjectHierarchyNode()


def parent_item(node: Any) -> int:
    """The item above a node, which for a DICOM series is its study."""
    item = _tree().GetItemByDataNode(node)
    return int(_tree().GetItemParent(item) if item else _tree().GetSceneItemID())


def put_under(parent: int, node: Any) -> None:
    _tree().CreateItem(parent, node)


def study_of(node: Any) -> DicomStudy:
    """For a volume that Slicer's DICOM module loaded. It is empty for one that lies in no study."""
    tree, item = _tree(), parent_item(node)
    if not (uid := tree.GetItemUID(item, "DICOM")):
        return DicomStudy()
    tags = ("DICOM.PatientName", "DICOM.PatientID")
    patient = " ".join(tree.GetItemAttribute(tree.GetItemParent(item), tag) for tag in tags)
    return DicomStudy(uid, patient.strip(), tree.GetItemAttribute(item, _DATE))


def series_of(node: Any) -> str:
    """The UID of the series from which Slicer's DICOM module loaded a node. Empty for others."""
    item = _tree().GetItemByDataNode(node)
    return str(_tree().GetItemUID(item, "DICOM")) if item else ""


def put_in_study(node: Any, study: DicomStudy) -> None:
    """Under its patient and study, as Slicer's DICOM module would."""
    tree = _tree()
    if not (item := tree.GetItemByUID("DICOM", study.uid)):
        patient = tree.CreateSubjectItem(tree.GetSceneItemID(), study.patient or _("No name"))
        item = tree.CreateStudyItem(patient, _("Study {date}").format(date=study.day).strip())
        tree.SetItemUID(item, "DICOM", study.uid)
        tree.SetItemAttribute(item, _DATE, study.date)
        for made in (patient, item):
            tree.SetItemAttribute(made, _OURS, "study")
    put_under(item, node)


def remove_if_empty(item: int) -> None:
    """A study that `put_in_study` made, and its patient."""
    tree = _tree()
    while tree.GetItemAttribute(item, _OURS) and not tree.GetNumberOfItemChildren(item):
        empty, item = item, tree.GetItemParent(item)
        tree.RemoveItem(empty)
