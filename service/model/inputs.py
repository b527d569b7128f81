"""A model's inputs, from a file or generated."""

import math
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx

from opverify.errors import InvalidCase, unknown
from opverify.oracle.core.limits import Limits
from opverify.types.dtypes import Array, is_float


def model_inputs(
    model: onnx.ModelProto, file: Path | None, dims: Mapping[str, int], seed: int, limits: Limits
) -> dict[str, Array]:
    """What `file` lacks is generated. Its arrays settle the symbolic dimensions that they have."""
    declared = {value.name: value.type.tensor_type for value in model.graph.input}
    symbols = {dim.dim_param for kind in declared.values() for dim in kind.shape.dim} - {""}
    for name in dims.keys() - symbols:
        raise InvalidCase("--dim", unknown("dimension", name, sorted(symbols)))
    arrays, lengths = {} if file is None else _read(file), dict(dims)
    for name, array in arrays.items():
        if name not in declared:
            raise InvalidCase(str(file), unknown("input", name, declared))
        _check(name, array, declared[name], lengths)

    constants, random = {tensor.name for tensor in model.graph.initializer}, np.random.default_rng(seed)
    for name, kind in declared.items():
        if name not in arrays and name not in constants:
            shape = _shape(name, kind, lengths)
            limits.check("max_elements", math.prod(shape), f"input {name}", "elements")
            arrays[name] = _generate(model, name, _dtype(name, kind), shape, random)
    return arrays


def _read(file: Path) -> dict[str, Array]:
    try:
        with np.load(file) as archive:
            return dict(archive)
    except (ValueError, TypeError, EOFError, zipfile.BadZipFile):
        raise InvalidCase(
            str(file), "not an .npz of plain arrays; write one with numpy.savez(file, name=array)"
        ) from None


def _dtype(name: str, kind: onnx.TypeProto.Tensor) -> np.dtype[np.generic]:
    if kind.elem_type in (onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING):
        raise InvalidCase(f"input {name}", "only inputs that are tensors of numbers are covered")
    return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type))


def _check(name: str, array: Array, kind: onnx.TypeProto.Tensor, lengths: dict[str, int]) -> None:
    if array.dtype != _dtype(name, kind):
        raise InvalidCase(f"input {name}", f"the model takes {_dtype(name, kind)}, and the file holds {array.dtype}")
    if not kind.HasField("shape"):
        return
    wanted = [
        lengths.setdefault(dim.dim_param, length) if dim.dim_param else dim.dim_value if dim.dim_value > 0 else length
        for dim, length in zip(kind.shape.dim, array.shape, strict=False)
    ]
    if len(kind.shape.dim) != array.ndim or wanted != list(array.shape):
        spelt = ", ".join(str(dim.dim_param or dim.dim_value) for dim in kind.shape.dim)
        raise InvalidCase(f"input {name}", f"the model takes [{spelt}], and the file holds {list(array.shape)}")


def _shape(name: str, kind: onnx.TypeProto.Tensor, lengths: Mapping[str, int]) -> list[int]:
    dims = kind.shape.dim
    if missing := [dim.dim_param for dim in dims if dim.dim_param and dim.dim_param not in lengths]:
        flags = " ".join(f"--dim {symbol}=N" for symbol in dict.fromkeys(missing))
        raise InvalidCase(f"input {name}", f"its shape is symbolic; give {flags}, or the input in --inputs")
    if not kind.HasField("shape") or any(not dim.dim_param and dim.dim_value <= 0 for dim in dims):
        raise InvalidCase(f"input {name}", "the model leaves its shape open; give the input in --inputs")
    return [lengths[dim.dim_param] if dim.dim_param else dim.dim_value for dim in dims]


def _generate(
    model: onnx.ModelProto, name: str, dtype: np.dtype[np.generic], shape: list[int], random: np.random.Generator
) -> Array:
    if "mask" in name.lower():
        return np.ones(shape, dtype)
    if is_float(dtype.name):
        return np.asarray(random.standard_normal(shape)).astype(dtype)
    # Token ids may be as large as the table that they look up; other integers stay harmless.
    tables = {tensor.name: tensor.dims for tensor in model.graph.initializer}
    lookups = (node for node in model.graph.node if node.op_type == "Gather" and node.input[1:] == [name])
    rows = [
        min(tables[node.input[0]]) if node.attribute and node.attribute[0].i else tables[node.input[0]][0]
        for node in lookups
        if tables.get(node.input[0])
    ]
    return np.asarray(random.integers(0, min(rows, default=256 if dtype.name == "uint8" else 2), shape)).astype(dtype)
