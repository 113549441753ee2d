"""Keeping the classifiers' opinions up with the boxes, in the background and unasked."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from LiverLungCADLib.core.card import CropSpec
from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.errors import InputError, explain
from LiverLungCADLib.core.finding import Finding
from LiverLungCADLib.core.labels import CaseVolume
from LiverLungCADLib.core.lesion_types import OrganName
from LiverLungCADLib.core.packed_maps import PackedMask
from LiverLungCADLib.core.phase import Phase, time_order
from LiverLungCADLib.core.volume import Volume
from LiverLungCADLib.imaging.crops import field_size, shown_size
from LiverLungCADLib.imaging.masks import organ_median_if_shown
from LiverLungCADLib.organs import organ_named
from LiverLungCADLib.worker.protocol import Job, JobView, ModelSelection, PredictionJob, Reply

from ..scene.case import SceneCase
from ..scene.observers import timer
from .cases import Cases
from .install import for_detection
from .model_choice import ModelChoice
from .review import ReviewSession
from .worker_client import JobDirectory, WorkerClient

# More than `surroundings` takes, so that it cuts the same voxels as from the whole scan.
_ROOM, _ROOM_MM = 1.5, 10


@dataclass(frozen=True)
class PredictionRequest:
    """All that an answer depends on. It fits a finding only while none of this has changed."""

    choice: ModelSelection
    cuboid: Cuboid
    diameter_mm: float | None
    volumes: tuple[CaseVolume, ...]
    organ: PackedMask | None


class PredictionJobs:
    """For one case."""

    def __init__(self, case: SceneCase) -> None:
        self._case = case
        self._medians: dict[tuple[OrganName, CaseVolume, PackedMask | None], float | None] = {}

    def make(
        self, question: PredictionRequest, crop_specs: Sequence[CropSpec], directory: JobDirectory
    ) -> PredictionJob:
        cuboid = question.cuboid
        sizes = [size(cuboid, spec) for spec in crop_specs for size in (field_size, shown_size)]
        seen = Cuboid.centred(cuboid.centre, _ROOM * np.max(sizes, axis=0) + _ROOM_MM)
        is_levelled = any(spec.organ_level_hu is not None for spec in crop_specs)
        views, find_organ = [], False
        for record, volume in self._phases(question):
            key = (question.choice.organ, record, question.organ)
            if is_levelled and key not in self._medians:
                if question.organ is None:
                    find_organ = True
                else:
                    self._medians[key] = organ_median_if_shown(volume, question.organ.unpack())
            part = volume if find_organ else volume.cropped(seen.grown(volume.spacing))
            views.append(JobView(directory.grid(part), record.phase, self._medians.get(key)))
        asked = (question.choice, tuple(views), cuboid, question.diameter_mm, find_organ)
        return PredictionJob(*asked, folder=directory.folder)

    def keep_median(self, question: PredictionRequest, organ_hu: float | None) -> None:
        """The one that the worker found, so that the whole scan travels only once."""
        ((record, _volume),) = self._phases(question)
        self._medians[question.choice.organ, record, None] = organ_hu

    def _phases(self, question: PredictionRequest) -> list[tuple[CaseVolume, Volume]]:
        """As detection chooses: one volume for each phase of a liver, and one for the lungs."""
        volumes = [
            (record, volume.aligned.moved(record.shift_mm))
            for volume, record in zip(self._case.volumes, question.volumes, strict=True)
        ]
        if question.organ is None:  # Nothing has aligned the phases yet.
            showing = [
                volume for volume in volumes if volume[1].bounds.contains(question.cuboid.centre)
            ]
            return (showing or volumes)[:1]
        if not organ_named(organ := question.choice.organ).multiphase:
            return [volumes[self._case.volumes.index(self._case.leading(organ))]]
        by_phase: dict[Phase | None, tuple[CaseVolume, Volume]] = {}
        for record, volume in volumes:
            if record.phase or not by_phase:
                by_phase.setdefault(record.phase, (record, volume))
        return [by_phase[phase] for phase in sorted(by_phase, key=time_order)]


class Predictions:
    """An answer is filed under its question, and given to whichever finding still asks it."""

    def __init__(
        self,
        cases: Cases,
        review: ReviewSession,
        models: ModelChoice,
        worker: WorkerClient,
        reader_is_busy: Callable[[], bool],
    ) -> None:
        self._cases, self._review, self._models = cases, review, models
        self._worker, self._reader_is_busy = worker, reader_is_busy
        self._answers: dict[PredictionRequest, Reply] = {}
        self._jobs: PredictionJobs | None = None
        self._job: Job | None = None
        self._outdated: set[str] = set()
        self._failure_to_show = False
        # Long enough for a run of key presses to make one question.
        self._soon = timer(150, self._go_on)
        cases.changed.connect(self._soon.start)
        cases.closing.connect(self._leave_case)
        models.changed.connect(self._on_other_models)

    @property
    def is_settled(self) -> bool:
        """Whether no question is waiting or being answered."""
        return self._job is None and not self._soon.isActive()

    def failure(self, finding: Finding) -> str | None:
        """Why the classifiers gave this finding no answer. None if they did not fail."""
        case = self._cases.current
        answer = self._answers.get(self._asker(case)(finding)) if case else None
        return answer.error if answer else None

    def follow_detection(self) -> None:
        """It has aligned the phases and rated its own proposals, but not the reader's boxes."""
        self._forget()
        self._outdated |= {
            finding.id for finding in self._review.labels.findings if finding.has_readers_work
        }

    def close(self) -> None:
        self._soon.stop()

    def _forget(self) -> None:
        if self._job is not None:
            self._worker.cancel(self._job)
        self._answers, self._job = {}, None

    def _leave_case(self) -> None:
        self._forget()
        self._jobs, self._outdated = None, set()

    def _on_other_models(self) -> None:
        self._forget()
        self._outdated |= {finding.id for finding in self._review.labels.findings}
        self._soon.start()

    def _asker(self, case: SceneCase) -> Callable[[Finding], PredictionRequest]:
        """Gives each finding's question. What they share is looked up once."""
        choice = self._models.for_case(case, self._review.organ)
        volumes, detection = tuple(map(case.record, case.volumes)), self._review.labels.detection
        mask = detection.organ_mask if detection else None

        def question(finding: Finding) -> PredictionRequest:
            size = finding.mean_diameter_mm
            return PredictionRequest(choice, finding.cuboid, size, volumes, mask)

        return question

    def _due(self) -> Iterator[Finding]:
        """The selected first. Opinions that came with the case stay, unless a model is picked."""
        picked = self._models.picked_classifiers(self._review.organ)
        for finding in {f.id: f for f in (*self._review.selection, *self._review.shown)}.values():
            heard = {prediction.model for prediction in finding.predictions}
            if finding.id in self._outdated or not heard or picked - heard:
                yield finding

    def _go_on(self) -> None:
        if (case := self._cases.current) is None:
            return
        question_of = self._asker(case)
        due = [(finding, question_of(finding)) for finding in self._due()]
        fresh = {
            finding.id: answer.predictions
            for finding, question in due
            if (answer := self._answers.get(question))
            and answer.error is None
            and answer.predictions != finding.predictions
        }
        if fresh or self._failure_to_show:
            if self._reader_is_busy():
                self._soon.start()
                return
            self._failure_to_show = False
            case.work.take_predictions(self._review.organ, fresh)
            self._cases.changed.emit()
        unasked = next((question for _one, question in due if question not in self._answers), None)
        if unasked and self._job is None and for_detection().is_met:
            try:
                self._ask(case, unasked)
            except (InputError, OSError) as error:
                self._file(unasked, Reply(error=explain(error)))

    def _ask(self, case: SceneCase, question: PredictionRequest) -> None:
        if not (specs := self._models.crop_specs(question.choice)):
            self._file(question, Reply())
            return
        jobs = self._jobs = self._jobs or PredictionJobs(case)

        def on_reply(reply: Reply) -> None:
            if self._job is job and not reply.stage:
                self._job = None
                if job.find_organ and reply.error is None:
                    jobs.keep_median(question, reply.organ_hu)
                self._file(question, reply)

        with JobDirectory() as directory:
            job = jobs.make(question, specs, directory)
            self._worker.submit(job, on_reply)
        self._job = job

    def _file(self, question: PredictionRequest, answer: Reply) -> None:
        self._answers[question] = answer
        self._failure_to_show |= answer.error is not None
        self._soon.start()
