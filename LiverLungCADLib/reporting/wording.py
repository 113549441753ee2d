"""What every file and report says of a review and of a finding."""

from collections.abc import Sequence

from ..core.labels import OrganLabels, ReviewStatus
from ..core.lesion_types import OrganName

TITLE = "LiverLungCAD report"
NO_FINDINGS = "No finding reached the threshold. That does not mean that the scan is normal."
DISCLAIMER = "For research; not a medical device."
_MOST_NAMED = 6

_REVIEWS: dict[ReviewStatus, str] = {
    "unreviewed": "is NOT FINISHED: no reader has begun it",
    "in progress": "is NOT FINISHED: it is in progress",
    "second opinion": "is NOT FINISHED: it awaits a second opinion",
    "unusable": "is NOT FINISHED: the scan was marked unusable",
    "done": "is finished",
    "confirmed normal": "is finished",
}


def plural(noun: str, count: int) -> str:
    """The noun in the form that goes with this count."""
    return noun if count == 1 else f"{noun}s"


def counted(count: int, noun: str) -> str:
    """Such as "1 lesion" or "3 lesions"."""
    return f"{count} {plural(noun, count)}"


def listed(words: Sequence[str]) -> str:
    """Such as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def named_lesions(names: Sequence[str]) -> str:
    """Such as "lesions 2 and 5", or their count if they are many."""
    if len(names) > _MOST_NAMED:
        return counted(len(names), "lesion")
    return f"{plural('lesion', len(names))} {listed(names)}"


def sentence(text: str) -> str:
    """With a capital letter and a full stop."""
    return f"{text[:1].upper()}{text[1:]}."


def one_line(text: str) -> str:
    """So that the lines of a user's note cannot pass for a report's own."""
    return " ".join(text.split())


def review_in_words(organ: OrganName, labels: OrganLabels) -> str:
    """Whether the review is finished, and what its list of findings means."""
    sentences = [f"The review of the {organ} {_REVIEWS[labels.review_status]}."]
    if count := len(labels.confirmed()):
        sentences.append(f"{count} finding(s) were accepted or drawn.")
    elif labels.is_confirmed_normal:
        sentences.append(f"The reader confirmed the {organ} as normal.")
    else:
        sentences.append(
            f"No finding was accepted or drawn. That does not mean that the {organ} is normal."
        )
    if waiting := labels.unreviewed_count:
        sentences.append(f"{waiting} unreviewed proposal(s) are left out.")
    return " ".join(sentences)


def remarks(labels: OrganLabels) -> list[str]:
    """Who reviewed it, which models searched it, and their notes on the scan."""
    lines = []
    if review := labels.review:
        lines.append(f'Marked "{review.status}" by {review.by} on {review.at[:10]}.')
    if detection := labels.detection:
        models = ", ".join(model.name for model in detection.models) or detection.software
        lines += [f"Searched by {models}, from a score of {detection.threshold:g}."]
        lines += detection.notes
    return lines
