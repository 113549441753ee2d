"""All that the module can do, for scripts and for the panel alike. It needs no widget."""

from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from LiverLungCADLib.core.cuboid import as_point
from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.core.finding import Finding
from LiverLungCADLib.core.labels import ReviewStatus
from LiverLungCADLib.core.lesion_types import OrganName
from LiverLungCADLib.followup.lesions import TrackedLesion
from LiverLungCADLib.labels.export import SUFFIXES, ExportFormat
from LiverLungCADLib.worker.protocol import ModelSelection

from ..jobs.assessing import Assessor, ClickKind
from ..jobs.comparing import Comparer
from ..jobs.detection import DetectionRunner
from ..jobs.install import Installer, Need, for_detection, for_models
from ..jobs.worker_client import WorkerClient
from ..scene.observers import wait_until
from ..views.mouse_tools import MouseTools
from ..views.navigation import Navigation
from ..views.overlay import Overlay
from ..views.prior_view import PriorView
from ..views.windows import Windows
from .cases import Cases
from .exporting import Exporter
from .follow_up import FollowUpSession
from .look import LookForm
from .model_choice import ModelChoice
from .opening import Arrivals, ScanOpener
from .parameters import Parameters
from .report import ReportEditor
from .review import ReviewSession
from .settings import saved_reader, saved_workspace
from .worklist import Worklist


class LiverLungCADLogic(ScriptedLoadableModuleLogic):
    """Opens, searches, saves and exports a case.

    `review` edits its findings, `look` holds their forms, `follow_up` their links and RECIST, and
    `report` the reader's own words.
    The methods here wait for their result, and raise `InputError` if there is none.
    A scene has room for one logic: the panel's, or your own until you `close` it.
    """

    def __init__(self, workspace: str | PathLike[str] | None = None, reader: str = "") -> None:
        """Labels go to `workspace`, signed by `reader`. Both default to the user's settings."""
        super().__init__()
        self.parameters = Parameters(self.getParameterNode)
        self.cases = cases = Cases(Path(workspace or saved_workspace()))
        self.review = review = ReviewSession(cases, self.parameters, reader or saved_reader())
        self.models = ModelChoice(self.parameters)
        self.worker = WorkerClient()
        self.follow_up = FollowUpSession(cases, review)
        self.assessor = Assessor(
            cases, review, self.follow_up, self.models, self.worker, self._is_outlining
        )
        self.comparer = Comparer(cases, review, self.follow_up, self.assessor)
        self.report = ReportEditor(cases, review)
        self.look = LookForm(review, self.follow_up)
        self.windows = Windows(cases, review)
        cases.closing.connect(lambda: self.overlay.finish_edits())  # Before the layout changes.
        self.navigation = Navigation(cases, review, self.follow_up)
        self.tools = MouseTools(cases, review, self.assessor, self.navigation)
        self.overlay: Overlay = Overlay(cases, review, self.follow_up, self.navigation, self.tools)
        self.prior_view = PriorView(cases, review, self.follow_up, self.navigation, self.overlay)
        self.opener = ScanOpener(cases)
        self._arrivals = Arrivals(cases, self.opener)
        self.worklist = Worklist(cases, review)
        self.installer = Installer(cases.tell, self.worker)
        self.busy_checks: list[Callable[[], bool]] = [lambda: self.overlay.reader_is_busy]
        """Results wait while any of these says that the reader is in the middle of an edit."""
        self.detection = DetectionRunner(cases, self.worker, self._is_busy)
        self.exporter = Exporter(cases, review)
        self.detection.arrived.connect(self.assessor.follow_detection)
        self.detection.arrived.connect(self.windows.follow_detection)
        self.detection.arrived.connect(self.navigation.show_results)
        self.parameters.changed.connect(cases.changed.emit)
        cases.restore()
        self.worklist.enter_workspace()  # Now, or the workspace's organ would overrule a script's.

    @property
    def findings(self) -> list[Finding]:
        """Those of the chosen organ that the panel would list."""
        return self.review.shown

    @property
    def is_settled(self) -> bool:
        """Whether no search or comparison runs, and no box awaits its outline or predictions."""
        is_running = self.detection.progress or self.comparer.is_running
        return not is_running and self.assessor.is_settled

    @property
    def detection_need(self) -> Need:
        """The packages that the chosen models need."""
        return for_models(self._choice().cards())

    def open(self, *scans: Any, volumes: Sequence[int] = ()) -> None:
        """Open volume nodes, or files, folders and zips, as one case, with any saved labels.

        `volumes` chooses among several in the files, by the numbers that the error lists.
        """
        if not all(isinstance(scan, str | PathLike) for scan in scans):
            self.opener.open_nodes(scans)
            return
        self.opener.open_paths([Path(scan) for scan in scans], volumes)
        if found := self.opener.undecided:
            self.opener.give_up()
            self.cases.tell("")
            raise InputError(_("Choose volumes by their numbers.") + f" {found.listing()}")

    def start_detection(self) -> None:
        """Returns at once; `detection` has its progress."""
        self.detection.start(self._choice())

    def detect(self, organ: OrganName | None = None) -> list[Finding]:
        """Search the open case, and return `findings`. The reader's work is kept."""
        self.review.set_organ(organ or self.review.organ)
        self.detection_need.require()
        self.start_detection()
        wait_until(lambda: self.detection.progress is None)
        if self.detection.error is not None:
            raise InputError(self.detection.error)
        return self.findings

    def click(self, point: ArrayLike, kind: ClickKind = "lesion") -> Finding:
        """Outline the lesion at a point in LPS millimetres, and return its finding.

        A finding that is there already is selected, and listed whatever its score.
        With "add" or "remove", the selected finding gains or loses the part at that point.
        """
        for_detection().require()
        self.assessor.click(as_point(point), kind)
        wait_until(lambda: not self.assessor.has_clicks)
        if self.assessor.error is not None:
            raise InputError(self.assessor.error)
        return self.review.required()

    def compare(
        self, prior: str | PathLike[str], days: int | None = None, *, same_patient: bool = False
    ) -> list[TrackedLesion]:
        """Compare with the case in the folder `prior`, as `follow_up` of the library does."""
        self.comparer.start(Path(prior).absolute(), days, same_patient)
        return self._compared()

    def compare_with_demo(self) -> list[TrackedLesion]:
        """Compare the phantom with its earlier self, which becomes a case of the workspace."""
        self.comparer.start(None)
        return self._compared()

    def suspend(self) -> None:
        """Give the mouse and the user's layout back, for another module or before Slicer quits."""
        self._arrivals.suspend()
        self.tools.stop()
        self.navigation.suspend()
        self.overlay.refresh()
        self.prior_view.suspend()

    def resume(self) -> None:
        self.prior_view.resume()
        self.navigation.resume()
        self._arrivals.resume()

    def save(self) -> Path:
        """Each edit is saved at once. This makes sure of it, and returns the case's folder."""
        work = self.cases.required().work
        self.overlay.flush()
        self.cases.retry_saves()
        if work.save_error:
            raise InputError(work.save_error)
        return work.folder

    def export(self, form: ExportFormat, path: str | PathLike[str] | None = None) -> None:
        """In a format of `liverlungcad export`. With no path, DICOM goes to Slicer's database."""
        if form not in SUFFIXES:
            raise InputError(_("The formats are {names}.").format(names=", ".join(SUFFIXES)))
        if path is None:
            self.exporter.to_database(form)
        else:
            self.exporter.to_file(form, Path(path).absolute())
        wait_until(lambda: not self.exporter.worker.busy)
        if self.exporter.error is not None:
            raise InputError(self.exporter.error)

    def finish_and_copy(self, status: ReviewStatus = "done") -> None:
        """Give the case its status, copy its report, and go on to the next case."""
        copied: list[str] = []
        try:
            self.worklist.finish(status, lambda: copied.append(self.exporter.copy_report()))
        finally:  # After the next case has opened, which clears the message.
            self.cases.tell(" ".join([*copied, self.cases.message]).strip())

    def close(self) -> None:
        """Close the case, end the workers, and stop watching the scene."""
        self.detection.close()
        self.worker.close()
        self.exporter.worker.close()
        self.worklist.loader.close()
        self.cases.shut_down()
        self.assessor.close()
        self.overlay.close()
        self.navigation.close()
        self._arrivals.close()
        self.opener.give_up()
        self.parameters.close()

    def _compared(self) -> list[TrackedLesion]:
        wait_until(lambda: not self.comparer.is_running)
        if self.comparer.error is not None:
            raise self.comparer.error
        return self.follow_up.lesions

    def _choice(self) -> ModelSelection:
        return self.models.for_case(self.cases.required(), self.review.organ)

    def _is_outlining(self) -> bool:
        return self._is_busy() or self.overlay.outlines.is_being_edited

    def _is_busy(self) -> bool:
        return any(is_busy() for is_busy in self.busy_checks)
