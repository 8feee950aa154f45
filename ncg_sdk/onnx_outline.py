"""What an ONNX file takes, gives, calls and refers to, read without loading it.

The protobuf library would copy every weight in the file, which is slower than stepping over them here.
Field numbers are those of `onnx.proto`, which never reuses one.
"""

import mmap
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

# For each kind of message: its last field, beyond which a later ONNX might hide a tensor, and its ways down to one.
_KINDS: dict[str, tuple[int, dict[int, str]]] = {
    "model": (26, {7: "graph", 20: "training", 25: "function"}),
    "training": (4, {1: "graph", 2: "graph"}),
    "function": (14, {7: "node", 11: "attribute"}),
    "graph": (16, {1: "node", 5: "tensor", 15: "sparse"}),
    "node": (10, {5: "attribute"}),
    "attribute": (23, {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"}),
    "sparse": (3, {1: "tensor", 2: "tensor"}),
    "tensor": (16, {}),
}
_MODEL_GRAPH, _MODEL_METADATA, _GRAPH_INPUT, _GRAPH_OUTPUT = 7, 14, 11, 12
_NODE_OPERATOR, _NODE_DOMAIN, _TENSOR_EXTERNAL_DATA = 4, 7, 13
_ELEMENTS = {1: "float32", 2: "uint8"}
_VARINT, _SIZED, _FIXED_SIZES = 0, 2, {1: 8, 5: 4}
_NOT_ONNX = "it is cut short, or is not ONNX"


class Port(NamedTuple):
    """An input or an output. A size that is left open is None."""

    element: str
    shape: tuple[int | None, ...]

    def __str__(self) -> str:
        return f"{self.element} [{', '.join('N' if size is None else str(size) for size in self.shape)}]"


@dataclass
class Outline:
    inputs: dict[str, Port]
    outputs: dict[str, Port]
    metadata_keys: set[str]
    operators: set[tuple[str, str]] = field(default_factory=set)  # Domain and name.
    external_data: set[tuple[str, str]] = field(default_factory=set)  # Key and value, as in ("location", "a.data").


def read_outline(path: Path) -> Outline:
    """Raises ValueError if the file is not plainly ONNX."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        try:
            return _outline(_Message(data, 0, len(data)))
        except IndexError:
            raise ValueError(_NOT_ONNX) from None


def _outline(model: _Message) -> Outline:
    graph = model.only(_MODEL_GRAPH)
    metadata_keys = {pair.text(1) for pair in model.each(_MODEL_METADATA)}
    outline = Outline(_ports(graph, _GRAPH_INPUT), _ports(graph, _GRAPH_OUTPUT), metadata_keys)
    pending = [("model", model)]
    while pending:
        kind, message = pending.pop()
        last, parts = _KINDS[kind]
        for number in message.spans:
            if number in parts:
                pending += [(parts[number], part) for part in message.each(number)]
            elif number > last:
                raise ValueError(f"a {kind} has a field that this release does not know")
        if kind == "node":
            outline.operators.add((message.text(_NODE_DOMAIN), message.text(_NODE_OPERATOR)))
        elif kind == "tensor":
            outline.external_data.update((pair.text(1), pair.text(2)) for pair in message.each(_TENSOR_EXTERNAL_DATA))
    return outline


def _ports(graph: _Message, number: int) -> dict[str, Port]:
    ports = {}
    for value in graph.each(number):
        tensor = value.only(2).only(1)  # Its type, which is to be a tensor's.
        shape = tuple(dimension.numbers.get(1) for dimension in tensor.only(2).each(1))
        ports[value.text(1)] = Port(_ELEMENTS.get(tensor.numbers.get(1, 0), "another type"), shape)
    return ports


class _Message:
    """One level of protobuf's wire format: the numbers in it, and where each string or inner message lies."""

    __slots__ = ("data", "numbers", "spans")

    def __init__(self, data: mmap.mmap, at: int, end: int) -> None:
        self.data = data
        self.numbers: dict[int, int] = {}
        self.spans: dict[int, list[tuple[int, int]]] = {}
        while at < end:
            tag, at = (byte, at + 1) if (byte := data[at]) < 0x80 else _varint(data, at)
            number, encoding = tag >> 3, tag & 7
            if tag >> 32:  # Protobuf in C++ would drop the high bits, and see another field.
                raise ValueError(_NOT_ONNX)
            if encoding in _FIXED_SIZES:
                at += _FIXED_SIZES[encoding]
                continue
            value, at = (byte, at + 1) if (byte := data[at]) < 0x80 else _varint(data, at)
            if encoding == _SIZED:
                self.spans.setdefault(number, []).append((at, at + value))
                at += value
            elif encoding == _VARINT:
                self.numbers[number] = value
            else:
                raise ValueError(_NOT_ONNX)
        if at != end:
            raise ValueError(_NOT_ONNX)

    def each(self, number: int) -> list[_Message]:
        return [_Message(self.data, start, end) for start, end in self.spans.get(number, ())]

    def only(self, number: int) -> _Message:
        return _Message(self.data, *self._single(number))

    def text(self, number: int) -> str:
        start, end = self._single(number)
        return self.data[start:end].decode()

    def _single(self, number: int) -> tuple[int, int]:
        """A repeat is refused, since another parser might prefer the other value."""
        spans = self.spans.get(number) or [(0, 0)]
        if len(spans) > 1:
            raise ValueError("it gives one field twice")
        return spans[0]


def _varint(data: mmap.mmap, at: int) -> tuple[int, int]:
    """A number, and the position after it."""
    value = 0
    for index, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, at + index + 1
    raise ValueError(_NOT_ONNX)
