"""The values in a bundle's configuration. Its code is parsed, and never run."""

import ast
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

_REFERENCE = re.compile(r"@(\w+(?:(?:#|::)\w+)*)")
_LOOK_UP = "__reference__"
_MOST_STEPS = 50_000


@dataclass(frozen=True, repr=False)
class Code:
    """What only running it would tell. That is a fault only where the value is needed."""

    text: str

    def __repr__(self) -> str:
        return f"the code {self.text}"


@dataclass(frozen=True, repr=False)
class Call:
    """A `_target_`, or a call in a `$` expression."""

    name: str
    """Without its module or object."""
    positional: Sequence[Any]
    named: Mapping[str, Any]
    disabled: Any = False

    def __repr__(self) -> str:
        return self.name

    def arguments(self, *order: str, ignored: Sequence[str] = ()) -> dict[str, Any]:
        """By name. `order` is that of the parameters, and any not listed is refused."""
        if unknown := self.named.keys() - {*order, *ignored}:
            raise ValueError(f"{min(unknown)} of {self.name} is not supported")
        if len(self.positional) > len(order):
            raise ValueError(f"{self.name} has too many arguments")
        given = {**dict(zip(order, self.positional, strict=False)), **self.named}
        return {name: value for name, value in given.items() if name not in ignored}


def call_to(value: Any, what: str, *names: str) -> Call:
    """`value`, if it calls one of `names`. Otherwise a ValueError calls it `what`."""
    if not isinstance(value, Call) or value.name not in names:
        found = "missing" if value is None else f"{value!r:.80}"
        raise ValueError(f"its {what} is {found}, and must be {' or '.join(names)}")
    return value


class Config:
    """A bundle's inference configuration, whose references are resolved on demand."""

    def __init__(self, document: dict[str, Any]) -> None:
        self._document = {**document, "bundle_root": "."}
        self._steps = 0

    def get(self, key: str) -> Any:
        """With references followed. None if there is no such key."""
        return self._value(self._document.get(key))

    def _value(self, item: Any) -> Any:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise ValueError("its references are nested too deeply")
        if isinstance(item, list):
            return [self._value(element) for element in item]
        if isinstance(item, dict):
            named = {key: self._value(value) for key, value in item.items() if key[:1] != "_"}
            if "_target_" not in item:
                return named
            name = str(item["_target_"]).rpartition(".")[2]
            return Call(name, (), named, self._value(item.get("_disabled_", False)))
        if not isinstance(item, str) or not item.startswith(("@", "$", "%")):
            return item
        try:
            source = _REFERENCE.sub(rf"{_LOOK_UP}('\1')", item.removeprefix("$"))
            return self._parsed(ast.parse(source.strip(), mode="eval").body, Code(item))
        except SyntaxError:
            return Code(item)

    def _parsed(self, node: ast.expr, code: Code) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.List(items) | ast.Tuple(items):
                return [self._parsed(item, code) for item in items]
            case ast.UnaryOp(ast.USub(), ast.Constant(int(number) | float(number))):
                return -number
            case ast.UnaryOp(ast.Not(), operand):
                value = self._parsed(operand, code)
                return not value if isinstance(value, bool) else code
            case ast.BinOp(left, ast.Add(), right):
                parts = [self._parsed(left, code), self._parsed(right, code)]
                return "".join(parts) if all(isinstance(part, str) for part in parts) else code
            case ast.Call(ast.Name(name), [ast.Constant(str(path))]) if name == _LOOK_UP:
                return self._referred(path, code)
            case ast.Call(ast.Attribute(network, "to")):  # The device is ours to choose.
                return self._parsed(network, code)
            case ast.Call(ast.Name(name) | ast.Attribute(_, name), positional, keywords):
                named = {
                    keyword.arg or "**": self._parsed(keyword.value, code) for keyword in keywords
                }
                return Call(name, [self._parsed(argument, code) for argument in positional], named)
        return code

    def _referred(self, path: str, code: Code) -> Any:
        item: Any = self._document
        try:
            for key in re.split("#|::", path):
                item = item[int(key) if isinstance(item, list) else key]
        except (LookupError, TypeError, ValueError):
            return code
        return self._value(item)
