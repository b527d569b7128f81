"""Contractions described by labelled axes, as Einsum writes them. MatMul and Gemm are special cases."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from opverify.oracle.compute.chunks import Chunk, chunk_shape
from opverify.oracle.ops.products.contraction.matrix_stacks import multiply
from opverify.oracle.ops.products.contraction.sum_of_products import Prepare, SumOfProducts, prepared
from opverify.types.dtypes import Array
from opverify.types.tensor import Tensor

Labels = tuple[str, ...]


@dataclass(frozen=True)
class Step:
    """Replaces one or two of the pending operands by their contraction, which joins the end of the list."""

    taken: tuple[int, ...]
    """The positions of the operands in the pending list."""
    operands: tuple[Labels, ...]
    result: Labels

    def groups(self) -> tuple[Labels, Labels, Labels, Labels]:
        """As a stack of matrix products: the labels of the batch, the rows, the columns and the inner sum."""
        left = self.operands[0]
        right = self.operands[1] if len(self.operands) > 1 else ()
        return (
            tuple(label for label in self.result if label in left and label in right),
            tuple(label for label in self.result if label not in right),
            tuple(label for label in self.result if label not in left),
            tuple(label for label in dict.fromkeys(left + right) if label not in self.result),
        )

    def apply(self, arrays: list[Array], lengths: Mapping[str, int], prepare: Prepare) -> Array:
        if len(arrays) == 1:
            return _arrange(arrays[0], self.operands[0], self.result)
        batch, rows, columns, inner = self.groups()

        def stacked(position: int, first: Labels, second: Labels) -> Array:
            sides = (math.prod(lengths[label] for label in side) for side in (first, second))
            return _arrange(arrays[position], self.operands[position], batch + first + second).reshape(-1, *sides)

        labels = batch + rows + columns
        product = multiply(stacked(0, rows, inner), stacked(1, inner, columns), prepare)
        return _arrange(product.reshape([lengths[label] for label in labels]), labels, self.result)


def leading_labels(count: int) -> Labels:
    """Labels for `count` axes that broadcast. They are numbered from the right, which is how such axes line up."""
    return tuple(f"...{n}" for n in range(count, 0, -1))


class Contraction(SumOfProducts):
    """A sum of products over labelled axes. Axes of length 1 lose their labels, and so they broadcast."""

    def describe(self, factors: Sequence[Tensor], operands: Sequence[Labels], result: Labels) -> None:
        """Validates, declares the output and plans the steps. `operands` has the labels of each factor's axes."""
        self.factors = list(factors)
        self.lengths: dict[str, int] = {}
        for position, tensor, labels in zip(self.factor_positions, factors, operands, strict=True):
            for axis, (label, length) in enumerate(zip(labels, tensor.shape, strict=True)):
                if length != 1 and self.lengths.setdefault(label, length) != length:
                    self.node.refuse(position, f"axis {axis} of {tensor} must be {self.lengths[label]} long")
        self.outputs = [self.node.output(factors[0].dtype, [self.lengths.get(label, 1) for label in result])]
        self.operands = [
            tuple(label for label, length in zip(labels, tensor.shape, strict=True) if length != 1)
            for tensor, labels in zip(factors, operands, strict=True)
        ]
        self.output_labels = result
        self.result = tuple(label for label in result if label in self.lengths)
        self.terms = self.size(self.lengths.keys() - self.result)
        self.steps = self._plan()

    def size(self, labels: Iterable[str]) -> int:
        return math.prod(self.lengths[label] for label in labels)

    def _plan(self) -> list[Step]:
        """Sums over what only one operand has, then multiplies pairs, those with the smallest result first."""
        pending, steps = list(self.operands), list[Step]()
        while len(pending) > 1 or not steps:
            chosen = min(self._possible_steps(pending), key=lambda each: self.size(each.result))
            steps.append(chosen)
            span = math.prod(max(self.lengths[label], 1) for label in chosen.result)
            self.node.limits.check("max_elements", span, "inputs", "elements in a partial result")
            self.work += self.size(set().union(*chosen.operands))
            pending = [labels for n, labels in enumerate(pending) if n not in chosen.taken] + [chosen.result]
        self.is_staged = len(steps) > 1
        return steps

    def _possible_steps(self, pending: list[Labels]) -> list[Step]:
        def step(*taken: int) -> Step:
            operands = tuple(pending[n] for n in taken)
            others = [labels for n, labels in enumerate(pending) if n not in taken]
            if not others:
                return Step(taken, operands, self.result)
            needed = set(self.result).union(*others)
            own_labels = dict.fromkeys(itertools.chain(*operands))
            return Step(taken, operands, tuple(label for label in own_labels if label in needed))

        singles = [step(n) for n in range(len(pending))]
        if len(pending) == 1:
            return singles
        summing = [each for each in singles if set(each.operands[0]) - set(each.result)]
        return summing or [step(*pair) for pair in itertools.combinations(range(len(pending)), 2)]

    def picked(self, factor: int, index: tuple[slice | Array, ...]) -> Array:
        """Some of a factor's `elements`. `index` has an entry for each of its labels."""
        return np.asarray(self.elements(factor).squeeze()[index])

    def contract(self, chunk: Chunk, name: str, prepare: Prepare, padding: float) -> Array:
        if 0 in self.lengths.values():
            return np.zeros(chunk_shape(chunk), prepare(np.empty(0, self.factors[0].numpy().dtype)).dtype)
        cuts = dict(zip(self.output_labels, chunk, strict=True))
        lengths = self.lengths | dict(zip(self.output_labels, chunk_shape(chunk), strict=True))
        pending = [
            self.picked(factor, tuple(cuts.get(label, slice(None)) for label in labels))
            for factor, labels in enumerate(self.operands)
        ]
        if self.is_staged or len(pending) == 1:
            # Prepare the factors now, so that no step prepares a partial result again.
            pending, prepare = [prepared(each, prepare) for each in pending], np.asarray
        for step in self.steps:
            result = step.apply([pending[n] for n in step.taken], lengths, prepare)
            pending = [each for n, each in enumerate(pending) if n not in step.taken] + [result]
        return pending[0].reshape(chunk_shape(chunk))

    def listed(self, indices: tuple[Array, ...]) -> Array:
        summed = [label for label in self.lengths if label not in self.result]
        # Each summed label runs along an axis of its own, and the listed elements along the last.
        ranges = np.ix_(*(np.arange(self.lengths[label]) for label in summed), np.arange(1))[:-1]
        places = dict(zip(self.output_labels, indices, strict=True)) | dict(zip(summed, ranges, strict=True))
        terms = np.ones([1] * max(len(summed), 1) + [len(indices[0]) if indices else 1])
        for factor, labels in enumerate(self.operands):
            terms = terms * self.picked(factor, tuple(places[label] for label in labels)).astype(np.float64)
        return terms

    def summed_axes(self, position: int) -> list[int]:
        long_axes = [axis for axis, length in enumerate(self.factors[position].shape) if length != 1]
        return [
            axis for axis, label in zip(long_axes, self.operands[position], strict=True) if label not in self.result
        ]

    def moved(self) -> Array:
        """The output of a lone factor over which nothing is summed."""
        return _arrange(self.factors[0].numpy().squeeze(), self.operands[0], self.result)


def _arrange(array: Array, labels: Labels, wanted: Labels) -> Array:
    """Transposes, takes diagonals, and sums over the labels that are not wanted."""
    return np.asarray(
        np.einsum(array, [labels.index(each) for each in labels], [labels.index(each) for each in wanted])
    )
