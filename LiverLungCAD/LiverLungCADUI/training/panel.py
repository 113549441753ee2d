"""The training module's panel, laid out by Resources/UI/LiverLungCADTraining.ui."""

import textwrap
from functools import partial
from typing import Any

import qt
from slicer.i18n import tr as _

from LiverLungCADLib.core.errors import InputError, explain
from LiverLungCADLib.registry.activation import list_models
from LiverLungCADLib.registry.trainings import Plan
from LiverLungCADLib.worker.protocol import TrainJob

from ..jobs.activity import Activity
from ..jobs.worker_client import WorkerClient
from ..logic.settings import saved_workspace
from ..panel.message_line import MessageLine
from ..panel.processor_form import ProcessorForm
from ..panel.widgets import guarded, icon, load_form, show_progress
from .model_section import ModelSection
from .plan_section import PlanSection
from .run_section import RunSection


class TrainingPanel:
    """The sections `plan`, `runs` and `models`, under the progress of the one job that runs."""

    def __init__(self) -> None:
        # A worker of its own: jobs run in turn, and detection must not wait for a training.
        self.activity = activity = Activity(WorkerClient())
        self.guard = partial(guarded, activity.tell)
        self.widget, self.ui = load_form("LiverLungCADTraining")
        ui, self._readers_workspace = self.ui, saved_workspace()
        self.messages = MessageLine(ui)
        self.plan = PlanSection(ui, self._readers_workspace, activity, self._train, self.guard)
        self.runs = RunSection(ui, activity, self._after_training, self.guard)
        self.models = ModelSection(ui, activity, self.plan, self.guard)
        self.processor = ProcessorForm(
            ui.processorSection, activity, activity.installer, self.guard
        )
        ui.dataSummary.setFont(qt.QFontDatabase.systemFont(qt.QFontDatabase.FixedFont))
        ui.stopButton.setIcon(icon("cancel"))
        ui.stopButton.clicked.connect(self.guard(self._stop))
        ui.progressSection.contentsCollapsed.connect(self.guard(self.runs.draw_curves))
        activity.progressed.connect(self._show_progress)
        activity.installer.progressed.connect(self._show_progress)
        activity.changed.connect(self._refresh)
        self._refresh()
        if (run := self.runs.chosen) and not run.plan.models:
            self._turn_to(ui.progressSection)

    def enter(self) -> None:
        """Meanwhile cases may have been finished, or another workspace chosen."""
        if self._readers_workspace != saved_workspace():
            self._readers_workspace = self.plan.workspace = saved_workspace()
        self.guard(self.plan.read_cases)()
        self.processor.refresh()
        self._refresh()

    def close(self) -> None:
        self.activity.end()

    def _refresh(self) -> None:
        alarms = []
        try:
            models = list_models()
        except InputError as error:  # An active model is damaged. "Roll back" must still work.
            models, alarms = [], [explain(error)]
        self.plan.offer(models)
        self.models.offer(models)
        self.runs.refresh()
        # Indented notes are the rows of a table, which needs a font of one width and no wrapping.
        rows = [note for note in self.activity.notes if note.startswith(" ")]
        self.ui.dataSummary.setPlainText(textwrap.dedent("\n".join(rows)))
        self.ui.dataSummary.setVisible(bool(rows))
        sentences = [note for note in self.activity.notes if note not in rows]
        self.messages.show(self.activity.message, alarms, sentences)
        self._show_progress()

    def _show_progress(self) -> None:
        activity = self.activity
        running = (activity.stage, activity.done) if activity.job else activity.installer.progress
        show_progress(self.ui.progressBar, *(running or (_("Nothing is running"), None)))
        self.ui.stopButton.setEnabled(activity.job is not None)

    def _turn_to(self, section: Any) -> None:
        for other in (self.ui.trainSection, self.ui.progressSection, self.ui.modelsSection):
            other.collapsed = other is not section
        self.ui.sectionsArea.verticalScrollBar().setValue(0)

    def _train(self, plan: Plan) -> None:
        self.runs.train(plan)
        if not self.activity.is_idle:
            self._turn_to(self.ui.progressSection)

    def _after_training(self, model: str | None) -> None:
        if model:
            self.models.selected_name = model
        self._turn_to(self.ui.modelsSection if model else self.ui.trainSection)

    def _stop(self) -> None:
        was_training = isinstance(self.activity.job, TrainJob)
        self.activity.end()
        resumable = _("Stopped. Resume goes on from the last finished epoch, also on another day.")
        self.activity.tell(resumable if was_training else _("Stopped."))
