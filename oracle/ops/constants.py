"""Outputs that follow from shapes and attributes alone: Shape, Size, Constant and ConstantOfShape."""

import numpy as np

from opverify.case import Case
from opverify.errors import InvalidCase, NotCovered
from opverify.tensor import Tensor
from oracle.answer import Answer
from oracle.dice import Dice, int64s
from oracle.node import Node
from oracle.operator import Operator
from oracle.ops.rearrange import lengths
from oracle.type_codes import permitted


class Known(Operator):
    """The output is `value`, or its one element throughout."""

    since = 7

    def __init__(self, node: Node, value: Tensor, shape: tuple[int, ...] | None = None) -> None:
        super().__init__(node)
        self.value = value
        self.outputs = [node.output(value.dtype, value.shape if shape is None else shape)]

    def answers(self) -> list[Answer]:
        (output,), value = self.outputs, self.value.numpy()
        return [Answer.whole(output, np.broadcast_to(value.reshape(()), output.shape) if value.size == 1 else value)]


class Extent(Known, ops=["Shape", "Size"]):
    def __init__(self, node: Node) -> None:
        data, attributes = node.input(0), node.attributes
        value = data.size if node.op == "Size" else data.shape[attributes.get("start") : attributes.get("end")]
        super().__init__(node, Tensor.from_numpy(np.array(value, np.int64)))

    @classmethod
    def draw(cls, dice: Dice) -> Case:
        dice.opset()
        data = dice.tensor(dice.dtype(), dice.shape(dice.rank(0)))
        ends = {name: dice.pick([None, None, 1, -1, 2, -2, 0, 10, -10]) for name in ("start", "end")}
        return dice.case([data], **ends)


class Constant(Known, ops=["Constant"]):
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
        if node.version >= 9:
            permitted(node, name, value.dtype)
        super().__init__(node, value)

    @classmethod
    def draw(cls, dice: Dice) -> Case:
        dice.opset()
        forms = ["value_float", "value_floats", "value_int", "value_ints"] * dice.has("value_int")
        form = dice.pick(["value"] * 4 + forms, "form")
        if form == "value":
            return dice.case([], value=dice.tensor(dice.output_dtype(), dice.shape(dice.rank(0))))
        shape = [dice.integer(1, 9)] if form.endswith("s") else []
        value = dice.tensor("float32" if "float" in form else "int64", shape, ["ramp", "random", "wide"])
        return dice.case([], **{form: value.numpy().tolist()})


class ConstantOfShape(Known, ops=["ConstantOfShape"]):
    def __init__(self, node: Node) -> None:
        value = node.attributes["value"] or Tensor.from_numpy(np.zeros(1, np.float32))
        if value.size != 1:
            node.refuse("value", f"must hold one element, not shape {list(value.shape)}")
        permitted(node, "value", value.dtype)
        super().__init__(node, value, lengths(node, "input"))

    @classmethod
    def draw(cls, dice: Dice) -> Case:
        dice.opset()
        value = None if dice.flag("no_value", one_in=6) else dice.tensor(dice.output_dtype(), [1])
        return dice.case([int64s(dice.shape(dice.rank(0)))], value=value)
