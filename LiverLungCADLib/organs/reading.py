"""How an organ's lesions are described: the reader's form, and the guidelines that it feeds."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from ..core.finding import Finding
from ..core.lesion_types import BENIGN_TYPES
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


@dataclass(frozen=True)
class IntervalChange:
    """A lesion since the prior study."""

    size: Size
    prior_size: Size | None
    """None if it is new."""
    days: int | None


@dataclass(frozen=True)
class Observation:
    """What a reader confirmed of one lesion. It is all that a guideline sees."""

    form: Form
    size: Size
    phases: tuple[Phase | None, ...] = ()
    """Those that show it."""
    others: tuple[Form, ...] = ()
    """The forms of the organ's other confirmed lesions. One that nobody filled in is empty."""
    has_prior: bool = False


@dataclass(frozen=True)
class Category:
    """What a guideline makes of a lesion."""

    name: str
    """Such as "LR-5", or the advice on follow-up."""
    basis: str
    """The inputs that gave it."""
    rank: int
    """Higher is more worrying, within one guideline."""


class NoCategory(Exception):
    """The guideline has no row for the lesion. The message says why."""


@dataclass(frozen=True)
class Guideline:
    """A published rule. `categorise` raises `NoCategory` where it does not apply."""

    name: str
    categorise: Callable[[Observation], Category]


@dataclass(frozen=True, kw_only=True)
class ReportingTemplate:
    """An organ's form, how it is filled in unasked, and its guidelines."""

    fields: tuple[FormField, ...] = ()
    suggest: Callable[[Measurements, Volume | None, Phases], Form | None] = lambda *_: None
    """The look of a lesion, given its measurements, its outline if it has one, and the scans."""
    suggest_course: Callable[[IntervalChange | None], dict[str, str]] = lambda _: {}
    """The answers on growth. It gets None if no prior study shows the lesion's place."""
    guidelines: Mapping[str, Guideline] = field(default_factory=dict)
    """By the indication that a reader chooses."""
    benign_answers: frozenset[str] = frozenset()
    """Any of these, once confirmed, makes a lesion benign."""
    stable_within: tuple[float, float] = (2, 20)
    """A size is stable if it changes by no more than these millimetres, or under this percent."""

    def is_benign(self, finding: Finding) -> bool:
        """Whether a reader said so, by its type or its look."""
        answers = finding.form.answers.values() if finding.form else ()
        return finding.type in BENIGN_TYPES or not self.benign_answers.isdisjoint(answers)

    def in_words(self, form: Form) -> str:
        """Such as "arterial hyperenhancement, washout". Empty if there is nothing to remark."""
        phrases = (
            f"{asked.caption.lower()} {form.numbers[asked.key]:g} mm"
            if not asked.choices and asked.key in form.numbers
            else asked.choices.get(form.answers.get(asked.key, ""), "")
            for asked in self.fields
        )
        return ", ".join(filter(None, phrases))

    def evidence(self, form: Form) -> str:
        """The numbers behind a suggestion, whose keys are their captions."""
        lengths = {asked.key for asked in self.fields}
        return "; ".join(f"{key} {n:g}" for key, n in form.numbers.items() if key not in lengths)


def answer_to(asked: FormField, form: Form) -> str:
    """Raises `NoCategory` if the form has none of the field's choices."""
    if (answer := form.answers.get(asked.key, "")) not in asked.choices:
        raise NoCategory(f'"{asked.caption}" is not answered')
    return answer


def whole_mm(length_mm: float) -> int:
    """Round a length to whole millimetres as a reader does it, with a half going up."""
    return math.floor(length_mm + 0.5)
