"""MatMul and Gemm."""

import math

from opverify.case import Case
from opverify.dtypes import is_float
from oracle.dice import Dice
from oracle.node import Node
from oracle.products.labels import Contraction, leading_labels
from oracle.products.sums import Addend

# Rows, terms and columns: around the edges of tiles, with long sums, and past old lavapipe's loop cap.
_EXTENTS = {
    "medium": ((32, 16, 32), (63, 31, 127), (127, 7, 255), (1, 1023, 63), (63, 255, 1), (3, 4095, 3), (15, 511, 63)),
    "large": ((255, 255, 255), (2047, 3, 2047), (1, 65535, 31), (15, 70000, 15), (1, 4 << 20, 1), (70000, 15, 31)),
}


def draw_extents(dice: Dice) -> list[int]:
    """The rows, terms and columns of a matrix product."""
    if dice.size == "small":
        return list(dice.shape(3))
    return [length + dice.pick([1, 0, 2, 5]) * (length > 1) for length in dice.pick(_EXTENTS[dice.size])]


class MatMul(Contraction, ops=["MatMul"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        a, b = node.input(0), node.input(1)
        for position, each in enumerate((a, b)):
            if not each.shape:
                node.refuse(position, "must have rank 1 or more")
        if a.shape[-1] != (terms := b.shape[-2:][0]):
            node.refuse(1, f"{b} has {terms} rows, and {a} has {a.shape[-1]} columns")
        rows, columns = ("m",) * (len(a.shape) > 1), ("n",) * (len(b.shape) > 1)
        left, right = leading_labels(len(a.shape) - 2), leading_labels(len(b.shape) - 2)
        self.describe(
            [a, b], [(*left, *rows, "k"), (*right, "k", *columns)], max(left, right, key=len) + rows + columns
        )

    @classmethod
    def draw(cls, dice: Dice) -> Case:
        dice.opset()
        dtype, (rows, terms, columns) = dice.dtype(), draw_extents(dice)
        batch = [dice.pick([2, 1, 3]) for _ in range(dice.rank(2, {"small": 8, "medium": 4}.get(dice.size, 2)) - 2)]
        shapes = []
        for matrix in ([rows, terms], [terms, columns]):
            own = batch[dice.integer(0, len(batch)) :] if dice.flag("fewer_axes", one_in=3) else batch
            stack = [1 if dice.flag(one_in=4) else length for length in own] + matrix
            shapes.append([terms] if dice.flag("vector", one_in=8) else stack)
        return dice.case([dice.tensor(dtype, shape) for shape in shapes])


class Gemm(Contraction, ops=["Gemm"]):
    since = 7

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        a, b, c = node.input("A"), node.input("B"), node.optional("C")
        if len(a.shape) != 2 and (node.version < 29 or not a.shape):
            node.refuse("A", f"must have rank 2, or 1 or more from opset 29 on, not shape {list(a.shape)}")
        if len(b.shape) != 2:
            node.refuse("B", f"must have rank 2, not shape {list(b.shape)}")
        rows = leading_labels(len(a.shape) - 1)
        left = (*rows[:-1], "k", *rows[-1:]) if node.attributes["transA"] else (*rows, "k")
        right = ("n", "k") if node.attributes["transB"] else ("k", "n")
        node.choices |= {"transA": (0, 1), "transB": (0, 1)}
        if (terms := a.shape[left.index("k")]) != b.shape[right.index("k")]:
            node.refuse("B", f"axis {right.index('k')} of {b} must be {terms} long, like the summed axis of {a}")
        self.describe([a, b], [left, right], (*rows, "n"))
        for name in ("alpha", "beta"):
            if not math.isfinite(node.attributes[name]):
                node.refuse(name, f"must be finite, not {node.attributes[name]}")
        self.scale = float(node.attributes["alpha"])
        if c is not None:
            shape, full = (1,) * (len(a.shape) - len(c.shape)) + c.shape, self.outputs[0].shape
            if len(shape) > len(full) or any(n not in (1, wanted) for n, wanted in zip(shape, full, strict=True)):
                node.refuse("C", f"{c} does not broadcast to {list(full)}")
            self.addend = Addend(2, shape, float(node.attributes["beta"]))

    @classmethod
    def draw(cls, dice: Dice) -> Case:
        version = dice.opset()
        dtype, (rows, terms, columns) = dice.dtype(), draw_extents(dice)
        flips = dice.flag("transA", one_in=3), dice.flag("transB")
        a, b = [rows, terms][:: -1 if flips[0] else 1], [terms, columns][:: -1 if flips[1] else 1]
        stack = [dice.pick([2, 3])] if version >= 29 and dice.size != "large" and dice.flag("stack", one_in=4) else []
        inputs = [dice.tensor(dtype, stack + a), dice.tensor(dtype, b)]
        if version < 11 or not dice.flag("no_addend", one_in=4):
            inputs.append(dice.tensor(dtype, dice.pick([[columns], [rows, columns], [rows, 1], [1, columns], [1], []])))
        weights = [None, None, 2.0, 0.0] + [0.5, -0.35] * is_float(dtype)
        alpha, beta = dice.pick([each for each in weights if each != 0]), dice.pick(weights)
        return dice.case(inputs, alpha=alpha, beta=beta, transA=int(flips[0]) or None, transB=int(flips[1]) or None)
