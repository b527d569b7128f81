"""The inputs that a user gives for a model."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
from numpy.lib.npyio import NpzFile

from opverify.errors import InvalidCase, unknown
from opverify.types.dtypes import Array

Declared = onnx.TypeProto.Tensor


def given_inputs(file: Path, declared: Mapping[str, Declared], lengths: dict[str, int]) -> dict[str, Array]:
    """Also notes in `lengths` the symbolic dimensions that the arrays settle."""
    with file.open("rb") as stream:
        try:
            # A member that is not an .npy file comes as bytes, which its dtype then gives away.
            arrays = {name: np.asarray(member) for name, member in NpzFile(stream).items()}
        except Exception:
            # On a damaged archive zipfile, zlib and numpy raise nearly every kind of error.
            advice = "damaged, or not an .npz of plain arrays; write one with numpy.savez(file, name=array)"
            raise InvalidCase(str(file), advice) from None
    for name, array in arrays.items():
        if name not in declared:
            raise InvalidCase(str(file), unknown("input", name, declared))
        _check(name, array, declared[name], lengths)
    return arrays


def input_dtype(name: str, declared: Declared) -> np.dtype[np.generic]:
    if declared.elem_type in (onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING):
        raise InvalidCase(f"input {name}", "only inputs that are tensors of numbers are covered")
    return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type))


def symbols_of(name: str, declared: Declared) -> list[str | int]:
    """For each axis its fixed length or its symbol. One that has neither is called as in "x[0]"."""
    dims = enumerate(declared.shape.dim)
    return [dim.dim_value if dim.dim_value > 0 else dim.dim_param or f"{name}[{axis}]" for axis, dim in dims]


def _check(name: str, array: Array, declared: Declared, lengths: dict[str, int]) -> None:
    if array.dtype != (dtype := input_dtype(name, declared)):
        raise InvalidCase(f"input {name}", f"the model takes {dtype}, and the file holds {array.dtype}")
    if not declared.HasField("shape"):
        return
    symbols = symbols_of(name, declared)
    pairs = zip(symbols, array.shape, strict=False)
    wanted = [lengths.setdefault(each, length) if isinstance(each, str) else each for each, length in pairs]
    if len(symbols) != array.ndim or wanted != list(array.shape):
        spelt = ", ".join(map(str, symbols))
        raise InvalidCase(f"input {name}", f"the model takes [{spelt}], and the file holds {list(array.shape)}")
