"""Tells a distant runtime which nodes come next, so that it can run many of them for one round trip.

These are guesses, and no verdict rests on them: the runtime uses a result only for the very node and inputs that
gave it.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import numpy as np
import onnx

from opverify.errors import InvalidCase
from opverify.service.candidates.graph_runtime import ComingNode, GraphRuntime
from opverify.service.model.graphs import all_graphs, first_output
from opverify.service.model.outline import Outline, types_of
from opverify.service.model.values import Value, rounded
from opverify.service.model.visit import Visit
from opverify.types.dtypes import NUMPY_DTYPES

_FEWEST_NODES, _MOST_NODES = 16, 256


class Lookahead:
    def __init__(self, runtime: GraphRuntime, outlines: list[Outline]) -> None:
        self._runtime, self._outlines = runtime, outlines
        self._places = {each.visit.id: place for place, each in enumerate(outlines)}
        self._last_reads = _last_reads(outlines)
        firsts = {each.content: place for place, each in reversed(list(enumerate(outlines)))}
        self._repeats = {place for place, each in enumerate(outlines) if each.content and firsts[each.content] != place}
        """The places of the nodes that a walk will not ask for, since it remembers their outputs."""
        self._weights = _weights(outlines[0].visit.model.proto.graph) if outlines else {}
        self._values: dict[str, Value] = {}
        """Those of the current walk that later nodes will read."""
        self._place = self._place_of_request = 0

    def before(self, visit: Visit) -> None:
        if (place := self._move_to(visit)) is None:
            return
        outline = self._outlines[place]
        if visit.node != outline.visit.node or types_of(visit.inputs) != outline.inputs:
            return
        named = enumerate(zip(visit.node.input, visit.inputs, strict=True))
        self._values |= {name: rounded(value) for position, (name, value) in named if position not in visit.constants}
        # An experiment that changes some nodes' outputs makes all that was computed beyond them useless.
        used = place - self._place_of_request
        length = min(max(2 * used, _FEWEST_NODES), _MOST_NODES) if used > 0 else _MOST_NODES
        if self._runtime.work_ahead(islice(self._coming(place), length)):
            self._place_of_request = place

    def after(self, visit: Visit, outputs: list[Value]) -> None:
        place = self._move_to(visit)
        self._values.update(zip(visit.output_names, outputs, strict=True))
        for name in () if place is None else self._last_reads[place]:
            self._values.pop(name, None)

    def _move_to(self, visit: Visit) -> int | None:
        """The visit's place among the outlines, if it has one. A step back means that a new walk has begun."""
        if (place := self._places.get(visit.id)) is not None:
            if place < self._place:
                self._values.clear()
            self._place = place
        return place

    def _coming(self, start: int) -> Iterator[ComingNode]:
        """Up to the first node that cannot be foreseen."""
        values, written, step = dict(self._values), dict[str, tuple[int, int]](), 0
        for place in range(start, len(self._outlines)):
            outline = self._outlines[place]
            names = outline.visit.output_names
            if place != start and place in self._repeats:
                values.update(zip(names, outline.lengths, strict=True))
                written = {name: source for name, source in written.items() if name not in names}
            elif node := self._foreseen(outline, values, written):
                yield node
                written |= {name: (step, position) for position, name in enumerate(names)}
                step += 1
            else:
                return

    def _foreseen(
        self, outline: Outline, values: dict[str, Value], written: dict[str, tuple[int, int]]
    ) -> ComingNode | None:
        visit, inputs, earlier = outline.visit, list[Value](), {}
        for position, (name, described) in enumerate(zip(visit.node.input, outline.inputs, strict=True)):
            if position in visit.constants:
                inputs.append(self._constant(visit, position))
            elif name in written and described:
                inputs.append(np.zeros(described.shape, NUMPY_DTYPES[described.dtype]))
                earlier[position] = written[name]
            else:
                inputs.append(rounded(values.get(name)))
        if types_of(inputs) == outline.inputs and all(outline.outputs):
            with suppress(InvalidCase):
                return ComingNode(visit.case(inputs), list(filter(None, outline.outputs)), earlier)
        return None

    def _constant(self, visit: Visit, position: int) -> Value:
        if (small := visit.inputs[position]) is not None:
            return small
        stored = self._weights.get(visit.node.input[position])
        return None if stored is None else visit.model.array(stored)


def _last_reads(outlines: list[Outline]) -> list[set[str]]:
    """For each node, the names whose values are of no use after it."""
    needed: set[str] = set()
    lasts = []
    for each in reversed(outlines):
        node = each.visit.node
        lasts.append({*node.input, *node.output} - needed)
        needed.difference_update(node.output)
        needed.update(node.input)
    return lasts[::-1]


def _weights(graph: onnx.GraphProto) -> dict[str, onnx.TensorProto]:
    weights: dict[str, onnx.TensorProto] = {}
    for _, each in all_graphs(graph):
        weights |= {tensor.name: tensor for tensor in each.initializer}
        constants = (node for node in each.node if node.op_type == "Constant" and node.attribute)
        weights |= {first_output(node): node.attribute[0].t for node in constants if node.attribute[0].HasField("t")}
    return weights
