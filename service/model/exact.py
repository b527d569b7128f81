"""Computes nodes with the oracle: without rounding, or as an ideal runtime would."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache

import numpy as np

from opverify.errors import InvalidCase, LimitExceeded, NotCovered, OpverifyError, quote
from opverify.oracle.core.operator import Operator, resolve
from opverify.service.model.repeats import remembering
from opverify.service.model.values import ROUNDED_DTYPES, UNKNOWN, Unrounded, Value, dtype_of, exact_values, is_tensor
from opverify.service.model.visit import Visit
from opverify.service.workers.pool import WorkerPool
from opverify.spec.schemas import Schema, allowed_dtypes, find_schema
from opverify.types.dtypes import Array, float_info, round_floats

_STAND_IN = "opverify.service.model.stand_in:StandIn"
_MOST_SIZES = 8
"""A float32 tensor this small may hold sizes or scales, as for Resize. Shapes depend on their rounding, so it stays."""


class UnsuitableInputs(InvalidCase):
    """A node that neither the oracle nor any stand-in can run on what it was given."""

    def __init__(self, visit: Visit, cause: str) -> None:
        super().__init__(f"{visit.op} {quote(visit.name)}", cause)
        self.key = visit.key


class Oracle:
    """Its methods are Computes."""

    def __init__(self, timeout: float) -> None:
        self._stand_in = WorkerPool(_STAND_IN, size=1, timeout=timeout)
        self.exact = remembering(self._exact)
        self.ideal = remembering(self._ideal)

    def close(self) -> None:
        self._stand_in.close()

    def _ideal(self, visit: Visit) -> list[Value]:
        """Each result is rounded once, to its own dtype."""
        try:
            return [answer.rounded() for answer in resolve(visit.case(), visit.model.limits).answers()]
        except InvalidCase as refusal:
            return self._without_oracle(visit, refusal)

    def _exact(self, visit: Visit) -> list[Value]:
        with suppress(InvalidCase):
            schema = find_schema(visit.op, visit.opset)
            if visit.op != "BitCast":
                return _unrounded(resolve(visit.case(_widened(visit, schema)), visit.model.limits), visit)
        return self._ideal(visit)

    def _without_oracle(self, visit: Visit, refusal: InvalidCase) -> list[Value]:
        """So that the nodes after it can still be checked."""
        if not any(each is UNKNOWN for each in visit.inputs):
            with suppress(OpverifyError):
                return list(self._stand_in.call("compute", *visit.own_model()))
        if isinstance(refusal, NotCovered | LimitExceeded):
            return [UNKNOWN] * len(visit.output_names)
        raise UnsuitableInputs(visit, str(refusal))


def _type_names(formals: Sequence[Schema.FormalParameter], count: int) -> list[str]:
    return [formals[min(position, len(formals) - 1)].type_str for position in range(count if formals else 0)]


@lru_cache(maxsize=1024)
def _widest_floats(schema: Schema, count: int) -> list[str | None]:
    """For each of `count` inputs, the widest float that it may be. None if it has no choice of floats."""
    choices = [set(allowed_dtypes(schema, name)) for name in _type_names(schema.inputs, count)]
    floats = [[each for each in ("float64", *reversed(ROUNDED_DTYPES)) if each in allowed] for allowed in choices]
    return [each[0] if len(each) > 1 else None for each in floats] + [None] * (count - len(floats))


def _widened(visit: Visit, schema: Schema) -> list[Value]:
    """The inputs in one float type that holds them, as far as the operator has one."""
    if not any(isinstance(each, Unrounded) for each in visit.inputs):
        return visit.inputs
    is_float = [is_tensor(each) and dtype_of(each) in ROUNDED_DTYPES for each in visit.inputs]
    widest = _widest_floats(schema, len(visit.inputs))
    allowed = {each for each, wanted in zip(widest, is_float, strict=True) if wanted and each}
    common = "float64" if allowed == {"float64"} else "float32"
    return [
        round_floats(exact_values(each), common if choice else dtype_of(each)) if wanted else each
        for each, choice, wanted in zip(visit.inputs, widest, is_float, strict=True)
    ]


def _unrounded(operator: Operator, visit: Visit) -> list[Value]:
    schema = operator.node.schema
    given = zip(_type_names(schema.inputs, len(visit.inputs)), visit.inputs, strict=False)
    own_dtypes = {name: dtype_of(value) for name, value in given if value is not None}
    positions = [position for position, name in enumerate(visit.node.output) if name]
    type_names = _type_names(schema.outputs, len(visit.node.output))
    outputs: list[Value] = []
    for position, answer in zip(positions, operator.answers(), strict=True):
        dtype = own_dtypes.get(type_names[position], answer.type.dtype)
        if dtype not in ROUNDED_DTYPES:
            outputs.append(answer.rounded())
        elif dtype == "float32" and answer.type.size <= _MOST_SIZES:
            outputs.append(round_floats(answer.unrounded(), dtype))
        else:
            outputs.append(Unrounded(answer.unrounded(), dtype))
    return outputs


def nudged(value: Value, roundings: Callable[[str], float], random: np.random.Generator) -> Value:
    """With a relative error of `roundings(dtype)` roundings. Whole numbers stay, since they may be counts."""
    if not is_tensor(value) or (dtype := dtype_of(value)) not in ROUNDED_DTYPES:
        return value
    values: Array = exact_values(value).astype(np.float64, copy=False)
    if dtype == "float32" and values.size <= _MOST_SIZES:
        return value
    errors = random.uniform(-1, 1, values.shape) * (roundings(dtype) * float(float_info(dtype).eps) / 2)
    with np.errstate(all="ignore"):
        return Unrounded(np.where(values == np.rint(values), values, values * (1 + errors)), dtype)
