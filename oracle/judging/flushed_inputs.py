"""The NaN that a device makes of an infinite result, when it flushes a subnormal factor to 0.

No bound reaches from an infinity to a NaN, so the case is computed again with its subnormal inputs flushed.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from opverify.caching import cached_property
from opverify.errors import InvalidCase
from opverify.oracle.compute.chunks import Chunk, anywhere, split, within
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.operator import Operator, resolve
from opverify.types.dtypes import SMALL_FLOATS, Array, is_float, is_subnormal
from opverify.types.tensor import Tensor


class FlushedInputs:
    def __init__(self, operator: Operator) -> None:
        self._operator = operator

    def accepting_their_nans(self, answer: Answer, position: int) -> Answer:
        if not _can_flush(answer.type.dtype):
            return answer

        def block(chunk: Chunk, bounded: bool) -> Block:
            exact = answer.block(chunk, bounded)
            return exact.also_accepting(partial(self._is_their_nan, position, chunk, exact.values))

        return replace(answer, block=block)

    def _is_their_nan(self, position: int, chunk: Chunk, exact: Array, actual: Array) -> Array:
        became_nan = np.asarray(np.isinf(exact) & np.isnan(actual))
        if not became_nan.any() or self._answers is None:
            return np.zeros_like(became_nan)
        return np.asarray(became_nan & np.isnan(self._answers[position].block(chunk, False).values))

    @cached_property
    def _answers(self) -> list[Answer] | None:
        """None if flushing changes nothing, or leaves a case that is invalid or has other shapes."""
        node = self._operator.node
        if not any(_has_subnormals(each) for each in node.inputs if each):
            return None
        inputs = [_flushed(each) if each and _has_subnormals(each) else each for each in node.inputs]
        try:
            flushed = resolve(node.case.model_copy(update={"inputs": inputs}), node.limits).under(node.readings)
            return flushed.answers() if flushed.outputs == self._operator.outputs else None
        except InvalidCase:
            return None


def _can_flush(dtype: str) -> bool:
    """No device flushes the small floats, since shaders make their bits themselves."""
    return is_float(dtype) and dtype not in SMALL_FLOATS


def _has_subnormals(tensor: Tensor) -> bool:
    return _can_flush(tensor.dtype) and anywhere(tensor.numpy(), is_subnormal)


def _flushed(tensor: Tensor) -> Tensor:
    values = tensor.numpy().copy()
    for chunk in split(values.shape):
        part = within(values, chunk)
        part[is_subnormal(part)] *= 0
    return Tensor.from_numpy(values)
