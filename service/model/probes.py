"""Checks the optimised graph of a sensitive model from outside, for a runtime that does not show that graph.

The values at which the model magnifies rounding become further outputs. Given those, it is sensitive no longer, so
every output can be held to what the model's own nodes make of the ones before it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from opverify.service.model.exact import Oracle
from opverify.service.model.experiments import honest_computes
from opverify.service.model.holding import held, holdable, holding, showing
from opverify.service.model.margins import NEGLIGIBLE_FOR_A_REWRITE, unexplained
from opverify.service.model.measures import compare_output
from opverify.service.model.reference import GARBAGE_ERROR, AllOutputs, Reference, worst
from opverify.service.model.sensitive_values import sensitive_values
from opverify.service.model.stored import Model
from opverify.service.model.values import UNKNOWN, Value, rounded
from opverify.service.model.visit import Compute
from opverify.service.model.walk import Walk
from opverify.types.model import OutputError

Values = dict[str, Value]


@dataclass
class Probing:
    outputs: AllOutputs = field(default_factory=dict)
    """The model's own. Further outputs may keep the runtime from a fusion, so they need not be those of a plain run."""
    wrong: list[OutputError] = field(default_factory=list)
    """The values that rounding does not account for."""
    is_telling: bool = True
    """False if some value is so far off that garbage would pass, although honest runs may be as far."""


class ProbedGraph:
    def __init__(self, reference: Reference, oracle: Oracle, on_runtime: Compute) -> None:
        """`on_runtime` runs one node as it was judged, with whatever error its kernel may have."""
        self._reference, self._oracle, self._on_runtime = reference, oracle, on_runtime
        keys = holdable(reference.walk.model.proto.graph)
        # A runtime shows no value from inside a branch or a loop.
        self._cuts = sensitive_values(reference, oracle, honest_computes(oracle)[0], dict.fromkeys(keys, keys[""]))

    def check(self, run_model: Callable[[Model, Values], Values]) -> Probing:
        model, probing = self._reference.walk.model, Probing()
        probed, walk = showing(model, self._cuts), Walk(holding(model, self._cuts))

        def run_pass(inputs: Values, turn: str) -> Values:
            shown = run_model(probed, inputs)
            given = inputs | {held(name): shown[name] for name in self._cuts}
            exact = walk.run(given, self._oracle.exact, turn).values
            errors = [each for each in _errors(shown, exact) if each.relative_error > NEGLIGIBLE_FOR_A_REWRITE]
            honest_runs = (walk.run(given, each, turn) for each in [*honest_computes(self._oracle), self._on_runtime])
            probing.wrong += unexplained(errors, (_errors(run.values, exact) for run in honest_runs))
            probing.is_telling &= worst(errors) <= GARBAGE_ERROR
            return {each.name: shown[each.name] for each in model.proto.graph.output}

        probing.outputs = self._reference.scenario.run(run_pass)
        return probing


def _errors(actual: Values, exact: Values) -> list[OutputError]:
    def error(name: str) -> OutputError | None:
        if actual[name] is UNKNOWN or exact[name] is UNKNOWN:
            return OutputError(name=name, relative_error=math.inf)
        return compare_output(name, rounded(actual[name]), exact[name])

    return list(filter(None, map(error, exact)))
