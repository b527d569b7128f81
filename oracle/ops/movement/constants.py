"""Outputs that follow from shapes and attributes alone: Shape, Size, Constant and ConstantOfShape."""

import numpy as np

from opverify.errors import InvalidCase, NotCovered
from opverify.oracle.core.answer import Answer
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.core.type_codes import permitted
from opverify.oracle.generation.generator import CaseGenerator, int64s
from opverify.oracle.ops.movement.rearrange import lengths
from opverify.types.case import Case
from opverify.types.dtypes import NUMPY_DTYPES
from opverify.types.tensor import Tensor

_INTEGER_CONSTANTS_SINCE = 9


class KnownValue(Operator):
    """The output is `value`, or its one element throughout."""

    since = 7

    def __init__(self, node: Node, value: Tensor, shape: tuple[int, ...] | None = None) -> None:
        super().__init__(node)
        self.value = value
        self.outputs = [node.output(value.dtype, value.shape if shape is None else shape)]

    def answers(self) -> list[Answer]:
        output, value = self.outputs[0], self.value.numpy()
        if value.size == 1:
            value = np.broadcast_to(value.reshape(()), output.shape)
        return [Answer.whole(output, value)]


class ShapeOrSize(KnownValue, ops=["Shape", "Size"]):
    def __init__(self, node: Node) -> None:
        data, attributes = node.input(0), node.attributes
        value = data.size if node.op == "Size" else data.shape[attributes.get("start") : attributes.get("end")]
        super().__init__(node, Tensor.from_numpy(np.array(value, np.int64)))

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        data = generator.tensor(generator.dtype(among=NUMPY_DTYPES), generator.shape(generator.rank(0)))
        ends = {name: generator.pick([None, None, 1, -1, 2, -2, 0, 10, -10]) for name in ("start", "end")}
        return generator.case([data], **ends)


class Constant(KnownValue, ops=["Constant"]):
    def __init__(self, node: Node) -> None:
        given = {name: value for name, value in node.attributes.items() if value is not None}
        if len(given) != 1:
            raise InvalidCase("attributes", f"Constant needs exactly one of {', '.join(sorted(node.attributes))}")
        ((name, value),) = given.items()
        if "string" in name:
            raise NotCovered(f"attributes.{name}", "string tensors are not covered")
        if name != "value":
            value = Tensor.from_numpy(np.array(value, np.float32 if "float" in name else np.int64))
        # Models of opsets 7 and 8 hold integer constants, though the schema of that time lists only floats.
        if node.version >= _INTEGER_CONSTANTS_SINCE:
            permitted(node, name, value.dtype)
        super().__init__(node, value)

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        forms = ["value"] * 4
        if generator.has("value_int"):
            forms += ["value_float", "value_floats", "value_int", "value_ints"]
        form = generator.pick(forms, "form")
        if form == "value":
            tensor = generator.tensor(generator.output_dtype(among=NUMPY_DTYPES), generator.shape(generator.rank(0)))
            return generator.case([], value=tensor)
        shape = [generator.integer(1, 9)] if form.endswith("s") else []
        value = generator.tensor("float32" if "float" in form else "int64", shape, ["ramp", "random", "wide"])
        return generator.case([], **{form: value.numpy().tolist()})


class ConstantOfShape(KnownValue, ops=["ConstantOfShape"]):
    def __init__(self, node: Node) -> None:
        value = node.attributes["value"] or Tensor.from_numpy(np.zeros(1, np.float32))
        if value.size != 1:
            node.refuse("value", f"must hold one element, not shape {list(value.shape)}")
        permitted(node, "value", value.dtype)
        super().__init__(node, value, lengths(node, "input"))

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        value = (
            None
            if generator.flag("no_value", one_in=6)
            else generator.tensor(generator.output_dtype(among=NUMPY_DTYPES), [1])
        )
        return generator.case([int64s(generator.shape(generator.rank(0)))], value=value)
