"""Exact twins: a case's shapes on inputs so sparse that no rounding can hide one dropped or doubled term."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum

import numpy as np

from opverify.oracle.core.node import Node
from opverify.types.case import Case
from opverify.types.dtypes import NUMPY_DTYPES, Array, Shape, float_info, is_float
from opverify.types.tensor import Tensor

_LONGEST_VISIBLE = {"bfloat16": 16, "float16": 64, "float32": 4096, "float64": 4096}
"""In a sum of up to this many terms of like size, one missing term is beyond the bound under every reading."""
_ROUNDED_TERMS = {"bfloat16": 16, "float16": 256, "float32": 1 << 14, "float64": 1 << 14}
"""So few terms of size 1 lose much less than one of them, even if each is scaled first and every sum is rounded."""
_COUNTED_TERMS = {"bfloat16": 2, "float16": 16, "float32": 512, "float64": 512}
"""Of so few equal terms, one changes a root, a logarithm or a quotient by far more than WGSL's functions may."""
_MOST_TWINS, _MOST_ELEMENTS = 80, 1 << 26
_MOST_COUNTING_TWINS = 4
"""Each holds so few terms that they can only sample a long sum."""
_LARGEST_ADDEND = 4
_SPARE_TERMS = _LARGEST_ADDEND + 1
"""For the addend, and for the first term, which every twin holds."""
_TERM_SHARE = 0.4
"""Of one term's effect, the error that a twin allows. It lets a convolution round in a Winograd or Fourier basis."""


@dataclass(frozen=True)
class Twins:
    """Together, the `needed` twins make every term of the sums non-zero in some output."""

    needed: int
    twin: Callable[[int], Case]
    elements: int
    """In the inputs of one twin."""

    @property
    def affordable(self) -> int:
        return min(self.needed, _MOST_TWINS, max(_MOST_ELEMENTS // self.elements, 1))


@dataclass(frozen=True)
class _Comb:
    """Marks every `stride`-th term of a tensor's sums, starting one term earlier from each sum to the next."""

    shape: Shape
    summed_axes: Sequence[int]
    stride: int

    @property
    def length(self) -> int:
        return math.prod(self.shape[axis] for axis in self.summed_axes)

    @property
    def sums(self) -> int:
        return math.prod(self.shape) // self.length

    @property
    def twins_needed(self) -> int:
        return math.ceil(self.stride / self.sums)

    def marks(self, twin: int) -> Array:
        # Kernels go wrong at the ends most often, so the last terms come first, and the first term is always marked.
        turns = np.arange(self.sums) + twin * self.sums
        phases = (self.length - 1 - turns) % self.stride
        marks = (np.arange(self.length) % self.stride).astype(np.int32) == phases.astype(np.int32)[:, None]
        marks[:, 0] = True
        return self._shaped(marks)

    def alternation(self) -> Array:
        """1 and -1 by turns, from one marked term to the next."""
        signs = (1 - 2 * (np.arange(self.length) // self.stride % 2)).astype(np.int8)
        return self._shaped(np.broadcast_to(signs, (self.sums, self.length)))

    def _shaped(self, by_sum: Array) -> Array:
        order = [axis for axis in range(len(self.shape)) if axis not in self.summed_axes] + sorted(self.summed_axes)
        return by_sum.reshape([self.shape[axis] for axis in order]).transpose(np.argsort(order))


def _signs(shape: Shape, *seed: int) -> Array:
    # numpy keeps a bit generator's raw stream stable across versions, so a twin's number always means the same case.
    size = math.prod(shape)
    bits = np.unpackbits(np.random.PCG64(seed).random_raw(size // 64 + 1).view(np.uint8), count=size)
    return np.asarray(bits.view(np.int8) * 2 - 1).reshape(shape)


def _could_hide_a_term(node: Node, terms: int) -> bool:
    x = node.input(0)
    return is_float(x.dtype) and x.size > 0 and terms > _LONGEST_VISIBLE[x.dtype]


def _exact_terms(dtype: str) -> int:
    """Any sum of so many terms of size 1, and of an addend, is a whole number that the dtype holds."""
    return int(2 / max(float(float_info(dtype).eps), float(float_info("float32").eps))) - _SPARE_TERMS


def _twins(node: Node, needed: int, inputs: Callable[[int], Mapping[int, Array]], atol: float, rtol: float) -> Twins:
    """`inputs` gives, for the number of a twin, the new inputs by position, in int8."""

    def twin(number: int) -> Case:
        tensors = list(node.inputs)
        for position, values in inputs(number).items():
            # Looking each byte up is far quicker than numpy's conversion to 16-bit floats.
            table = np.arange(256, dtype=np.uint8).view(np.int8).astype(NUMPY_DTYPES[node.input(position).dtype])
            tensors[position] = Tensor.from_numpy(np.asarray(table[values.view(np.uint8)]))
        kept = node.case.model_dump(include={"op", "opset", "attributes", "output_count", "workgroup_size"})
        name = f"{node.case.name or node.op}, exact twin {number + 1}"
        return Case(**kept, name=name, inputs=tensors, atol=atol, rtol=rtol)

    return Twins(needed, twin, sum(tensor.size for tensor in node.inputs if tensor is not None))


def product_twins(node: Node, summed_axes: list[list[int]], terms: int, weights: list[float]) -> Twins | None:
    """`summed_axes` has a list for each factor. `weights` are the scale of the products, and of any addend."""
    shapes, dtype = [tensor.shape for tensor in node.inputs if tensor is not None], node.input(0).dtype
    if not _could_hide_a_term(node, terms) or weights[0] == 0 or any(0 in shape for shape in shapes):
        return None
    is_exact = all(abs(math.frexp(weight)[0]) in (0, 0.5) for weight in weights)
    most_terms = _exact_terms(dtype) if is_exact else _ROUNDED_TERMS[dtype]
    stride = math.ceil(terms / most_terms)
    # One factor is made sparse: of those that span enough of the sum, the one that needs the fewest twins.
    combs = {position: _Comb(shapes[position], axes, stride) for position, axes in enumerate(summed_axes)}
    combs = {position: comb for position, comb in combs.items() if comb.length >= stride}
    # The addend is left at 0 if its rounding could outweigh a term.
    has_addend = len(weights) > 1 and abs(weights[1]) <= _LARGEST_ADDEND * abs(weights[0])
    if not combs or not 2.0**-10 <= abs(weights[0]) <= 16:
        return None
    sparse = min(combs, key=lambda position: combs[position].twins_needed)

    def inputs(twin: int) -> dict[int, Array]:
        arrays = {position: _signs(shape, twin, position) for position, shape in enumerate(shapes)}
        arrays[sparse] *= combs[sparse].marks(twin)
        if len(shapes) > len(summed_axes):
            arrays[len(summed_axes)] *= has_addend
        return arrays

    return _twins(node, combs[sparse].twins_needed, inputs, _TERM_SHARE * abs(weights[0]), 0.0)


def sum_twins(node: Node, axes: Sequence[int], is_mean: bool = False, window: int | None = None) -> Twins | None:
    """For sums or means over `axes` of the first input, or over a `window` of so many of those elements."""
    x = node.input(0)
    terms = window or math.prod(x.shape[axis] for axis in axes)
    if not _could_hide_a_term(node, terms):
        return None
    comb = _Comb(x.shape, axes, math.ceil(terms / (_ROUNDED_TERMS[x.dtype] if is_mean else _exact_terms(x.dtype))))
    # A long mean of ones would be subnormal in float16.
    size = 64 if is_mean else 1

    def inputs(twin: int) -> dict[int, Array]:
        return {0: _signs(x.shape, twin) * comb.marks(twin) * np.int8(size)}

    return _twins(node, comb.twins_needed, inputs, _TERM_SHARE * size / (terms if is_mean else 1), 0.0)


class Counting(Enum):
    """What an operator makes of a sum that is a count: the values of a counted element, and of the others."""

    NORM = (8, 0)
    """Also a normalisation. Counted elements alternate in sign, which keeps a mean at about 0."""
    LOG_OF_SUM = (1, 0)
    SOFTMAX = (0, -120)
    LOG_OF_EXPONENTIALS = (0, -121)


def counting_twins(node: Node, view: Shape, axes: Sequence[int], kind: Counting) -> Twins | None:
    """For a root, a logarithm or a quotient of a sum over `axes` of `view`, a reshaping of the first input.

    A normalisation's scale becomes 1 and its bias 0.
    """
    x, terms = node.input(0), math.prod(view[axis] for axis in axes)
    # A case's own tolerance may be meant for a coarser root or logarithm than WGSL's.
    if not _could_hide_a_term(node, terms) or node.case.atol is not None or node.case.rtol is not None:
        return None
    count = _COUNTED_TERMS[x.dtype]
    comb = _Comb(view, axes, math.ceil(terms / count))
    parameters = {
        position: np.full(tensor.shape, value, np.int8)
        for position, value in ((1, 1), (2, 0))
        if (tensor := node.optional(position)) is not None and is_float(tensor.dtype)
    }

    def inputs(twin: int) -> dict[int, Array]:
        marks = comb.marks(twin)
        values = np.where(marks, *map(np.int8, kind.value))
        if kind is Counting.NORM:
            values[marks] *= comb.alternation()[marks]
        return {0: values.reshape(x.shape)} | parameters

    # One term is this share of the count. A root halves that, and a logarithm makes it absolute.
    share = _TERM_SHARE / (count + 1)
    if kind is Counting.NORM:
        atol = rtol = share / 2
    elif kind is Counting.SOFTMAX:
        atol, rtol = share / count / 8, share
    else:
        atol, rtol = share, 2 * max(float(float_info(x.dtype).eps), float(float_info("float32").eps))
    return _twins(node, min(comb.twins_needed, _MOST_COUNTING_TWINS), inputs, atol, rtol)
