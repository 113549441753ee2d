"""An organ's impression: the leading lesion, its change, the category, and what to do next."""

from dataclasses import dataclass
from functools import cached_property

from ..core.lesion_types import BENIGN_TYPES, MALIGNANT_TYPES
from ..core.measurements import Form
from ..followup.categories import guideline_of
from ..followup.lesions import TrackedLesion
from ..organs.reading import Category, Concern, whole_mm
from ..util.grouping import grouped
from .lesions import ReadLesions
from .summary import FindingSummary
from .wording import listed, named_lesions, one_line, plural, sentence

_MOST_DESCRIBED = 3
"""Of the further lesions. Those beyond it are counted, by their categories."""
_NOUNS = (MALIGNANT_TYPES | BENIGN_TYPES) - {"malignant", "benign"}
_NUMBERS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


@dataclass(frozen=True)
class Impression:
    """No category or advice is headlined while a larger or more worrying lesion has none."""

    lesions: ReadLesions

    @cached_property
    def leading(self) -> TrackedLesion | None:
        """The most worrying lesion, or a larger one that has no category and may matter as much."""
        lesions = self.lesions
        if not lesions.confirmed:
            return None
        first, *others = lesions.confirmed
        if not isinstance(lesions.category(first), Category):
            return first
        larger = (
            other
            for other in others
            if not isinstance(lesions.category(other), Category)
            and (
                lesions.concern(other) > Concern.BENIGN or lesions.concern(first) == Concern.BENIGN
            )
            and lesions.diameter_mm(other) > lesions.diameter_mm(first)
        )
        return max(larger, key=lesions.diameter_mm, default=first)

    @property
    def category(self) -> Category | None:
        """The examination's. A lesion of the prior that is unaccounted for forbids reassurance."""
        lesions = self.lesions
        if self.leading:
            category = lesions.category(self.leading)
        else:
            guideline = guideline_of(lesions.organ, lesions.labels)
            is_normal = guideline and lesions.labels.is_confirmed_normal
            category = guideline.without_lesion if guideline and is_normal else None
        if not isinstance(category, Category):
            return None
        is_complete = all(lesions.state(lesion) == "gone" for lesion in lesions.missing)
        return category if is_complete or category.concern == Concern.WORK_UP else None

    def sentences(self) -> list[str]:
        """The impression's sentences. They do not say whether the review is finished."""
        others = [lesion for lesion in self.lesions.confirmed if lesion is not self.leading]
        described = list(filter(self._is_notable, others))[:_MOST_DESCRIBED]
        rest = [lesion for lesion in others if not any(lesion is its for its in described)]
        texts = [
            self._lesion(self.leading) if self.leading else self._no_lesion(),
            *self._conclusion(),
            *(self._further(lesion) for lesion in described),
            self._counted(rest),
            *self._missing(),
        ]
        return [sentence(one_line(text)) for text in texts if text]

    def _no_lesion(self) -> str:
        lesions = self.lesions
        is_open = any(lesions.state(lesion) != "gone" for lesion in lesions.missing)
        is_normal = lesions.labels.is_confirmed_normal and not is_open
        return f"no {lesions.organ.name} lesion" + ("" if is_normal else " is confirmed so far")

    def _lesion(self, lesion: TrackedLesion) -> str:
        """Such as "47 mm solid mass in the right upper lobe (lesion 1), new"."""
        organ, finding, size = self.lesions.organ, lesion.findings[0], lesion.size
        assert size is not None
        kind = finding.type if finding.type != "other" else None
        noun = kind if kind in _NOUNS else organ.lesion_noun(size)
        name, features = organ.reading.describe(finding.form or Form(), noun)
        if kind in ("malignant", "benign"):
            name = f"{kind} {name}"
        if viable_mm := sum(piece.viable_mm or 0 for piece in lesion.findings):
            features.append(f"a {whole_mm(viable_mm)} mm viable part")
        about = "about " if organ.is_diameter_estimated(size) else ""
        text = f"{about}{whole_mm(organ.diameter_mm(size))} mm {name}"
        text += f" in {FindingSummary(finding, organ).where} (lesion {lesion.name})"
        text += f" with {listed(features)}" if features else ""
        own_type = kind if kind not in MALIGNANT_TYPES | BENIGN_TYPES else None
        return ", ".join(
            filter(None, [text, own_type and f"read as {own_type}", self._change(lesion)])
        )

    def _change(self, lesion: TrackedLesion) -> str:
        state, before = self.lesions.state(lesion), lesion.prior_size
        if before is None:
            return state
        if not lesion.is_measured_alike:
            return f"probably {state}, though it was measured in another way"
        was = f"{whole_mm(self.lesions.organ.diameter_mm(before))} mm"
        if state == "stable":
            return f"little changed from {was}" if self.lesions.doubling_days(lesion) else state
        return state if lesion.is_regrouped else f"{state} (was {was})"

    def _conclusion(self) -> list[str]:
        guideline = guideline_of(self.lesions.organ, self.lesions.labels)
        if guideline is None:
            return []
        if (category := self.category) is None:
            is_open = self.leading and not isinstance(self.lesions.category(self.leading), Category)
            return [f"it has not been assessed by {guideline.name}"] if is_open else []
        rule = f" ({guideline.name})" if category.is_by_rule else ""
        if category.name:
            return [category.name + _version(category.name, guideline.name), category.advice]
        return [category.advice + rule]

    def _is_notable(self, lesion: TrackedLesion) -> bool:
        """A nodule that only shares in the advice on several needs no sentence of its own."""
        lesions, category = self.lesions, self.lesions.category(lesion)
        if isinstance(category, Category) and not category.name:
            return category.concern == Concern.WORK_UP or lesions.state(lesion) in ("new", "larger")
        return lesions.concern(lesion) >= Concern.FOLLOW_UP or lesions.state(lesion) == "larger"

    def _further(self, lesion: TrackedLesion) -> str:
        return ": ".join(filter(None, [self._lesion(lesion), self._category_name(lesion)]))

    def _category_name(self, lesion: TrackedLesion) -> str:
        category = self.lesions.category(lesion)
        if isinstance(category, Category):
            return category.name
        return "not categorised" if category else ""

    def _counted(self, rest: list[TrackedLesion]) -> str:
        """Such as "two further nodules of up to 5 mm"."""
        if not rest:
            return ""
        lesions, count = self.lesions, len(rest)
        largest = max(rest, key=lesions.diameter_mm)
        nouns = {lesions.organ.lesion_noun(lesion.size) for lesion in rest if lesion.size}
        noun = nouns.pop() if len(nouns) == 1 and "mass" not in nouns else "lesion"
        is_benign = all(lesions.concern(lesion) == Concern.BENIGN for lesion in rest)
        text = f"{_number(count)} further {'benign ' if is_benign else ''}{plural(noun, count)} of "
        text += f"{'up to ' if count > 1 else ''}{whole_mm(lesions.diameter_mm(largest))} mm"
        remarks = [
            name if len(members) == count else f"{_number(len(members))} {name}"
            for key in (lesions.state, self._category_name)
            for name, members in grouped(rest, key).items()
            if name
        ]
        return text + (f" ({', '.join(remarks)})" if remarks else "")

    def _missing(self) -> list[str]:
        sentences = []
        for state, members in grouped(self.lesions.missing, self.lesions.state).items():
            singular, several = ("has", "have") if state == "gone" else ("is", "are")
            names = named_lesions([lesion.name for lesion in members])
            verb = several if len(members) > 1 else singular
            sentences.append(f"{names} of the prior {verb} {state}")
        return sentences


def _number(count: int) -> str:
    return _NUMBERS[count - 1] if count <= len(_NUMBERS) else str(count)


def _version(category: str, guideline: str) -> str:
    """Such as " (v2022)" after "Lung-RADS 3", and " (LI-RADS v2018)" after "LR-5"."""
    return f" ({guideline.removeprefix(category.split()[0]).strip()})"
