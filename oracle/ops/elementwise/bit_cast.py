"""BitCast."""

import numpy as np

from opverify.oracle.core.answer import Answer
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.core.type_codes import TYPE_CODES, named_dtype
from opverify.oracle.generation.generator import CaseGenerator
from opverify.types.case import Case
from opverify.types.dtypes import NUMPY_DTYPES
from opverify.types.packing import bit_width


class BitCast(Operator, ops=["BitCast"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.x, dtype = node.input(0), named_dtype(node, "to")
        if dtype is None:
            node.refuse("to", "0 is not the number of an ONNX type")
        if (width := bit_width(dtype)) != (own := bit_width(self.x.dtype)):
            node.refuse("to", f"{dtype} has {width} bits, but the input's {self.x.dtype} has {own}")
        self.outputs = [node.output(dtype, self.x.shape)]

    def answers(self) -> list[Answer]:
        (output,), x = self.outputs, self.x.numpy()
        # Every byte but 0 counts as true.
        y = np.asarray(x.view(np.uint8) != 0) if output.dtype == "bool" else x.view(NUMPY_DTYPES[output.dtype])
        return [Answer.whole(output, y)]

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        source, shape = generator.dtype(among=NUMPY_DTYPES), generator.shape(generator.rank(0))
        target = generator.output_dtype("to", [each for each in NUMPY_DTYPES if bit_width(each) == bit_width(source)])
        if target == "bool":
            # A truth value's byte is 0 or 1.
            x = generator.tensor("bool", shape).numpy().view(NUMPY_DTYPES[source])
            return generator.case([x], to=TYPE_CODES[target])
        return generator.case([generator.tensor(source, shape)], to=TYPE_CODES[target])
