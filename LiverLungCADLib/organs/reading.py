"""How an organ's lesions are described: the reader's form, and the guidelines that it feeds."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

from ..core.comparison import EarlierLesion
from ..core.finding import Finding
from ..core.lesion_types import BENIGN_TYPES, MALIGNANT_TYPES
from ..core.measurements import Form, Measurements, Size
from ..core.phase import Phase
from ..core.volume import Volume

Phases = Sequence[tuple[Phase | None, Volume]]
"""In the order of time, along the patient's axes and in one frame."""


@dataclass(frozen=True)
class FormField:
    """One question of a form."""

    key: str
    caption: str
    choices: Mapping[str, str] = field(default_factory=dict)
    """Each answer, and what a report says of it. Without any, the field is a length in mm."""
    adjectives: Mapping[str, str] = field(default_factory=dict)
    """For answers that an impression puts before the noun, as in "solid nodule", the word."""


@dataclass(frozen=True)
class IntervalChange:
    """A lesion since the earlier studies."""

    size: Size
    earlier: tuple[tuple[int | None, Size], ...] = ()
    """The days since each study that measured it alike, and its size there. The prior is last."""
    prior: EarlierLesion | None = None
    """None if it is new."""


@dataclass(frozen=True)
class Observation:
    """What a reader confirmed of one lesion. It is all that a guideline sees."""

    form: Form | None
    size: Size
    phases: tuple[Phase | None, ...] = ()
    """Those that show it."""
    others: tuple["Observation", ...] = ()
    """The organ's other confirmed lesions, less the benign ones."""
    change: IntervalChange | None = None
    """None if no prior study shows its place."""
    type: str | None = None
    is_estimated: bool = False
    """The diameter by which it is sized comes from a box."""

    def answer(self, asked: FormField) -> str | None:
        """None if the reader has confirmed none of the field's choices."""
        answer = self.form.answers.get(asked.key) if self.form else None
        return answer if answer in asked.choices else None

    def required(self, asked: FormField) -> str:
        """Raises `NoCategory` if there is no answer."""
        if self.form is None:
            raise NoCategory("its look is not confirmed")
        if (answer := self.answer(asked)) is None:
            raise NoCategory(f'"{asked.caption}" is not answered')
        return answer

    def require_measured(self) -> None:
        """Raises `NoCategory` if its size is a guess."""
        if self.is_estimated:
            raise NoCategory("its size is only estimated from the box")


class Concern(IntEnum):
    """How worrying a lesion is, on one scale for those with a category and those without."""

    BENIGN = 0
    LOW = 1
    FOLLOW_UP = 2
    WORK_UP = 3


@dataclass(frozen=True)
class Category:
    """What a guideline makes of a lesion."""

    name: str
    """Such as "LR-5". Empty if the guideline gives advice alone."""
    basis: str
    """The inputs that gave it."""
    rank: int
    """Higher is more worrying, within one guideline."""
    concern: Concern
    advice: str
    """What to do next, as a sentence without its full stop."""
    is_by_rule: bool = True
    """False for a lesion beyond the guideline's scope, whose advice must not cite it."""


class NoCategory(Exception):
    """The guideline has no row for the lesion. The message says why."""


@dataclass(frozen=True)
class Guideline:
    """A published rule. `categorise` raises `NoCategory` where it does not apply."""

    name: str
    categorise: Callable[[Observation], Category]
    without_lesion: Category | None = None
    """That of an organ which the reader confirmed as normal."""
    lengths: Mapping[str, str] = field(default_factory=dict)
    """For a length that it defines in its own way: the suggestion's number that fills it in."""


@dataclass(frozen=True, kw_only=True)
class ReportingTemplate:
    """An organ's form, how it is filled in unasked, and its guidelines."""

    fields: tuple[FormField, ...] = ()
    suggest: Callable[[Measurements, Volume | None, Phases], Form | None] = lambda *_: None
    """The look of a lesion, given its measurements, its outline if it has one, and the scans."""
    vetted: Callable[[Form], Form] = lambda form: form
    """A stored suggestion, less what an older release suggested on poor evidence."""
    suggest_course: Callable[[Form, IntervalChange | None], dict[str, str]] = lambda *_: {}
    """The answers on growth, given its look. It gets None if no prior study shows its place."""
    guidelines: Mapping[str, Guideline] = field(default_factory=dict)
    """By the indication that a reader chooses."""
    benign_answers: frozenset[str] = frozenset()
    """Any of these, once confirmed, makes a lesion benign."""
    treated_answers: Mapping[str, bool | None] = field(default_factory=dict)
    """Those that say that it was treated locally, with whether it is viable, if that is known."""
    alarming_answers: frozenset[str] = frozenset()
    """Those that the impression states in any case, also without a guideline."""
    growing_answers: frozenset[str] = frozenset()
    """Those that say that it grows, even where its diameter counts as stable."""
    stable_within: tuple[float, float] = (2, 20)
    """A size is stable if it changes by no more than these millimetres, or under this percent."""

    def suggestion_for(self, finding: Finding) -> Form | None:
        """Its look, as measured."""
        form = finding.measurements.suggested_form if finding.measurements else None
        return form and self.vetted(form)

    def is_benign(self, lesion: Finding | EarlierLesion) -> bool:
        """Whether a reader said so by its type or, if that leaves it open, by its look."""
        if lesion.type in MALIGNANT_TYPES | BENIGN_TYPES:
            return lesion.type in BENIGN_TYPES
        return not self.benign_answers.isdisjoint(_answers(lesion))

    def is_alarming(self, finding: Finding) -> bool:
        """Whether a reader called it malignant by its type, or gave an answer that is as grave."""
        is_grave = not self.alarming_answers.isdisjoint(_answers(finding))
        return finding.type in MALIGNANT_TYPES or (is_grave and not self.is_benign(finding))

    def is_treated(self, lesion: Finding | EarlierLesion) -> bool:
        """Whether a reader said that it was treated locally."""
        return not self.treated_answers.keys().isdisjoint(_answers(lesion))

    def is_viable(self, lesion: Finding | EarlierLesion) -> bool | None:
        """Of a treated lesion. None if the reader has not decided."""
        known = self.treated_answers
        return next((known[answer] for answer in _answers(lesion) if answer in known), None)

    def is_growing(self, finding: Finding) -> bool:
        """Whether a reader said so in its form."""
        return not self.growing_answers.isdisjoint(_answers(finding))

    def in_words(self, form: Form) -> str:
        """Such as "arterial hyperenhancement, washout". Empty if there is nothing to remark."""
        phrases = (
            f"{asked.caption.lower()} {form.numbers[asked.key]:g} mm"
            if not asked.choices and asked.key in form.numbers
            else asked.choices.get(form.answers.get(asked.key, ""), "")
            for asked in self.fields
        )
        return ", ".join(filter(None, phrases))

    def describe(self, form: Form, noun: str) -> tuple[str, list[str]]:
        """Such as "part-solid nodule", and what it is with, such as "a 5 mm solid part"."""
        adjectives, features = [], []
        for asked in self.fields:
            answer = form.answers.get(asked.key, "")
            if not asked.choices and asked.key in form.numbers:
                features.append(f"a {whole_mm(form.numbers[asked.key])} mm {asked.caption.lower()}")
            elif answer in asked.adjectives:
                adjectives.append(asked.adjectives[answer])
            elif asked.choices.get(answer):
                features.append(asked.choices[answer])
        return " ".join([*filter(None, adjectives), noun]), features

    def evidence(self, form: Form) -> str:
        """The numbers behind a suggestion, whose keys are their captions."""
        lengths = {asked.key for asked in self.fields}
        return "; ".join(f"{key} {n:g}" for key, n in form.numbers.items() if key not in lengths)


def _answers(lesion: Finding | EarlierLesion) -> list[str]:
    return list(lesion.form.answers.values()) if lesion.form else []


def whole_mm(length_mm: float) -> int:
    """Round a length to whole millimetres as a reader does it, with a half going up."""
    return math.floor(length_mm + 0.5)
