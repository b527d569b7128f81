"""Computes a model without rounding, on the first guess at its lengths that it takes."""

from itertools import chain

from opverify.errors import InvalidCase
from opverify.oracle.compute.blas import one_blas_thread
from opverify.service.model.exact import Oracle, UnsuitableInputs
from opverify.service.model.graphs import all_nodes
from opverify.service.model.pinning import pinned
from opverify.service.model.reference import Reference
from opverify.service.model.scenario import Scenario
from opverify.service.model.stored import Model
from opverify.service.model.walk import Walk

_EARLY_SHARE, _FEWEST_EARLY_NODES = 0.25, 10
"""A wrong length shows in a model's first layers. After a later refusal, larger inputs would only waste time."""


def exact_run(model: Model, scenario: Scenario, oracle: Oracle) -> Reference:
    """The result has the scenario that ran. Raises InvalidCase, about the given one, if the model takes none."""
    walk, refusals = Walk(pinned(model, scenario.seed)), []
    keys = [key for key, _ in all_nodes(walk.model.proto.graph)]
    early = keys[: max(int(_EARLY_SHARE * len(keys)), _FEWEST_EARLY_NODES)]
    for each in chain([scenario], scenario.with_other_guesses()):
        try:
            with one_blas_thread():
                return Reference(walk, each, oracle)
        except UnsuitableInputs as refusal:
            refusals.append(refusal.with_traceback(None))
            if refusal.key not in early:
                break
    lengths = ", ".join(f"{symbol}={length}" for symbol, length in scenario.lengths.items())
    advice = f"set other lengths with --dim (they were {lengths}), or " if lengths else ""
    cause = f"{refusals[0].cause}. The inputs may not suit the model: {advice}give real ones with --inputs"
    raise InvalidCase(refusals[0].field, cause)
