"""Writes the few nodes that take one node's place."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from opverify.service.model.graphs import first_output


class Fragment:
    def __init__(self, replaced: onnx.NodeProto, purpose: str) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.prefix = f"{first_output(replaced)}/{purpose}"

    def add(self, op: str, *inputs: str, output: str | None = None, **attributes: Any) -> str:
        """Returns the name of the new node's output."""
        name = f"{self.prefix}/{op}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [output or name], name, **attributes))
        return output or name

    def constant(self, value: Any, dtype: Any = np.int64) -> str:
        return self.add("Constant", value=numpy_helper.from_array(np.asarray(value, dtype)))

    def cast(self, name: str, dtype: Any, output: str | None = None) -> str:
        return self.add("Cast", name, output=output, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
