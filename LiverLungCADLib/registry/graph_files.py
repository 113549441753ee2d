"""Which files an ONNX graph takes tensors from. It reads protobuf's wire format, without onnx."""

from collections.abc import Iterator

_PARTS = {
    "model": {7: "graph", 20: "training", 25: "function"},
    "training": {1: "graph", 2: "graph"},
    "function": {7: "node", 11: "attribute"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
    "tensor": {13: "entry"},
}
"""For each message of onnx.proto that can lead to a tensor: the messages in it, by field number."""
_KEY, _VALUE, _LOCATION = 1, 2, b"location"
_VARINT, _SIZED, _FIXED_BYTES = 0, 2, {1: 8, 5: 4}


def external_files(content: bytes, message: str = "model") -> set[bytes]:
    """Every location of external data. Raises one of `MALFORMED` if it is no protobuf."""
    if message == "entry":
        entry = dict(_fields(content))  # Of a repeated field the last counts, as in protobuf.
        return {entry.get(_VALUE, b"")} if entry.get(_KEY) == _LOCATION else set()
    return {
        location
        for number, part in _fields(content)
        if number in _PARTS[message] and _LOCATION in part
        for location in external_files(part, _PARTS[message][number])
    }


def _fields(content: bytes) -> Iterator[tuple[int, bytes]]:
    """The number and bytes of each field that holds text or a message."""
    at = 0
    while at < len(content):
        tag, at = _varint(content, at)
        number, kind = divmod(tag % 2**32, 8)
        if kind == _SIZED:
            size, at = _varint(content, at)
            yield number, content[at : at + size]
            at += size
        else:
            at = _varint(content, at)[1] if kind == _VARINT else at + _FIXED_BYTES[kind]


def _varint(content: bytes, at: int) -> tuple[int, int]:
    value = 0
    for place in range(10):
        value |= (content[at + place] & 0x7F) << 7 * place
        if content[at + place] < 0x80:
            return value, at + place + 1
    raise ValueError("a number does not end")
