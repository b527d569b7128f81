"""Holds a step of the optimised graph to the model's own nodes, on the very inputs that the step got."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

import numpy as np
from onnx import helper

from opverify.errors import OpverifyError
from opverify.service.candidates.graph_runtime import GraphRuntime
from opverify.service.model.counterparts import Counterpart
from opverify.service.model.exact import Oracle
from opverify.service.model.experiments import honest_computes
from opverify.service.model.graphs import all_graphs
from opverify.service.model.margins import unexplained
from opverify.service.model.measures import compare_output, relative_error
from opverify.service.model.reference import GARBAGE_ERROR, worst
from opverify.service.model.stored import Model
from opverify.service.model.values import UNKNOWN, Value, is_tensor, rounded
from opverify.service.model.visit import Compute, declared
from opverify.service.model.walk import Walk
from opverify.types.model import OutputError

Values = dict[str, Value]


@dataclass
class Comparison:
    handed_on: list[Value]
    is_telling: bool = True
    """False if the nodes did not run, or magnify rounding so much that garbage would pass."""
    wrong: OutputError | None = None
    """Against the exact result of the model's own nodes."""


class Rewrites:
    def __init__(self, model: Model, runtime: GraphRuntime, oracle: Oracle) -> None:
        self._model, self._runtime, self._oracle = model, runtime, oracle
        graphs = [graph for _, graph in all_graphs(model.proto.graph)]
        self._dense = {each.name: each for graph in graphs for each in graph.initializer}
        self._sparse = {each.values.name: each for graph in graphs for each in graph.sparse_initializer}

    def compare(self, counterpart: Counterpart, values: list[Value], negligible: float) -> Comparison:
        """`values` are its inputs and then those to compare. A difference of up to `negligible` passes unexamined."""
        count, nothing = len(counterpart.inputs), [UNKNOWN] * len(counterpart.handed_on)
        inputs = dict(zip(counterpart.inputs, values[:count], strict=True))
        optimised = dict(zip(counterpart.compared, values[count:], strict=True))
        if all(is_tensor(each) or isinstance(each, list) for each in values):
            with suppress(OpverifyError):
                part = self._as_model(counterpart, inputs)
                outputs = self._runtime.run_model(str(part.as_file()), inputs, optimise=False)
                own = {each.name: value for each, value in zip(part.proto.graph.output, outputs, strict=True)}
                comparison = Comparison([own[name] for name in counterpart.handed_on])
                if differing := [each.name for each in _errors(optimised, own) if each.relative_error > negligible]:
                    self._examine(comparison, Walk(part), inputs, {name: optimised[name] for name in differing}, own)
                return comparison
        return Comparison(nothing, is_telling=False)

    def _examine(self, comparison: Comparison, walk: Walk, inputs: Values, optimised: Values, own: Values) -> None:
        def run(compute: Compute) -> Values:
            return walk.run(inputs, compute).values

        def honest_errors() -> Iterator[list[OutputError]]:
            for outputs in chain([own], map(run, honest_computes(self._oracle))):
                yield _errors({name: rounded(outputs[name]) for name in optimised}, exact)

        exact = run(self._oracle.exact)
        errors = _errors(optimised, exact)
        comparison.wrong = next(iter(unexplained(errors, honest_errors())), None)
        is_covered = len(errors) == len(optimised) and worst(errors) <= GARBAGE_ERROR
        comparison.is_telling = is_covered or comparison.wrong is not None

    def _as_model(self, counterpart: Counterpart, inputs: Values) -> Model:
        outputs = dict.fromkeys([*counterpart.compared, *counterpart.handed_on])
        graph = helper.make_graph(
            counterpart.nodes,
            "counterpart",
            [declared(name, value) for name, value in inputs.items()],
            [helper.make_empty_tensor_value_info(name) for name in outputs],
            [self._dense[name] for name in counterpart.constants & self._dense.keys()],
            sparse_initializer=[self._sparse[name] for name in counterpart.constants & self._sparse.keys()],
        )
        return Model(self._model.with_graph(graph), self._model.folder, self._model.limits)


def _errors(actual: Values, right: Values) -> list[OutputError]:
    """Of all of `actual` that can be compared."""
    return list(filter(None, (_error(name, value, right[name]) for name, value in actual.items())))


def _error(name: str, actual: Value, right: Value) -> OutputError | None:
    if not (isinstance(actual, np.ndarray) and isinstance(right, np.ndarray) and actual.shape == right.shape):
        return compare_output(name, actual, right)
    # A NaN that both have is no difference between them.
    if actual.tobytes() == right.tobytes():
        return OutputError(name=name, relative_error=0)
    if right.dtype.kind in "iu" and right.itemsize <= 2:
        # A fused kernel may round to the neighbouring level.
        levels = np.where(np.abs(actual.astype(np.int32) - right) <= 1, right, actual)
        return OutputError(name=name, relative_error=relative_error(levels, right, right.dtype.name))
    return compare_output(name, actual, right)
