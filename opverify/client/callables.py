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


def call(function: Function, case: Case) -> list[Array]:
    """Inputs are copies, None where omitted; attributes include the defaults."""
    schema = find_schema(case.op, case.opset)
    inputs = [None if tensor is None else tensor.numpy().copy() for tensor in case.inputs]
    attributes = {
        name: value.numpy().copy() if isinstance(value, Tensor) else value
        for name, value in resolve_attributes(schema, case.attributes).items()
        if value is not None
    }
    # A function that serves several operators learns which this is by having parameters of these names.
    parameters = inspect.signature(function).parameters if inspect.isfunction(function) else {}
    if "op" in parameters:
        attributes["op"] = qualified_name(schema)
    if "opset" in parameters:
        attributes["opset"] = schema.since_version
    try:
        result = function(*inputs, **attributes)
    except NotImplementedError as refusal:
        raise Unsupported(str(refusal) or "the function raised NotImplementedError") from None
    outputs = result if isinstance(result, tuple | list) else [result]
    return [np.asarray(each) for each in outputs]
