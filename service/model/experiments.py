"""Runs a model again with one thing changed, to learn what its error comes from."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from opverify.service.model.exact import Oracle, UnsuitableInputs, nudged
from opverify.service.model.holding import is_held
from opverify.service.model.measures import misfit
from opverify.service.model.reference import Reference, worst
from opverify.service.model.values import Value, dtype_of, is_tensor, rounded
from opverify.service.model.visit import Compute, Visit, VisitId
from opverify.types.dtypes import is_float
from opverify.types.model import OutputError

_TRIES = 3
"""A rounding that tips a decision shows only now and then."""
_FLOAT32_ROUNDINGS = 16
"""What honest float32 sums lose in one node. A 16-bit result loses little more than its own last rounding."""


@dataclass(frozen=True)
class Trial:
    error: float
    """Of the worst output."""
    drift: float
    """At the watched node. It is infinite if the run did not get there."""


class Experiments:
    def __init__(self, reference: Reference, oracle: Oracle) -> None:
        self._reference, self._oracle = reference, oracle
        self._noisy: list[list[OutputError]] = []

    def with_exact(
        self, keys: Collection[str], otherwise: Compute, watched: VisitId | None = None, readers: Collection[str] = ()
    ) -> Trial:
        """With those nodes computed exactly, and so too the ones after them, until the values fit their dtype.

        A node's own last rounding goes only if the next takes its result unrounded. Those among `readers` do.
        """

        def compute(visit: Visit) -> list[Value]:
            is_reader = visit.key in readers and any(key in keys for key, _ in visit.sources)
            is_spared = visit.key in keys or is_reader or any(misfit(each) for each in visit.inputs)
            return self._oracle.exact(visit) if is_spared else otherwise(visit)

        return self.trial(compute, watched)

    def trial(self, compute: Compute, watched: VisitId | None) -> Trial:
        drifts = []

        def watching(visit: Visit) -> list[Value]:
            outputs = compute(visit)
            if visit.id == watched:
                drifts.append(self._reference.drift(visit, outputs) or 0.0)
            return outputs

        error = worst(self._errors(watching))
        return Trial(error, max(drifts, default=math.inf))

    def honest_errors(self) -> Iterator[list[OutputError]]:
        """Of the runs of `honest_computes`. Each is made when it is asked for."""
        for number, compute in enumerate(honest_computes(self._oracle)):
            if number == len(self._noisy):
                self._noisy.append(self._errors(compute))
            yield self._noisy[number]

    def error_from_inputs(self) -> float:
        """Without rounding, but with the float inputs and the embeddings off by one rounding.

        That measures how sensitive the model's function is, apart from how its graph computes it.
        """
        random = np.random.default_rng(0)
        compute = from_rounded_inputs(self._oracle, random)

        def run_pass(inputs: dict[str, Value], name: str) -> dict[str, Value]:
            moved = {key: each if is_held(key) else rounded_once(each, random) for key, each in inputs.items()}
            return self._reference.walk.run(moved, compute, name).values

        try:
            return worst(self._reference.errors(self._reference.scenario.run(run_pass)))
        except UnsuitableInputs:
            return math.inf

    def _errors(self, compute: Compute) -> list[OutputError]:
        try:
            return self._reference.errors_of(compute)
        except UnsuitableInputs as spoilt:
            return [OutputError(name=spoilt.field, relative_error=math.inf, has_other_shape=True)]


def rounded_once(value: Value, random: np.random.Generator) -> Value:
    """With a random error of that size."""
    return nudged(value, lambda dtype: 1, random)


def from_rounded_inputs(oracle: Oracle, random: np.random.Generator) -> Compute:
    """Exact, but for one rounding where floats enter the graph from a table, or after a held value."""

    def compute(visit: Visit) -> list[Value]:
        outputs = oracle.exact(visit)
        varying = [each for position, each in enumerate(visit.inputs) if position not in visit.constants]
        takes_floats = any(is_tensor(each) and is_float(dtype_of(each)) for each in varying)
        is_look_up = visit.op.rpartition(".")[2].startswith(("Gather", "Embed")) and not takes_floats
        is_entry = is_look_up or any(map(is_held, visit.node.input))
        return [rounded_once(each, random) for each in outputs] if is_entry else outputs

    return compute


def honest_computes(oracle: Oracle) -> list[Compute]:
    """For a few runs on which every node errs as little as a good kernel does."""
    return [partial(_with_noise, oracle, np.random.default_rng(seed)) for seed in range(_TRIES)]


def _with_noise(oracle: Oracle, random: np.random.Generator, visit: Visit) -> list[Value]:
    def roundings(dtype: str) -> float:
        return _FLOAT32_ROUNDINGS if dtype == "float32" else 1

    outputs = oracle.exact(visit)
    # Moving elements, or choosing among them, loses nothing.
    is_inexact = [is_tensor(each) and not _is_held_exactly(each) for each in outputs]
    pairs = zip(outputs, is_inexact, strict=True)
    return [rounded(nudged(each, roundings, random) if inexact else each) for each, inexact in pairs]


def _is_held_exactly(value: Value) -> bool:
    return isinstance(value, np.ndarray) or bool((rounded(value) == value.values).all())
