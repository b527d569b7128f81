"""Attributes that name a dtype by its number in ONNX's TensorProto."""

from collections.abc import Collection

from onnx import TensorProto, helper

from opverify.errors import NotCovered
from opverify.oracle.core.node import Node
from opverify.spec.schemas import allowed_dtypes
from opverify.types.dtypes import NUMPY_DTYPES

TYPE_CODES: dict[str, int] = {name: helper.np_dtype_to_tensor_dtype(dtype) for name, dtype in NUMPY_DTYPES.items()}
_DTYPES = {code: name for name, code in TYPE_CODES.items()}


def named_dtype(node: Node, name: str, allowed: Collection[str] | None = None) -> str | None:
    """None if the attribute is absent or 0. By default it must be a dtype that the output may have."""
    code = node.attributes.get(name)
    if not code:
        return None
    if code not in TensorProto.DataType.values():
        node.refuse(name, f"{code} is not the number of an ONNX type")
    if code not in _DTYPES:
        raise NotCovered(f"attributes.{name}", f"{TensorProto.DataType.Name(code)} tensors are not covered")
    return permitted(node, name, _DTYPES[code], allowed)


def permitted(node: Node, name: str, dtype: str, allowed: Collection[str] | None = None) -> str:
    allowed = allowed or allowed_dtypes(node.schema, node.schema.outputs[0].type_str)
    if dtype not in allowed:
        node.refuse(name, f"{dtype} is not allowed at this opset; use {', '.join(allowed)}")
    return dtype
