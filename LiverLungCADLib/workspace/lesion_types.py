"""A team's own lesion types, such as adenoma, which lie in a table beside its cases."""

from pathlib import Path

from ..core.errors import InputError
from ..core.lesion_types import OrganName
from ..organs import organ_named, organ_names
from ..util.files import write_atomically
from ..util.tables import Row, read_rows, tables_in, to_csv
from .store import locked

TYPES_FILE, TYPE_COLUMNS = "lesion-types.csv", ("type", "organ")
_LONGEST_NAME = 40


def own_types(folder: Path, organ: OrganName) -> tuple[str, ...]:
    """Those that the folder's tables add for this organ. A row without an organ is for all."""
    record, organs = organ_named(organ), {"": organ} | {name: name for name in organ_names()}
    rows = (row for table in tables_in(folder, TYPES_FILE) for row in _rows(table))
    names = (_name(row.text("type")) for row in rows if row.choice("organ", organs) == organ)
    unique: dict[str, str] = {}
    for name in names:
        if name and not record.class_named(name):
            unique.setdefault(name.casefold(), name)
    return tuple(unique.values())


def lesion_types_in(workspace: Path, organ: OrganName) -> tuple[str, ...]:
    """What a reader can call a lesion there: the organ's types, and then the team's."""
    return (*organ_named(organ).lesion_types, *own_types(workspace, organ))


def add_lesion_type(workspace: Path, organ: OrganName, name: str) -> str:
    """Add a type for the whole team, unless it is there. Returns it as it is spelt there."""
    if not 0 < len(name := _name(name)) <= _LONGEST_NAME:
        raise InputError(f"A lesion type needs a name of 1 to {_LONGEST_NAME} characters.")
    with locked(workspace):
        own = (
            known for known in own_types(workspace, organ) if known.casefold() == name.casefold()
        )
        if known := organ_named(organ).class_named(name) or next(own, None):
            return known
        # A workbook of types stays as it is, and the CSV file beside it adds to it.
        old = _rows(path) if (path := workspace / TYPES_FILE).exists() else []
        headings = dict(old[0].headings) if old else {}
        headings |= {column: headings.get(column, column) for column in TYPE_COLUMNS}
        rows = [[row.as_typed(column) for column in headings] for row in old]
        rows.append([{"type": name, "organ": organ}.get(column, "") for column in headings])
        write_atomically({path: to_csv([*headings.values()], rows)})
    return name


def _rows(table: Path) -> list[Row]:
    return read_rows(table, ["type"], TYPE_COLUMNS)


def _name(text: str) -> str:
    return " ".join(text.split())
