"""Computes a model without rounding, on the first guess at its lengths that it takes."""

from itertools import chain

import onnx

from opverify.errors import InvalidCase
from opverify.oracle.compute.blas import one_blas_thread
from opverify.service.model.exact import Oracle, UnsuitableInputs
from opverify.service.model.graphs import all_nodes
from opverify.service.model.pinning import pinned
from opverify.service.model.reference import Reference
from opverify.service.model.scenario import Scenario
from opverify.service.model.stored import Model
from opverify.service.model.walk import Walk

_EARLY_SHARE, _LEAST_EARLY_DEPTH = 0.25, 10
"""A wrong length shows in a model's first layers. After a later refusal, larger inputs would only waste time."""


def exact_run(model: Model, scenario: Scenario, oracle: Oracle) -> Reference:
    """The result has the scenario that ran. Raises InvalidCase, about the given one, if the model takes none."""
    walk, refusals = Walk(pinned(model, scenario.seed)), []
    for each in chain([scenario], scenario.with_other_guesses()):
        try:
            with one_blas_thread():
                return Reference(walk, each, oracle)
        except UnsuitableInputs as refusal:
            refusals.append(refusal.with_traceback(None))
            if not _is_early(refusal.key, walk.model.proto.graph):
                break
    lengths = ", ".join(f"{symbol}={length}" for symbol, length in scenario.lengths.items())
    advice = f"set other lengths with --dim (they were {lengths}), or " if lengths else ""
    cause = f"{refusals[0].cause}. The inputs may not suit the model: {advice}give real ones with --inputs"
    raise InvalidCase(refusals[0].field, cause)


def _is_early(key: str, graph: onnx.GraphProto) -> bool:
    """By the longest chain of nodes that leads to a node. In a file, the nodes of all constants may come first."""
    of_values: dict[str, int] = {}
    depths: dict[str, int] = {}
    for each, node in all_nodes(graph):
        depths[each] = 1 + max((of_values.get(name, 0) for name in node.input), default=0)
        of_values |= dict.fromkeys(filter(None, node.output), depths[each])
    return depths[key] <= max(_EARLY_SHARE * max(depths.values()), _LEAST_EARLY_DEPTH)
