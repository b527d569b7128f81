"""Einsum."""

import re

from opverify.errors import LimitExceeded, quote
from opverify.oracle.core.answer import Answer
from opverify.oracle.core.node import Node
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.products.contraction.labelled_axes import Contraction, Labels, leading_labels
from opverify.oracle.ops.products.matmul import draw_extents, draw_stack_length
from opverify.types.case import Case
from opverify.types.tensor import Tensor

MAX_OPERANDS = 32
_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")
# i, k and j become the rows, terms and columns of a product.
_USUAL_EQUATIONS = (
    "ik,kj->ij",
    "bik,bjk->bij",
    "bhik,bhkj->bhij",
    "bihk,bjhk->bhij",
    "...ik,kj->...ji",
    "ki,kj",
    "ik,kj,jb->ib",
    "ik,ik->i",
    "ik->ki",
    "ik->i",
    "i,j->ij",
)


class Einsum(Contraction, ops=["Einsum"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        if len(node.inputs) > MAX_OPERANDS:
            raise LimitExceeded("inputs", f"{len(node.inputs)} operands are above the limit of {MAX_OPERANDS}")
        self.factor_positions = range(len(node.inputs))
        factors = [node.input(position) for position in self.factor_positions]
        left, arrow, right = node.attributes["equation"].replace(" ", "").partition("->")
        terms = left.split(",")
        if len(terms) != len(factors):
            node.refuse("equation", f"has {len(terms)} terms for {len(factors)} inputs")
        operands = [self._operand_labels(position, term) for position, term in enumerate(terms)]
        # Without an arrow, the output has the ellipsis and then the letters that occur once, in alphabetical order.
        unnamed = max(sum(not label.isalpha() for label in labels) for labels in operands)
        once = sorted(letter for letter in set(left) if letter.isalpha() and left.count(letter) == 1)
        result = self._labels(right if arrow else "..." + "".join(once), unnamed)
        if len(set(result)) != len(result) or not set(result) <= set().union(*operands):
            node.refuse("equation", f"the output {quote(right)} repeats a letter, or has one that no input has")
        self.describe(factors, operands, result)
        self.only_moves = len(factors) == 1 and self.terms == 1

    def _operand_labels(self, position: int, term: str) -> Labels:
        node, tensor = self.node, self.node.input(position)
        labels = self._labels(term, len(tensor.shape) - len(term.replace("...", "")))
        if len(labels) != len(tensor.shape):
            node.refuse(position, f"{tensor} does not have the rank of its term {quote(term)}")
        if len(set(zip(labels, tensor.shape, strict=True))) != len(set(labels)):
            node.refuse(position, f"the diagonal {quote(term)} needs axes of equal length, not {tensor}")
        return labels

    def _labels(self, term: str, unnamed: int) -> Labels:
        """The label of each axis. An ellipsis in `term` stands for `unnamed` axes."""
        if not (parts := _TERM.fullmatch(term)):
            self.node.refuse("equation", f"the term {quote(term)} must be letters with at most one '...'")
        before, ellipsis, after = parts.groups()
        return (*before, *leading_labels(unnamed if ellipsis else 0), *after)

    def answers(self) -> list[Answer]:
        if self.only_moves:
            return [Answer.whole(self.outputs[0], self.moved())]
        return super().answers()

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset(since=12)
        dtype, lengths = generator.dtype(), dict(zip("ikj", draw_extents(generator), strict=True))
        lengths |= {letter: draw_stack_length(generator, lengths.values()) for letter in "bhZ"}
        is_free = generator.size == "small" and generator.flag("any_equation")
        equation = _draw_equation(generator) if is_free else generator.pick(_USUAL_EQUATIONS)
        unnamed = [] if generator.is_big else generator.pick([[2], [], [3, 2]])
        inputs: list[Tensor] = []
        for term in equation.partition("->")[0].split(","):
            shape = []
            for letter in term.strip().replace("...", "."):
                if letter == ".":
                    shape += [1 if generator.flag(one_in=5) else length for length in unnamed]
                else:
                    shape.append(lengths[letter])
            inputs.append(generator.tensor(dtype, shape, terms=lengths["k"] if inputs else 1))
        return generator.case(inputs, equation=equation)


def _draw_equation(generator: CaseGenerator) -> str:
    """Diagonals, scalars, outer products and letters that only one operand has."""
    dots = "..." if generator.flag("ellipsis", one_in=4) else ""
    terms = []
    for _ in range(generator.pick([2, 1, 2, 3], "operands")):
        letters = "".join(generator.pick("ikjbhZ") for _ in range(generator.pick([2, 1, 2, 3, 3, 0])))
        cut = generator.integer(0, len(letters))
        terms.append(letters[:cut] + dots + letters[cut:] or "b")
    if generator.flag("implicit", one_in=4):
        return ", ".join(terms)
    unused = sorted(set("".join(terms)) - {"."})
    kept = [unused.pop(generator.integer(0, len(unused) - 1)) for _ in range(generator.integer(0, len(unused)))]
    return f"{','.join(terms)}->{dots}{''.join(kept)}"
