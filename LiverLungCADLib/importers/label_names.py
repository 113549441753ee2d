"""The names that a label map gives its values: in its header, or in our legend beside it."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from ..core.errors import InputError
from ..imaging.readers.nifti import nifti_extensions
from ..imaging.readers.volume_files import NIFTI_SUFFIXES
from ..util.files import read_limited
from ..util.records import MALFORMED, from_plain
from .segments import ExportRecord, code_words

BY_READER, BY_BOX = "reader", "estimated from the box"
"""What a legend says in place of the name of the model that outlined a finding."""
_LONGEST_HEADER = 2**22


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
