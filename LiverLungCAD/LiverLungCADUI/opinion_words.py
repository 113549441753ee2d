"""What the classifiers say, in the user's language. It never reads as the reader's own type."""

from collections.abc import Mapping

from slicer.i18n import tr as _

from LiverLungCADLib.core.finding import Finding
from LiverLungCADLib.core.lesion_types import HEALTHY, LESION_CLASS
from LiverLungCADLib.core.opinion import MASS, UNCERTAIN, Opinion

from .words import type_names


def class_name(name: str) -> str:
    names = type_names() | {
        UNCERTAIN: _("uncertain"),
        MASS: _("mass"),
        LESION_CLASS: _("lesion"),
        HEALTHY: _("healthy"),
        "normal": _("normal"),
    }
    return names.get(name, name)


def shares(probabilities: Mapping[str, float]) -> str:
    """The likeliest first. A no-break space keeps each number with its class."""
    ranked = sorted(probabilities.items(), key=lambda item: -item[1])
    return ", ".join(f"{class_name(name)}\u00a0{share:.0%}" for name, share in ranked)


def type_cell(finding: Finding) -> str:
    """The reader's type, or else a model's with a question mark."""
    if finding.type or (opinion := finding.suggestion) is None:
        return type_names().get(finding.type, str(finding.type))
    text = class_name(opinion.answer) + "?" * (opinion.answer not in (UNCERTAIN, MASS))
    return str(_("{type} (sim.)").format(type=text)) if opinion.simulated else text


def describe_opinions(finding: Finding) -> str:
    lines = [_describe(finding, one) for one in _in_order(finding)]
    if finding.malignancy is not None and finding.opinion_on("malignancy") is None:
        lines.append(_("Malignant types together: {share:.0%}").format(share=finding.malignancy))
    return "\n".join(lines)


def meanings(finding: Finding) -> str:
    return "\n".join(f"{one.model}: {one.meaning}" for one in _in_order(finding) if one.meaning)


def _in_order(finding: Finding) -> list[Opinion]:
    return sorted(finding.opinions, key=lambda one: one.question == "lesion")


def _describe(finding: Finding, opinion: Opinion) -> str:
    caption = {
        "type": _("Suggested type"),
        "malignancy": _("Malignancy"),
        "lesion": _("Second opinion"),
    }[opinion.question]
    remarks = [_("simulated")] * opinion.simulated
    if finding.type and opinion is finding.suggestion:
        remarks.append(_("your type counts"))
    if remarks:
        caption += f" ({'; '.join(remarks)})"
    if opinion.answer == MASS:
        return f"{caption}: " + str(_("not rated. It is a mass, larger than the model knows."))
    if opinion.answer == UNCERTAIN:
        return f"{caption}: {class_name(UNCERTAIN)} ({shares(opinion.probabilities)})"
    # Benign or malignant is decided first, so another class may be likelier than the answer.
    others = {name: p for name, p in opinion.probabilities.items() if name != opinion.answer}
    own = {name: p for name, p in opinion.probabilities.items() if name == opinion.answer}
    return f"{caption}: {shares(own) or class_name(opinion.answer)} ({shares(others)})"
