"""A model's inputs, from a file or generated."""

import math
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import onnx

from opverify.errors import InvalidCase, unknown
from opverify.oracle.core.limits import Limits
from opverify.types.dtypes import Array, is_float

_BYTE_VALUES = 256


def model_inputs(
    model: onnx.ModelProto, file: Path | None, dims: Mapping[str, int], seed: int, limits: Limits
) -> dict[str, Array]:
    """What `file` lacks is generated. Its arrays settle the symbolic dimensions that they have."""
    declared = {value.name: value.type.tensor_type for value in model.graph.input}
    symbols = {dim.dim_param for tensor_type in declared.values() for dim in tensor_type.shape.dim} - {""}
    if strangers := dims.keys() - symbols:
        raise InvalidCase("--dim", unknown("dimension", min(strangers), sorted(symbols)))
    arrays = {} if file is None else _read(file)
    lengths = dict(dims)
    for name, array in arrays.items():
        if name not in declared:
            raise InvalidCase(str(file), unknown("input", name, declared))
        _check(name, array, declared[name], lengths)

    constants = {tensor.name for tensor in model.graph.initializer}
    random = np.random.default_rng(seed)
    for name, tensor_type in declared.items():
        if name not in arrays and name not in constants:
            shape = _shape(name, tensor_type, lengths)
            limits.check("max_elements", math.prod(shape), f"input {name}", "elements")
            arrays[name] = _generate(model, name, _dtype(name, tensor_type), shape, random)
    return arrays


def _read(file: Path) -> dict[str, Array]:
    try:
        with np.load(file) as archive:
            return dict(archive)
    except (ValueError, TypeError, EOFError, zipfile.BadZipFile):
        raise InvalidCase(
            str(file), "not an .npz of plain arrays; write one with numpy.savez(file, name=array)"
        ) from None


def _dtype(name: str, tensor_type: onnx.TypeProto.Tensor) -> np.dtype[np.generic]:
    if tensor_type.elem_type in (onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING):
        raise InvalidCase(f"input {name}", "only inputs that are tensors of numbers are covered")
    return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(tensor_type.elem_type))


def _check(name: str, array: Array, tensor_type: onnx.TypeProto.Tensor, lengths: dict[str, int]) -> None:
    """Also notes in `lengths` the symbolic dimensions that the array settles."""
    if array.dtype != _dtype(name, tensor_type):
        raise InvalidCase(
            f"input {name}", f"the model takes {_dtype(name, tensor_type)}, and the file holds {array.dtype}"
        )
    if not tensor_type.HasField("shape"):
        return
    wanted = [_settle(dim, length, lengths) for dim, length in zip(tensor_type.shape.dim, array.shape, strict=False)]
    if len(tensor_type.shape.dim) != array.ndim or wanted != list(array.shape):
        spelt = ", ".join(str(dim.dim_param or dim.dim_value) for dim in tensor_type.shape.dim)
        raise InvalidCase(f"input {name}", f"the model takes [{spelt}], and the file holds {list(array.shape)}")


def _settle(dim: onnx.TensorShapeProto.Dimension, given: int, lengths: dict[str, int]) -> int:
    """The length that `dim` asks for. An open one, or a symbol that has none yet, takes the `given` length."""
    if dim.dim_param:
        return lengths.setdefault(dim.dim_param, given)
    return dim.dim_value if dim.dim_value > 0 else given


def _shape(name: str, tensor_type: onnx.TypeProto.Tensor, lengths: Mapping[str, int]) -> list[int]:
    dims = tensor_type.shape.dim
    if missing := [dim.dim_param for dim in dims if dim.dim_param and dim.dim_param not in lengths]:
        flags = " ".join(f"--dim {symbol}=N" for symbol in dict.fromkeys(missing))
        raise InvalidCase(f"input {name}", f"its shape is symbolic; give {flags}, or the input in --inputs")
    if not tensor_type.HasField("shape") or any(not dim.dim_param and dim.dim_value <= 0 for dim in dims):
        raise InvalidCase(f"input {name}", "the model leaves its shape open; give the input in --inputs")
    return [lengths[dim.dim_param] if dim.dim_param else dim.dim_value for dim in dims]


def _generate(
    model: onnx.ModelProto, name: str, dtype: np.dtype[np.generic], shape: list[int], random: np.random.Generator
) -> Array:
    if "mask" in name.lower():
        return np.ones(shape, dtype)
    if is_float(dtype.name):
        return np.asarray(random.standard_normal(shape)).astype(dtype)
    # Token ids may be as large as the table that they look up. Other integers are pixels, or a harmless 0 or 1.
    end = min(_table_lengths(model, name), default=_BYTE_VALUES if dtype.name == "uint8" else 2)
    return np.asarray(random.integers(0, end, shape)).astype(dtype)


def _table_lengths(model: onnx.ModelProto, indices: str) -> Iterator[int]:
    """For each Gather that looks `indices` up in a constant, a length that they may safely stay below."""
    shapes = {tensor.name: tensor.dims for tensor in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type == "Gather" and node.input[1:] == [indices] and shapes.get(node.input[0]):
            shape = shapes[node.input[0]]
            is_along_first_axis = not node.attribute or node.attribute[0].i == 0
            yield shape[0] if is_along_first_axis else min(shape)
