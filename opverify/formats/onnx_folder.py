"""ONNX test folders: model.onnx beside test_data_set_*/, as `onnx.backend.test` writes them."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from onnx import numpy_helper

from opverify.errors import InvalidCase, NotCovered
from opverify.formats.entry import Entry, read_entry
from opverify.formats.onnx_model import node_fields, opsets_of, require_text_names
from opverify.types.dtypes import Array
from opverify.types.tensor import Tensor

MODEL = "model.onnx"


def data_sets(folder: Path) -> list[Path]:
    return sorted(folder.glob("test_data_set_*"))


def load_model(file: Path) -> onnx.ModelProto:
    """With its external data, which onnx refuses to read from outside the model's folder."""
    try:
        model = onnx.load(file, format="protobuf")
        require_text_names(model)
        return model
    except (DecodeError, onnx.checker.ValidationError, ValueError) as problem:
        raise InvalidCase(file.name, f"not a usable ONNX model: {problem}") from None


def read(file: Path) -> list[Entry]:
    model = load_model(file)
    sets = data_sets(file.parent)
    op = model.graph.node[0].op_type if len(model.graph.node) == 1 else ""
    name = file.absolute().parent.name
    return [
        read_entry(file, name if len(sets) == 1 else f"{name}/{each.name}", op, partial(_convert, model, each))
        for each in sets
    ]


def write(folder: Path, model: onnx.ModelProto, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
    data_set = folder / "test_data_set_0"
    data_set.mkdir(parents=True)
    onnx.save(model, folder / MODEL)
    for role, tensors, values in (("input", inputs, model.graph.input), ("output", outputs, model.graph.output)):
        for position, (tensor, value) in enumerate(zip(tensors, values, strict=True)):
            onnx.save_tensor(numpy_helper.from_array(tensor.numpy(), value.name), data_set / f"{role}_{position}.pb")


def _convert(model: onnx.ModelProto, data_set: Path) -> dict[str, Any]:
    graph = model.graph
    if len(graph.node) != 1:
        raise NotCovered("", f"a case is one node, and this model has {len(graph.node)}")
    if not all(value.type.HasField("tensor_type") for value in [*graph.input, *graph.output]):
        raise NotCovered("", "sequences, maps and optionals are not covered")
    arrays = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    fed = [value.name for value in graph.input if value.name not in arrays]
    arrays |= {name: _load(data_set / f"input_{position}.pb") for position, name in enumerate(fed)}
    expected = [_load(data_set / f"output_{position}.pb") for position in range(len(graph.output))]
    used = {f"input_{n}.pb" for n in range(len(fed))} | {f"output_{n}.pb" for n in range(len(expected))}
    if unused := sorted({file.name for file in data_set.glob("*put_*.pb")} - used):
        raise InvalidCase(f"{data_set.name}/{unused[0]}", "the model has no input or output for this file")
    opset = opsets_of(model).get(graph.node[0].domain or "ai.onnx")
    return node_fields(graph.node[0], opset, arrays) | {
        "constants": [position for position, name in enumerate(graph.node[0].input) if name and name not in fed],
        "expected": expected,
        "expected_tolerance": {"atol": 1e-7, "rtol": 1e-3},
    }


def _load(file: Path) -> Array:
    try:
        return numpy_helper.to_array(onnx.load_tensor(file), base_dir=str(file.parent))
    except (OSError, DecodeError, onnx.checker.ValidationError, ValueError, TypeError, KeyError) as problem:
        raise InvalidCase(f"{file.parent.name}/{file.name}", f"not a usable ONNX tensor: {problem}") from None
