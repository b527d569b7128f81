"""Any operator that is `scale * (a sum of products) + weight * addend`, perhaps followed by an activation."""

import math
from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from opverify.oracle.bounds.estimate import Estimate
from opverify.oracle.compute.arrays import filled, store
from opverify.oracle.compute.chunks import Chunk, anywhere, fits_a_chunk, spread_over
from opverify.oracle.compute.shelf import Shelf
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.broadcast import with_rank
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.judging.twins import Twins, product_twins
from opverify.oracle.ops.products.contraction.float_products import FloatProducts
from opverify.oracle.ops.products.contraction.fused_activation import FusedActivation
from opverify.types.dtypes import Array, Shape, is_float
from opverify.types.tensor import Tensor

Prepare = Callable[[Array], Array]
"""Maps a factor's elements, one by one, to the numbers that are multiplied."""
_LARGEST_KEPT_OUTPUT = 1 << 23
"""The totals of an output with more elements are computed anew for each reading, which keeps memory small."""
_CHUNKS_WORTH_THREADS = 16
"""Fewer chunks do not repay waking the threads, whose cores BLAS may still be spinning on."""


def prepared(x: Array, prepare: Prepare) -> Array:
    """`prepare(x)`, on all threads if x is large."""
    if fits_a_chunk(x.size // _CHUNKS_WORTH_THREADS):
        return prepare(x)
    if x.ndim >= 2 and x.strides[-2] < x.strides[-1]:
        # BLAS takes a transposed matrix as it is.
        return prepared(x.mT, prepare).mT
    return filled(x.shape, prepare(x[:0]).dtype, lambda chunk, part: store(part, prepare(x[chunk])))


@dataclass(frozen=True)
class Addend:
    position: int
    shape: Shape
    """Broadcasts to the output."""
    weight: float = 1.0


class SumOfProducts(Operator):
    factors: list[Tensor]
    factor_positions: Sequence[int] = (0, 1)
    """Among the node's inputs."""
    terms: int
    """The most products in one output element."""
    scale = 1.0
    addend: Addend | None = None
    residual: Addend | None = None
    """A second addend, for floats."""
    activation: FusedActivation | None = None
    is_staged = False
    """Whether a rounded partial result may be multiplied by a further factor."""
    is_padded = False
    uncut: tuple[int, ...] = ()
    """Axes of the output that a chunk should hold whole."""

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.kept: dict[Hashable, Array] = {}
        """A cache that the operator shares with its copies under other readings."""
        self._shelf: Shelf[Array] = Shelf(node.need)

    @abstractmethod
    def contract(self, chunk: Chunk, name: str, prepare: Prepare, padding: float) -> Array:
        """The sums over the prepared factors, within a chunk of the output. `padding` lies outside the first factor."""

    @abstractmethod
    def listed(self, indices: tuple[Array, ...]) -> Array:
        """The products of the output elements at `indices`, in float64: the summed axes first, the elements last."""

    @abstractmethod
    def summed_axes(self, position: int) -> list[int]:
        """The axes of the factor at `position` that are summed over."""

    def elements(self, factor: int) -> Array:
        """The numbers that the factor with this index contributes to the products."""
        return self.factors[factor].numpy()

    def has_any(self, factor: int, test: Callable[[Array], Array]) -> bool:
        """Whether `test` marks any element of the factor with this index."""
        return anywhere(self.factors[factor].numpy(), test)

    def with_errors_of_factors(self, sums: Estimate, chunk: Chunk) -> Estimate:
        """For an operator that computes a factor, and does not just read it."""
        return sums

    @property
    def geometry(self) -> Hashable:
        """Whatever a reading could change about which products there are."""
        return None

    def redone(self, node: Node) -> Operator:
        other = super().redone(node)
        assert isinstance(other, SumOfProducts)
        if other.geometry == self.geometry:
            self.share_with(other)
        return other

    def share_with(self, other: "SumOfProducts") -> None:
        other.kept, other._shelf = self.kept, self._shelf

    def total(
        self, chunk: Chunk, name: str, prepare: Prepare, skips_padding: bool = False, floats: type = np.float64
    ) -> Array:
        """`contract` of the factors, widened and then prepared. It is cached, with `name` standing for `prepare`."""
        wide = floats if is_float(self.outputs[0].dtype) else np.uint64

        def compute() -> Array:
            padding = 0 if skips_padding else prepare(np.zeros(1, wide))[0]
            return np.asarray(self.contract(chunk, name, lambda x: np.asarray(prepare(x.astype(wide))), padding))

        return self.remembered(chunk, (name, skips_padding), compute)

    def remembered(self, chunk: Chunk, name: Hashable, compute: Callable[[], Array]) -> Array:
        """What `compute` gives for a chunk. It is kept for the operator's copies, unless the output is large."""
        if self.outputs[0].size > _LARGEST_KEPT_OUTPUT:
            return compute()
        return self._shelf.get((name, *((cut.start, cut.stop) for cut in chunk)), compute)

    def added(self, addend: Addend | None) -> Array:
        """An addend's elements, not yet weighted. They have the output's rank, and broadcast to it."""
        (output,) = self.outputs
        if addend is None:
            return np.zeros((1,) * len(output.shape), float if is_float(output.dtype) else output.dtype)
        return self.node.input(addend.position).numpy().reshape(with_rank(addend.shape, len(output.shape)))

    def answers(self) -> list[Answer]:
        (output,) = self.outputs
        for tensor in filter(None, self.node.inputs):
            tensor.numpy()  # Generated data is made here, once, and not in each thread.
        block = FloatProducts(self).block if is_float(output.dtype) else self._integers
        return [Answer(output, block, uncut=self.uncut, is_product=True)]

    def twins(self) -> Twins | None:
        weights = [self.scale] if self.addend is None else [self.scale, self.addend.weight]
        summed_axes = [self.summed_axes(position) for position in range(len(self.factors))]
        if self.activation is None:
            return product_twins(self.node, summed_axes, self.terms, weights)
        effect = self.activation.effect_of_term(abs(self.scale))
        return None if effect is None else product_twins(self.node, summed_axes, self.terms, weights, effect)

    def _integers(self, chunk: Chunk, bounded: bool) -> Block:
        """Sums wrap around, so unsigned 64-bit arithmetic serves every type."""
        dtype, weight = self.outputs[0].dtype, self.addend.weight if self.addend else 0.0
        sums, added = self.total(chunk, "values", np.asarray), spread_over(self.added(self.addend), chunk)
        if self.scale.is_integer() and weight.is_integer():
            scale, factor = (np.uint64(int(each) % 2**64) for each in (self.scale, weight))
            return Block(np.asarray(sums * scale + added.astype(np.uint64) * factor).astype(dtype))
        # With a fractional scale or weight, work in exact fractions and truncate at the end.
        exact = sums.astype(dtype).astype(object) * Fraction(self.scale) + added.astype(object) * Fraction(weight)
        whole = [math.trunc(each) % 2**64 for each in exact.ravel()]
        return Block(np.array(whole, np.uint64).reshape(sums.shape).astype(dtype))
