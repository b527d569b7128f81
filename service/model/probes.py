"""Checks the optimised graph of a sensitive model from outside, for a runtime that does not show that graph.

The values at which the model magnifies rounding become further outputs. Given those, it is sensitive no longer, so
every output can be held to what the model's own nodes make of the ones before it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from onnx import helper

from opverify.service.model.exact import Oracle
from opverify.service.model.experiments import honest_computes
from opverify.service.model.margins import NEGLIGIBLE_FOR_A_REWRITE, unexplained
from opverify.service.model.measures import compare_output
from opverify.service.model.reference import GARBAGE_ERROR, AllOutputs, Reference, worst
from opverify.service.model.sensitive_values import sensitive_values
from opverify.service.model.stored import Model
from opverify.service.model.values import UNKNOWN, Value, rounded
from opverify.service.model.visit import Compute, Visit
from opverify.types.dtypes import NUMPY_DTYPES
from opverify.types.model import OutputError

Values = dict[str, Value]


@dataclass
class Probing:
    outputs: AllOutputs = field(default_factory=dict)
    """The model's own. Further outputs may keep the runtime from a fusion, so they need not be those of a plain run."""
    wrong: list[OutputError] = field(default_factory=list)
    """The values that rounding does not account for, in the order of the graph."""
    is_telling: bool = True
    """False if some value is so far off that garbage would pass, although honest runs may be as far."""


class ProbedGraph:
    def __init__(self, reference: Reference, oracle: Oracle, on_runtime: Compute) -> None:
        """`on_runtime` runs one node as it was judged, with whatever error its kernel may have."""
        self._reference, self._oracle, self._on_runtime = reference, oracle, on_runtime
        self._model = reference.walk.model.copy()
        graph = self._model.proto.graph
        self._own_outputs = [each.name for each in graph.output]
        for name, dtype in sensitive_values(reference, oracle).items():
            if name not in self._own_outputs:
                kind = helper.np_dtype_to_tensor_dtype(NUMPY_DTYPES[dtype])
                graph.output.append(helper.make_tensor_value_info(name, kind, None))

    def check(self, run_model: Callable[[Model, Values], Values]) -> Probing:
        probing = Probing()

        def run_pass(inputs: Values, turn: str) -> Values:
            shown = run_model(self._model, inputs)
            follow = partial(self._following, shown, inputs, turn)
            exact = follow(self._oracle.exact)
            errors = [each for each in _errors(shown, exact) if each.relative_error > NEGLIGIBLE_FOR_A_REWRITE]
            honest_runs = map(follow, [*honest_computes(self._oracle), self._on_runtime])
            probing.wrong += unexplained(errors, (_errors(run, exact) for run in honest_runs))
            probing.is_telling &= worst(errors) <= GARBAGE_ERROR
            return {name: shown[name] for name in self._own_outputs}

        probing.outputs = self._reference.scenario.run(run_pass)
        return probing

    def _following(self, shown: Values, inputs: Values, turn: str, compute: Compute) -> Values:
        """What `compute` makes of each shown value, while the later nodes get the one that was shown."""
        computed: Values = {}

        def following(visit: Visit) -> list[Value]:
            outputs = dict(zip(visit.output_names, compute(visit), strict=True))
            for name in () if visit.path else outputs.keys() & shown.keys():
                computed[name], outputs[name] = outputs[name], shown[name]
            return list(outputs.values())

        outputs = self._reference.walk.run(inputs, following, turn).values
        return computed | {name: value for name, value in outputs.items() if name not in computed}


def _errors(actual: Values, exact: Values) -> list[OutputError]:
    def error(name: str) -> OutputError | None:
        if actual[name] is UNKNOWN or exact[name] is UNKNOWN:
            return OutputError(name=name, relative_error=math.inf)
        return compare_output(name, rounded(actual[name]), exact[name])

    return list(filter(None, map(error, exact)))
