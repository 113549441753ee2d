"""What the lesions other than RECIST's targets say of the response."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from ..core.comparison import EarlierLesion
from ..core.lesion_types import MALIGNANT_TYPES
from ..organs.organ import Organ
from ..util.grouping import grouped
from .sizes import comparable_sizes
from .visits import Visit

TOO_SMALL_MM = 5
"""To be measured, or to be called a metastasis unasked."""


def has_progressed(now_mm: float, nadir_mm: float) -> bool:
    """Whether a length is 20% and 5 mm above its nadir, to a tenth of a millimetre."""
    now, nadir = round(10 * now_mm), round(10 * nadir_mm)
    return 10 * now >= 12 * nadir and now >= nadir + 50


@dataclass
class OtherLesions:
    """The non-targets and the new lesions of one study. Each list holds remarks."""

    progression: list[str] = field(default_factory=list)
    questions: list[str] = field(default_factory=list)
    """What the reader must judge before there is a response."""
    remarks: list[str] = field(default_factory=list)
    persist: bool = False
    """Not every non-target is known to have gone."""

    def add(
        self,
        organ: Organ,
        visits: Sequence[Visit],
        targets: Collection[int],
        *,
        has_baseline: bool,
        after_complete_response: bool,
    ) -> None:
        """Take in an organ in the last of `visits`. With `has_baseline`, the first is that."""
        *earlier, visit = visits
        others = (lesion for lesion in visit.lesions if set(targets).isdisjoint(lesion.numbers))
        for numbers, pieces in grouped(others, lambda lesion: lesion.numbers).items():
            history = [its.of(numbers) for its in earlier]
            known = [piece for its in (*history, pieces) for piece in its if piece.size]
            name = f"{organ.name} lesion {'+'.join(map(str, numbers))}"
            confirmed = [piece for piece in pieces if piece.presence == "confirmed"]
            if all(map(organ.reading.is_benign, confirmed or known[-1:])):
                continue
            at_baseline = has_baseline and any(piece.size for piece in history[0])
            if at_baseline and any(piece.presence != "gone" for piece in pieces):
                self.persist = True
            if not confirmed:
                continue
            if at_baseline and not after_complete_response:
                self._judge_non_target(name, confirmed, history)
            elif at_baseline:
                self._judge_new(f"{name} is back", confirmed, history, "")
            elif not has_baseline:
                doubt = f"the {organ.name} was not read at baseline"
                self._judge_new(f"{name} is new", confirmed, history, doubt)
            else:
                doubt = "" if earlier[0].finished else "the baseline's review is not finished"
                self._judge_new(f"{name} is new", confirmed, history, doubt)

    def _judge_non_target(
        self, name: str, pieces: list[EarlierLesion], history: list[list[EarlierLesion]]
    ) -> None:
        judgements = {piece.progression for piece in pieces}
        *before, now = (its.long_axis_mm for its in comparable_sizes(*history, pieces) if its)
        growth = f"non-target {name} grew from {min(before):g} to {now:g} mm"
        if "unequivocal" in judgements:
            self.progression.append(f"non-target {name} has progressed unequivocally")
        elif has_progressed(now, min(before)) and "equivocal" in judgements:
            self.remarks.append(f"{growth}, short of unequivocal progression")
        elif has_progressed(now, min(before)):
            self.questions.append(f"{growth}, and is not yet judged equivocal or unequivocal")

    def _judge_new(
        self, news: str, pieces: list[EarlierLesion], history: list[list[EarlierLesion]], doubt: str
    ) -> None:
        judgements = {piece.progression for piece in pieces}
        if not (doubt or any(piece.type in MALIGNANT_TYPES for piece in pieces)):
            if all(piece.size and piece.size.long_axis_mm < TOO_SMALL_MM for piece in pieces):
                doubt = f"it is under {TOO_SMALL_MM} mm"
            elif any(piece.progression == "equivocal" for piece in history[-1]):
                doubt = "it was equivocal"
        if judgements == {"equivocal"}:
            self.remarks.append(f"{news} but equivocal, and needs another look")
        elif doubt and "unequivocal" not in judgements:
            self.questions.append(f"{news} and not yet judged equivocal or unequivocal, as {doubt}")
        else:
            self.progression.append(news)
