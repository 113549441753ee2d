"""Typed dataclasses to and from JSON and TOML values.

Slicer bundles no validation library, and labels must open there with nothing installed.
"""

import dataclasses
import json
import math
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache, wraps
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from ..core.errors import InputError
from .files import read_limited

Record = TypeVar("Record")
Function = TypeVar("Function", bound=Callable[..., Any])
Encoder = Callable[[Any], dict[str, Any]]
Kind = type[Record] | Callable[[dict[str, Any]], type[Record]]
"""A dataclass, or a function that chooses one for a document."""
Migration = Callable[[dict[str, Any], int], None]
"""Brings a document of the given format version up to date, in place. A version that only added
fields needs none, as their defaults say what an older file meant."""

_KIND_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)
"""What parsing JSON and picking values from it raise, if it is not as expected."""
STORED_AS = "stored_as"
"""In a field's metadata: its key in files, where that is not its name."""


@cache
def _fields(kind: Any) -> dict[str, tuple[dataclasses.Field[Any], Any]]:
    """Each field of a dataclass and its type, by its key in files."""
    types = get_type_hints(kind)
    return {
        field.metadata.get(STORED_AS, field.name): (field, types[field.name])
        for field in dataclasses.fields(kind)
    }


def stored_values(record: Any) -> dict[str, Any]:
    """A dataclass's values by their keys in files. It serves as `default` of `json.dumps`."""
    kind: Any = type(record)
    return {key: getattr(record, field.name) for key, (field, _) in _fields(kind).items()}


def once_per_record(function: Function) -> Function:
    """Keep a function's result with the frozen record that is its first argument.

    An edit replaces one finding of hundreds, and the others need not be worked on again.
    """

    name = f"{function.__module__}.{function.__name__}"

    @wraps(function)
    def remembering(record: Any, *arguments: Any) -> Any:
        known = vars(record).setdefault("_results", {})
        for given, result in known.get(name, ()):
            if given == arguments:  # Quicker than hashing them, as they are mostly identical.
                return result
        result = function(record, *arguments)
        known.setdefault(name, []).append((arguments, result))
        return result

    return cast(Function, remembering)


def to_json(record: Any, version: int, encode: Encoder = stored_values) -> bytes:
    """Serialise a dataclass, with its format version first, and a line for each listed record."""
    return _indented({"format_version": version, **encode(record)}, encode, "\n").encode() + b"\n"


def _indented(value: Any, encode: Encoder, margin: str) -> str:
    inner = margin + " "
    if dataclasses.is_dataclass(value):
        value = encode(value)
    if value and isinstance(value, dict):
        lines = (f"{json.dumps(str(k))}: {_indented(v, encode, inner)}" for k, v in value.items())
        return "{" + inner + f",{inner}".join(lines) + margin + "}"
    if value and isinstance(value, tuple) and dataclasses.is_dataclass(value[0]):
        return "[" + inner + f",{inner}".join(_record_line(v, encode) for v in value) + margin + "]"
    return _line(value, encode)


def _line(value: Any, encode: Encoder) -> str:
    return json.dumps(value, default=encode, allow_nan=False)


_record_line = once_per_record(_line)


def read_json(
    kind: Kind[Record], path: Path, version: int, migrate: Migration | None = None
) -> Record:
    """Read what `to_json` wrote, refusing damaged files and newer format versions."""
    try:
        return from_json(kind, read_limited(path), version, migrate)
    except (ValueError, OverflowError, RecursionError) as error:
        raise InputError(f"Cannot read {path}: {error}.") from error


def from_json(
    kind: Kind[Record], content: bytes | str, version: int, migrate: Migration | None = None
) -> Record:
    """As `read_json`, from a file's content. A ValueError names what does not fit."""
    document = json.loads(content)
    if not isinstance(document, dict) or "format_version" not in document:
        raise ValueError("it has no format_version, so LiverLungCAD did not write it")
    found = document.pop("format_version")
    if found not in range(1, version + 1):
        raise ValueError(f"its format version is {found!r}, not {version}; update LiverLungCAD")
    if migrate:
        try:
            migrate(document, found)
        except MALFORMED as error:
            raise ValueError(f"it is no document of format version {found} ({error})") from error
    return from_plain(kind if isinstance(kind, type) else kind(document), document)


def from_plain(kind: type[Record], value: object) -> Record:
    """Build `kind` from dicts and lists. A ValueError names the field that does not fit."""
    return cast(Record, _convert(kind, value, ""))


def _convert(kind: Any, value: Any, where: str) -> Any:
    if kind is Any or (type(value) is kind and (kind is not float or math.isfinite(value))):
        return value
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        (present,) = (argument for argument in arguments if argument is not NoneType)
        return None if value is None else _convert(present, value, where)
    if origin is Literal:
        if not any(value == choice and type(value) is type(choice) for choice in arguments):
            raise _mismatch(where, "one of " + ", ".join(map(str, arguments)), value)
        return value
    if origin is tuple:
        return _convert_list(arguments, value, where)
    if origin is dict or dataclasses.is_dataclass(kind):
        if not isinstance(value, dict):
            raise _mismatch(where, "a table of named values", value)
        prefix = f"{where}." if where else ""
        if origin is not dict:
            return _convert_fields(kind, value, prefix)
        return {
            _convert(arguments[0], key, where): _convert(arguments[1], item, prefix + key)
            for key, item in value.items()
        }
    if kind is float and type(value) is int:
        return float(value)
    raise _mismatch(where, _KIND_NAMES[kind], value)


def _convert_list(kinds: tuple[Any, ...], value: Any, where: str) -> tuple[Any, ...]:
    if not isinstance(value, list | tuple):
        raise _mismatch(where, "a list", value)
    if kinds[-1] is Ellipsis:
        kinds = kinds[:1] * len(value)
    if len(kinds) != len(value):
        raise _mismatch(where, f"a list of {len(kinds)}", value)
    return tuple(_convert(kinds[n], item, f"{where}[{n}]") for n, item in enumerate(value))


def _convert_fields(kind: Any, values: dict[str, Any], prefix: str) -> Any:
    fields, arguments = _fields(kind), {}
    if (key := min(values.keys() - fields.keys(), default=None)) is not None:
        raise ValueError(f"{prefix}{key} is unknown; the choices are {', '.join(fields)}")
    for key, (field, its_type) in fields.items():
        if key in values:
            arguments[field.name] = _convert(its_type, values[key], prefix + key)
        elif field.default is field.default_factory is dataclasses.MISSING:
            raise ValueError(f"{prefix}{key} is missing")
    return kind(**arguments)


def _mismatch(where: str, expected: str, value: object) -> ValueError:
    return ValueError(f"{where} must be {expected}, not {value!r:.60}")


def require_positive(record: object, *names: str) -> None:
    """Raise a ValueError unless the named fields, numbers or tuples of them, are above zero."""
    for name in names:
        value = getattr(record, name)
        if min(value if isinstance(value, tuple) else [value], default=0) <= 0:
            raise ValueError(f"{name} must be above zero, not {value}")


def require_share(record: object, *names: str) -> None:
    """Raise a ValueError unless the named fields lie from 0 to 1."""
    for name in names:
        if not 0 <= getattr(record, name) <= 1:
            raise ValueError(f"{name} must be from 0 to 1, not {getattr(record, name)}")


def now() -> str:
    """The time in UTC, in a form that sorts as text."""
    return datetime.now(UTC).isoformat(timespec="microseconds")
