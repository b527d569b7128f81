"""Einsum."""

import re

from opverify.case import Case
from opverify.errors import LimitExceeded, quote
from opverify.tensor import Tensor
from oracle.answer import Answer
from oracle.dice import Dice
from oracle.node import Node
from oracle.ops.matmul import draw_extents, draw_stack_length
from oracle.products.labels import Contraction, Labels, leading_labels

MAX_OPERANDS = 32
_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")
# i, k and j become the rows, terms and columns of a product.
_USUAL = (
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
        factors = [node.input(position) for position in range(len(node.inputs))]
        left, arrow, right = node.attributes["equation"].replace(" ", "").partition("->")
        if len(terms := left.split(",")) != len(factors):
            node.refuse("equation", f"has {len(terms)} terms for {len(factors)} inputs")
        operands = []
        for position, (term, tensor) in enumerate(zip(terms, factors, strict=True)):
            operands.append(labels := self._labels(term, len(tensor.shape) - len(term.replace("...", ""))))
            if len(labels) != len(tensor.shape):
                node.refuse(position, f"{tensor} does not have the rank of its term {quote(term)}")
            if len(set(zip(labels, tensor.shape, strict=True))) != len(set(labels)):
                node.refuse(position, f"the diagonal {quote(term)} needs axes of equal length, not {tensor}")
        unnamed = max(sum(not label.isalpha() for label in labels) for labels in operands)
        once = sorted(letter for letter in set(left) if letter.isalpha() and left.count(letter) == 1)
        result = self._labels(right if arrow else "..." + "".join(once), unnamed)
        if len(set(result)) != len(result) or not set(result) <= set().union(*operands):
            node.refuse("equation", f"the output {quote(right)} repeats a letter, or has one that no input has")
        self.describe(factors, operands, result)
        self.only_moves = len(factors) == 1 and self.terms == 1

    def _labels(self, term: str, unnamed: int) -> Labels:
        if not (parts := _TERM.fullmatch(term)):
            self.node.refuse("equation", f"the term {quote(term)} must be letters with at most one '...'")
        return (*parts[1], *leading_labels(unnamed if parts[2] else 0), *parts[3])

    def answers(self) -> list[Answer]:
        if self.only_moves:
            return [Answer.whole(self.outputs[0], self.moved())]
        return super().answers()

    @classmethod
    def draw(cls, dice: Dice) -> Case:
        dice.opset(since=12)
        dtype, lengths = dice.dtype(), dict(zip("ikj", draw_extents(dice), strict=True))
        lengths |= {letter: draw_stack_length(dice, lengths.values()) for letter in "bhZ"}
        equation = _draw_equation(dice) if dice.size == "small" and dice.flag("any_equation") else dice.pick(_USUAL)
        unnamed = [] if dice.is_big else dice.pick([[2], [], [3, 2]])
        inputs: list[Tensor] = []
        for term in equation.partition("->")[0].split(","):
            shape = []
            for letter in term.strip().replace("...", "."):
                shape += [1 if dice.flag(one_in=5) else n for n in unnamed] if letter == "." else [lengths[letter]]
            inputs.append(dice.tensor(dtype, shape, terms=lengths["k"] if inputs else 1))
        return dice.case(inputs, equation=equation)


def _draw_equation(dice: Dice) -> str:
    """Diagonals, scalars, outer products and letters that only one operand has."""
    dots = "..." * dice.flag("ellipsis", one_in=4)
    terms = []
    for _ in range(dice.pick([2, 1, 2, 3], "operands")):
        letters = "".join(dice.pick("ikjbhZ") for _ in range(dice.pick([2, 1, 2, 3, 3, 0])))
        cut = dice.integer(0, len(letters))
        terms.append(letters[:cut] + dots + letters[cut:] or "b")
    if dice.flag("implicit", one_in=4):
        return ", ".join(terms)
    unused = sorted(set("".join(terms)) - {"."})
    kept = [unused.pop(dice.integer(0, len(unused) - 1)) for _ in range(dice.integer(0, len(unused)))]
    return f"{','.join(terms)}->{dots}{''.join(kept)}"
