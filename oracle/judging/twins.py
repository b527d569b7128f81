"""Exact twins: cases with the same shapes as another, on inputs so sparse that rounding cannot hide one wrong term.

The bound of a long sum is wider than one of its terms, so a kernel that drops or doubles a term can pass the case
itself. In a twin most terms are zero and the others are small whole numbers, so the sum is exact or nearly so.
"""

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
"""A sum of this many terms of size 1 loses much less than one term, even if each is scaled and every step rounds."""
_COUNTED_TERMS = {"bfloat16": 2, "float16": 16, "float32": 512, "float64": 512}
"""Among this many equal terms, one changes a root, a logarithm or a quotient by far more than WGSL's functions may."""
_MOST_TWINS = 80
_MOST_ELEMENTS = 1 << 26
"""In the inputs of all the twins of one case."""
_MOST_COUNTING_TWINS = 4
"""Each holds so few terms that they can only sample a long sum."""
_LARGEST_ADDEND = 4
"""In units of one term. The rounding of a larger addend could outweigh a term."""
_SPARE_TERMS = _LARGEST_ADDEND + 1
"""Room in an exact sum for the addend, and for the first term, which every twin holds."""
_SMALLEST_WEIGHT, _LARGEST_WEIGHT = 2.0**-10, 16
"""Products scaled by a factor beyond these could leave float16's normal range."""
_DISTINCT_SUMS = 251
"""Stored weights repeat after at least so many sums, which spares spelling out a whole model's."""
_MEAN_TERM = 64
"""The size of the terms of a mean. A long mean of ones would be subnormal in float16."""
_WEIGHTS_SHARE = 0.05
"""How far off the total of a mean's weights may be. The case itself holds that total more tightly."""
_TERM_SHARE = 0.4
"""The error that a twin allows, as a share of one term's effect. It leaves room for Winograd and Fourier transforms."""


@dataclass(frozen=True)
class Twins:
    """Together, the `needed` twins make every term of the sums non-zero in some output."""

    needed: int
    twin: Callable[[int], Case]
    """Makes the twin with this number, counted from 0."""
    elements: int
    """In the inputs of one twin."""

    @property
    def affordable(self) -> int:
        """How many of the needed twins are run."""
        return min(self.needed, _MOST_TWINS, max(_MOST_ELEMENTS // self.elements, 1))


@dataclass(frozen=True)
class _Comb:
    """Marks every `stride`-th term of a tensor's sums, starting one term earlier from each sum to the next."""

    shape: Shape
    summed_axes: Sequence[int]
    stride: int

    @property
    def length(self) -> int:
        """The terms in one sum."""
        return math.prod(self.shape[axis] for axis in self.summed_axes)

    @property
    def sums(self) -> int:
        return math.prod(self.shape) // self.length

    @property
    def twins_needed(self) -> int:
        return math.ceil(self.stride / self.sums)

    def marks(self, twin: int) -> Array:
        """Which elements of the tensor are non-zero in this twin."""
        # Kernels go wrong at the ends most often, so the last terms come first, and the first term is always marked.
        turns = np.arange(self.sums) + twin * self.sums
        phases = (self.length - 1 - turns) % self.stride
        marks = (np.arange(self.length) % self.stride).astype(np.int32) == phases.astype(np.int32)[:, None]
        marks[:, 0] = True
        return self._shaped(marks)

    def alternation(self) -> Array:
        """1 and -1 by turns, from one marked term to the next."""
        signs = np.where(np.arange(self.length) // self.stride % 2 == 0, 1, -1).astype(np.int8)
        return self._shaped(np.broadcast_to(signs, (self.sums, self.length)))

    def _shaped(self, by_sum: Array) -> Array:
        """Turns an array with the axes [sum, term] into one of the tensor's shape."""
        order = [axis for axis in range(len(self.shape)) if axis not in self.summed_axes] + sorted(self.summed_axes)
        return by_sum.reshape([self.shape[axis] for axis in order]).transpose(np.argsort(order))


def _signs(shape: Shape, *seed: int) -> Array:
    """Random values of 1 and -1, in int8."""
    # numpy keeps a bit generator's raw stream stable across versions, so a twin's number always means the same case.
    size = math.prod(shape)
    bits = np.unpackbits(np.random.PCG64(seed).random_raw(size // 64 + 1).view(np.uint8), count=size)
    return np.asarray(bits.view(np.int8) * 2 - 1).reshape(shape)


def _could_hide_a_term(node: Node, terms: int, position: int = 0) -> bool:
    x = node.input(position)
    return is_float(x.dtype) and x.size > 0 and terms > _LONGEST_VISIBLE[x.dtype]


def _working_epsilon(dtype: str) -> float:
    """A kernel may compute float64 in float32."""
    return max(float(float_info(dtype).eps), float(float_info("float32").eps))


def _exact_terms(dtype: str) -> int:
    """Any sum of so many terms of size 1, and of an addend, is a whole number that the dtype holds."""
    return int(2 / _working_epsilon(dtype)) - _SPARE_TERMS


def _scales_exactly(weight: float) -> bool:
    """Whether it is zero or a power of two."""
    mantissa, _ = math.frexp(weight)
    return abs(mantissa) in (0, 0.5)


def _twins(node: Node, needed: int, inputs: Callable[[int], Mapping[int, Array]], atol: float, rtol: float) -> Twins:
    """`inputs` gives, for the number of a twin, the new inputs by position, in int8 or in their own dtype."""

    def twin(number: int) -> Case:
        tensors = list(node.inputs)
        for position, values in inputs(number).items():
            # Looking each byte up is far quicker than numpy's conversion to 16-bit floats.
            table = np.arange(256, dtype=np.uint8).view(np.int8).astype(NUMPY_DTYPES[node.input(position).dtype])
            typed = values if values.dtype == table.dtype else table[values.view(np.uint8)]
            tensors[position] = Tensor.from_numpy(np.asarray(typed))
        kept = node.case.model_dump(
            include={"op", "opset", "attributes", "constants", "output_count", "output_names", "workgroup_size"}
        )
        name = f"{node.case.name or node.op}, exact twin {number + 1}"
        return Case(**kept, name=name, inputs=tensors, atol=atol, rtol=rtol)

    return Twins(needed, twin, sum(tensor.size for tensor in node.inputs if tensor is not None))


def product_twins(
    node: Node, summed_axes: list[list[int]], terms: int, weights: list[float], effect: float | None = None
) -> Twins | None:
    """For sums of `terms` products of the first inputs, with perhaps one more input as an addend.

    `summed_axes` has a list for each factor. `weights` holds the scale of the products, then that of any addend.
    Give `effect` if the sums go through an activation: it is how much one term can change the result.
    """
    shapes = {position: tensor.shape for position, tensor in enumerate(node.inputs) if tensor is not None}
    dtype, weight = node.input(0).dtype, abs(weights[0])
    if not _could_hide_a_term(node, terms) or any(0 in shape for shape in shapes.values()):
        return None
    if not _SMALLEST_WEIGHT <= weight <= _LARGEST_WEIGHT:
        return None
    is_exact = effect is None and all(map(_scales_exactly, weights))
    most_terms = _exact_terms(dtype) if is_exact else _ROUNDED_TERMS[dtype]
    stride = math.ceil(terms / most_terms)
    # One factor is made sparse: of those that span enough of the sum, the one that needs the fewest twins.
    combs = {position: _Comb(shapes[position], axes, stride) for position, axes in enumerate(summed_axes)}
    combs = {position: comb for position, comb in combs.items() if comb.length >= stride}
    if not combs:
        return None
    sparse = min(combs, key=lambda position: combs[position].twins_needed)
    addend = len(summed_axes)
    keeps_addend = len(weights) > 1 and abs(weights[1]) <= _LARGEST_ADDEND * weight

    def inputs(twin: int) -> dict[int, Array]:
        arrays = {position: _signs(shape, twin, position) for position, shape in shapes.items()}
        arrays[sparse] *= combs[sparse].marks(twin)
        if addend in arrays and not keeps_addend:
            arrays[addend][...] = 0
        return arrays

    return _twins(node, combs[sparse].twins_needed, inputs, atol=_TERM_SHARE * (effect or weight), rtol=0.0)


def weight_twins(
    node: Node,
    sums: int,
    terms: int,
    inputs: Callable[[Array, Callable[[Shape], Array]], Mapping[int, Array]],
    is_exact: bool,
    rtol: float = 0.0,
) -> Twins | None:
    """For the first input times a matrix of `sums` by `terms` weights that is stored in a form of its own.

    `inputs` gets the first rows of that matrix, which the others are to repeat, and a source of random signs.
    `is_exact`: no kernel has a reason to scale the terms by anything but a power of two.
    """
    if not _could_hide_a_term(node, terms) or not sums:
        return None
    dtype = node.input(0).dtype
    stride = math.ceil(terms / (_exact_terms(dtype) if is_exact else _ROUNDED_TERMS[dtype]))
    comb = _Comb((min(sums, max(stride, _DISTINCT_SUMS)), terms), [1], stride)

    def of_twin(twin: int) -> Mapping[int, Array]:
        return inputs(_signs(comb.shape, twin) * comb.marks(twin), lambda shape: _signs(shape, twin, 1, *shape))

    return _twins(node, comb.twins_needed, of_twin, _TERM_SHARE, rtol)


def sum_twins(node: Node, axes: Sequence[int], is_mean: bool = False, window: int | None = None) -> Twins | None:
    """For sums or means over `axes` of the first input, or over a `window` of so many of those elements."""
    x = node.input(0)
    terms = window or math.prod(x.shape[axis] for axis in axes)
    if not _could_hide_a_term(node, terms):
        return None
    if is_mean:
        most_terms, size, divisor = _ROUNDED_TERMS[x.dtype], _MEAN_TERM, terms
    else:
        most_terms, size, divisor = _exact_terms(x.dtype), 1, 1
    comb = _Comb(x.shape, axes, stride=math.ceil(terms / most_terms))

    def inputs(twin: int) -> dict[int, Array]:
        return {0: _signs(x.shape, twin) * comb.marks(twin) * np.int8(size)}

    return _twins(node, comb.twins_needed, inputs, atol=_TERM_SHARE * size / divisor, rtol=0.0)


def weighted_mean_twins(node: Node, terms: int, inputs: Callable[[int], Mapping[int, Array]]) -> Twins | None:
    """One twin for means of up to `terms` terms, which a kernel weights by factors that it works out itself.

    `inputs` gets the size of a term. It must make the weights equal, and all but a few of a mean's terms cancel.
    """
    if not _could_hide_a_term(node, terms):
        return None
    return _twins(node, 1, lambda _: inputs(_MEAN_TERM), _TERM_SHARE * _MEAN_TERM / terms, _WEIGHTS_SHARE)


class Counting(Enum):
    """What an operator does with its sum. The value is a pair of inputs: one that counts, and one that adds nothing."""

    NORM = (8, 0)
    """Also a normalisation. Counted elements alternate in sign, which keeps a mean at about 0."""
    LOG_OF_SUM = (1, 0)
    SOFTMAX = (0, -120)
    """exp(-120) is 0 in float32."""
    LOG_OF_EXPONENTIALS = (0, -121)
    """Its value differs from SOFTMAX's only because equal values would make them one member."""


def counting_twins(
    node: Node,
    view: Shape,
    axes: Sequence[int],
    kind: Counting,
    constants: Mapping[int, int] | None = None,
    position: int = 0,
) -> Twins | None:
    """For a root, a logarithm or a quotient of a sum over `axes` of `view`, a reshaping of the input at `position`.

    `constants` gives, by position, the value that fills each further input, such as 1 for a scale.
    """
    x, terms = node.input(position), math.prod(view[axis] for axis in axes)
    # A case's own tolerance may be meant for a coarser root or logarithm than WGSL's.
    if not _could_hide_a_term(node, terms, position) or node.case.has_tolerance:
        return None
    count = _COUNTED_TERMS[x.dtype]
    comb = _Comb(view, axes, math.ceil(terms / count))
    counted, uncounted = kind.value

    def inputs(twin: int) -> dict[int, Array]:
        marks = comb.marks(twin)
        values = np.where(marks, np.int8(counted), np.int8(uncounted))
        if kind is Counting.NORM:
            values[marks] *= comb.alternation()[marks]
        others = {at: np.full(node.input(at).shape, value, np.int8) for at, value in (constants or {}).items()}
        return {position: values.reshape(x.shape)} | others

    # One term is this share of the count. A root halves that, and a logarithm makes it absolute.
    share = _TERM_SHARE / (count + 1)
    if kind is Counting.NORM:
        atol = rtol = share / 2
    elif kind is Counting.SOFTMAX:
        # A result is about 1 / count, so the absolute part stays small beside the relative one.
        atol, rtol = share / count / 8, share
    else:
        atol, rtol = share, 2 * _working_epsilon(x.dtype)
    return _twins(node, min(comb.twins_needed, _MOST_COUNTING_TWINS), inputs, atol, rtol)


def relative_twins(
    node: Node,
    terms: int,
    needed: int,
    inputs: Callable[[int], Mapping[int, Array]],
    effect: float,
    is_coarse: bool = False,
) -> Twins | None:
    """For sums of `terms` deep inside an operator. On its `inputs`, one term moves an output by the share `effect`.

    `is_coarse`: a reading lets a kernel lose so much that a term can hide in a sum of any length.
    """
    if not (node.input(0).size if is_coarse else _could_hide_a_term(node, terms)):
        return None
    smallest = float(float_info(node.input(0).dtype).smallest_normal)
    return _twins(node, needed, inputs, atol=smallest, rtol=_TERM_SHARE * effect)
