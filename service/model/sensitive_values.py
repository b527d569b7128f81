"""Finds the values of a model whose rounding errors the next node magnifies."""

from dataclasses import dataclass, replace

from opverify.service.model.exact import Oracle
from opverify.service.model.experiments import honest_computes
from opverify.service.model.measures import relative_error
from opverify.service.model.reference import Reference
from opverify.service.model.values import Unrounded, Value, dtype_of, exact_values, is_tensor
from opverify.service.model.visit import Visit
from opverify.types.dtypes import is_float

_MOST_DRIFT = 0.01
"""Between sensitive values, honest rounding leaves a run within this of the exact one."""
_STEPS = ("Round", "Floor", "Ceil", "Sign")
"""Like the operators that make integers of floats, they magnify an error only now and then."""
_NO_DECISION = ("Shape", "Size", "QuantizeLinear")
"""The first two read no element. The last ends a pattern that runtimes fuse, so its input may never exist."""


@dataclass(frozen=True)
class _Twinned(Unrounded):
    noisy: Value
    """What honest rounding has made of it since the last sensitive values."""


def sensitive_values(reference: Reference, oracle: Oracle) -> dict[str, str]:
    """The dtype of each, by its name. They are results of nodes outside any branch or loop."""
    honest, written, sensitive = honest_computes(oracle)[0], set[str](), dict[str, str]()

    def compute(visit: Visit) -> list[Value]:
        exact = oracle.exact(visit)
        twins = [each.noisy if isinstance(each, _Twinned) else each for each in visit.inputs]
        noisy = None if _decides(visit, exact) else honest(replace(visit, inputs=twins))
        if noisy is None or any(map(_has_drifted, noisy, exact)):
            named = zip(visit.node.input, visit.inputs, strict=True)
            sensitive.update({name: dtype_of(each) for name, each in named if name in written and _is_float(each)})
            noisy = honest(visit)
        if not visit.path:
            written.update(visit.output_names)
        return list(map(_twinned, exact, noisy))

    reference.scenario.run(lambda inputs, name: reference.walk.run(inputs, compute, name).values)
    return sensitive


def _is_float(value: Value) -> bool:
    return is_tensor(value) and is_float(dtype_of(value))


def _decides(visit: Visit, outputs: list[Value]) -> bool:
    if visit.op in _NO_DECISION or not any(map(_is_float, visit.inputs)):
        return False
    return visit.op in _STEPS or not all(map(_is_float, outputs))


def _has_drifted(noisy: Value, exact: Value) -> bool:
    if not (_is_float(noisy) and _is_float(exact)):
        return False
    return relative_error(exact_values(noisy), exact_values(exact), dtype_of(exact)) > _MOST_DRIFT


def _twinned(exact: Value, noisy: Value) -> Value:
    return _Twinned(exact.values, exact.dtype, noisy) if isinstance(exact, Unrounded) else exact
