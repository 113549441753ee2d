"""A volume node, seen as the library sees a scan."""

import json
import weakref
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _

from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.core.identity import ScanIdentity
from LiverLungCADLib.core.labels import CaseVolume
from LiverLungCADLib.core.phase import Phase
from LiverLungCADLib.core.volume import Array, ImageNumbers, Volume
from LiverLungCADLib.imaging.readers.hounsfield import as_hounsfield
from LiverLungCADLib.imaging.readers.limits import check_size
from LiverLungCADLib.imaging.readers.source import Acquisition, Source
from LiverLungCADLib.imaging.readers.stacking import Stacking
from LiverLungCADLib.imaging.readers.volume_files import is_volume_file
from LiverLungCADLib.imaging.resample import along_patient_axes
from LiverLungCADLib.imaging.study import Scan
from LiverLungCADLib.synthetic.phantom import make_phantom
from LiverLungCADLib.util.records import from_plain

from .dicom_database import files_of, image_numbers_of
from .frame import between, flipped, flipped_affine
from .hierarchy import DicomStudy, parent_item, put_in_study, remove_if_empty, study_of
from .nodes import fill_volume
from .observers import remove_nodes

_UIDS = "DICOM.instanceUIDs"
_SOURCE = "LiverLungCAD.source"
_PHANTOM = "LiverLungCAD.phantom"
_ALIGNMENT = "LiverLungCAD.alignment"


def add_scan(
    volume: Volume, name: str, source: Source | None = None, paths: Sequence[Path] = ()
) -> Any:
    """`paths` are the files or folders among which the source was found."""
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", name)
    fill_volume(node, volume)
    if volume.instance_uids:
        node.SetAttribute(_UIDS, " ".join(volume.instance_uids))
    if source is None:
        _note(node, notes=volume.notes, image_numbers=volume.image_numbers)
        return node
    note_source(node, source, paths)
    if source.study:
        put_in_study(node, DicomStudy(source.study, source.patient, source.study_date))
    return node


def note_source(node: Any, source: Source, paths: Sequence[Path]) -> None:
    """Keep on a volume node what our reader knows of its scan, and Slicer's does not tell."""
    file = Path(source.name)
    places = [file] if not source.instance_uids and file.is_file() else paths
    _note(
        node,
        notes=source.notes,
        image_numbers=source.image_numbers,
        study=source.study,
        patient=source.patient,
        date=source.study_date,
        acquisition=source.acquisition,
        paths=[str(path.absolute()) for path in places],
    )


def scan_nodes() -> list[Any]:
    """The scene's volumes that can be scans: no label maps, and none of our hidden ones."""
    nodes = slicer.util.getNodesByClass(kind := "vtkMRMLScalarVolumeNode")
    return [node for node in nodes if node.GetClassName() == kind and not node.GetHideFromEditors()]


def instance_uids(node: Any) -> tuple[str, ...]:
    """Those of the DICOM images from which a volume node was read."""
    return tuple((node.GetAttribute(_UIDS) or "").split())


def note_frame(node: Any, number: int, file: str | None) -> None:
    """Describe a frame of a sequence as the readers describe one of a 4D file."""
    _note(node, acquisition=Acquisition(order=(number,)), paths=[file] if file else [])


def _note(node: Any, **facts: object) -> None:
    node.SetAttribute(_SOURCE, json.dumps(facts, default=vars))


def add_phantom(phase: Phase) -> Any:
    """Add one phase of the demo's phantom to the scene, and return its node."""
    volume = make_phantom(phase=phase).volume
    # The name tells the phase, so that part is not translated.
    node = add_scan(volume, f"{_('Phantom')}, {phase}")
    node.SetAttribute(_PHANTOM, ScanIdentity.of(volume).voxels_sha256)
    return node


def node_name(source: Source) -> str:
    return source.name if source.study else Path(source.name).name


def remove_scan(node: Any) -> None:
    """With its display node, which would keep the voxels alive, and what we made for it."""
    if slicer.mrmlScene.IsNodePresent(node):
        alignment = parent if _is_alignment(parent := node.GetParentTransformNode()) else None
        study = parent_item(node)
        remove_nodes(node, node.GetDisplayNode(), node.GetStorageNode(), alignment)
        remove_if_empty(study)


class SceneVolume:
    """A copy of a node's voxels: `volume` as acquired, and `aligned` along L, P and S."""

    def __init__(self, node: Any) -> None:
        self.node, self.name = node, str(node.GetName())
        if node.GetImageData() is None or node.GetImageData().GetNumberOfScalarComponents() != 1:
            raise InputError(_("{name} holds no grey image.").format(name=self.name))
        check_size(self.name, node.GetImageData().GetDimensions())
        facts = json.loads(node.GetAttribute(_SOURCE) or "{}")
        noted = DicomStudy(*(str(facts.get(key, "")) for key in ("study", "patient", "date")))
        self.study = noted if noted.uid else study_of(node)
        self.acquisition = from_plain(
            Acquisition, facts.get("acquisition", {"description": self.name})
        )
        uids, notes = instance_uids(node), tuple(facts.get("notes", ()))
        in_database = files_of(uids)
        places = [
            *map(Path, facts.get("paths", ())),
            *(_read_by_slicer(node) or (file.parent for file in in_database)),
        ]
        self.paths = [path for path in dict.fromkeys(places) if path.exists()]
        """Where it can be read again, as far as that is known."""
        # A copy, because the node may be changed or freed while a job still needs the voxels.
        voxels = as_hounsfield(np.array(slicer.util.arrayFromVolume(node)), self.name)
        self.volume = self._as_acquired(Volume(voxels, self._affine(), uids, notes))
        if numbers := facts.get("image_numbers"):
            self.volume = replace(self.volume, image_numbers=from_plain(ImageNumbers, numbers))
        elif len(in_database) == len(uids) > 0:
            normal = np.cross(*self.volume.affine[:3, :2].T)
            self.volume = replace(self.volume, image_numbers=image_numbers_of(uids, normal))
        self.aligned = along_patient_axes(self.volume)
        self._record = CaseVolume.of(self.volume)
        self.identity = self._record.identity
        self.key = f"{self.identity.voxels_sha256}-{zlib.crc32(self.volume.affine.tobytes())}"
        """Names its voxels as they lie in memory. The identity is the same in any axis order."""
        # By its voxels, since a node can be filled with a patient's scan.
        self.is_phantom = bool(node.GetAttribute(_PHANTOM) == self.identity.voxels_sha256)
        self._state = self._current_state()

    @property
    def is_intact(self) -> bool:
        """False once the node is gone, or holds other voxels or geometry than it did."""
        return (
            bool(slicer.mrmlScene.IsNodePresent(self.node)) and self._state == self._current_state()
        )

    @property
    def source(self) -> Source:
        """As the readers would describe it."""
        columns, rows, slices = self.volume.size.tolist()
        tags = (self.acquisition, self.study.patient, self.study.uid, self.study.date)
        alive = weakref.proxy(self)  # A closed case keeps its source, and must free the voxels.

        def read() -> Array:
            return np.asarray(alive.volume.voxels)

        return Source(
            self.name,
            slices,
            (columns, rows),
            self.volume.affine,
            read,
            *tags,
            instance_uids=self.volume.instance_uids,
            image_numbers=self.volume.image_numbers,
        )

    def new_record(self, phase: Phase | None = None) -> CaseVolume:
        """Its entry in labels that do not know it yet."""
        return replace(self._record, phase=phase, awaits_alignment=True)

    def as_scan(self) -> Scan:
        """As the library measures on it, unmoved."""
        return Scan(self.source, self._record, self.aligned)

    @property
    def user_transform(self) -> Any:
        parent = self._placed.GetParentTransformNode()
        return parent.GetParentTransformNode() if _is_alignment(parent) else parent

    def align(self, shift_lps: Array, under: Any) -> None:
        """Show this phase moved onto the first. One that the user has placed is left there."""
        alignment = self._placed.GetParentTransformNode()
        if not _is_alignment(alignment):
            if alignment not in (None, under) or (alignment is under and not shift_lps.any()):
                return
            # Transforming a whole study takes each phase out of its alignment.
            alignment = self.node.GetNodeReference(_ALIGNMENT) or self._add_alignment()
            self._placed.SetAndObserveTransformNodeID(alignment.GetID())
        matrix = np.eye(4)
        matrix[:3, 3] = flipped(shift_lps)
        if not np.allclose(slicer.util.arrayFromTransformMatrix(alignment), matrix):
            slicer.util.updateTransformMatrixFromArray(alignment, matrix)
        alignment.SetAndObserveTransformNodeID(under.GetID() if under else None)

    def _add_alignment(self) -> Any:
        name = _("{name} alignment").format(name=self.name)
        alignment = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode", name)
        alignment.SetAttribute(_ALIGNMENT, "true")
        self.node.SetNodeReferenceID(_ALIGNMENT, alignment.GetID())
        return alignment

    @property
    def _acquisition_transform(self) -> Any:
        """Slicer's DICOM reader puts one on tilted or uneven slices; only its name marks it."""
        parent = self.node.GetParentTransformNode()
        return parent if parent and " acquisition transform" in parent.GetName() else None

    @property
    def _placed(self) -> Any:
        return self._acquisition_transform or self.node

    def _affine(self) -> Array:
        matrix = vtk.vtkMatrix4x4()
        self.node.GetIJKToRASMatrix(matrix)
        return flipped_affine(slicer.util.arrayFromVTKMatrix(matrix))

    def _as_acquired(self, volume: Volume) -> Volume:
        transform = self._acquisition_transform
        if transform is None:
            return volume
        columns, rows, slices = volume.size
        indices = [(columns - 1, 0, 0), (0, rows - 1, 0), *((0, 0, k) for k in range(slices))]
        stored = flipped(volume.to_patient(indices))
        points = flipped(between(stored, transform, transform.GetParentTransformNode()))
        steps = (points[:2] - points[2]) / [[columns - 1], [rows - 1]]
        stacking = Stacking.of(points[2:], steps, (columns, rows), self.name)
        notes = tuple(dict.fromkeys([*volume.notes, *stacking.notes]))
        return replace(
            volume, voxels=stacking.regrid(volume.voxels), affine=stacking.affine, notes=notes
        )

    def _current_state(self) -> object:
        image = self.node.GetImageData()
        scalars = image.GetPointData().GetScalars() if image else None
        changed = scalars.GetMTime() if scalars else None
        return changed, self._affine().round(4).tolist(), self._acquisition_transform


def _read_by_slicer(node: Any) -> list[Path]:
    """The volume's file, or the folder of its images."""
    storage = node.GetStorageNode()
    if not (storage and storage.GetFileName()) or node.GetModifiedSinceRead():
        return []
    file = Path(storage.GetFileName())
    return [file if is_volume_file(file) else file.parent]


def _is_alignment(transform: Any) -> bool:
    return bool(transform and transform.GetAttribute(_ALIGNMENT))
