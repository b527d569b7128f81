"""Calls a Python function as a kernel."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from opverify.errors import Unsupported
from opverify.spec.attributes import resolve_attributes
from opverify.spec.schemas import find_schema, qualified_name
from opverify.types.case import Case
from opverify.types.dtypes import Array
from opverify.types.tensor import Tensor

Function = Callable[..., Any]
"""`function(*inputs, **attributes)` returns an array, or a tuple or list of them."""


def call(function: Function, case: Case, output_count: int | None = None) -> list[Array]:
    """Inputs are copies, None where omitted; attributes include the defaults.

    `output_count` is how many outputs are wanted, where the caller knows better than the case.
    """
    schema = find_schema(case.op, case.opset)
    inputs = [None if tensor is None else tensor.numpy().copy() for tensor in case.inputs]
    attributes = {
        name: value.numpy().copy() if isinstance(value, Tensor) else value
        for name, value in resolve_attributes(schema, case.attributes).items()
        if value is not None
    }
    # A function learns more about the node by having parameters of these names.
    offered = describe_node(case, output_count)
    parameters = inspect.signature(function).parameters if inspect.isfunction(function) else {}
    attributes |= {name: value for name, value in offered.items() if name in parameters}
    try:
        result = function(*inputs, **attributes)
    except NotImplementedError as refusal:
        raise Unsupported(str(refusal) or "the function raised NotImplementedError") from None
    outputs = result if isinstance(result, tuple | list) else [result]
    return [np.asarray(each) for each in outputs]


def describe_node(case: Case, output_count: int | None) -> dict[str, Any]:
    """What a kernel may want to know besides its inputs and attributes."""
    schema = find_schema(case.op, case.opset)
    count = output_count or case.output_count or len(case.output_names or []) or max(schema.min_output, 1)
    return {
        "op": qualified_name(schema),
        "opset": schema.since_version,
        "output_count": count,
        "output_names": case.output_names or [formal.name for formal in schema.outputs[:count]],
    }
