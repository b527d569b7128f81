"""What the exact run saw at each node, without the values: enough to tell a runtime what is coming."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from opverify.service.model.repeats import are_small, small_content
from opverify.service.model.values import Value, dtype_of, exact_values, is_tensor
from opverify.service.model.visit import Visit
from opverify.types.tensor import TensorType

_LARGEST_KEPT_BYTES = 1024


@dataclass(frozen=True)
class Outline:
    visit: Visit
    """Of its inputs only the small constants are left."""
    inputs: list[TensorType | None]
    outputs: list[TensorType | None]
    """None for an omitted one, and for what is no tensor."""
    content: tuple[object, ...] | None
    """Its `small_content`, if it computes with shapes."""
    lengths: list[Value]
    """The outputs of such a node, which other runs are likely to share."""

    @classmethod
    def of(cls, visit: Visit, outputs: list[Value]) -> Self:
        kept = [
            value.copy() if position in visit.constants and _is_small(value) else None
            for position, value in enumerate(visit.inputs)
        ]
        content = (
            small_content(visit) if are_small(outputs) and all(each.dtype == np.int64 for each in outputs) else None
        )
        light = replace(visit, inputs=kept, sources=set())
        return cls(light, types_of(visit.inputs), types_of(outputs), content, outputs if content else [])


def types_of(values: list[Value]) -> list[TensorType | None]:
    return [
        TensorType.model_construct(dtype=dtype_of(each), shape=exact_values(each).shape) if is_tensor(each) else None
        for each in values
    ]


def _is_small(value: Value) -> bool:
    return isinstance(value, np.ndarray) and value.nbytes <= _LARGEST_KEPT_BYTES
