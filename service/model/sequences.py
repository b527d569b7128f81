"""The operators that put tensors into sequences and optionals, and take them out. None of them does arithmetic."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from onnx import NodeProto

from opverify.service.model.control_flow import slices
from opverify.service.model.graphs import integer_of
from opverify.service.model.values import UNKNOWN, Value, exact_values, moved
from opverify.types.dtypes import Array


def _split(node: NodeProto, tensor: Value, split: Array | None = None) -> list[Value]:
    axis = integer_of(node, "axis")
    if split is None and not integer_of(node, "keepdims", 1):
        return slices(tensor, axis)
    length = exact_values(tensor).shape[axis]
    if split is None or split.ndim == 0:
        edges = [*range(0, length, 1 if split is None else split.item()), length]
    else:
        edges = [0, *np.cumsum(split).tolist()]
    if edges[-1] != length or edges != sorted(edges) or edges[0] != 0:
        raise ValueError(f"split does not add up to the axis's length of {length}")

    def part(start: int, stop: int) -> Value:
        return moved(lambda arrays: arrays[0].take(np.arange(start, stop), axis), [tensor])

    return [part(*ends) for ends in pairwise(edges)]


def _concat(node: NodeProto, sequence: list[Value]) -> Value:
    if any(each is UNKNOWN for each in sequence):
        return UNKNOWN
    join = np.stack if integer_of(node, "new_axis") else np.concatenate
    return moved(lambda arrays: join(arrays, integer_of(node, "axis")), sequence)


def _insert(node: NodeProto, sequence: list[Value], tensor: Value, position: Array | None = None) -> list[Value]:
    at = len(sequence) if position is None else position.item()
    if abs(at) > len(sequence):
        raise IndexError(f"position {at} is outside a sequence of {len(sequence)}")
    return [*sequence[:at], tensor, *sequence[at:]]


def _erase(node: NodeProto, sequence: list[Value], position: Array | None = None) -> list[Value]:
    rest = list(sequence)
    del rest[-1 if position is None else position.item()]
    return rest


SEQUENCE_OPERATORS: dict[str, Callable[..., Value]] = {
    "SplitToSequence": _split,
    "ConcatFromSequence": _concat,
    "SequenceInsert": _insert,
    "SequenceErase": _erase,
    "SequenceEmpty": lambda node: [],
    "SequenceConstruct": lambda node, *tensors: list(tensors),
    "SequenceAt": lambda node, sequence, position: sequence[position.item()],
    "SequenceLength": lambda node, sequence: np.array(len(sequence), np.int64),
    "Optional": lambda node, value=None: value,
    "OptionalHasElement": lambda node, value=None: np.array(value is not None),
    "OptionalGetElement": lambda node, value: value,
}
