"""GridSample."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from opverify.oracle.bounds.precision import FLOAT32_ROUNDOFF, Precision
from opverify.oracle.bounds.sums import worst_share
from opverify.oracle.compute.arrays import same_values
from opverify.oracle.compute.chunks import Chunk, chunk_shape
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.core.readings import NON_FINITE_SPREADS, ROUND_INTEGERS, Reading
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.resampling.remap import OUTSIDE
from opverify.oracle.ops.windows.geometry import spatial_lengths
from opverify.types.case import Case
from opverify.types.dtypes import Array, is_float, round_floats, saturate
from opverify.types.tensor import Tensor

CLAMPS_TAPS_ONLY = Reading(
    "clamps_taps_only", "cubic sampling with border padding clamps each tap, not a location outside the input"
)
PADDINGS = ("zeros", "border", "reflection")
_CUBIC_A = -0.75
_FAR = 2.0**40
"""Locations are clamped to this, so that positions fit int64."""
_ANY_RANK_SINCE = 20
_NEAREST_TAPS, _LINEAR_TAPS, _CUBIC_TAPS = 1, 2, 4
_DRAWN_OUTPUTS = {"small": 20, "medium": 1100, "model": 50_000, "large": 4_200_000}
_COORDINATE_ROUNDINGS, _REFLECTED_ROUNDINGS = 3, 6
_CURVATURE = 16
"""Bounds the second-order effect of a coordinate's error on the result."""
_GAIN_PER_AXIS = 1.4
"""The magnitudes of one axis's weights add up to less than this."""
_NUDGE = 0.01
"""Moves a location that lies on an element far enough to bring the taps of no weight into view."""
# Roundings in one axis's weight, as a share of 1. A cubic's terms reach 6 before they cancel.
_WEIGHT_ROUNDINGS = {_LINEAR_TAPS: 4, _CUBIC_TAPS: 24}


def _modes(version: int) -> dict[str, int]:
    """The name of each mode, and the taps that it takes along an axis."""
    prefix = "bi" if version < _ANY_RANK_SINCE else ""
    return {f"{prefix}linear": _LINEAR_TAPS, "nearest": _NEAREST_TAPS, f"{prefix}cubic": _CUBIC_TAPS}


class GridSample(Operator, ops=["GridSample"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.x, self.grid = node.input("X"), node.input("grid")
        self.lengths = spatial_lengths(node, self.x)
        rank, shape = len(self.lengths), self.grid.shape
        if node.version < _ANY_RANK_SINCE and rank != 2:
            node.refuse("X", f"must have rank 4 before opset 20, not {rank + 2}")
        if len(shape) != rank + 2 or (shape[0], shape[-1]) != (self.x.shape[0], rank):
            node.refuse("grid", f"needs X's rank and batch, and a last axis of {rank}, not {self.grid}")
        self.width = _modes(node.version)[node.choice("mode", _modes(node.version))]
        self.padding, self.aligns_corners = node.choice("padding_mode", PADDINGS), node.flag("align_corners")
        if self.x.dtype == "bool" and self.width > 1:
            node.refuse("mode", "bool cannot be interpolated")
        self.outputs = [node.output(self.x.dtype, self.x.shape[:2] + shape[1:-1])]
        if self.outputs[0].size and not self.x.size:
            node.refuse("X", f"{self.x} has nothing to sample")
        self.work = self.outputs[0].size * self.width**rank * (2 * rank + 1)
        is_cubic_with_border = self.width == _CUBIC_TAPS and self.padding == "border"
        self.clamps_locations = is_cubic_with_border and not node.reads(CLAMPS_TAPS_ONLY)

    def answers(self) -> list[Answer]:
        x, grid = self.x.numpy(), self.grid.numpy()
        return [Answer(self.outputs[0], lambda chunk, bounded: _Sampler(self, x, grid, chunk).block(bounded))]

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        version = generator.opset(since=16)
        dtype = generator.dtype()
        rank = 2 if version < _ANY_RANK_SINCE else generator.pick([2, 2, 2, 1, 3], "spatial_rank")
        mode = "nearest" if dtype == "bool" else generator.pick(list(_modes(version)), "mode")
        x = generator.tensor(dtype, generator.shape(rank + 2, filled=range(2, rank + 2), size="small"))
        points = _DRAWN_OUTPUTS[generator.size] / max(math.prod(x.shape[:2]), 1)
        side = math.ceil(points ** (1 / rank))
        sides = [generator.integer(1, side + 2) if generator.size == "small" else side for _ in range(rank)]
        shape = (x.shape[0], *sides, rank)
        random, kind = generator.random(), generator.pick(["inside", "around", "ties", "far"], "grid")
        values = random.uniform(-1, 1, shape) * {"inside": 1, "far": 7}.get(kind, 1.5)
        values = np.round(values * 8) / 8 if kind == "ties" else values
        grid = round_floats(values, dtype if is_float(dtype) and not generator.flag(one_in=5) else "float32")
        padding, corners = generator.pick(PADDINGS, "padding_mode"), int(generator.flag("align_corners"))
        return generator.case([x, Tensor.from_numpy(grid)], mode=mode, padding_mode=padding, align_corners=corners)


def _cubic_weight(distance: Array, is_far: bool) -> Array:
    """Keys' kernel, for a distance from 0 to 1, or from 1 to 2 if it `is_far`."""
    if is_far:
        return np.asarray(_CUBIC_A * (distance - 1) * (distance - 2) ** 2)
    return np.asarray((distance - 1) * ((_CUBIC_A + 2) * distance * distance - distance - 1))


class _Sampler:
    """One chunk of the output, as [image, channel, point]."""

    def __init__(self, op: GridSample, x: Array, grid: Array, chunk: Chunk) -> None:
        self._op, self._shape, self._precision = op, chunk_shape(chunk), Precision.of(op.node, op.x.dtype)
        self._planes = x[chunk[:2]].reshape(*self._shape[:2], -1)
        points = grid[chunk[0], *chunk[2:]].astype(np.float64).reshape(self._shape[0], 1, -1, len(op.lengths))
        # The spec does not say where NaN lies, nor what an infinity reflects to.
        self._undefined = np.asarray((~np.isfinite(points) if op.padding == "reflection" else np.isnan(points)).any(-1))
        points = np.clip(np.nan_to_num(points), -_FAR, _FAR)
        # A grid lists its axes from the last to the first.
        located = [self._locate(points[..., -1 - axis], length) for axis, length in enumerate(op.lengths)]
        self._at = [at for at, _ in located]
        self._slack = [slack for _, slack in located]

    def _locate(self, given: Array, length: int) -> tuple[Array, Array]:
        """Turns locations from -1 to 1 into coordinates on one axis, and says how far rounding may move each."""
        op = self._op
        is_float64 = op.grid.dtype == op.x.dtype == "float64"
        roundoff = self._precision.roundoff if is_float64 else FLOAT32_ROUNDOFF
        at = (given + 1) / 2 * (length - 1) if op.aligns_corners else ((given + 1) * length - 1) / 2
        reach = (np.abs(given) + 1) * length + 1
        # A short binary fraction goes through every form of the formula unrounded.
        fraction_bits = -np.frexp(reach)[1] - int(math.log2(roundoff)) - 2
        is_exact = np.ldexp(given, fraction_bits) % 1 == 0
        slack = np.where(is_exact, 0, _COORDINATE_ROUNDINGS * roundoff * reach)
        if op.padding == "reflection":
            # Reflecting rounds as well, and it may come before or after a tie is broken.
            is_reflected = (at < 0) | (at > length - 1)
            return at, np.where(is_reflected, _REFLECTED_ROUNDINGS * roundoff * reach, slack)
        reads_only_padding = (at + slack < -2) | (at - slack > length + 1)
        return at, np.where(reads_only_padding, 0, slack)

    def block(self, bounded: bool) -> Block:
        return self._nearest() if self._op.width == _NEAREST_TAPS else self._interpolated(bounded)

    def _shaped(self, array: Array) -> Array:
        return np.broadcast_to(array, (*self._shape[:2], self._undefined.shape[2])).reshape(self._shape)

    def _taps(self, at: Array, length: int) -> list[tuple[Array, Array]]:
        """Along one axis, each tap's position (OUTSIDE in the zeros) and weight."""
        op = self._op
        if op.clamps_locations:
            margin = 0 if op.aligns_corners else 0.5
            at = np.where((at < -margin) | (at > length - 1 + margin), np.clip(at, 0, length - 1), at)
        first = np.rint(at) if op.width == _NEAREST_TAPS else np.floor(at) - (op.width // 2 - 1)
        taps = []
        for tap in range(op.width):
            distance = np.abs(at - first - tap)
            weight = _cubic_weight(distance, is_far=tap in (0, 3)) if op.width == _CUBIC_TAPS else 1 - distance
            taps.append((self._source((first + tap).astype(np.int64), length), weight))
        return taps

    def _source(self, position: Array, length: int) -> Array:
        """The element that a position reads under the padding mode."""
        op = self._op
        if op.padding == "reflection":
            # With aligned corners the mirrors stand on the edge elements. Otherwise those are repeated.
            period = max(2 * (length - 1 if op.aligns_corners else length), 1)
            phase = position % period
            position = np.minimum(phase, (period if op.aligns_corners else period - 1) - phase)
        inside = np.clip(position, 0, length - 1)
        return np.where(inside == position, inside, OUTSIDE) if op.padding == "zeros" else inside

    def _corners(self, at: Sequence[Array]) -> Iterator[tuple[Array, Array]]:
        """The elements around each point, and their weights."""
        for taps in itertools.product(*map(self._taps, at, self._op.lengths)):
            index, outside, weight = np.zeros((), np.int64), np.zeros((), bool), np.ones(())
            for (position, share), length in zip(taps, self._op.lengths, strict=True):
                index = index * length + np.maximum(position, 0)
                outside = outside | (position == OUTSIDE)
                weight = weight * share
            if len(index) == 1:
                found = self._planes.take(index.ravel(), 2)
            else:
                found = np.take_along_axis(self._planes, index, 2)
            np.copyto(found, np.zeros((), found.dtype), where=outside)
            yield found, weight

    def _nearest(self) -> Block:
        def accepts(actual: Array) -> Array:
            accepted = self._shaped(self._undefined | (np.max(self._slack, 0) > 0.5))
            for signs in itertools.product((-1, 1), repeat=len(self._at)):
                moved = [at + sign * slack for at, sign, slack in zip(self._at, signs, self._slack, strict=True)]
                other = self._shaped(next(self._corners(moved))[0])
                accepted = accepted | same_values(actual, other)
            return accepted

        return Block(self._shaped(next(self._corners(self._at))[0]), also_right=accepts)

    def _weighed(self, at: Sequence[Array], is_finite: bool) -> tuple[Array, Array, Array]:
        """The weighted sum of the finite elements, their magnitudes unweighted, and the sum of the others."""
        sums = magnitudes = others = np.zeros(())
        for found, weight in self._corners(at):
            found = found.astype(np.float64)
            magnitudes = magnitudes + np.abs(found)
            if not is_finite:
                others = others + np.where(np.isfinite(found) | (weight == 0), 0, found * weight)
                found = np.where(np.isfinite(found), found, 0)
            sums = sums + found * weight
        return sums, magnitudes, others

    def _interpolated(self, bounded: bool) -> Block:
        op, precision, rank = self._op, self._precision, len(self._at)
        sizes = np.abs(self._planes.astype(np.float64))
        is_finite = bool(np.isfinite(sizes).all())
        sums, magnitudes, others = self._weighed(self._at, is_finite)
        values = self._shaped(sums + others)
        if is_float(op.x.dtype) and not bounded:
            return Block(values, also_right=lambda actual: self._shaped(self._undefined))

        bound, magnitudes = self._coordinate_error(sums, magnitudes, is_finite)
        largest = sizes.max(2, keepdims=True, where=np.isfinite(sizes), initial=0)
        # The second order: curvature, and moves along several axes at once.
        bound += np.minimum(_CURVATURE * np.sum(self._slack, 0) ** 2, 2) * _GAIN_PER_AXIS**rank * largest
        terms = op.width**rank
        share = worst_share(precision, terms) + _WEIGHT_ROUNDINGS[op.width] * rank * precision.roundoff
        bound += share * np.where(np.isfinite(magnitudes), magnitudes, terms * largest)
        bound += terms * (2 * precision.underflow + precision.flushed_below)
        if not is_float(op.x.dtype):
            return self._integers(values, self._shaped(bound))

        safe = precision.largest / (terms * 2**rank)
        spreads = not (is_finite and largest.max() < safe) and op.node.reads(NON_FINITE_SPREADS)
        # Where rounding decides whether a weight is zero, it also decides whether an infinity is read.
        undecided = np.any([np.abs(at - np.rint(at)) < s for at, s in zip(self._at, self._slack, strict=True)], 0)
        anything = self._shaped(self._undefined | (undecided & ~np.isfinite(magnitudes)))
        reached = self._shaped(self._near_unsafe(safe) if spreads else np.zeros((), bool))
        return Block(values, self._shaped(bound), also_right=lambda actual: anything | (reached & ~np.isfinite(actual)))

    def _coordinate_error(self, sums: Array, magnitudes: Array, is_finite: bool) -> tuple[Array, Array]:
        """How far rounded coordinates move `sums`, and `magnitudes` raised to cover the taps that they may reach."""
        error = np.zeros(sums.shape)
        for axis, slack in enumerate(self._slack):
            moves = []
            for moved in (self._at[axis] - slack, self._at[axis] + slack):
                other, near, _ = self._weighed([*self._at[:axis], moved, *self._at[axis + 1 :]], is_finite)
                moves.append(np.abs(other - sums))
                magnitudes = np.maximum(magnitudes, near)
            error += np.maximum(*moves)
        return error, magnitudes

    def _near_unsafe(self, safe: float) -> Array:
        """Whether a tap, even one of no weight, may read an element that is not finite or may overflow."""
        at, near = self._at, np.zeros((), bool)
        if self._op.padding == "border":
            at = [np.clip(each, 0, length - 1) for each, length in zip(at, self._op.lengths, strict=True)]
        for signs in itertools.product((-1, 1), repeat=len(at)):
            moved = [each + sign * (_NUDGE + slack) for each, sign, slack in zip(at, signs, self._slack, strict=True)]
            for found, _ in self._corners(moved):
                near = near | ~(np.abs(found.astype(np.float64)) < safe)
        return near

    def _integers(self, values: Array, bound: Array) -> Block:
        whole = np.rint if self._op.node.reads(ROUND_INTEGERS) else np.trunc
        middle, low, high = (
            saturate(whole(each), self._op.x.dtype) for each in (values, values - bound, values + bound)
        )
        return Block(
            middle, span=(low, high), unrounded=values, also_right=lambda actual: self._shaped(self._undefined)
        )
