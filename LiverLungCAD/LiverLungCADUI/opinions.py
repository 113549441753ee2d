"""Keeping the classifiers' opinions up with the boxes, in the background and unasked."""

from collections.abc import Callable, Iterator
from functools import partial

from LiverLungCADLib.core.errors import InputError, explain
from LiverLungCADLib.core.finding import Finding
from LiverLungCADLib.core.jobs import FramingJob, Job, OpinionJob, Reply

from .cases import Cases
from .install import missing_packages
from .model_choice import ModelChoice
from .observers import timer
from .opinion_job import OpinionJobs, Question
from .parcel import Parcel
from .review import Review
from .scene_case import SceneCase
from .worker_client import Worker


class Opinions:
    """An answer is filed under its question, and given to whichever finding still asks it."""

    def __init__(
        self,
        cases: Cases,
        review: Review,
        models: ModelChoice,
        worker: Worker,
        reader_is_busy: Callable[[], bool],
    ) -> None:
        self._cases, self._review, self._models = cases, review, models
        self._worker, self._reader_is_busy = worker, reader_is_busy
        self._answers: dict[Question, Reply] = {}
        self._jobs: OpinionJobs | None = None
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
        return self._job is None and not self._soon.isActive()

    def failure(self, finding: Finding) -> str | None:
        case = self._cases.current
        answer = self._answers.get(self._question(case, finding)) if case else None
        return answer.error if answer else None

    def follow_detection(self) -> None:
        """It has aligned the phases and rated its own proposals, but not the reader's boxes."""
        self._forget()
        self._outdated |= {one.id for one in self._review.labels.findings if one.has_readers_work}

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

    def _question(self, case: SceneCase, finding: Finding) -> Question:
        sizes, detection = finding.measurements, self._review.labels.detection
        return Question(
            self._models.for_case(case, self._review.organ),
            finding.cuboid,
            sizes.mean_diameter_mm if sizes else None,
            tuple(map(case.record, case.volumes)),
            detection.organ_mask if detection else None,
        )

    def _due(self) -> Iterator[Finding]:
        """The selected first. Opinions that came with the case stay, unless a model is picked."""
        picked = self._models.picked_classifiers(self._review.organ)
        for finding in {f.id: f for f in (*self._review.selection, *self._review.shown)}.values():
            heard = {opinion.model for opinion in finding.opinions}
            if finding.id in self._outdated or not heard or picked - heard:
                yield finding

    def _go_on(self) -> None:
        if (case := self._cases.current) is None:
            return
        due = [(finding, self._question(case, finding)) for finding in self._due()]
        fresh = {
            finding.id: answer.opinions
            for finding, question in due
            if (answer := self._answers.get(question))
            and answer.error is None
            and answer.opinions != finding.opinions
        }
        if fresh or self._failure_to_show:
            if self._reader_is_busy():
                self._soon.start()
                return
            self._failure_to_show = False
            case.work.take_opinions(self._review.organ, fresh)
            self._cases.changed.emit()
        unasked = next((question for _one, question in due if question not in self._answers), None)
        if unasked and self._job is None and not missing_packages():
            try:
                self._submit(FramingJob(unasked.choice), partial(self._ask, case, unasked))
            except (InputError, OSError) as error:
                self._file(unasked, Reply(error=explain(error)))

    def _submit(self, job: Job, on_answer: Callable[[Reply], None]) -> None:
        def on_reply(reply: Reply) -> None:
            if self._job is job and not reply.stage:
                self._job = None
                on_answer(reply)

        self._worker.submit(job, on_reply)
        self._job = job

    def _ask(self, case: SceneCase, question: Question, reply: Reply) -> None:
        if not reply.framings:
            self._file(question, reply)
            return
        if question.volumes != tuple(map(case.record, case.volumes)):
            self._soon.start()
            return
        jobs = self._jobs = self._jobs or OpinionJobs(case)

        def on_answer(job: OpinionJob, answer: Reply) -> None:
            if job.find_organ and answer.error is None:
                jobs.keep_median(question, answer.organ_hu)
            self._file(question, answer)

        try:
            with Parcel() as parcel:
                job = jobs.make(question, reply.framings, parcel)
                self._submit(job, partial(on_answer, job))
        except (InputError, OSError) as error:
            self._file(question, Reply(error=explain(error)))

    def _file(self, question: Question, answer: Reply) -> None:
        self._answers[question] = answer
        self._failure_to_show |= answer.error is not None
        self._soon.start()
