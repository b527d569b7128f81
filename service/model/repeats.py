"""Exporters repeat the same few sums on shapes thousands of times. This finds such repeats."""

from collections.abc import Iterable

import numpy as np

from opverify.service.model.values import Value, dtype_of, exact_values, is_tensor
from opverify.service.model.visit import Compute, Visit

_MOST_ELEMENTS = 64


def remembering(compute: Compute) -> Compute:
    known: dict[tuple[object, ...], list[Value]] = {}

    def remembered(visit: Visit) -> list[Value]:
        if (content := small_content(visit)) is None:
            return compute(visit)
        if content in known:
            return known[content]
        outputs = compute(visit)
        if are_small(outputs):
            known[content] = outputs
        return outputs

    return remembered


def small_content(visit: Visit) -> tuple[object, ...] | None:
    """Equal for visits that ask for the same. None unless their inputs are small."""
    if visit.op in ("Shape", "Size") and is_tensor(visit.inputs[0]):
        return (*visit.form, dtype_of(visit.inputs[0]), exact_values(visit.inputs[0]).shape)
    if not are_small(each for each in visit.inputs if each is not None):
        return None
    return (*visit.form, *(each if each is None else (each.dtype, each.shape, each.tobytes()) for each in visit.inputs))


def are_small(values: Iterable[Value]) -> bool:
    return all(isinstance(each, np.ndarray) and each.size <= _MOST_ELEMENTS for each in values)
