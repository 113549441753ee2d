"""The names that a label map gives its values, and what people mean by such names."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Final, Literal
from xml.etree import ElementTree

from ..core.errors import InputError
from ..core.lesion_types import HEALTHY, LESION_CLASS, OrganName
from ..imaging.readers.nifti import nifti_extensions
from ..imaging.readers.volume_files import NIFTI_SUFFIXES
from ..organs import organ_named, organ_names
from ..util.files import read_limited
from ..util.records import MALFORMED, from_plain
from .segments import ESTIMATED, ExportRecord, Segment, code_words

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
BY_READER, BY_BOX = "reader", "estimated from the box"
"""What a legend says in place of the name of the model that outlined a finding."""
_LONGEST_HEADER = 2**22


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


@dataclass(frozen=True)
class LabelName:
    """What is said of one value."""

    value: int
    name: str
    layer: int | None = None
    """None if it holds in any layer."""
    codes: tuple[str, ...] = ()
    model: str = ""
    record: ExportRecord | None = None


def legend_of(path: Path) -> Path:
    """Where the JSON legend of an exported label map lies."""
    return path.with_name(f"{path.name}.json")


def read_legend(path: Path) -> tuple[str, list[LabelName]]:
    """The scan and the names that an export of ours wrote beside the file."""
    try:
        legend, names = json.loads(read_limited(legend_of(path))), []
        for value, entry in legend["values"].items():
            maker = str(entry.get("outlined_by", ""))
            model = "" if maker in (BY_READER, BY_BOX) else maker
            record = from_plain(ExportRecord, entry["record"]) if "record" in entry else None
            names.append(LabelName(int(value), str(entry["name"]), model=model, record=record))
        return str(legend["scan"]), names
    except (InputError, *MALFORMED):  # Other programs write files of this name too.
        return "", []


def names_in_header(path: Path) -> list[LabelName]:
    """Slicer's in an NRRD, or the label table in a NIfTI's extension."""
    if path.name.lower().endswith(NIFTI_SUFFIXES):
        return label_table(nifti_extensions(path, str(path)))
    if path.suffix.lower() not in (".nrrd", ".nhdr"):
        return []
    with path.open("rb") as file:
        header = re.split(rb"\r?\n\r?\n", file.read(_LONGEST_HEADER), maxsplit=1)[0]
    return slicer_names(re.findall(r"(?m)^(\w+):=(.*)", header.decode(errors="replace")), str(path))


def label_table(extensions: Iterable[bytes]) -> list[LabelName]:
    """Caret's XML, as TotalSegmentator writes it."""
    for content in (content for content in extensions if b"<LabelTable" in content):
        with suppress(ElementTree.ParseError, *MALFORMED):
            labels = ElementTree.fromstring(content.strip(b"\0 \r\n")).iter("Label")
            return [LabelName(int(its.attrib["Key"]), (its.text or "").strip()) for its in labels]
        raise InputError("The label table in the mask's header is damaged.")
    return []


def slicer_names(fields: Iterable[tuple[str, str]], where: str) -> list[LabelName]:
    """From the keys and values of a .seg.nrrd's header."""
    segments: dict[int, dict[str, str]] = defaultdict(dict)
    for key, text in fields:
        if match := re.fullmatch(r"Segment(\d+)_(\w+)", key):
            segments[int(match[1])][match[2]] = text.strip()
    try:
        values = [int(its.get("LabelValue", 1)) for its in segments.values()]
        # Before Slicer 4.11 each segment had a layer of its own, and the value 1.
        values_tell = len(set(values)) == len(values)
        return [
            LabelName(
                value,
                its.get("Name", ""),
                None if values_tell else int(its.get("Layer", number)),
                terminology_codes(its.get("Tags", "")),
            )
            for value, (number, its) in zip(values, segments.items(), strict=True)
        ]
    except ValueError as error:
        raise InputError(f"{where} has a damaged list of segments.") from error


def terminology_codes(text: str) -> tuple[str, ...]:
    """From Slicer's terminology entry, which goes "list~SCT^code^category~SCT^code^type~..."."""
    match = re.search(r"~[^~^]*\^([^~^]*)\^[^~]*~[^~^]*\^[^~^]*\^([^~]*)", text)
    return code_words(match[1], match[2]) if match else ()
