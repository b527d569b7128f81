"""Finds the values of a model whose errors the next node magnifies."""

from dataclasses import dataclass, replace

import numpy as np

from opverify.service.model.exact import Oracle
from opverify.service.model.experiments import rounded_once
from opverify.service.model.holding import Cuts, Holdable
from opverify.service.model.measures import misfit, relative_error
from opverify.service.model.reference import Reference
from opverify.service.model.values import Unrounded, Value, dtype_of, exact_values, is_tensor
from opverify.service.model.visit import Compute, Visit
from opverify.types.dtypes import is_float

_MOST_DRIFT = 0.01
"""Between sensitive values, the noise leaves a run within this of the exact one."""
_STEPS = ("Round", "Floor", "Ceil", "Sign")
"""Like the operators that make integers of floats, they magnify an error only now and then."""
_NO_DECISION = ("Shape", "Size", "QuantizeLinear")
"""The first two read no element. The last ends a pattern that runtimes fuse, so its input may never exist."""


@dataclass(frozen=True)
class _Twinned(Unrounded):
    noisy: Value
    """What the noise has made of it since the last sensitive values."""


def sensitive_values(reference: Reference, oracle: Oracle, with_noise: Compute, holdable: Holdable) -> Cuts:
    """Runs the model exactly and, beside that, by `with_noise`. Where the two part, the noisy run starts afresh."""
    random, sensitive = np.random.default_rng(0), dict[str, str]()

    def afresh(value: Value) -> Value:
        return rounded_once(value, random)

    def compute(visit: Visit) -> list[Value]:
        exact = oracle.exact(visit)
        twins = [each.noisy if isinstance(each, _Twinned) else each for each in visit.inputs]
        noisy = list(map(afresh, exact)) if _decides(visit, exact) else with_noise(replace(visit, inputs=twins))
        if _decides(visit, exact) or any(map(_has_drifted, noisy, exact)):
            keys, named = holdable[visit.path], zip(visit.node.input, visit.inputs, strict=True)
            # To hold a value that its dtype cannot would hide the overflow.
            cuts = {keys[name]: dtype_of(each) for name, each in named if name in keys and _fits_a_float(each)}
            sensitive.update(cuts)
            noisy = list(map(afresh, exact)) if cuts else noisy
        return list(map(_twinned, exact, noisy))

    def run_pass(inputs: dict[str, Value], name: str) -> dict[str, Value]:
        twinned = {key: _twinned(each, afresh(each)) for key, each in inputs.items()}
        return reference.walk.run(twinned, compute, name).values

    reference.scenario.run(run_pass)
    return sensitive


def _is_float(value: Value) -> bool:
    return is_tensor(value) and is_float(dtype_of(value))


def _fits_a_float(value: Value) -> bool:
    return _is_float(value) and not ((found := misfit(value)) and found.is_overflow)


def _decides(visit: Visit, outputs: list[Value]) -> bool:
    if visit.op in _NO_DECISION or not any(map(_is_float, visit.inputs)):
        return False
    return visit.op in _STEPS or not all(map(_is_float, outputs))


def _has_drifted(noisy: Value, exact: Value) -> bool:
    if not (_is_float(noisy) and _is_float(exact)):
        return False
    return relative_error(exact_values(noisy), exact_values(exact), dtype_of(exact)) > _MOST_DRIFT


def _twinned(exact: Value, noisy: Value) -> Value:
    if not (isinstance(exact, Unrounded) or isinstance(noisy, Unrounded)):
        return exact
    if exact_values(noisy).shape != exact_values(exact).shape:
        # Later nodes would refuse it beside values of the right shape.
        return exact
    return _Twinned(exact_values(exact).astype(np.float64, copy=False), dtype_of(exact), noisy)
