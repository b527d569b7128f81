"""What MatMulNBitsMlp and MatMulNBitsQkv share: several MatMulNBits on one input, which may be normalised first."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from opverify.caching import cached_property
from opverify.oracle.bounds import functions
from opverify.oracle.bounds.estimate import Estimate, finite_or_zero
from opverify.oracle.bounds.precision import SHORT_FLOATS, Precision
from opverify.oracle.compute.chunks import Chunk, spread_over, within
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.broadcast import with_rank
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.core.readings import NON_FINITE_SPREADS
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.block_quantised import cases
from opverify.oracle.ops.block_quantised.mat_mul_n_bits import MatMulNBits
from opverify.oracle.ops.block_quantised.product import RowIndex, Signs, from_rounded_terms
from opverify.oracle.ops.normalisations.base import draw_parameter
from opverify.oracle.ops.reductions.folds.groups import combined, widened
from opverify.oracle.ops.reductions.folds.totals import Totals
from opverify.types.dtypes import Array, float_info
from opverify.types.tensor import Tensor

SUM = "input_skip_bias_sum"
Projected = Callable[[Chunk, bool], tuple[Estimate, Array | None]]
"""For a chunk and whether bounds are wanted: a projection's results, and the norm of their terms."""
_NORMALISING_STEPS = 3
"""Adding the skip, dividing by the root, and scaling. Each rounds, and may be stored in the tensors' dtype."""
_LARGEST_TWIN_EPSILON = 1e-3
TWIN_RTOL = 0.02
"""In a twin the root mean square is 1 only as nearly as epsilon and a 16-bit sum of squares leave it."""


class Projections(Operator):
    lacking_peers = ("onnxruntime",)
    columns_of: Mapping[str, str]
    """For each projection, the prefix of its inputs' names and the attribute that counts its columns."""

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.projections = [MatMulNBits(node, prefix, columns) for prefix, columns in self.columns_of.items()]
        self.a, self.skip, self.gain = node.input("A"), node.optional("skip"), node.optional("norm_scale")
        self.epsilon: float = node.attributes["epsilon"]
        self.work = sum(each.work for each in self.projections)
        if self.skip is not None and self.gain is None:
            node.refuse("norm_scale", "is required with skip")
        for name, tensor, shape in (("skip", self.skip, self.a.shape), ("norm_scale", self.gain, self.a.shape[-1:])):
            if tensor is not None and tensor.shape != shape:
                node.refuse(name, f"must have shape {list(shape)}, not {list(tensor.shape)}")
        self.has_sum = SUM in node.wanted_outputs()
        if self.has_sum and self.skip is None:
            node.refuse("skip", f"is required for the output {SUM}")
        self.sum_outputs = [node.output(self.a.dtype, self.a.shape)] if self.has_sum else []

    def redone(self, node: Node) -> Operator:
        other = super().redone(node)
        assert isinstance(other, Projections)
        for own, others in zip(self.projections, other.projections, strict=True):
            own.share_with(others)
        return other

    @np.errstate(all="ignore")
    def projected(self) -> list[Projected]:
        for tensor in filter(None, self.node.inputs):
            tensor.numpy()  # Generated data is made here, once, and not in each thread.
        if self.gain is None:
            return [each.bound().estimate for each in self.projections]
        normalised = _Normalised(self, self.gain.numpy())
        return [normalised.projected_by(each) for each in self.projections]

    def sum_answers(self) -> list[Answer]:
        precision = Precision.of(self.node, self.a.dtype)

        def block(chunk: Chunk, bounded: bool) -> Block:
            working = precision.tracking(bounded)
            a, skip = (Estimate.read(working, within(self.node.input(name).numpy(), chunk)) for name in ("A", "skip"))
            return (a + skip).block(self.a.dtype)

        return [Answer(output, block) for output in self.sum_outputs]

    @property
    def can_have_twins(self) -> bool:
        is_whole = all(each.terms for each in self.projections)
        return is_whole and (self.gain is None or 0 <= self.epsilon <= _LARGEST_TWIN_EPSILON)

    def unit_inputs(self, signs: Signs) -> dict[int, Array]:
        """For a twin: inputs that are 1 or -1 before and after they are normalised. Each row begins with 1."""
        a = signs(self.a.shape)
        a[..., 0] = 1
        optional = {1: (self.skip, 0), 2: (self.gain, 1)}
        return {0: a} | {at: np.full(each.shape, fill, np.int8) for at, (each, fill) in optional.items() if each}


class _Normalised:
    """The projections multiply its exact values. What computing those may lose is then added to their results."""

    def __init__(self, op: Projections, gain: Array) -> None:
        self._dtype = op.a.dtype
        self._precision = precision = Precision.of(op.node, self._dtype)
        self._gain, self._epsilon, self._largest_gain = gain, op.epsilon, np.abs(finite_or_zero(widened(gain))).max()
        a = op.a.numpy()
        self._a, self._skip = a, None if op.skip is None else op.skip.numpy()
        self._groups = combined(
            np.add, [a, np.zeros((1,) * a.ndim) if self._skip is None else self._skip], [a.ndim - 1]
        )
        self._factor = 1 / np.sqrt(self._groups.fold(np.add, np.square, 0) / len(gain) + op.epsilon)
        self._latest = threading.local()
        stored = float_info(self._dtype)
        self._roundoff = precision.ulp + (float(stored.eps) / 2 if self._dtype in SHORT_FLOATS else 0)
        self._underflow = max(float(stored.smallest_subnormal), precision.underflow, precision.flushed_below)
        self._largest = float(stored.max)

    def _values(self, index: RowIndex) -> Array:
        """Some rows. Those of a chunk are asked for several times, so each thread keeps its latest."""
        is_chunk = all(isinstance(cut, slice) for cut in index)
        if is_chunk and getattr(self._latest, "index", None) == index:
            return np.asarray(self._latest.values)
        x = widened(self._a[index])
        if self._skip is not None:
            x += self._skip[index]
        x *= self._factor[index]
        x *= widened(self._gain)
        if is_chunk:
            self._latest.index, self._latest.values = index, x
        return x

    @cached_property
    def _rows(self) -> tuple[Array, Array, Array]:
        """For each row: the relative error that all its elements share, their absolute error, and any overflow."""
        precision, gain = self._precision, self._gain.reshape(with_rank(self._gain.shape, self._a.ndim))
        mean_square, _ = Totals(precision.node, self._groups, precision).mean(power=2)
        epsilon = Estimate.constant(precision, self._epsilon)
        factor = functions.inverse_sqrt(mean_square + epsilon, floor=float(epsilon.value - epsilon.error))
        # Only a second look at the sum moves the value.
        shared = np.nan_to_num((factor.error + np.abs(factor.value - self._factor)) / self._factor, posinf=np.inf)
        flushed_inputs = 2 * precision.flushed_below * finite_or_zero(self._factor)
        absolute = self._underflow + (self._underflow + flushed_inputs) * self._largest_gain
        largest = self._groups.fold(np.maximum, _largest_met, 0, self._factor, gain)
        return shared + self._roundoff, absolute, (largest > self._largest) | factor.overflows

    def projected_by(self, projection: MatMulNBits) -> Projected:
        projection.computed_a = self._values
        bound = projection.bound()

        def estimate(chunk: Chunk, bounded: bool) -> tuple[Estimate, Array | None]:
            result, norm = bound.estimate(chunk, bounded)
            if norm is None:
                return result, norm
            shared, absolute, overflows = (spread_over(each, chunk) for each in self._rows)
            bias = spread_over(projection.added(projection.addend), chunk).astype(np.float64)
            total = finite_or_zero(result.value - bias)
            error = self._roundoff * from_rounded_terms(total, norm, _NORMALISING_STEPS)
            error += np.nan_to_num(shared * np.abs(total), nan=np.inf, posinf=np.inf)
            error += absolute * projection.weight_magnitudes(chunk)
            result = replace(result, error=result.error + error)
            return result.overflowing_at(lambda: overflows, NON_FINITE_SPREADS), norm

        return estimate


def _largest_met(x: Array, factor: Array, gain: Array) -> Array:
    return np.asarray(np.maximum(np.abs(x), np.abs(x * factor * widened(gain))))


def draw_shared_inputs(
    generator: CaseGenerator, dtype: str, extents: cases.Extents, norms: list[str]
) -> tuple[list[Tensor | None], bool]:
    """A, skip and norm_scale, and whether their sum is wanted. `norms` are the choices of what comes first."""
    shape, norm = (*extents.leading, extents.terms), generator.pick(norms, "norm")
    a = generator.tensor(dtype, shape)
    skip = generator.tensor(dtype, shape) if norm == "skip" else None
    gain = None if norm == "none" else draw_parameter(generator, dtype, shape[-1:])
    return [a, skip, gain], skip is not None and generator.flag("sum")


def draw_projection(generator: CaseGenerator, dtype: str, extents: cases.Extents, bits: int) -> list[Tensor | None]:
    return [*cases.draw_weights(generator, dtype, extents, bits), cases.draw_bias(generator, dtype, extents.columns)]
