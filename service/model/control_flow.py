"""If, Loop, Scan and SequenceMap: the nodes that run graphs."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np
import onnx
from onnx import helper

from opverify.errors import LimitExceeded, NotCovered, quote
from opverify.service.model.graphs import attribute_of, integer_of, subgraphs
from opverify.service.model.values import UNKNOWN, Value, exact_values, moved
from opverify.service.model.visit import Visit

Enter = Callable[[str, Sequence[Value], str], list[Value]]
"""Runs the graph in the named attribute on some inputs. The last argument names this turn."""
MOST_TURNS = 10_000
_SCAN_WITHOUT_BATCH_SINCE = 9


def _if(visit: Visit, enter: Enter) -> list[Value]:
    return enter("then_branch" if visit.inputs[0].item() else "else_branch", [], "")


def _loop(visit: Visit, enter: Enter) -> list[Value]:
    most_turns, condition, *carried = [*visit.inputs, None, None][: max(len(visit.inputs), 2)]
    has_condition, going_on = condition is not None, np.array(True) if condition is None else condition
    turns: list[list[Value]] = []
    for turn in itertools.count() if most_turns is None else range(most_turns.item()):
        if has_condition and going_on is UNKNOWN:
            return [UNKNOWN] * len(visit.node.output)
        if has_condition and not going_on.item():
            break
        if turn == MOST_TURNS:
            raise LimitExceeded(f"Loop {quote(visit.name)}", f"it goes on past the limit of {MOST_TURNS:,} turns")
        going_on, *results = enter("body", [np.array(turn, np.int64), going_on, *carried], f"turn {turn}")
        carried, gathered = results[: len(carried)], results[len(carried) :]
        turns.append(gathered)
    declared = _body(visit).output[1 + len(carried) :]
    return [*carried, *(_stacked([each[at] for each in turns], 0, kind) for at, kind in enumerate(declared))]


def _scan(visit: Visit, enter: Enter) -> list[Value]:
    if visit.model.opsets["ai.onnx"] < _SCAN_WITHOUT_BATCH_SINCE:
        raise NotCovered(f"Scan {quote(visit.name)}", f"it is covered from opset {_SCAN_WITHOUT_BATCH_SINCE} on")
    node = visit.node
    state_count = len(visit.inputs) - integer_of(node, "num_scan_inputs")
    states, scanned, declared = (
        visit.inputs[:state_count],
        visit.inputs[state_count:],
        _body(visit).output[state_count:],
    )

    def settings(side: str, count: int) -> list[tuple[int, int]]:
        """For each scanned tensor, its axis and its step."""
        axes, directions = (attribute_of(node, f"scan_{side}_{name}") for name in ("axes", "directions"))
        steps = [-1 if is_reversed else 1 for is_reversed in directions.ints] if directions else [1] * count
        return list(zip(axes.ints if axes else [0] * count, steps, strict=True))

    pairs = zip(scanned, settings("input", len(scanned)), strict=True)
    columns = [slices(tensor, axis)[::step] for tensor, (axis, step) in pairs]
    turns: list[list[Value]] = []
    for turn, items in enumerate(zip(*columns, strict=True)):
        results = enter("body", [*states, *items], f"turn {turn}")
        states, gathered = results[:state_count], results[state_count:]
        turns.append(gathered)
    outputs = enumerate(zip(declared, settings("output", len(declared)), strict=True))
    return [
        *states,
        *(_stacked([each[at] for each in turns[::step]], axis, kind) for at, (kind, (axis, step)) in outputs),
    ]


def _sequence_map(visit: Visit, enter: Enter) -> list[Value]:
    turns = [
        enter("body", [each[turn] if isinstance(each, list) else each for each in visit.inputs], f"item {turn}")
        for turn in range(len(visit.inputs[0]))
    ]
    return [[each[position] for each in turns] for position in range(len(visit.node.output))]


def slices(tensor: Value, axis: int) -> list[Value]:
    """Each without that axis."""
    length = exact_values(tensor).shape[axis]
    return [moved(lambda arrays, at=at: arrays[0].take(at, axis), [tensor]) for at in range(length)]  # type: ignore[misc]


def _body(visit: Visit) -> onnx.GraphProto:
    return dict(subgraphs(visit.node))["body"]


def _stacked(items: list[Value], axis: int, declared: onnx.ValueInfoProto) -> Value:
    if any(each is UNKNOWN for each in items):
        return UNKNOWN
    if items:
        return moved(lambda arrays: np.stack(arrays, axis), items)
    # No turn has shown the type, so the body's declaration has to.
    kind = declared.type.tensor_type
    dtype = helper.tensor_dtype_to_np_dtype(kind.elem_type or onnx.TensorProto.FLOAT)
    return np.moveaxis(np.zeros([0, *(dim.dim_value for dim in kind.shape.dim)], dtype), 0, axis)


CONTROL_FLOW: dict[str, Callable[[Visit, Enter], list[Value]]] = {
    "If": _if,
    "Loop": _loop,
    "Scan": _scan,
    "SequenceMap": _sequence_map,
}
