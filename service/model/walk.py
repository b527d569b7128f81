"""Runs a model node by node, holding each value only as long as a later node needs it."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import onnx
from onnx import helper

from opverify.errors import InvalidCase, quote
from opverify.service.model.control_flow import CONTROL_FLOW
from opverify.service.model.graphs import first_output, inner_path, names_read, op_of, subgraphs
from opverify.service.model.holding import held, is_held
from opverify.service.model.sequences import SEQUENCE_OPERATORS
from opverify.service.model.stored import Model
from opverify.service.model.values import UNKNOWN, Value, is_tensor, rounded
from opverify.service.model.visit import Compute, Visit, VisitId

_Stored = onnx.TensorProto | onnx.SparseTensorProto
_PLAIN_CONSTANTS = {
    "value_float": np.float32,
    "value_floats": np.float32,
    "value_int": np.int64,
    "value_ints": np.int64,
}


@dataclass
class _Entry:
    value: Value
    sources: set[VisitId] = field(default_factory=set)
    is_constant: bool = False


_Scope = ChainMap[str, _Entry | _Stored]


@dataclass
class _Step:
    node: onnx.NodeProto
    op: str
    key: str
    inner: dict[str, "_Plan"]
    last_uses: list[str] = field(default_factory=list)
    """The names that no later node of the graph reads."""


class _Plan:
    """What can be worked out about a graph before it runs."""

    def __init__(self, graph: onnx.GraphProto, path: str) -> None:
        self.inputs, self.outputs = [each.name for each in graph.input], [each.name for each in graph.output]
        self.constants: dict[str, _Entry | _Stored] = {tensor.name: tensor for tensor in graph.initializer}
        self.constants |= {sparse.values.name: sparse for sparse in graph.sparse_initializer}
        self.steps: list[_Step] = []
        last_use: dict[str, _Step] = {}
        for node in graph.node:
            # Runtimes make initializers of Constant nodes, and run no kernel for them.
            if op_of(node) == "Constant" and len(node.attribute) == 1:
                self.constants[first_output(node)] = _constant(node.attribute[0])
                continue
            inner = {name: _Plan(each, inner_path(path, node, name)) for name, each in subgraphs(node)}
            self.steps.append(_Step(node, op_of(node), path + first_output(node), inner))
            last_use |= dict.fromkeys([*names_read(node), *node.output], self.steps[-1])
        for name in last_use.keys() - self.outputs:
            last_use[name].last_uses.append(name)

    def keys(self) -> set[str]:
        """Of the nodes that compute, here and in the graphs within."""
        inner = [plan.keys() for step in self.steps for plan in step.inner.values()]
        own = {step.key for step in self.steps if step.op not in CONTROL_FLOW and step.op not in SEQUENCE_OPERATORS}
        return own.union(*inner)


def _constant(attribute: onnx.AttributeProto) -> _Entry | _Stored:
    value = helper.get_attribute_value(attribute)
    if isinstance(value, _Stored):
        return value
    return _Entry(np.array(value, _PLAIN_CONSTANTS.get(attribute.name, object)), is_constant=True)


@dataclass
class Outputs:
    values: dict[str, Value]
    sources: dict[str, set[VisitId]]


class Walk:
    """It follows control flow and keeps sequences by itself, and asks `compute` for every other node."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._plan = _Plan(model.proto.graph, "")
        self.keys = self._plan.keys()

    def run(self, inputs: Mapping[str, Value], compute: Compute, turn: str = "") -> Outputs:
        """What arrives at each cut is among the outputs. An input named `held` after that output takes its place."""
        given = {name: _Entry(value) for name, value in inputs.items()}
        outermost: _Scope = ChainMap()
        outputs = dict(zip(self._plan.outputs, self._graph(self._plan, outermost, given, compute, turn), strict=True))
        outputs |= {name: self._read(outermost, name) for name in outermost}
        return Outputs(
            {name: each.value for name, each in outputs.items()}, {name: each.sources for name, each in outputs.items()}
        )

    def _graph(self, plan: _Plan, outer: _Scope, given: dict[str, _Entry], compute: Compute, turn: str) -> list[_Entry]:
        own: dict[str, _Entry | _Stored] = {**plan.constants, **given}
        scope = outer.new_child(own)
        for step in plan.steps:
            read = [self._read(scope, name) if name else _Entry(None) for name in step.node.input]
            constants = [position for position, each in enumerate(read) if each.is_constant]
            sources = set().union(*(each.sources for each in read))
            visit = Visit(self.model, step.node, step.key, turn, [each.value for each in read], constants, sources)
            own |= self._node(step, visit, scope, compute)
            for name in step.last_uses:
                own.pop(name, None)
        return [self._read(scope, name) for name in plan.outputs]

    def _node(self, step: _Step, visit: Visit, scope: _Scope, compute: Compute) -> dict[str, _Entry]:
        if step.op == "Identity" and is_held(name := first_output(step.node)):
            return {name: self._cut(visit, scope)}
        is_container = step.op == "Identity" and not is_tensor(visit.inputs[0])
        if not (step.op in CONTROL_FLOW or step.op in SEQUENCE_OPERATORS or is_container):
            pairs = zip(visit.output_names, compute(visit), strict=True)
            return {name: _Entry(value, {visit.id}) for name, value in pairs}
        if is_container:
            values = visit.inputs
        elif any(each is UNKNOWN for each in visit.inputs):
            values = [UNKNOWN] * len(step.node.output)
        else:
            values = self._steer(step, visit, scope, compute)
        return {name: _Entry(value, visit.sources) for name, value in zip(step.node.output, values, strict=False)}

    def _cut(self, visit: Visit, scope: _Scope) -> _Entry:
        """Without a value to go on with, it is the one that arrives, rounded."""
        name, value = visit.node.input[0], visit.inputs[0]
        label = f"{visit.path}{name} ({visit.turn})" if visit.path else name
        # The outermost scope outlives every branch and turn.
        scope.maps[-1][label] = _Entry(value, visit.sources)
        return self._read(scope, held(label)) if held(label) in scope else _Entry(rounded(value))

    def _steer(self, step: _Step, visit: Visit, scope: _Scope, compute: Compute) -> list[Value]:
        try:
            if step.op in SEQUENCE_OPERATORS:
                return [SEQUENCE_OPERATORS[step.op](visit.node, *visit.inputs)]
            return CONTROL_FLOW[step.op](visit, partial(self._enter, step, visit, scope, compute))
        except (ValueError, IndexError, TypeError, KeyError) as problem:
            raise InvalidCase(f"{step.op} {quote(visit.name)}", f"it cannot run on its inputs: {problem}") from problem

    def _enter(
        self, step: _Step, visit: Visit, scope: _Scope, compute: Compute, name: str, values: Sequence[Value], turn: str
    ) -> list[Value]:
        """Runs the node's graph `name`. What comes out of it counts among the sources of the node's outputs."""
        plan = step.inner[name]
        given = {name: _Entry(value, visit.sources) for name, value in zip(plan.inputs, values, strict=True)}
        outputs = self._graph(plan, scope, given, compute, ", ".join(filter(None, [visit.turn, turn])))
        visit.sources = set().union(*(each.sources for each in outputs))
        return [each.value for each in outputs]

    def _read(self, scope: _Scope, name: str) -> _Entry:
        if (found := scope.get(name)) is None:
            raise InvalidCase("the model", f"{quote(name)} is read before any node has written it")
        return found if isinstance(found, _Entry) else _Entry(self.model.array(found), is_constant=True)
