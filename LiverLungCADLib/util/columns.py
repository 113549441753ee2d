"""The names by which every table knows a column."""

import re
from collections.abc import Mapping, Sequence

_SYNONYMS = (
    ("case", "case_id", "case_name", "case_no", "case_number"),
    ("patient", "patient_id", "patient_no", "patient_number", "subject", "subject_id"),
    ("class", "type", "lesion_type", "diagnosis", "label"),
    ("file", "path", "file_path", "file_name", "image", "image_path", "ct", "ct_path"),
    ("mask", "mask_path", "mask_file", "segmentation", "seg"),
    ("phase", "contrast_phase"),
    ("note", "notes", "comment", "comments"),
)
_BRACKETS = re.compile(r"[(\[\uff08]([^()\[\]\uff08]*)[)\]\uff09]$")
"""Round, square, or full-width as East Asian keyboards type them."""
_OTHER_UNIT = re.compile(r"\b([cuµ]?m|centimet\w+|inch\w*|px|pixels?|vox(els?)?|index|ijk)\b")


def columns_named(
    headings: Sequence[str], wanted: Sequence[str], spellings: Mapping[str, Sequence[str]]
) -> list[str]:
    """Each heading as the `wanted` column that it means, or else in lower case with underscores.

    Letter case, punctuation and a unit in brackets do not count. `spellings` are further names.
    """
    columns = [re.sub(r"[\s-]+", "_", heading.lower()) for heading in headings]
    keys = [_key(_BRACKETS.sub("", heading)) for heading in headings]
    for column in wanted:
        synonyms = next((group for group in _SYNONYMS if column in group), ())
        others = (name for name in (*synonyms, *spellings.get(column, ())) if name not in wanted)
        if key := next((key for key in map(_key, (column, *others)) if key in keys), None):
            columns = [
                column if its == key else old for its, old in zip(keys, columns, strict=True)
            ]
    return columns


def other_unit(heading: str) -> str | None:
    """The unit of length in a heading's brackets, unless that is millimetres."""
    brackets = _BRACKETS.search(heading)
    unit = _OTHER_UNIT.search(brackets[1].lower()) if brackets else None
    return unit[0] if unit else None


def _key(name: str) -> str:
    return re.sub(r"[\W_]+", "", re.sub(r"[\s_]mm$", "", name.strip().lower()))
