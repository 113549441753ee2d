"""What people mean by the names that they give to segments and label values."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Final, Literal

from ..core.lesion_types import HEALTHY, LESION_CLASS, OrganName
from ..organs import organ_named, organ_names
from .segments import ESTIMATED, Segment

Role = Literal["lesion", "ignored", "organ", "other", "background", "unnamed", "unknown"]
BACKGROUND: Final = "background"

_LESIONS = re.compile(
    r"\b(tumou?rs?|lesions?|nodules?|mass(es)?|cancers?|\w*carcinomas?|neoplasms?|mets|gtv[pn]?|ggo)\b"
)
_WITHOUT_LESIONS = re.compile(rf"\b(non|no|not|without|excluding|minus) ?{_LESIONS.pattern[2:]}")
_ANATOMY = re.compile(
    r"\b(vessels?|veins?|venous|arter(y|ies)|aorta|ivc|cava|ducts?|airways?|trachea|bronch(us|i)"
    r"|bones?|ribs?|vertebra[el]?|spine|spinal|sternum|muscles?|fat|skin|body|external|cord|tissue|table)\b"
)
_MARGINS = re.compile(r"\b([cip]tv[pn]?|prv|isodose|couch)\b")
"""What radiotherapy plans add around a lesion or an organ."""
_AND = re.compile(r"\b(?:and|with|plus|incl|including)\b")
_UNNAMED = re.compile(r"((segment(ation)?|seg|label|mask|roi|voi|instance|object) ?)*( ?\d+)*")
_OTHER_ORGANS = {
    "adrenal": "adrenal",
    "bladder": r"\bbladder",
    "brain": "brain|cerebr",
    "breast": "breast",
    "colon": r"colon|colorectal(?! (liver )?met)|rectum|bowel|duoden",
    "gallbladder": "gall ?bladder",
    "heart": "heart|cardiac",
    "kidney": r"kidney|\brenal",
    "lymph node": "lymph",
    "oesophagus": "esophag",
    "pancreas": "pancrea",
    "prostate": "prostat",
    "spleen": "spleen|splenic",
    "stomach": "stomach|gastric",
}


@dataclass(frozen=True)
class Meaning:
    """What the name of a segment or of a label value stands for. Import and training share it."""

    role: Role
    """Any other anatomy is "other", and so are the lesions of organs that we do not know. A name
    such as "Segment_1" is "unnamed", and one that does not tell is "unknown"."""
    organ: OrganName | None = None
    """The one of ours that it names."""
    type: str | None = None


def meaning_of(name: str, organ: OrganName, own_types: Iterable[str] = ()) -> Meaning:
    """Read a name such as "Liver tumour 2". `organ` is assumed where it names none, or several."""
    if (plain := name.strip().lower()) in (BACKGROUND, "ignore", "ignored"):
        return Meaning(BACKGROUND if plain == BACKGROUND else "ignored")
    own_types, words = tuple(own_types), _WITHOUT_LESIONS.sub("", _words(name))
    if _MARGINS.search(words) and not exported_as(name):
        return Meaning("other")
    if (whole := _organ_with_more(name)) and not exported_as(name):
        return Meaning("organ", whole)
    organs = organs_in(words)
    ours = organ if organ in organs else min(organs & {*organ_names()}, default=None)
    names_a_type = any(type_in(words, known, own_types) for known in organ_names())
    if exported_as(name) or _LESIONS.search(words) or names_a_type:
        if organs and not ours:
            return Meaning("other")
        return Meaning("lesion", ours, type_in(name, ours or organ, own_types))
    if _UNNAMED.fullmatch(words):
        return Meaning("unnamed")
    if organs == {ours} and not _ANATOMY.search(words.replace("tissue", "")):
        return Meaning("organ", ours)
    return Meaning("other" if organs or _ANATOMY.search(words) else "unknown")


def _organ_with_more(name: str) -> OrganName | None:
    """That of a name such as "liver and tumour", which stands for the whole organ."""
    parts = _AND.split(_words(re.sub("[&+]", " and ", name)))
    bare = {re.sub(r"\b(whole|total|left|right)\b|s\b", "", part).strip() for part in parts}
    return min(bare & {*organ_names()}, default=None) if len(parts) > 1 else None


def telling_name(segment: Segment, organ: OrganName, own_types: Sequence[str] = ()) -> str:
    """Its name; or where that says nothing or is unclear, the first of its codes that tells."""
    texts = (segment.name, *segment.codes)
    roles = ((text, meaning_of(text, organ, own_types).role) for text in texts)
    return next((text for text, role in roles if role not in ("unnamed", "unknown")), segment.name)


def is_same_name(name: str, typed: str) -> bool:
    """Whether they differ only in letter case and punctuation."""
    return _words(name) == _words(typed)


def exported_as(name: str) -> re.Match[str] | None:
    """The finding's id, the organ and the type, if one of our exports gave the name."""
    pattern = rf"(({'|'.join(organ_names())})-\d+)(?: (.+))?"
    return re.fullmatch(pattern, name.removesuffix(ESTIMATED))


def organs_in(text: str) -> set[str]:
    """Every organ that a text speaks of: ours by their names, and others such as "kidney"."""
    patterns = _OTHER_ORGANS | {name: organ_named(name).words for name in organ_names()}
    return {organ for organ, pattern in patterns.items() if re.search(pattern, _words(text))}


def type_in(name: str, organ: OrganName, own_types: Iterable[str] = ()) -> str | None:
    """The lesion type that a name such as "HCC 2" states, if it states exactly one."""
    words = _words(name).split()
    spans = (words[start : start + n] for start in range(len(words)) for n in (1, 2, 3, 4))
    phrases = {" ".join(span) for span in spans}
    if own := [kind for kind in own_types if _words(kind) in phrases]:
        return max(own, key=len)
    kinds = set(map(organ_named(organ).class_named, phrases))
    kinds -= {None, HEALTHY, LESION_CLASS, "normal", "other"}
    if len(kinds) > 1:
        kinds -= {"benign", "malignant"}
    return kinds.pop() if len(kinds) == 1 else None


def _words(name: str) -> str:
    """In lower case, and parted at signs, at digits and as in "LiverTumor"."""
    parted = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name)
    return " ".join(re.findall(r"[^\W\d_]+|\d+", parted.casefold()))
