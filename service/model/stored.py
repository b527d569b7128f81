"""A model as a light graph whose weights stay in a file.

That lifts protobuf's limit of 2 GB, keeps the weights out of memory, and makes a changed copy of the graph cheap.
"""

import math
import mmap
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import BinaryIO

import numpy as np
import onnx
import onnx.inliner
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

from opverify.errors import InvalidCase, quote
from opverify.formats.onnx_model import opsets_of, require_text_names
from opverify.oracle.core.limits import Limits
from opverify.service.model.graphs import all_tensors
from opverify.service.model.source import Source
from opverify.types.dtypes import NUMPY_DTYPES, Array
from opverify.types.packing import from_bytes, packed_size

_WEIGHTS = "weights.bin"
_LARGEST_INLINE_BYTES = 1024
"""Shapes and axes stay in the graph, where a runtime's shape inference looks for them."""
_ALIGNMENT = 64


class Model:
    def __init__(self, proto: onnx.ModelProto, folder: Path, limits: Limits, has_data_file: bool = False) -> None:
        """`folder` holds the external data. `has_data_file` says that the user's model had such data too."""
        self.proto, self.folder, self.limits, self.has_data_file = proto, folder, limits, has_data_file
        self.opsets = opsets_of(proto)

    def copy(self) -> "Model":
        """With a graph of its own, and the same weights."""
        proto = onnx.ModelProto()
        proto.CopyFrom(self.proto)
        return Model(proto, self.folder, self.limits, self.has_data_file)

    def with_graph(self, graph: onnx.GraphProto) -> onnx.ModelProto:
        """Another graph under this model's opsets. Its initializers need not be listed among its inputs."""
        version = max(self.proto.ir_version, onnx.IR_VERSION_2019_1_22)
        return helper.make_model(graph, opset_imports=self.proto.opset_import, ir_version=version)

    def array(self, tensor: onnx.TensorProto | onnx.SparseTensorProto) -> Array:
        try:
            if isinstance(tensor, onnx.SparseTensorProto):
                return self._dense(tensor)
            if tensor.data_location != onnx.TensorProto.EXTERNAL:
                return numpy_helper.to_array(tensor)
            return from_bytes(self._content(tensor), _dtype(tensor), math.prod(tensor.dims)).reshape(tensor.dims)
        except (ValueError, TypeError, IndexError, KeyError) as problem:
            name = tensor.values.name if isinstance(tensor, onnx.SparseTensorProto) else tensor.name
            raise InvalidCase(f"tensor {quote(name)}", f"it cannot be read: {problem}") from None

    def as_file(self) -> Path:
        """The graph written beside the weights, for a runtime to open."""
        with tempfile.NamedTemporaryFile(dir=self.folder, suffix=".onnx", delete=False) as file:
            file.write(self.proto.SerializeToString())
        return Path(file.name)

    def save(self, file: Path) -> None:
        """As the user's model was saved: in one file, or with the weights in `data_file_of(file)`."""
        saved = self.copy().proto
        external = [each for each in all_tensors(saved.graph) if each.data_location == onnx.TensorProto.EXTERNAL]
        if self.has_data_file:
            with data_file_of(file).open("wb") as weights:
                for tensor in external:
                    _append(weights, tensor, self._content(tensor))
        else:
            for tensor in external:
                tensor.raw_data = self._content(tensor).tobytes()
                tensor.ClearField("data_location")
                tensor.ClearField("external_data")
        file.write_bytes(saved.SerializeToString())

    def _content(self, tensor: onnx.TensorProto) -> Array:
        return _external_bytes(tensor, self.folder / _entries(tensor)["location"])

    def _dense(self, sparse: onnx.SparseTensorProto) -> Array:
        self.limits.check("max_elements", math.prod(sparse.dims), f"tensor {quote(sparse.values.name)}", "elements")
        values, indices = self.array(sparse.values), self.array(sparse.indices)
        dense = np.zeros(sparse.dims, values.dtype)
        # The indices are either flat, or a row of coordinates for each value.
        dense.flat[indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), dense.shape)] = values
        return dense


def data_file_of(file: Path) -> Path:
    return file.with_name(f"{file.name}.data")


def read_graph(file: Path) -> onnx.ModelProto:
    """Without its external data."""
    try:
        proto = onnx.load(file, format="protobuf", load_external_data=False)
        require_text_names(proto)
        return proto
    except (DecodeError, ValueError) as problem:
        raise InvalidCase(file.name, f"not a usable ONNX model: {problem}") from None


@contextmanager
def open_model(source: Source, limits: Limits) -> Iterator[Model]:
    """The weights are copied to a temporary folder. Local functions are inlined."""
    with tempfile.TemporaryDirectory(prefix="opverify-", ignore_cleanup_errors=True) as folder:
        yield _stored(source, Path(folder), limits)


def _stored(source: Source, folder: Path, limits: Limits) -> Model:
    proto = read_graph(source.file)
    if not proto.graph.node:
        raise InvalidCase(str(source.file), "the model has no nodes")
    if proto.functions:
        proto = onnx.inliner.inline_local_functions(proto)
    data_file, has_data_file = cache(source.data_file), False
    with (folder / _WEIGHTS).open("wb") as weights:
        for tensor in all_tensors(proto.graph):
            if tensor.data_location == onnx.TensorProto.EXTERNAL:
                has_data_file = True
                content = _external_bytes(tensor, data_file(_entries(tensor).get("location", "")))
            else:
                content = np.frombuffer(tensor.raw_data, np.uint8)
            if content.size > _LARGEST_INLINE_BYTES and _dtype(tensor) in NUMPY_DTYPES:
                _append(weights, tensor, content)
            elif tensor.data_location == onnx.TensorProto.EXTERNAL:
                tensor.raw_data = content.tobytes()
                tensor.ClearField("data_location")
                tensor.ClearField("external_data")
    # A message never gives its memory back, so only a new one is light.
    return Model(onnx.load_model_from_string(proto.SerializeToString()), folder, limits, has_data_file)


def _dtype(tensor: onnx.TensorProto) -> str:
    is_known = tensor.data_type in helper.get_all_tensor_dtypes()
    return helper.tensor_dtype_to_np_dtype(tensor.data_type).name if is_known else "unknown"


def _entries(tensor: onnx.TensorProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in tensor.external_data}


def _external_bytes(tensor: onnx.TensorProto, file: Path) -> Array:
    """Mapped for just as long as the array lives, so that weights leave memory once their node is done."""
    written_offset = _entries(tensor).get("offset") or "0"
    if _dtype(tensor) not in NUMPY_DTYPES or not written_offset.isdecimal() or min(tensor.dims, default=0) < 0:
        raise InvalidCase(f"tensor {quote(tensor.name)}", "its type, shape or offset is not valid for external data")
    offset, length = int(written_offset), packed_size(_dtype(tensor), math.prod(tensor.dims))
    if offset + length > file.stat().st_size:
        raise InvalidCase(f"tensor {quote(tensor.name)}", "its external data ends early; is the download whole?")
    if not length:
        return np.zeros(0, np.uint8)
    lead = offset % mmap.ALLOCATIONGRANULARITY
    with file.open("rb") as opened:
        mapped = mmap.mmap(opened.fileno(), lead + length, access=mmap.ACCESS_READ, offset=offset - lead)
    return np.frombuffer(mapped, np.uint8, length, lead)


def _append(weights: BinaryIO, tensor: onnx.TensorProto, content: Array) -> None:
    """Writes the tensor's bytes to `weights`, and makes it point there."""
    weights.write(bytes(-weights.tell() % _ALIGNMENT))
    entries = {"location": Path(weights.name).name, "offset": str(weights.tell()), "length": str(content.size)}
    weights.write(content.data)
    tensor.ClearField("raw_data")
    tensor.ClearField("external_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=value)
